"""Examples from imported searches. They were never served, so the earlier stages run here."""

from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Self

from sqlalchemy import Connection

from gateway.clicks.reactions import worth_by_item
from gateway.datasets.judgments import JudgedQuery
from gateway.environment.terminal import with_progress
from gateway.evaluation.cost import CostCap
from gateway.evaluation.runner import describe_fault
from gateway.storage.captures import read_capture
from gateway.storage.log_reader import LoggedRequest
from gateway.training.ltr.examples import Example
from gateway.training.ltr.from_clicks import answered_captures, example_of, read_propensities
from gateway.training.ltr.leakage import leaking_fields
from policies.errors import BadRequest
from policies.ranker import RankCall, Tenant, run_pipeline
from policies.request.rank_request import RankRequest
from policies.run.click_stats import NoClicks
from policies.run.context import RunOptions
from policies.run.state import RunState

MAX_CANDIDATES = 200_000
"""The latest searches are read until they hold this many, as each has to be scored."""
SEARCHES_FOR_LEAKS = 2000


@dataclass
class ImportedClicks:
    searches: list[tuple[LoggedRequest, RankRequest]] = field(default_factory=list)
    propensities: list[float] = field(default_factory=list)

    @classmethod
    def read(cls, connection: Connection, tenant: str, left_out: Counter[str]) -> Self:
        searches, candidates = [], 0
        for logged in answered_captures(connection, tenant, imported=True):
            if logged.page_offset:
                left_out["it was a later page of an earlier search"] += 1
                continue
            try:
                searches.append((logged, read_capture(logged.capture)[0]))
            except BadRequest as error:
                left_out[str(error)] += 1
            if (candidates := candidates + logged.shown) >= MAX_CANDIDATES:
                break
        return cls(searches, read_propensities(connection, tenant) if searches else [])

    def leaking_fields(self) -> dict[str, str]:
        """The fields that give the clicks away, whatever they are called."""
        queries = []
        for logged, request in self.searches[:SEARCHES_FOR_LEAKS]:
            worth = worth_by_item(logged.events)
            labels = [worth.get(str(item.id), 0.0) for item in request.candidates]
            queries.append(JudgedQuery(logged.request_id, 0, request, labels, labels, None))
        return leaking_fields(queries)

    async def examples(
        self, tenant: Tenant, pipeline: str, cost_cap: CostCap, left_out: Counter[str]
    ) -> list[Example]:
        # Today's click counts hold these very clicks.
        tenant = replace(tenant, services=replace(tenant.services, clicks=NoClicks()))
        await cost_cap.approve((RankCall(tenant, sent), pipeline) for _, sent in self.searches)
        examples, counted = [], set[int]()
        for logged, request in with_progress(self.searches, "Scoring"):
            state, options = RunState(), RunOptions(now=datetime.fromtimestamp(logged.time, UTC))
            try:
                run = await run_pipeline(RankCall(tenant, request, options), pipeline, state)
            except BadRequest as error:
                left_out[str(error)] += 1
                continue
            finally:
                cost_cap.charge(state.cost_usd)
            inputs = await tenant.policy.pipelines[pipeline].ltr_inputs(run.context)
            if inputs is None or state.degraded:
                left_out[describe_fault(state) or "it has no candidates to rank"] += 1
            elif isinstance(found := example_of(logged, inputs, self.propensities, counted), str):
                left_out[found] += 1
            else:
                examples.append(found)
        return examples
