"""Grades from a language model: what to ask it, and what it has answered before."""

import math
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gateway.environment.errors import UsageError
from gateway.evaluation.offline import OfflineTenant
from gateway.judging.labels import DIGEST_LENGTH
from gateway.judging.paid import PaidAnswers
from gateway.judging.topics import Pair, Topic, item_key, pairs_of
from policies.config.references import unknown
from policies.items.fields import TEXT_FIELDS, as_text, lookup, present_fields
from policies.items.ranking import Item
from policies.policy import DEFAULT, Policy
from prompts.grading import TOP_GRADE
from providers.base import Document, Job
from providers.llm.grader import Grader
from providers.llm.provider import LlmSettings

_SPACES = re.compile(r"[\s\x00-\x1f]+")  # A workbook cannot hold control characters.


class Question(NamedTuple):
    """One call. Several pairs share it if their queries and texts are the same."""

    digest: str
    job: Job
    pairs: list[Pair]

    def answer(self, grade: int) -> None:
        for pair in self.pairs:
            pair.opinions.grades["model"] = grade
            pair.opinions.prompt = self.digest[:DIGEST_LENGTH]


@dataclass
class Plan:
    questions: list[Question] = field(default_factory=list)
    outdated: int = 0
    """Labels that were given to another prompt, model or text."""
    private: int = 0
    textless: int = 0
    """With `private`, the pairs that need a label and cannot be sent."""


def build_grader(tenant: OfflineTenant, name: str, guidelines: str) -> Grader:
    usable = {key: one for key, one in tenant.providers().items() if isinstance(one, LlmSettings)}
    if name not in usable:
        settings = tenant.config.settings.providers.get(name)
        if settings and not isinstance(settings, LlmSettings):
            problem = f'"{name}" is of type {settings.type}, and grading needs type llm'
        elif settings:
            problem = f'"{name}" is disabled, or its `tenants` leave out "{tenant.name}"'
        elif usable:
            problem = unknown("provider", name, usable)
        else:
            problem = (
                f"gateway.yaml has no LLM; add `{name}: {{type: llm, model: …}}` under `providers`"
            )
        raise UsageError(f"--provider: {problem}")
    try:  # A hedge would pay twice for a label.
        return Grader(usable[name].model_copy(update={"hedge_after_ms": None}), guidelines)
    except ValueError as error:
        raise UsageError(f"{error}; shorten --guidelines, or raise context_tokens") from None


def usual_fields(policy: Policy) -> list[str]:
    """What the first `score` stage reads, so that adding a pipeline changes no prompt."""
    pipelines = [policy.pipelines[DEFAULT], *policy.pipelines.values()]
    scoring = (stage for one in pipelines for stage in one.stages if stage.relevance_provider())
    return list(next((stage.scored_fields() for stage in scoring), ()) or TEXT_FIELDS)


def fields_to_send(topics: Sequence[Topic], named: Sequence[str], policy: Policy) -> list[str]:
    items = [pair.item for pair in pairs_of(topics)]
    present = present_fields(items, list(dict.fromkeys(named)) or usual_fields(policy))
    if missing := [name for name in named if name not in present] or (
        [] if present else usual_fields(policy)
    ):
        there = list(dict.fromkeys(name[:40] for item in items[:200] for name in item.fields))[:20]
        raise UsageError(
            f"no candidate has the field {' or '.join(missing)}; "
            f"choose what the model reads with --field, from {', '.join(there) or 'none'}"
        )
    return present


def document_of(item: Item, fields: Sequence[str]) -> Document:
    """The item's text, in a form that a round trip through a sheet does not change."""
    values = ((name, lookup(item.fields, name)) for name in fields)
    texts = (
        (name, as_text(int(value) if isinstance(value, float) and value.is_integer() else value))
        for name, value in values
    )
    return tuple((name, _SPACES.sub(" ", text).strip()) for name, text in texts if text)


def forget_changed(topics: Sequence[Topic], fields: Sequence[str]) -> int:
    """With no model to ask, drop its grades of items whose text has changed, and count them."""
    changed = [
        pair
        for pair in pairs_of(topics)
        if (old := pair.topic.earlier.get(item_key(pair.item)))
        and document_of(old, fields) != document_of(pair.item, fields)
    ]
    for pair in changed:
        pair.opinions.forget_model()
    return len(changed)


async def plan_questions(
    topics: Sequence[Topic], grader: Grader, fields: Sequence[str], paid: PaidAnswers, overlap: int
) -> Plan:
    """Drop outdated grades, take those already paid for, and list what is still to be asked.

    `overlap` is how many of people's labels should have a model's grade beside them.
    """
    plan, questions = Plan(), dict[str, Question]()
    for pair in pairs_of(topics):
        opinions, request = pair.opinions, pair.topic.request
        document = document_of(pair.item, fields)
        job = Job(request.query, [document], math.inf, paid.tenant, background=True)
        digest = grader.digest(job)
        if "model" in opinions.grades and opinions.prompt != digest[:DIGEST_LENGTH]:
            opinions.forget_model()
            plan.outdated += 1
        if request.private or not (document and request.query.strip()):
            lacks = pair.pooled and not opinions.label(TOP_GRADE)
            plan.private += lacks and request.private
            plan.textless += lacks and not request.private
        else:
            questions.setdefault(digest, Question(digest, job, [])).pairs.append(pair)

    known, spare = await paid.find(questions.keys()), []
    for digest, question in questions.items():
        stamped = (pair.opinions.grades.get("model") for pair in question.pairs)
        grade = next((one for one in stamped if one is not None), known.get(digest))
        labels = [pair.opinions.label(TOP_GRADE) for pair in question.pairs]
        by_people = any(one and one.source in ("person", None) for one in labels)
        if grade is not None:
            question.answer(grade)
            overlap -= by_people
        elif any(pair.pooled and not one for pair, one in zip(question.pairs, labels, strict=True)):
            plan.questions.append(question)
        elif by_people:
            spare.append(question)
    plan.questions += random.Random(0).sample(spare, max(min(overlap, len(spare)), 0))
    # What failed before goes last, so that it cannot hold up the rest on every run.
    plan.questions.sort(key=lambda question: question.digest in known)
    return plan
