"""The part of a logged request that is learned from."""

from typing import NamedTuple

import msgspec
from xxhash import xxh3_64_intdigest

from gateway.clicks.reactions import Reaction

_decode_ids = msgspec.json.Decoder(list[str | int]).decode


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
    """JSON."""

    def shown_ids(self) -> list[str]:
        return list(map(str, _decode_ids(self.ids)[: self.shown]))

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
