from gateway.storage.feedback import FeedbackEvent

# The mock vendor and the lexical provider both put these in the reverse order.
QUERY = "a1 b2 c3 d4 e5 f6"
CANDIDATES = [{"id": f"i{n}", "title": " ".join(["x", *QUERY.split()[:n]])} for n in range(6)]
AS_SENT = [candidate["id"] for candidate in CANDIDATES]
REVERSED = AS_SENT[::-1]


def scored_by(*providers, **rest):
    return {"stages": [{"type": "score", "providers": list(providers)}], **rest}


def trying(mode, variant=None, control=None, *, experiment=None, **rest):
    """A policy with one experiment, "try". By default input order meets the lexical provider."""
    return {
        "deadline_ms": 30_000,
        "pipelines": {"default": control or {}, "new": variant or scored_by("lexical")},
        "experiments": [{"name": "try", "mode": mode, "variant": "new", **(experiment or {})}],
        **rest,
    }


def arm_of(answer):
    return (answer["meta"]["experiment"] or {}).get("arm")


async def search(shop, user=None, query=QUERY, candidates=CANDIDATES, **rest):
    return await shop.rank(query, candidates, user={"id": user}, **rest)


async def user_in(shop, arm):
    for number in range(100):
        if arm_of(await search(shop, f"u{number}", shown=0)) == arm:
            return f"u{number}"
    raise AssertionError(f"nobody is in the arm {arm}")


async def act(shop, *events):
    """Each event is an answer, an item's id, and perhaps a dict of more."""
    await shop.gateway.feedback.add(
        "shop",
        [
            FeedbackEvent(
                **{"request_id": answer["request_id"], "id": item, "type": "click"} | dict(*more)
            )
            for answer, item, *more in events
        ],
        30,
    )


async def report_of(shop, name="try", **options):
    await shop.gateway.experiments.background.drain(30)
    return await shop.gateway.reports.experiment(
        shop.gateway.tenants.by_name["shop"], name, **options
    )


def codes(report):
    return [warning.code for warning in report.warnings]
