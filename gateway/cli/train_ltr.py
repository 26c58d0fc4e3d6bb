"""`rerank-gateway train ltr`."""

import json
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import msgspec

from gateway.cli.judgment_options import DEFAULT_JUDGMENTS, JudgmentOptions
from gateway.cli.offline import DEFAULT_TENANT, TenantOptions
from gateway.cli.options import AsJson, MaxCost, Yes
from gateway.cli.output.files import check_output, replace_file
from gateway.datasets.judgments import JudgedQuery
from gateway.datasets.sheet_fields import field_names
from gateway.environment.errors import UsageError
from gateway.environment.extras import require
from gateway.environment.terminal import print_table, quoted
from gateway.evaluation.cost import CostCap
from gateway.evaluation.significance import PairedTest
from gateway.training.ltr.discovery import FieldChoice, flatten
from gateway.training.ltr.leakage import leaking_fields
from gateway.training.ltr.neural import Loss
from gateway.training.ltr.trainer import Trainer
from policies.config.model_files import models_unread
from policies.config.references import unknown
from policies.policy import DEFAULT

FEATURES_SHOWN = 12
VERDICTS = {
    "better": "The model is better than the pipeline without it",
    "worse": "No gain: the model is worse than the pipeline without it",
    "undecided": "No gain was shown: the model is not clearly better than the pipeline without it",
}


def command(
    file: Path | None = None,
    /,
    *,
    out: Path,
    pipeline: str = DEFAULT,
    ranker: Literal["lambdamart", "neural"] = "lambdamart",
    loss: Loss | None = None,
    embedder: str | None = None,
    field: list[str] | None = None,
    exclude_field: list[str] | None = None,
    force: bool = False,
    judgments: JudgmentOptions = DEFAULT_JUDGMENTS,
    options: TenantOptions = DEFAULT_TENANT,
    max_cost: MaxCost = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Train a ranking model for the ltr stage, and measure it on queries that it has not seen.

    Parameters
    ----------
    file
        Judgments, as for eval. Default: learn from the clicks on captured requests
        and imported searches.
    out
        The model file to write.
    pipeline
        The model reads the scores of this pipeline's earlier stages.
    loss
        For the neural ranker. Default: pairwise.
    embedder
        The provider of the neural ranker's vectors. Default: embedding.
    field
        Let the model read only this field of the items; repeat it for more. Default: all but
        those that give the labels away.
    exclude_field
        Keep a field from the model; repeat it for more.
    force
        Replace an existing model file even with a model that showed no gain.
    """
    if ranker == "neural":
        embedder = embedder or "embedding"
    elif loss or embedder:
        raise UsageError("--loss and --embedder are for the neural ranker; add --ranker neural")
    else:
        require("lightgbm", extra="train", purpose="LambdaMART")
    with models_unread("ltr"):
        tenant = options.load()
    tenant.check_pipelines(pipeline)
    check_output(out, file, *judgments.paths)

    queries = judgments.read(file, tenant) if file else []
    only, excluded = (_field_names(names or [], queries) for names in (field, exclude_field))
    leaks = {} if only else leaking_fields(queries)
    trainer = Trainer(
        tenant, pipeline, embedder, loss or "pairwise", FieldChoice(only, [*excluded, *leaks])
    )
    cost_cap = CostCap(max_cost, yes)
    model = trainer.from_judgments(queries, cost_cap) if file else trainer.from_clicks(cost_cap)
    model.about.setdefault("fields_left_out", leaks)

    # A server may be following this file, so only a model that is fit to serve replaces it.
    written = force or not out.exists() or model.about["verdict"] == "better"
    if written:
        replace_file(out, msgspec.json.encode(model))
    if as_json:
        print(json.dumps(model.about | {"model": str(out), "written": written}, indent=2))
        return
    _show(model.about)
    if not written:
        print(f"{out} was left as it is; --force replaces it.")
    elif model.about["verdict"] == "better":
        after = f' after "{model.about["after"][-1]}"' if model.about["after"] else ""
        print(f"Wrote {out}. Use it{after} as {{type: ltr, model: PATH_FROM_THE_POLICY_FILE}}.")
    else:
        print(f"Wrote {out}, but do not serve it on this evidence.")


def _field_names(asked: list[str], queries: list[JudgedQuery]) -> list[str]:
    """Spell the fields as the items do, which for a table may differ from its headings."""
    if not (asked and queries):
        return asked
    items = [item for query in queries for item in query.request.candidates]
    known = {name for item in items for name in (*item.fields, *dict(flatten(item.fields)))}
    names = list(field_names([name or "_" for name in asked], known).values())
    for name in names:
        if name not in known:
            raise UsageError(unknown("field", name, sorted(known)))
    return names


def _show(about: dict[str, Any]) -> None:
    tested = about["held_out"]
    print(
        f"Trained on {about['source']} for {about['searches']:,} searches "
        f"and {about['queries']:,} different queries."
    )
    for reason, count in islice(about["left_out"].items(), 5):
        print(f"Left out {count:,}: {reason}")
    for name, reason in about["fields_left_out"].items():
        print(f"Left out the field {quoted(name)}: {reason}. --field chooses the fields.")
    print()
    sides = {"without the model": tested["before"], f"with {about['ranker']}": tested["after"]}
    print_table(
        [f"{tested['queries']:,} held-out queries", *tested["before"]],
        ([name, *(f"{value:.4f}" for value in side.values())] for name, side in sides.items()),
    )
    shares = islice(about["importance"].items(), FEATURES_SHOWN)
    print_table(["Feature", "Importance"], ([name, f"{share:.1%}"] for name, share in shares))
    print(f"{VERDICTS[about['verdict']]}:\n  {PairedTest(**tested['gain'])}")
