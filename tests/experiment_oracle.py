"""An experiment's figures worked out plainly from the log, to check its aggregate against.

`assert_equal_to_log(connection, report)` serves the tests and the benchmarks. It holds while no
request of the period has expired.
"""

from array import array
from collections import Counter, defaultdict
from math import frexp, inf, isclose, log, nan, sqrt

import msgspec
import numpy as np
from sqlalchemy import select

from gateway.experiments.exposure import ExposureDetail, ShadowResult
from gateway.reports.experiments.comparison import PagePairs, PipelineTotals
from gateway.storage.log_reader import read_requests
from gateway.storage.tables import shadows
from policies.request.search import normalised, normalised_locale

EVENTS = {"clicks": "click", "carts": "cart", "purchases": "purchase", "revenue": "purchase"}


def assert_equal_to_log(connection, report):
    """A breakdown is checked too, if its dimension has not reached the cap on its values."""
    log_ = _Log(connection, report)
    left_out = {why: count for why, count in report.left_out.items() if why != "lost"}
    _same(left_out, dict(log_.left_out), "left_out")
    _same(report.pending + report.left_out.get("lost", 0), log_.no_result, "no result")
    _same(report.samples, log_.samples, "samples")
    for arm, totals in log_.runs.items():
        found = getattr(report, arm)
        expected = totals.figures(found.pipeline).model_dump(exclude={"users"})
        _same(found.model_dump(exclude={"users"}), expected, arm)
    if report.mode == "shadow":
        return _check_shadow(report, log_)

    searches = np.array(log_.searches).reshape(-1, 9)
    whole, cap = _figures(searches, report.mode)
    _same(report.model_dump(include=set(whole)), whole, "report")
    for point in report.history:
        early = searches[searches[:, 0] <= point.time.timestamp() + 1e-6]
        then, _ = _figures(early, report.mode, [report.metric], cap=cap)
        expected = then.pop("metrics")[report.metric] | then
        _same(point.model_dump(include=set(expected)), expected, f"history at {point.time}")
    _same([point.samples for point in report.history[-1:]], [log_.samples][: log_.samples], "end")
    _same({group.value for group in report.groups}, set(log_.groups), "groups")
    for group in report.groups:
        own = searches[searches[:, 4] == log_.groups[group.value]]
        expected, _ = _figures(own, report.mode, alpha=0.05 / len(log_.segments))
        _same(group.model_dump(include=set(expected)), expected, group.value)
    return None


class _Log:
    """One pass over a period's requests."""

    def __init__(self, connection, report):
        self.left_out, self.samples, self.no_result = Counter(), 0, 0
        self.runs = {"control": PipelineTotals(), "variant": PipelineTotals()}
        self.pairs, self.overlaps = defaultdict(PagePairs), defaultdict(PagePairs)
        self.searches = array("d")
        """Nine numbers each: time, user, arm, pages, group, and an outcome for each metric."""
        self.groups, self.segments = {}, set()
        self._users, self._latest, self._by = {}, {}, report.by
        stored = select(shadows.c.request_id, shadows.c.result)
        stored = stored.where(shadows.c.tenant == report.tenant)
        results = dict(connection.execute(stored).all()) if report.mode == "shadow" else {}
        for request in read_requests(connection, report.tenant):
            exposure = request.experiment
            if not exposure or request.imported:
                continue
            if (exposure.name, exposure.version) == (report.name, report.version):
                detail = msgspec.convert(exposure.detail, ExposureDetail)
                if report.mode == "shadow":
                    self._add_shadow(request, detail, results.get(request.request_id))
                else:
                    self._add_live(request, detail, exposure.arm)

    def _count(self, request, detail):
        """Count a request. For a sample, return its value of the report's dimension, in a list."""
        if detail.left_out:
            self.left_out[detail.left_out] += 1
            return None
        self.samples += 1
        for arm, totals in self.runs.items():
            if run := getattr(detail, arm):
                totals.add(run)
        own = {"locale": normalised_locale(request.locale), "pipeline": detail.routed}
        values = {name: value for name, value in (request.attributes | own).items() if value}
        self.segments.update(values.items())
        return [values.get(self._by)]

    def _add_shadow(self, request, detail, stored):
        if stored:
            result = msgspec.json.decode(stored, type=ShadowResult)
            if group := self._count(
                request,
                msgspec.structs.replace(detail, left_out=result.dropped, variant=result.cost),
            ):
                pages = request.query, request.ids[:10], result.top
                for key in {None, *group}:
                    self.pairs[key].add(*pages)
                self.overlaps[normalised(request.query)].add(*pages)
        elif detail.left_out and detail.left_out != "not_shown":
            self.left_out[detail.left_out] += 1
        elif detail.control and not detail.left_out:
            self.no_result += 1

    def _add_live(self, request, detail, arm):
        if not (request.shopper or detail.left_out or detail.control or detail.variant):
            detail.left_out = "no_user"
        if not (found := self._count(request, detail)):
            return
        group = self.groups.setdefault(found[0], len(self.groups)) if found[0] else -1
        user = self._users.setdefault((request.shopper or request.seq, arm), len(self._users))
        outcomes = [_outcome(request, metric, arm, detail.teams) for metric in EVENTS]
        if arm != "interleaved" and request.page_offset and user in self._latest:
            at = self._latest[user]
            self.searches[at + 3] += 1
            for place, outcome in enumerate(outcomes[:3], at + 5):
                self.searches[place] = max(self.searches[place], outcome)
            self.searches[at + 8] += outcomes[3]
        else:
            self._latest[user] = len(self.searches)
            self.searches.extend([request.time, user, arm == "variant", 1, group, *outcomes])


def _outcome(request, metric, arm, teams):
    page, gains = request.ids if request.events else [], {}
    for event in request.events:
        gain = min(event.value or 0, 1e12) if metric == "revenue" else 1
        if event.type == EVENTS[metric] and event.id in page and gain:
            gains[event.id] = max(gains.get(event.id, 0), gain)
    if arm != "interleaved":
        return sum(gains.values()) if metric == "revenue" else float(bool(gains))
    credited = [
        gain if teams[page.index(item)] == "v" else -gain
        for item, gain in gains.items()
        if teams[page.index(item)] != "-"
    ]
    return np.sign(round(sum(credited), 6)) if credited else nan


def _figures(searches, mode, metrics=tuple(EVENTS), alpha=0.05, cap=None):
    effects = {}
    for metric in metrics:
        outcomes = searches[:, 5 + list(EVENTS).index(metric)]
        known = searches[~np.isnan(outcomes)]
        _, first, users = np.unique(known[:, 1], return_index=True, return_inverse=True)
        values = np.bincount(users, outcomes[~np.isnan(outcomes)]) / np.bincount(users)
        if mode == "split" and metric == "revenue":
            cap = cap or _cap(values)
            values = np.minimum(values, cap)
        estimate = _split(values, known[first, 2] == 1) if mode == "split" else _interleave(values)
        effects[metric] = _effect(*estimate, len(known), alpha)
    sizes = {"samples": int(searches[:, 3].sum()), "users": len(np.unique(searches[:, 1]))}
    return sizes | {"metrics": effects}, cap


def _cap(revenues):
    buyers = sorted(revenues[revenues > 0], reverse=True)
    outliers = min(max(len(buyers) // 100, 3), len(buyers) // 2)
    return 4 * 2.0 ** frexp(buyers[outliers])[1] if buyers else inf


def _split(values, sees_variant):
    sides = values[~sees_variant], values[sees_variant]
    means = [side.mean() if side.size else None for side in sides]
    if min(side.size for side in sides) < 20:
        return *means, 0
    apart = sum(side.var(ddof=1) / side.size for side in sides)
    return *means, max(apart, values.var(ddof=1) * sum(1 / side.size for side in sides))


def _interleave(values):
    if not values.size:
        return None, None, 0
    share = (1 + values.mean()) / 2
    return 1 - share, share, np.square(values).mean() / values.size if values.size >= 20 else 0


def _effect(control, variant, variance, searches, alpha):
    difference = None if control is None or variant is None else variant - control
    low = high = None
    verdict = "undecided"
    if variance > 1e-24:
        clock = searches / 100
        radius = sqrt(variance * (1 + 1 / clock) * log((1 + clock) / alpha**2))
        low, high = difference - radius, difference + radius
        verdict = "variant" if low > 0 else "control" if high < 0 else "undecided"
    sides = {"control": control, "variant": variant, "difference": difference}
    return sides | {"low": low, "high": high, "verdict": verdict}


def _check_shadow(report, log_):
    expected = log_.pairs.pop(None, PagePairs()).agreement()
    assert bool(report.agreement) == bool(expected)
    if expected:
        dumps = [one.model_dump(exclude={"differences"}) for one in (report.agreement, expected)]
        _same(*dumps, "agreement")
        # Queries may tie, so compare the overlaps in order, and then each query with its own.
        found = report.agreement.differences
        _same([one.overlap for one in found], [one.overlap for one in expected.differences], "top")
        for one in found:
            [own] = log_.overlaps[normalised(one.query)].agreement().differences
            _same([one.samples, one.overlap], [own.samples, own.overlap], one.query)
    groups = {value: pairs.agreement() for value, pairs in log_.pairs.items()}
    _same(
        {one.value: [one.samples, one.overlap, one.identical_rate] for one in report.groups},
        {key: [sum(one.histogram), one.overlap, one.identical_rate] for key, one in groups.items()},
        "groups",
    )


def _same(found, expected, path):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys(), f"{path}: {found} != {expected}"
        for key, value in expected.items():
            _same(found[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), f"{path}: {found} != {expected}"
        for place, value in enumerate(expected):
            _same(found[place], value, f"{path}[{place}]")
    elif isinstance(expected, float) and found is not None:
        # Latencies are rounded to 0.01 ms, and their percentiles come from bands that are 2% wide.
        relative = 0.021 if path.endswith(("p50", "p95", "p99")) else 1e-6
        absolute = 0.0101 if "latency_ms" in path else 1e-6
        is_close = isclose(found, expected, rel_tol=relative, abs_tol=absolute)
        assert is_close, f"{path}: {found} != {expected}"
    else:
        assert found == expected, f"{path}: {found} != {expected}"
