"""Which of the items' fields are worth trying, and at what lengths."""

from collections.abc import Collection, Sequence
from statistics import fmean

import numpy as np

from gateway.datasets.judgments import JudgedQuery
from gateway.training.ltr.discovery import flatten, is_id
from gateway.training.ltr.leakage import leaking_fields
from gateway.tuning.plans import Text
from gateway.tuning.recording import CHARACTERS_PER_TOKEN
from policies.items.fields import TEXT_FIELDS, as_text, lookup, present_fields
from policies.items.identifiers import IDENTIFIER_FIELDS
from policies.items.values import to_number
from policies.ltr.matching import match, query_terms, text_parts

MAX_SAMPLED_QUERIES = 200
MAX_SAMPLED_ITEMS = 20
MAX_EXTRA_FIELDS = 5
MAX_NUMERIC_FIELDS = 6
MIN_MATCH_SHARE = 0.01
TOKEN_LIMITS = (32, 64, 128, 256)
USUAL_LIMIT = 128


class Fields:
    def __init__(self, queries: Sequence[JudgedQuery], current: Text, named: Collection[str]):
        """`named` are the user's choice. Otherwise any field that queries match is tried."""
        self._pairs = [
            (query_terms(query.request.query), item)
            for query in queries[:MAX_SAMPLED_QUERIES]
            for item in query.request.candidates[:MAX_SAMPLED_ITEMS]
        ]
        self._items = items = [item for _, item in self._pairs]
        self.present = sorted({name for item in items for name, _ in flatten(item.fields)})
        unfit = {*leaking_fields(queries), *IDENTIFIER_FIELDS, *filter(is_id, self.present)}
        usable = list(named) or [name for name in self.present if name not in unfit]
        self.numeric = [name for name in usable if self._is_numeric(name)][:MAX_NUMERIC_FIELDS]

        self._current, self._named = current, named
        self._read = present_fields(items, current.fields or TEXT_FIELDS)
        shares = {name: self._match_share(name) for name in usable if not self._is_numeric(name)}
        matched = [name for name in shares if named or shares[name] >= MIN_MATCH_SHARE]
        matched.sort(key=lambda name: -shares[name])
        ranked = list(dict.fromkeys([*self._read, *matched]))
        self._lead, self._extra = tuple(ranked[:1]), ranked[1 : 1 + MAX_EXTRA_FIELDS]

    def first_texts(self, *, remote: bool) -> list[Text]:
        """The pipeline's own text, and its leading field alone.

        A vendor gets only the fields that the pipeline reads already, or that the user named.
        """
        if remote and not (self._read or self._named):
            return []
        own = [self._current] if self._read else []
        return own + [Text(self._lead)] * (bool(self._lead) and len(self._read) != 1)

    def wider_texts(self, *, remote: bool) -> list[Text]:
        """The leading field with each other one, and with all of them, the shortest first."""
        allowed = [*self._read, *self._named] if remote else self._extra
        extra = [name for name in self._extra if name in allowed]
        together = sorted(extra, key=lambda name: self._long_tokens((name,)))
        choices = [(*self._lead, *more) for more in [*zip(extra), together] if more]
        return [
            Text(fields, USUAL_LIMIT if self._long_tokens(fields) > USUAL_LIMIT else None)
            for fields in dict.fromkeys(choices)
        ]

    def shorter_texts(self, text: Text) -> list[Text]:
        """The same fields under each limit that would cut a good part of them, longest first."""
        long = self._long_tokens(text.fields or self._read)
        most = min(0.75 * long, (text.max_tokens or long) - 1)
        return [Text(text.fields, limit) for limit in reversed(TOKEN_LIMITS) if limit <= most]

    def _long_tokens(self, fields: Sequence[str]) -> float:
        """About how many tokens the longest tenth of the items have in these fields."""
        lengths = [
            sum(len(as_text(lookup(item.fields, name))) for name in fields) for item in self._items
        ]
        return float(np.quantile(lengths, 0.9)) / CHARACTERS_PER_TOKEN

    def _is_numeric(self, name: str) -> bool:
        values = [one for item in self._items if (one := lookup(item.fields, name)) is not None]
        return bool(values) and fmean(to_number(one) is not None for one in values) >= 0.9

    def _match_share(self, name: str) -> float:
        return fmean(
            bool(match(terms, text_parts(lookup(item.fields, name, ""))).found)
            for terms, item in self._pairs
        )
