"""The half of the check that runs in the clients' environment. Arguments: an address and a key."""

import re
import sys
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs/integrations.md"
COMMON = {"haystack", "haystack.utils", "langchain_core.documents", "llama_index.core.schema"}
EXPECTED = ["Red school backpack", "Blue suitcase"]


def stay_on_loopback(event, details):
    if event == "socket.getaddrinfo" and details[0] not in ("127.0.0.1", b"127.0.0.1"):
        raise PermissionError(f"a client looked up {details[0]}")


def outcome(recipe, names):
    try:
        exec(recipe, names)
    except Exception as error:
        return error
    return names["best"]


def main(address, key):
    sys.addaudithook(stay_on_loopback)
    opening, *recipes = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    assert recipes
    names = {}
    exec(opening, names)
    names["GATEWAY"] = address
    failures = 0
    for recipe in recipes:
        client = re.findall(r"^(?:from|import) (\S+)", recipe, re.MULTILINE)
        best = outcome(recipe, names | {"KEY": key})
        refusal = outcome(recipe, names | {"KEY": "wrong"})
        passed = best == EXPECTED and isinstance(refusal, Exception)
        failures += not passed
        print("ok    " if passed else "FAILED", max(set(client) - COMMON), repr(best))
        print("       with a wrong key:", type(refusal).__name__, str(refusal)[-110:])
    return failures


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
