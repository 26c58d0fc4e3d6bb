"""One run of `judge`: gather the queries, pool their results, and label what has no label."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from gateway.datasets.query_lists import ListedQuery
from gateway.environment.errors import UsageError
from gateway.evaluation.cost import CostCap, likely_cost
from gateway.judging.agreement import agreement
from gateway.judging.asking import Asking
from gateway.judging.candidates import NO_ORIGIN, captured_queries, find_requests
from gateway.judging.from_clicks import ClickLog
from gateway.judging.from_model import fields_to_send, forget_changed, plan_questions, usual_fields
from gateway.judging.inputs import Inputs, warn
from gateway.judging.paid import PaidAnswers
from gateway.judging.pooling import pool
from gateway.judging.ratings import merge_ratings, rated_topics
from gateway.judging.topics import Topic, by_query, pairs_of
from gateway.reports.search_quality.sample import sample_queries
from gateway.runtime import Gateway
from policies.ranker import Tenant
from policies.request.rank_request import RankRequest
from policies.request.search import normalised, normalised_locale
from providers.billing.pricing import total_cost
from providers.llm.grader import Grader
from providers.resilience.managed import ManagedProvider

LOG_READING_S = 3600


def _is_among(known: dict[str, list[Topic]], query: str, locale: str | None) -> bool:
    return any(topic.in_locale(locale) for topic in known.get(query, ()))


@dataclass(frozen=True)
class Task:
    pipelines: Sequence[str]
    depth: int
    sample: int = 0
    seed: int = 0
    has_files: bool = False
    refresh: bool = False
    from_clicks: bool = False
    provider: str = ""
    grader: Grader | None = None
    fields: Sequence[str] = ()
    overlap: int = 0
    concurrency: int = 4


@dataclass
class Session:
    gateway: Gateway
    tenant: Tenant
    task: Task
    inputs: Inputs
    cost_cap: CostCap
    asking: Asking | None = None
    outdated: int = 0
    pooling_usd: float | None = 0.0
    paid: PaidAnswers = field(init=False)

    def __post_init__(self) -> None:
        self.paid = PaidAnswers(self.gateway.database, self.tenant.name)

    @property
    def topics(self) -> list[Topic]:
        return self.inputs.topics

    async def run(self, save: Callable[[], None]) -> None:
        """`save` is called before the first label is paid for, and at the end, come what may."""
        task, name = self.task, self.tenant.name
        report = partial(self.gateway.database.report, timeout_s=LOG_READING_S)
        clicks = await report(partial(ClickLog, name)) if task.from_clicks else None
        rated = await report(partial(rated_topics, name))
        await self._gather(clicks, [one for one in rated if one.request.candidates])
        if unused := merge_ratings(self.topics, rated):
            warn(f"{unused:,} of the console's ratings are for other queries or items")
        if clicks:
            for topic in self.topics:
                clicks.label(topic)
        fields = fields_to_send(self.topics, task.fields, self.tenant.policy) if task.grader else []
        self.pooling_usd = await pool(
            self.topics, self.tenant, task.pipelines, task.depth, self.paid, self.cost_cap
        )
        if task.grader:
            await self._ask_model(task.grader, fields, save)
        else:
            self.outdated = forget_changed(
                self.topics, task.fields or usual_fields(self.tenant.policy)
            )
            if self.outdated:
                warn(f"{self.outdated:,} model labels were for another text, and are dropped")
            save()

    def summary(self, top: float) -> dict[str, Any]:
        pairs, asking = list(pairs_of(self.topics)), self.asking
        labels = [pair.opinions.label(top) for pair in pairs]
        sources = Counter(label.source or "unknown" for label in labels if label)
        return {
            "queries": len(self.topics),
            "pooled": sum(pair.pooled for pair in pairs),
            "unlabelled": sum(
                one.pooled and not label for one, label in zip(pairs, labels, strict=True)
            ),
            "labels": {
                source: sources[source] for source in ("person", "unknown", "model", "clicks")
            },
            "highest_label": top,
            "graded": asking.answered if asking else 0,
            "outdated": self.outdated,
            "failures": dict(asking.failures) if asking else {},
            "stopped": asking and asking.stopped,
            "cost_usd": total_cost([self.pooling_usd, asking.cost_usd if asking else 0.0]),
            "agreement": agreement(pairs, top),
        }

    async def _gather(self, clicks: ClickLog | None, rated: list[Topic]) -> None:
        """With no queries named, take those that were rated, or that have enough clicks."""
        task, inputs = self.task, self.inputs
        if task.refresh:
            await self._refresh()
        await self._add(inputs.listed)
        named = inputs.given + len(
            {normalised(one.query) for one in inputs.listed} & by_query(self.topics).keys()
        )
        if (lacking := task.sample - max(len(self.topics) - named, 0)) > 0:
            await self._add(await self._sample(lacking))
        if not (task.has_files or task.sample):
            if clicks and not self.topics:
                await self._add(
                    [ListedQuery(query, None, n) for query, n in clicks.clicked_queries().items()]
                )
            await self._add([ListedQuery(one.request.query, one.request.locale) for one in rated])
            known = by_query(self.topics)
            self.topics.extend(one for one in rated if not _is_among(known, one.query, one.locale))
        if not self.topics:
            if task.has_files:
                raise UsageError(f"No query has candidates; {NO_ORIGIN}.")
            if task.sample or clicks:
                lack = "with enough clicks and" if clicks and not task.sample else "with"
                raise UsageError(f"The log has no query {lack} candidates; {NO_ORIGIN}.")
            raise UsageError("Name a file of queries, or take them from the log with --sample N.")

    async def _add(self, listed: Sequence[ListedQuery]) -> None:
        known, new = by_query(self.topics), dict[tuple[str, str], ListedQuery]()
        for one in listed:
            query = normalised(one.query)
            if not _is_among(known, query, one.locale):
                first = new.setdefault(key := (query, normalised_locale(one.locale)), one)
                if first is not one and one.frequency:
                    new[key] = first._replace(frequency=(first.frequency or 0) + one.frequency)
        found = await self._find(list(new.values()))
        self.topics.extend(
            Topic(found[one], frequency=one.frequency) for one in new.values() if one in found
        )

    async def _refresh(self) -> None:
        """A search within a category is left as it is, since a new one would find other items."""
        open_topics = [
            one for one in self.topics if one.query and not (one.category or one.request.private)
        ]
        wanted = [ListedQuery(one.request.query, one.request.locale) for one in open_topics]
        found = await self._find(wanted)
        for topic, one in zip(open_topics, wanted, strict=True):
            if one in found:
                topic.use_candidates(
                    topic.request.model_copy(update={"candidates": found[one].candidates})
                )

    async def _find(self, wanted: Sequence[ListedQuery]) -> dict[ListedQuery, RankRequest]:
        tenant = self.tenant
        return await find_requests(
            wanted, self.inputs.offered, tenant.policy, self.gateway.database, tenant.name
        )

    async def _sample(self, count: int) -> list[ListedQuery]:
        """Only queries whose candidates can be found are drawn."""
        name, known = self.tenant.name, by_query(self.topics)
        report = partial(self.gateway.database.report, timeout_s=LOG_READING_S)
        findable = set(by_query(self.inputs.offered)) or (
            None if self.tenant.policy.source else await report(partial(captured_queries, name))
        )

        def wanted(query: str) -> bool:
            return query not in known and (findable is None or query in findable)

        drawn = await report(
            partial(sample_queries, tenant=name, count=count, seed=self.task.seed, wanted=wanted)
        )
        if len(drawn) < count and (drawn or known):
            warn(
                f"--sample: the log has {len(drawn):,} more queries with candidates, not {count:,}"
            )
        return [ListedQuery(one.query, None, one.frequency) for one in drawn]

    async def _ask_model(
        self, grader: Grader, fields: Sequence[str], save: Callable[[], None]
    ) -> None:
        task, gateway, settings = self.task, self.gateway, grader.settings
        plan = await plan_questions(self.topics, grader, fields, self.paid, task.overlap)
        self.outdated = plan.outdated
        notes = {
            "labels were for another prompt, model or text, and are replaced": plan.outdated,
            "results are of private queries, and are not sent": plan.private,
            "results have no query or no text to read, and are not sent": plan.textless,
        }
        for note, count in notes.items():
            if count:
                warn(f"{count:,} {note}")
        managed = ManagedProvider(
            task.provider, settings, grader, gateway.ledger, gateway.rate_limits
        )
        if plan.questions:
            cost = total_cost([likely_cost(managed, one.job) for one in plan.questions])
            work = f"{len(plan.questions):,} labels, from {', '.join(fields)}"
            self.cost_cap.confirm(work, {} if cost == 0 else {task.provider: cost})
        save()
        self.asking = Asking(managed, self.tenant, self.paid, self.cost_cap)
        # Background work may hold only half of a provider's connections.
        concurrency = min(task.concurrency, (settings.max_concurrency + 1) // 2)
        try:
            await self.asking.ask_all(plan.questions, concurrency)
        finally:
            if self.asking.answered:
                save()
            await managed.close()
