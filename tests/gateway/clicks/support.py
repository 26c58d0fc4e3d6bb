import itertools
import math
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from gateway.aggregation.election import Aggregation
from gateway.clicks.statistics import ClickLearning
from gateway.storage.feedback import FeedbackStore
from gateway.storage.request_log import RequestLog
from policies.config.references import Scope
from policies.policy import Policy
from policies.request.search import SearchRequest
from tests.gateway.storage.support import click, entry

IDS = ["a", 7, "c"]


def read_policy(written):
    return Policy.model_validate(written, context=Scope({}, Path()))


LEARNING = read_policy({"pipelines": {"default": {"stages": [{"type": "clicks"}]}}})


class Worker:
    """The parts of a gateway that log, count and read clicks. It aggregates only when asked to."""

    def __init__(self, database, cache_bytes, serving):
        self.database = database
        self.log, self.feedback = RequestLog(database), FeedbackStore(database)
        self.learning = ClickLearning(database, cache_bytes, serving=serving)
        self.aggregation = Aggregation(database)
        self.statistics = self.learning.statistics_for("acme", LEARNING)
        self._ids = map(str, itertools.count())

    async def search(self, times=1, **changes):
        """The last request's id."""
        for request_id in itertools.islice(self._ids, times):
            self.log.add(entry(request_id, **{"ids": IDS} | changes))
        await self.log.flush()
        return request_id

    async def click(self, request_id, tenant="acme", **changes):
        await self.feedback.add(tenant, [click(request_id, **changes)], 30)

    async def catch_up(self):
        await self.learning.ask_for_counts()
        await self.aggregation.fill()
        await self.learning.cache.refresh()

    async def evidence(self, query="red backpack", statistics=None, scope=None, **rest):
        await self.catch_up()
        search = SearchRequest(query=query, **rest)
        return await (statistics or self.statistics).look_up(search, scope)(math.inf)

    async def by_item(self, ids=IDS, **how):
        return (await self.evidence(**how)).by_item(list(map(str, ids)))

    async def counts(self, item="a", **how):
        """Looks, clicks and short clicks."""
        return (await self.by_item([item], **how))[0][:3]


async def cached_rows(cache, tenant, keys):
    return await cache.wait([cache.look_up(tenant, key) for key in keys], 30)


@asynccontextmanager
async def working(database, cache_bytes=2**26, serving=False):
    worker = Worker(database, cache_bytes, serving)
    async with AsyncExitStack() as stack:
        for part in (worker.feedback, worker.learning):
            await part.start()
            stack.push_async_callback(part.close)
        stack.push_async_callback(worker.aggregation.close)
        yield worker
