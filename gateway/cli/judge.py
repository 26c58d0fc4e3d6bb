"""`rerank-gateway judge`."""

import asyncio
import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter
from cyclopts.validators import Number

from gateway.cli.aggregates import fill_aggregates
from gateway.cli.judgment_options import DEFAULT_JUDGMENTS, JudgmentOptions
from gateway.cli.offline import DEFAULT_TENANT, TenantOptions
from gateway.cli.options import AsJson, MaxCost, Yes
from gateway.cli.output.files import check_output
from gateway.cli.output.judging import show_judging
from gateway.cli.output.label_file import LabelFile
from gateway.datasets.files import DataFile
from gateway.datasets.judgment_files import Companions
from gateway.datasets.judgments import JudgedQuery, read_judgments
from gateway.environment.errors import UsageError
from gateway.evaluation.cost import CostCap
from gateway.evaluation.offline import OfflineTenant
from gateway.judging.asking import INTERRUPTED
from gateway.judging.from_model import build_grader
from gateway.judging.inputs import Inputs
from gateway.judging.pooling import DEPTH
from gateway.judging.session import Session, Task
from gateway.judging.writing import JSON_LINES, SHEETS
from gateway.runtime import offline_gateway

Positive = Annotated[int, Parameter(validator=Number(gte=1))]


def command(
    *queries: Path,
    out: Path,
    provider: str | None = None,
    from_clicks: bool = False,
    sample: Annotated[int | None, Parameter(validator=Number(gte=1))] = None,
    seed: int = 0,
    pipeline: list[str] | None = None,
    depth: Annotated[Positive, Parameter(name=["--depth", "--k", "-k"])] = DEPTH,
    field: list[str] | None = None,
    guidelines: Path | None = None,
    overlap: Annotated[int, Parameter(validator=Number(gte=0))] = 0,
    refresh: bool = False,
    highest_label: Annotated[float | None, Parameter(validator=Number(gt=0))] = None,
    concurrency: Positive = 4,
    judgments: JudgmentOptions = DEFAULT_JUDGMENTS,
    options: TenantOptions = DEFAULT_TENANT,
    max_cost: MaxCost = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> int:
    """Label search results by an LLM, by clicks or by people, for eval, tune and train.

    Parameters
    ----------
    queries
        A list of queries, or a file with candidates as for eval, whose labels are kept.
    out
        The labels: .jsonl, or a sheet to fill in, .csv or .xlsx. What it already holds is kept.
    provider
        The LLM that grades, by its name in gateway.yaml.
    from_clicks
        Label from clicks, corrected for position, where there are enough.
    sample
        Draw this many queries from the log, across head, middle and tail.
    seed
        Draw another sample.
    pipeline
        Pool this pipeline's top results; repeat it for more. Default: all of the tenant's.
    depth
        How many results of input order, and of each pipeline, need a label.
    field
        Send the LLM this field; repeat it for more. Default: those of the first score stage.
    guidelines
        A text file that tells the LLM how your shop applies the grades.
    overlap
        Have the LLM also grade this many results that people labelled, to measure agreement.
    refresh
        Find the candidates again for the queries that already have them.
    highest_label
        The best label on your files' scale. Default: as their labels suggest, or 3.
    concurrency
        How many calls to the LLM may be under way at once.
    """
    tenant = options.load()
    tenant.check_pipelines(*pipeline or ())
    if not provider and (guidelines or overlap):
        raise UsageError("--guidelines and --overlap are for an LLM; add --provider")
    rules = "".join(DataFile.read(guidelines, judgments.encoding).lines()) if guidelines else ""
    if guidelines and not rules.strip():  # Every label would be asked for again, without them.
        raise UsageError(f"--guidelines: {guidelines} is empty")
    task = Task(
        list(dict.fromkeys(pipeline or tenant.policy.pipelines)),
        depth,
        sample or 0,
        seed,
        has_files=bool(queries),
        refresh=refresh,
        from_clicks=from_clicks,
        provider=provider or "",
        grader=build_grader(tenant, provider, rules) if provider else None,
        fields=field or (),
        overlap=overlap,
        concurrency=concurrency,
    )
    fields = [*task.fields, *sorted(tenant.fields_read())]
    _check_out(out, queries, judgments)
    inputs = _read_inputs(queries, out, judgments, tenant, fields)
    output = LabelFile(out, inputs, inputs.top_label(highest_label), fields)
    if sample or from_clicks:
        asyncio.run(_bring_up_to_date(tenant))

    async def run() -> dict[str, Any]:
        config = replace(tenant.config, policies={tenant.name: tenant.policy})
        async with offline_gateway(config, tenant.data) as (gateway, running):
            session = Session(gateway, running, task, inputs, CostCap(max_cost, yes))
            await session.run(output.save)
            return session.summary(output.top) | {"written": str(out)}

    summary = asyncio.run(run())
    if as_json:
        print(json.dumps(summary, indent=2))
    else:
        show_judging(summary, by_people=not (provider or from_clicks))
    if summary["stopped"] == INTERRUPTED:
        return 130
    return int(bool(summary["stopped"] or (summary["failures"] and not summary["graded"])))


def _check_out(out: Path, queries: tuple[Path, ...], judgments: JudgmentOptions) -> None:
    if (
        judgments.lowest_label
    ):  # The output counts from 0, so each run would lower its labels again.
        check_output(out, *queries)
    for source in (judgments.topics, judgments.run, judgments.candidates):
        check_output(out, source)
    if out.suffix.lower() not in (*JSON_LINES, *SHEETS):
        raise UsageError(f"--out: end {out.name} in .jsonl or, for a sheet, in .csv or .xlsx")


def _read_inputs(
    paths: tuple[Path, ...],
    out: Path,
    options: JudgmentOptions,
    tenant: OfflineTenant,
    fields: list[str],
) -> Inputs:
    dates = {name for stage in tenant.policy.all_stages() for name in stage.date_fields()}

    def read(file: DataFile, companions: Companions) -> list[JudgedQuery]:
        lowest = options.lowest_label if file.path in (*paths, out) else 0
        judged = read_judgments(
            file,
            fields,
            ordered=False,
            companions=companions,
            lowest_label=0 if lowest and file.path == out else lowest,
            dates=dates,
            needs_labels=False,
        )
        labelled = [one for one in judged if one.ideal_labels]
        is_foreign = file.path == out and labelled and not any(any(one.stamps) for one in judged)
        if is_foreign and (lowest := lowest or labelled[0].lowest_label):
            raise file.error(
                f"its labels start at {lowest:g}, and new ones would start at 0; "
                "give it as a file of queries, and name another --out"
            )
        return judged

    inputs = Inputs(read, tenant.policy.id_field, encoding=options.encoding)
    files = [DataFile.read(path, options.encoding) for path in paths]
    inputs.load(files, options.companions(), out)
    return inputs


async def _bring_up_to_date(tenant: OfflineTenant) -> None:
    database = tenant.database()
    try:
        await fill_aggregates(database)
    finally:
        await database.close()
