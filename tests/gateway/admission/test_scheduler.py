"""The scheduler on a real event loop, with a clock that only the requests' work advances."""

import asyncio
import gc
import weakref
from collections import Counter
from types import SimpleNamespace

import pytest

from gateway.admission import scheduler as scheduling
from gateway.admission.scheduler import Scheduler
from gateway.admission.task_timing import timing_tasks
from providers.scheduling.yielding import Yielder, current_share


class Worker:
    def __init__(self):
        self.now, self.scheduler, self.log = 1000.0, Scheduler(), []

    async def request(self, tenant, *steps_s, in_child=False):
        share = self.scheduler.share(tenant)
        share.queue.default_deadline_s = 0.3
        admitted = self.scheduler.admit(share)
        if not (admitted if isinstance(admitted, bool) else await admitted):
            return False
        current_share.set(share)
        work = self._work(tenant, steps_s)
        await (asyncio.create_task(work) if in_child else work)
        return True

    async def _work(self, tenant, steps_s):
        yielder = Yielder()
        for step_s in steps_s:
            self.now += step_s
            self.log.append(tenant)
            await yielder.maybe_yield()

    def send(self, count, *request, **options):
        return asyncio.gather(*(self.request(*request, **options) for _ in range(count)))


@pytest.fixture
async def worker(monkeypatch, request):
    request.addfinalizer(gc.enable)  # A test may end before the scheduler turns it on again.
    made = Worker()

    def monotonic():
        made.now += 1e-5
        return made.now

    for module in (
        "gateway.admission.scheduler",
        "gateway.admission.task_timing",
        "providers.scheduling.yielding",
    ):
        monkeypatch.setattr(f"{module}.time", SimpleNamespace(monotonic=monotonic))
    with timing_tasks(made.scheduler):
        yield made


async def test_only_the_tenant_over_its_share_is_shed(worker):
    noisy, quiet = await asyncio.gather(
        worker.send(1000, "noisy", 8e-4), worker.send(50, "q", 8e-4)
    )
    assert all(quiet)
    assert 50 < sum(noisy) < 400


@pytest.mark.parametrize("in_child", [False, True])
async def test_shares_are_of_time_and_not_of_requests(worker, in_child):
    await asyncio.gather(
        worker.send(30, "costly", 0.004, in_child=in_child), worker.send(150, "cheap", 5e-4)
    )
    counts = Counter(worker.log[:100])
    assert 4 < counts["cheap"] / counts["costly"] < 12


async def test_more_long_requests_at_once_get_no_more_turns(worker):
    long = [0.0011] * 40
    await asyncio.gather(worker.send(4, "many", *long), worker.send(1, "one", *long))
    assert 25 <= worker.log[:60].count("one") <= 35


async def test_a_pause_of_the_process_sheds_nothing(worker):
    answers = await asyncio.gather(
        worker.send(5, "shop", 5e-4), worker.send(1, "shop", 2.0), worker.send(100, "shop", 5e-4)
    )
    assert all(map(all, answers))


async def test_a_full_worker_makes_room_in_the_longest_queue(worker, monkeypatch):
    monkeypatch.setattr(scheduling, "MAX_WAITING", 20)
    noisy, quiet = await asyncio.gather(worker.send(100, "noisy", 1e-4), worker.send(5, "q", 1e-4))
    assert all(quiet)
    assert sum(noisy) == 15 + scheduling.STARTS_PER_ITERATION


async def test_cancelled_requests_block_nobody(worker):
    abandoned = worker.send(20, "shop", *[0.002] * 10)
    for _ in range(10):
        await asyncio.sleep(0)
    abandoned.cancel()
    with pytest.raises(asyncio.CancelledError):
        await abandoned
    assert all(await worker.send(20, "shop", 5e-4))


async def test_a_cancelled_task_is_freed_without_the_collector(worker):
    async def hold(_payload):
        await asyncio.Event().wait()

    payload = asyncio.Event()
    task, held = asyncio.create_task(hold(payload)), weakref.ref(payload)
    await asyncio.sleep(0)
    gc.disable()
    try:
        task.cancel()
        await asyncio.wait([task])
        del task, payload
        await asyncio.sleep(0)
        assert held() is None
    finally:
        gc.enable()


async def test_a_surge_postpones_garbage_collection_for_a_moment(worker, monkeypatch):
    monkeypatch.setattr(scheduling, "SURGE_S", 0.2)
    await worker.send(100, "shop", 0.0001)
    assert not gc.isenabled()
    await asyncio.sleep(0.3)
    assert gc.isenabled()
