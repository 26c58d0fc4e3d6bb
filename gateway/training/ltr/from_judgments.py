"""Examples from judged queries, run through the stages that come before the model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from gateway.datasets.judgments import JudgedQuery
from gateway.environment.terminal import with_progress
from gateway.evaluation.cost import CostCap
from gateway.evaluation.runner import describe_fault
from gateway.training.ltr.examples import Example, Outcome
from policies.errors import BadRequest
from policies.items.ranking import without
from policies.ranker import RankCall, Tenant, run_pipeline
from policies.run.click_stats import NoClicks
from policies.run.state import RunState


async def judged_examples(
    tenant: Tenant,
    pipeline: str,
    queries: Sequence[JudgedQuery],
    cost_cap: CostCap,
    left_out: Counter[str],
) -> list[Example]:
    """Make an example of each usable query. `left_out` counts the others, by reason."""
    # Judgments are often made from clicks, and today's clicks would then give them away.
    tenant = replace(tenant, services=replace(tenant.services, clicks=NoClicks()))
    # A file that labels nothing irrelevant says so by its blanks. In any other they are unknown.
    blank_is_zero = all(all(query.ideal_labels) for query in queries)
    examples = []
    for query in with_progress(queries, "Scoring"):
        state = RunState()
        try:
            run = await run_pipeline(RankCall(tenant, query.request), pipeline, state)
        except BadRequest as error:
            left_out[str(error)] += 1
            continue
        finally:
            cost_cap.charge(state.cost_usd)
        inputs = await tenant.policy.pipelines[pipeline].ltr_inputs(run.context)
        if inputs is None or state.degraded:
            left_out[describe_fault(state) or "it has no candidates to rank"] += 1
            continue
        below = without(run.state.history[-1][0], inputs.items)
        rows = [
            at for at, item in enumerate(inputs.items) if query.judged[item.index] or blank_is_zero
        ]
        if not rows:
            left_out["none of the candidates that the model would rank has a label"] += 1
            continue
        gains = query.labels_for([inputs.items[at] for at in rows])
        outcome = Outcome(gains, query.ideal_labels, query.labels_for(below))
        examples.append(Example(inputs, rows, outcome))
    return examples
