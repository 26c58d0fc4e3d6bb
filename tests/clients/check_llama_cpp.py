"""Run llama.cpp's rerank route behind `compatible`, and compare it with `local`: `make llama-cpp`.

Needs `llama-server` on PATH. The multilingual reranker is converted for it, since llama.cpp
ignores the segment ids that the English one relies on.
"""

import base64
import json
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import gguf
import httpx
from safetensors.numpy import load_file

from providers.local.files import MULTILINGUAL_RERANKER, find_model
from tests.server import Server, eventually, free_port

SEARCHES = {
    "red school backpack": ["Garden hose", "Red backpack for school", "Blue backpack", "Red wine"],
    "Wanderschuhe für Damen": ["Teekanne", "Herrenschuhe", "Damen Wanderschuhe, wasserdicht"],
    "赤いリュック": ["緑茶", "青い帽子", "赤いリュックサック"],
}
LONG = "Our warehouse ships on weekdays. " * 300 + "This is a red backpack for school."
MAX_DIFFERENCE = 0.01


def convert(target):
    """Write the XLM-RoBERTa reranker as GGUF."""
    files = find_model(MULTILINGUAL_RERANKER, None)
    config, layers = files.read("config.json"), files.read("config.json")["num_hidden_layers"]
    unused_positions = config["pad_token_id"] + 1
    writer = gguf.GGUFWriter(target, "bert")
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"] - unused_positions)
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.RANK)
    writer.add_token_type_count(config["type_vocab_size"])
    add_tokenizer(writer, files.read("tokenizer.json"))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, layers)
    for name, weights in load_file(files.weights).items():
        if new := names.get_name(name.removeprefix("roberta."), (".weight", ".bias")):
            writer.add_tensor(new, weights[unused_positions:] if "position" in new else weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_tokenizer(writer, tokenizer):
    pieces, scores = zip(*tokenizer["model"]["vocab"], strict=True)
    kinds = dict.fromkeys(("<s>", "<pad>", "</s>", "<mask>"), gguf.TokenType.CONTROL)
    kinds["<unk>"] = gguf.TokenType.UNKNOWN
    writer.add_tokenizer_model("t5")
    writer.add_token_list(pieces)
    writer.add_token_scores(scores)
    writer.add_token_types([kinds.get(piece, gguf.TokenType.NORMAL) for piece in pieces])
    first, *_ = tokenizer["normalizer"].get("normalizers", [tokenizer["normalizer"]])
    writer.add_precompiled_charsmap(base64.b64decode(first["precompiled_charsmap"]))
    writer.add_add_space_prefix(True)
    writer.add_remove_extra_whitespaces(True)
    for role, piece in {"bos": "<s>", "eos": "</s>", "sep": "</s>"}.items():
        getattr(writer, f"add_{role}_token_id")(pieces.index(piece))
        getattr(writer, f"add_add_{role}_token")(True)
    writer.add_unk_token_id(pieces.index("<unk>"))
    writer.add_pad_token_id(pieces.index("<pad>"))


@contextmanager
def llama_server(model):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    options = ["--reranking", "--host", "127.0.0.1", "--port", str(port), "--threads", "1"]

    def is_up():
        assert process.poll() is None, "llama-server stopped"
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health", trust_env=False).is_success
        return False

    with subprocess.Popen(["llama-server", "-m", model, *options, "--verbosity", "1"]) as process:
        try:
            eventually(is_up, seconds=120)
            yield f"{url}/v1"
        finally:
            process.terminate()


def check(url):
    providers = {
        "llama": {"type": "compatible", "base_url": url},
        "too-wide": {"type": "compatible", "base_url": url, "context_tokens": 8192},
        "exact": {"type": "local", "model": MULTILINGUAL_RERANKER, "precision": "float32"},
    }
    pipelines = {name: {"stages": [{"type": "score", "providers": [name]}]} for name in providers}
    shop = {"deadline_ms": 60_000, "pipelines": pipelines | {"default": pipelines["llama"]}}
    with Server({"providers": providers}, {"shop": shop}) as server:

        def relevance(pipeline, query, texts):
            answer = server.rank(query, texts, pipeline=pipeline)
            assert not answer["meta"]["degraded"], answer
            return {result["id"]: result["relevance"] for result in answer["results"]}

        for query, texts in SEARCHES.items():
            theirs, ours = relevance("llama", query, texts), relevance("exact", query, texts)
            difference = max(abs(theirs[at] - ours[at]) for at in ours)
            print(f"{query}: order {list(theirs)}, relevance within {difference:.5f} of local's")
            assert list(theirs) == list(ours) and difference < MAX_DIFFERENCE, (theirs, ours)
        assert next(iter(relevance("llama", "red school backpack", ["Garden hose", LONG]))) == 1
        refused = server.rank("backpack", [LONG], pipeline="too-wide")
        assert "lower context_tokens" in json.dumps(refused), refused
        print("A long document is scored by its best window; one beyond the batch is explained.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        convert(Path(folder, "reranker.gguf"))
        with llama_server(Path(folder, "reranker.gguf")) as address:
            check(address)
