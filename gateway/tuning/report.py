"""What `tune` found, as `--json` prints it."""

import math
from typing import Any

from gateway.tuning.choice import frontier
from gateway.tuning.plans import CURRENT
from gateway.tuning.trials import TUNED, Trial
from gateway.tuning.tuner import CURRENT_NAME, Tuner

MIN_STEP = 0.002
"""The frontier leaves out a plan that gains less than this over a faster one."""


def summarise(tuner: Tuner) -> dict[str, Any]:
    goal = tuner.goal
    shown = frontier(tuner.trials, MIN_STEP)
    shown += [
        one for one in tuner.trials if one.plan in (CURRENT, tuner.winner) and one not in shown
    ]
    shown.sort(key=lambda trial: trial.p95_ms)
    return {
        "k": goal.k,
        "pipeline": goal.pipeline,
        "max_latency_ms": goal.limits.latency_ms,
        "max_cost_per_1k_usd": _known(goal.limits.cost_per_1k),
        "search_queries": len(tuner.searched),
        "held_out_queries": len(tuner.held_out),
        "plans_tried": tuner.tried,
        "pairs_scored": dict(tuner.pairs),
        "spent_usd": round(tuner.cost_cap.spent, 9),
        "frontier": [_point(trial, tuner) for trial in shown],
        "timed": [
            {
                "plan": str(plan),
                "queries": len(finalist.results),
                "p95_ms": finalist.p95_ms,
                "cost_per_1k_usd": _known(finalist.cost_per_1k),
                "degraded": sum(bool(result.fault) for result in finalist.results),
                "fits": tuner.fits(plan),
            }
            for plan, finalist in tuner.finalists.items()
        ],
        "notes": tuner.notes,
        **_outcome(tuner),
    }


def _outcome(tuner: Tuner) -> dict[str, Any]:
    if not (tuner.winner and tuner.comparison):
        return dict.fromkeys(("winner", "tuned", "verdict", "held_out"))
    return {
        "winner": str(tuner.winner),
        "tuned": tuner.base.write(tuner.winner),
        "verdict": tuner.comparison.verdict(TUNED, CURRENT_NAME),
        "held_out": tuner.comparison.summary(),
    }


def _point(trial: Trial, tuner: Tuner) -> dict[str, Any]:
    return {
        "plan": str(trial.plan),
        "ndcg": trial.mean,
        "p95_ms": trial.p95_ms,
        "cost_per_1k_usd": _known(trial.cost_per_1k),
        "fits": tuner.goal.limits.allow(trial.p95_ms, trial.cost_per_1k),
        "current": trial.plan.is_current,
        "chosen": trial.plan == tuner.winner,
    }


def _known(cost: float) -> float | None:
    return cost if math.isfinite(cost) else None
