"""Start OpenSearch and the gateway on loopback, run the example against them, and stop both."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from benchmarks.peers.environments import ENVS
from examples.opensearch.search import Shop, measure, show
from tests.server import Server, eventually, free_port

PACKAGE = "opensearch=3.5.0"
CONFIG = Path(__file__).with_name("config")
PINNED, HIDDEN = "yoga-mat", "wine-red"
"""As in config/curations.csv."""


def installed():
    prefix = ENVS / "opensearch"
    if not (prefix / "bin/opensearch").exists():
        if not shutil.which("micromamba"):
            sys.exit("Install micromamba, which fetches OpenSearch from conda-forge.")
        create = ["micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", PACKAGE]
        subprocess.run(create, check=True)
    return prefix


@contextmanager
def opensearch():
    """The address of a server that writes only to a temporary folder."""
    prefix, port = installed(), free_port()
    home, url = prefix / "libexec/opensearch", f"http://127.0.0.1:{port}"
    (home / "plugins").mkdir(exist_ok=True)  # The package leaves out this empty folder.
    user = "nobody" if os.geteuid() == 0 else None  # OpenSearch runs only as an ordinary user.
    with tempfile.TemporaryDirectory(prefix="opensearch-") as scratch:
        config = shutil.copytree(home / "config", Path(scratch, "config"))
        options = config / "jvm.options"
        options.write_text(options.read_text().replace("=logs/", f"={scratch}/"))
        if user:
            for folder in (scratch, config):
                shutil.chown(folder, user)
        settings = {
            "network.host": "127.0.0.1",
            "http.port": port,
            "transport.port": free_port(),
            "discovery.type": "single-node",
            "path.data": f"{scratch}/data",
            "path.logs": f"{scratch}/logs",
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        environment = os.environ | {
            "OPENSEARCH_JAVA_HOME": str(prefix / "lib/jvm"),
            "OPENSEARCH_PATH_CONF": str(config),
            "OPENSEARCH_TMPDIR": scratch,
        }
        command = [home / "bin/opensearch", *(f"-E{key}={one}" for key, one in settings.items())]
        log = Path(scratch, "output")
        with log.open("w") as output:
            process = subprocess.Popen(
                command, env=environment, user=user, cwd=scratch, stdout=output, stderr=output
            )

        def answers():
            assert process.poll() is None, log.read_text()
            with suppress(httpx.TransportError):
                return httpx.get(f"{url}/_cluster/health", trust_env=False).is_success

        try:
            eventually(answers, seconds=600)
            yield url
        finally:
            process.terminate()
            process.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labelled", help="also compare nDCG@10 on this JSON Lines file")
    labelled = parser.parse_args().labelled
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that both servers are stopped.
    with opensearch() as url, Server(args=["--config", CONFIG]) as gateway:
        shop = Shop(url, gateway.url)
        hits, reranked = show(shop)
        in_stock = [hit for hit in hits if hit["_source"]["stock"]]
        assert len(in_stock) < len(hits), "the search should find something that is sold out"
        pinned, *others = [hit["_id"] for hit in reranked]
        found = [hit["_id"] for hit in in_stock]
        assert pinned == PINNED, "the pinned item should be first"
        assert pinned not in [hit["_id"] for hit in hits], "the search alone should miss it"
        assert HIDDEN in found, "the search alone should find what is hidden"
        found.remove(HIDDEN)
        assert sorted(others) == sorted(found), "only what is sold out or hidden should go"
        assert others != found, "the order should change"
        if labelled:
            before, after = measure(shop, labelled)
            assert after > before, "reranking should raise nDCG@10"


if __name__ == "__main__":
    main()
