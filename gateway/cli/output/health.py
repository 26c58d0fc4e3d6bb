"""Prints whether search is healthy, and how campaigns do."""

from collections.abc import Sequence

from gateway.environment.terminal import print_table, printable, quoted
from gateway.reports.campaigns import COUNTERS, CampaignReport
from gateway.reports.health.report import Problem

MAX_ROWS = 20


def show_health(problems: Sequence[Problem]) -> None:
    for one in problems:
        seen = f" Last seen {one.last_seen:%Y-%m-%d %H:%M} UTC." if one.last_seen else ""
        print(f"{one.severity}: {printable(one.message)}{seen}")
    print("" if problems else "No problem with search is on record.\n")


def show_campaigns(report: CampaignReport) -> None:
    if campaigns := report.campaigns[:MAX_ROWS]:
        rows = (
            [quoted(one.name), *(f"{getattr(one, name):,}" for name in COUNTERS), str(one.last_day)]
            for one in campaigns
        )
        print_table(["campaign", *COUNTERS, "last shown"], rows)
    if pins := report.missing_pins[:MAX_ROWS]:
        rows = ([quoted(one.id), f"{one.searches:,}", str(one.last_day)] for one in pins)
        print_table(["pinned and not sent", "searches", "last missed"], rows)
