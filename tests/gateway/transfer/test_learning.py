"""What imported searches feed."""

import json
import random
import time

import pytest

from gateway.training.reranker.from_log import captured_searches

LEXICAL = {"type": "score", "providers": ["lexical"], "fields": ["title"]}


@pytest.mark.parametrize(("days_ago", "first"), [(1, "c"), (700, "a")])
def test_the_clicks_stage_learns_and_evidence_ages(any_shop, days_ago, first):
    at = time.time() - days_ago * 86_400
    rows = [
        f"{n},{at + n},lamp,{id},{position},{int(id == 'c' and n % 2)},u{n}"
        for n in range(200)
        for id, position in zip("abc", (1, 2, 4), strict=True)
    ]
    any_shop.load(any_shop.table(*rows, more=",user_id"))
    request = {"query": "Lamp", "candidates": [{"id": id, "title": id} for id in "abc"]}
    (any_shop.folder / "request.json").write_text(json.dumps(request))
    assert any_shop.json("rank", "request.json")["results"][0]["id"] == first


def test_the_quality_report_and_the_trainers(shop):
    shop.configure({"pipelines": {"default": {"stages": [LEXICAL]}}})
    chance, rows, at = random.Random(0), [], time.time() - 86_400
    for n in range(600):
        for position, item in enumerate(chance.sample(range(30), 5), 1):
            click = int(chance.random() < (0.6 if item % 5 == 0 else 0.02))
            seconds = click * chance.randrange(5, 90)
            about = f"u{n // 3},thing {item},{5 - item % 5},{seconds}"
            rows.append(f"{n},{at + n},thing q{n % 40},p{item},{position},{click},{about}")
    shop.load(shop.table(*rows, more=",user_id,title,stars,seconds"))

    assert '"searches": 600' in json.dumps(shop.json("report"))
    assert shop.json("train", "expansion", "--out", "expansion.model")["queries"] == 40
    labelled = shop.read(lambda c: captured_searches(c, "shop", clicks=True, only_clicked=True))
    assert len(labelled) == 40 and sum(bool(one.labels) for one in labelled) > 20
    about = shop.json("train", "ltr", "--out", "ltr.json")
    assert about["verdict"] == "better" and "stars" in next(iter(about["importance"]))
    assert list(about["fields_left_out"]) == ["seconds"]
    assert not any("seconds" in name for name in about["importance"])


@pytest.mark.parametrize(
    ("heading", "cell", "sent"),
    [
        ("attributes.category", "Lamps", "lamps"),
        ("ATTRIBUTES.CATEGORY", "lamps", "lamps"),
        ("attributes.category", "12.0", 12),
        ("attributes.category", '"[""home"",""lamps""]"', ["home", "lamps"]),
    ],
)
def test_a_category_page_finds_its_imported_clicks(shop, heading, cell, sent):
    rows = [
        f"{n},{time.time() - 1000 + n},,{id},{position},{int(id == 'c' and n % 2)},{cell}"
        for n in range(200)
        for position, id in enumerate("abc", 1)
    ]
    shop.load(shop.table(*rows, more=f",{heading}"))
    items = [{"id": id, "title": id} for id in "abc"]
    request = {"query": "", "attributes": {"category": sent}, "candidates": items}
    (shop.folder / "request.json").write_text(json.dumps(request))
    assert shop.json("rank", "request.json")["results"][0]["id"] == "c"
