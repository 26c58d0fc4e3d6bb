"""BERT and XLM-RoBERTa as an ONNX graph for one unpadded sequence, built from safetensors."""

from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto
from safetensors import safe_open

from providers.local.files import ModelFiles, UnusableModel
from providers.local.graph import CONTRIB, WEIGHTS, Array, Graph, ints

INPUTS = ["input_ids", "token_type_ids"]


def write_graph(files: ModelFiles, path: Path, weight_limit: int | None, *, classify: bool) -> None:
    """The graph gives the class logits if `classify`, and otherwise a vector for each token."""
    with (
        safe_open(files.weights, "numpy", backend="pread") as tensors,
        path.with_name(WEIGHTS).open("wb") as weights,
    ):
        graph = Graph(weights, weight_limit)
        bert = _Bert(graph, tensors, files.read("config.json"))
        graph.save(path, INPUTS, bert.logits() if classify else bert.encode(bert.layers))


class _Bert:
    def __init__(self, graph: Graph, tensors: Any, config: dict[str, Any]) -> None:
        self.graph = graph
        self.tensors = tensors
        self.config = config
        self.layers: int = config["num_hidden_layers"]
        self.heads: int = config["num_attention_heads"]
        self.roberta = config["model_type"] == "xlm-roberta"
        self.names = {
            name.removeprefix("bert.")
            .removeprefix("roberta.")
            .replace(".gamma", ".weight")
            .replace(".beta", ".bias"): name
            for name in tensors.keys()  # noqa: SIM118
        }

    def logits(self) -> str:
        dense, out = (
            ("classifier.dense", "classifier.out_proj")
            if self.roberta
            else ("pooler.dense", "classifier")
        )
        if f"{out}.weight" not in self.names:
            raise UnusableModel(
                "has no classifier, so it is not a cross-encoder; "
                "for an embedding model write `type: embedding`"
            )
        first = self.layer(self.layers - 1, self.encode(self.layers - 1), first_only=True)
        pooled = self.graph.op("Tanh", self.graph.linear(first, *self.affine(dense)))
        return self.graph.op("Flatten", self.graph.linear(pooled, *self.affine(out), exact=True))

    def encode(self, layers: int) -> str:
        states = self.embeddings()
        for layer in range(layers):
            states = self.layer(layer, states)
        return states

    def embeddings(self) -> str:
        op = self.graph.op
        # The table is most of a small model, so it is kept in half precision beside int8.
        precision = np.float32 if self.graph.weight_limit is None else np.float16
        table = self.tensor("embeddings.word_embeddings.weight", precision)
        words = op("Cast", op("Gather", table, INPUTS[0]), to=TensorProto.FLOAT)
        types = op("Gather", self.tensor("embeddings.token_type_embeddings.weight"), INPUTS[1])
        first = self.config.get("pad_token_id", 1) + 1 if self.roberta else 0
        positions = self.tensor("embeddings.position_embeddings.weight")[first:]
        positions_used = op("Slice", positions, ints(0), op("Shape", INPUTS[0], start=1))
        return self.add_and_norm(op("Add", words, types), positions_used, "embeddings")

    def layer(self, number: int, states: str, *, first_only: bool = False) -> str:
        """A classifier reads only the first token of the last layer, hence `first_only`."""
        graph, name = self.graph, f"encoder.layer.{number}"
        rows = graph.op("Slice", states, ints(0), ints(1), ints(1)) if first_only else states
        query, key, value = (
            graph.linear(source, *self.affine(f"{name}.attention.self.{part}"))
            for source, part in ((rows, "query"), (states, "key"), (states, "value"))
        )
        mixed = graph.op(
            "MultiHeadAttention", query, key, value, num_heads=self.heads, domain=CONTRIB
        )
        mixed = graph.linear(mixed, *self.affine(f"{name}.attention.output.dense"))
        rows = self.add_and_norm(mixed, rows, f"{name}.attention.output")
        wide = self.activate(graph.linear(rows, *self.affine(f"{name}.intermediate.dense")))
        narrow = graph.linear(wide, *self.affine(f"{name}.output.dense"))
        return self.add_and_norm(narrow, rows, f"{name}.output")

    def activate(self, rows: str) -> str:
        kind = self.config.get("hidden_act", "gelu")
        if kind == "relu":
            return self.graph.op("Relu", rows)
        return self.graph.op("Gelu", rows, approximate="none" if kind == "gelu" else "tanh")

    def add_and_norm(self, left: str, right: str, name: str) -> str:
        return self.graph.op(
            "LayerNormalization",
            self.graph.op("Add", left, right),
            *self.affine(f"{name}.LayerNorm"),
            epsilon=self.config.get("layer_norm_eps", 1e-12),
        )

    def affine(self, name: str) -> tuple[Array, Array]:
        return self.tensor(f"{name}.weight"), self.tensor(f"{name}.bias")

    def tensor(self, name: str, precision: Any = np.float32) -> Array:
        if name not in self.names:
            raise UnusableModel(f"lacks the weights {name}")
        array: Array = self.tensors.get_tensor(self.names[name])
        return array.astype(precision, copy=False)
