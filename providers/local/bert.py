"""BERT and XLM-RoBERTa as an ONNX graph, built from safetensors.

A batch holds sequences laid end to end, with no padding. Every operator works on
single tokens or on one sequence, so a sequence gives the same bits in any batch.
"""

from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto
from safetensors import safe_open

from providers.local.files import ModelFiles, UnusableModel
from providers.local.graph import CONTRIB, WEIGHTS, Array, Graph, Operand, ints

GELU_FLOOR = -0.171


def write_graph(files: ModelFiles, path: Path, weight_limit: int | None, *, classify: bool) -> None:
    """Write a graph that gives class logits if `classify`, or else a vector for each token."""
    inputs: dict[str, list[int | str]] = {
        **{name: [1, "tokens"] for name in ("ids", "types", "positions")},
        "lengths": ["sequences"],
    }
    with (
        safe_open(files.weights, "numpy", backend="pread") as tensors,
        path.with_name(WEIGHTS).open("wb") as weights,
    ):
        graph = Graph(weights, weight_limit)
        bert = _Bert(graph, tensors, files.read("config.json"))
        graph.save(path, inputs, bert.logits() if classify else bert.encode(bert.layers))


class _Bert:
    def __init__(self, graph: Graph, tensors: Any, config: dict[str, Any]) -> None:
        self.graph = graph
        self.tensors = tensors
        self.config = config
        self.exact = graph.weight_limit is None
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
        """The classifier's output, shaped [1, sequences, classes]."""
        dense, out = ("pooler.dense", "classifier")
        if self.roberta:
            dense, out = ("classifier.dense", "classifier.out_proj")
        if f"{out}.weight" not in self.names:
            raise UnusableModel(
                "has no classifier, so it is not a cross-encoder; "
                "for an embedding model write `type: embedding`"
            )
        op, states = self.graph.op, self.encode(self.layers - 1)
        # A classifier reads only the first token, so the last layer computes no other.
        name = f"encoder.layer.{self.layers - 1}"
        first_tokens = op(
            "Gather", states, op("CumSum", "lengths", np.int64(0), exclusive=1), axis=1
        )
        first_tokens = self.finish_layer(
            name, first_tokens, self.attend_from_first(name, first_tokens, states)
        )
        pooled = op("Tanh", self.graph.linear(first_tokens, *self.affine(dense)))
        weight, bias = self.affine(out)
        logits = self.graph.each("MatMul", self.sequences(pooled, np.int64(1)), weight.T, axis=1)
        return op("Add", logits, bias)

    def encode(self, layers: int) -> str:
        """The hidden states after these layers, shaped [1, tokens, width]."""
        states = self.embeddings()
        for layer in range(layers):
            name = f"encoder.layer.{layer}"
            states = self.finish_layer(name, states, self.attend(name, states))
        return states

    def embeddings(self) -> str:
        op = self.graph.op
        # The table is most of a small model, so it is kept in half precision beside int8.
        table = self.tensor("embeddings.word_embeddings.weight", np.float32 if self.exact else "f2")
        words = op("Cast", op("Gather", table, "ids"), to=TensorProto.FLOAT)
        types = op("Gather", self.tensor("embeddings.token_type_embeddings.weight"), "types")
        first = self.config.get("pad_token_id", 1) + 1 if self.roberta else 0
        places = self.tensor("embeddings.position_embeddings.weight")[first:]
        return self.add_and_norm(
            op("Add", words, types), op("Gather", places, "positions"), "embeddings"
        )

    def attend(self, name: str, states: str) -> str:
        """Self-attention. The key bias cancels in the softmax; `finish_layer` adds the values'."""
        queries, keys, values = self.graph.products(states, *self.projections(name))
        queries = self.graph.op("Add", queries, self.tensor(f"{name}.attention.self.query.bias"))
        return self.attention(*map(self.sequences, (queries, keys, values)), heads=self.heads)

    def attend_from_first(self, name: str, first_tokens: str, states: str) -> str:
        """Attention from each sequence's first token only.

        With one query a head, it is cheaper to project that than every token's key and value:
        q.(Kx) is (K'q).x, and the weighted sum of Vx is V times the weighted sum of x."""
        graph, op, heads = self.graph, self.graph.op, self.heads
        query, key, value = self.projections(name)
        width = len(query)
        own_columns = np.eye(heads, dtype=np.float32).repeat(width // heads, axis=1)
        queries = graph.linear(
            first_tokens, query, self.tensor(f"{name}.attention.self.query.bias")
        )
        queries = op("Mul", op("Reshape", queries, ints(-1, 1, width)), own_columns)
        [probes] = graph.products(op("Reshape", queries, ints(1, -1, width)), key.T)
        tokens = self.sequences(states)
        sums = self.attention(self.sequences(probes, np.int64(heads)), tokens, tokens, heads=1)
        mixed = op("Reshape", *graph.products(sums, value), ints(1, -1, heads, width))
        return op("ReduceSum", op("Mul", mixed, own_columns), ints(2), keepdims=0)

    def attention(self, *operands: str, heads: int) -> str:
        """Attend within each sequence. With a mask, rounding would depend on the batch."""
        scale = (self.config["hidden_size"] / self.heads) ** -0.5
        return self.graph.each(
            "Attention", *operands, axis=1, q_num_heads=heads, kv_num_heads=heads, scale=scale
        )

    def finish_layer(self, name: str, rows: str, attended: str) -> str:
        weight, bias = self.affine(f"{name}.attention.output.dense")
        bias = bias + (weight * self.tensor(f"{name}.attention.self.value.bias")).sum(axis=1)
        attended = self.graph.linear(attended, weight, bias)
        rows = self.add_and_norm(attended, rows, f"{name}.attention.output")
        wide = self.intermediate(rows, *self.affine(f"{name}.intermediate.dense"))
        narrow = self.graph.linear(wide, *self.affine(f"{name}.output.dense"), floor=GELU_FLOOR)
        return self.add_and_norm(narrow, rows, f"{name}.output")

    def intermediate(self, rows: str, weight: Array, bias: Array) -> str:
        graph, kind = self.graph, self.config.get("hidden_act", "gelu")
        if kind == "relu" or (kind == "gelu" and self.exact):
            return graph.op(kind.title(), graph.linear(rows, weight, bias))
        # The tanh form is quicker, and differs by far less than int8 rounds away.
        return graph.op("FastGelu", *graph.products(rows, weight), bias, domain=CONTRIB)

    def sequences(self, rows: str, lengths: Operand = "lengths") -> str:
        return self.graph.op("SplitToSequence", rows, lengths, axis=1)

    def projections(self, name: str) -> list[Array]:
        parts = ("query", "key", "value")
        return [self.tensor(f"{name}.attention.self.{part}.weight") for part in parts]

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
