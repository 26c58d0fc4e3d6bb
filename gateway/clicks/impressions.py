"""What a logged request showed, and a shopper's reaction to one of its items."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
from pydantic_core import from_json
from xxhash import xxh3_64_intdigest

from gateway.clicks.keys import search_key
from gateway.clicks.reactions import Reaction
from policies.run.click_stats import ClickScope, scope_names

MAX_IDS_CHARACTERS = 8000
"""A search without `top_n` may log 10,000 ids, and decoding many such would stall requests."""


class ShownPage(msgspec.Struct, array_like=True, gc=False):
    """A logged request's page of results. The fields are named after the log's columns."""

    seq: int
    time: float
    query: str
    locale: str | None
    user_hash: str | None
    session_hash: str | None
    page_offset: int
    shown: int
    attributes: str
    """JSON."""
    ids: str
    """JSON, cut off after `MAX_IDS_CHARACTERS`."""

    def search_keys(self, scopes: Iterable[ClickScope]) -> set[int]:
        """The keys under which it counts: one for each scope that sets it apart."""
        wanted = [scope_names(scope, self.query) for scope in scopes]
        attributes = from_json(self.attributes) if any(wanted) else {}
        return {search_key(self.locale, self.query, attributes, names) for names in wanted}

    def click_ids(self) -> list[str]:
        """What each shown item's evidence is kept under."""
        return [str(one[1] if type(one) is list else one) for one in self._shown()]

    def match(self, item_id: str, reaction: Reaction) -> "ItemReaction | None":
        """Match feedback to an item of this page. None if that item was not shown."""
        for rank, one in enumerate(self._shown(), self.page_offset + 1):
            returned, click_id = one if type(one) is list else (one, one)
            if str(returned) == item_id:
                return ItemReaction(self, str(click_id), reaction, rank)
        return None

    def _shown(self) -> list[Any]:
        ids: list[Any] = from_json(self.ids, allow_partial=True, cache_strings=False)
        if len(self.ids) == MAX_IDS_CHARACTERS:
            del ids[-1:]  # It may have been cut short.
        return ids[: self.shown]

    @property
    def shopper(self) -> str | None:
        return self.user_hash or self.session_hash


class ItemReaction(NamedTuple):
    """A reaction to an item that was shown."""

    page: ShownPage
    item: str
    """The item's `click_id`."""
    reaction: Reaction
    rank: int = 1
    """The item's rank in the whole list, from 1."""


def user_key(shopper: str) -> int:
    return xxh3_64_intdigest(shopper.encode())
