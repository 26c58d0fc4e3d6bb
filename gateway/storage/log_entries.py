"""What the request log is given, and how that becomes a row."""

import zlib
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate, islice
from typing import Any

import msgspec

from gateway.storage.clock import DAY_S
from gateway.storage.pseudonyms import Pseudonyms
from gateway.storage.sql import storable
from policies.items.fields import holds_more_than

MIN_IDS, MAX_IDS = 10, 300
"""Of a page, the ids that were shown are kept, within these bounds."""
GAP = ""
"""Holds the place, in an imported page, of an item that its file does not name."""
MAX_ID_CHARACTERS = 2**16
"""Of a page's ids in all. Every tenant's rows share one queue and one aggregator."""
MAX_MISSING_PINS = 100
MAX_QUERY_LENGTH = 1000
MAX_LOCALE_LENGTH = 64
MAX_ATTRIBUTES = 100
MAX_ATTRIBUTE_BYTES = 4096


class LoggedExposure(msgspec.Struct, array_like=True):
    """A request's part in an experiment."""

    name: str
    version: str
    arm: str
    detail: Any = None
    """Anything that JSON can hold, such as interleaving teams or the shadow's result."""


class LoggedMerchandising(msgspec.Struct, array_like=True):
    campaigns: Mapping[str, str] = {}
    """By id, the campaign that placed an item of the page."""
    missing_pins: Sequence[str] = ()
    """Pinned ids that were not among the candidates."""


class LogEntry(msgspec.Struct, kw_only=True, array_like=True):
    request_id: str
    tenant: str
    time: float
    """When the request arrived, as `time.time()` gives it."""
    retention_days: float
    pipeline: str
    policy_version: str
    query: str
    ids: Sequence[Any]
    """The page that was served, in order. They are read back as strings.

    An item that has no id of its own may be a pair: its index, and the digest of its text."""
    locale: str | None = None
    attributes: Mapping[str, Any] | None = None
    user_id: str | int | None = None
    session_id: str | int | None = None
    offset: int = 0
    shown: int | None = None
    """How many of `ids` the shopper saw. None means all."""
    provider: str | None = None
    degraded: bool = False
    cost_usd: float | None = 0.0
    latency_ms: float = 0.0
    cache_hits: int = 0
    cache_misses: int = 0
    experiment: LoggedExposure | None = None
    capture: bytes | None = None
    """The whole request as JSON, without user and session ids."""
    features: bytes | None = None
    """JSON of the features as they were at serving time."""
    campaigns: Mapping[str, str] | None = None
    """By id, the campaign that placed an item of this page."""
    missing_pins: Sequence[str] = ()


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(LogEntry).decode
_json = msgspec.json.Encoder().encode


def pack(entry: LogEntry) -> bytes:
    """Serialise an entry for the queue: bytes have a known size, and cost the GC nothing."""
    # An experiment credits any item of the page, and `replay` compares the first few.
    wanted = MAX_IDS if entry.shown is None or entry.experiment else max(entry.shown, MIN_IDS)
    ids = entry.ids[: min(wanted, MAX_IDS)]
    bounded = msgspec.structs.replace(
        entry,
        ids=ids,
        query=entry.query[:MAX_QUERY_LENGTH],
        locale=entry.locale and entry.locale[:MAX_LOCALE_LENGTH],
        attributes=entry.attributes and _limit_attributes(entry.attributes),
        offset=min(entry.offset, 2**62),
        shown=entry.shown and min(entry.shown, len(ids)),
        missing_pins=entry.missing_pins[:MAX_MISSING_PINS],
    )
    packed = _encode_leniently(bounded)
    return packed if len(packed) <= MAX_ID_CHARACTERS else _encode_leniently(_fewer_ids(bounded))


def _fewer_ids(entry: LogEntry) -> LogEntry:
    """Keep the first ids that fit, and only their campaigns."""
    ids, campaigns = _that_fit(entry.ids), entry.campaigns or {}
    names = (str(one[0] if type(one) is list else one) for one in ids)
    return msgspec.structs.replace(
        entry,
        ids=ids,
        shown=entry.shown and min(entry.shown, len(ids)),
        campaigns={name: campaigns[name] for name in names if name in campaigns},
        missing_pins=_that_fit(entry.missing_pins),
    )


def _that_fit(ids: Sequence[Any]) -> Sequence[Any]:
    ends = list(accumulate(len(str(one)) for one in ids))
    return ids[: bisect_right(ends, MAX_ID_CHARACTERS)]


def to_row(packed: bytes, pseudonyms: Pseudonyms) -> dict[str, Any]:
    entry = _decode(packed)
    experiment = entry.experiment
    merchandising = LoggedMerchandising(entry.campaigns or {}, list(entry.missing_pins))
    return {
        "request_id": storable(entry.request_id),
        "tenant": entry.tenant,
        "time": entry.time,
        "expires": entry.time + entry.retention_days * DAY_S,
        "pipeline": entry.pipeline,
        "policy_version": entry.policy_version,
        "query": storable(entry.query),
        "locale": entry.locale and storable(entry.locale),
        "user_hash": pseudonyms.of(entry.tenant, entry.user_id),
        "session_hash": pseudonyms.of(entry.tenant, entry.session_id),
        "page_offset": entry.offset,
        "shown": len(entry.ids) if entry.shown is None else entry.shown,
        "provider": entry.provider,
        "degraded": entry.degraded,
        "cost_usd": entry.cost_usd,
        "latency_ms": entry.latency_ms,
        "cache_hits": entry.cache_hits,
        "cache_misses": entry.cache_misses,
        "experiment": experiment and experiment.name,
        "experiment_version": experiment and experiment.version,
        "arm": experiment and experiment.arm,
        "experiment_detail": experiment and _json(experiment.detail).decode(),
        "attributes": _json(entry.attributes or {}).decode(),
        "ids": _ids_json(entry.ids),
        "relevance": b"",
        "capture": entry.capture and zlib.compress(entry.capture, 1),
        "features": entry.features and zlib.compress(entry.features, 1),
        "merchandising": _json(merchandising).decode()
        if entry.campaigns or entry.missing_pins
        else None,
    }


def _ids_json(ids: Sequence[Any]) -> str:
    text = _json(ids).decode()
    if "\\u0000" in text:  # Changed just as in feedback, so that the two still match.
        return _json([one if type(one) is list else storable(str(one)) for one in ids]).decode()
    return text


def _limit_attributes(attributes: Mapping[str, Any]) -> Mapping[str, Any]:
    if len(attributes) <= MAX_ATTRIBUTES and _size(attributes) <= MAX_ATTRIBUTE_BYTES:
        return attributes
    kept, room = {}, MAX_ATTRIBUTE_BYTES
    for name, value in islice(attributes.items(), MAX_ATTRIBUTES):
        if (size := _size([name, value])) <= room:
            kept[name], room = value, room - size
    return kept


def _size(value: object) -> int:
    """The encoded size in bytes. What clearly cannot fit is not encoded, which could take long."""
    if holds_more_than([value], MAX_ATTRIBUTE_BYTES):
        return MAX_ATTRIBUTE_BYTES + 1
    return len(_encode_leniently(value))


def _encode_leniently(value: object) -> bytes:
    try:
        return _encode(value)
    except (UnicodeError, OverflowError):
        return _encode(_packable(value))


def _packable(value: object) -> object:
    """Replace what JSON allows and MessagePack does not: lone surrogates, and huge integers."""
    match value:
        case str():
            return value.encode(errors="replace").decode()
        case int() if not -(2**63) <= value < 2**64:
            return str(value)
        case dict():
            return {_packable(key): _packable(item) for key, item in value.items()}
        case list() | tuple():
            return [_packable(item) for item in value]
        case msgspec.Struct():
            return _packable(msgspec.structs.astuple(value))
    return value
