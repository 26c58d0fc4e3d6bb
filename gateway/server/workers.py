"""The worker processes of `serve`: how they begin and end."""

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
OPEN_FILES = 65_536
ORPHAN_CHECK_S = 0.25
SIGNAL_AGAIN_S = 1
# Forked workers share the supervisor's imports, which saves their time and memory.
FORKS = sys.platform == "linux"


class _Worker(mp.WorkerProcess):
    """The supervisor's hold on a worker. Granian has settings for none of this."""

    _spawn_method = "fork" if FORKS else "spawn"

    def is_alive(self) -> bool:
        """Two of Granian's threads race to reap a worker, and the loser would log that it hung."""
        return not multiprocessing.connection.wait([self.inner.sentinel], timeout=0)

    def terminate(self) -> None:
        """Until it ends, since a worker that is starting heeds no signal."""
        self.interrupt_by_parent = True
        if self.is_alive():
            self.inner.terminate()
            again = threading.Timer(SIGNAL_AGAIN_S, self.terminate)
            again.daemon = True
            again.start()


def supervise(make_app: Callable[[], Litestar], address: str, port: int, workers: int) -> None:
    """Replaces workers that die, and returns after SIGTERM or SIGINT, once they have drained."""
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
    ).serve(target_loader=partial(_begin, make_app, os.getpid()), wrap_loader=False)


def _raise_open_file_limit() -> None:
    """Each waiting request holds a socket. At the usual limit of 1,024, a burst of them would
    leave none for calls to providers."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
        with suppress(ValueError, OSError):
            if 0 <= soft < wanted:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _begin(make_app: Callable[[], Litestar], supervisor: int) -> Litestar:
    # Until Granian sets its own handlers. To die of a signal now would be logged as a crash.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _heed_one_signal(asyncio.get_event_loop())
    flush_logs = configure_logs()
    log_crashes()
    give_threads_turns()
    multiprocessing.util.Finalize(None, _end, [flush_logs], exitpriority=-100)
    threading.Thread(target=_follow, args=[supervisor], name="orphan", daemon=True).start()
    try:
        return make_app()
    except Exception:
        sys.excepthook(*sys.exc_info())
        raise SystemExit(1) from None


def _heed_one_signal(loop: asyncio.AbstractEventLoop) -> None:
    """Called again, Granian's handler can block for good, with the GIL, so nothing is saved.

    One Ctrl-C is enough for that: the terminal and the supervisor each signal the worker.
    """
    add_handler, heeded = loop.add_signal_handler, threading.Lock()

    def first_only(handler: Callable[..., object], *args: object) -> None:
        if heeded.acquire(blocking=False):
            handler(*args)

    loop.add_signal_handler = lambda number, *call: add_handler(number, first_only, *call)  # type: ignore[method-assign]


def _end(flush_logs: Callable[[], None]) -> None:
    """All is saved by now. Python would go on to wait for threads, such as a model's download."""
    flush_logs()
    os._exit(0)


def _follow(supervisor: int) -> None:
    """If the supervisor is killed, do as it would have done."""
    while os.getppid() == supervisor:
        time.sleep(ORPHAN_CHECK_S)
    for _ in range(DRAIN_S // SIGNAL_AGAIN_S):
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(SIGNAL_AGAIN_S)
    os._exit(1)
