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
        """The first worker to ask makes the key, and all others read it."""
        insert_new(connection, hash_keys, [{"name": "ids", "secret": secrets.token_bytes(32)}])
        stored = select(hash_keys.c.secret).where(hash_keys.c.name == "ids")
        return cls(connection.execute(stored).scalar_one())

    def of(self, tenant: str, identifier: str | int) -> str:
        """32 hexadecimal digits. One id has unrelated hashes in different tenants."""
        message = f"{len(tenant)}:{tenant}{identifier}".encode(errors="surrogatepass")
        return blake2b(message, key=self._key, digest_size=16).hexdigest()
