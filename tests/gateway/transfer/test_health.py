"""Imported searches say nothing of whether the shop's own feedback arrives."""

import time

import pytest

from gateway.storage.clock import DAY_S, HOUR_S, date_of
from gateway.storage.log_entries import pack, to_row
from gateway.storage.pseudonyms import Pseudonyms
from gateway.storage.sql import insert_new
from gateway.storage.tables import feedback, requests
from tests.gateway.storage.support import entry


def times(from_hours_ago, to_hours_ago):
    now = int(time.time())
    return range(now - from_hours_ago * HOUR_S, now - to_hours_ago * HOUR_S, 300)


def serve(shop, times, *, clicked, logged=True):
    def write(connection):
        pseudonyms = Pseudonyms.load(connection)
        entries = [entry(str(at), tenant="shop", time=at) for at in times if logged]
        insert_new(connection, requests, [to_row(pack(one), pseudonyms) for one in entries])
        click = {"tenant": "shop", "item_id": "a", "type": "click", "expires": time.time() + DAY_S}
        events = [click | {"request_id": str(at), "time": at, "received": at + 5} for at in times]
        insert_new(connection, feedback, events if clicked else [])

    shop.with_database(lambda database: database.run(write))


def load(shop, times, *, clicked):
    rows = [
        f"i{at},{at},lamp,{id},{position},{int(clicked and id == 'a')}"
        for at in times
        for position, id in enumerate("ab", 1)
    ]
    shop.load(shop.table(*rows))


def problems(shop):
    return {one["kind"]: one["message"] for one in shop.json("report")["problems"]}


@pytest.mark.parametrize("hours_ago", [(8, 0), (40, 30)])
def test_an_import_does_not_hide_that_feedback_has_stopped(any_shop, hours_ago):
    serve(any_shop, times(20, 8), clicked=True)
    serve(any_shop, times(8, 0), clicked=False)
    before = problems(any_shop)
    load(any_shop, times(*hours_ago), clicked=True)
    assert list(before) == ["feedback_stopped"] and problems(any_shop) == before
    assert any_shop.json("report")["quality"]["notes"][0]["kind"] == "feedback_stopped"


@pytest.mark.parametrize("has_served", [True, False])
def test_imported_searches_without_clicks_are_no_outage(shop, has_served):
    (serve if has_served else load)(shop, times(20, 8), clicked=True)
    load(shop, times(8, 0), clicked=False)
    assert problems(shop) == {}


def test_a_shop_that_goes_live_after_an_import_and_sends_no_feedback(shop):
    load(shop, times(30, 0), clicked=True)
    serve(shop, times(8, 0), clicked=False)
    assert "none of the 96 searches" in problems(shop)["feedback_stopped"]


def test_an_import_does_not_hide_unmatched_feedback(shop):
    serve(shop, times(2, 1), clicked=True, logged=False)
    load(shop, times(40, 0), clicked=True)
    assert list(problems(shop)) == ["feedback_unmatched"]


def test_an_import_does_not_make_an_outage_count_in_the_click_rate(shop):
    start = int(time.time() // DAY_S - 2) * DAY_S
    outage = range(start, start + 2 * DAY_S, 600)
    serve(shop, range(start - 2 * DAY_S, start, 600), clicked=True)
    serve(shop, outage, clicked=False)
    load(shop, outage, clicked=True)
    quality = shop.json("report")["quality"]
    assert {week["click_rate"] for week in quality["weeks"]} - {None} == {1}
    assert quality["recent"]["last"] == str(date_of(start // DAY_S - 1))
