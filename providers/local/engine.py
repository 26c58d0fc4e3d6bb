"""One loaded model: its tokenizer and its onnxruntime session. Slow to import."""

import time
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from providers.local.cpu import int8_weight_limit
from providers.local.files import SAFETENSORS, ModelFiles, UnusableModel
from providers.local.store import kept, key_of
from providers.local.tokens import Encoded, Tokens

GRAPH_FORMAT = 1
"""Raise this whenever bert.py or graph.py would write something else."""
GRAPH = "graph.onnx"
WARM_UP = "a plain sentence, as long as the title of a product, with which to time the model " * 2
INTEGERS = {"tensor(int64)": np.int64, "tensor(int32)": np.int32}


class Engine:
    """Runs one sequence at a time on the calling thread, and may be called from many at once.

    Nothing is padded or quantised together with another sequence, so results repeat exactly.
    """

    def __init__(self, files: ModelFiles, *, int8: bool, pairs: bool) -> None:
        weight_limit = int8_weight_limit() if int8 else None
        self.revision = key_of(files.fingerprint, weight_limit, pairs, GRAPH_FORMAT)

        def build(folder: Path) -> None:
            from providers.local.bert import write_graph  # Later starts do without onnx.

            write_graph(files, folder / GRAPH, weight_limit, classify=pairs)

        graph = files.weights
        if graph.name == SAFETENSORS:
            graph = kept("graphs", self.revision, build) / GRAPH
        self.tokens = Tokens(files.folder / "tokenizer.json", _window(files, pairs), pairs=pairs)
        self._session = _open(graph)
        self._inputs = {put.name: INTEGERS.get(put.type) for put in self._session.get_inputs()}
        if odd := self._inputs.keys() - {"input_ids", "token_type_ids", "attention_mask"}:
            raise UnusableModel(f"has an ONNX graph with unknown inputs: {', '.join(sorted(odd))}")
        self._outputs = [self._session.get_outputs()[0].name]

        text = self.tokens.head([WARM_UP])
        sample = (
            self.tokens.pair(text._replace(ids=[]), text) if pairs else self.tokens.single(text)
        )
        self._pace = 0.0
        self.output_shape = self.run(sample).shape
        self._pace = min(self._timed(sample)[1] for _ in range(3))

    def run(self, encoded: Encoded) -> NDArray[np.float32]:
        output, pace = self._timed(encoded)
        self._pace += 0.02 * (pace - self._pace)
        return output

    def predict_seconds(self, characters: int, limit: int | None, query: str = "") -> float:
        """The time of one run at the recent speed, taking four characters to a token."""
        tokens = min(characters / 4, limit or self.tokens.room) + len(query) / 4 + 3
        return self._pace * _effort(min(tokens, self.tokens.window))

    def _timed(self, encoded: Encoded) -> tuple[NDArray[np.float32], float]:
        began = time.perf_counter()
        rows = {
            "input_ids": encoded.ids,
            "token_type_ids": encoded.types,
            "attention_mask": [1] * len(encoded.ids),
        }
        feed = {name: np.array([rows[name]], kind) for name, kind in self._inputs.items()}
        output = self._session.run(self._outputs, feed)[0][0]
        return output, (time.perf_counter() - began) / _effort(len(encoded.ids))


def _effort(tokens: float) -> float:
    """A run has a fixed cost, and attention grows with the square of the length."""
    return 4 + tokens + tokens**2 / 800


def _open(graph: Path) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # It would keep a plan for every length.
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(
        graph,
        options,
        ["CPUExecutionProvider"],
        disabled_optimizers=["SkipLayerNormFusion"],  # Slower than the two operators it replaces.
    )


def _window(files: ModelFiles, pairs: bool) -> int:
    config = files.read("config.json")
    positions = config.get("max_position_embeddings", 512)
    if "roberta" in config.get("model_type", "") or config.get("model_type") == "mpnet":
        positions -= config.get("pad_token_id", 1) + 1
    stated = None if pairs else files.read("sentence_bert_config.json").get("max_seq_length")
    stated = stated or files.read("tokenizer_config.json").get("model_max_length")
    return int(min(positions, stated or positions))
