"""Real PostgreSQL and Redis servers for tests, on free loopback ports.

The fixtures `postgres` and `redis` give a running, empty server, which a test may `stop()`,
`pause()`, `resume()` or `restart()`.
"""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.server import free_port


def _program(name, package):
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    found = str(debian[-1]) if debian else shutil.which(name)
    if not found:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"{name} is not installed: apt-get install {package}")
    return found


class Server:
    stop_signal = signal.SIGTERM
    user = None

    def __init__(self, folder):
        self.folder = folder
        self.password = secrets.token_hex(8)
        self.process = None
        self._paused = []
        self.port = free_port()

    def start(self):
        """Returns once the server answers. It keeps its port through restarts."""
        self.resume()
        if self.process:
            return
        output = self.folder / "server.log"
        with output.open("a") as log:
            self.process = subprocess.Popen(
                self.command(), stdout=log, stderr=log, cwd=self.folder, user=self.user
            )
        deadline = time.monotonic() + 60
        while not self.answers():
            assert self.process.poll() is None, output.read_text()
            assert time.monotonic() < deadline, output.read_text()
            time.sleep(0.02)

    def stop(self):
        self.resume()
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait(60)
            self.process = None

    def restart(self):
        self.stop()
        self.start()

    def pause(self):
        """Connections stay open, and nothing is answered."""
        self._paused = self.process_ids()
        self._signal_paused(signal.SIGSTOP)

    def resume(self):
        self._signal_paused(signal.SIGCONT)
        self._paused = []

    def process_ids(self):
        return [self.process.pid]

    def _signal_paused(self, number):
        for process_id in self._paused:
            with suppress(ProcessLookupError):
                os.kill(process_id, number)


class Postgres(Server):
    stop_signal = signal.SIGINT  # Does not wait for clients to leave.

    def __init__(self, folder):
        super().__init__(folder)
        initdb = _program("initdb", "postgresql")
        self.database = "postgres"
        self.user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
        if (folder / "data").exists():  # A benchmark has kept it.
            self.password = (folder / "password").read_text()
            return
        (folder / "password").write_text(self.password)
        if self.user:
            for path in (folder, folder / "password"):
                shutil.chown(path, self.user)
        options = "-D data -U gateway -A password --pwfile password -E UTF8 --no-locale --no-sync"
        subprocess.run(
            [initdb, *options.split()], cwd=folder, user=self.user, check=True, capture_output=True
        )

    @property
    def url(self):
        return f"postgresql://gateway:{self.password}@127.0.0.1:{self.port}/{self.database}"

    def command(self):
        options = f"-D data -h 127.0.0.1 -p {self.port} -c unix_socket_directories="
        return [_program("postgres", "postgresql"), *options.split(), *self.options]

    options = ("-c", "fsync=off")

    def answers(self):
        import psycopg

        with suppress(psycopg.OperationalError):
            return self._execute("SELECT 1")

    def empty(self):
        name = f"test_{secrets.token_hex(6)}"
        self._execute(f"CREATE DATABASE {name}")
        self.database = name

    def process_ids(self):
        pids = self._execute("SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()")
        return [self.process.pid, *(pid for (pid,) in pids)]

    def _execute(self, statement):
        import psycopg

        with psycopg.connect(self.url, autocommit=True, connect_timeout=10) as connection:
            cursor = connection.execute(statement)
            return cursor.description and cursor.fetchall()


class Redis(Server):
    @property
    def url(self):
        return f"redis://:{self.password}@127.0.0.1:{self.port}/0"

    def command(self):
        options = f"--bind 127.0.0.1 --port {self.port} --requirepass {self.password}"
        return [_program("redis-server", "redis-server"), *options.split(), "--save", ""]

    def answers(self):
        with suppress(OSError):
            return self._execute("PING") == b"+PONG\r\n"

    def empty(self):
        assert self._execute("FLUSHALL") == b"+OK\r\n"

    def _execute(self, command):
        with socket.create_connection(("127.0.0.1", self.port), timeout=10) as connection:
            connection.sendall(f"AUTH {self.password}\r\n{command}\r\n".encode())
            with connection.makefile("rb") as replies:
                replies.readline()
                return replies.readline()


@contextmanager
def running(kind):
    """For benchmarks too. The folder is not pytest's, which only its owner may enter."""
    with tempfile.TemporaryDirectory(prefix="rerank-gateway-") as folder:
        server = kind(Path(folder))
        try:
            server.start()
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres_server():
    with running(Postgres) as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    with running(Redis) as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    postgres_server.empty()
    yield postgres_server
    postgres_server.start()


@pytest.fixture
def redis(redis_server):
    redis_server.empty()
    yield redis_server
    redis_server.start()
