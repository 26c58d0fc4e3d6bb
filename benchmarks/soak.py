"""Resident memory under a long stream of distinct queries.

python -m benchmarks.soak [--minutes 10]
"""

import argparse

from benchmarks.harness import VendorProcess
from benchmarks.overhead import CLIENT_CORE, gateway, rank, wrk


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=10)
    minutes, total = parser.parse_args().minutes, 0
    with VendorProcess(CLIENT_CORE) as vendor, gateway(vendor) as server:
        print(f"at the start: {server.resident_mb():.0f} MB")
        for minute in range(1, minutes + 1):
            total += wrk(f"{server.url}/v1/rank", rank("default"), connections=32, seconds=60)[0]
            print(f"minute {minute}: {total:,} queries, {server.resident_mb():.0f} MB")


if __name__ == "__main__":
    main()
