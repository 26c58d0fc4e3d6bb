"""Chance that repeats itself: the same user gets the same answer in every worker, for ever."""

import random
from hashlib import blake2b

from gateway.experiments.trial import Trial
from gateway.ranking.request import RankRequest


def unit_of(request: RankRequest) -> str | None:
    """Who is asking. The report tells users apart in the same way."""
    return request.user.id or request.user.session_id or None


def is_sampled(trial: Trial, unit: str | None, sample: float) -> bool:
    """Raising `sample` keeps everyone who was in, and moves nobody to the other arm."""
    return (_fraction(trial, "sample", unit) if unit else random.random()) < sample


def gets_variant(trial: Trial, unit: str) -> bool:
    return _fraction(trial, "arm", unit) < trial.variant_share


def coins_for(trial: Trial, unit: str | None, query: str) -> random.Random:
    """A user who repeats a search, or turns its page, meets the same draft."""
    return random.Random(_digest(trial, "draft", unit, query) if unit else None)


def _fraction(trial: Trial, *parts: str) -> float:
    return (_digest(trial, *parts) >> 11) / 2**53


def _digest(trial: Trial, *parts: str) -> int:
    message = "\0".join((trial.tenant, trial.name, *parts)).encode(errors="surrogatepass")
    return int.from_bytes(blake2b(message, digest_size=8).digest())
