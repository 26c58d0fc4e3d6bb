from gateway.aggregation.aggregates import AGGREGATES
from gateway.aggregation.aggregator import Aggregator
from gateway.storage.aggregates.cursor import read_progress


async def aggregate(database, aggregates=AGGREGATES, *, rows=1000, steps=10**6):
    """Aggregate what is stored, in batches of `rows`, or only the first `steps` of them."""
    aggregator = Aggregator(database, aggregates)
    for _ in range(steps):
        progress = await database.read(read_progress)
        if not progress.is_behind:
            return
        await aggregator.apply(progress, leader=1, rows=rows)
