from tests.server import eventually, write_config

ADMIN_KEY, EDITOR_KEY, SHOP_KEY = "admin-secret", "editor-secret", "shop-secret"
AS_ADMIN = {"Authorization": f"Bearer {ADMIN_KEY}"}
MARKUP = "<img src=x onerror=alert(1)><i>hi</i>"
MARKUP_TENANT = "x<i>&amp;#1"
SEARCH = {"query": "red bag", "candidates": ["blue mug", "red bag"]}


def overview(server):
    return server.client.get("/console/api/overview", headers=AS_ADMIN).json()


def set_policy(server, policy):
    """Write the shop's policy, and wait until it serves. It must differ from the one before."""
    before = overview(server)["tenant"]["version"]
    write_config(server.config, shop=policy)
    eventually(
        lambda: (now := overview(server))["tenant"]["version"] != before and not now["mistakes"]
    )
