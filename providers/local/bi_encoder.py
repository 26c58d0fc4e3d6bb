"""A bi-encoder: pools a model's token vectors into one vector for each text."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from providers.base import Vectors
from providers.local.engine import Engine
from providers.local.files import ModelFiles, UnusableModel

POOLINGS: dict[str, Callable[[Vectors], Vectors]] = {
    "mean": lambda tokens: tokens.mean(axis=0),
    "cls": lambda tokens: tokens[0],
    "max": lambda tokens: tokens.max(axis=0),
    "lasttoken": lambda tokens: tokens[-1],
}
MODULES = ("Transformer", "Pooling", "Normalize")


class TextVector(NamedTuple):
    vector: Vectors
    truncated: bool

    def similarity(self, other: "TextVector") -> float:
        """The cosine, moved from -1..1 to 0..1."""
        return min(max((1 + float(self.vector @ other.vector)) / 2, 0.0), 1.0)


class BiEncoder(Engine):
    def __init__(self, files: ModelFiles, *, int8: bool) -> None:
        self._pool = POOLINGS[_pooling_mode(files)]
        self._lower_case = files.read("sentence_bert_config.json").get("do_lower_case", False)
        super().__init__(files, int8=int8, pairs=False)
        if len(self.output_shape) != 2:
            raise UnusableModel(
                "does not give a vector for each token; for a cross-encoder write `type: local`"
            )

    def embed(self, texts: Sequence[str], limit: int | None) -> list[TextVector]:
        heads = self.tokens.heads([[t.lower() if self._lower_case else t] for t in texts], limit)
        outputs = self.run([self.tokens.single(head) for head in heads])
        vectors = (self._pool(output).astype(np.float32) for output in outputs)
        return [
            TextVector(vector / max(float(np.linalg.norm(vector)), 1e-12), head.truncated)
            for vector, head in zip(vectors, heads, strict=True)
        ]

    def stack(self, rows: Sequence[TextVector]) -> Vectors:
        return np.array([row.vector for row in rows], np.float32).reshape(-1, self.output_shape[1])


def _pooling_mode(files: ModelFiles) -> str:
    """Read the model's pooling mode. The default is the mean, as in sentence-transformers."""
    if any("Classification" in name for name in files.read("config.json").get("architectures", [])):
        raise UnusableModel("is a classifier; for a cross-encoder write `type: local`")
    modules = {module["type"].split(".")[-1]: module for module in files.read("modules.json")}
    if unknown := modules.keys() - MODULES:
        raise UnusableModel(f"has a {min(unknown)} module; only {', '.join(MODULES)} are supported")
    if "Pooling" not in modules:
        return "mean"
    config = files.read(f"{modules['Pooling']['path']}/config.json")
    flags = [key.split("_")[2] for key in config if key.startswith("pooling_mode_") and config[key]]
    mode = str(config.get("pooling_mode") or "+".join(flags))
    if mode not in POOLINGS:
        raise UnusableModel(f"pools by {mode!r}; only {', '.join(POOLINGS)} are supported")
    return mode
