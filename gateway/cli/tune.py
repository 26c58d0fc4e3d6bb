"""`rerank-gateway tune`."""

import json
import math
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

from gateway.cli.judgment_options import DEFAULT_JUDGMENTS, Cutoff, JudgmentOptions, Unlabelled
from gateway.cli.offline import DEFAULT_TENANT, TenantOptions
from gateway.cli.options import AsJson, MaxCost, Yes
from gateway.cli.output.files import check_output, replace_file
from gateway.cli.output.tuning import describe_miss, show_tuning
from gateway.environment.errors import UsageError
from gateway.evaluation.cost import CostCap
from gateway.evaluation.offline import OfflineTenant
from gateway.tuning.chart import draw_frontier
from gateway.tuning.choice import Limits
from gateway.tuning.policy_file import PolicyFile
from gateway.tuning.report import summarise
from gateway.tuning.trials import TUNED
from gateway.tuning.tuner import MIN_QUERIES, Goal, Tuner
from policies.errors import ConfigError
from policies.policy import DEFAULT


def command(
    file: Path,
    /,
    *,
    out: Path,
    max_latency_ms: Annotated[float | None, Parameter(validator=Number(gt=0))] = None,
    max_cost_per_1k: Annotated[
        float | None, Parameter(name="--max-cost-per-1k", validator=Number(gte=0))
    ] = None,
    pipeline: str = DEFAULT,
    provider: list[str] | None = None,
    field: list[str] | None = None,
    tolerance: Annotated[float, Parameter(validator=Number(gte=0, lte=1))] = 0.005,
    max_queries: Annotated[int, Parameter(validator=Number(gte=MIN_QUERIES))] = 1000,
    svg: Path | None = None,
    k: Cutoff = 10,
    unlabelled: Unlabelled = "unknown",
    judgments: JudgmentOptions = DEFAULT_JUDGMENTS,
    options: TenantOptions = DEFAULT_TENANT,
    max_cost: MaxCost = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> int:
    """Search for the best pipeline on judged queries, and add it to the policy as `tuned`.

    Parameters
    ----------
    file
        Judgments, as for eval.
    out
        The policy file to write. It may be the tenant's own.
    max_latency_ms
        The most that the 95th percentile may be, on this machine. Default: the deadline.
    max_cost_per_1k
        The most that 1,000 requests may cost, in US dollars.
    pipeline
        The pipeline to start from. Its other stages stay.
    provider
        Try only this provider; repeat it for more. Default: all that the tenant may use.
    field
        Try only this field besides the pipeline's, and let vendors read it; repeat it for more.
    tolerance
        The most nDCG to give up for a cheaper pipeline that the data cannot tell apart.
    max_queries
        Use a sample of this many queries, if there are more.
    svg
        Where to draw the frontier. Default: beside --out.
    """
    tenant = options.load()
    tenant.check_pipelines(pipeline)
    queries = judgments.read(file, tenant)
    limits = Limits(
        min(max_latency_ms or math.inf, tenant.policy.pipeline_deadline_ms(pipeline)),
        math.inf if max_cost_per_1k is None else max_cost_per_1k,
    )
    providers, complete = list(dict.fromkeys(provider or ())), unlabelled == "irrelevant"
    goal = Goal(pipeline, limits, k, tolerance, providers, field or (), max_queries, complete)
    tuner = Tuner(tenant, goal, CostCap(max_cost, yes))
    svg, own = svg or out.with_name(f"{out.stem}.svg"), tuner.file.path
    _check_outputs(out, svg, [file, *judgments.paths], own, tenant)
    _check_nothing_is_lost(out, tuner)

    tuner.run(queries)
    summary = summarise(tuner) | {"written": None, "svg": None}
    if tuner.winner:
        policy_file = PolicyFile(tenant)  # It may have been edited during the search.
        content = policy_file.with_pipeline(TUNED, tuner.base.write(tuner.winner))
        if mistakes := policy_file.mistakes_in(content):
            raise ConfigError(mistakes)
        replace_file(out, content)
        replace_file(svg, draw_frontier(summary))
        summary |= {"written": str(out), "svg": str(svg)}
    if as_json:
        print(json.dumps(summary, indent=2))
    else:
        show_tuning(summary, tuner.comparison)
        if tuner.winner:
            print(f'Wrote {out} with the pipeline "{TUNED}", and the frontier to {svg}.')
        if tuner.winner and own and out.resolve() != own.resolve():
            print(f"To use it, put it in the place of {own}, where its paths start.")
    if not tuner.winner:
        print(describe_miss(summary), file=sys.stderr)
    return 0 if tuner.winner else 1


def _check_outputs(
    out: Path, svg: Path, sources: list[Path | None], own: Path | None, tenant: OfflineTenant
) -> None:
    if out.resolve() == svg.resolve():
        raise UsageError(f"{out} cannot be both the policy and the chart; end --out in .yaml")
    read = {path.resolve() for one in tenant.config.parsed_files.values() for path in one.files}
    for path in (out, svg):
        check_output(path, *sources)
        if own and not (path is out and path.resolve() == own.resolve()):
            if path.resolve() in read:
                raise UsageError(f"{path} is another part of the configuration; choose {own}")
            if path.parent.samefile(own.parent) and path.suffix.lower() in (".yaml", ".yml"):
                raise UsageError(f"{path} would be a new tenant; choose {own}, or another folder")


def _check_nothing_is_lost(out: Path, tuner: Tuner) -> None:
    """Refuse to replace another policy, or a `tuned` that serves but would not be compared."""
    own, policy = tuner.file.path, tuner.tenant.policy
    if own and out.resolve() == own.resolve():
        in_use = {route.pipeline for route in policy.routes}
        in_use |= {name for one in policy.experiments for name in (*one.control, *one.variant)}
        if TUNED in in_use and tuner.goal.pipeline != TUNED:
            raise UsageError(
                f'A route or an experiment runs "{TUNED}", which would be replaced without being '
                f"compared; add --pipeline {TUNED}, rename that pipeline, or choose another --out"
            )
    elif out.exists() and not tuner.file.is_copied_in(out, TUNED):
        advice = "delete it" if own else "name its folder with --config"
        raise UsageError(
            f"{out} is not the policy that is being tuned, and its settings would be lost; "
            f"{advice}, or choose another --out"
        )
