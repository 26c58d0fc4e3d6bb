"""`rerank-gateway export`."""

import asyncio
import json
from functools import partial
from pathlib import Path

from gateway.cli.offline import DEFAULT_TENANT, TenantOptions
from gateway.cli.options import AsJson, parse_since
from gateway.cli.output.files import check_output, replacing
from gateway.datasets.parquet import require_parquet
from gateway.environment.errors import UsageError
from gateway.environment.terminal import progress_bar
from gateway.storage.database import MAX_MIGRATION_S
from gateway.storage.pseudonyms import Pseudonyms
from gateway.transfer.exporter import Export, save_as_csv, save_as_parquet
from policies.config.model_files import models_unread

FORMATS = {".parquet": save_as_parquet, ".csv": save_as_csv}


def command(
    *,
    out: Path,
    since: str | None = None,
    options: TenantOptions = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Write the log with a row for each item shown, as import reads it. Users' ids stay hashed.

    Parameters
    ----------
    out
        The file to write, ending in .parquet or .csv.
    since
        An age such as 12h or 7d, or a date or time in UTC. Default: all that the log holds.
    """
    if not (save := FORMATS.get(out.suffix.lower())):
        raise UsageError("--out: end the name in .parquet or .csv")
    if save is save_as_parquet:
        require_parquet()
    start = parse_since(since)
    with models_unread("expansion", "ltr"):
        tenant = options.load()
    database = tenant.database()
    check_output(out, None)
    pseudonyms = asyncio.run(database.run(Pseudonyms.load, timeout_s=MAX_MIGRATION_S))
    with progress_bar() as show, replacing(out) as stream:
        export = Export(tenant.name, start, pseudonyms, partial(show, "Exporting"))
        database.read_sync(lambda connection: save(stream, export.read(connection)))
    if as_json:
        print(json.dumps({"searches": export.searches, "rows": export.rows, "file": str(out)}))
    else:
        print(f"Wrote {export.searches:,} searches to {out}, in {export.rows:,} rows.")
