"""Puts a server's scores on 0 to 1, whether they are probabilities or logits."""

import math
from typing import Literal

import structlog

from providers.base import sigmoid
from providers.http.replies import soft_clamp

log = structlog.get_logger()

ScoreKind = Literal["auto", "probabilities", "logits"]

# Probabilities and cosines lie within 1 of zero, give or take rounding.
MAX_BOUNDED_SCORE = 1.01
MAX_EXACT_LOGIT = 15


class Scale:
    """Under `auto`, takes scores for logits from the first one that lies outside -1 to 1."""

    def __init__(self, kind: ScoreKind, host: str) -> None:
        self._kind = kind
        self._host = host
        self.revision = ""
        """Changes with the scale, which discards the scores that were cached on the old one."""

    def relevance(self, scores: list[float]) -> list[float]:
        if self._kind == "auto" and max(map(abs, scores)) > MAX_BOUNDED_SCORE:
            self._kind = self.revision = "logits"
            log.info("the server gives logits; set `scores: logits`", host=self._host)
        return from_logits(scores) if self._kind == "logits" else soft_clamp(scores)


def from_logits(logits: list[float]) -> list[float]:
    """The sigmoid, with long tails, so that scores in the thousands do not round to 0 or 1."""
    return [
        1 / (1 + math.exp(-logit)) if abs(logit) <= MAX_EXACT_LOGIT else _in_tail(logit)
        for logit in logits
    ]


def _in_tail(logit: float) -> float:
    gap = sigmoid(-MAX_EXACT_LOGIT) / (1 + math.log1p(abs(logit) - MAX_EXACT_LOGIT))
    return 1 - gap if logit > 0 else gap
