"""`rerank-gateway import`."""

import asyncio
import json
import sys
from dataclasses import asdict
from pathlib import Path

from gateway.cli.offline import DEFAULT_TENANT, TenantOptions
from gateway.cli.options import AsJson, Encoding
from gateway.environment.errors import UsageError
from gateway.environment.gc_tuning import freeze_start_up_objects
from gateway.environment.terminal import printable, progress_bar, quoted
from gateway.transfer.importer import Importer, ImportReport
from policies.config.model_files import models_unread
from policies.items.values import DateOrder

MIN_SEARCHES_TO_JUDGE = 100


def command(
    *files: Path,
    date_order: DateOrder | None = None,
    encoding: Encoding = "utf-8",
    options: TenantOptions = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Add past searches and clicks to the log. It is safe to repeat, and while serving.

    Parameters
    ----------
    files
        CSV, TSV, .xlsx or Parquet with a row for each item shown: search_id, time, query, id,
        position and click. Or UBI's or Metarank's events. They may be compressed.
    date_order
        For a file whose dates, such as 01/02/2027, can be read in several ways.
    """
    if not files:
        raise UsageError("name the files to import")
    with models_unread("expansion", "ltr"):  # They may have yet to be trained on these files.
        tenant = options.load()
    freeze_start_up_objects()
    with progress_bar() as show:
        report = asyncio.run(Importer(tenant, encoding, date_order, show).run(files))
    if as_json:
        print(json.dumps(asdict(report), indent=2))
    else:
        _show(report, tenant.name)
    if not (report.imported or report.already_logged):
        sys.exit(1)


def _show(report: ImportReport, tenant: str) -> None:
    print(
        f"Imported {report.imported:,} searches and {report.events:,} clicks, carts and purchases "
        f"for {tenant}. Skipped {report.skipped:,} searches."
    )
    if report.already_logged:
        print(f"{report.already_logged:,} were already in the log, and were not added again.")
    if report.reused_ids:
        print(f"{report.reused_ids:,} had the id of another search, and were imported beside it.")
    for one in report.unused:
        rows = f"{one.rows:,} row{'s' * (one.rows != 1)}"
        print(f"Left out {rows}, the first at {one.file}:{one.line}: {one.cause}.")
    if report.item_fields:
        print(f"Item fields, for training: {printable(', '.join(report.item_fields))}.")
    for name, reason in report.columns_left_out.items():
        print(f"Left out the column or field {quoted(name)}: {reason}.")
    if report.imported >= MIN_SEARCHES_TO_JUDGE and report.answered == report.imported:
        print("Every search has a click. Import the others too, or click rates are too high.")
