"""Install the last commit as users do, and run the main job outside the checkout: `make installs`.

Both installs go, in turn, into one environment that has no extras.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from tests import server
from tests.server import Server

ROOT = Path(__file__).parents[1].resolve()
PACKAGES = ("gateway", "policies", "providers", "prompts")
PAGES = ("/docs", "/openapi.json", "/metrics", "/console")


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def check_files(environment, clone):
    """Migrations, examples, prompts and assets travel with the code."""
    (site,) = environment.glob("lib/python*/site-packages")
    committed = run("git", "-C", clone, "ls-files", *PACKAGES)
    missing = [name for name in committed.splitlines() if not (site / name).is_file()]
    assert not missing, f"not installed: {missing}"


def check_main_job(command, folder):
    config, request = folder / "config", folder / "config/request.json"
    run(command, "init", config)
    run(command, "check", "--config", config)
    offline = json.loads(run(command, "rank", request, "--config", config, "--data", folder))

    server.COMMAND = [command]
    with Server() as running:
        served = running.rank(**json.loads(request.read_text()))
        assert running.client.get("/v1/usage").json()["requests"] == 1
        for page in PAGES:
            running.client.get(page, follow_redirects=True).raise_for_status()
    for answer in (offline, served):
        meta = answer["meta"]
        assert (meta["provider"], meta["degraded"]) == ("local", False), answer
        assert answer["results"][0]["id"] == "backpack", answer


def main():
    os.environ.pop("PYTHONPATH", None)
    with tempfile.TemporaryDirectory(prefix="rerank-gateway-") as name, chdir(name):
        scratch = Path(name)
        environment, clone = scratch / "venv", scratch / "clone"
        pip = [environment / "bin/pip", "--quiet"]
        run(sys.executable, "-m", "venv", environment)
        run("git", "clone", "--quiet", ROOT, clone)
        run(*pip, "wheel", "--no-deps", clone)
        (wheel,) = scratch.glob("*.whl")
        for way, source in {"wheel": wheel, "git": f"git+{clone.as_uri()}"}.items():
            print(f"Installing from {source}", flush=True)
            run(*pip, "install", "--no-compile", source)
            check_files(environment, clone)
            check_main_job(environment / "bin/rerank-gateway", scratch / way)
            run(*pip, "uninstall", "--yes", "rerank-gateway")
    print("Both installs rank through the local model.")


if __name__ == "__main__":
    main()
