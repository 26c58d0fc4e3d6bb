"""`rerank-gateway`."""

import sys
from importlib.metadata import version
from io import TextIOWrapper
from keyword import iskeyword

from cyclopts import App, CycloptsError, CycloptsPanel, Parameter, UnusedCliTokensError

from gateway.environment.errors import UsageError
from gateway.environment.extras import MissingExtra
from gateway.environment.gc_tuning import collect_rarely
from gateway.storage.errors import StorageUnavailable
from policies.errors import BadRequest, ConfigError

# Each is imported only when it runs, so that none pays for another's libraries.
COMMANDS = {
    "serve": "Run the gateway.",
    "init": "Write a configuration folder to start from.",
    "check": "Report every mistake in a configuration folder.",
    "rank": "Rank one request from a file, with no server.",
    "judge": "Label search results by an LLM, by clicks or by people.",
    "eval": "Compare pipelines on judged queries: relevance, latency and cost.",
    "tune": "Search for the best pipeline on judged queries, and write it.",
    "replay": "Run captured requests through an edited policy.",
    "train": "Train a model from judgments or from shoppers' clicks.",
    "report": "Show health, experiments, campaigns and search quality.",
    "import": "Add past searches and clicks to the log.",
    "export": "Write the log as Parquet or CSV.",
}
TRAIN_COMMANDS = {
    "ltr": "Train a ranking model for the ltr stage.",
    "expansion": "Learn query expansions from search sessions.",
    "reranker": "Fine-tune a cross-encoder for a local provider.",
}


def _format_error(error: CycloptsError) -> object:
    if isinstance(error, UnusedCliTokensError):  # Usually `check DIR`, typed after `init DIR`.
        stray = " ".join(error.unused_tokens or ())
        return CycloptsPanel(f'"{stray}" needs an option before it, such as --config; see --help.')
    return CycloptsPanel(error)


app = App(
    name="rerank-gateway",
    help="A reranking gateway for search: any reranker, your business rules, one deadline.",
    version=lambda: version("rerank-gateway"),
    default_parameter=Parameter(negative=()),
    error_formatter=_format_error,
)
for position, (name, summary) in enumerate(COMMANDS.items()):
    if name == "train":
        app.command(App(name=name, help=summary, sort_key=position))
    else:
        module = f"{name}_" if iskeyword(name) else name
        app.command(f"gateway.cli.{module}:command", name=name, help=summary, sort_key=position)
for name, summary in TRAIN_COMMANDS.items():
    app["train"].command(f"gateway.cli.train_{name}:command", name=name, help=summary)


def main() -> None:
    collect_rarely()
    if isinstance(sys.stdout, TextIOWrapper):  # Queries can hold what a terminal cannot show.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(sys.argv[1:])
    except (UsageError, BadRequest, MissingExtra, ConfigError, StorageUnavailable) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:  # While a command is being imported; cyclopts sees to the rest.
        sys.exit(130)
    except OSError as error:
        sys.exit(f"{error.filename}: {error.strerror}" if error.filename else str(error))
