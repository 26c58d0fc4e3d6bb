"""The score cache. A query has one entry, so a job makes one read and at most one write."""

import hashlib
import time
from collections.abc import Iterable, Sequence
from itertools import compress, count, islice
from typing import Any

import msgspec
from xxhash import xxh3_128_digest

from providers.base import Job, Provider, RankWarning, Scores
from providers.resilience.calls import CallState, Scorer
from providers.resilience.store import Store

FORMAT = 2
MAX_DOCUMENTS = 20_000

_pack = msgspec.msgpack.Encoder().encode


class CacheEntry(msgspec.Struct, array_like=True):
    """One provider's scores for one query, by each document's digest."""

    created: float = msgspec.field(default_factory=time.time)
    scores: dict[bytes, float] = msgspec.field(default_factory=dict)
    truncated: set[bytes] = msgspec.field(default_factory=set)
    warnings: tuple[RankWarning, ...] = ()

    def add(self, digests: Sequence[bytes], scores: Scores) -> None:
        pairs: Iterable[tuple[bytes, Any]] = zip(digests, scores.values, strict=True)
        if None in scores.values:
            pairs = (pair for pair in pairs if pair[1] is not None)
        self.scores.update(pairs)
        self.truncated.update(digests[position] for position in scores.truncated)
        self.warnings = scores.warnings

    def read(self, digests: Sequence[bytes]) -> Scores:
        values = list(map(self.scores.get, digests))
        is_cut = map(self.truncated.__contains__, digests) if self.truncated else ()
        cut = frozenset(compress(count(), is_cut))
        return Scores(values, None, cut, self.warnings, partial=None in values)


_unpack = msgspec.msgpack.Decoder(CacheEntry).decode


class Cached:
    """Answers from the cache, and passes on each document that is not there, once."""

    def __init__(self, inner: Scorer, provider: Provider, fingerprint: str) -> None:
        self._inner = inner
        self._provider = provider
        self._fingerprint = fingerprint

    async def score(self, job: Job, call: CallState) -> Scores:
        ttl_s = call.options.cache_ttl_s if self._provider.cacheable else 0
        digests = list(map(xxh3_128_digest, map(_pack, job.documents)))
        whole, revision, key = job, self._provider.revision, self._key(job, digests)
        entry = _fresh_entry(await call.cache.get(key) if ttl_s else None, ttl_s)
        known = entry.scores
        if known and not (remembered := entry.read(digests)).partial:
            remembered.cache_hits = len(digests)
            return remembered

        sent, hits = digests, 0
        if known or len(set(digests)) < len(digests):
            missing = {digest: at for at, digest in enumerate(digests) if digest not in known}
            sent, hits = list(missing), sum(digest in known for digest in digests)
            job = job.part(list(missing.values()))
        call.key = (key, b"".join(sent), job.background)
        scores = await self._inner.score(job, call)
        if self._provider.revision != revision:
            # The reply changed the provider's scale, so scores from before it cannot share a list.
            if known or len(self._provider.split(job)) > 1:
                return await self.score(whole, call)
            key = self._key(job, digests)

        entry.add(sent, scores)
        shared = scores.cache_hits > 0  # The caller that paid for them stores them.
        if ttl_s and not shared and not (self._provider.listwise and scores.partial):
            await _write(call.cache, key, entry, ttl_s)
        answer = scores if sent is digests and not scores.partial else entry.read(digests)
        answer.partial |= scores.partial
        answer.cache_hits = len(digests) if shared else hits
        return answer

    def _key(self, job: Job, digests: Sequence[bytes]) -> str:
        """Hash all that changes a score. That includes the documents only if it is listwise."""
        provider = self._provider
        inputs = (
            self._fingerprint,
            provider.for_text(job.sample).revision,
            job.query,
            job.max_tokens_per_doc,
            (job.context, job.prompt) if provider.reads_context else None,
            digests if provider.listwise else None,
            # As JSON, since MessagePack has no integers beyond 64 bits.
            *([msgspec.json.encode(job.request)] if job.request else []),
        )
        return f"scores:{FORMAT}:{job.tenant}/{hashlib.sha256(_pack(inputs)).hexdigest()[:40]}"


def _fresh_entry(stored: bytes | None, ttl_s: float) -> CacheEntry:
    """The stored entry, or an empty one if it is missing, unreadable or too old."""
    if stored is None:
        return CacheEntry()
    try:
        entry = _unpack(stored)
    except msgspec.DecodeError:
        return CacheEntry()
    return entry if time.time() < entry.created + ttl_s else CacheEntry()


async def _write(store: Store, key: str, entry: CacheEntry, ttl_s: float) -> None:
    # The entry keeps its age as it grows, so that no score in it outlives the TTL.
    remaining_s = entry.created + ttl_s - time.time()
    if remaining_s <= 0:
        return
    if (excess := len(entry.scores) - MAX_DOCUMENTS) > 0:
        newest = dict(islice(entry.scores.items(), excess, None))
        entry = CacheEntry(entry.created, newest, entry.truncated & newest.keys(), entry.warnings)
    await store.put(key, _pack(entry), remaining_s)
