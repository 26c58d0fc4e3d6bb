import pytest

from tests.gateway.console.support import ADMIN_KEY, EDITOR_KEY, MARKUP, MARKUP_TENANT, SHOP_KEY
from tests.gateway.experiments.support import scored_by
from tests.mock_vendor import MockVendor
from tests.server import Server


@pytest.fixture
def page(browser):
    from tests.browser import watched_page  # Playwright is slow to import.

    with watched_page(browser, [ADMIN_KEY, EDITOR_KEY]) as opened:
        yield opened


@pytest.fixture
def phone(browser):
    """A page at a phone's width, which takes `tap`."""
    from tests.browser import PHONE, watched_page

    with watched_page(browser, [ADMIN_KEY, EDITOR_KEY], **PHONE) as opened:
        yield opened


@pytest.fixture(scope="session")
def paid_vendor():
    with MockVendor() as mock:
        yield mock


@pytest.fixture(scope="session")
def locked(paid_vendor):
    """The shop's default pipeline costs money. The other tenant has had no traffic."""
    shop = {
        "api_keys_env": "SHOP_KEY",
        "editor_keys_env": {"campaigns": "EDITOR_KEY"},
        "deadline_ms": 30_000,
        "budget_usd": {"day": 5},
        "cache": {"ttl_s": 0},
        "pipelines": {"default": scored_by("cohere", "lexical"), "words": scored_by("lexical")},
        "rules": [{"name": MARKUP, "action": "hide", "where": f"item.brand == '{MARKUP}'"}],
        "experiments": [{"name": "try", "mode": "split", "variant": "words"}],
    }
    other = {"api_keys_env": "OTHER_KEY", "pipelines": {"default": scored_by("lexical")}}
    gateway = {"admin_key_env": "ADMIN", "providers": {"cohere": paid_vendor.settings("cohere")}}
    keys = {"ADMIN": ADMIN_KEY, "SHOP_KEY": SHOP_KEY, "OTHER_KEY": "other-secret"}
    keys["EDITOR_KEY"] = EDITOR_KEY
    with Server(gateway, {"shop": shop, MARKUP_TENANT: other}, env=keys) as server:
        yield server


@pytest.fixture(scope="session")
def keyless():
    policy = {"pipelines": {"default": scored_by("lexical")}}
    with Server({}, {"shop": policy}) as server:
        yield server


@pytest.fixture(scope="session")
def editable(paid_vendor):
    """A keyless server whose policy each test sets, with `set_policy`."""
    gateway = {"providers": {"cohere": paid_vendor.settings("cohere")}}
    with Server(gateway, {"shop": {"pipelines": {"default": scored_by("lexical")}}}) as server:
        yield server
