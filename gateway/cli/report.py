"""`rerank-gateway report`."""

import asyncio
import json
from functools import partial

import msgspec

from gateway.cli.aggregates import fill_aggregates
from gateway.cli.offline import DEFAULT_TENANT, TenantOptions
from gateway.cli.options import AsJson
from gateway.cli.output.experiments import show_experiment
from gateway.cli.output.search_quality import show_quality
from gateway.environment.errors import UsageError
from gateway.experiments.version import ExperimentVersion
from gateway.reports.experiments.analysis import experiment_report
from gateway.reports.search_quality.analysis import search_quality
from policies.config.references import unknown
from policies.expansion.query_map import describe_clusters


def command(
    name: str | None = None,
    /,
    *,
    options: TenantOptions = DEFAULT_TENANT,
    by: str | None = None,
    as_json: AsJson = False,
) -> None:
    """Show experiments and search quality. It needs no model, no key and no running server.

    Parameters
    ----------
    name
        An experiment's. Default: all of the tenant's, and its search quality.
    by
        Break quality down by locale, pipeline, provider, policy_version or a request attribute.
    """
    tenant = options.load()
    policy, settings = tenant.policy, tenant.config.settings
    experiments = {experiment.name: experiment for experiment in policy.experiments}
    if name is not None and name not in experiments:
        raise UsageError(unknown("experiment", name, experiments))
    database = tenant.database()
    asyncio.run(fill_aggregates(database))
    chosen = [experiments[name]] if name else policy.experiments
    versions = [
        ExperimentVersion.of(tenant.name, policy, one, settings.providers) for one in chosen
    ]
    reports = [
        database.read_sync(partial(experiment_report, version=version)) for version in versions
    ]
    quality = (
        None if name else database.read_sync(partial(search_quality, tenant=tenant.name, by=by))
    )

    if as_json:
        dumps = [report.model_dump(mode="json") for report in reports]
        whole: dict[str, object] = {"tenant": tenant.name, "experiments": dumps}
        whole |= {"quality": quality.model_dump(mode="json")} if quality else {}
        whole |= {"query_map": msgspec.to_builtins(policy.query_map())} if policy.expansion else {}
        print(json.dumps(dumps[0] if name else whole, indent=2))
        return
    for report in reports:
        show_experiment(report)
        print()
    if not reports:
        print("The policy has no experiments.\n")
    if quality:
        show_quality(quality)
    if not name and (lines := describe_clusters(policy.query_map())):
        print("", *lines, sep="\n")
