"""Answers that were paid for. Each is stored as it arrives, so that no run pays for it again."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import msgspec
from sqlalchemy import Connection, select

from gateway.storage.clock import DAY_S
from gateway.storage.database import Database
from gateway.storage.sql import among, upsert
from gateway.storage.tables import paid_answers

PATIENCE_S = 60


@dataclass(frozen=True)
class PaidAnswers:
    database: Database
    tenant: str

    async def find(self, digests: Collection[str]) -> dict[str, Any]:
        c = paid_answers.c

        def read(connection: Connection) -> dict[str, Any]:
            own = select(c.digest, c.answer).where(c.tenant == self.tenant, c.expires > time.time())
            rows = connection.execute(own.where(among(connection, c.digest, digests)))
            return {digest: msgspec.json.decode(answer) for digest, answer in rows}

        return await self.database.report(read)

    async def keep(self, digest: str, answer: object, days: float) -> None:
        row = {
            "tenant": self.tenant,
            "digest": digest,
            "answer": msgspec.json.encode(answer).decode(),
            "expires": time.time() + days * DAY_S,
        }
        await self.database.run(lambda to: upsert(to, paid_answers, [row]), timeout_s=PATIENCE_S)
