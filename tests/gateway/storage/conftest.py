import asyncio
import sys
from pathlib import Path

import pytest

from gateway.quotas import ledger
from gateway.storage import feedback, redis_link
from gateway.storage.database import Database


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """A busy machine must not look like an outage."""
    monkeypatch.setattr(ledger, "LEASE_WAIT_S", 20)
    monkeypatch.setattr(feedback, "WAIT_S", 20)


@pytest.fixture
def patient_with_redis(monkeypatch):
    for name in ("TIMEOUT_MS", "MAX_WAIT_MS", "MAX_CALL_S"):
        monkeypatch.setattr(redis_link, name, 20_000)


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request):
    return request.getfixturevalue("postgres").url if request.param == "postgresql" else None


@pytest.fixture
async def started():
    """Starts a part, and closes all of them afterwards, latest first."""
    parts = []

    async def start(part):
        await part.start()
        parts.append(part)
        return part

    yield start
    for part in reversed(parts):
        await part.close()


@pytest.fixture
async def database(tmp_path, url, started):
    return await started(Database(tmp_path, url))


@pytest.fixture
async def spawn(tmp_path, url):
    """Runs a job of `worker.py` in several processes, which begin at the same moment."""
    processes = []

    async def start(job, count):
        pipe = asyncio.subprocess.PIPE
        command = [sys.executable, "-m", "tests.gateway.storage.worker", job, tmp_path, url or ""]
        root = Path(__file__).parents[3]
        group = [
            await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, cwd=root)
            for _ in range(count)
        ]
        processes.extend(group)
        for process in group:
            assert await process.stdout.readline() == b"ready\n"
        for process in group:
            process.stdin.write(b"go\n")
        return group

    yield start
    for process in processes:
        if process.returncode is None:
            process.kill()
        await process.communicate()
