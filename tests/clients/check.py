"""Run each Python recipe in docs/integrations.md, with the real client, against a live gateway.

The clients pin other versions of our dependencies, so they get an environment of their own.
"""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.peers.environments import install
from tests.mock_vendor import MockVendor
from tests.server import Server
from tests.shop import policy

KEY = "recipes-key"
NO_TELEMETRY = {
    "HAYSTACK_TELEMETRY_ENABLED": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
}
# The stage names fields that plain strings lack, and the rule hides one of the three texts.
POLICY = policy(
    {"type": "score", "providers": ["vendor"], "fields": ["title", "brand"]},
    rules=[{"action": "hide", "where": 'item.text.contains("wine")'}],
    api_keys_env=["RECIPES_KEY"],
)


def main():
    python = install("clients") / "python"
    with MockVendor() as vendor:
        settings = {"providers": {"vendor": vendor.settings("tei")}}
        with Server(settings, {"shop": POLICY}, env={"RECIPES_KEY": KEY}) as server:
            command = [python, Path(__file__).with_name("recipes.py"), server.url, KEY]
            environment = {"PATH": os.environ["PATH"], **NO_TELEMETRY}
            return subprocess.run(command, env=environment).returncode


if __name__ == "__main__":
    sys.exit(main())
