import asyncio
import json
import random
from collections import Counter

import pytest

from benchmarks.shoppers import Shoppers
from gateway.datasets.files import DataFile
from gateway.datasets.judgments import read_judgments
from gateway.evaluation.cost import CostCap
from gateway.storage.feedback import FeedbackEvent
from gateway.training.ltr.from_clicks import clicked_examples
from gateway.training.ltr.from_judgments import judged_examples
from tests.server import write_config
from tests.shop import ids, opened, policy

SCORE = {"type": "score", "providers": ["lexical"]}
LTR = {"type": "ltr", "model": "../model.json"}
THINGS = ["bag", "shoe", "lamp", "mug", "desk", "coat", "sofa", "bike"]


def search(chance):
    """Gold members want the dear items among those that match, and others the cheap ones."""
    thing, tier = chance.choice(THINGS), chance.choice(["gold", "plain"])
    candidates = []
    for number in range(8):
        title, price = chance.choice([thing, thing, "gift card"]), chance.randint(1, 100)
        label = int(title == thing and (price > 50) == (tier == "gold"))
        fields = {"title": title, "offer": {"price": price}}
        candidates.append({"id": number, "fields": fields, "label": label})
    query = f"{thing} {chance.randrange(20)}"
    return {"query": query, "user": {"attributes": {"tier": tier}}, "candidates": candidates}


def write_judgments(path, relabel=None):
    chance = random.Random(0)
    searches = [search(chance) for _ in range(120)]
    for candidate in (one for each in searches for one in each["candidates"] if relabel):
        candidate["label"] = relabel(candidate, chance)
    path.write_text("\n".join(map(json.dumps, searches)))


def about_in(printed):
    return json.JSONDecoder().raw_decode(printed)[0]


def best_for(tier, run, tmp_path):
    offers = {"card": ("gift card", 90), "cheap": ("bag", 10), "dear": ("bag", 90)}
    candidates = [{"id": k, "title": t, "offer": {"price": p}} for k, (t, p) in offers.items()]
    body = {"query": "bag 1", "user": {"attributes": {"tier": tier}}, "candidates": candidates}
    (tmp_path / "request.json").write_text(json.dumps(body))
    return ids(json.loads(run("rank", "request.json", "--config", ".")[1]))[0]


@pytest.mark.parametrize(
    "options", [(), ("--ranker", "neural"), ("--ranker", "neural", "--loss", "pointwise")]
)
def test_a_policy_can_name_its_model_before_it_is_trained(run, tmp_path, options):
    write_judgments(tmp_path / "judged.jsonl")
    write_config(tmp_path, shop=policy(SCORE, LTR))
    assert run("check", "--config", ".")[0] == 1

    train = ("train", "ltr", "judged.jsonl", "--config", ".", "--out", "model.json", "--json")
    code, printed = run(*train, *options)
    about = about_in(printed)
    assert (code, about["verdict"]) == (0, "better")
    assert about["importance"]["item.offer.price (number)"] > 0.1
    assert run("check", "--config", ".")[0] == 0
    assert [best_for(tier, run, tmp_path) for tier in ("gold", "plain")] == ["dear", "cheap"]


def test_no_gain_is_said_plainly_and_replaces_no_model(run, tmp_path):
    write_judgments(tmp_path / "judged.jsonl", lambda one, _: one["fields"]["title"] in THINGS)
    write_config(tmp_path, shop=policy(SCORE))
    (tmp_path / "model.json").write_text("in service")
    train = ("train", "ltr", "judged.jsonl", "--config", ".", "--out", "model.json")
    assert "No gain" in run(*train)[1]
    assert (tmp_path / "model.json").read_text() == "in service"
    assert "do not serve it" in run(*train, "--force")[1]
    assert json.loads((tmp_path / "model.json").read_text())["format"] == 1


@pytest.mark.parametrize("best_first", [True, False])
def test_a_file_in_order_of_label_gives_nothing_away(run, tmp_path, best_first):
    chance = random.Random(0)
    rows = [
        f"query {query},{query}-{item},thing,{chance.randrange(99)},{label}\n"
        for query in range(60)
        for item, label in enumerate(sorted([0, 0, 0, 1, 2], reverse=best_first))
    ]
    (tmp_path / "judged.csv").write_text("query,id,title,price,label\n" + "".join(rows))
    write_config(tmp_path, shop=policy(SCORE))
    printed = run("train", "ltr", "judged.csv", "--config", ".", "--out", "model.json", "--json")[1]
    about = about_in(printed)
    assert about["verdict"] == "undecided"
    assert about["held_out"]["before"]["nDCG@10"] == pytest.approx(0.67, abs=0.06)  # As by chance.


def test_a_gain_that_may_be_luck_replaces_no_model(run, tmp_path):
    """The cheap item always wins, but five queries are too few to be sure of it."""
    rows = "".join(f"q{n // 8},{n},thing,{9 - n % 8},{int(n % 8 > 5)}\n" for n in range(40))
    (tmp_path / "judged.csv").write_text(f"query,id,title,price,label\n{rows}q0,last,thing,9,0")
    write_config(tmp_path, shop=policy(SCORE))
    (tmp_path / "model.json").write_text("in service")
    train = ("train", "ltr", "judged.csv", "--config", ".", "--out", "model.json", "--json")
    about = about_in(run(*train)[1])
    assert about["held_out"]["gain"]["mean"] > 0 and about["verdict"] == "undecided"
    assert (tmp_path / "model.json").read_text() == "in service"


@pytest.mark.parametrize(("days", "is_ambiguous"), [(12, True), (28, False)])
def test_dates_are_called_out_unless_their_column_tells_day_from_month(
    run, tmp_path, days, is_ambiguous
):
    dates = [f"{n % days + 1}/{n % 4 + 1}/2027" for n in range(28)]
    rows = "".join(f"q{n // 2},Bag {n},{date},{n % 3}\n" for n, date in enumerate(dates))
    (tmp_path / "judged.csv").write_text(f"query,title,added,label\n{rows}")
    write_config(tmp_path, shop=policy(SCORE))
    printed = run("train", "ltr", "judged.csv", "--config", ".", "--out", "model.json")[1]
    assert ("item.added is not used as a date" in printed) == is_ambiguous


def test_too_little_to_learn_from_is_explained(run, tmp_path):
    write_config(tmp_path, shop=policy(SCORE))
    (tmp_path / "judged.csv").write_text("query,title,label\nbag,Bag,1\nbag,Lamp,0\n")
    options = ("--config", ".", "--out", "model.json")
    assert "found 1; judge more" in run("train", "ltr", "judged.csv", *options)[1]
    assert "capture" in run("train", "ltr", *options)[1]
    assert not (tmp_path / "model.json").exists()


async def click(shop, answer, items):
    events = [{"request_id": answer["request_id"], "id": item, "type": "click"} for item in items]
    await shop.gateway.feedback.add(
        "shop", [FeedbackEvent.model_validate(one) for one in events], 30
    )


def test_it_learns_from_clicks_on_captured_requests(run, tmp_path):
    async def serve():
        chance, shoppers = random.Random(0), Shoppers(chances=(0.05, 0.9))
        async with opened(tmp_path, policy(SCORE, log={"capture": 1})) as shop:
            clicking = []
            for body in (search(chance) for _ in range(500)):
                labels = [candidate.pop("label") for candidate in body["candidates"]]
                answer = await shop.rank(**body)
                places = shoppers.clicks([labels[item] for item in ids(answer)])
                clicking += [(answer, [ids(answer)[place] for place in places])] * bool(places)
            await asyncio.gather(*(click(shop, *one) for one in clicking))

    asyncio.run(serve())
    options = ("--config", ".", "--out", "model.json", "--json")
    write_config(tmp_path, shop=policy(SCORE | {"name": "renamed"}))
    assert "had other stages (score:lexical)" in run("train", "ltr", *options)[1]

    write_config(tmp_path, shop=policy(SCORE, LTR))
    assert about_in(run("train", "ltr", *options)[1])["verdict"] == "better"
    assert [best_for(tier, run, tmp_path) for tier in ("gold", "plain")] == ["dear", "cheap"]


async def test_examples_hold_only_what_was_known_when_they_were_served(open_shop):
    shop = await open_shop(policy(SCORE, {"type": "clicks"}, log={"capture": 1}))
    gateway = shop.gateway
    for user in ("ann", "bo", "bo"):
        answer = await shop.rank("bag", ["bag", "lamp", "mug"], user={"id": user})
        await click(shop, answer, [2])
        await gateway.request_log.flush()
        await gateway.load_clicks()

    left_out = Counter()
    later, first = gateway.database.read_sync(
        lambda connection: list(clicked_examples(connection, "shop", ["score:lexical"], left_out))
    )
    assert left_out.total() == 1, "one shopper's repeated click counts once"
    assert first.inputs.observed.clicks[2].clicks == 0 < later.inputs.observed.clicks[2].clicks
    assert first.outcome.gains[:2] == [0, 0]
    assert first.outcome.gains[2] > 1.5, "a click at rank 3 is worth more than one at the top"


async def test_clicks_do_not_give_judgments_away_through_an_earlier_stage(open_shop, tmp_path):
    shop = await open_shop(policy(SCORE, {"type": "clicks"}, SCORE | {"name": "last"}))
    gateway, texts = shop.gateway, ["bag", "lamp", "mug"]
    judged = [{"text": text, "label": int(text == "mug")} for text in texts]
    (tmp_path / "judged.jsonl").write_text(json.dumps({"query": "bag", "candidates": judged}))

    async def observed():
        tenant, queries = (
            gateway.tenants.by_name["shop"],
            read_judgments(DataFile.read(tmp_path / "judged.jsonl")),
        )
        [example] = await judged_examples(tenant, "default", queries, CostCap(None), Counter())
        seen = example.inputs.observed
        return seen.order, seen.scores, seen.clicks

    before = await observed()
    for user in range(20):
        await click(shop, await shop.rank("bag", texts, user={"id": user}), [2])
    await gateway.request_log.flush()
    await gateway.load_clicks()
    assert ids(await shop.rank("bag", texts)) == [0, 2, 1], "the clicks have been learned"
    assert await observed() == before


def test_a_ranker_learns_and_names_the_one_model_that_scored_most_searches(run, tmp_path):
    write_judgments(tmp_path / "judged.jsonl")
    labelled = [{"id": n, "fields": {"title": t}, "label": n} for n, t in enumerate(["灯", "背包"])]
    with (tmp_path / "judged.jsonl").open("a") as file:
        file.write("\n" + json.dumps({"query": "背包", "candidates": labelled}))
    write_config(tmp_path, shop=policy({"type": "score", "providers": ["local"]}))
    code, printed = run("train", "ltr", "judged.jsonl", "--config", ".", "--out", "model.json")
    model = json.loads((tmp_path / "model.json").read_bytes())
    assert (code, model["scorers"]) == (0, {"score": "cross-encoder/ms-marco-MiniLM-L6-v2"}), (
        printed
    )
    [(reason, count)] = model["about"]["left_out"].items()
    assert ("mmarco" in reason, count) == (True, 1)


def test_columns_that_give_the_labels_away_are_left_out(run, tmp_path):
    chance = random.Random(0)
    rows = ["query,id,title,label,purchase,Engagement,orders_30d,Unit Price,brand_id"]
    for query in range(40):
        for item in chance.sample(range(30), 8):
            label = int(chance.random() < item / 30)
            outcomes = f"{int(label and chance.random() < 0.8)},{label + chance.random() / 2:.2f}"
            rows.append(f"q{query},{item},bag,{label},{outcomes},{item + 1},{item % 7},{item % 3}")
    (tmp_path / "judged.csv").write_text("\n".join(rows))
    write_config(tmp_path, shop=policy(SCORE))
    train = ("train", "ltr", "judged.csv", "--config", ".", "--out", "model.json", "--force")

    def fields_read(*options):
        assert run(*train, *options)[0] == 0
        text = (tmp_path / "model.json").read_text()
        names = ("purchase", "engagement", "orders_30d", "unit_price")
        assert "item.brand_id (number)" not in text
        return [name for name in names if f"item.{name}" in text]

    assert fields_read() == ["orders_30d", "unit_price"]
    assert "Left out the field 'purchase'" in run(*train)[1]
    assert fields_read("--exclude-field", "Unit Price") == ["orders_30d"]
    assert fields_read("--field", "purchase") == ["purchase"]
    assert 'did you mean "purchase"' in run(*train, "--field", "purchse")[1]


def test_a_candidate_with_no_label_is_not_learned_as_irrelevant(run, tmp_path):
    def hide_most_relevant(one, chance):
        return None if one["label"] and chance.random() < 0.3 else one["label"]

    write_judgments(tmp_path / "judged.jsonl", hide_most_relevant)
    queries = read_judgments(DataFile.read(tmp_path / "judged.jsonl"))

    async def examples():
        async with opened(tmp_path, policy(SCORE)) as shop:
            tenant = shop.gateway.tenants.by_name["shop"]
            return await judged_examples(tenant, "default", queries, CostCap(None), Counter())

    learned = sum(len(one.rows) for one in asyncio.run(examples()))
    assert learned == sum(sum(query.judged) for query in queries) < 120 * 8
