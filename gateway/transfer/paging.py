"""Tells which page of its results a search showed, from the request's own attributes."""

from collections.abc import Collection, Mapping
from typing import Any

from gateway.datasets.spreadsheets import heading_key
from gateway.transfer.parts import read_position

PAGE_NAMES = {"page", "pagenumber", "pagenum", "pageno", "pageindex", "currentpage"}
OFFSET_NAMES = {"offset", "from", "start"}
RANGE_ENDS = {"to", "end"}


def read_paging(attributes: Mapping[str, Any]) -> tuple[int | None, int | None]:
    """The page's number and its offset, where the attributes have them."""
    if isinstance(nested := attributes.get("pagination"), dict):
        attributes = nested
    numbers = {heading_key(name): read_position(value) for name, value in attributes.items()}

    def first(names: Collection[str]) -> int | None:
        return next((number for name, number in numbers.items() if name in names), None)

    is_range = not RANGE_ENDS.isdisjoint(numbers)  # Such as a filter on the price.
    return first(PAGE_NAMES), first({"offset"} if is_range else OFFSET_NAMES)
