"""Publishing across replicas on PostgreSQL, and through its outages."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.gateway.merchandising.support import (
    KEYS,
    NO_STAGES,
    OTHER,
    PATH,
    SHOP,
    call,
    hide,
    latest,
    publish,
    search,
    shown,
)
from tests.server import Server, eventually


@pytest.fixture
def replica(postgres):
    def make(data=None, **tenants):
        env = KEYS | {"DATABASE": postgres.url}
        tenants = tenants or {"shop": SHOP, "other": OTHER}
        return Server({"database_url_env": "DATABASE"}, tenants, env=env, data=data)

    return make


def test_two_replicas_agree(replica, postgres):
    with replica() as one, replica() as two:
        for base in range(5):
            with ThreadPoolExecutor(2) as pool:
                racing = [
                    pool.submit(publish, server, [hide(item)], base=base)
                    for server, item in ((one, "a"), (two, "b"))
                ]
            statuses = [race.result().status_code for race in racing]
            assert sorted(statuses) == [200, 409]
        winner = "bcd" if statuses[0] == 200 else "acd"
        eventually(lambda: shown(one) == shown(two) == winner)

        call(two, "POST", f"{PATH}/rollback", "BOB", {"version": 0}).raise_for_status()
        assert shown(two) == "abcd"
        eventually(lambda: shown(one) == "abcd")

        # As when a backup is restored, whose numbers are then used again.
        with psycopg.connect(postgres.url) as connection:
            connection.execute("DELETE FROM publications WHERE version > 4")
            connection.execute("ALTER SEQUENCE publications_seq_seq RESTART WITH 5")
        for base, item in ((4, "c"), (5, "d")):
            publish(one, [hide(item)], base=base).raise_for_status()
        eventually(lambda: shown(one) == shown(two) == "abc")


def test_an_outage_shows_nothing_that_was_hidden(replica, postgres, tmp_path):
    with replica() as first, replica(tmp_path) as second:
        publish(first, [hide("a")]).raise_for_status()
        eventually(lambda: shown(second) == "bcd")
        postgres.stop()
        assert publish(first, base=1).status_code == 503
        assert shown(first) == shown(second) == "bcd"
        assert latest(first)["curations"] == [hide("a")]

    without_editors = NO_STAGES | {"api_keys_env": "OTHER"}
    with replica(tmp_path) as restarted, replica(shop=SHOP, other=without_editors) as new:
        assert (shown(restarted), shown(restarted, "OTHER")) == ("bcd", "abcd")
        refusal = search(new)
        assert (refusal.status_code, "hidden" in refusal.json()["message"]) == (503, True)
        drop_in = {"query": "mug", "documents": ["a"]}
        assert call(new, "POST", "/v2/rerank", "SHOP", drop_in).status_code == 503
        assert call(new, "POST", "/v1/prepare", "SHOP", {"query": "mug"}).status_code == 503
        assert shown(new, "OTHER") == "abcd"

        postgres.start()
        eventually(lambda: search(new).is_success)
        assert shown(new) == "bcd"
        publish(new, [hide("b")]).raise_for_status()
        eventually(lambda: shown(restarted) == "acd")


def test_a_damaged_snapshot_is_not_taken_for_an_empty_one(replica, postgres, tmp_path):
    with replica(tmp_path, shop=SHOP) as server:
        publish(server, [hide("a")]).raise_for_status()
    postgres.stop()
    [snapshot] = tmp_path.glob("published/*.snapshot")
    snapshot.write_bytes(snapshot.read_bytes()[:-5])
    server = replica(tmp_path, shop=SHOP).launch()
    try:
        eventually(lambda: server.readiness() and "cannot be loaded" in server.log, seconds=60)
        assert search(server).status_code == server.client.get("/readyz").status_code == 503
        postgres.start()
        eventually(lambda: server.client.get("/readyz").is_success)
        assert shown(server) == "bcd"
    finally:
        server.__exit__()
