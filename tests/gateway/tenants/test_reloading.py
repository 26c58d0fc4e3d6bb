from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from tests.server import Server, eventually, write_config
from tests.shop import ids, outcomes, policy, warning_codes

KEYS = {"A_KEY": "key-a", "B_KEY": "key-b"}
CANDIDATES = [{"id": name, "title": name} for name in "xyz"]


def pinning(item, key="A_KEY", *stages):
    return policy(*stages, api_keys_env=[key], rules=[{"action": "pin", "id": item, "position": 1}])


@pytest.fixture
def server():
    with Server({}, {"a": pinning("x")}, env=KEYS) as server:
        yield server


def ranked(server, key="key-a"):
    return server.rank("q", CANDIDATES, key)


def status(server, key):
    return server.post("/v1/rank", {"query": "q", "candidates": []}, key).status_code


def mistakes(server):
    return server.client.get("/readyz").json()["config_mistakes"]


def test_edits_to_policies_providers_and_includes_drop_no_request(server, vendor):
    done = Event()

    def search_all_along():
        while not done.wait(0.005):
            assert not ranked(server)["meta"]["degraded"]

    with ThreadPoolExecutor() as threads:
        searching = threads.submit(search_all_along)
        try:
            stage = {"type": "score", "providers": ["hosted"]}
            for kind, item in [("jina", "y"), ("tei", "z")]:
                gateway = {"providers": {"hosted": vendor.settings(kind)}}
                write_config(server.config, gateway, a=pinning(item, "A_KEY", stage))
                eventually(lambda: ids(ranked(server))[0] == item and vendor.calls[kind])  # noqa: B023

            shared = server.config.parent / "shared.yaml"
            write_config(server.config, a=pinning("x") | {"include": ["../../shared.yaml"]})
            for item in "yz":
                shared.write_text(f"""- {{action: hide, where: 'item.id == "{item}"'}}""")
                eventually(lambda: item not in ids(ranked(server)))  # noqa: B023
        finally:
            done.set()
        searching.result()


def test_a_broken_edit_keeps_the_last_good_policy_and_holds_up_no_other_tenant(server):
    version = ranked(server)["meta"]["policy_version"]
    write_config(server.config, "providers: 5", a="dedline_ms: 5", b=pinning("z", "B_KEY"))
    eventually(lambda: status(server, "key-b") == 200)
    answer = ranked(server)
    assert (answer["meta"]["policy_version"], warning_codes(answer)) == (version, ["stale_policy"])
    assert warning_codes(ranked(server, "key-b")) == []
    assert mistakes(server) == 2
    eventually(lambda: "a.yaml:1: dedline_ms" in server.log)

    write_config(server.config, {}, a=pinning("y"))
    (server.config / "tenants/b.yaml").unlink()
    eventually(lambda: status(server, "key-b") == 401)
    assert (ids(ranked(server))[0], mistakes(server)) == ("y", 0)


@pytest.mark.parametrize("unsafe", [policy(), pinning("z", "A_KEY"), pinning("z", "UNSET_KEY")])
def test_an_edit_cannot_open_a_tenant_to_strangers(server, unsafe):
    write_config(server.config, b=unsafe)
    eventually(lambda: mistakes(server))
    assert status(server, None) == 401
    assert ranked(server)["meta"]["tenant"] == "a"


def test_a_tenant_that_waits_for_its_key_holds_up_no_other(server):
    write_config(server.config, b=pinning("z", "UNSET_KEY"), a=pinning("y"))
    eventually(lambda: ids(ranked(server))[0] == "y" and mistakes(server) == 1)


def test_a_tenant_that_is_taken_off_a_providers_list_loses_it_at_once(server):
    def list_tenants(*names, **policies):
        gateway = {"providers": {"ours": {"type": "lexical", "tenants": names}}}
        write_config(server.config, gateway, **policies)

    list_tenants("a", a=pinning("x", "A_KEY", {"type": "score", "providers": ["ours"]}))
    eventually(lambda: ranked(server)["meta"]["provider"] == "ours")
    list_tenants("b")
    eventually(lambda: outcomes(ranked(server)) == [("ours", "skipped")])
    eventually(lambda: 'provider \\"ours\\" is kept to other tenants' in server.log)
    list_tenants("a", "b")
    eventually(lambda: ranked(server)["meta"]["provider"] == "ours")


def test_a_provider_that_cannot_start_replaces_none_and_one_can_always_be_disabled(server, vendor):
    hosted = vendor.settings("jina")
    scored = pinning("x", "A_KEY", {"type": "score", "providers": ["main"]})
    write_config(server.config, {"providers": {"main": hosted}}, a=scored)
    eventually(lambda: ranked(server)["meta"]["provider"])

    (server.config / "no-model").mkdir()
    write_config(server.config, {"providers": {"main": {"type": "local", "model": "no-model"}}})
    eventually(lambda: mistakes(server))
    answer = ranked(server)
    assert (answer["meta"]["degraded"], warning_codes(answer)) == (False, ["stale_policy"])
    eventually(lambda: "providers.main" in server.log)

    write_config(server.config, {"providers": {"main": hosted | {"enabled": False}}}, a="oops: 1")
    eventually(lambda: outcomes(ranked(server)) == [("main", "skipped")])
