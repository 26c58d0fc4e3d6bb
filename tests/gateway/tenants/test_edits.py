"""What becomes of each kind of edit. No test races a timer: each says when files have settled."""

import asyncio
import os
from contextlib import asynccontextmanager
from math import inf

import pytest

from gateway.runtime import Gateway
from gateway.tenants import reloader
from gateway.tenants.config import watch
from gateway.tenants.config.loading import load_config
from policies.config import files
from policies.config.references import Scope
from policies.loading.yaml_source import Source
from tests.server import write_config
from tests.shop import Shop, ids, outcomes, warning_codes

NO_STAGES = "pipelines: {default: {stages: []}}\n"
HIDE_X = """- {action: hide, where: 'item.id == "x"'}\n"""
HIDE_Y = HIDE_X.replace('"x"', '"y"')
SHOP = """\
pipelines:
  default:
    stages: []
include:
  - ../shared.yaml
rules:
  - action: pin
    id: z
    position: 1
  - name: recalled
    action: hide
    where: >
      item.id == "v"
      || item.id == "w"
  - action: hide
    where: item.id == "x"
api_keys_env:
  - A_KEY
  - B_KEY
budget_usd:
  day: 5
"""


def keyed(variables, rest=""):
    return f"api_keys_env: [{variables}]\n{NO_STAGES}{rest}"


class Served(Shop):
    def __init__(self, gateway, folder):
        super().__init__(gateway)
        self.folder, self.reloader = folder, reloader.Reloader(gateway.registry, folder)

    async def edit(self, gateway=None, **tenants):
        """Returns when all that need not wait has been applied."""
        write_config(self.folder, gateway, **tenants)
        await asyncio.sleep(watch.INTERVAL_S)
        for _ in range(4):
            await self.reloader._step()
            while self.reloader._watcher.is_busy:
                await self.reloader._step()

    def owners(self, keys="abc"):
        found = (self.gateway.tenants.with_key(f"key-{key}") for key in keys)
        return [tenant and tenant.name for tenant in found]

    async def shown(self, tenant="shop"):
        answer = await self.rank(
            "q", [{"id": one, "title": "mug"} for one in "vwxyz"], tenant=tenant
        )
        return "".join(ids(answer))

    @property
    def mistakes(self):
        return self.gateway.registry.config.mistakes


@pytest.fixture
def settle(monkeypatch):
    def files_settle(after_s):
        monkeypatch.setattr(reloader, "SETTLE_S", after_s)

    files_settle(inf)
    return files_settle


@pytest.fixture
def serving(tmp_path, monkeypatch, settle):
    monkeypatch.setattr(watch, "INTERVAL_S", 0.002)
    monkeypatch.setattr(watch, "BATCH_S", 0)
    monkeypatch.setattr(reloader, "QUIET_S", 0)
    for name in "ABC":
        monkeypatch.setenv(f"{name}_KEY", f"key-{name.lower()}")
    folder = tmp_path / "config"
    folder.mkdir()
    (folder / "shared.yaml").write_text(HIDE_Y)

    @asynccontextmanager
    async def serve(settings=None, **tenants):
        config = load_config(write_config(folder, settings, **tenants))
        assert not config.all_mistakes()
        async with Gateway(config, tmp_path / "data") as gateway:
            await gateway.registry.start()
            served = Served(gateway, folder)
            yield served
            served.reloader._watcher.close()

    return serve


@pytest.fixture
def parsed(monkeypatch):
    """The names of the YAML files that are parsed."""
    names, parse = [], Source.__init__

    def counting(self, path, read):
        names.append(path.name)
        parse(self, path, read)

    monkeypatch.setattr(Source, "__init__", counting)
    return names


@pytest.mark.parametrize("inserted", ["", """  - {action: hide, where: 'item.id == "u"'}\n"""])
async def test_a_write_that_stalls_anywhere_shows_nothing_and_opens_no_door(serving, inserted):
    text = SHOP.replace("rules:\n", f"rules:\n{inserted}")
    async with serving(shop=SHOP) as shop:
        for cut in range(0, len(text), 3):
            await shop.edit(shop=text[:cut])
            assert (await shop.shown(), shop.owners("ac")) == ("z", ["shop", None]), text[:cut]
            assert shop.gateway.tenants.by_name["shop"].budgets, text[:cut]


async def test_a_cut_at_a_line_end_revokes_no_key(serving):
    async with serving(shop=SHOP) as shop:
        await shop.edit(shop=SHOP[: SHOP.index("  - B_KEY")])
        assert shop.owners() == ["shop", "shop", None]


async def test_a_removed_rule_waits_but_not_the_key_or_filter_in_the_same_edit(serving, settle):
    async with serving(shop=keyed("A_KEY, B_KEY", f"rules:\n{HIDE_X}")) as shop:
        await shop.edit(shop=keyed("A_KEY", f"rules:\n{HIDE_Y}"))
        assert (await shop.shown(), shop.owners()) == ("vwz", ["shop", None, None])
        settle(0)
        await shop.edit()
        assert await shop.shown() == "vwxz"


async def test_changed_rules_do_not_wait(serving):
    rules = """rules:
- {action: pin, id: %s, position: 1}
- {name: recalled, action: hide, where: 'item.id == "%s"'}
"""
    async with serving(shop=keyed("A_KEY", rules % ("z", "v"))) as shop:
        await shop.edit(shop=keyed("A_KEY", rules % ("y", "w")))
        assert await shop.shown() == "yvxz"


async def test_a_cut_include_or_gateway_file_waits(serving, settle):
    settings = "providers:\n  words:\n    type: lexical\n    enabled: false\n"
    stages = "pipelines: {default: {stages: [{type: score, providers: words}]}}"
    async with serving(settings, shop=f"include: ../shared.yaml\n{stages}") as shop:
        (shop.folder / "shared.yaml").write_text(HIDE_Y + HIDE_X)
        await shop.edit()
        (shop.folder / "shared.yaml").write_text(HIDE_Y)
        await shop.edit(settings.removesuffix("    enabled: false\n"))
        assert await shop.shown() == "vwz"
        assert outcomes(await shop.rank("q", ["q"])) == [("words", "skipped")]
        settle(0)
        await shop.edit()
        assert await shop.shown() == "vwxz"
        assert outcomes(await shop.rank("q", ["q"])) == [("words", "ok")]


async def test_a_prompt_file_is_followed_unless_it_is_cut(serving, tmp_path):
    prompt = tmp_path / "config/prompt.txt"
    text = "Rank for a shop: {{ query }} {{ documents }}\nPrefer exact matches of {{ query }}\n"
    prompt.write_text(text)
    stage = {"type": "score", "providers": ["llm"], "prompt_file": "../prompt.txt"}
    settings = {"providers": {"llm": {"type": "llm", "model": "any", "enabled": False}}}
    async with serving(settings, shop={"pipelines": {"default": {"stages": [stage]}}}) as shop:
        versions = []
        for written in (text, text.splitlines()[0], text.replace("shop", "library")):
            prompt.write_text(written)
            await shop.edit()
            versions.append(shop.gateway.tenants.by_name["shop"].policy.version)
        assert versions[0] == versions[1] != versions[2]
        assert not shop.mistakes


async def test_the_last_key_never_goes(serving, settle):
    settle(0)
    async with serving(shop=keyed("A_KEY")) as shop:
        await shop.edit(shop=NO_STAGES)
        assert shop.owners() == ["shop", None, None]
        assert "last key" in str(shop.mistakes["shop"])
        (shop.folder / "tenants/shop.yaml").rename(shop.folder / "tenants/open.yaml")
        await shop.edit()
        assert shop.owners() == ["shop", None, None]


async def test_the_admin_key_stays_where_it_is_the_only_one(serving, settle):
    settle(0)
    async with serving("admin_key_env: A_KEY", shop=NO_STAGES) as shop:
        await shop.edit("{}")
        assert shop.gateway.tenants.is_admin("key-a")
        assert "last key" in str(shop.mistakes[None])


@pytest.mark.parametrize("other", [NO_STAGES, keyed("A_KEY"), keyed("UNSET"), "oops: [", ""])
async def test_no_mistake_blocks_a_revocation(serving, other):
    async with serving(shop=keyed("A_KEY, B_KEY")) as shop:
        await shop.edit("providers: 5", other=other)
        await shop.edit(shop=keyed("A_KEY", "dedline_ms: 5"))
        assert shop.owners() == ["shop", None, None]
        assert set(shop.mistakes) == {None, "shop", "other"}


@pytest.mark.parametrize(
    ("broken", "owners"),
    [
        (keyed("A_KEY", "rules: [\n"), ["shop", None, None]),
        (keyed("C_KEY", NO_STAGES), [None, None, "shop"]),
        ("a: b: c\r\napi_keys_env:\r\n# - A_KEY\r\n\r\n- B_KEY", [None, "shop", None]),
        ("api_keys_env:\n  - A_KEY\n  - 'B_K", ["shop", "shop", None]),
        ("api_keys_env: [A_KEY]\napi_keys_env: [B_KEY]\n", ["shop", "shop", None]),
        ("api_keys_env: []\nrules: [\n", ["shop", "shop", None]),
    ],
)
async def test_keys_are_read_despite_a_syntax_error_elsewhere(serving, broken, owners):
    async with serving(shop=keyed("A_KEY, B_KEY")) as shop:
        await shop.edit(shop=broken)
        assert (shop.owners(), list(shop.mistakes)) == (owners, ["shop"])


async def test_tenants_can_swap_keys_and_files_be_renamed(serving):
    async with serving(shop=keyed("A_KEY"), other=keyed("B_KEY")) as shop:
        await shop.edit(shop=keyed("B_KEY"))
        assert (shop.owners(), list(shop.mistakes)) == (["shop", "other", None], ["shop"])
        await shop.edit(other=keyed("A_KEY"))
        assert (shop.owners(), shop.mistakes) == (["other", "shop", None], {})
        (shop.folder / "tenants/other.yaml").rename(shop.folder / "tenants/third.yml")
        await shop.edit()
        assert (shop.owners(), shop.mistakes) == (["third", "shop", None], {})


async def test_a_keyless_tenant_keeps_others_out_until_it_has_a_key(serving):
    async with serving(shop=NO_STAGES) as shop:
        await shop.edit(other=keyed("B_KEY"))
        assert (shop.owners(), list(shop.mistakes)) == (["shop"] * 3, ["other"])
        await shop.edit(shop=keyed("A_KEY"))
        assert (shop.owners(), shop.mistakes) == (["shop", "other", None], {})


async def test_only_what_changed_is_parsed(serving, parsed):
    including = "include: ../shared.yaml\n"
    async with serving(shop=keyed("A_KEY", including), other=keyed("B_KEY", including)) as shop:
        assert sorted(parsed) == ["gateway.yaml", "other.yaml", "shared.yaml", "shop.yaml"]
        parsed.clear()
        untouched = shop.gateway.tenants.by_name["other"]
        await shop.edit(shop=keyed("A_KEY, C_KEY", including), other=keyed("B_KEY", including))
        await shop.edit({"providers": {"words": {"type": "lexical"}}})
        assert shop.gateway.tenants.by_name["other"] is untouched
        (shop.folder / "shared.yaml").write_text(HIDE_Y + HIDE_X)
        await shop.edit()
        assert parsed == ["shop.yaml", "gateway.yaml", "shared.yaml"]
        assert [await shop.shown(), await shop.shown("other")] == ["vwz", "vwz"]


async def test_a_provider_added_later_mends_the_policy_that_names_it(serving):
    async with serving(shop=NO_STAGES) as shop:
        await shop.edit(shop="pipelines: {default: {stages: [{type: score, providers: words}]}}")
        assert warning_codes(await shop.rank("q", ["q"])) == ["stale_policy"]
        await shop.edit({"providers": {"words": {"type": "lexical"}}})
        answer = await shop.rank("q", ["q"])
        assert (outcomes(answer), warning_codes(answer)) == ([("words", "ok")], [])


async def test_a_provider_that_is_removed_is_a_mistake_of_the_policy_that_names_it(serving):
    scored = "pipelines: {default: {stages: [{type: score, providers: words}]}}"
    async with serving({"providers": {"words": {"type": "lexical"}}}, shop=scored) as shop:
        await shop.edit({"providers": {}})
        answer = await shop.rank("q", ["q"])
        assert (outcomes(answer), warning_codes(answer)) == ([("words", "ok")], ["stale_policy"])


async def test_a_swapped_symlink_is_an_edit(serving):
    async with serving(shop=keyed("A_KEY, C_KEY"), other=keyed("B_KEY")) as shop:
        write_config(shop.folder / "next", shop=keyed("A_KEY"), other=keyed("B_KEY"))
        (shop.folder / "tenants").rename(shop.folder / "old")
        await shop.edit()
        assert shop.owners() == ["shop", "other", "shop"]
        (shop.folder / "tenants").symlink_to("next/tenants")
        await shop.edit()
        assert (shop.owners(), shop.mistakes) == (["shop", "other", None], {})


async def test_a_replaced_worker_serves_no_key_that_was_revoked_since_the_start(serving):
    async with serving(shop=keyed("A_KEY, C_KEY"), other=keyed("B_KEY")) as shop:
        write_config(shop.folder, shop=keyed("A_KEY"), other="oops: 1")
        await shop.reloader.catch_up()
        assert shop.owners() == ["shop", "other", None]


@pytest.mark.parametrize("kept_bytes", [2, 100])
def test_a_model_is_parsed_once_for_each_version(tmp_path, monkeypatch, kept_bytes):
    monkeypatch.setattr(files, "MAX_KEPT_BYTES", kept_bytes)
    cache, model = files.FileCache(), tmp_path / "model"

    def load():
        cache.refresh()
        return Scope({}, tmp_path, cache=cache).load("model", bytearray)

    model.write_bytes(b"first")
    assert load() is load()
    model.write_bytes(b"second")
    assert load() == b"second"


def test_a_pipe_is_a_mistake_and_not_a_wait(tmp_path):
    write_config(tmp_path, shop="{}")
    os.mkfifo(tmp_path / "tenants/pipe.yaml")
    assert "not a regular file" in str(load_config(tmp_path).mistakes["pipe"])


def editors(shop, keys="abc"):
    return [shop.gateway.tenants.editor_with(f"key-{key}") for key in keys]


@pytest.mark.parametrize("rest", ["", "rules: [{action: nonsense}]\n", "rules: [\n"])
async def test_an_editor_is_revoked_whatever_else_the_file_says(serving, rest):
    both = "editor_keys_env:\n  ann: B_KEY\n  bob: C_KEY\n"
    async with serving(shop=keyed("A_KEY", both)) as shop:
        await shop.edit(shop=keyed("A_KEY", both.replace("  ann", "  # ann") + rest))
        assert editors(shop) == [None, None, ("shop", "bob")]


@pytest.mark.parametrize(
    "edit",
    [
        {"other": keyed("C_KEY", "editor_keys_env: {eve: B_KEY}")},
        {"other": keyed("C_KEY", "editor_keys_env: {eve: A_KEY}")},
        {"other": keyed("C_KEY", "editor_keys_env: {eve: C_KEY}")},
        {"other": keyed("C_KEY, B_KEY")},
        {"gateway": {"admin_key_env": "B_KEY"}},
    ],
)
async def test_an_editors_key_has_one_owner(serving, settle, edit):
    settle(0)
    own = keyed("A_KEY", "editor_keys_env: {ann: B_KEY}")
    async with serving(shop=own, other=keyed("C_KEY")) as shop:
        await shop.edit(**edit)
        [[mistake]] = shop.mistakes.values()
        assert "a key of its own" in mistake.message
        assert editors(shop) == [None, ("shop", "ann"), None]
        assert shop.owners() == ["shop", None, "other"]
        assert not shop.gateway.tenants.is_admin("key-b")


async def test_a_sheet_that_is_cut_short_shows_no_hidden_item(serving, settle, tmp_path):
    sheet = tmp_path / "config/sheet.csv"
    sheet.write_text("query,id,action\nq,v,hide\nq,w,hide\n")
    async with serving(shop=f"{NO_STAGES}curations: [../sheet.csv]\n") as served:
        edited = "query,id,action\nq,x,hide\nq,v,hide\nq,w,hide\n"
        for length in range(len(edited) - 1):
            sheet.write_text(edited[:length])
            await served.edit()
            assert set(await served.shown()).isdisjoint("vw")
        sheet.write_text("query,id,action\nq,x,hide\n")
        await served.edit()
        assert await served.shown() == "yz"
        settle(0)
        await served.edit()
        assert await served.shown() == "vwyz"


async def test_a_row_that_is_added_applies_at_once_and_a_mistake_never(serving, tmp_path):
    sheet = tmp_path / "config/sheet.csv"
    sheet.write_text("query,id,action\nq,v,hide\n")
    async with serving(shop=f"{NO_STAGES}curations: [../sheet.csv]\n") as served:
        for rows in ("q,z,pin\n", "q,z,pin\nq,y,pn\n"):
            sheet.write_text(f"query,id,action\nq,v,hide\n{rows}")
            await served.edit()
            assert await served.shown() == "zwxy"
        assert [(one.file, one.line) for one in served.mistakes["shop"]] == [(sheet, 4)]
