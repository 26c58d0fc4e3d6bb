"""What every format is read into: parts of searches, and a count of what could not be used."""

import re
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from gateway.datasets.times import read_time
from gateway.training.expansion.events import EMPTY_CELLS
from policies.items.values import DateOrder
from policies.request.search import is_placeholder

MAX_ID_LENGTH = 512
MAX_POSITION = 2**31
MAX_LISTED_FIELDS = 100
CLOCK_SKEW_S = 300
ONLY_CLICKS_SHARE = 0.95

_POSITION = re.compile(r"(\d{1,10})(?:[.,]0+)?")
_WHOLE_FLOAT = re.compile(r"\d+\.0")


class Unusable(Exception):
    """A row cannot be used. The message is the cause, and holds nothing of the row's own."""


class Place(NamedTuple):
    source: int
    line: int


class Shown(msgspec.Struct, array_like=True, gc=False):
    id: str
    position: int | None
    """As the file counts it."""
    place: Place
    fields: dict[str, Any] | None = None
    score: float | None = None


class Event(msgspec.Struct, array_like=True, gc=False):
    id: str
    type: str
    time: float
    place: Place
    position: int | None = None
    value: float | None = None
    dwell_ms: float | None = None


class Part(msgspec.Struct, array_like=True):
    """What a record, or a run of rows, says of a search. Whatever is unknown is ""."""

    search_id: str
    place: Place
    time: float = 0.0
    """0 in a part that only tells that its search exists, as its rows were unusable."""
    query: str = ""
    user: str = ""
    session: str = ""
    client: str = ""
    """UBI's browser or device, which stands in for an unknown user."""
    locale: str = ""
    attributes: dict[str, Any] = {}
    typed: str = ""
    """What a UBI event says was typed, which may be only the query's first letters."""
    hits: list[Shown] | None = None
    """The whole page in order, without positions. Empty if nothing was found."""
    shown: list[Shown] = []
    events: list[Event] = []
    page_number: int | None = None
    offset: int | None = None
    """Both are as a record's request attributes give them."""


class ItemUpdate(NamedTuple):
    """An item's fields from that time on."""

    id: str
    time: float
    fields: dict[str, Any]


@dataclass
class Source:
    """A file, or one application's records in it. It is complete once the file has been read."""

    file: str
    has_one_time: bool = True
    """Whether a search's page has one time, unlike UBI's impressions."""
    at_zero: int = 0
    at_one: int = 0
    last_position: int = 0
    page_numbers: Counter[int] = field(default_factory=Counter)
    """Only 0 and 1."""
    page_sizes: Counter[int] = field(default_factory=Counter)
    rows: int = 0
    rows_with_events: int = 0

    def count_position(self, position: int | None) -> None:
        self.at_zero += position == 0
        self.at_one += position == 1
        self.last_position = max(self.last_position, position or 0)

    def count_page(self, part: Part) -> None:
        if part.page_number is not None and part.page_number <= 1:
            self.page_numbers[part.page_number] += 1
        if part.hits:
            self.page_sizes[len(part.hits)] += 1

    @property
    def first_position(self) -> int:
        """A few stray zeros do not make a file count from 0."""
        return 0 if 2 * self.at_zero > self.at_one else 1

    @property
    def first_page(self) -> int:
        return 0 if 2 * self.page_numbers[0] > self.page_numbers[1] else 1

    @property
    def page_size(self) -> int:
        """The commonest number of hits, or else as far as the positions go."""
        usual = self.page_sizes.most_common(1)
        return usual[0][0] if usual else self.last_position + 1 - self.first_position

    @property
    def has_only_clicks(self) -> bool:
        """Such rows do not tell what else was shown, so they are only events."""
        return self.rows_with_events > ONLY_CLICKS_SHARE * self.rows


@dataclass
class Findings:
    """What was learned of the files, apart from their searches."""

    sources: list[Source] = field(default_factory=list)
    unused: dict[str, tuple[int, Place]] = field(default_factory=dict)
    """By cause: how many rows, and the first."""
    fields: dict[str, None] = field(default_factory=dict)
    columns_left_out: dict[str, str] = field(default_factory=dict)

    def add_source(self, source: Source) -> int:
        self.sources.append(source)
        return len(self.sources) - 1

    def add_fields(self, names: Iterable[str]) -> None:
        if len(self.fields) < MAX_LISTED_FIELDS:
            self.fields |= dict.fromkeys(names)

    def pass_over(self, cause: str, places: Sequence[Place]) -> None:
        if places:
            rows, first = self.unused.get(cause, (0, places[0]))
            self.unused[cause] = rows + len(set(places)), min(first, *places)


def read_id(value: object) -> str:
    """An id as text, or ""."""
    text = str(value).strip() if type(value) in (str, int, float) else ""
    return "" if text.casefold() in EMPTY_CELLS else without_point_zero(text)


def without_point_zero(text: str) -> str:
    """A column of whole numbers that has blanks is often saved as 12.0."""
    return text[:-2] if text.endswith(".0") and _WHOLE_FLOAT.fullmatch(text) else text


def read_item_id(value: object) -> str:
    if not (text := read_id(value)):
        raise Unusable("it has no item id")
    if len(text) > MAX_ID_LENGTH:
        raise Unusable(f"its item id is longer than {MAX_ID_LENGTH} characters")
    return text.replace("\0", "\ufffd")


def read_person(value: object) -> str:
    text = read_id(value)
    return "" if is_placeholder(text) else text


def read_position(value: object) -> int | None:
    found = _POSITION.fullmatch(str(value))
    return int(found[1]) if found and int(found[1]) < MAX_POSITION else None


def read_past_time(value: object, order: DateOrder = "ymd") -> float:
    seconds = read_time(str(value), order) if type(value) in (str, int, float) else None
    if seconds is None or seconds <= 0:
        raise Unusable("its time is missing or cannot be read")
    if seconds > time.time() + CLOCK_SKEW_S:
        raise Unusable("its time is in the future (one without an offset is taken as UTC)")
    return seconds
