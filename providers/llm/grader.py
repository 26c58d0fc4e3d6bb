"""A language model that grades one document in each call, so that none can sway another's grade."""

from collections.abc import Sequence
from typing import Any, ClassVar

import msgspec
from xxhash import xxh3_128_hexdigest

from prompts import grading
from providers.base import Job, Scores, as_texts
from providers.billing.pricing import Usage
from providers.llm.chat import UnusableAnswer
from providers.llm.provider import MAX_QUERY_TOKENS, Llm, LlmSettings, Prompt
from providers.text import tokens

MAX_DOCUMENT_TOKENS = 1000
MIN_DOCUMENT_TOKENS = 100
FRAME_TOKENS = 50
ANSWER_TOKENS = 8
_MODEL_KEYS = {"model", "temperature", "reasoning_effort", "extra_body"}


class Grader(Llm):
    """Its job has one document, whose score is its grade as a share of the top grade."""

    schema: ClassVar[dict[str, Any]] = {"name": "grade", "schema": grading.SCHEMA}

    def __init__(self, settings: LlmSettings, guidelines: str) -> None:
        """Raises ValueError if the guidelines do not fit the model's window."""
        super().__init__(settings)
        self.instructions = self.revision = grading.instructions(guidelines)
        self._room -= tokens.estimate_tokens(self.instructions) + FRAME_TOKENS
        if self._room < 2 * MIN_DOCUMENT_TOKENS:
            raise ValueError("the prompt leaves the item no room in the model's window")
        self._model = settings.model_dump(include=_MODEL_KEYS, exclude_defaults=True)

    def digest(self, job: Job) -> str:
        """Of all that decides the grade: the model, its options and the whole prompt."""
        asked = self._model, self.instructions, self._prompt(job).text
        return xxh3_128_hexdigest(msgspec.json.encode(asked, order="sorted"))

    async def score(self, job: Job) -> Scores:
        text, usage = await self._complete(job)
        if (grade := grading.read_grade(text)) is None:
            raise UnusableAnswer("the answer is not a grade", billed=True, usage=usage)
        return Scores([grade / grading.TOP_GRADE], usage)

    def split(self, job: Job) -> list[Sequence[int]]:
        return [range(1)]

    def likely_usage(self, job: Job) -> Usage:
        return Usage(1, self._prompt_bytes(job) // tokens.BYTES_PER_TOKEN, ANSWER_TOKENS)

    def _prompt(self, job: Job) -> Prompt:
        query = tokens.cut(job.query, min(MAX_QUERY_TOKENS, self._room // 4))
        limit = min(MAX_DOCUMENT_TOKENS, self._room - tokens.estimate_tokens(query))
        [text] = as_texts(job.documents, tokens.overflow_length(limit), " | ")
        return Prompt(grading.render(query, tokens.cut(text, limit)), frozenset(), ())
