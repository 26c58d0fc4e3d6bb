import asyncio
import heapq
import math
import threading
from collections import Counter
from contextlib import ExitStack, closing
from statistics import median
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from providers.errors import ProviderUnavailable
from providers.scheduling import cpu
from providers.scheduling import inference as module
from providers.scheduling.inference import BATCH_S, MAX_BATCH_S, InferenceScheduler
from providers.scheduling.jobs import MIN_BATCH_S, MIN_SHARE_S, InferenceJob


@pytest.fixture
def open_cores(monkeypatch):
    def open_cores(allowed, workers=1):
        monkeypatch.setattr(module, "allowed_cores", lambda: allowed)
        return stack.enter_context(closing(InferenceScheduler(workers)))

    with ExitStack() as stack:
        yield open_cores


@pytest.fixture
def still_clock(monkeypatch):
    """Runs are cut by the time that has passed, which depends on when a thread wakes."""
    monkeypatch.setattr(module, "time", SimpleNamespace(perf_counter=float, monotonic=float))


class Gate:
    """Work whose every item holds a core until the gate opens."""

    def __init__(self, items=1, **options):
        self.entered, self.opened = threading.Semaphore(0), threading.Event()
        self.work = InferenceJob(self.compute, [BATCH_S] * items, "gate", **options)

    def compute(self, items):
        self.entered.release()
        self.opened.wait(20)
        return items

    async def hold(self, cores):
        task = asyncio.create_task(cores.run(self.work))
        assert await asyncio.to_thread(self.entered.acquire, timeout=20)
        return task


@pytest.fixture
def served(open_cores, monkeypatch):
    """The order in which one core serves works that all wait, on a clock that only they move."""
    clock, order = SimpleNamespace(now=0.0), []
    time = SimpleNamespace(perf_counter=lambda: clock.now, monotonic=lambda: 0.0)
    monkeypatch.setattr(module, "time", time)

    def work(name, tenant, cost=1, **options):
        def compute(items):
            order.extend(name for _ in items)
            clock.now += cost * len(items)
            return items

        return InferenceJob(compute, [BATCH_S] * 40, tenant, deadline=lambda: 0.1, **options)

    async def served(*works):
        cores, gate = open_cores(1), Gate()
        tasks = [await gate.hold(cores), *(asyncio.create_task(cores.run(w)) for w in works)]
        await asyncio.sleep(0)
        gate.opened.set()
        await asyncio.gather(*tasks)
        return order

    served.work = work
    return served


async def test_tenants_share_equally_and_then_their_requests_do(served):
    order = await served(*(served.work(name, "busy") for name in "abcd"), served.work("q", "quiet"))
    assert Counter(order[:40]) == {"q": 20, "a": 5, "b": 5, "c": 5, "d": 5}


@pytest.mark.parametrize(
    ("deadline", "background", "usual"), [(60, False, 64), (0.2, False, 25), (60, True, 16)]
)
async def test_runs_are_long_unless_someone_could_be_kept_waiting(
    open_cores, still_clock, deadline, background, usual
):
    sizes = []

    def compute(items):
        sizes.append(len(items))
        return items

    await open_cores(1).run(
        InferenceJob(compute, [0.001] * 1600, "shop", background, lambda: deadline)
    )
    assert median(sizes) == usual


async def test_shares_are_of_time(served):
    order = await served(served.work("long", "a", cost=4), served.work("short", "b"))
    assert Counter(order[:25]) == {"long": 5, "short": 20}


async def test_background_work_waits_for_live_work(served):
    order = await served(served.work("shadow", "a", background=True), served.work("live", "b"))
    assert order == ["live"] * 40 + ["shadow"] * 40


async def test_background_work_leaves_a_core_free(open_cores):
    cores, gate = open_cores(2), Gate(4, background=True)
    shadow = await gate.hold(cores)
    await cores.run(InferenceJob(list, [BATCH_S], "shop"))
    assert not gate.entered.acquire(blocking=False)
    gate.opened.set()
    await shadow


async def test_one_request_uses_every_core(open_cores, still_clock):
    meeting = threading.Barrier(3, timeout=20)
    work = InferenceJob(lambda items: [meeting.wait()] * len(items), [BATCH_S / 10] * 6, "shop")
    await open_cores(3).run(work)
    assert sorted(work.results.values()) == [0, 0, 1, 1, 2, 2]


async def test_cancelling_waits_for_no_run_and_drops_the_rest(open_cores):
    cores, gate = open_cores(1), Gate(6)
    task = await gate.hold(cores)
    task.cancel()
    await asyncio.wait([task])
    assert not gate.work.results
    gate.opened.set()
    await cores.run(InferenceJob(list, [BATCH_S] * 5, "gate"))
    assert list(gate.work.results) == [0, 1, 2]


async def test_a_failure_fails_its_own_work_only(open_cores):
    cores = open_cores(1)
    with pytest.raises(ProviderUnavailable, match="ZeroDivisionError"):
        await cores.run(InferenceJob(lambda items: [1 / 0], [BATCH_S] * 3, "shop"))
    work = InferenceJob(list, [BATCH_S] * 2, "shop")
    await cores.run(work)
    assert work.results == {0: 0, 1: 1}


async def test_threads_start_when_needed_and_closing_fails_what_waits(open_cores):
    before = set(threading.enumerate())
    cores = open_cores(2)
    assert set(threading.enumerate()) <= before
    waiting = asyncio.create_task(cores.run(InferenceJob(list, [1], "shop", deadline=lambda: 0)))
    await asyncio.sleep(0)
    cores.close()
    assert set(threading.enumerate()) <= before
    with pytest.raises(ProviderUnavailable):
        await waiting


async def test_predictions_count_a_fair_share_of_the_backlog(open_cores):
    cores, gate = open_cores(1), Gate(1000)
    assert cores.predict_seconds("quiet", 1, items=10) == 1
    task = await gate.hold(cores)
    assert cores.predict_seconds("quiet", 1, items=10) == 2
    task.cancel()
    gate.opened.set()


def simulated(seconds, cores, max_s, slowness=1):
    """The runs that these cores make, and when each core stops."""
    work, runs = InferenceJob(list, seconds, "shop"), []
    busy = [(0, core, None) for core in range(cores)]
    while work.unstarted:
        now, core, run = heapq.heappop(busy)
        if run:
            work.end_batch(run, now)
        runs.append(run := work.begin_batch(cores - len(work.running), max_s, now))
        heapq.heappush(busy, (now + run.seconds * slowness, core, run))
    return runs, [stopped for stopped, *_ in busy]


@given(st.lists(st.floats(1e-5, 0.1), min_size=1, max_size=200), st.integers(1, 16))
def test_runs_cover_the_items_in_order_and_are_short(seconds, cores):
    runs, _ = simulated(seconds, cores, BATCH_S)
    assert [item for run in runs for item in run.items] == list(range(len(seconds)))
    assert all(
        math.fsum(seconds[i] for i in run.items[1:-1]) <= BATCH_S + MIN_BATCH_S for run in runs
    )


@given(
    st.lists(st.floats(0.0005, 0.002), min_size=20, max_size=400),
    st.integers(2, 4),
    st.sampled_from([0.5, 1, 2]),
)
def test_cores_finish_together_even_if_estimates_are_off(seconds, cores, slowness):
    _, stops = simulated(seconds, cores, MAX_BATCH_S, slowness)
    assert max(stops) - min(stops) <= (MIN_BATCH_S + cores * max(seconds)) * slowness


def test_little_work_is_not_divided():
    runs, _ = simulated([MIN_SHARE_S / 20] * 30, 8, BATCH_S)
    assert [run.items for run in runs] == [range(30)]


@pytest.mark.parametrize(("allowed", "workers", "count"), [(8, 2, 4), (2.5, 1, 2), (0.5, 3, 1)])
def test_cores_are_divided_between_workers(open_cores, allowed, workers, count):
    assert open_cores(allowed, workers).count == count


@pytest.mark.parametrize(
    ("membership", "files", "quotas"),
    [
        ("0::/pod/app", {"pod/app/cpu.max": "max 100000", "pod/cpu.max": "150000 100000"}, [1.5]),
        ("0::/", {"cpu.max": "200000 100000\n"}, [2]),
        ("1:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": "50", "cpu/cpu.cfs_period_us": "100"}, [0.5]),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, []),
    ],
)
def test_container_quotas_are_read(tmp_path, membership, files, quotas):
    for name, content in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert cpu.cgroup_quotas(tmp_path, tmp_path / "membership") == quotas
