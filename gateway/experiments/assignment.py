"""Deterministic assignment by hashing: a user gets the same arm in every worker, at any time."""

import random
from hashlib import blake2b

from gateway.experiments.version import ExperimentVersion
from policies.request.rank_request import RankRequest


def randomisation_unit(request: RankRequest) -> str | None:
    """The unit of randomisation: the user, or else the session. The report uses the same."""
    return request.user.id or request.user.session_id or None


def is_sampled(version: ExperimentVersion, unit: str | None, sample: float) -> bool:
    """Whether the unit is enrolled. Raising `sample` keeps everyone who was, in the same arm."""
    return (_fraction(version, "sample", unit) if unit else random.random()) < sample


def gets_variant(version: ExperimentVersion, unit: str) -> bool:
    return _fraction(version, "arm", unit) < (version.variant_share or 0)


def coins_for(version: ExperimentVersion, unit: str | None, query: str) -> random.Random:
    """The coin flips for team-draft interleaving, the same whenever a user repeats a search."""
    return random.Random(_digest(version, "draft", unit, query) if unit else None)


def _fraction(version: ExperimentVersion, *parts: str) -> float:
    return (_digest(version, *parts) >> 11) / 2**53


def _digest(version: ExperimentVersion, *parts: str) -> int:
    message = "\0".join((version.tenant, version.name, *parts)).encode(errors="surrogatepass")
    return int.from_bytes(blake2b(message, digest_size=8).digest())
