"""Scores remembered for each query: one entry, one read and one write."""

import hashlib
import time
from collections.abc import Sequence
from itertools import compress, count, islice

import msgspec
from xxhash import xxh3_128_digest

from providers.base import Document, Job, Notice, Scores
from providers.resilience.managed import ManagedProvider
from providers.resilience.store import Store

FORMAT = 1
MAX_DOCUMENTS = 20_000

_pack = msgspec.msgpack.Encoder().encode


class Entry(msgspec.Struct, array_like=True):
    """What one provider has said about one query, by each document's digest."""

    created: float = msgspec.field(default_factory=time.time)
    scores: dict[bytes, float] = msgspec.field(default_factory=dict)
    truncated: set[bytes] = msgspec.field(default_factory=set)
    notices: tuple[Notice, ...] = ()

    def add(self, digests: Sequence[bytes], scores: Scores) -> None:
        pairs = zip(digests, scores.values, strict=True)
        self.scores.update({digest: value for digest, value in pairs if value is not None})
        self.truncated.update(digests[position] for position in scores.truncated)
        self.notices = scores.notices

    def read(self, digests: Sequence[bytes]) -> Scores:
        values = list(map(self.scores.get, digests))
        is_cut = map(self.truncated.__contains__, digests) if self.truncated else ()
        cut = frozenset(compress(count(), is_cut))
        return Scores(values, None, cut, self.notices, partial=None in values)


_unpack = msgspec.msgpack.Decoder(Entry).decode


def digests_of(documents: Sequence[Document]) -> list[bytes]:
    return list(map(xxh3_128_digest, map(_pack, documents)))


def key_of(guard: ManagedProvider, job: Job, digests: Sequence[bytes]) -> str:
    """Everything that changes a score, except the document itself where scores are pointwise."""
    provider = guard.provider
    inputs = (
        job.tenant,
        guard.fingerprint,
        provider.revision_for(job),
        job.query,
        job.max_tokens_per_doc,
        (job.context, job.prompt) if provider.reads_context else None,
        digests if provider.listwise else None,
    )
    return f"scores:{FORMAT}:{hashlib.sha256(_pack(inputs)).hexdigest()[:40]}"


class ScoreCache:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def read(self, key: str, ttl_s: float) -> Entry:
        stored = await self._store.get(key) if ttl_s else None
        if stored is None:
            return Entry()
        try:
            entry = _unpack(stored)
        except msgspec.DecodeError:
            return Entry()
        return entry if time.time() < entry.created + ttl_s else Entry()

    async def write(self, key: str, entry: Entry, ttl_s: float) -> None:
        # The entry keeps its age as it grows, so that no score in it outlives the TTL.
        remaining_s = entry.created + ttl_s - time.time()
        if not ttl_s or remaining_s <= 0:
            return
        if (excess := len(entry.scores) - MAX_DOCUMENTS) > 0:
            newest = dict(islice(entry.scores.items(), excess, None))
            entry = Entry(entry.created, newest, entry.truncated & newest.keys(), entry.notices)
        await self._store.put(key, _pack(entry), remaining_s)
