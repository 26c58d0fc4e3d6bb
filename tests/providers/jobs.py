"""Making jobs, and running one as the gateway does, without its retries and accounting."""

import asyncio
import time

from providers.base import BatchResult, Job


def job_of(query, documents, **details):
    """A document is a text, or a dict of fields."""
    fields = [{"title": each} if isinstance(each, str) else each for each in documents]
    return Job(query, [tuple(each.items()) for each in fields], time.monotonic() + 60, **details)


async def score_whole(provider, job):
    plan = provider.split(job)
    answers = await asyncio.gather(*(provider.score(job.part(positions)) for positions in plan))
    return provider.merge(job, [BatchResult(*each) for each in zip(plan, answers, strict=True)])


async def until(condition):
    async with asyncio.timeout(10):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.005)
