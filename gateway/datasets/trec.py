"""TREC's files: qrels, runs and topics."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from gateway.datasets.files import DataFile

Records = list[tuple[int, dict[str, Any]]]
"""Queries as JSON Lines would give them, each with its first line."""

_NUMBER = r"[-+]?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?"
_QREL = re.compile(rf"([^\s,;]+)\s+(?:Q?\d+(?:\.\d+)?)\s+(\S+)\s+({_NUMBER})")
_BEIR_HEADER = ["query-id", "corpus-id", "score"]
_BEIR_QREL = re.compile(rf"([^\t]+)\t([^\t]+)\t({_NUMBER})")
_RUN = re.compile(rf"(\S+)\s+\S+\s+(\S+)\s+(\d+)\s+({_NUMBER})\s+\S+")
_TOPIC = re.compile(r"<num>\s*(?:Number:)?\s*([^\s<]+).*?<title>\s*(?:Topic:)?([^<]*)", re.DOTALL)


def filled_lines(file: DataFile) -> Iterator[tuple[int, str]]:
    return ((at, text) for at, line in enumerate(file.lines(), 1) if (text := line.strip()))


def is_qrels(file: DataFile) -> bool:
    first = [] if file.is_workbook else [text for _, text in islice(filled_lines(file), 1)]
    return any(_QREL.fullmatch(text) or text.split() == _BEIR_HEADER for text in first)


def read_qrels(file: DataFile) -> Records:
    records: dict[str, tuple[int, dict[str, Any]]] = {}
    pattern = _QREL
    for line, text in filled_lines(file):
        if text.split() == _BEIR_HEADER:
            pattern = _BEIR_QREL
            continue
        if not (found := pattern.fullmatch(text)):
            raise file.error("a line of qrels is a query's id, 0, an item's id and a label", line)
        topic, item, label = found.groups()
        _, record = records.setdefault(topic, (line, {"id": topic, "candidates": []}))
        record["candidates"].append({"id": item, "label": float(label)})
    return list(records.values())


def read_run(file: DataFile) -> Records:
    """Order each query's items by score, as trec_eval does. The rank breaks ties."""
    hits: dict[str, list[tuple[float, int, int, str]]] = {}
    for line, text in filled_lines(file):
        if not (found := _RUN.fullmatch(text)):
            layout = "a query's id, Q0, an item's id, its rank, its score and the run's name"
            raise file.error(f"a line of a run is {layout}", line)
        topic, item, rank, score = found.groups()
        hits.setdefault(topic, []).append((-float(score), int(rank), line, item))
    records: Records = []
    for topic, its_hits in hits.items():
        candidates = [{"id": item, "score": -score} for score, _, _, item in sorted(its_hits)]
        records.append((its_hits[0][2], {"id": topic, "candidates": candidates}))
    return records


def tagged_topics(text: str) -> dict[str, str]:
    """The titles of topics in TREC's classic layout, `<top> <num> … <title> …`, by number."""
    return {number: " ".join(title.split()) for number, title in _TOPIC.findall(text)}
