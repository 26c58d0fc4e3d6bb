"""Starts, supervises and stops the worker processes of `serve`, through Granian."""

import asyncio
import multiprocessing.connection
import multiprocessing.util
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from granian import Granian
from granian.constants import HTTPModes, Interfaces, RuntimeModes
from granian.log import LogLevels
from granian.server import mp
from litestar import Litestar

from gateway.telemetry.logs import configure_logs, log_crashes
from providers.scheduling.yielding import give_threads_turns

DRAIN_S = 25
BACKLOG = 4096
MAX_OPEN_FILES = 65_536
PARENT_CHECK_S = 0.25
SIGNAL_RETRY_S = 1
# Forked workers share the supervisor's imports, which saves their time and memory.
FORKS = sys.platform == "linux"


class _Worker(mp.WorkerProcess):
    """Replaces Granian's handle on a worker process, since it has settings for none of this."""

    _spawn_method = "fork" if FORKS else "spawn"

    def is_alive(self) -> bool:
        """Check without reaping: two of Granian's threads would race, and one would log a hang."""
        return not multiprocessing.connection.wait([self.inner.sentinel], timeout=0)

    def terminate(self) -> None:
        """Send SIGTERM until the worker exits, since it ignores signals while it starts."""
        self.interrupt_by_parent = True
        if self.is_alive():
            self.inner.terminate()
            again = threading.Timer(SIGNAL_RETRY_S, self.terminate)
            again.daemon = True
            again.start()


def supervise(make_app: Callable[[], Litestar], address: str, port: int, workers: int) -> None:
    """Run workers and replace those that die. Returns after SIGTERM or SIGINT, once they drain."""
    _raise_open_file_limit()
    mp.WorkerProcess = _Worker  # type: ignore[misc]
    Granian(
        "rerank-gateway",
        address=address,
        port=port,
        interface=Interfaces.ASGI,
        http=HTTPModes.http1,
        runtime_mode=RuntimeModes.st,  # One thread for sockets is enough, and costs less.
        websockets=False,
        workers=workers,
        backlog=BACKLOG,
        respawn_failed_workers=True,
        workers_kill_timeout=DRAIN_S,
        log_level=LogLevels.warning,
        log_dictconfig={"handlers": {}, "loggers": {}},  # So that its lines join ours.
    ).serve(target_loader=partial(_init_worker, make_app, os.getpid()), wrap_loader=False)


def _raise_open_file_limit() -> None:
    """Raise RLIMIT_NOFILE. At the usual 1,024, waiting requests could take every socket, and
    leave none for calls to providers."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, MAX_OPEN_FILES)
        with suppress(ValueError, OSError):
            if 0 <= soft < wanted:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _init_worker(make_app: Callable[[], Litestar], supervisor: int) -> Litestar:
    # Ignore signals until Granian sets its handlers, or a stop would be logged as a crash.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _handle_first_signal_only(asyncio.get_event_loop())
    flush_logs = configure_logs()
    log_crashes()
    give_threads_turns()
    multiprocessing.util.Finalize(None, _exit_worker, [flush_logs], exitpriority=-100)
    threading.Thread(target=_watch_parent, args=[supervisor], name="parent", daemon=True).start()
    try:
        return make_app()
    except Exception:
        sys.excepthook(*sys.exc_info())
        raise SystemExit(1) from None


def _handle_first_signal_only(loop: asyncio.AbstractEventLoop) -> None:
    """Run Granian's signal handler only once. A second call can deadlock before data is saved.

    One Ctrl-C sends two signals: one from the terminal, and one from the supervisor.
    """
    add_handler, handled = loop.add_signal_handler, threading.Lock()

    def first_only(handler: Callable[..., object], *args: object) -> None:
        if handled.acquire(blocking=False):
            handler(*args)

    loop.add_signal_handler = lambda number, *call: add_handler(number, first_only, *call)  # type: ignore[method-assign]


def _exit_worker(flush_logs: Callable[[], None]) -> None:
    """Exit without waiting for threads, such as a model's download. All data is saved by now."""
    flush_logs()
    os._exit(0)


def _watch_parent(supervisor: int) -> None:
    """If the supervisor is killed, drain and stop this worker, so that no orphan is left."""
    while os.getppid() == supervisor:
        time.sleep(PARENT_CHECK_S)
    for _ in range(DRAIN_S // SIGNAL_RETRY_S):
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(SIGNAL_RETRY_S)
    os._exit(1)
