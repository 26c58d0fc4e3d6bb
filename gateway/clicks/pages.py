"""The part of a logged request that is learned from."""

from typing import NamedTuple

import msgspec
from pydantic_core import from_json
from xxhash import xxh3_64_intdigest

from gateway.clicks.reactions import Reaction

IDS_CHARACTERS = 8000
"""A search without `top_n` may log 10,000 ids, and decoding many such would stall requests."""


class Page(msgspec.Struct, array_like=True, gc=False):
    """Its fields are named after the log's columns."""

    seq: int
    time: float
    query: str
    locale: str | None
    user_hash: str | None
    session_hash: str | None
    page_offset: int
    shown: int
    ids: str
    """JSON, cut off after `IDS_CHARACTERS`."""

    def shown_ids(self) -> list[str]:
        ids = from_json(self.ids, allow_partial=True, cache_strings=False)
        if len(self.ids) == IDS_CHARACTERS:
            del ids[-1:]  # It may be the start of a longer number.
        return list(map(str, ids[: self.shown]))

    @property
    def shopper(self) -> str | None:
        return self.user_hash or self.session_hash


class Response(NamedTuple):
    """A reaction to an item that was shown."""

    page: Page
    item: str
    reaction: Reaction


def voter_key(shopper: str) -> int:
    return xxh3_64_intdigest(shopper.encode())
