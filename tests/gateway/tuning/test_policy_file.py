import pytest

from gateway.environment.errors import UsageError
from gateway.evaluation.offline import OfflineTenant
from gateway.tenants.config.loading import load_config
from gateway.tuning.plans import BasePipeline, Plan, Scoring, Text
from gateway.tuning.policy_file import PolicyFile
from tests.server import write_config
from tests.shop import policy

PIPELINE = {"stages": [{"type": "score", "providers": ["lexical"], "fields": ["007", "größe: x"]}]}
COMMENTED = """\
# The shop.
pipelines:
    default: &usual   # Ours.
        stages:
        -   type: score
            providers: [lexical]  # Free.
            prompt: |
                Rank for {{ query }}:
                {{ documents }}

    # For tests.
    twin: *usual

# The rules.
rules:
  - {action: pin, ids: [007, 12_34], position: 1}   # Keep the zeros.
"""


def opened(folder, content, providers=None):
    write_config(folder, {"providers": providers or {}}, shop=content or {})
    if isinstance(content, str):
        (folder / "tenants/shop.yaml").write_bytes(content.encode())
    config = load_config(folder)
    assert not config.all_mistakes()
    return PolicyFile(OfflineTenant("shop", config.policies["shop"], config, folder)), config


@pytest.mark.parametrize(
    "text",
    [
        COMMENTED,
        "\ufeff" + COMMENTED.replace("\n", "\r\n"),
        COMMENTED.replace("    twin: *usual\n", ""),
        "pipelines:\n  default:\n    stages: [] # Last, with no line end",
        "---\ndeadline_ms: 900 # No pipelines.\n...\n",
        "{} # The default.\n",
        "pipelines: {default: {stages: []}, } # Flow.\n",
        '{\n "pipelines": {\n  "default": {}\n },\n "deadline_ms": 900\n}',
    ],
)
def test_a_pipeline_is_added_and_later_replaced_with_every_character_kept(tmp_path, text):
    file, before = opened(tmp_path, text)
    once = file.with_pipeline("tuned", PIPELINE)
    remaining = iter(once.decode())
    assert all(character in remaining for character in text)
    assert ("\r\n" not in text) or once.count(b"\n") == once.count(b"\r\n")

    file, after = opened(tmp_path, once.decode())
    old, new = before.policies["shop"], after.policies["shop"]
    assert new.pipelines.pop("tuned").stages[0].fields == ("007", "größe: x")
    assert new.model_dump() == old.model_dump()

    file, _ = opened(tmp_path, file.with_pipeline("tuned", {"deadline_ms": 5}).decode())
    assert file.with_pipeline("tuned", PIPELINE) == once


def test_a_pipeline_is_replaced_where_it_stands(tmp_path):
    text = "pipelines:\n  tuned:\n    stages: []\n  # Ours.\n  default: {}\n"
    written = opened(tmp_path, text)[0].with_pipeline("tuned", {"deadline_ms": 5})
    assert written.decode() == text.replace("stages: []", "deadline_ms: 5")


def test_a_pipeline_that_another_is_an_alias_of_is_not_overwritten(tmp_path):
    file, _ = opened(tmp_path, "pipelines:\n  tuned: &t {stages: []}\n  default: *t\n")
    with pytest.raises(UsageError, match="anchor"):
        file.with_pipeline("tuned", PIPELINE)


def test_a_plan_keeps_the_other_stages_and_the_fallbacks(tmp_path, vendor):
    fuse, blend = {"type": "fuse"}, {"type": "blend", "weights": {"main": 1, "words": 1}}
    words = {"type": "score", "name": "words", "providers": ["lexical"]}
    unread = {"type": "score", "name": "quick", "providers": ["local-fast"]}
    main = {"type": "score", "name": "main", "identifier_fields": ["mpn"]}
    old = main | {"providers": ["jina", "local"], "depth": 50}
    shop = policy(fuse, words, unread, old, blend)
    file, config = opened(tmp_path, shop, {"jina": vendor.settings("jina")})
    base = BasePipeline(file.pipelines["default"], config.settings.providers, file.scope)

    plan = Plan(Scoring("local-fast", Text(("title",), 32)), Scoring("lexical"), ("shortlist", 0.3))
    assert base.write(plan)["stages"] == [
        fuse,
        words,
        main | {"name": "shortlist", "providers": ["lexical"]},
        main
        | {"providers": ["local-fast", "local"], "fields": ["title"], "max_tokens_per_doc": 32},
        {"type": "blend", "name": "tuned_blend", "weights": {"main": 0.7, "shortlist": 0.3}},
        blend,
    ]
    assert not file.mistakes_in(file.with_pipeline("tuned", base.write(plan)))
    assert file.mistakes_in(file.with_pipeline("tuned", base.write(Plan())))


@pytest.mark.parametrize(
    ("provider", "depth"), [("local-fast", None), ("local", 30), ("jina", 30), ("lexical", None)]
)
def test_a_provider_starts_from_the_depth_that_it_had(tmp_path, vendor, provider, depth):
    quick = {"type": "score", "name": "quick", "providers": ["local-fast"]}
    shop = policy(quick, {"type": "score", "providers": ["local"], "depth": 10})
    file, config = opened(tmp_path, shop, {"jina": vendor.settings("jina")})
    base = BasePipeline(file.pipelines["default"], config.settings.providers, file.scope, 30)
    assert [one.get("depth") for one in base.write(Plan(Scoring(provider)))["stages"]] == [depth]
