"""The aggregates that are kept. Each is a function of a `Batch`."""

from gateway.clicks.counting import count_clicks
from gateway.reports.campaigns import aggregate_campaigns
from gateway.reports.experiments.sums.aggregate import aggregate_experiments
from gateway.reports.search_quality.aggregate import aggregate_quality
from gateway.reports.unmatched import aggregate_unmatched
from gateway.storage.aggregates.batch import Aggregate

AGGREGATES: list[Aggregate] = [
    count_clicks,
    aggregate_quality,
    aggregate_unmatched,
    aggregate_campaigns,
    aggregate_experiments,
]
