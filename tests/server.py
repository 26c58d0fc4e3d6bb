"""A real gateway in a process of its own, for tests and benchmarks."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

COMMAND = [sys.executable, "-m", "gateway"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def write_config(folder, gateway=None, **tenants):
    """Each file is given as YAML text or as a dict. With no `gateway`, an existing one stays."""
    files = {f"tenants/{name}.yaml": policy for name, policy in tenants.items()}
    if gateway is not None or not (folder / "gateway.yaml").exists():
        files["gateway.yaml"] = gateway or {}
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content, indent=1)
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def eventually(check, seconds=20):
    """The first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
    return result


class Server:
    """`with Server(gateway, {"shop": policy}) as server`. With no tenants, it has no --config."""

    def __init__(self, gateway=None, tenants=None, *, env=None, args=(), prefix=(), data=None):
        self._scratch = tempfile.TemporaryDirectory(prefix="rerank-gateway-")
        root = Path(self._scratch.name)
        self.config = tenants and write_config(root / "config", gateway, **tenants)
        self.data = data or root / "data"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        self._log = root / "log"
        self._env = os.environ | {"TMPDIR": str(root)} | (env or {})
        self._command = [*prefix, *COMMAND, "serve", "--port", self.port, "--data", self.data]
        self._command += [*args, *(["--config", self.config] if self.config else [])]

    def launch(self):
        """Does not wait until it is ready."""
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                list(map(str, self._command)),
                env=self._env,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self

    def start(self):
        began = time.monotonic()
        self.launch()
        try:
            eventually(self._is_ready, seconds=300)
        except BaseException:
            self.kill()
            raise
        self.ready_after_s = time.monotonic() - began
        return self

    def readiness(self):
        """The status that /readyz gives, or None until it listens: a worker logs before that."""
        assert self.process.poll() is None, self.log
        with suppress(httpx.TransportError):
            return self.client.get("/readyz").json()["status"]
        return None

    def _is_ready(self):
        status = self.readiness()
        assert status != "failing", self.log
        return status == "ready"

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.kill()

    def kill(self):
        """kill -9, for the supervisor and its workers."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.client.close()
        self.stop()
        self._scratch.cleanup()

    @property
    def log(self):
        return self._log.read_text()

    @property
    def pids(self):
        """The supervisor and its workers. Linux only, as is `resident_mb`."""
        pid = self.process.pid
        return [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]

    def resident_mb(self):
        """Summed over the processes, so that pages which they share count more than once."""
        pages = sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in self.pids)
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6

    def metrics(self, key=""):
        """One scrape, as a function that sums the samples with a name and some labels."""
        headers = {"authorization": key, "connection": "close"}
        text = self.client.get("/metrics", headers=headers).raise_for_status().text
        samples = [one for family in text_string_to_metric_families(text) for one in family.samples]
        return lambda name, **labels: sum(
            one.value
            for one in samples
            if one.name == f"rerank_{name}" and labels.items() <= one.labels.items()
        )

    def post(self, path, body, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return self.client.post(path, json=body, headers=headers)

    def rank(self, query, candidates, key=None, **rest):
        response = self.post("/v1/rank", {"query": query, "candidates": candidates, **rest}, key)
        assert response.status_code == 200, response.text
        return response.json()
