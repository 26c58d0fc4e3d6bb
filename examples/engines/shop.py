"""What the checks of all engines share: a catalogue, a gateway, and a way to run a server."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from benchmarks.peers.environments import ENVS
from tests.server import Server, eventually

CATALOGUE = Path(__file__).resolve().parents[2] / "policies/examples/catalogue.json"
PRODUCTS = json.loads(CATALOGUE.read_text("utf-8"))
QUERY = "red backpack"
# The second pipeline orders by the first-stage scores alone, which shows how they were read.
PIPELINES = {
    "default": {"stages": [{"type": "score", "providers": ["lexical"], "fields": ["title"]}]},
    "scores": {"stages": [{"type": "blend", "weights": {"first_stage": 1}}]},
}
http = httpx.Client(timeout=120, trust_env=False)


def from_conda(name, package):
    """The folder that the package is in. Installs it the first time."""
    prefix = ENVS / name
    if not (prefix / "bin" / name).exists():
        if not shutil.which("micromamba"):
            sys.exit(f"Install micromamba, which fetches {package} from conda-forge.")
        create = ["micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", package]
        subprocess.run(create, check=True)
    return prefix


@contextmanager
def running(command, health_url, scratch, env=None, **options):
    """Run a server in the folder `scratch`, and enter once it answers."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the server is stopped.
    log = Path(scratch, "output")
    with log.open("w") as output:
        options |= {"env": os.environ | (env or {}), "stdout": output, "stderr": output}
        process = subprocess.Popen(command, cwd=scratch, **options)

    def answers():
        assert process.poll() is None, log.read_text()
        with suppress(httpx.TransportError):
            return http.get(health_url).is_success

    try:
        eventually(answers, seconds=600)
        yield
    finally:
        process.terminate()
        process.wait()


class Gateway(Server):
    def __init__(self):
        super().__init__(tenants={"shop": {"pipelines": PIPELINES, "id_field": "sku"}})

    def check(self, form, response, ids, *, warnings=(), best_first=True):
        """`ids` are the hits' own, in the response's order."""
        answer = self.rank(QUERY, None, search_response=response)
        by_index = sorted(answer["results"], key=lambda result: result["index"])
        assert [result["id"] for result in by_index] == ids, (form, answer)
        codes = [warning["code"] for warning in answer["meta"]["warnings"]]
        assert codes == list(warnings), (form, answer)
        assert all(result["relevance"] is not None for result in by_index), (form, answer)
        if best_first:
            results = self.rank(QUERY, None, search_response=response, pipeline="scores")["results"]
            assert [result["id"] for result in results] == ids, (form, results)
        print(f"ok  {form}: {len(ids)} hits", *codes)

    def check_refusal(self, form, response, message):
        refusal = self.post("/v1/rank", {"query": QUERY, "search_response": response})
        assert refusal.status_code == 400 and message in refusal.text, (form, refusal.text)
        print(f"ok  {form}: {refusal.json()['message']}")


def values(hits, key):
    assert len(hits) > 1, "the search should find several products"
    return [hit[key] for hit in hits]


def with_sku(product):
    """The product with its id under another name."""
    return {"sku" if name == "id" else name: value for name, value in product.items()}
