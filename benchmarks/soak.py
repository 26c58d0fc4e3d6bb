"""Resident memory under a long stream of distinct queries.

python -m benchmarks.soak [--minutes 10]
"""

import argparse
from pathlib import Path

from benchmarks.harness import VendorProcess
from benchmarks.overhead import CLIENT_CORE, gateway, rank, wrk
from benchmarks.processes import aggregator_pids, resident_mb


def memory(server):
    """The kernel drops and rereads pages of libraries as it likes, so they are shown apart."""
    groups = {"server": server.pids, "aggregator": aggregator_pids(server)}
    return "; ".join(
        f"{name} {resident_mb(pids):.0f} MB, of which {own_mb(pids):.0f} are not files"
        for name, pids in groups.items()
    )


def own_mb(pids):
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return sum(int(text.split("RssAnon:")[1].split()[0]) for text in statuses) * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=10)
    minutes, total = parser.parse_args().minutes, 0
    with VendorProcess(CLIENT_CORE) as vendor, gateway(vendor) as server:
        print(f"at the start: {memory(server)}")
        for minute in range(1, minutes + 1):
            total += wrk(f"{server.url}/v1/rank", rank("default"), connections=32, seconds=60)[0]
            print(f"minute {minute}: {total:,} queries, {memory(server)}", flush=True)


if __name__ == "__main__":
    main()
