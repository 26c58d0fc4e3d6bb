"""Chance that repeats itself: the same user gets the same answer in every worker, for ever."""

import random
from hashlib import blake2b

from gateway.experiments.version import ExperimentVersion
from policies.request.rank_request import RankRequest


def unit_of(request: RankRequest) -> str | None:
    """Who is asking. The report tells users apart in the same way."""
    return request.user.id or request.user.session_id or None


def is_sampled(version: ExperimentVersion, unit: str | None, sample: float) -> bool:
    """Raising `sample` keeps everyone who was in, and moves nobody to the other arm."""
    return (_fraction(version, "sample", unit) if unit else random.random()) < sample


def gets_variant(version: ExperimentVersion, unit: str) -> bool:
    return _fraction(version, "arm", unit) < version.variant_share


def coins_for(version: ExperimentVersion, unit: str | None, query: str) -> random.Random:
    """A user who repeats a search, or turns its page, meets the same draft."""
    return random.Random(_digest(version, "draft", unit, query) if unit else None)


def _fraction(version: ExperimentVersion, *parts: str) -> float:
    return (_digest(version, *parts) >> 11) / 2**53


def _digest(version: ExperimentVersion, *parts: str) -> int:
    message = "\0".join((version.tenant, version.name, *parts)).encode(errors="surrogatepass")
    return int.from_bytes(blake2b(message, digest_size=8).digest())
