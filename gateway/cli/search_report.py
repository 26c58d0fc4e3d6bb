"""What `report` shows beside experiments."""

import asyncio
from functools import partial

from gateway.evaluation.offline import OfflineTenant
from gateway.quotas.ledger import SqlLedger
from gateway.reports.campaigns import CampaignReport, campaign_report
from gateway.reports.health.problems import search_health
from gateway.reports.health.report import Problem
from gateway.reports.models import Figures
from gateway.reports.search_quality.analysis import search_quality
from gateway.reports.search_quality.report import SearchQuality
from gateway.storage.database import Database


class SearchReport(Figures):
    problems: list[Problem]
    quality: SearchQuality
    campaigns: CampaignReport


def search_report(tenant: OfflineTenant, database: Database, by: str | None) -> SearchReport:
    providers = tenant.config.settings.providers
    health = search_health(SqlLedger(database), tenant.name, tenant.policy, providers)
    return SearchReport(
        problems=asyncio.run(health),
        quality=database.read_sync(partial(search_quality, tenant=tenant.name, by=by)),
        campaigns=database.read_sync(partial(campaign_report, tenant=tenant.name)),
    )
