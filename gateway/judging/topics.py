"""The queries that are being judged, with their candidates and all that is known of each."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, count, product
from typing import NamedTuple, Self

import msgspec

from gateway.datasets.judgments import JudgedQuery
from gateway.datasets.labels import TRUST
from gateway.judging.labels import Label, Opinions
from policies.items.fields import as_labels
from policies.items.ranking import Item
from policies.request.candidates import identify
from policies.request.rank_request import RankRequest
from policies.request.search import normalised, normalised_locale
from policies.run.click_stats import click_id


def item_key(item: Item) -> str:
    """Its id or, if it has none, a digest of its text."""
    return str(click_id(item))


def identify_apart(items: list[Item], id_field: str | None) -> None:
    """Give each item a key of its own, as variants that have no id may share their text."""
    if id_field:
        identify(items, id_field)
    seen: Counter[str] = Counter()
    for item in (one for one in items if not one.has_id):
        seen[key := item_key(item)] += 1
        if seen[key] > 1:
            item.id, item.has_id = f"{key}-{seen[key]}", True


@dataclass
class Topic:
    """A query and its candidates, in the search engine's order."""

    request: RankRequest
    id: str = ""
    frequency: float | None = None
    opinions: dict[str, Opinions] = field(default_factory=dict)
    """By `item_key`."""
    unretrieved: list[float] = field(default_factory=list)
    """The labels of judged items that are not among the candidates."""
    pool: set[int] = field(default_factory=set)
    """The `index` of each candidate that should have a label."""
    earlier: dict[str, Item] = field(default_factory=dict)
    """By `item_key`, what newer candidates have replaced."""

    @classmethod
    def of(cls, judged: JudgedQuery, id_field: str | None) -> Self:
        identify_apart(judged.request.candidates, id_field)
        others = Counter(judged.ideal_labels) - Counter(compress(judged.labels, judged.judged))
        topic = cls(judged.request, judged.id, judged.frequency, {}, list(others.elements()))
        for at, item in enumerate(judged.request.candidates):
            label = Label(judged.labels[at], judged.sources[at]) if judged.judged[at] else None
            if label or judged.stamps[at]:
                topic.opinions[item_key(item)] = Opinions.read(label, judged.stamps[at])
        return topic

    @property
    def query(self) -> str:
        return normalised(self.request.query)

    @property
    def locale(self) -> str:
        return normalised_locale(self.request.locale)

    @property
    def category(self) -> frozenset[str]:
        return frozenset(as_labels(self.request.attributes.get("category")))

    def about(self, item: Item) -> Opinions:
        return self.opinions.setdefault(item_key(item), Opinions())

    def in_locale(self, locale: str | None) -> bool:
        """No locale, on either side, goes with any."""
        return not (locale and self.locale) or normalised_locale(locale) == self.locale

    def use_candidates(self, request: RankRequest) -> None:
        """Take newer candidates. Items that a file's label is about stay, after the others."""
        new = {item_key(item): item for item in request.candidates}
        items = list(request.candidates)
        for old in self.request.candidates:
            opinions, key = self.about(old), item_key(old)
            if "model" in opinions.grades:
                self.earlier[key] = old
            if key not in new and opinions.written:
                items.append(msgspec.structs.replace(old, index=len(items)))
        self.request = request.model_copy(update={"candidates": items})


class Pair(NamedTuple):
    topic: Topic
    item: Item

    @property
    def opinions(self) -> Opinions:
        return self.topic.about(self.item)

    @property
    def pooled(self) -> bool:
        return self.item.index in self.topic.pool


def pairs_of(topics: Iterable[Topic]) -> Iterator[Pair]:
    return (Pair(topic, item) for topic in topics for item in topic.request.candidates)


def by_query(topics: Iterable[Topic]) -> dict[str, list[Topic]]:
    found: dict[str, list[Topic]] = {}
    for topic in topics:
        found.setdefault(topic.query, []).append(topic)
    return found


def keyed(topics: Sequence[Topic], known: Mapping[int, Topic]) -> dict[int, Topic]:
    """Give each topic the key of the same search among the known ones, or else a new key.

    A file may hold one query several times, as for several users, and another file may have only
    some of those, or have them in another order. So the most alike are paired first.
    """
    own, theirs = _by_search(dict(enumerate(topics))), _by_search(known)
    keys: dict[int, int] = {}
    for search, ours in own.items():
        free = theirs.get(search, {})
        ids, their_ids = ({one.id for one in side.values()} for side in (ours, free))
        by_id = ids <= their_ids or their_ids <= ids  # Or they are numbered differently.
        likeness = {
            (at, key): _likeness(ours[at], free[key], by_id) for at, key in product(ours, free)
        }
        for at, key in sorted(likeness, key=likeness.__getitem__, reverse=True):
            if at not in keys and key in free:
                keys[at] = key
                del free[key]
    new = count(max(known, default=-1) + 1)
    return {keys[at] if at in keys else next(new): topic for at, topic in enumerate(topics)}


def _by_search(topics: Mapping[int, Topic]) -> dict[object, dict[int, Topic]]:
    found: dict[object, dict[int, Topic]] = {}
    for key, topic in topics.items():
        found.setdefault((topic.query, topic.locale, topic.category), {})[key] = topic
    return found


def _likeness(one: Topic, other: Topic, by_id: bool) -> tuple[float, ...]:
    ours, theirs = one.request, other.request
    return (
        ours.private == theirs.private,
        ours.query.strip() == theirs.query.strip(),
        (ours.attributes, ours.user.attributes) == (theirs.attributes, theirs.user.attributes),
        by_id and one.id == other.id,
        len(set(map(item_key, ours.candidates)).intersection(map(item_key, theirs.candidates))),
    )


def merge_labels(into: Topic, older: Topic) -> list[str]:
    """Add an older file's labels. Returns the items whose label it gave differently."""
    conflicts = []
    for key, old in older.opinions.items():
        new = into.opinions.setdefault(key, Opinions())
        if "model" not in new.grades:
            new.prompt = old.prompt
        new.grades = old.grades | new.grades
        if not old.written:
            continue
        if not new.written or TRUST[old.written.source] > TRUST[new.written.source]:
            new.written = old.written
        elif new.written.source == old.written.source and new.written != old.written:
            conflicts.append(key)
    into.unretrieved = into.unretrieved or older.unretrieved
    into.frequency = older.frequency if into.frequency is None else into.frequency
    return conflicts
