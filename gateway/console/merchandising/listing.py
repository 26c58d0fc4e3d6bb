"""The list of all curations, the files' and the draft's, with their flags."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from functools import cache
from typing import Annotated, Any, Literal

from msgspec import Struct
from pydantic import Field

from gateway.console.merchandising.preview import AtATime, Text
from gateway.merchandising.content import Content
from gateway.reports.campaigns import MissingPin
from policies.conditions.schedule import parse_moment
from policies.curations.curation import Curation
from policies.curations.queries import query_key
from policies.curations.review import Kind, review
from policies.policy import Policy
from policies.request.search import normalised


class ListRequest(AtATime):
    search: Text = ""
    """Part of a query, an id, a category or a campaign."""
    flag: Kind | Literal["missing", "any"] | None = None
    campaign: Text | None = None
    offset: Annotated[int, Field(ge=0)] = 0
    limit: Annotated[int, Field(ge=0)] = 100


class RowFlag(Struct):
    kind: Kind | Literal["missing"]
    message: str


class ListedCuration(Struct):
    curation: Curation
    file: str | None
    """Null for the draft's own. Editors cannot change a file's."""
    row: int
    """In its file, or in the draft, from 1."""
    flags: list[RowFlag]


class Listing(Struct):
    total: int
    matching: int
    curations: list[ListedCuration]
    flags: dict[str, int]
    """How many of all the curations have each kind of flag."""
    campaigns: dict[str, int]
    rules: Sequence[dict[str, Any]]
    """The draft's."""
    expired_rules: list[int]
    """Their rows in the draft."""


def all_curations(policy: Policy, content: Content) -> list[Curation]:
    """In the order in which they apply."""
    return [*(row for one in policy.rule_set.sheets for row in one.curations), *content.curations]


def list_curations(
    policy: Policy,
    content: Content,
    now: datetime,
    sent: ListRequest,
    missing: Sequence[MissingPin],
) -> Listing:
    rows = all_curations(policy, content)

    def origin(place: int) -> tuple[str | None, int]:
        for sheet in policy.rule_set.sheets:
            if place < len(sheet.curations):
                return sheet.source, sheet.lines[place]
            place -= len(sheet.curations)
        return None, place + 1

    def name(place: int) -> str:
        file, row = origin(place)
        return f"row {row} of {file}" if file else f"row {row}"

    found = review(rows, now, policy.zone, name)
    flags = {one.place: [RowFlag(one.kind, one.message)] for one in found}
    for one in found:
        if one.kind == "conflict" and one.other is not None and one.other not in flags:
            flags[one.other] = [RowFlag("conflict", f"{name(one.place)} conflicts with it")]
    missed, expired = (
        {one.id: one for one in missing},
        {one.place for one in found if one.kind == "expired"},
    )
    for place, row in enumerate(rows):
        if row.action == "pin" and (pin := missed.get(row.id)) and place not in expired:
            times = f"{pin.searches:,} of the searches that pin it, last on {pin.last_day}"
            message = f"the shop's search did not send this product in {times}"
            flags.setdefault(place, []).append(RowFlag("missing", message))

    text, key = normalised(sent.search), query_key(sent.search)
    has_text = cache(lambda cell: text in normalised(cell or ""))
    has_query = cache(lambda query: has_text(query) or bool(key and key in query_key(query)))
    places = [
        place
        for place, row in enumerate(rows)
        if (not sent.campaign or row.campaign == sent.campaign)
        and (not sent.flag or any(sent.flag in ("any", one.kind) for one in flags.get(place, ())))
        and (
            not text
            or has_query(row.query)
            or any(map(has_text, (row.id, row.category, row.campaign)))
        )
    ]
    return Listing(
        total=len(rows),
        matching=len(places),
        curations=[
            ListedCuration(rows[place], *origin(place), flags.get(place, []))
            for place in places[sent.offset :][: sent.limit]
        ],
        flags=dict(Counter(one.kind for own in flags.values() for one in own)),
        campaigns=dict(Counter(row.campaign for row in rows if row.campaign).most_common(1000)),
        rules=content.rules,
        expired_rules=[
            row
            for row, rule in enumerate(content.rules, 1)
            if rule.get("until") and parse_moment(rule["until"]) <= now
        ],
    )
