"""Rank what the local mode of Qdrant's client finds, under each metric."""

import json
import subprocess
from pathlib import Path

from benchmarks.peers.environments import install
from examples.engines.shop import CATALOGUE, QUERY, Gateway, values


def main():
    script = Path(__file__).with_name("qdrant_searches.py")
    responses = json.loads(
        subprocess.check_output([install("qdrant") / "python", "-I", script, CATALOGUE, QUERY])
    )
    with Gateway() as gateway:
        gateway.check("no hits", responses.pop("no hits"), [])
        for form, response in responses.items():
            groups = [group["hits"] for group in response.get("groups", [])]
            points = [point for group in groups for point in group] or response["points"]
            gateway.check(form, response, values(points, "id"), best_first=not groups)


if __name__ == "__main__":
    main()
