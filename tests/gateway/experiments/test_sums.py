"""The aggregate, against the log: in any order of arrival, and in batches of any size."""

import random
import time
from functools import partial

import msgspec
import pytest
from sqlalchemy import func, select

from gateway.aggregation.aggregator import commit, prepare
from gateway.experiments.exposure import ExposureDetail, RunCost, ShadowResult
from gateway.experiments.version import ExperimentVersion
from gateway.reports.experiments.analysis import experiment_report, list_experiments
from gateway.reports.experiments.sums import segments, users
from gateway.reports.experiments.sums.aggregate import aggregate_experiments
from gateway.storage import tables
from gateway.storage.aggregates.cursor import read_progress
from gateway.storage.clock import DAY_S
from gateway.storage.database import Database
from gateway.storage.erasure import erase
from gateway.storage.feedback import FeedbackEvent, FeedbackStore
from gateway.storage.log_entries import LogEntry, LoggedExposure
from gateway.storage.request_log import RequestLog, ShadowEntry, ShadowLog
from gateway.storage.retention import purge_batch
from tests.experiment_oracle import assert_equal_to_log

MODES = ("split", "interleave", "shadow")
VERSIONS = [ExperimentVersion("shop", mode, "1", mode, "a", "b", 0.5) for mode in MODES]
PAGE = list("abcde")


class Log:
    """Writes straight to the log, and aggregates only when it is told to."""

    def __init__(self, database):
        self.database = database
        self.requests, self.shadows = RequestLog(database), ShadowLog(database)
        self.feedback = FeedbackStore(database)
        self.clock, self._count = time.time() - 5 * DAY_S, 0

    def entry(self, name, arm, detail, *, after_s=1.0, version="1", **rest):
        self.clock, self._count = self.clock + after_s, self._count + 1
        usual = {"query": "q", "retention_days": 30, "pipeline": "a", "policy_version": "1"}
        return LogEntry(
            request_id=f"r{self._count}",
            tenant="shop",
            time=self.clock,
            ids=PAGE,
            experiment=LoggedExposure(name, version, arm, detail),
            **usual | rest,
        )

    def search(self, name="split", arm="control", **rest):
        detail = ExposureDetail(control=RunCost(1, 0, False, 0, 0), shadow=name == "shadow")
        self.requests.add(entry := self.entry(name, arm, rest.pop("detail", detail), **rest))
        return entry

    async def act(self, *events):
        """Each is an entry, an item, a type and a value."""
        sent = [
            FeedbackEvent(request_id=entry.request_id, id=item, type=kind, value=value)
            for entry, item, kind, value in events
        ]
        await self.feedback.add("shop", sent, 30)

    def add_result(self, entry, result):
        text = msgspec.json.encode(result).decode()
        known = entry.request_id, entry.user_id, entry.time, entry.retention_days
        self.shadows.add(ShadowEntry("shop", *known, text, entry.session_id))

    async def flush(self):
        await self.requests.flush()
        await self.shadows.flush()

    async def step(self, rows):
        def apply(connection):
            progress = read_progress(connection)
            batch = prepare(connection, progress, rows, [aggregate_experiments])
            return commit(connection, batch, 1) and read_progress(connection).is_behind

        return await self.database.run(apply, timeout_s=60)

    async def report(self, name="split", rows=1000, in_policy=VERSIONS, **options):
        await self.flush()
        while await self.step(rows):
            pass
        return self.read(
            experiment_report, tenant="shop", name=name, in_policy=in_policy, **options
        )

    def read(self, work, **arguments):
        return self.database.read_sync(partial(work, **arguments))

    def rows(self, table):
        return self.database.read_sync(lambda c: c.scalar(select(func.count()).select_from(table)))

    async def purge(self, now):
        while await self.database.run(lambda c: purge_batch(c, now)):
            pass


@pytest.fixture(params=["sqlite", "postgresql"])
async def log(request, tmp_path):
    url = request.getfixturevalue("postgres").url if request.param == "postgresql" else None
    database = Database(tmp_path, url)
    await database.start()
    opened = Log(database)
    await opened.feedback.start()
    yield opened
    await opened.feedback.close()
    await database.close()


def random_search(log, chance, user):
    """The pages of one search, in some experiment."""

    def run():
        cost = chance.choice([0, 0.002, 0.0005])
        latency = round(chance.lognormvariate(3, 1), 2)
        return RunCost(latency, cost, chance.random() < 0.1, chance.choice([0, 3]), 5)

    mode = chance.choice(["split", *MODES])
    arm = {"split": ("control", "variant")[user % 2], "shadow": "control"}.get(mode, "interleaved")
    shared = {
        "user_id": f"u{user}" if user % 5 else None,
        "session_id": f"s{user}-{chance.randrange(2)}",
        "locale": chance.choice(["de", "en-GB", None]),
        "attributes": {"device": chance.choice(["app", "web"])},
        "query": chance.choice(["hat", "Hat", *(f"q{n}" for n in range(20))]),
    }
    is_modern = chance.random() < 0.8
    for page in range(chance.choice([1, 1, 1, 2, 3])):
        detail = ExposureDetail(
            left_out="not_shown" if page and chance.random() < 0.2 else None,
            control=run() if arm != "variant" else None,
            variant=run() if arm != "control" else None,
            teams="".join(chance.choices("cv-", k=len(PAGE))) if mode == "interleave" else "",
            shadow=mode == "shadow" if is_modern else None,
        )
        pause = chance.choice([0.01, 1, 300])
        yield log.entry(mode, arm, detail, after_s=pause, offset=5 * page, **shared)


def random_events(chance, entries):
    for entry in chance.choices(entries, k=len(entries) and 40):
        kind = chance.choice(["click", "click", "cart", "purchase"])
        value = chance.choice([0, 16, 19.99, 35.5, 64, 8, 20, 50_000, 1e15])
        yield entry, chance.choice([*PAGE, "stray"]), kind, value if kind == "purchase" else None


@pytest.mark.parametrize("seed", range(3))
async def test_its_figures_equal_those_recomputed_from_the_log(log, seed):
    chance, entries, unrun = random.Random(seed), [], []
    for _ in range(14):
        shoppers = [int(120 * chance.random() ** 2) for _ in range(30)]
        new = [entry for user in shoppers for entry in random_search(log, chance, user)]
        await log.act(*random_events(chance, new))  # It arrives before its search.
        if chance.random() < 0.5:
            await log.step(chance.choice([1, 30, 1000]))
        for entry in new:
            log.requests.add(entry)
        entries += new
        unrun += [
            one
            for one in new
            if one.experiment.name == "shadow" and not one.experiment.detail.left_out
        ]
        chance.shuffle(unrun)
        while len(unrun) > 3:
            top = chance.choice([PAGE, chance.sample(PAGE, 5), chance.sample(PAGE, 3)])
            dropped = chance.choice([None] * 9 + ["budget"])
            log.add_result(unrun.pop(), ShadowResult(dropped, RunCost(9, 0.001, False, 0, 5), top))
        await log.flush()
        await log.act(*random_events(chance, entries))
        for _ in range(chance.randrange(4)):
            await log.step(chance.choice([1, 7, 50, 1000]))
        victim = chance.choice(entries)
        await erase(log.database, "shop", chance.choice([victim.user_id, None]), victim.session_id)

    for mode in MODES:
        for by in ("locale", "device"):
            report = await log.report(mode, chance.choice([3, 40, 1000]), by=by)
            assert report.samples > 50 and len(report.groups) == 2
            log.read(assert_equal_to_log, report=report)
    assert (await log.report()).metrics["clicks"].low is not None
    report.samples += 1
    with pytest.raises(AssertionError):
        log.read(assert_equal_to_log, report=report)


async def test_sums_outlive_the_log_and_nothing_personal_does(log):
    for number in range(30):
        personal = {"user_id": f"u{number}", "attributes": {"email": f"{number}@example.com"}}
        await log.act((log.search(locale="de", **personal), "a", "click", None))
        shadowed = log.search("shadow", query=f"secret {number}", **personal)
        log.add_result(shadowed, ShadowResult(None, RunCost(1, 0, False, 0, 0), ["e"]))
    assert (await log.report("shadow")).agreement.differences
    await log.purge(log.clock + 30 * DAY_S)
    assert [log.rows(one) for one in (tables.keyed_state, tables.experiment_queries)] == [0, 0]
    live, shadow = await log.report(by="locale"), await log.report("shadow")
    assert (live.users, live.metrics["clicks"].control, shadow.samples) == (30, 1, 30)
    assert (live.dimensions, live.groups[0].samples, shadow.dimensions) == (["locale"], 30, [])
    stored = log.database.read_sync(lambda c: c.execute(select(tables.experiment_periods)).all())
    assert "email" not in str(stored)


async def test_erasure_leaves_nothing_even_of_searches_that_have_expired(log):
    personal = {"user_id": "gone", "query": "secret"}
    for days in (0, 3):
        attributes = {"email": "gone@example.com", "basket": f"b{days}"}
        log.search(after_s=days * DAY_S, attributes=attributes, **personal)
    log.add_result(log.search("shadow", **personal), ShadowResult(None, None, ["e"]))
    assert (await log.report()).samples == 2
    await log.purge(log.clock + 28 * DAY_S)
    await erase(log.database, "shop", "gone")
    report = await log.report()
    assert (report.samples, report.users, report.history) == (0, 0, [])
    for table in (tables.keyed_state, tables.experiment_queries, tables.experiment_segments):
        assert log.rows(table) == 0


async def test_a_breakdown_has_a_bounded_number_of_groups(log, monkeypatch):
    monkeypatch.setattr(segments, "MAX_VALUES", 3)
    monkeypatch.setattr(segments, "MAX_ATTRIBUTES", 2)
    entries = [
        log.search(user_id=f"u{n}", locale="de", attributes={"trace": f"t{n}", f"key{n}": "x"})
        for n in range(10)
    ]
    await log.report()
    await log.act(*((entry, "a", "click", None) for entry in entries))
    report = await log.report(by="attributes.trace")
    assert report.dimensions == ["key0", "locale", "trace"]
    assert [(one.value, one.samples, one.metrics["clicks"].control) for one in report.groups] == [
        ("(other)", 7, 1),
        *((f"t{n}", 1, 1) for n in range(3)),
    ]


async def test_a_crawler_that_pages_for_ever_keeps_a_bounded_state(log, monkeypatch):
    monkeypatch.setattr(users, "MAX_PAGES", 3)
    monkeypatch.setattr(users, "MAX_PAGED_SEARCHES", 2)
    sizes = []
    for _ in range(2):
        for page in range(300):
            log.search(user_id="bot", offset=page, after_s=0)
        report = await log.report()
        size = select(func.length(tables.keyed_state.c.value))
        sizes.append(log.database.read_sync(lambda c, size=size: c.scalar(size)))
    assert report.samples == 600 and sizes[1] <= sizes[0] + 10
    await erase(log.database, "shop", "bot")
    assert (await log.report(rows=100)).samples == log.rows(tables.keyed_state) == 0


async def test_what_the_first_release_logged_goes_on_under_a_new_digest_once(log):
    def version(digest):
        return ExperimentVersion("shop", "split", digest, "split", "a", "b", released_digest="old")

    def search(digest, user, settings=None):
        run = RunCost(1, 0, False, 0, 0)
        detail = ExposureDetail(control=run, shadow=settings and False, settings=settings)
        return log.search(user_id=user, version=digest, detail=detail)

    early = search("old", "u1")
    assert (await log.report(in_policy=[version("new")])).samples == 1
    search("new", "u1", version("new"))
    await log.report()
    await log.act((early, "a", "click", None))
    search("newer", "u2", version("newer"))
    report = await log.report(in_policy=[version("newer")])
    assert [(one.version, one.samples, one.users) for one in report.periods] == [
        ("newer", 1, 1),
        ("new", 2, 1),
    ]
    assert (await log.report(version="old")).metrics["clicks"].control == 0.5


async def test_experiments_that_the_first_release_ran_and_removed_are_listed(log):
    run = RunCost(1, 0, False, 0, 0)
    log.search("ab", user_id="u1", detail=ExposureDetail(control=run))
    log.search("mix", "interleaved", detail=ExposureDetail(None, run, run, "cvcv-"))
    ran, _ = (log.search("dark", user_id="u1", detail=ExposureDetail(control=run)) for _ in "12")
    await log.report()
    log.add_result(ran, ShadowResult(None, run, PAGE))
    await log.report()
    listed = log.read(list_experiments, tenant="shop", in_policy=[]).experiments
    assert {one.name: (one.mode, one.samples, one.periods, one.ended_by) for one in listed} == {
        "ab": ("split", 1, 1, "removal"),
        "mix": ("interleave", 1, 1, "removal"),
        "dark": ("shadow", 1, 1, "removal"),
    }


@pytest.mark.parametrize(
    ("spans", "per_day"),
    [
        pytest.param([(3, 1200)], 400, id="no pause"),
        pytest.param([(25, 400), (2, 800)], 400, id="removed and added again"),
        pytest.param([(21, 1), (3, 1200)], 400, id="tried once before its launch"),
        pytest.param([(25, 1200), (0.01, 1)], None, id="only just resumed"),
    ],
)
async def test_a_pause_does_not_put_off_the_verdict(log, spans, per_day):
    """Each span is the days ago that it began, and its searches, at 400 a day."""
    entries = []
    for days_ago, searches in spans:
        log.clock = time.time() - days_ago * DAY_S
        for n in range(len(entries), len(entries) + searches):
            arm = ("control", "variant")[n % 2]
            entries.append(log.search(arm=arm, user_id=f"u{n}", after_s=DAY_S / 400))
    clicked = [one for n, one in enumerate(entries) if n // 2 * 7 % 50 < (15, 17)[n % 2]]
    await log.act(*((entry, "a", "click", None) for entry in clicked))
    report = await log.report()
    assert report.outlook.samples_per_day == (per_day and pytest.approx(per_day, rel=0.01))
    assert report.next_step.code == "wait"


async def test_a_value_with_no_counted_request_has_no_group(log):
    log.add_result(log.search("shadow", locale="de"), ShadowResult("overloaded"))
    log.add_result(log.search("shadow", locale="fr"), ShadowResult(None, None, PAGE))
    report = await log.report("shadow", by="locale")
    assert [(group.value, group.overlap) for group in report.groups] == [("fr", 1)]
