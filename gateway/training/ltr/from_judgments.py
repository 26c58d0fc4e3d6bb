"""Examples from judged queries, run through the stages that come before the model."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import msgspec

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


def shuffle_candidates(query: JudgedQuery) -> JudgedQuery:
    """Shuffle a query listed by label, as that order would break ties and choose who is scored."""
    items = random.Random(query.line).sample(query.request.candidates, len(query.labels))
    candidates = [msgspec.structs.replace(item, index=at) for at, item in enumerate(items)]
    request = query.request.model_copy(update={"candidates": candidates})
    return replace(query, request=request, labels=query.labels_for(items))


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
        inputs = tenant.policy.pipelines[pipeline].ltr_inputs(run.context)
        if inputs is None or state.degraded:
            left_out[describe_fault(state) or "it has no candidates to rank"] += 1
            continue
        below = without(run.state.history[-1][0], inputs.items)
        outcome = Outcome(
            query.labels_for(inputs.items), query.ideal_labels, query.labels_for(below)
        )
        examples.append(Example(inputs, range(len(inputs.items)), outcome))
    return examples
