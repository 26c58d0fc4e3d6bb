"""Examples from judged queries, run through the stages that come before the model."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from gateway.evaluation.judgments import JudgedQuery
from gateway.evaluation.trials import Allowance, fault_of
from gateway.ranking.run import Occasion, run_pipeline
from gateway.tenants.tenant import Tenant
from gateway.terminal import with_progress
from gateway.training.ltr.examples import Example, Outcome
from policies.clicks import NoClicks
from policies.context import Report
from policies.errors import BadRequest
from policies.ranking import without
from policies.stages.ltr import scene_before_model


def shuffled(query: JudgedQuery) -> JudgedQuery:
    """For a file in order of label, which would otherwise break ties and choose who is scored."""
    items = random.Random(query.line).sample(query.request.candidates, len(query.labels))
    candidates = [msgspec.structs.replace(item, index=at) for at, item in enumerate(items)]
    request = query.request.model_copy(update={"candidates": candidates})
    return replace(query, request=request, labels=query.labels_of(items))


async def judged_examples(
    tenant: Tenant,
    pipeline: str,
    queries: Sequence[JudgedQuery],
    allowance: Allowance,
    left_out: Counter[str],
) -> list[Example]:
    """`left_out` counts the others, by the reason."""
    # Judgments are often made from clicks, and today's clicks would then give them away.
    tenant = replace(tenant, services=replace(tenant.services, clicks=NoClicks()))
    examples = []
    for query in with_progress(queries, "Scoring"):
        report = Report()
        try:
            run = await run_pipeline(tenant, query.request, pipeline, Occasion(), report)
        except BadRequest as error:
            left_out[str(error)] += 1
            continue
        finally:
            allowance.charge(report.cost_usd)
        scene = scene_before_model(tenant.policy.pipelines[pipeline].stages, run.context)
        if scene is None or report.degraded:
            left_out[fault_of(report) or "it has no candidates to rank"] += 1
            continue
        below = without(run.context.trail[-1][0], scene.items)
        outcome = Outcome(query.labels_of(scene.items), query.ideal_labels, query.labels_of(below))
        examples.append(Example(scene, range(len(scene.items)), outcome))
    return examples
