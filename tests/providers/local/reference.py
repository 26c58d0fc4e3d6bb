"""The textbook forward pass, with none of the graph's short cuts."""

import math

import numpy as np

from tests.providers.local.tiny_models import HEADS, LAYERS, WIDTH

ACTIVATIONS = {
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2,
    "gelu_new": lambda x: x * (1 + np.tanh((2 / math.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
    "relu": lambda x: np.maximum(x, 0),
}


class Reference:
    def __init__(self, weights, kind="bert", activation="gelu"):
        self.weights, self.kind, self.activate = weights, kind, ACTIVATIONS[activation]

    def linear(self, name, x):
        return x @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"]

    def norm(self, name, x):
        x = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
        return x * self.weights[f"{name}.LayerNorm.weight"] + self.weights[f"{name}.LayerNorm.bias"]

    def states(self, encoding):
        positions = np.arange(len(encoding.ids)) + 2 * (self.kind == "xlm-roberta")
        rows = {"word": encoding.ids, "position": positions, "token_type": encoding.type_ids}
        x = sum(self.weights[f"embeddings.{name}_embeddings.weight"][rows[name]] for name in rows)
        x = self.norm("embeddings", x.astype(float))
        for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
            q, k, v = (
                self.linear(f"{layer}.attention.self.{part}", x).reshape(len(x), HEADS, -1)
                for part in ("query", "key", "value")
            )
            odds = np.exp(np.einsum("ihd,jhd->hij", q, k) / (WIDTH / HEADS) ** 0.5)
            mixed = np.einsum("hij,jhd->ihd", odds / odds.sum(-1, keepdims=True), v)
            mixed = self.linear(f"{layer}.attention.output.dense", mixed.reshape(x.shape))
            x = self.norm(f"{layer}.attention.output", x + mixed)
            wide = self.activate(self.linear(f"{layer}.intermediate.dense", x))
            x = self.norm(f"{layer}.output", x + self.linear(f"{layer}.output.dense", wide))
        return x

    def score(self, encoding):
        dense, out = ("pooler.dense", "classifier")
        if self.kind == "xlm-roberta":
            dense, out = ("classifier.dense", "classifier.out_proj")
        odds = np.exp(self.linear(out, np.tanh(self.linear(dense, self.states(encoding)[0]))))
        return odds[-1] / (odds.sum() if len(odds) == 2 else 1 + odds[0])
