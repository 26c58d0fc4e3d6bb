"""Runs captured requests through today's policy, and compares them with what was served."""

from collections import Counter
from collections.abc import Iterator

from gateway.evaluation.runner import describe_fault
from gateway.experiments.arms import ArmRun, top_ids
from gateway.experiments.exposure import TOP_DEPTH, RunCost
from gateway.reports.experiments.comparison import PagePairs, PipelineTotals
from gateway.reports.experiments.report import Agreement, PipelineFigures, ReportWarning
from gateway.reports.models import Figures
from gateway.storage.captures import TrafficVolume, read_capture
from gateway.storage.clock import DAY_S
from gateway.storage.log_reader import LoggedRequest
from policies.errors import BadRequest
from policies.ranker import RankCall, Tenant
from policies.run.state import RunState

MAX_MOVERS = 10
MAX_WARNINGS = 5


class Mover(Figures):
    id: str
    pages: int


class Projection(Figures):
    """Each side's cost per request, over all the requests of the period, captured or not."""

    requests: int
    days: float
    before_usd: float | None
    after_usd: float | None
    before_per_30_days_usd: float | None
    """Null, like the next, if the period is shorter than a day."""
    after_per_30_days_usd: float | None


class ReplayReport(Figures):
    tenant: str
    policy_version: str
    samples: int
    changed: int
    """Pages whose first ten differ."""
    before: PipelineFigures
    after: PipelineFigures
    agreement: Agreement | None
    risers: list[Mover]
    """The items that most often move up within, or into, the first ten."""
    fallers: list[Mover]
    spent_usd: float
    """What the replay itself is known to have cost."""
    projection: Projection
    warnings: list[ReportWarning]


class Replay:
    def __init__(self, tenant: Tenant, pipeline: str | None) -> None:
        self._tenant = tenant
        self._pipeline = pipeline
        self._before, self._after, self._pairs = PipelineTotals(), PipelineTotals(), PagePairs()
        self._pipelines: tuple[set[str], set[str]] = set(), set()
        self._risers: Counter[str] = Counter()
        self._fallers: Counter[str] = Counter()
        self._warnings: Counter[tuple[str, str]] = Counter()
        self._changed = 0
        self._spent_usd = 0.0

    def plan(self, logged: LoggedRequest) -> tuple[RankCall, str]:
        """Return the call and its pipeline. If the one that it named is gone, it is routed."""
        request, options = read_capture(logged.capture)
        policy = self._tenant.policy
        own = request.pipeline if request.pipeline in policy.pipelines else None
        pipeline = policy.route(request, self._pipeline or own, RunState())
        return RankCall(self._tenant, request, options), pipeline

    async def run(self, logged: LoggedRequest) -> float | None:
        """Replay one request, and return what that cost."""
        (call, pipeline), state = self.plan(logged), RunState()
        try:
            run, cost = await ArmRun(pipeline, state).run(call)
        except BadRequest as error:
            self._warnings["refused", f"would be refused, and are left out: {error}"] += 1
        else:
            self._before.add(_served_cost(logged))
            self._after.add(cost)
            self._pipelines[0].add(logged.pipeline)
            self._pipelines[1].add(pipeline)
            self._compare(logged.query, logged.ids[:TOP_DEPTH], top_ids(run))
            self._warnings.update(_confounders(logged, state))
        self._spent_usd += state.cost_usd or 0
        return state.cost_usd

    def _compare(self, query: str, before: list[str], after: list[str]) -> None:
        self._pairs.add(query, before, after)
        self._changed += before != after
        was, now = ({item: place for place, item in enumerate(page)} for page in (before, after))
        self._risers.update(item for item in now if now[item] < was.get(item, TOP_DEPTH))
        self._fallers.update(item for item in was if was[item] < now.get(item, TOP_DEPTH))

    def report(self, traffic: TrafficVolume) -> ReplayReport:
        before = self._before.figures(", ".join(sorted(self._pipelines[0])))
        after = self._after.figures(", ".join(sorted(self._pipelines[1])))
        return ReplayReport(
            tenant=self._tenant.name,
            policy_version=self._tenant.policy.version,
            samples=after.samples,
            changed=self._changed,
            before=before,
            after=after,
            agreement=self._pairs.agreement(),
            risers=_movers(self._risers),
            fallers=_movers(self._fallers),
            spent_usd=round(self._spent_usd, 9),
            projection=_projection(before, after, traffic),
            warnings=[
                ReportWarning(code=code, message=f"{count:,} of the requests {message}")
                for (code, message), count in self._warnings.most_common(MAX_WARNINGS)
            ],
        )


def _served_cost(logged: LoggedRequest) -> RunCost:
    return RunCost(
        logged.latency_ms, logged.cost_usd, logged.degraded, logged.cache_hits, logged.cache_misses
    )


def _confounders(logged: LoggedRequest, state: RunState) -> Iterator[tuple[str, str]]:
    """Yield whatever may have moved a page besides the policy's edit."""
    if fault := describe_fault(state):
        yield "degraded", f"were degraded in the replay: {fault}"
    if logged.degraded:
        yield "served_degraded", "were degraded when they were served"
    if (exposure := logged.experiment) and exposure.arm in ("variant", "interleaved"):
        yield "experiment", f'were served by the experiment "{exposure.name}", which replay skips'
    for warning in state.warnings:
        yield warning.code, f"gave a warning: {warning.message}"


def _movers(counts: Counter[str]) -> list[Mover]:
    return [Mover(id=item, pages=pages) for item, pages in counts.most_common(MAX_MOVERS)]


def _projection(
    before: PipelineFigures, after: PipelineFigures, traffic: TrafficVolume
) -> Projection:
    days = ((traffic.last or 0) - (traffic.first or 0)) / DAY_S
    monthly = 30 * traffic.requests / days if days >= 1 else None

    def spend(side: PipelineFigures, requests: float | None) -> float | None:
        rate = side.cost_per_1k_usd
        return None if rate is None or requests is None else round(rate * requests / 1000, 9)

    return Projection(
        requests=traffic.requests,
        days=round(days, 3),
        before_usd=spend(before, traffic.requests),
        after_usd=spend(after, traffic.requests),
        before_per_30_days_usd=spend(before, monthly),
        after_per_30_days_usd=spend(after, monthly),
    )
