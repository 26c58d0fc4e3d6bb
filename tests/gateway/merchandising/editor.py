"""The Merchandising page, as a test drives it."""

from playwright.sync_api import expect

from tests.boot_shop import BOOTS
from tests.browser import assert_accessible, assert_fits, settle, sign_in
from tests.gateway.merchandising.support import KEYS, call
from tests.shop import ids

ENGINE = [one["id"] for one in BOOTS]


def search_boots(server, query="boots", **rest):
    body = {"query": query, "candidates": BOOTS, **rest}
    return call(server, "POST", "/v1/rank", "SHOP", body).raise_for_status().json()


def served(server, **rest):
    return ids(search_boots(server, **rest))


class Editor:
    def __init__(self, page, server, key="ANN", place="query=boots"):
        self.page, self.dialog = page, page.get_by_role("dialog")
        self.products = page.get_by_role("list", name="Results").get_by_role("listitem")
        self.bar = page.locator(".draft-bar")
        page.goto(f"{server.url}/console?tenant=shop#merchandising?{place}")
        if key:
            sign_in(page, KEYS[key])
        settle(page)

    def button(self, name):
        within = self.dialog if self.dialog.count() else self.page
        return within.get_by_role("button", name=name, exact=True)

    def press(self, *names):
        for name in names:
            self.button(name).click()
            settle(self.page)

    def submit(self, name):
        self.button(name).click()
        expect(self.dialog).to_have_count(0)
        settle(self.page)

    def fill(self, fields):
        within = self.dialog if self.dialog.count() else self.page
        for label, value in fields.items():
            field = within.get_by_label(label, exact=True).last
            if field.evaluate("field => field.tagName") == "SELECT":
                field.select_option(label=value)
            else:
                field.fill(value)

    def order(self):
        settle(self.page)
        return self.products.evaluate_all("all => all.map(one => one.dataset.id)")

    def expect_first(self, *wanted):
        for place, one in enumerate(wanted):
            expect(self.products.nth(place)).to_have_attribute("data-id", one)
        settle(self.page)

    def drag(self, start, end):
        self.products.nth(end - 1).scroll_into_view_if_needed()
        self.products.nth(start - 1).locator(".picture").hover()
        self.page.mouse.down()
        self.page.mouse.move(*middle(self.products.nth(end - 1)).values(), steps=3)
        expect(self.products.nth(end - 1)).to_have_attribute("data-target", f"Pin at {end}")
        self.page.mouse.up()

    def choose_sheet(self, saved):
        file = {"name": "sheet.csv", "mimeType": "text/csv", "buffer": saved}
        self.dialog.get_by_label("Choose a file").set_input_files(file)
        settle(self.page)

    def publish(self, version):
        self.press("Review and publish…")
        self.submit("Publish")
        expect(self.bar).to_contain_text(f"Version {version} is live")

    def check(self):
        settle(self.page)
        assert_accessible(self.page)
        assert_fits(self.page)


def middle(element):
    box = element.bounding_box()
    return {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
