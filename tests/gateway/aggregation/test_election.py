"""Which worker aggregates, and in which process."""

import asyncio
import os
import signal
from pathlib import Path

import pytest

from gateway.aggregation import election
from gateway.aggregation.election import Aggregation
from gateway.storage.aggregates.cursor import read_progress
from gateway.storage.erasure import erase
from gateway.storage.request_log import RequestLog
from tests.gateway.storage.support import entry, eventually


@pytest.fixture
def leader_after(database):
    """Logs some searches, waits until they are aggregated, and tells by whom."""
    log, numbers = RequestLog(database), iter(range(10**6))

    async def is_done():
        return not (await database.read(read_progress)).is_behind

    async def logging(searches=1):
        for _ in range(searches):
            log.add(entry(f"r{next(numbers)}"))
        await log.flush()
        await eventually(is_done)
        return (await database.read(read_progress)).leader

    return logging


def aggregator_pids():
    tasks = Path("/proc/self/task").glob("*/children")
    children = [pid for task in tasks for pid in task.read_text().split()]
    return [
        int(pid) for pid in children if "aggregation" in Path(f"/proc/{pid}/cmdline").read_text()
    ]


async def test_one_worker_leads_until_it_stops(database, started, leader_after, monkeypatch):
    monkeypatch.setattr(election, "TAKEOVER_S", 600)
    first = Aggregation(database)
    await first.start()
    leader = await leader_after()
    await started(Aggregation(database))
    assert [await leader_after() for _ in range(3)] == [leader] * 3
    await first.close()
    assert await leader_after() not in (leader, 0)


async def test_a_worker_takes_over_from_one_that_froze(
    database, started, leader_after, monkeypatch
):
    monkeypatch.setattr(election, "TAKEOVER_S", 0.3)
    frozen = await started(Aggregation(database))
    leader = await leader_after()
    async with frozen._stepping:
        await started(Aggregation(database))
        assert await leader_after() not in (leader, 0)


async def test_a_report_catches_up_without_becoming_the_leader(database):
    log = RequestLog(database)
    log.add(entry("r1"))
    await log.flush()
    await Aggregation(database).catch_up()
    progress = await database.read(read_progress)
    assert (progress.is_behind, progress.leader) == (False, 0)


async def test_a_busy_log_goes_to_a_subprocess_and_back_if_that_dies(
    database, leader_after, monkeypatch
):
    monkeypatch.setattr(election, "BUSY_ROWS", 20)
    worker = Aggregation(database)
    await worker.start()

    async def is_ready():
        return worker._process.is_ready

    leader = await leader_after(30)
    await eventually(is_ready)
    async with worker._stepping:  # The worker itself cannot aggregate now.
        assert await leader_after() == leader
    (pid,) = aggregator_pids()
    os.kill(pid, signal.SIGKILL)
    assert await leader_after() == leader
    await leader_after(30)
    await eventually(is_ready)
    await worker.close()
    await asyncio.sleep(0)
    assert aggregator_pids() == []


async def test_a_command_does_not_wait_for_rows_that_were_erased_meanwhile(database, monkeypatch):
    log, aggregation, steps = RequestLog(database), Aggregation(database), []
    search = entry("r1", user_id="u1")
    log.add(search)
    await log.flush()
    step = aggregation._aggregator.step

    async def erase_first(progress, leader):
        steps.append(await erase(database, search.tenant, "u1"))
        return await step(progress, leader)

    monkeypatch.setattr(aggregation._aggregator, "step", erase_first)
    await aggregation.fill(lambda _: len(steps) < 5)
    assert steps == [1]
