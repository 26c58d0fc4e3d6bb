"""The aggregates that are kept. Each is a function of a `Batch`."""

from gateway.storage.aggregates.batch import Aggregate

AGGREGATES: list[Aggregate] = []
