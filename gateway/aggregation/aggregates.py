"""The aggregates that are kept. Each is a function of a `Batch`."""

from gateway.clicks.counting import count_clicks
from gateway.storage.aggregates.batch import Aggregate

AGGREGATES: list[Aggregate] = [count_clicks]
