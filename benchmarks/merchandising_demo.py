"""The Merchandising page over a made-up shoe shop.

python -m benchmarks.merchandising_demo                # Serves until Ctrl-C.
python -m benchmarks.merchandising_demo docs/images    # Saves the screenshot there instead.
"""

import signal
import sys
from contextlib import suppress
from datetime import date
from pathlib import Path

from tests.boot_shop import BOOTS, boot_shop
from tests.browser import chromium, open_console, settle
from tests.server import Server


def photograph(server, folder):
    year = date.today().year + 1
    campaign = f"campaign=Winter&from={year}-12-01&until={year}-12-26&at={year}-12-01"
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1200, "height": 1040})
        open_console(page, server, f"merchandising?query=boots&{campaign}")
        products = page.get_by_role("list", name="Results").get_by_role("listitem")
        for title, place in (("Red rain boots", 0), ("Moss hiking boots", 1)):
            page.get_by_role("button", name=f"Move {title}").click()
            page.get_by_label("Pin at position").fill(str(place + 1))
            page.keyboard.press("Enter")
            products.nth(place).get_by_text(title).wait_for()
        for action in ("Boost Moss ankle boots", "Hide Black rain boots"):
            page.get_by_role("button", name=action).click()
        page.get_by_text("4 curations added").wait_for()
        settle(page)
        page.evaluate("scrollTo(0, 0)")
        page.mouse.move(0, 0)
        page.screenshot(path=folder / "merchandising.png")


def main():
    with (
        boot_shop() as shop,
        Server({}, {"shoes": shop | {"pipelines": {"default": {}}}}) as server,
    ):
        for query in ("boots", "boots", "winter boots"):
            server.rank(query, BOOTS)
        if len(sys.argv) > 1:
            photograph(server, Path(sys.argv[1]))
        else:
            print(f"{server.url}/console#merchandising", flush=True)
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            with suppress(KeyboardInterrupt):
                signal.pause()


if __name__ == "__main__":
    main()
