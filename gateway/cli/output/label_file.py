"""The file that `judge` writes."""

from collections.abc import Sequence
from pathlib import Path

from gateway.cli.output.files import replace_file
from gateway.judging.inputs import Inputs, warn
from gateway.judging.topics import Topic, keyed
from gateway.judging.writing import SHEETS, encode, field_columns


class LabelFile:
    def __init__(self, path: Path, inputs: Inputs, top: float, fields: Sequence[str]) -> None:
        self._path, self._inputs, self._fields, self.top = path, inputs, fields, top
        self._saved_at, self._is_first = self._changed_at(), True

    def save(self) -> None:
        suffix = self._path.suffix.lower()
        if self._changed_at() != self._saved_at:
            self._take_edits()
        topics = self._fit_for_a_sheet() if suffix in SHEETS else self._inputs.topics
        replace_file(self._path, encode(topics, suffix, self.top, self._fields))
        self._saved_at, self._is_first = self._changed_at(), False

    def _take_edits(self) -> None:
        """Keep the labels that someone has filled in since the run began."""
        own = dict(enumerate(self._inputs.topics))
        for key, edited in keyed(self._inputs.read_output(self._path), own).items():
            for item, opinions in edited.opinions.items():
                if opinions.written and key in own:
                    own[key].opinions.setdefault(item, opinions).written = opinions.written

    def _fit_for_a_sheet(self) -> list[Topic]:
        """A sheet cannot mark a query as private, and its rows cannot have a blank one."""
        every = self._inputs.topics
        topics = [one for one in every if one.query and not one.request.private]
        _, clashes = field_columns(topics, self._fields)
        lost = [f"the field {name}" for name in clashes if name != "id"]
        lost += ["private or blank queries"] * (len(topics) < len(every))
        lost += ["ideal_labels"] * any(one.unretrieved for one in topics)
        if lost and self._is_first:
            warn(f"a sheet leaves out {', '.join(lost)}; an --out in .jsonl keeps everything")
        return topics

    def _changed_at(self) -> int | None:
        return self._path.stat().st_mtime_ns if self._path.exists() else None
