"""`rerank-gateway init`."""

import json
import shlex
import shutil
from importlib.resources import files
from pathlib import Path

from gateway.environment.errors import UsageError
from gateway.tenants.config.loading import GATEWAY_FILE, TENANTS_FOLDER
from gateway.tenants.config.settings import GatewaySettings
from policies.config.references import unknown
from policies.policy import Policy, RuleFile
from providers.schema import Settings

EXAMPLES = Path(str(files("policies") / "examples"))
SCHEMAS: dict[str, type[Settings]] = {
    "gateway": GatewaySettings,
    "policy": Policy,
    "rules": RuleFile,
}


def command(folder: Path, /, *, example: str = "starter", schemas_only: bool = False) -> None:
    """Write a configuration folder to start from.

    Parameters
    ----------
    folder
        Where to write it. No file of yours is overwritten.
    example
        starter, cheap-and-fast, hosted-with-fallback, llm-with-context, multilingual,
        merchandised-shop or cascade.
    schemas_only
        Only refresh the JSON Schemas that give editors completion, as after an upgrade.
    """
    offered = sorted(path.parent.name for path in EXAMPLES.glob(f"*/{GATEWAY_FILE}"))
    if not schemas_only:
        if example not in offered:
            raise UsageError(f"--example: {unknown('example', example, offered)}")
        _copy(EXAMPLES / example, folder)
    (folder / "schemas").mkdir(exist_ok=True)
    for name, model in SCHEMAS.items():
        schema = json.dumps(model.model_json_schema(), indent=2)
        (folder / "schemas" / f"{name}.json").write_text(f"{schema}\n", encoding="utf-8")
    if not schemas_only:
        quoted = shlex.quote(str(folder))
        print(f'Wrote the "{example}" example to {folder}.')
        print(f"Others, for --example: {', '.join(one for one in offered if one != example)}.\n")
        print(f"Edit the files in {folder / TENANTS_FOLDER}, then:")
        print(f"  rerank-gateway check --config {quoted}")
        print(
            f"  rerank-gateway rank {shlex.quote(str(folder / 'request.json'))} --config {quoted}"
        )
        print(f"  rerank-gateway serve --config {quoted}")


def _copy(example: Path, folder: Path) -> None:
    for entry in example.iterdir():
        if (folder / entry.name).exists():
            raise UsageError(f"{folder / entry.name} exists already; choose another folder")
    shutil.copytree(example, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
