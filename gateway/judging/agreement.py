"""How far a model, or clicks, agree with people on the results that both have labelled."""

from collections.abc import Iterable
from statistics import fmean
from typing import Any

from gateway.judging.topics import Pair
from prompts.grading import TOP_GRADE


def agreement(pairs: Iterable[Pair], top: float) -> dict[str, dict[str, Any]]:
    """By grader. A label with no source is taken to be a person's."""
    both: dict[str, list[tuple[int, int]]] = {"model": [], "clicks": []}
    for pair in pairs:
        label = pair.opinions.label(top)
        if label and label.source in ("person", None):
            for grader in both.keys() & pair.opinions.grades.keys():
                both[grader].append(
                    (round(label.value * TOP_GRADE / top), pair.opinions.grades[grader])
                )
    return {grader: _figures(grades) for grader, grades in both.items() if grades}


def _figures(grades: list[tuple[int, int]]) -> dict[str, Any]:
    return {
        "pairs": len(grades),
        "exact": fmean(person == other for person, other in grades),
        "within_one": fmean(abs(person - other) <= 1 for person, other in grades),
        "kappa": weighted_kappa(grades),
        "mean_difference": fmean(other - person for person, other in grades),
    }


def weighted_kappa(grades: list[tuple[int, int]]) -> float | None:
    """Cohen's kappa with quadratic weights. None if both only ever gave one and the same grade."""
    first, second = zip(*grades, strict=True)
    by_chance = fmean(a * a + b * b for a, b in grades) - 2 * fmean(first) * fmean(second)
    return 1 - fmean((a - b) ** 2 for a, b in grades) / by_chance if by_chance > 1e-12 else None
