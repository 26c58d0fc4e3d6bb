import asyncio
import json
import shutil
import subprocess
import sys

import pytest

from providers.errors import ProviderError
from providers.local import bert, files
from providers.local.cross_encoder import LocalSettings
from tests.providers.local.jobs import job
from tests.providers.local.tiny_models import write_exported, write_json, write_model


@pytest.fixture
def builds(monkeypatch):
    calls, write = [], bert.write_graph
    monkeypatch.setattr(bert, "write_graph", lambda *a, **k: calls.append(a) or write(*a, **k))
    return calls


def modules_loaded_by(code):
    code += "\nimport sys; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


async def scores_of(model):
    return (await model.score(job("bag", "red bag", "kettle"))).values


def test_importing_the_providers_is_cheap():
    loaded = modules_loaded_by("from providers.local import cross_encoder, embedding")
    assert "providers.scheduling.inference" in loaded
    assert not loaded & {"numpy", "onnx", "onnxruntime", "tokenizers", "huggingface_hub"}


def test_a_later_start_does_without_the_hub_and_the_graph_builder(default_model):
    loaded = modules_loaded_by("""
import asyncio
from providers.local.cross_encoder import LocalSettings
from providers.settings import Resources
asyncio.run(LocalSettings(type="local").build(Resources(None)).start())""")
    assert "onnxruntime" in loaded
    assert not loaded & {"onnx", "huggingface_hub", "torch"}


def test_a_process_may_end_in_the_middle_of_a_run(default_model):
    assert "onnxruntime" in modules_loaded_by("""
import asyncio
from providers.scheduling.inference import InferenceScheduler
from providers.local.cross_encoder import LocalSettings
from providers.settings import Resources
from tests.providers.local.jobs import job
async def main():
    model = LocalSettings(type="local").build(Resources(InferenceScheduler()))
    await model.start()
    scoring = asyncio.create_task(model.score(job("bag", *["red bag"] * 5000)))
    await asyncio.wait([scoring], timeout=0.1)
asyncio.run(main())""")


async def test_simultaneous_starts_build_one_graph(start, folder, builds):
    write_model(folder)
    models = await asyncio.gather(*(start(folder) for _ in range(4)))
    assert len({tuple(await scores_of(model)) for model in models}) == 1
    assert len(builds) == 1


@pytest.mark.parametrize("name", ["graph.onnx", "weights.bin", "checksum"])
@pytest.mark.parametrize("damage", [lambda b: b[:-1] + bytes([b[-1] ^ 1]), lambda b: b[:5], None])
async def test_a_damaged_graph_is_rebuilt(start, folder, cache, builds, name, damage):
    write_model(folder)
    before = await scores_of(await start(folder))
    [path] = cache.glob(f"graphs/*/{name}")
    content = path.read_bytes()
    path.unlink()
    if damage:
        path.write_bytes(damage(content))
    assert await scores_of(await start(folder)) == before
    assert len(builds) == 2


async def test_the_revision_follows_the_weights_and_the_precision(start, folder):
    write_model(folder)
    first, again = await start(folder), await start(folder)
    exact = await start(folder, precision="float32")
    write_model(folder, seed=1)
    retrained = await start(folder)
    assert first.revision == again.revision
    assert len({first.revision, exact.revision, retrained.revision}) == 3
    assert await scores_of(first) != await scores_of(retrained)


async def test_a_cleared_hub_cache_is_fetched_again(start, folder, monkeypatch):
    def download(*_):
        write_model(folder)
        return str(folder), "model.safetensors"

    monkeypatch.setattr(files, "_download", download)
    before = await scores_of(await start("shop/model"))
    shutil.rmtree(folder)
    assert await scores_of(await start("shop/model")) == before


async def test_starting_works_once_the_cause_of_a_failure_is_gone(resources, folder):
    model = LocalSettings(type="local", model=str(folder)).build(resources)
    with pytest.raises(ProviderError, match="is not a folder"):
        await model.start()
    assert model.predict_seconds(job("bag", "red")) is None
    write_model(folder)
    await model.start()
    assert None not in await scores_of(model)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda f: write_model(f, classes=3), r"output shaped \[3\]"),
        (lambda f: write_model(f, classes=0), "type: embedding"),
        (lambda f: write_model(f, model_type="deberta-v2"), "'deberta-v2' and no onnx/model.onnx"),
        (lambda f: write_model(f, position_embedding_type="rotary"), "only standard BERT"),
        (lambda f: write_model(f, num_hidden_layers=3), "lacks the weights encoder.layer.2"),
        (lambda f: write_exported(f, ("input_ids", "pixels")), "unknown input, pixels"),
        (lambda f: write_exported(f, model_type="qwen3"), "its own prompt"),
        (lambda f: write_exported(f, architectures=["NewForCausalLM"]), "its own prompt"),
        (lambda f: write_exported(f, model_type="new", num_key_value_heads=8), "its own prompt"),
        (lambda f: write_model(f, model_type="gemma2"), "--chat-template"),
    ],
)
async def test_an_unsuitable_model_is_explained(start, folder, write, message):
    write(folder)
    with pytest.raises(ProviderError, match=message):
        await start(folder)


def test_an_embedding_model_may_be_a_decoder(folder):
    write_exported(folder, model_type="qwen3", architectures=["Qwen3ForCausalLM"])
    write_json(folder / "1_Pooling/config.json", {"pooling_mode_lasttoken": True})
    assert files.find_model(str(folder), None).weights.suffix == ".onnx"


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
async def test_a_broken_or_missing_file_is_named(start, folder, name):
    write_model(folder)
    (folder / name).write_text("{oops")
    with pytest.raises(ProviderError, match=name):
        await start(folder)
    (folder / name).unlink()
    with pytest.raises(ProviderError, match=f"has no {name}"):
        await start(folder)


async def test_a_config_saved_with_a_byte_order_mark_loads(start, folder):
    write_model(folder)
    before = await scores_of(await start(folder))
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8-sig")
    assert await scores_of(await start(folder)) == before


async def test_a_malformed_hub_name_is_explained(start, cache):
    with pytest.raises(ProviderError, match="no folder, and could not be fetched"):
        await start("models/my/reranker")


async def test_an_unusable_cache_folder_names_the_setting(start, folder, cache):
    write_model(folder)
    cache.write_text("a file")
    with pytest.raises(ProviderError, match="RERANK_GATEWAY_CACHE"):
        await start(folder)
