"""Products as the page shows them, finding one, and the fields that they have."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any, Literal

from msgspec import Struct
from sqlalchemy import Connection

from gateway.console.products import titles_of
from gateway.sources.candidates import Origin, demo_request
from gateway.sources.pictures import picture_of
from gateway.sources.search import fetch_by_ids, search_source
from gateway.storage.captures import read_capture
from gateway.storage.database import Database
from gateway.storage.log_reader import read_requests
from policies.items.ranking import Item
from policies.items.values import to_number, to_timestamp
from policies.policy import Policy
from policies.ranker import Tenant
from policies.request.candidates import identify
from policies.request.search import normalised

MAX_TITLE_LENGTH = 300
MAX_FOUND = 20
SEARCH_S = 2.0
"""How long captures are searched for a product."""
MAX_PRODUCTS = 1000
MAX_FIELDS = 200
MAX_VALUES = 50
MAX_VALUE_LENGTH = 100
MAX_DEPTH = 3

Kind = Literal["text", "number", "boolean", "date", "list"]
_ORDERED = ["is", "is_not", "less_than", "at_most", "more_than", "at_least"]
OPERATORS: dict[Kind, list[str]] = {
    "text": ["is", "is_not", "one_of", "none_of", "contains"],
    "number": _ORDERED,
    "boolean": ["is"],
    "date": ["before", "after"],
    "list": ["includes", "excludes"],
}


class Product(Struct):
    id: str | None
    """As text, since JavaScript rounds long numbers. Null if it has none: it cannot be curated."""
    title: str
    picture: str | None
    fields: dict[str, Any]


class FoundProducts(Struct):
    origin: Origin
    products: list[Product]


class ProductField(Struct):
    path: list[str]
    kind: Kind
    operators: list[str]
    products: int
    """How many have it."""
    values: list[tuple[Any, int]]
    """The commonest, each with its count."""


def describe(items: Sequence[Item], policy: Policy, *, with_fields: bool = True) -> list[Product]:
    return [
        Product(
            str(item.id) if item.has_id else None,
            title[:MAX_TITLE_LENGTH],
            picture_of(item.fields, policy.pictures),
            item.fields if with_fields else {},
        )
        for item, title in zip(items, titles_of(items, policy), strict=True)
    ]


async def find_products(tenant: Tenant, database: Database, text: str) -> FoundProducts:
    """By id or by words: in the source, else in the latest captures, else in the demo catalogue."""
    policy = tenant.policy
    origin: Origin
    if policy.source:
        searched = await search_source(policy, text)
        exact = await fetch_by_ids(policy, [text.strip()]) if len(text.split()) == 1 else None
        origin, items = "source", [*(exact.candidates if exact else ()), *searched.candidates]
    elif (seen := await database.report(partial(_captured, tenant, text))) is not None:
        origin, items = "capture", seen
    else:
        demo = await asyncio.to_thread(demo_request, "")
        origin, items = "demo", await asyncio.to_thread(_matching, demo.candidates, text, policy)
    return FoundProducts(origin, await asyncio.to_thread(_best, items, text, policy))


def _best(items: Sequence[Item], text: str, policy: Policy) -> list[Product]:
    """Each product once, with the one that has this very id first."""
    by_id: dict[str, Item] = {}
    for item in sorted(items, key=lambda item: str(item.id) != text.strip()):
        if item.has_id:
            by_id.setdefault(str(item.id), item)
    return describe(list(by_id.values())[:MAX_FOUND], policy)


def _matching(items: Sequence[Item], text: str, policy: Policy) -> list[Item]:
    words = normalised(text).split()
    titles = zip(items, titles_of(items, policy), strict=True)
    labels = (normalised(f"{item.id} {title}") for item, title in titles)
    return [
        item
        for item, label in zip(items, labels, strict=True)
        if all(word in label for word in words)
    ]


def _captured(tenant: Tenant, text: str, connection: Connection) -> list[Item] | None:
    """The matches in the latest captures. None if there are no captures."""
    policy, ends = tenant.policy, time.monotonic() + SEARCH_S
    found: list[Item] | None = None
    seen: set[object] = set()
    for logged in read_requests(connection, tenant.name, captured=True, backwards=True):
        items = read_capture(logged.capture)[0].candidates
        if policy.id_field:
            identify(items, policy.id_field)
        new = [item for item in items if item.has_id and item.id not in seen]
        seen.update(item.id for item in new)
        found = [*(found or ()), *_matching(new, text, policy)]
        if time.monotonic() > ends:
            break
    return found


def fields_of(items: Sequence[Item]) -> list[ProductField]:
    """The fields that a condition can test, the commonest first."""
    by_path: defaultdict[tuple[str, ...], list[Any]] = defaultdict(list)
    for item in items[:MAX_PRODUCTS]:
        for path, value in islice(_leaves(item.fields, ()), MAX_FIELDS):
            by_path[path].append(value)
    commonest = sorted(by_path.items(), key=lambda entry: -len(entry[1]))[:MAX_FIELDS]
    return [_field(path, values) for path, values in commonest]


def _leaves(
    fields: Mapping[str, Any], above: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            if len(above) < MAX_DEPTH:
                yield from _leaves(value, (*above, name))
        elif isinstance(value, list):
            if plain := [one for one in value[:MAX_VALUES] if isinstance(one, str | int | float)]:
                yield (*above, name), plain
        elif value is not None:
            yield (*above, name), value


def _field(path: tuple[str, ...], sent: list[Any]) -> ProductField:
    lists = [value if isinstance(value, list) else [value] for value in sent]
    values = [value for one in lists for value in one]
    kind = "list" if len(values) > len(sent) else _kind(values)
    counts = Counter(value for value in values if len(str(value)) <= MAX_VALUE_LENGTH)
    operators = [*OPERATORS[kind], "is_set", "is_not_set"]
    return ProductField(list(path), kind, operators, len(sent), counts.most_common(MAX_VALUES))


def _kind(values: list[Any]) -> Kind:
    if all(str(value).lower() in ("true", "false") for value in values):
        return "boolean"
    # A leading zero marks a code, such as a postcode.
    is_code = any(isinstance(one, str) and one[:1] == "0" and one[1:2].isdigit() for one in values)
    if not is_code and all(to_number(value) is not None for value in values):
        return "number"
    is_date = not is_code and all(to_timestamp(value) is not None for value in values)
    return "date" if is_date else "text"
