"""A period: the traffic of one version of an experiment, and what is known about it."""

from collections.abc import Collection
from math import log2

import msgspec
from sqlalchemy import ColumnElement, Connection, func, select

from gateway.experiments.version import ExperimentVersion
from gateway.storage.aggregates.batch import Batch
from gateway.storage.sql import among
from gateway.storage.tables import experiment_periods, experiment_steps

# A shadow run with no result after this long went down with its worker.
LOST_AFTER_S = 120
# The history's steps lengthen with the period's age, so that a year has under 1,200.
STEPS_PER_DOUBLING = 32
FIRST_STEP_S = 0.001
STEP_SHARE = 1 - 2 ** (-1 / STEPS_PER_DOUBLING)
"""The length of a step, as a share of the period's age at its end."""


class PeriodState(msgspec.Struct, omit_defaults=True):
    began: float
    """The time of its first request, from which steps are counted."""
    settings: ExperimentVersion | None = None
    """The latest. None if only 0.1.0 has logged to it."""
    pipelines: dict[str, str] = {}
    """By arm, a pipeline that served it. A period with no settings is described by these."""
    first_at: float | None = None
    last_at: float | None = None
    """With `first_at`, of the requests that were counted."""
    dimensions: dict[str, int] = {}
    """How many values of each have been given a segment."""
    waiting: dict[int, int] = {}
    """By the second of their requests, the recent shadow runs that have no result."""


class Period(msgspec.Struct, eq=False):
    id: int
    tenant: str
    name: str
    version: str
    first_version: str
    shadow: bool
    state: PeriodState

    def step_at(self, time: float) -> int:
        age = time - self.state.began
        return int(STEPS_PER_DOUBLING * log2(age / FIRST_STEP_S)) if age > FIRST_STEP_S else 0

    def may_continue_as(self, version: ExperimentVersion) -> bool:
        """Whether 0.1.0 logged it for this version, and no other version has taken it over."""
        return self.state.settings is None and self.version == version.released_digest


def read_periods(connection: Connection, *chosen: ColumnElement[bool]) -> list[Period]:
    rows = connection.execute(select(experiment_periods).where(*chosen)).all()
    return [Period(*row[:-1], msgspec.json.decode(row[-1], type=PeriodState)) for row in rows]  # type: ignore[call-arg]


class Periods:
    """Finds or begins the periods of one batch's requests, and stores what changed in them."""

    def __init__(self, batch: Batch, tenants: Collection[str], versions: Collection[str]) -> None:
        self._batch = batch
        connection, columns = batch.connection, experiment_periods.c
        self._known = {
            (one.tenant, one.name, version, one.shadow): one
            for one in read_periods(
                connection,
                among(connection, columns.tenant, tenants),
                among(connection, columns.version, versions)
                | among(connection, columns.first_version, versions),
            )
            for version in (one.version, one.first_version)
        }
        self._last_id = 0
        self._step_times: dict[tuple[int, int], float] = {}
        self.used: set[Period] = set()

    @property
    def ids(self) -> set[int]:
        return {period.id for period in self._known.values()}

    def find(
        self, key: tuple[str, str, str, bool], time: float, settings: ExperimentVersion | None
    ) -> Period:
        """`key` is the tenant, the experiment's name, its version and whether it is a shadow."""
        if not (period := self._known.get(key)):
            tenant, name, version, shadow = key
            released = settings.released_digest if settings else ""
            period = self._known.get((tenant, name, released, shadow))
            if period and settings and period.may_continue_as(settings):
                period.version = version
            else:
                state = PeriodState(time)
                period = Period(self._new_id(), tenant, name, version, version, shadow, state)
            self._known[key] = period
        if settings:
            period.state.settings = settings
        self.used.add(period)
        return period

    def note_sample(self, period: Period, step: int | None, time: float) -> None:
        state = period.state
        if state.first_at is None or time < state.first_at:
            state.first_at = time
        if state.last_at is None or time > state.last_at:
            state.last_at = time
        if step is not None and time > self._step_times.get((period.id, step), 0):
            self._step_times[period.id, step] = time

    def write(self) -> None:
        rows = [
            msgspec.structs.asdict(one) | {"state": msgspec.json.encode(one.state).decode()}
            for one in self.used
        ]
        self._batch.upsert(experiment_periods, rows)
        times, connection, columns = self._step_times, self._batch.connection, experiment_steps.c
        stored = select(experiment_steps).where(
            among(connection, columns.period, {period for period, _ in times}),
            among(connection, columns.step, {step for _, step in times}),
        )
        for period, step, time in connection.execute(stored).all() if times else ():
            if time >= times.get((period, step), 0):
                times.pop((period, step), None)
        rows = [{"period": key[0], "step": key[1], "time": time} for key, time in times.items()]
        self._batch.upsert(experiment_steps, rows)

    def _new_id(self) -> int:
        highest = select(func.max(experiment_periods.c.id))
        self._last_id = (self._last_id or self._batch.connection.scalar(highest) or 0) + 1
        return self._last_id
