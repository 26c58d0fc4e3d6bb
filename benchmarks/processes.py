"""A server's processes, and what they use. Linux only."""

import os
import time
from contextlib import suppress
from pathlib import Path


def processor_s(pids):
    fields = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
    return sum(int(one[11]) + int(one[12]) for one in fields) / os.sysconf("SC_CLK_TCK")


def resident_mb(pids):
    pages = sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in pids)
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def worker_pids(server):
    return [
        pid
        for pid in server.pids[1:]
        if b"tracker" not in Path(f"/proc/{pid}/cmdline").read_bytes()
    ]


def aggregator_pids(server):
    found = []
    for pid in worker_pids(server):
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            with suppress(OSError):
                found += map(int, children.read_text().split())
    return found


def wait_for_aggregator(server):
    """Wait until its subprocess has worked off its backlog, which would slow whatever runs next."""
    used = -1
    while (now := processor_s(aggregator_pids(server))) > used + 0.03:
        used = now
        time.sleep(0.3)
