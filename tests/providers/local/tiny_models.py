"""Small models with random weights, written to a folder as a user's own would be."""

import json
import string

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WIDTH, INNER, HEADS, LAYERS, WINDOW = 32, 64, 4, 2, 48
PIECES = ["<s>", "<pad>", "</s>", "<unk>", "▁", *string.ascii_lowercase, *"<>/"]


def write_tokenizer(folder):
    """As in XLM-RoBERTa, the markers are also ordinary pieces. Every letter is a token."""
    tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in PIECES], unk_id=3))
    tokenizer.add_special_tokens(PIECES[:4])
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>",
        pair="<s> $A </s> </s> $B </s>",
        special_tokens=[("<s>", 0), ("</s>", 2)],
    )
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    return tokenizer


def write_json(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))


def write_model(folder, kind="bert", classes=1, seed=0, **config):
    """Returns the weights. With no classes, it is an embedding model."""
    chance, weights = np.random.default_rng(seed), {}

    def affine(name, *shape, mean=0.0):
        weights[f"{name}.weight"] = chance.normal(mean, 0.2, shape).astype(np.float32)
        weights[f"{name}.bias"] = chance.normal(0, 0.2, shape[0]).astype(np.float32)

    positions = WINDOW + 2 * (kind == "xlm-roberta")
    for name, rows in {"word": len(PIECES), "position": positions, "token_type": 2}.items():
        affine(f"embeddings.{name}_embeddings", rows, WIDTH)
    affine("embeddings.LayerNorm", WIDTH, mean=1)
    for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
        for part in ("self.query", "self.key", "self.value", "output.dense"):
            affine(f"{layer}.attention.{part}", WIDTH, WIDTH)
        affine(f"{layer}.intermediate.dense", INNER, WIDTH)
        affine(f"{layer}.output.dense", WIDTH, INNER)
        affine(f"{layer}.attention.output.LayerNorm", WIDTH, mean=1)
        affine(f"{layer}.output.LayerNorm", WIDTH, mean=1)
    if classes:
        affine("pooler.dense" if kind == "bert" else "classifier.dense", WIDTH, WIDTH)
        affine("classifier" if kind == "bert" else "classifier.out_proj", classes, WIDTH)

    write_tokenizer(folder)
    prefix = kind.removeprefix("xlm-") + "." if classes else ""
    stored = {name if "classifier" in name else prefix + name: weights[name] for name in weights}
    save_file(stored, folder / "model.safetensors")
    sizes = {"hidden_size": WIDTH, "num_attention_heads": HEADS, "num_hidden_layers": LAYERS}
    config = {"model_type": kind, "max_position_embeddings": positions, **sizes, **config}
    write_json(folder / "config.json", config)
    return weights


def write_exported(folder, inputs=("input_ids", "attention_mask"), **config):
    """An unknown architecture whose logit is a hundredth of the sum of the token ids."""
    write_tokenizer(folder)
    write_json(folder / "config.json", {"model_type": "deberta-v2"} | config)
    nodes = [
        helper.make_node("Mul", inputs, ["masked"]),
        helper.make_node("Cast", ["masked"], ["numbers"], to=TensorProto.FLOAT),
        helper.make_node("ReduceSum", ["numbers"], ["sum"]),
        helper.make_node("Div", ["sum", "hundred"], ["logits"]),
    ]
    graph = helper.make_graph(
        nodes,
        "sum",
        [helper.make_tensor_value_info(name, TensorProto.INT32, ["b", "s"]) for name in inputs],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.float32(100), "hundred")],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)])
    (folder / "onnx").mkdir()
    (folder / "onnx/model.onnx").write_bytes(model.SerializeToString())
