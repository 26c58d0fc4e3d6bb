"""The keyed hash that stands in for user and session ids."""

import secrets
from hashlib import blake2b
from typing import Self

from sqlalchemy import Connection, select

from gateway.storage.sql import insert_new
from gateway.storage.tables import hash_keys


class Pseudonyms:
    def __init__(self, key: bytes) -> None:
        self._key = key

    @classmethod
    def load(cls, connection: Connection) -> Self:
        """Read the key. The first worker to ask creates it."""
        insert_new(connection, hash_keys, [{"name": "ids", "secret": secrets.token_bytes(32)}])
        stored = select(hash_keys.c.secret).where(hash_keys.c.name == "ids")
        return cls(connection.execute(stored).scalar_one())

    def of(self, tenant: str, identifier: str | int | None) -> str | None:
        """Hash an id, if there is one, to 32 hex digits. Tenants get unrelated hashes of one id."""
        if identifier is None or identifier == "":
            return None
        message = f"{len(tenant)}:{tenant}{identifier}".encode(errors="surrogatepass")
        return blake2b(message, key=self._key, digest_size=16).hexdigest()
