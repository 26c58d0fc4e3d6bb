"""`rerank-gateway train reranker`."""

import json
import os
import random
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

from gateway.cli.judgment_options import DEFAULT_JUDGMENTS, JudgmentOptions
from gateway.cli.offline import DEFAULT_TENANT, TenantOptions
from gateway.cli.options import AsJson, MaxCost, Yes
from gateway.cli.output.reranker import print_training
from gateway.environment.errors import UsageError
from gateway.environment.extras import require
from gateway.evaluation.cost import CostCap
from gateway.training.reranker.folder import check_replaceable, draft_beside, publish
from gateway.training.reranker.from_log import captured_searches
from gateway.training.reranker.searches import from_judgments
from gateway.training.reranker.trainer import Trainer
from policies.policy import DEFAULT

Count = Annotated[int | None, Parameter(validator=Number(gte=1))]


def command(
    file: Path | None = None,
    /,
    *,
    out: Path,
    base: str | None = None,
    teacher: str | None = None,
    from_clicks: bool = False,
    pipeline: str = DEFAULT,
    sample: Count = None,
    epochs: Count = None,
    force: bool = False,
    judgments: JudgmentOptions = DEFAULT_JUDGMENTS,
    options: TenantOptions = DEFAULT_TENANT,
    max_cost: MaxCost = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Fine-tune a cross-encoder, and grade it in int8 on queries that it has not seen.

    Parameters
    ----------
    file
        Judgments, as for eval. With --teacher they need no labels. Default: captured requests.
    out
        The model folder to write, for a local provider's `model`.
    base
        The model to start from: a name on the Hugging Face hub, a folder or a local provider.
        Default: the one that `local` uses for the searches' language.
    teacher
        Learn from this provider's scores, as well as from any labels. Check first that a
        vendor's terms allow it.
    from_clicks
        Learn from the clicks on captured requests.
    pipeline
        The model reads the fields of this pipeline's first score stage.
    sample
        Use only this many searches, chosen at random.
    epochs
        Passes over the data. Default: 2, or 1 for more than 10,000 pairs.
    force
        Write the folder even if the model showed no gain.
    """
    if file and from_clicks:
        raise UsageError("--from-clicks reads the log; leave out either it or the judgments file")
    if not (file or from_clicks or teacher):
        raise UsageError("Name a judgments file, or add --from-clicks or --teacher PROVIDER.")
    require("sentence_transformers", extra="finetune", purpose="Training a reranker")
    # PyTorch's threads would spin while they wait, which makes a busy machine many times slower.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    tenant = options.load()
    tenant.check_pipelines(pipeline)
    check_replaceable(out)
    trainer = Trainer(tenant, pipeline, CostCap(max_cost, yes), base, teacher, epochs)

    if file:
        searches = from_judgments(judgments.read(file, tenant, needs_labels=not teacher))
        advice = "add more queries" if teacher else "judge more queries"
    else:
        read = partial(
            captured_searches, tenant=tenant.name, clicks=from_clicks, only_clicked=not teacher
        )
        searches = tenant.database().read_sync(read)
        advice = "serve with `log: {capture: 0.1}`" + " and send POST /v1/feedback" * from_clicks
    if sample and sample < len(searches):
        searches = random.Random(0).sample(searches, sample)
    source = "clicks" if from_clicks else "judgments" if any(s.labels for s in searches) else None

    with draft_beside(out) as draft:
        report, queries = trainer.train(searches, advice, draft)
        report = {"labels": source, **report}
        if written := force or report["verdict"] == "better":
            publish(draft, out, report, queries)
    if as_json:
        print(json.dumps(report | {"model": str(out), "written": written}, indent=2))
    else:
        print_training(report, out, tenant.name, written=written)
