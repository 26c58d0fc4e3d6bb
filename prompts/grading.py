"""The prompt that grades one result for one query, and the reading of its answer."""

import re
from pathlib import Path

from prompts.templates import neutralize

TOP_GRADE = 3
INSTRUCTIONS = Path(__file__).with_name("grading.txt").read_text("utf-8").strip()
SCHEMA = {
    "type": "object",
    "properties": {"label": {"type": "integer", "enum": list(range(TOP_GRADE + 1))}},
    "required": ["label"],
    "additionalProperties": False,
}
MAX_ANSWER_CHARS = 200

_GRADE = f"[0-{TOP_GRADE}](?:\\.0)?"
_ANSWER = re.compile(
    rf"""(?:\{{\s*["']?label["']?\s*:\s*["']?({_GRADE})["']?\s*\}}|({_GRADE}))""", re.IGNORECASE
)


def instructions(guidelines: str) -> str:
    """The system message. The guidelines are the shop's own, so they are trusted."""
    if not (own := "\n".join(line.rstrip() for line in guidelines.strip().splitlines())):
        return INSTRUCTIONS
    return f"{INSTRUCTIONS}\n\nThe shop's guidelines say how to apply the grades:\n{own}"


def render(query: str, document: str) -> str:
    return (
        f"<query>{neutralize(query)}</query>\n<document>{neutralize(document)}</document>\n\n"
        f'Give the grade, from 0 to {TOP_GRADE}, as JSON: {{"label": ...}}'
    )


def read_grade(text: str) -> int | None:
    """None unless the answer is a grade and nothing else, thinking and a code fence aside.

    A number is never picked out of prose, which may be a refusal or may quote the document.
    """
    answer = text.rpartition("</think>")[2].strip()
    if len(answer) > MAX_ANSWER_CHARS:
        return None
    found = _ANSWER.fullmatch(answer.strip("`").removeprefix("json").strip())
    return int((found[1] or found[2])[0]) if found else None
