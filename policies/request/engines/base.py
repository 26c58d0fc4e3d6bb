"""What every engine's reader gives, and the parts that several of them use."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec

from policies.errors import BadRequest
from policies.items.ranking import ItemId
from policies.request.candidates import MAX_CANDIDATES, TOO_MANY

MAX_DOTS = 20
ENGINE_ERROR = "holds the search engine's error, and no hits"

Json = dict[str, Any]
T = TypeVar("T")


class Hit(msgspec.Struct, gc=False):
    id: ItemId | None
    score: float | None
    """Higher is better."""
    fields: Json
    origin: str | None = None
    """The index or collection, which tells apart documents that share an id."""


class Search(NamedTuple):
    """One search's hits. They are counted before they are read, which bounds the work."""

    path: str
    """Where they are in the response, such as `.hits.hits`."""
    hits: list[Any]
    read: Callable[[list[Any]], list[Hit]]
    shortfalls: Sequence[str] = ()
    """The engine's reasons why hits may be missing."""


class Engine(NamedTuple):
    name: str
    find: Callable[[Json], Search | None]
    """None if the response is not this engine's."""
    multi_search: str | None = None
    """The key that lists the responses of a multi-search."""


class Unreadable(BadRequest):
    """What is wrong, and where. Each caller that knows more of the path adds it with `under`."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"{path}: {problem}")
        self.path, self.problem = path, problem

    def under(self, path: str) -> "Unreadable":
        return Unreadable(path + self.path, self.problem)


def convert(value: object, shape: type[T], path: str = "") -> T:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$")
        raise Unreadable(path + where.rstrip("`"), problem.lower()) from None


def reasons(signs: dict[str, object]) -> list[str]:
    """The reasons whose sign is set."""
    return [reason for reason, sign in signs.items() if sign]


def text_at(holder: object, key: str) -> str | None:
    value = holder.get(key) if isinstance(holder, dict) else None
    return value if isinstance(value, str) else None


def only_search(searches: list[T], path: str) -> T:
    """A multi-search's one response. Of several, only the caller knows which the page shows."""
    if len(searches) != 1:
        advice = "send the one to rank, or name each of these under `search_responses`"
        raise Unreadable(path, f"holds {len(searches)} searches; {advice}")
    return searches[0]


def read_groups(groups: list[Any], shape: type[T], path: str) -> list[T]:
    if len(groups) > MAX_CANDIDATES:
        raise Unreadable(path, TOO_MANY)
    return convert(groups, list[shape], path)  # type: ignore[valid-type]


def joined(groups: Iterable[list[Any]], path: str) -> list[Any]:
    """The groups' hits in one list."""
    hits: list[Any] = []
    for group in groups:
        if len(hits) + len(group) > MAX_CANDIDATES:
            raise Unreadable(path, TOO_MANY)
        hits += group
    return hits


def fields_of(document: Json, left_out: Iterable[str]) -> Json:
    """A document's fields, without the keys that the engine added to it."""
    fields = document.copy()
    for name in left_out:
        fields.pop(name, None)
    return nested(fields)


def nested(document: Json, further: Json | None = None) -> Json:
    """A document with its dotted names as objects, and whatever `further` adds to it."""
    if not further and "." not in "".join(document):
        return document
    fields = {name: value for name, value in document.items() if "." not in name}
    further = (further or {}) | {name: document[name] for name in document if "." in name}
    for name in sorted(further):  # So `title` comes before `title.keyword`.
        _set_nested(fields, name, further[name])
    return fields


def _set_nested(fields: Json, name: str, value: object) -> None:
    """Put `brand.name` inside `brand`, or beside it if that is not an object."""
    *parents, last = name.split(".", MAX_DOTS)
    holder = fields
    for parent in parents:
        holder = holder.setdefault(parent, {})
        if not isinstance(holder, dict):
            holder, last = fields, name
            break
    holder.setdefault(last, value)
