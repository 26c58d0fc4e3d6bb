"""Loading gateway.yaml together with the policies."""

import json

import jsonschema_rs
import pytest

from gateway.cli import check
from gateway.tenants.config.loading import load_config
from gateway.tenants.config.settings import GatewaySettings
from policies.policy import Policy
from tests.server import write_config
from tests.shop import mistakes_in


@pytest.mark.parametrize(
    "provider", ["api_key: jina_s3cret", "api_key_env: jina_s3cret", "api_key_env: [jina_s3cret"]
)
def test_a_pasted_secret_is_refused_and_not_repeated(tmp_path, provider):
    gateway = f"providers:\n  j:\n    type: jina\n    model: m\n    {provider}\n"
    [mistake] = mistakes_in(tmp_path, "{}", gateway)
    assert "s3cret" not in mistake


def test_policies_are_checked_even_when_the_gateway_file_is_wrong(tmp_path):
    gateway = "providers:\n  big: {type: locale}"
    stages = "pipelines: {default: {stages: [{type: score, providers: [big, bog]}]}}"
    wrong_type, wrong_name = mistakes_in(tmp_path, stages, gateway)
    assert wrong_type.startswith("gateway.yaml:2:")
    assert '"bog"' in wrong_name
    [unreadable] = mistakes_in(tmp_path, stages, "providers: {big: {type: local}")
    assert unreadable.startswith("gateway.yaml:")


def test_a_budget_needs_a_price(tmp_path):
    llm = {"type": "llm", "model": "home-made", "base_url": "http://127.0.0.1:9/v1"}
    stages = [{"type": "score", "providers": ["llm"]}]
    written = {"budget_usd": {"day": 1}, "pipelines": {"default": {"stages": stages}}}
    [mistake] = mistakes_in(tmp_path, written, {"providers": {"llm": llm}})
    assert "budget_usd" in mistake and "`price`" in mistake
    [mistake] = mistakes_in(tmp_path, {}, {"providers": {"llm": llm | {"budget_usd": {"day": 1}}}})
    assert "providers.llm" in mistake and "`price`" in mistake


def test_an_emptied_gateway_file_is_no_wish_for_the_defaults(tmp_path):
    [mistake] = mistakes_in(tmp_path, {}, gateway="\n")
    assert mistake.startswith("gateway.yaml") and "the file is empty" in mistake


def test_check_finds_two_tenants_with_one_key_variable(tmp_path, capsys):
    copied = "api_keys_env: [SHOP_KEY]"
    assert check.command(config=write_config(tmp_path, a=copied, b=copied)) == 1
    assert 'b.yaml:1: api_keys_env: SHOP_KEY holds the key of tenant "a"' in capsys.readouterr().out


@pytest.mark.parametrize(
    ("model", "right", "wrong"),
    [
        (
            Policy,
            {"rules": [{"action": "pin", "id": 7, "position": 1, "from": "2027-01-01T00:00:00Z"}]},
            {"pipelines": {"default": {"stages": [{"type": "score", "provider": ["local"]}]}}},
        ),
        (
            GatewaySettings,
            {"providers": {"a": {"type": "local", "precision": "float32"}}},
            {"providers": {"a": {"type": "local", "precision": "int4"}}},
        ),
    ],
)
def test_the_json_schema_tells_right_from_wrong(model, right, wrong):
    schema = json.loads(json.dumps(model.model_json_schema()))
    assert jsonschema_rs.is_valid(schema, right)
    assert not jsonschema_rs.is_valid(schema, wrong)


def test_a_models_folder_starts_from_the_configuration(tmp_path):
    (tmp_path / "models/mine").mkdir(parents=True)
    gateway = {"providers": {"local": {"type": "local", "model": "models/mine"}}}
    config = load_config(write_config(tmp_path, gateway, shop="{}"))
    assert config.settings.providers["local"].model == str(tmp_path / "models/mine")
