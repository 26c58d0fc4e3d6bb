"""Log lines, ours and the libraries', on standard error and free of what requests carry."""

import atexit
import logging
import os
import re
import sys
import threading
import traceback
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any

import structlog
from structlog.typing import EventDict

from gateway.telemetry.log_writer import LogWriter

STDERR = 2
MAX_FRAMES = 12
MAX_MESSAGE_LENGTH = 300

# What follows these in a library's message may be a call's arguments, a password or a key.
_UNSAFE_REST = re.compile(r"(\n|(?<=\w)\(|<|(?<=://)\S*@|\b[Bb]earer ).*", re.DOTALL)

log = structlog.get_logger()


def configure_logs(level: int = logging.INFO) -> Callable[[], None]:
    """Log readable lines to a terminal, and JSON to anything else. Returns a flush function."""
    readable = os.isatty(STDERR)
    renderer = (
        structlog.dev.ConsoleRenderer()
        if readable
        else structlog.processors.JSONRenderer(ensure_ascii=False)
    )

    def render(_: object, level: str, line: EventDict) -> str:
        level = {"exception": "error"}.get(level, level)
        head = {"timestamp": datetime.now(UTC).isoformat(), "level": level, "pid": os.getpid()}
        return str(renderer(None, level, head | dict(line)))

    writer = LogWriter(
        STDERR, lambda counts: render(None, "warning", {"event": "lines left out", "of": counts})
    )
    structlog.configure(
        processors=[partial(_without_floods, writer), _with_traceback, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Output(writer),
    )
    _forward_library_logs(readable)
    atexit.register(writer.flush)
    return writer.flush


def log_crashes() -> None:
    """Log uncaught exceptions. Python's own reports are plain text, and print their messages."""
    sys.excepthook = lambda _, error, __: log.critical("crashed", exc_info=error)
    threading.excepthook = lambda crash: log.error("a thread crashed", exc_info=crash.exc_value)
    sys.unraisablehook = lambda crash: log.warning("error ignored", exc_info=crash.exc_value)


class _Output:
    def __init__(self, writer: LogWriter) -> None:
        self.info = self.warning = self.error = self.critical = self.exception = writer.write


def _without_floods(writer: LogWriter, _: object, __: str, line: EventDict) -> EventDict:
    details = tuple(value for value in line.values() if isinstance(value, str))
    if not writer.admits(line["event"], details):
        raise structlog.DropEvent
    return line


def _with_traceback(_: object, __: str, line: EventDict) -> EventDict:
    """Add an exception's types and frames, but not its message, which may quote a key or a user."""
    error = line.pop("exc_info", None)
    error = sys.exception() if error is True else error
    parts: list[str] = []
    while isinstance(error, BaseException) and len(parts) < 3:
        frames = list(traceback.walk_tb(error.__traceback__))[-MAX_FRAMES:]
        places = [
            f"\n  {frame.f_globals.get('__name__')}:{number} in {frame.f_code.co_name}"
            for frame, number in frames
        ]
        parts.append(type(error).__qualname__ + "".join(places))
        error = error.__cause__ or error.__context__
    if parts:
        line["exception"] = "\nafter ".join(parts)
    return line


def _forward_library_logs(readable: bool) -> None:
    # Warnings and above only: below that, the vendors' SDKs log whole requests.
    logging.basicConfig(handlers=[_Forwarder(logging.WARNING)], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    # When it is imported, it would add a handler that writes plain text.
    logging.getLogger("huggingface_hub").addHandler = lambda _: None  # type: ignore[method-assign,assignment]
    if not readable:
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")


class _Forwarder(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        message = str(record.msg)
        if isinstance(record.args, tuple) and record.args:
            try:
                message %= tuple(map(_redact, record.args))
            except (TypeError, ValueError):
                message = str(record.msg)
        log.log(
            min(record.levelno // 10 * 10, logging.CRITICAL),
            _UNSAFE_REST.sub("", message[:MAX_MESSAGE_LENGTH]).strip(),
            logger=record.name,
            exc_info=record.exc_info and record.exc_info[1],
        )


def _redact(argument: Any) -> object:
    return argument if isinstance(argument, int | float) else f"[{type(argument).__name__}]"
