import httpx

from tests.shop import ids

NO_STAGES = {"pipelines": {"default": {}}}
KEYS = {name: f"{name.lower()}-secret" for name in ("SHOP", "OTHER", "ANN", "BOB", "EVE", "ADMIN")}
SHOP = NO_STAGES | {"api_keys_env": "SHOP", "editor_keys_env": {"ann": "ANN", "bob": "BOB"}}
OTHER = NO_STAGES | {"api_keys_env": "OTHER", "editor_keys_env": {"eve": "EVE"}}
PRODUCTS = [{"id": one, "title": f"Mug {one}"} for one in "abcd"]
PATH = "/v1/merchandising"


def hide(item):
    return {"query": "mug", "id": item, "action": "hide"}


def call(server, method, path, key, body=None, **options):
    """On a new connection, so that any worker may answer."""
    headers = {"Connection": "close"} | ({"Authorization": f"Bearer {KEYS[key]}"} if key else {})
    return server.client.request(method, path, json=body, headers=headers, **options)


def latest(server, key="ANN"):
    return call(server, "GET", PATH, key).raise_for_status().json()


def publish(server, curations=(), rules=(), key="ANN", base=None, **rest) -> httpx.Response:
    base = latest(server, key)["version"] if base is None else base
    body = {"base_version": base, "curations": list(curations), "rules": list(rules), **rest}
    return call(server, "PUT", PATH, key, body)


def search(server, key="SHOP"):
    return call(server, "POST", "/v1/rank", key, {"query": "Mugs", "candidates": PRODUCTS})


def shown(server, key="SHOP"):
    return "".join(ids(search(server, key).raise_for_status().json()))


def loaded_by(server, version, tenant="shop"):
    """How many of its workers have logged that they put this version in force."""
    marks = ["published version loaded", f'"tenant":"{tenant}"', f'"version":"{version}"']
    lines = (line.replace('": ', '":') for line in server.log.splitlines())
    return sum(all(mark in line for mark in marks) for line in lines)
