"""Exact matches on a part number, barcode or the like, which no relevance model can judge."""

import re
import unicodedata
from collections.abc import Awaitable, Callable, Sequence

from policies.items.fields import MAX_VALUES, lookup
from policies.items.ranking import Ranking, reorder_keeping_scores, without

IDENTIFIER_FIELDS = (
    "sku",
    "mpn",
    "gtin",
    "ean",
    "upc",
    "isbn",
    "asin",
    "part_number",
    "model_number",
)
MAX_IDENTIFIER_LENGTH = 100
MIN_BARCODE_DIGITS = 8

_DIGIT = re.compile(r"\d")
_PUNCTUATION = re.compile(r"[\W_]+")


async def exact_matches(
    query: str, ranking: Ranking, fields: Sequence[str], maybe_yield: Callable[[], Awaitable[None]]
) -> Ranking:
    """The items with an identifier that equals the query, in their order."""
    if len(query) > MAX_IDENTIFIER_LENGTH or not _DIGIT.search(query):
        return []
    wanted = _canonical(query)
    keys = {*fields, *(name.partition(".")[0] for name in fields)}
    holders = [item for item in ranking if not keys.isdisjoint(item.fields)]
    matches = []
    for item in holders:
        for name in fields:
            if (value := lookup(item.fields, name)) is not None and _holds(value, wanted):
                matches.append(item)
                break
        await maybe_yield()
    return matches


def move_matches_first(ranking: Ranking) -> Ranking:
    """Move the exact matches to the top. Both they and the other items keep their order."""
    matches = [item for item in ranking if item.exact_match]
    return (
        reorder_keeping_scores(ranking, matches + without(ranking, matches)) if matches else ranking
    )


def _holds(value: object, wanted: str) -> bool:
    """Whether a field's value, or one in its list, is this identifier."""
    for one in value[:MAX_VALUES] if isinstance(value, list) else (value,):
        # A spreadsheet or a data frame turns a barcode into 4006381333931.0.
        text = str(int(one)) if type(one) is float and one.is_integer() else one
        if (
            type(text) in (str, int)
            and _canonical(str(text)[: MAX_IDENTIFIER_LENGTH + 1]) == wanted
        ):
            return True
    return False


def _canonical(text: str) -> str:
    bare = _PUNCTUATION.sub("", unicodedata.normalize("NFKC", text).casefold())
    if not bare.isascii():  # Arabic, Persian and Indic keyboards have digits of their own.
        bare = _DIGIT.sub(lambda digit: str(int(digit[0])), bare)
    # UPC, EAN and GTIN-14 write one barcode with different numbers of leading zeros.
    return bare.lstrip("0") if len(bare) >= MIN_BARCODE_DIGITS and bare.isdigit() else bare
