"""The search-quality report, recomputed plainly from the log as docs/reports.md defines it.

`recomputed(connection, tenant, by) == comparable(search_quality(connection, tenant, by=by))`,
unless `by` has more values than the cap, or searches have expired. It reads the log twice, and
holds one day of it at a time.
"""

import math
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from itertools import groupby
from statistics import NormalDist

from gateway.clicks.reactions import shown_with_worth
from gateway.reports.measures import ndcg
from gateway.reports.search_quality import findings, stored
from gateway.reports.search_quality.sums import query_key
from gateway.storage.log_reader import read_requests
from policies.items.fields import lookup
from policies.request.search import normalised, normalised_locale

ALL = object()


def comparable(report):
    def lists(part):
        return {
            "weeks": [(one.monday, one.searches, one.clicked, one.ndcg) for one in part.weeks],
            "worse": [(one.query, one.searches, one.before, one.after) for one in part.worse],
            "gaps": [tuple(one.model_dump().values()) for one in part.gaps],
        }

    return lists(report) | {"groups": {group.value: lists(group) for group in report.groups}}


def recomputed(connection, tenant, by=None):
    weeks, hours, values, tops = defaultdict(Counter), defaultdict(Counter), Counter(), {}
    for day, searches in days_of(connection, tenant):
        for search in searches:
            values[value_of(search, by)] += 1
        for search in filter(is_reported, searches):
            monday = day - timedelta(days=day.weekday())
            for value in (ALL, value_of(search, by)):
                weeks[value, monday].update(figures(search))
            hours[day, search.time // 3600].update(searches=1, answered=bool(search.events))
        tops[day] = top_queries(counted(searches))

    last = max((day for day, _ in hours), default=None)
    hours = {key: sums for key, sums in hours.items() if (last - key[0]).days < 28}
    days, judged = {day for day, _ in hours}, days_with_feedback(hours)
    commonest, unclicked = candidates(tenant, [tops[day] for day in days])
    wanted, sums, usual = {*commonest, *unclicked}, defaultdict(Counter), Counter()
    for day, searches in days_of(connection, tenant):
        periods = ["whole"]
        if day in judged:
            periods += ["judged", "recent" if (max(judged) - day).days < 7 else "earlier"]
        for query, search in counted(searches) if day in days else ():
            own = figures(search)
            usual.update(own if day in judged else {})
            for period in periods if query in wanted else ():
                for value in (ALL, value_of(search, by)):
                    sums[query, value, period].update(own)

    named = sorted((one for one in values if one is not None), key=lambda one: (-values[one], one))
    groups = [*named[:20], None] if by else []
    worse = declines(sums, commonest, [ALL]) | declines(sums, commonest, groups)
    rate = usual["clicked"] / max(usual["searches"] - usual["empty"], 1)

    def lists(value):
        own = sorted((monday, one) for (whose, monday), one in weeks.items() if whose == value)
        return {
            "weeks": [(monday, one["searches"], one["clicked"], mean(one)) for monday, one in own],
            "worse": worse[value],
            "gaps": gaps(sums, [*commonest, *unclicked], value, rate),
        }

    found = [(value, one) for value in groups if (one := lists(value))["weeks"]]
    found.sort(key=lambda group: -sum(week[1] for week in group[1]["weeks"]))
    return lists(ALL) | {"groups": dict(found[:20])}


def days_of(connection, tenant):
    searches = read_requests(connection, tenant)
    for day, own in groupby(searches, lambda one: datetime.fromtimestamp(one.time, UTC).date()):
        yield day, list(own)


def is_reported(search):
    return search.shown or (not search.ids and not search.page_offset)


def value_of(search, by):
    if by == "locale":
        return normalised_locale(search.locale) or None
    if by in ("pipeline", "provider", "policy_version"):
        return getattr(search, by) or None
    value = lookup(search.attributes, by) if by else None
    return value if isinstance(value, str | None) else str(value).lower()


def score(search):
    """Click nDCG, in millionths."""
    if not search.events:
        return 0
    gains = [0.0] * search.page_offset + [worth for _, worth in shown_with_worth(search)]
    return round(1e6 * ndcg(gains, gains, len(gains)))


def figures(search):
    value = score(search)
    counts = {"searches": 1, "empty": int(not search.shown), "clicked": int(value > 0)}
    return counts | {"ndcg": value, "squares": value**2 // 10**6}


def mean(sums):
    return round(sums["ndcg"] / 1e6 / sums["clicked"], 4) if sums["clicked"] else None


def counted(searches):
    """A day's first pages, with their queries: of each shopper's repeats, the first best."""
    repeats = defaultdict(list)
    for search in filter(is_reported, searches):
        if not search.page_offset:
            repeats[normalised(search.query), search.shopper or search.seq].append(search)
    return [
        (query, max(own, key=lambda one: (score(one), one.shown > 0, -one.seq)))
        for (query, _), own in repeats.items()
    ]


def top_queries(searches):
    """A day's commonest queries that were clicked, and those that were not."""
    counts = Counter(query for query, _ in searches)
    clicked = {query for query, search in searches if score(search)}
    tops = []
    for queries in (clicked, counts.keys() - clicked):
        ordered = sorted((counts[query] for query in queries), reverse=True)
        floor = ordered[stored.MAX_PER_DAY] if len(ordered) > stored.MAX_PER_DAY else 0
        tops.append(Counter({query: counts[query] for query in queries if counts[query] > floor}))
    return tops


def candidates(tenant, tops):
    def ranked(counts):
        return sorted(counts, key=lambda query: (-counts[query], query_key(tenant, query)))

    unclicked = sum((top for _, top in tops), Counter())
    commonest = ranked(sum((top for top, _ in tops), unclicked))[: stored.MAX_COMMONEST]
    others = [query for query in ranked(unclicked) if query not in commonest]
    return commonest, others[: stored.MAX_UNCLICKED]


def days_with_feedback(hours):
    total, longest, run = sum(hours.values(), Counter()), Counter(), Counter()
    for (day, _), sums in sorted(hours.items()):
        run[day] = 0 if sums["answered"] else run[day] + sums["searches"]
        longest[day] = max(longest[day], run[day])
    answered = {day for (day, _), sums in hours.items() if sums["answered"]}
    return {day for day in answered if longest[day] * total["answered"] < 10 * total["searches"]}


def declines(sums, queries, values):
    tests = []
    for query in queries:
        for value in values:
            old, new = sums[query, value, "earlier"], sums[query, value, "recent"]
            if min(old["searches"], new["searches"]) >= findings.MIN_SEARCHES:
                before, after, both = (
                    one["ndcg"] / 1e6 / one["searches"] for one in (old, new, old + new)
                )
                squares = (old + new)["squares"] / 1e6 / (old + new)["searches"]
                error = max(squares - both**2, 1e-6) * (1 / old["searches"] + 1 / new["searches"])
                p = NormalDist().cdf((after - before) / math.sqrt(error))
                tests.append((p, value, query, new["searches"], before, after))
    ordered = enumerate(sorted(test[0] for test in tests), 1)
    limit = max((p for rank, p in ordered if p * len(tests) <= 0.05 * rank), default=-1)
    tests.sort(key=lambda test: (test[5] - test[4]) * test[3])
    return {
        wanted: [
            (query, searches, round(before, 4), round(after, 4))
            for p, value, query, searches, before, after in tests
            if value == wanted and p <= limit
        ][:20]
        for wanted in values
    }


def gaps(sums, queries, value, rate):
    found, least = [], findings.MIN_SEARCHES
    for query in queries:
        whole, judged = sums[query, value, "whole"], sums[query, value, "judged"]
        clicked, usual = judged["clicked"], judged["searches"] * rate
        rare = clicked <= usual / 4 and usual - clicked > 3 * math.sqrt(usual)
        nothing = whole["empty"] >= 0.75 * whole["searches"]
        if (rare and judged["searches"] >= least) or (nothing and whole["searches"] >= least):
            found.append((query, whole["searches"], whole["empty"], clicked, round(usual, 1)))
    return sorted(found, key=lambda gap: -gap[1])[:20]
