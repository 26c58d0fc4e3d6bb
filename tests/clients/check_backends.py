"""Run the Node and Java recipes in docs/integrations.md against a live, frozen and stopped gateway.

It needs node, javac and Jackson: Debian's libjackson2-databind-java, or jars in $JACKSON_JARS.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.clients.recipes import PAGE
from tests.engine_formats import elasticsearch
from tests.server import Server
from tests.shop import policy

KEY = "recipes-key"
JARS = Path(os.environ.get("JACKSON_JARS") or "/usr/share/java")
JACKSON = [JARS / f"jackson-{part}.jar" for part in ("core", "databind", "annotations")]
TITLES = {
    "suitcase": "Blue suitcase",
    "glass": "Red wine glass",
    "backpack": "Red backpack, größer",
}
RESPONSE = elasticsearch([{"id": name, "title": title} for name, title in TITLES.items()])
POLICY = policy(
    {"type": "score", "providers": ["lexical"]},
    rules=[{"action": "hide", "where": 'item.title.contains("wine")'}],
    api_keys_env=["RECIPES_KEY"],
)
# Each calls its recipe several times, since a cold start may outlast the recipe's timeout.
NODE_CALLER = """import { rerank } from "./recipe.mjs";
for (let call = 0; call < 5; call++) {
  const hits = await rerank("red backpack", JSON.parse(process.argv[2]));
  console.log(hits.map((hit) => hit._id).join(" "));
}"""
JAVA_CALLER = """public class Caller {
  public static void main(String[] arguments) throws Exception {
    var response = new com.fasterxml.jackson.databind.ObjectMapper().readTree(arguments[0]);
    var reranker = new Reranker();
    for (int call = 0; call < 5; call++) {
      for (var hit : reranker.rerank("red backpack", response)) {
        System.out.print(hit.get("_id").asText() + " ");
      }
      System.out.println();
    }
  }
}"""


def recipe(language):
    (code,) = re.findall(rf"```{language}\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    return code


def node_command(folder):
    (folder / "recipe.mjs").write_text(recipe("js"))
    (folder / "caller.mjs").write_text(NODE_CALLER)
    return ["node", folder / "caller.mjs"]


def java_command(folder):
    (folder / "Reranker.java").write_text(recipe("java"))
    (folder / "Caller.java").write_text(JAVA_CALLER)
    path = ["-cp", os.pathsep.join(map(str, [*JACKSON, folder]))]
    subprocess.run(["javac", *path, *folder.glob("*.java")], check=True)
    return ["java", *path, "Caller"]


def check(commands, server, state, expected, key=KEY):
    env = {"PATH": os.environ["PATH"], "GATEWAY": server.url, "KEY": key}
    for command in commands:
        sent = [*command, json.dumps(RESPONSE)]
        ran = subprocess.run(sent, env=env, capture_output=True, text=True, timeout=60)
        assert ran.returncode == 0, ran.stderr
        assert ran.stdout.splitlines()[-1].split() == expected, (command[0], state, ran)
        print("ok    ", command[0], state, expected, *ran.stderr.splitlines()[-1:])


def main():
    if not (shutil.which("node") and shutil.which("javac") and all(map(Path.exists, JACKSON))):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        commands = node_command(Path(folder)), java_command(Path(folder))
        with Server(tenants={"shop": POLICY}, env={"RECIPES_KEY": KEY}) as server:
            check(commands, server, "live", ["backpack", "suitcase"])
            check(commands, server, "with a wrong key", list(TITLES), key="wrong")
            os.killpg(server.process.pid, signal.SIGSTOP)
            try:
                check(commands, server, "frozen", list(TITLES))
            finally:
                os.killpg(server.process.pid, signal.SIGCONT)
        check(commands, server, "stopped", list(TITLES))


if __name__ == "__main__":
    main()
