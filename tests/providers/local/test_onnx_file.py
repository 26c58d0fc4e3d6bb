"""`onnx_file` chooses among a model's own exports."""

import shutil
from pathlib import Path

import huggingface_hub
import onnx
import pytest
from pydantic import ValidationError

from providers.errors import ProviderError
from providers.local.cross_encoder import LocalSettings
from tests.providers.local.jobs import job
from tests.providers.local.tiny_models import write_exported, write_model


@pytest.fixture
def exports(folder):
    """A model with safetensors and two exports, all of which score differently."""
    write_exported(folder)
    write_model(folder)
    other = onnx.load(folder / "onnx/model.onnx")
    other.graph.initializer[0].CopyFrom(onnx.helper.make_tensor("hundred", 1, [], [500]))
    onnx.save(other, folder / "onnx/model_int8.onnx")
    return folder


async def score_of(model):
    return (await model.score(job("bag", "red bag"))).values[0]


async def test_each_export_has_its_own_scores_and_revision(start, exports):
    names = (None, "onnx/model.onnx", "onnx/model_int8.onnx")
    models = [await start(exports, onnx_file=name) for name in names]
    assert len({await score_of(model) for model in models}) == 3
    assert len({model.revision for model in models}) == 3
    for spelling in ("model_int8.onnx", "./onnx/model_int8.onnx", "onnx\\model_int8.onnx"):
        assert (await start(exports, onnx_file=spelling)).revision == models[2].revision


async def test_only_the_chosen_export_is_downloaded(start, exports, tmp_path, monkeypatch):
    snapshot = tmp_path / "commit"
    shutil.copytree(exports, snapshot, ignore=shutil.ignore_patterns("*.onnx"))
    names = [str(path.relative_to(exports)) for path in exports.rglob("*.*")]
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *_, **__: snapshot)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda *_, **__: names)
    monkeypatch.setattr(
        huggingface_hub,
        "hf_hub_download",
        lambda _, name, **__: shutil.copy(exports / name, snapshot / name),
    )
    usual = await start("shop/model")
    chosen = await start("shop/model", onnx_file="onnx/model_int8.onnx")
    assert [Path(path).name for path in (snapshot / "onnx").iterdir()] == ["model_int8.onnx"]
    assert usual.revision != chosen.revision
    assert await score_of(usual) != await score_of(chosen)


async def test_a_missing_export_is_refused_with_the_choices(start, exports):
    with pytest.raises(ProviderError, match=r"one of onnx/model\.onnx, onnx/model_int8\.onnx"):
        await start(exports, onnx_file="onnx/model_q4.onnx")


@pytest.mark.parametrize(
    "entry",
    [
        {"onnx_file": "onnx/model.onnx"},
        *({"model": "m", "onnx_file": name} for name in ("", "int8", "/a.onnx", "../a.onnx")),
    ],
)
def test_mistakes_are_refused(entry):
    with pytest.raises(ValidationError, match="onnx_file"):
        LocalSettings(type="local", **entry)
