"""Lets the event loop interrupt threads that wait for PostgreSQL or a long SQLite read."""

import socket
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import Connection

from gateway.storage.errors import StorageUnavailable


class Interrupter:
    def __init__(self) -> None:
        self.interrupted = False
        self._watched: set[socket.socket | sqlite3.Connection] = set()
        self._lock = threading.Lock()

    def check(self) -> None:
        if self.interrupted:
            raise StorageUnavailable("the caller has stopped waiting")

    @contextmanager
    def watching(self, connection: Connection, *, write: bool) -> Iterator[None]:
        own: Any = None
        with self._lock:
            self.check()
            if connection.dialect.name == "postgresql":
                descriptor = connection.connection.fileno()
                own = socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM)
            elif not write:
                own = connection.connection.driver_connection
            if own:
                self._watched.add(own)
        try:
            yield
        finally:
            with self._lock:
                self._watched.discard(own)
                if isinstance(own, socket.socket):
                    own.close()

    def interrupt(self) -> None:
        with self._lock:
            self.interrupted = True
            for one in self._watched:
                with suppress(OSError):
                    if isinstance(one, socket.socket):
                        one.shutdown(socket.SHUT_RDWR)
                    else:
                        one.interrupt()
