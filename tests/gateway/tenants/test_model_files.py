"""A trained model is part of the configuration."""

from gateway.tenants.config.loading import load_config
from tests.policies.stages.test_ltr import SCORE, TREES, deep, ltr
from tests.server import write_config
from tests.shop import policy


def test_a_new_model_file_is_watched_and_changes_the_version(tmp_path):
    ltr(tmp_path)
    write_config(tmp_path, shop=policy(SCORE, {"type": "ltr", "model": "../model.json"}))
    before = load_config(tmp_path)
    version = before.policies["shop"].version
    assert tmp_path / "model.json" in {path.resolve() for path in before.parsed_files["shop"].files}
    assert load_config(tmp_path).policies["shop"].version == version
    ltr(tmp_path, ranker=TREES | {"trees": [deep(15)]})
    assert load_config(tmp_path).policies["shop"].version != version
