"""What each judge has said of one result, and whose word counts."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from gateway.datasets.labels import TRUST, LabelSource
from prompts.grading import TOP_GRADE

GRADERS: dict[str, LabelSource] = {"console": "person", "model": "model", "clicks": "clicks"}
"""Those that give grades, from 0 to `TOP_GRADE`, and the source of their labels."""
DIGEST_LENGTH = 16

_PART = re.compile(rf"\b({'|'.join(GRADERS)})=([0-{TOP_GRADE}])\b")
_TOP = re.compile(r"\btop=(\d+(?:\.\d+)?)")
_PROMPT = re.compile(r"\bprompt=(\w+)")


class Label(NamedTuple):
    value: float
    source: LabelSource | None


def on_scale(grade: int, top: float) -> float:
    return round(grade * top / TOP_GRADE, 2)


def top_in(stamp: str) -> float | None:
    return float(found[1]) if (found := _TOP.search(stamp)) else None


@dataclass
class Opinions:
    written: Label | None = None
    """A file's label that `judge` did not put there. It is never changed."""
    grades: dict[str, int] = field(default_factory=dict)
    """By grader."""
    prompt: str = ""
    """The start of the digest of what the model was asked."""

    def label(self, top: float) -> Label | None:
        """The one that counts, on a scale from 0 to `top`."""
        graded = (Label(on_scale(grade, top), GRADERS[by]) for by, grade in self.grades.items())
        labels = [*filter(None, [self.written]), *graded]
        return max(labels, key=lambda one: TRUST[one.source], default=None)

    def forget_model(self) -> None:
        self.grades.pop("model", None)
        self.prompt = ""

    def stamp(self, top: float) -> str:
        """Its grades and the scale, for beside the label, so that the file is enough to go on."""
        # Beside a file's label from the same source, a grade would make it read as a correction.
        own = self.written and self.written.source
        parts = [f"{by}={grade}" for by, grade in sorted(self.grades.items()) if GRADERS[by] != own]
        parts += [f"prompt={self.prompt}"] * bool(self.prompt and own != "model")
        return " ".join([*parts, f"top={top:g}"]) if parts or self.written else ""

    @classmethod
    def read(cls, label: Label | None, stamp: str) -> Self:
        """A label that is not what the stamp would give has been corrected by a person."""
        grades = {by: int(grade) for by, grade in _PART.findall(stamp)}
        found = cls(None, grades, prompt[1] if (prompt := _PROMPT.search(stamp)) else "")
        if label and label != (own := found.label(top_in(stamp) or TOP_GRADE)):
            corrected = own and label.source == own.source
            found.written = Label(label.value, "person") if corrected else label
        return found
