import pytest

from tests.policies.support import loaded, mistakes_in

CLEAN = """\
deadline_ms: 400
pipelines:
  default:
    stages:
      - {type: score, providers: [local], fields: [title]}
rules:
  - {name: café, action: hide, where: 'item.stock == 0', until: 2027-12-26T00:00:00Z}
"""


def rule(text):
    return f"rules:\n  - {{{text}}}"


def test_every_mistake_is_reported_at_its_line(tmp_path):
    written = """\
dedline_ms: 400
routes:
  - {when: 'true', pipeline: personnal}
pipelines:
  default:
    stages:
      - type: score
        providers:
          - locl
        feilds: [title]
      - {type: scor}
  personal: {}
rules:
  - {action: hide, where: 'itm.stock == 0'}
"""
    assert mistakes_in(tmp_path, written) == [
        'tenants/shop.yaml:1: dedline_ms: unknown key "dedline_ms"; did you mean "deadline_ms"?',
        'tenants/shop.yaml:3: routes[0].pipeline: unknown pipeline "personnal"; '
        'did you mean "personal"?',
        'tenants/shop.yaml:9: pipelines.default.stages[0].providers[0]: unknown provider "locl"; '
        'did you mean "local"?',
        'tenants/shop.yaml:10: pipelines.default.stages[0].feilds: unknown key "feilds"; '
        'did you mean "fields"?',
        'tenants/shop.yaml:11: pipelines.default.stages[1]: unknown type "scor"; '
        'did you mean "score"?',
        'tenants/shop.yaml:14: rules[0].where: unknown name "itm"; did you mean "item"?',
    ]


@pytest.mark.parametrize(
    ("written", "advice"),
    [
        ("", "empty"),
        ("- a\n- b", "expected keys"),
        ("cache:\n\tttl_s: 1", "indent with spaces"),
        ("deadline_ms: 1\ndeadline_ms: 2", 'duplicate key "deadline_ms"'),
        ("rules: [{action: hide", "not valid YAML"),
        ("Deadline_MS: 5", 'did you mean "deadline_ms"'),
        ("deadline_ms: 400ms", "valid number"),
        ("budget_usd: {day: 1,000}", "a comma starts a new key"),
        (rule("action: boost, where: 'true', by: 1,2"), "a comma starts a new key"),
        (rule("action: , where: 'true'"), 'add "action"'),
        ("rate_limit: fast", "200/second"),
        ("pipelines: {main: {}}", 'named "default"'),
        ("pipelines: {default: {stages: [{type: score, providers: []}]}}", "at least one"),
        ("include: [nowhere.yaml]", 'cannot read "nowhere.yaml"'),
        (rule("action: pin, id: a, position: 1, until: 2027-12-26"), "no time zone"),
        (rule("action: pin, id: a, position: 1, until: 2027-12-26 09:00:00"), "no time zone"),
        (rule("action: pin, id: a, position: 1, until: 26/12/2027"), "write it like"),
        (rule("action: pin, id: a, position: 0"), "greater than 0"),
        (
            rule("action: bury, where: true, from: 2028-01-01T00:00Z, until: 2027-01-01T00:00Z"),
            "never applies",
        ),
        (rule("action: Hide, where: 'true'"), 'did you mean "hide"'),
        (rule("action: hide, where: ! item.active"), "would drop this !"),
        (rule("action: hide, where: !item.active"), "'single quotes'"),
        (rule("action: boost, where: 'true'"), 'add "by"'),
        (rule("""action: hide, where: 'query.matches("(a")'"""), "not a regular expression"),
        (rule("""action: hide, where: 'item.a > timestamp("2027-01-01")'"""), "T00:00:00Z"),
        (rule("""action: hide, where: 'duration(item.a) > duration("30d")'"""), '"720h"'),
        (rule("""action: hide, where: 'provider == "Local" && relevance < 0.1'"""), '"local"?'),
        (rule("""action: hide, where: true, when: 'pipeline != "defualt"'"""), '"default"?'),
        (rule("""action: hide, where: '(pipeline in ["default", "b"])'"""), 'pipeline "b"'),
        (rule("action: hide, where: 'item.stock = 0'"), "== to compare"),
        (rule("action: hide, where: 'item.a AND item.b'"), "&& for and"),
        (rule("action: hide, where: 'item.a == null'"), "!has(item.a)"),
        (rule("action: hide, where: 'item.id == 7'"), "compare as strings"),
        (rule("action: hide, where: 'user.age < 18'"), "user.attributes"),
        (rule("action: hide, where: 'size(query)'"), "true or false"),
        (rule("action: hide, where: 'stock == 0'"), "item.stock"),
        (rule("action: hide, where: 'item.kind == wine'"), 'in quotes, "wine"'),
        (rule("action: hide, where: 'item.sale-price > 1'"), 'item["sale-price"]'),
        (rule("action: hide, where: 'double(item.a) < 2 && query > 1'"), "(string, int)"),
        (rule("action: pin, id: 12E3, position: 1"), "put it in quotes"),
        ("deadline_ms:\xa05\nrules: []", "no-break space"),
        ("deadline_ms: !!bool x", "cannot read it as YAML"),
        ("%YAML 1.3\n---\n{}", "cannot read it as YAML"),
        (rule("action: hide, when: 'item.a', where: 'true'"), "only in `where`"),
    ],
)
def test_a_mistake_comes_with_its_fix(tmp_path, written, advice):
    [mistake] = mistakes_in(tmp_path, written)
    assert mistake.startswith("tenants/shop.yaml:")
    assert advice in mistake


@pytest.mark.parametrize(
    "where",
    [
        'item.provider == "Acme"',
        'item.sellers.exists(provider, provider == "Acme")',
        'provider == "loc" + "al"',
        """item.note == 'provider == "Acme"'""",
    ],
)
def test_what_only_looks_like_a_providers_name_is_left_alone(tmp_path, where):
    assert mistakes_in(tmp_path, {"rules": [{"action": "hide", "where": where}]}) == []


def test_shared_rules_may_name_another_tenants_pipeline(tmp_path):
    (tmp_path / "all.yaml").write_text("""[{action: hide, where: 'pipeline == "outlet"'}]""")
    assert mistakes_in(tmp_path, {"include": "../all.yaml"}) == []


def version_of(folder, saved):
    return loaded(folder, saved).version


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"---\n# My policy\n\n{CLEAN}\n\nroutes:\n# none yet\n".encode(),
        f"{CLEAN}cache:\n#  ttl_s: 0\n".encode(),
        CLEAN.replace("[local]", "local").replace("400", '"400"').encode(),
        CLEAN.replace("26T00", "26 00").encode(),
    ],
)
def test_however_a_file_is_saved_it_means_the_same(tmp_path, saved):
    assert version_of(tmp_path, saved) == version_of(tmp_path, CLEAN.encode())
    assert version_of(tmp_path, saved) != version_of(tmp_path, CLEAN.replace("= 0", "= 1").encode())


@pytest.mark.parametrize("heading", ["rules:\n", "# Shared\n"])
def test_included_rules_follow_the_tenants_own_and_have_lines_too(tmp_path, heading):
    shared = tmp_path / "shared.yaml"
    shared.write_text(f"{heading}- {{name: theirs, action: bury, where: item.old}}")
    written = "include: [../shared.yaml]\n" + rule("name: mine, action: hide, where: item.gone")
    assert [one.name for one in loaded(tmp_path, written).rules] == ["mine", "theirs"]

    shared.write_text(f"{heading}- {{action: berry, where: item.old}}")
    assert mistakes_in(tmp_path, written)[0].startswith("shared.yaml:2: rules[0]: unknown action")


def test_a_shared_file_may_have_every_rule_commented_out_but_not_be_empty(tmp_path):
    shared = tmp_path / "shared.yaml"
    shared.write_text("rules:\n# - {action: bury, where: item.old}")
    assert mistakes_in(tmp_path, "include: ../shared.yaml") == []
    shared.write_text("")
    assert "write []" in mistakes_in(tmp_path, "include: ../shared.yaml")[0]


def test_a_list_may_be_written_without_brackets(tmp_path):
    written = """\
include: ../a.yaml, ../b.yaml
pipelines:
  default:
    stages:
      - type: score
        providers: local, lexical
        fields: title, brand
"""
    for name in "ab":
        (tmp_path / f"{name}.yaml").write_text(f"[{{name: {name}, action: bury, where: true}}]")
    policy = loaded(tmp_path, written)
    [stage] = policy.pipelines["default"].stages
    assert (stage.providers, stage.fields) == (("local", "lexical"), ("title", "brand"))
    assert [one.name for one in policy.rules] == ["a", "b"]
