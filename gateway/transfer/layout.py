"""The table that `import` reads and `export` writes: a row for each item that a search showed."""

import re
from functools import lru_cache

from gateway.datasets.sheet_dates import heading_words
from gateway.datasets.sheet_fields import ITEM_COLUMNS
from gateway.storage.pseudonyms import Pseudonyms
from gateway.training.ltr.leakage import LABEL_WORDS, OUTCOME_WORDS, ROW_NUMBERS
from gateway.transfer.paging import PAGE_NAMES

REQUIRED = {
    "search_id": ("query_id", "request_id", "ranking_id", "srch_id", "qid"),
    "time": ("timestamp", "datetime", "search_time", "event_time", "ts", "date", "created_at"),
    "query": ("search_query", "query_text", "user_query", "search_term", "keywords"),
    "id": (*ITEM_COLUMNS["id"], "object_id", "item", "product"),
    "position": ("rank", "pos", "ordinal"),
    "click": ("clicked", "clicks", "is_click", "is_clicked", "was_clicked"),
}
OPTIONAL = {
    "cart": ("carts", "carted", "add_to_cart", "added_to_cart", "atc"),
    "purchase": ("purchases", "purchased", "bought", "ordered"),
    "value": ("revenue", "order_value"),
    "dwell_ms": (),
    "user_id": ("user", "customer_id", "customer", "visitor_id", "client_id"),
    "session_id": ("session", "visit_id"),
    "locale": (),
    "date": ("day",),
    "score": (),
    "request_attributes": (),
    "item_fields": (),
}
EVENT_TYPES = ("click", "cart", "purchase")
ATTRIBUTE_PREFIX = "attributes."
SERVING_COLUMNS = ("pipeline", "policy_version", "experiment", "arm")
"""Exported for a warehouse, and not read back."""

PERSON_WORDS = {"user", "customer", "visitor", "client", "session", "shopper"}
DETAIL_WORDS = {"email", "mail", "ip", "cookie", "address", "postcode", "surname", "birthday"}
_PERSONAL = re.compile(
    r"(user|customer|visitor|client|session|shopper|buyer|member|account|anonymous|anon|distinct"
    r"|device|person|profile|guest|loyalty|cookie|cust|browser|visit)(u?u?id|guid|key|number|token)"
    r"|(user|customer|sur|first|last|full|given)name|useragent|email|ipaddr|(zip|postal)code"
    r"|(phone|mobile)n(umber|o$)|birthdate|dateofbirth|^((tele)?phone|zip|dob|uid|ua|gclid)$"
    r"|^(order|transaction)(id|number|no)$"
)
"""Searched for in a heading's joined words, as a warehouse may write CUSTOMEREMAIL."""
OPINION_WORDS = {"rating", "ratings", "review", "reviews"}
PLACE_WORDS = {"position", "pos", "rank", "slot", "offset", *PAGE_NAMES}

PERSONAL = "it may identify a person"

_HASH_LENGTH, _CHECK_LENGTH = 32, 8


def why_no_field(heading: str) -> str | None:
    """Why a further column must not be stored as a field of the item, if it must not."""
    words = heading_words(heading)
    joined = "".join(words)
    if (OUTCOME_WORDS | LABEL_WORDS | {"label"}).intersection(words) or joined in PLACE_WORDS:
        return "it is named like an outcome of the search"
    is_personal = PERSON_WORDS.intersection(words) and not OPINION_WORDS.intersection(words)
    if is_personal or identifies_a_person(heading):
        return PERSONAL
    if heading.isascii() and joined.removesuffix("id") in ROW_NUMBERS | {"indexlevel"}:
        return "it numbers rows or searches"
    return None


@lru_cache(2**12)
def identifies_a_person(name: str) -> bool:
    """True of `customer`, `customerId` and `client_ip`, but not of `customer_group`."""
    words = heading_words(name)
    joined = "".join(words)
    is_detail = DETAIL_WORDS.intersection(words) and not OPINION_WORDS.intersection(words)
    return bool(joined in PERSON_WORDS or is_detail or _PERSONAL.search(joined))


def exported_hash(pseudonyms: Pseudonyms, tenant: str, stored: str | None) -> str | None:
    """A stored hash, with a check by which `stored_hash` knows it again."""
    return stored and stored + str(pseudonyms.of(tenant, f"export {stored}"))[:_CHECK_LENGTH]


def stored_hash(pseudonyms: Pseudonyms, tenant: str, identifier: str) -> str | None:
    """Hash an id, unless this log exported it: an erased user must be recognised in an export."""
    own = identifier[:_HASH_LENGTH]
    is_long_enough = len(identifier) == _HASH_LENGTH + _CHECK_LENGTH
    if is_long_enough and exported_hash(pseudonyms, tenant, own) == identifier:
        return own
    return pseudonyms.of(tenant, identifier)
