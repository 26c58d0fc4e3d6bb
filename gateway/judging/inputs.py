"""Reads the files that `judge` is given, and its own earlier output, into one set of topics."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from gateway.datasets.files import DataFile
from gateway.datasets.judgment_files import NO_COMPANIONS, Companions, is_json, json_objects
from gateway.datasets.judgments import JudgedQuery
from gateway.datasets.query_lists import ListedQuery, is_json_list, read_query_list
from gateway.datasets.spreadsheets import MissingColumns
from gateway.datasets.trec import is_qrels, read_qrels
from gateway.environment.errors import UsageError
from gateway.environment.terminal import quoted
from gateway.judging.labels import top_in
from gateway.judging.topics import Topic, item_key, keyed, merge_labels, pairs_of
from policies.errors import ConfigError
from policies.request.rank_request import RankRequest
from prompts.grading import TOP_GRADE

MIN_LABELS_FOR_SCALE = 30

Reader = Callable[[DataFile, Companions], list[JudgedQuery]]


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


@dataclass
class Inputs:
    read: Reader
    id_field: str | None
    topics: list[Topic] = field(default_factory=list)
    listed: list[ListedQuery] = field(default_factory=list)
    """Queries that came without candidates."""
    offered: list[Topic] = field(default_factory=list)
    """What `--candidates` has for such queries."""
    given: int = 0
    """How many of the topics a named file has."""
    stamped_top: float | None = None
    encoding: str = "utf-8"
    """Of the output, if a spreadsheet has saved it as something other than UTF-8."""
    _scales: list[tuple[DataFile, Counter[float]]] = field(default_factory=list)
    """Each file's foreign labels."""
    _stamped: Counter[float] = field(default_factory=Counter)
    """Those that an earlier run has taken in."""

    def load(self, files: Sequence[DataFile], companions: Companions, out: Path) -> None:
        """A named file's candidates replace the output's. Labels go by the file saved last."""
        found: list[tuple[float, dict[int, Topic]]] = []
        merged: dict[int, Topic] = {}

        def add(file_topics: list[Topic], saved_at: float) -> None:
            found.append((saved_at, by_key := keyed(file_topics, merged)))
            for key, topic in by_key.items():
                merged.setdefault(key, replace(topic, opinions={}))

        for file in files:
            if topics := self._judgments(file, companions):
                add(topics, _saved_at(file))
                self._scales.append((file, Counter(_foreign_labels(topics))))
            else:
                self.listed += read_query_list(file)
        self.given = len(merged)
        if companions.candidates and not found:
            self.offered = self._judgments(companions.candidates, NO_COMPANIONS)
            if not self.offered:
                advice = "give each query's results, with a row for each query and item"
                raise companions.candidates.error(f"the file has no query's candidates; {advice}")
        if earlier := self.read_output(out):
            add(earlier, out.stat().st_mtime)

        self.topics, conflicts = list(merged.values()), []
        for _, by_key in sorted(found, key=lambda one: -one[0]):
            for key, topic in by_key.items():
                conflicts += [(topic, item) for item in merge_labels(merged[key], topic)]
        for _, by_key in found:
            for key, topic in by_key.items():
                newest, merged[key].request = merged[key].request, topic.request
                if not _only_labels(newest, merged[key]):
                    merged[key].use_candidates(newest)
        if conflicts:
            topic, item = conflicts[0]
            warn(
                f"the files disagree on {len(conflicts):,} of the labels, such as that of "
                f"{quoted(item)} for {quoted(topic.request.query)}; the file saved last counts"
            )

    def read_output(self, out: Path) -> list[Topic]:
        """Raises for a file that holds anything else, which must not be overwritten."""
        if not (out.exists() and (content := out.read_bytes()).strip()):
            return []
        is_utf8 = content.decode(errors="replace").encode() == content
        file = DataFile(content, out, "utf-8" if is_utf8 else self.encoding)
        topics = self._topics(self.read(file, NO_COMPANIONS))
        if lost := _lost_by_rewriting(file):
            advice = "give it as a file of queries, and name another --out"
            raise file.error(f"writing the labels here would lose {lost}; {advice}")
        return topics

    def top_label(self, named: float | None) -> float:
        """The best label on the files' scale. New labels are put on that scale."""
        top = named or self.stamped_top or self._likely_top()
        for file, labels in () if named else self._scales:
            is_new = (labels - self._stamped).total() >= MIN_LABELS_FOR_SCALE
            if is_new and 0 < (best := max(labels)) < top:
                raise file.error(
                    f"its labels go from 0 to {best:g}, and the others to {top:g}; put them on "
                    f"one scale or, if they are, add --highest-label {top:g}"
                )
        for pair in pairs_of(self.topics):
            if (label := pair.opinions.written) and label.value > top:
                raise UsageError(
                    f"{quoted(str(pair.item.id))} has the label {label.value:g} for "
                    f"{quoted(pair.topic.request.query)}, on a scale from 0 to {top:g}; "
                    "correct it, or give the scale's --highest-label"
                )
        return top

    def _likely_top(self) -> float:
        labels = list(_foreign_labels(self.topics))
        best = max(labels, default=0)
        if best in (0, TOP_GRADE) or (best < TOP_GRADE and len(labels) < MIN_LABELS_FOR_SCALE):
            return TOP_GRADE
        advice = "if that is wrong, add --highest-label"
        warn(f"the labels go from 0 to {best:g}, so new ones will too; {advice}")
        return best

    def _judgments(self, file: DataFile, companions: Companions) -> list[Topic]:
        """Empty if the file is only a list of queries."""
        if is_json_list(file) or (not companions.topics and _only_starts_like_qrels(file)):
            return []
        try:
            judged = self.read(file, companions)
        except MissingColumns:
            return []
        # Beside a query, one id with no label is the query's own.
        is_list = all(len(one.labels) <= 1 and not one.ideal_labels for one in judged)
        has_text = any("title" in item.fields for one in judged for item in one.request.candidates)
        return [] if is_list and not (has_text or is_json(file)) else self._topics(judged)

    def _topics(self, judged: list[JudgedQuery]) -> list[Topic]:
        topics = [Topic.of(one, self.id_field) for one in judged]
        stamps = (stamp for query in judged for stamp in query.stamps)
        if top := next(filter(None, map(top_in, stamps)), None):
            self.stamped_top = top
            self._stamped |= Counter(_foreign_labels(topics))
        return topics


def _foreign_labels(topics: Sequence[Topic]) -> Iterator[float]:
    """Those that tell a file's scale. A person's may be from `judge`'s sheet or the console."""
    for topic in topics:
        yield from topic.unretrieved
        written = filter(None, (one.written for one in topic.opinions.values()))
        yield from (label.value for label in written if label.source != "person")


def _lost_by_rewriting(file: DataFile) -> str | None:
    if file.is_workbook:
        sheets = file.worksheets(hidden=True)
        filled = [title for title, rows in sheets.items() if "".join(rows).strip(',"\r\n')]
        return f"all but one of its worksheets ({', '.join(filled)})" if filled[1:] else None
    is_export = is_json(file) and any("candidates" not in one for _, one in json_objects(file))
    return "its layout, which is another tool's" if is_export else None


def _only_labels(newer: RankRequest, topic: Topic) -> bool:
    """Whether it is only the part of the topic that people labelled, as the console exports."""
    keys = set(map(item_key, newer.candidates))
    opinions = map(topic.about, newer.candidates)
    return keys < set(map(item_key, topic.request.candidates)) and all(
        one.written or "console" in one.grades for one in opinions
    )


def _only_starts_like_qrels(file: DataFile) -> bool:
    """As a list does whose first query is "iphone 12 pro 256"."""
    try:
        return is_qrels(file) and not read_qrels(file)
    except ConfigError:
        return True


def _saved_at(file: DataFile) -> float:
    return file.path.stat().st_mtime if file.path else 0.0
