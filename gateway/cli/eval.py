"""`rerank-gateway eval`."""

import asyncio
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

from gateway.cli.judgment_options import DEFAULT_JUDGMENTS, Cutoff, JudgmentOptions, Unlabelled
from gateway.cli.offline import DEFAULT_TENANT, TenantOptions
from gateway.cli.options import AsJson, MaxCost, Yes
from gateway.cli.output.evaluation import show_comparison, show_grades
from gateway.cli.output.files import check_output
from gateway.datasets.files import DataFile
from gateway.datasets.judgments import read_judgments
from gateway.environment.errors import UsageError
from gateway.evaluation.comparison import Comparison
from gateway.evaluation.cost import CostCap
from gateway.evaluation.expansions import grade_expansions
from gateway.evaluation.exports import run_files, write_by_query, write_runs
from gateway.evaluation.runner import QueryResult, run_queries
from policies.policy import Policy
from policies.ranker import RankCall
from policies.run.state import RunState

ROUTED = "routed"


def command(
    file: Path,
    /,
    *,
    pipeline: list[str] | None = None,
    expansions: bool = False,
    judgments: JudgmentOptions = DEFAULT_JUDGMENTS,
    options: TenantOptions = DEFAULT_TENANT,
    k: Cutoff = 10,
    relevant_from: Annotated[float | None, Parameter(validator=Number(gt=0))] = None,
    unlabelled: Unlabelled = "unknown",
    fail_under: Annotated[float | None, Parameter(validator=Number(gte=0, lte=1))] = None,
    runs: Path | None = None,
    by_query: Path | None = None,
    max_cost: MaxCost = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> int:
    """Compare pipelines on judged queries: relevance, latency and cost.

    Parameters
    ----------
    file
        Judgments: JSON Lines, a table with a row for each query and item, TREC qrels, or an
        export of Quepid or OpenSearch's Search Relevance Workbench.
    pipeline
        Repeat it to compare several; the first is the one to beat. Default: routed, which
        follows the policy's routes.
    expansions
        Grade the tenant's query expansions instead. The file has query, expansion and label.
    relevant_from
        The least label that precision, recall and MRR count. Default: any above the lowest.
    fail_under
        Exit with 1 if a pipeline's nDCG is below this, or if any query was degraded.
    runs
        Write TREC run files and their qrels into this folder.
    by_query
        Write every query's figures to this CSV file.
    """
    tenant = options.load()
    if expansions:
        if pipeline or runs or by_query or relevant_from:
            raise UsageError(
                "--expansions takes no --pipeline, --runs, --by-query or --relevant-from"
            )
        return _grade(file, judgments, tenant.policy, k, fail_under, as_json)
    # None stands for the routes.
    asked = [
        None if name == ROUTED and name not in tenant.policy.pipelines else name
        for name in dict.fromkeys(pipeline or ())
    ] or [None]
    tenant.check_pipelines(*asked)
    queries = judgments.read(file, tenant)
    if relevant_from and (relevant_from := round(relevant_from - queries[0].lowest_label, 9)) <= 0:
        raise UsageError(
            f"--relevant-from: {queries[0].lowest_label:g} means irrelevant here; "
            "give a higher label, or add --lowest-label 0"
        )
    outputs = run_files(runs, [ROUTED, *tenant.policy.pipelines]) if runs else []
    for path in filter(None, [*outputs, by_query]):
        check_output(path, file, *judgments.paths)
    cost_cap = CostCap(max_cost, yes)

    async def run(name: str | None) -> list[QueryResult]:
        # A gateway for each, so that none finds another's vectors or connections ready.
        async with tenant.running() as running:
            if name == asked[0]:
                await cost_cap.approve(
                    (RankCall(running, query.request), route(query.request, each, RunState()))
                    for each in asked
                    for query in queries
                )
            return await run_queries(running, name, queries, cost_cap)

    results, route = {}, tenant.policy.route
    for name in asked:
        served = asyncio.run(run(name))
        results[name or (ROUTED if pipeline else _name_of(served))] = served
    comparison = Comparison(queries, results, k, relevant_from, complete=unlabelled == "irrelevant")
    if as_json:
        print(json.dumps(comparison.summary(), indent=2))
    else:
        show_comparison(comparison)
    if runs:
        write_runs(comparison, runs)
    if by_query:
        write_by_query(comparison, by_query)
    failures = list(_failures(comparison, list(results), fail_under))
    for failure in failures:
        print(f"Failed: {failure}.", file=sys.stderr)
    return 1 if failures else 0


def _name_of(routed: list[QueryResult]) -> str:
    used = {result.pipeline for result in routed}
    return str(used.pop()) if len(used) == 1 else ROUTED


def _grade(
    file: Path,
    judgments: JudgmentOptions,
    policy: Policy,
    k: int,
    fail_under: float | None,
    as_json: bool,
) -> int:
    if not policy.expansion_model:
        raise UsageError("--expansions: the policy has no model; add `expansion: {model: PATH}`")
    queries = read_judgments(
        DataFile.read(file, judgments.encoding),
        ["expansion"],
        ordered=False,
        lowest_label=judgments.lowest_label or 0,
    )
    summary = grade_expansions(policy.expansion_model, queries, k)
    if as_json:
        print(json.dumps(summary, indent=2))
    else:
        show_grades(summary)
    if fail_under is None or round(summary["ndcg"], 9) >= fail_under:
        return 0
    print(f"Failed: nDCG@{k} is {summary['ndcg']:.6f}, under {fail_under:g}.", file=sys.stderr)
    return 1


def _failures(comparison: Comparison, names: list[str], fail_under: float | None) -> Iterator[str]:
    for name in names:
        mean = comparison.mean(name)
        degraded = sum(bool(result.fault) for result in comparison.results[name])
        if degraded and (degraded == len(comparison.queries) or fail_under is not None):
            yield f"{name} was degraded on {degraded:,} of {len(comparison.queries):,} queries"
        if mean and fail_under is not None and round(mean.ndcg, 9) < fail_under:
            yield f"{name} has nDCG@{comparison.k} {mean.ndcg:.6f}, under {fail_under:g}"
