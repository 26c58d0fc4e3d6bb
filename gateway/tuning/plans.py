"""What the search varies, and how that becomes a pipeline in a policy."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from policies.config.references import Scope, raise_mistakes
from policies.pipeline import Pipeline
from providers.settings import ProviderSettings

Written = dict[str, Any]
"""A part of a policy, as its file has it."""

SHORTLIST = "shortlist"
SEARCHED_KEYS = ("providers", "fields", "max_tokens_per_doc", "depth")
SHARED_KEYS = ("identifier_fields", "expand")
"""The keys of a `score` stage that a shortlist before it needs too."""


class Text(NamedTuple):
    """What a provider reads of each item."""

    fields: tuple[str, ...] | None = None
    """None for the provider's default."""
    max_tokens: int | None = None


class Scoring(NamedTuple):
    """One `score` stage."""

    provider: str
    text: Text = Text()
    depth: int | None = None

    def __str__(self) -> str:
        fields, tokens = self.text
        details = {
            "+".join(fields or ()): fields,
            f"{tokens} tokens": tokens,
            f"top {self.depth}": self.depth,
        }
        listed = ", ".join(text for text, value in details.items() if value)
        return f"{self.provider} ({listed})" if listed else self.provider


@dataclass(frozen=True)
class Plan:
    """The stages that take the place of a pipeline's `score` stages."""

    main: Scoring | None = None
    shortlist: Scoring | None = None
    blend: tuple[str, float] | None = None
    """A signal, and its weight beside the main scores."""
    is_current: bool = False
    """True for the pipeline as it stands."""

    def __str__(self) -> str:
        if not self.main:
            return "as it is" if self.is_current else "no score stage"
        steps = " → ".join(map(str, filter(None, [self.shortlist, self.main])))
        return f"{steps}, blend {self.blend[1]:g} {self.blend[0]}" if self.blend else steps


CURRENT = Plan(is_current=True)


class BasePipeline:
    """The pipeline that is being tuned. A plan keeps its other stages, settings and fallbacks."""

    def __init__(
        self,
        written: Written,
        providers: Mapping[str, ProviderSettings],
        scope: Scope,
        longest_list: int = 0,
    ) -> None:
        """`longest_list` is the most candidates that a judged query has."""
        self._written, self._providers, self._scope = written, providers, scope
        self._stages: list[Written] = list(written.get("stages") or ())
        parsed = self.parse(CURRENT).stages
        scoring = [at for at, stage in enumerate(parsed) if stage.relevance_provider()]
        fusing = [at + 1 for at, stage in enumerate(self._stages) if stage["type"] == "fuse"]
        self._place = scoring[-1] if scoring else max(fusing, default=0)
        self._last = self._stages[self._place] if scoring else {}
        self._order = list(parsed[self._place].providers_used()) if scoring else []
        fields = tuple(parsed[self._place].scored_fields()) if scoring else ()
        self.text = Text(fields or None, self._last.get("max_tokens_per_doc"))
        """What its last `score` stage reads."""
        self._longest_list = longest_list
        self._depths = {
            parsed[at].relevance_provider(): self._stages[at].get("depth") for at in scoring
        }
        # An earlier `score` stage is a shortlist, and is searched anew, unless a stage reads it.
        read = {signal for stage in self._stages for signal in stage.get("weights", ())}
        has_model = any(stage.ltr_role == "model" for stage in parsed)
        unread = [at for at in scoring[:-1] if not (has_model or parsed[at].label in read)]
        self._replaced = {*unread, *scoring[-1:]}
        self._taken = {one.label for at, one in enumerate(parsed) if at not in self._replaced}

    def write(self, plan: Plan) -> Written:
        if plan.is_current:
            return self._written
        kept = [(at, stage) for at, stage in enumerate(self._stages) if at not in self._replaced]
        before = [stage for at, stage in kept if at < self._place]
        after = [stage for at, stage in kept if at >= self._place]
        return self._written | {"stages": [*before, *self._write_stages(plan), *after]}

    def parse(self, plan: Plan) -> Pipeline:
        """Raises `ValidationError` if the plan does not fit with the pipeline's other stages."""
        pipeline = Pipeline.model_validate(self.write(plan), context=self._scope)
        for at, stage in enumerate(pipeline.stages):
            raise_mistakes(stage.provider_mistakes(pipeline.stages[:at], self._providers))
        return pipeline

    def may_call_remote(self, first: str) -> bool:
        """Whether a stage with this first provider has a remote one among its fallbacks."""
        return any(self._providers[name].remote for name in self._with_fallbacks(first))

    def _write_stages(self, plan: Plan) -> list[Written]:
        if not plan.main:
            return []
        own = {key: value for key, value in self._last.items() if key not in SEARCHED_KEYS}
        stages, shortlist = [self._score(plan.main, own)], self._free_name(SHORTLIST)
        if plan.shortlist:
            shared = {key: own[key] for key in SHARED_KEYS if key in own}
            stages.insert(0, self._score(plan.shortlist, {"name": shortlist, **shared}))
        if plan.blend:
            signal, weight = plan.blend
            weights = {
                own.get("name") or "score": round(1 - abs(weight), 2),
                shortlist if signal == SHORTLIST else signal: weight,
            }
            named = {"name": self._free_name("blend")} if "blend" in self._taken else {}
            stages.append({"type": "blend", **named, "weights": weights})
        return stages

    def _score(self, scoring: Scoring, own: Written) -> Written:
        fields, tokens = scoring.text
        depth = scoring.depth or self._full_depth(scoring.provider)
        values = self._with_fallbacks(scoring.provider), fields and [*fields], tokens, depth
        searched = {key: value for key, value in zip(SEARCHED_KEYS, values, strict=True) if value}
        return {"type": "score", **own, **searched}

    def _full_depth(self, provider: str) -> int | None:
        """Live lists may be far longer than the judged ones, so a limit rises only to those."""
        usual = None if self._providers[provider].type == "lexical" else self._last.get("depth")
        depth = self._depths.get(provider, usual)
        return max(int(depth), self._longest_list) if depth else None

    def _with_fallbacks(self, first: str) -> list[str]:
        """Keep the pipeline's fallbacks, except that a local provider gets no new remote one."""
        settings = self._providers[first]
        if first in self._order:
            return self._order[self._order.index(first) :]
        if settings.type == "lexical":  # It cannot fail.
            return [first]
        rest = (name for name in self._order if settings.remote or not self._providers[name].remote)
        return [first, *rest]

    def _free_name(self, wanted: str) -> str:
        while wanted in self._taken or wanted == self._last.get("name"):
            wanted = f"tuned_{wanted}"
        return wanted
