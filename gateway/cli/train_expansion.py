"""`rerank-gateway train expansion`."""

import json
from pathlib import Path

from gateway.cli.offline import DEFAULT_TENANT, TenantOptions
from gateway.cli.options import AsJson, Encoding
from gateway.cli.output.files import check_output, replace_file
from gateway.datasets.files import DataFile
from gateway.environment.errors import UsageError
from gateway.environment.extras import require
from gateway.training.expansion.events import events_in_log, events_in_sheet
from gateway.training.expansion.sessions import split_sessions
from gateway.training.expansion.trainer import train
from policies.config.model_files import models_unread
from policies.expansion.query_map import describe_clusters
from policies.items.values import DateOrder


def command(
    file: Path | None = None,
    /,
    *,
    out: Path,
    sort_words: bool = False,
    date_order: DateOrder | None = None,
    encoding: Encoding = "utf-8",
    options: TenantOptions = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Learn which queries mean the same, from the products that shoppers click after them.

    Parameters
    ----------
    file
        CSV, TSV or .xlsx of user, time, query and product. Default: the gateway's log.
    out
        The model file to write.
    sort_words
        Treat "red bag" and "bag red" as one query.
    date_order
        For a file whose dates, such as 01/02/2027, can be read in several ways.
    """
    require("gensim", extra="train", purpose="Query expansion")
    check_output(out, file)
    if file:
        sessions = split_sessions(events_in_sheet(DataFile.read(file, encoding), date_order))
    else:
        with models_unread("expansion", "ltr"):
            tenant = options.load()
        sessions = tenant.database().read_sync(
            lambda log: split_sessions(events_in_log(log, tenant.name))
        )

    model, counts = train(sessions, sort_words)
    if out.exists() and not counts["expanded"]:
        raise UsageError(f"No query got an expansion, so {out} was left as it is. Collect more.")
    replace_file(out, model.saved())
    if as_json:
        print(json.dumps(counts | {"model": str(out)}, indent=2))
        return
    print(
        "Learned from {events:,} events in {sessions:,} sessions.\n"
        "Of {queries:,} queries that led to a click, {expanded:,} have expansions, "
        "and {suggestible:,} were typed by enough people to be suggested.".format_map(counts)
    )
    print(*describe_clusters(model.query_map), sep="\n")
    print(f"Wrote {out}. Use it as expansion: {{model: PATH_FROM_THE_POLICY_FILE}}.")
