"""A made-up shoe shop on loopback: its search engine, and a drawn picture of each product."""

from contextlib import contextmanager

from tests.mock_engine import MockEngine, hits

COLOURS = {"Tan": "#b97a45", "Black": "#33343c", "Moss": "#5f7a4e", "Red": "#b5403a"}
# A family's name, brand, price, and how far down the picture its shaft starts.
FAMILIES = [
    ("hiking boots", "Fellgrip", 120, 44),
    ("rain boots", "Marlowick", 55, 16),
    ("ankle boots", "Norrby", 95, 58),
    ("slippers", "Norrby", 25, 82),
]
PRODUCTS = [
    {
        "id": f"{family.split()[0]}-{colour.lower()}",
        "title": f"{colour} {family}",
        "brand": brand,
        "family": family,
        "category": family.split()[-1].title(),
        "price": price + 5 * shade,
        "sponsored": colour == "Red",
        "image": f"/{shade}/{top}",
    }
    for shade, colour in enumerate(COLOURS)
    for family, brand, price, top in FAMILIES
]
BOOTS = [one for one in PRODUCTS if one["category"] == "Boots"]


def _search(call):
    if "ids" in call.body:
        return hits([one for one in PRODUCTS if one["id"] in call.body["ids"]])
    words = call.body["words"].lower().split()
    return hits([one for one in PRODUCTS if all(word in one["title"].lower() for word in words)])


def _picture(call):
    shade, top = map(int, call.path.split("/")[1:])
    return f"""<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 200 150">
        <rect width="200" height="150" fill="#f4f1ec"/>
        <ellipse cx="104" cy="129" rx="66" ry="5" fill="#0002"/>
        <path d="M54 {top}h48L104 84q10 9 34 13q22 4 22 21H50q-2-16 3-30z"
            fill="{list(COLOURS.values())[shade]}"/>
        <rect x="52" y="{top - 4}" width="52" height="9" rx="4" fill="#dccdb6"/>
        <path d="M48 116h114v6q0 5-6 5H92l-8-4v4H48z" fill="#4a3b30"/></svg>""".encode()


@contextmanager
def boot_shop():
    """Yields the keys of a policy that lead to it."""
    with MockEngine(_search) as engine, MockEngine(_picture) as pictures:
        pictures.headers = {"Content-Type": "image/svg+xml"}
        source = {
            "url": engine.url,
            "body": {"words": "{{query}}"},
            "by_category": {"body": {"words": "{{category}}"}},
            "by_ids": {"body": {"ids": "{{ids}}"}},
        }
        yield {"source": source, "pictures": {"hosts": [pictures.url]}, "log": {"capture": 1}}
