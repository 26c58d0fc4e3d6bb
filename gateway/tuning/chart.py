"""Draws the frontier as an SVG: relevance against latency, with paid plans marked."""

import math
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from providers.billing.pricing import in_dollars

WIDTH, LEFT, RIGHT, TOP, BOTTOM = 860, 70, 830, 50, 390
LINE_HEIGHT = 19
FREE, PAID, CHOSEN, GRID, INK = "#2563eb", "#c2410c", "#15803d", "#e5e7eb", "#1f2937"
MIN_MS = 0.1
MAX_LABEL_LENGTH = 80


def draw_frontier(summary: dict[str, Any]) -> bytes:
    """Points are numbered, and named in a list beneath, so that no label covers another."""
    points, limit = summary["frontier"], summary["max_latency_ms"]
    times = [max(point["p95_ms"], MIN_MS) for point in points]
    fastest, slowest = math.log10(min(times) / 1.5), math.log10(max(times) * 1.5)
    low: float = min(point["ndcg"] for point in points) - 0.01
    high: float = max(point["ndcg"] for point in points) + 0.01

    def x(ms: float) -> float:
        share = (math.log10(max(ms, MIN_MS)) - fastest) / (slowest - fastest)
        return round(LEFT + share * (RIGHT - LEFT), 1)

    def y(ndcg: float) -> float:
        return round(BOTTOM - (ndcg - low) / (high - low) * (BOTTOM - TOP), 1)

    height = BOTTOM + 75 + LINE_HEIGHT * len(points)
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {WIDTH} {height}")
    svg.attrib |= {"role": "img", "font-family": "sans-serif", "font-size": "12", "fill": INK}

    def add(tag: str, text: str | None = None, **attributes: object) -> None:
        named = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
        SubElement(svg, tag, named).text = text and "".join(filter(str.isprintable, text))

    title = f"nDCG@{summary['k']} against latency, on {summary['search_queries']:,} search queries"
    add("title", title)
    add("rect", width=WIDTH, height=height, fill="white")
    add("text", title, x=LEFT, y=28, font_size=15, font_weight="bold")
    for value in (low + (high - low) * step / 5 for step in range(6)):
        add("line", x1=LEFT, x2=RIGHT, y1=y(value), y2=y(value), stroke=GRID)
        add("text", f"{value:.3f}", x=LEFT - 8, y=y(value) + 4, text_anchor="end")
    for ms in _round_times(fastest, slowest):
        add("line", x1=x(ms), x2=x(ms), y1=TOP, y2=BOTTOM, stroke=GRID)
        add("text", f"{ms:,g}", x=x(ms), y=BOTTOM + 18, text_anchor="middle")
    axis = "Estimated p95 latency, ms. Blue is free, orange is paid, and the ring is the choice."
    add("text", axis, x=(LEFT + RIGHT) / 2, y=BOTTOM + 40, text_anchor="middle")
    if LEFT < x(limit) < RIGHT:
        add("line", x1=x(limit), x2=x(limit), y1=TOP, y2=BOTTOM, stroke=INK, stroke_dasharray="5 4")
        add("text", f"limit {limit:,g} ms", x=x(limit) - 6, y=BOTTOM - 8, text_anchor="end")

    best, corners = -1.0, []
    for point in points:
        if point["ndcg"] > best:
            best = point["ndcg"]
            corners.append(f"{x(point['p95_ms'])},{y(best)}")
    add("polyline", points=" ".join(corners), fill="none", stroke="#9ca3af")
    for number, point in enumerate(points, 1):
        across, down = x(point["p95_ms"]), y(point["ndcg"])
        if point["chosen"]:
            add("circle", cx=across, cy=down, r=13, fill="none", stroke=CHOSEN, stroke_width=3)
        add("circle", cx=across, cy=down, r=9, fill=FREE if point["cost_per_1k_usd"] == 0 else PAID)
        add("text", str(number), x=across, y=down + 4, fill="white", text_anchor="middle")
        row = BOTTOM + 55 + LINE_HEIGHT * number
        weight = "bold" if point["chosen"] else "normal"
        add("text", f"{number}. {_describe(point)}", x=LEFT, y=row, font_weight=weight)
    return bytes(tostring(svg, encoding="utf-8"))


def _round_times(fastest: float, slowest: float) -> Iterator[float]:
    for power in range(math.floor(fastest), math.ceil(slowest)):
        times = (step * 10.0**power for step in (1, 2, 5))
        yield from (ms for ms in times if max(10**fastest, MIN_MS) <= ms <= 10**slowest)


def _describe(point: dict[str, Any]) -> str:
    cost = f"{in_dollars(point['cost_per_1k_usd'])} per 1,000"
    figures = f"{point['ndcg']:.4f}, {point['p95_ms']:,.1f} ms, {cost}"
    return f"{point['plan'][:MAX_LABEL_LENGTH]}: {figures}"
