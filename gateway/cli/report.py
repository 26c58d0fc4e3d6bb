"""`rerank-gateway report`."""

import asyncio
import json
from functools import partial

import msgspec

from gateway.cli.aggregates import fill_aggregates
from gateway.cli.offline import DEFAULT_TENANT, TenantOptions
from gateway.cli.options import AsJson
from gateway.cli.output.experiments import show_experiment, show_removed
from gateway.cli.output.health import show_campaigns, show_health
from gateway.cli.output.search_quality import show_quality
from gateway.cli.search_report import search_report
from gateway.environment.errors import UsageError
from gateway.evaluation.offline import OfflineTenant
from gateway.experiments.version import ExperimentVersion
from gateway.merchandising.content import Version
from gateway.reports.experiments.analysis import (
    UnknownExperiment,
    experiment_report,
    list_experiments,
)
from gateway.reports.experiments.report import ExperimentReport, ExperimentSummary
from gateway.storage.database import Database
from gateway.storage.publications import read_version
from policies.expansion.query_map import describe_clusters


def command(
    name: str | None = None,
    /,
    *,
    options: TenantOptions = DEFAULT_TENANT,
    period: str | None = None,
    by: str | None = None,
    as_json: AsJson = False,
) -> None:
    """Show health, experiments, campaigns and search quality. It needs no key and no server.

    Parameters
    ----------
    name
        An experiment's. Default: all of the tenant's, and the other reports.
    period
        The version of one of that experiment's periods. Default: the latest.
    by
        Break down by locale, pipeline or a request attribute; quality also by provider or
        policy_version.
    """
    tenant = options.load()
    policy, database = tenant.policy, tenant.database()
    if period and not name:
        raise UsageError("--period: name the experiment too")
    asyncio.run(fill_aggregates(database))
    reports, removed = _experiments(tenant, database, name, period, by)
    search = None if name else search_report(tenant, database, by)

    if as_json:
        dumps = [report.model_dump(mode="json") for report in reports]
        whole: dict[str, object] = {"tenant": tenant.name, "experiments": dumps}
        whole |= {"removed_experiments": [one.model_dump(mode="json") for one in removed]}
        whole |= search.model_dump(mode="json") if search else {}
        whole |= {"query_map": msgspec.to_builtins(policy.query_map())} if policy.expansion else {}
        print(json.dumps(dumps[0] if name else whole, indent=2))
        return
    if search:
        show_health(search.problems)
    for report in reports:
        show_experiment(report)
        print()
    if not reports:
        print("The policy has no experiments.\n")
    show_removed(removed)
    if search:
        show_campaigns(search.campaigns)
        show_quality(search.quality)
    if not name and (lines := describe_clusters(policy.query_map())):
        print("", *lines, sep="\n")


def _experiments(
    tenant: OfflineTenant, database: Database, name: str | None, period: str | None, by: str | None
) -> tuple[list[ExperimentReport], list[ExperimentSummary]]:
    """The report on one experiment; or those on the policy's, and the removed ones in brief."""
    versions = _versions(tenant, database)
    read = partial(experiment_report, tenant=tenant.name, in_policy=versions, version=period, by=by)
    names = [name] if name else [one.name for one in versions]
    try:
        reports = [database.read_sync(partial(read, name=one)) for one in names]
    except UnknownExperiment as error:
        raise UsageError(str(error)) from None
    if name:
        return reports, []
    listed = database.read_sync(partial(list_experiments, tenant=tenant.name, in_policy=versions))
    return reports, [one for one in listed.experiments if one.ended_by == "removal"]


def _versions(tenant: OfflineTenant, database: Database) -> list[ExperimentVersion]:
    """Those that a server would run, with what the tenant's editors have published."""
    policy, providers = tenant.policy, tenant.config.settings.providers
    if not policy.experiments:
        return []
    stored = database.read_sync(partial(read_version, tenant=tenant.name))
    published = Version.load(*stored).merchandising.rules if stored else ()
    return [
        ExperimentVersion.of(tenant.name, policy, one, providers, published=published)
        for one in policy.experiments
    ]
