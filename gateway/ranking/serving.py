"""A live request: choose a pipeline, run it, cut the page, answer, and log."""

from typing import NamedTuple

from gateway.ranking.answer import Answer
from gateway.ranking.records import record
from gateway.ranking.request import RankRequest
from gateway.ranking.run import Occasion, Run
from gateway.runtime import Gateway
from gateway.tenants.tenant import Tenant
from policies.context import Report


class Served(NamedTuple):
    answer: Answer
    run: Run


async def serve(
    gateway: Gateway, tenant: Tenant, request: RankRequest, occasion: Occasion
) -> Served:
    report = Report()
    if tenant.stale:
        message = "the policy file has mistakes, so its last good version runs; see `check`"
        report.warn("stale_policy", message)

    pages = gateway.pages
    if turned := request.page_of and await pages.turn(tenant, request, occasion, report):
        run, page = turned
        answer = run.answer(page)
        await pages.follow(answer.request_id, tenant, request)
    else:
        pipeline = tenant.policy.route(request, request.pipeline, report)
        run = await gateway.experiments.run(tenant, request, pipeline, occasion, report)
        answer = run.answer(run.page)
        if occasion.pageable and _may_have_more_pages(request):
            await pages.remember(answer.request_id, run)
        gateway.experiments.follow(run, answer.request_id)
    record(gateway, run, answer)
    return Served(answer, run)


def _may_have_more_pages(request: RankRequest) -> bool:
    """A full first page counts, since the caller may send further candidates for the second."""
    return bool(request.offset or (request.top_n and request.top_n <= len(request.candidates)))
