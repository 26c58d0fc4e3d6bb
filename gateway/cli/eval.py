"""`rerank-gateway eval`."""

import asyncio
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

from gateway.cli.offline import config_of_one
from gateway.cli.options import (
    DEFAULT_DATA,
    AsJson,
    ConfigFolder,
    DataFolder,
    MaxCost,
    TenantName,
    Yes,
)
from gateway.cli.output.evaluation import show
from gateway.cli.output.files import check_output
from gateway.datasets.judgments import read_judgments
from gateway.environment.errors import UsageError
from gateway.evaluation.comparison import Comparison
from gateway.evaluation.cost import agree_to, forecast
from gateway.evaluation.expansions import grade_expansions, show_grades
from gateway.evaluation.exports import write_by_query, write_runs
from gateway.evaluation.runner import CostCap, QueryResult, check_pipelines, run_queries
from gateway.runtime import offline_gateway
from policies.policy import DEFAULT, Policy
from policies.run.context import RunOptions


def command(
    file: Path,
    /,
    *,
    pipeline: list[str] | None = None,
    expansions: bool = False,
    config: ConfigFolder = None,
    tenant: TenantName = None,
    k: Annotated[int, Parameter(name=["--k", "-k"], validator=Number(gte=1))] = 10,
    relevant_from: Annotated[float | None, Parameter(validator=Number(gt=0))] = None,
    fail_under: Annotated[float | None, Parameter(validator=Number(gte=0, lte=1))] = None,
    runs: Path | None = None,
    by_query: Path | None = None,
    max_cost: MaxCost = None,
    yes: Yes = False,
    data: DataFolder = DEFAULT_DATA,
    as_json: AsJson = False,
) -> int:
    """Compare pipelines on judged queries: relevance, latency and cost.

    Parameters
    ----------
    file
        Judgments: JSON Lines, or CSV or TSV with a row for each query and item.
    pipeline
        Repeat it to compare several; the first is the one to beat. Default: default.
    expansions
        Grade the tenant's query expansions instead. The file has query, expansion and label.
    k
        How many results count.
    relevant_from
        The least label that precision, recall and MRR count. Default: any above 0.
    fail_under
        Exit with 1 if a pipeline's nDCG is below this, or if any query was degraded.
    runs
        Write TREC run files and their qrels into this folder.
    by_query
        Write every query's figures to this CSV file.
    """
    loaded, tenant = config_of_one(config, tenant)
    if expansions:
        if pipeline or runs or by_query or relevant_from:
            raise UsageError(
                "--expansions takes no --pipeline, --runs, --by-query or --relevant-from"
            )
        return _grade(file, loaded.policies[tenant], k, fail_under, as_json)
    names = list(dict.fromkeys(pipeline or [DEFAULT]))
    check_pipelines(loaded.policies[tenant], names)
    queries = read_judgments(file, loaded.policies[tenant].fields_read())
    if runs:
        runs.mkdir(parents=True, exist_ok=True)
    if by_query:
        check_output(by_query, file)
    allowance = CostCap(max_cost)

    async def trials_of(name: str) -> list[QueryResult]:
        # A gateway for each, so that none finds another's vectors or connections ready.
        async with offline_gateway(loaded, data) as (_, owner):
            if name == names[0]:
                planned = [(one.request, each, RunOptions()) for each in names for one in queries]
                agree_to(await forecast(owner, planned), yes=yes, max_cost=max_cost)
            return await run_queries(owner, name, queries, allowance)

    trials = {name: asyncio.run(trials_of(name)) for name in names}
    comparison = Comparison(queries, trials, k, relevant_from)
    if as_json:
        print(json.dumps(comparison.summary(), indent=2))
    else:
        show(comparison)
    if runs:
        write_runs(comparison, runs)
    if by_query:
        write_by_query(comparison, by_query)
    failures = list(_failures(comparison, names, fail_under))
    for failure in failures:
        print(f"Failed: {failure}.", file=sys.stderr)
    return 1 if failures else 0


def _grade(file: Path, policy: Policy, k: int, least: float | None, as_json: bool) -> int:
    if not policy.expansion_model:
        raise UsageError("--expansions: the policy has no model; add `expansion: {model: PATH}`")
    queries = read_judgments(file, ["expansion"], ordered=False)
    summary = grade_expansions(policy.expansion_model, queries, k)
    if as_json:
        print(json.dumps(summary, indent=2))
    else:
        show_grades(summary)
    if least is None or round(summary["ndcg"], 9) >= least:
        return 0
    print(f"Failed: nDCG@{k} is {summary['ndcg']:.6f}, under {least:g}.", file=sys.stderr)
    return 1


def _failures(comparison: Comparison, names: list[str], least: float | None) -> Iterator[str]:
    for name in names:
        mean = comparison.mean(name)
        degraded = sum(bool(trial.fault) for trial in comparison.trials[name])
        if degraded and (mean is None or least is not None):
            yield f"{name} was degraded on {degraded:,} of {len(comparison.queries):,} queries"
        if mean and least is not None and round(mean.ndcg, 9) < least:
            yield f"{name} has nDCG@{comparison.k} {mean.ndcg:.6f}, under {least:g}"
