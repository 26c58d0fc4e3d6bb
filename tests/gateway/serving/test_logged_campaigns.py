from gateway.storage.log_reader import read_requests
from tests.shop import policy


async def test_each_page_logs_its_own_campaigns(open_shop):
    rules = [
        {"action": "pin", "ids": [3, 9], "position": 1, "campaign": "winter"},
        {"action": "pin", "id": 0, "position": 4, "campaign": "paid"},
    ]
    shop, items = await open_shop(policy(rules=rules)), [{"id": n} for n in range(5)]
    first = await shop.rank("q", items, top_n=2)
    await shop.rank("q", items, offset=2, page_of=first["request_id"])
    await shop.gateway.request_log.flush()
    logged = await shop.gateway.database.report(lambda c: list(read_requests(c, "shop")))
    assert [(one.merchandising.campaigns, one.merchandising.missing_pins) for one in logged] == [
        ({"3": "winter"}, ["9"]),
        ({"0": "paid"}, []),
    ]
