"""One loaded model: its tokenizer and its onnxruntime session. Slow to import."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from providers.local.artifact_cache import digest, get_or_build
from providers.local.files import SAFETENSORS, ModelFiles, UnusableModel, naming_file
from providers.local.inputs import InputEncoder, ModelInput
from providers.local.tokenizer import load_tokenizer
from providers.scheduling.cpu import int8_weight_limit
from providers.windows import MAX_PASSAGES, MAX_WINDOWS, OVERLAP

GRAPH_FORMAT = 2
"""Raise this whenever bert.py or graph.py would write something else."""
GRAPH = "graph.onnx"
WARM_UP = "a plain sentence, about as long as the title of a product, with which to time the model"
INTEGERS = {"tensor(int64)": np.int64, "tensor(int32)": np.int32}
EXPORTED_INPUTS = ("input_ids", "token_type_ids", "attention_mask")
SMOOTHING = 0.05

Output = NDArray[np.float32]

onnxruntime.disable_telemetry_events()
# With one arena for all models, scratch memory grows only with the number of threads.
onnxruntime.create_and_register_allocator(
    onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    ),
    onnxruntime.OrtArenaCfg({}),
)


class Engine:
    """Runs a model on the calling thread. It is thread-safe.

    A sequence's output is the same to the last bit, whichever others are in the call.
    """

    def __init__(self, files: ModelFiles, *, int8: bool, pairs: bool) -> None:
        weight_limit = int8_weight_limit() if int8 else None
        self.revision = digest(files.fingerprint, weight_limit, pairs, GRAPH_FORMAT)

        def build(folder: Path) -> None:
            from providers.local.bert import write_graph  # Imports onnx, so only when needed.

            write_graph(files, folder / GRAPH, weight_limit, classify=pairs)

        built = files.weights.name == SAFETENSORS
        tokenizer = load_tokenizer(files.folder, pairs=pairs, sentencepiece=files.sentencepiece)
        self.tokens = InputEncoder(tokenizer, _window(files, pairs))
        with naming_file(files.weights):
            graph = get_or_build("graphs", self.revision, build) / GRAPH if built else files.weights
            self._session = _open(graph)
        self._pairs = pairs
        self._forward = self._run_built if built else self._run_exported
        # Only int8 sequences are batched: float sums would depend on the size of the batch.
        self._batches = built and int8
        self._inputs = {put.name: INTEGERS.get(put.type) for put in self._session.get_inputs()}
        if not built and (unknown := self._inputs.keys() - EXPORTED_INPUTS):
            raise UnusableModel(f"has an ONNX graph with an unknown input, {min(unknown)}")

        [text] = self.tokens.heads([[WARM_UP]])
        sample = self.tokens.pair(text, text) if pairs else self.tokens.single(text)
        self.output_shape = self._forward([sample])[0].shape
        self._seconds_per_cost = min(self._timed([sample, sample])[1] for _ in range(2))

    def run(self, sequences: Sequence[ModelInput]) -> list[Output]:
        """For each pair its logits, or for each text its tokens' vectors."""
        outputs, seconds_per_cost = self._timed(sequences)
        self._seconds_per_cost += SMOOTHING * (seconds_per_cost - self._seconds_per_cost)
        if not all(np.isfinite(output).all() for output in outputs):
            raise ArithmeticError("the model's output is not a number")
        return outputs

    def predict_seconds(
        self, lengths: list[int], limit: int | None, query: str = ""
    ) -> list[float]:
        """The time for texts of these lengths at the recent speed, at four characters a token."""
        window = self.tokens.window
        tokens = np.minimum(np.array(lengths) / 4, limit or np.inf) + len(query) / 4 + 3
        cost = _relative_cost(tokens.clip(max=window))
        if self._pairs:  # A longer document runs as several windows of half the size.
            count = np.minimum(np.ceil(tokens / (window / 2 * (1 - OVERLAP))), MAX_WINDOWS)
            in_windows = count * _relative_cost(window / 2) + MAX_PASSAGES * _relative_cost(
                window / 4
            )
            cost = np.where(tokens > window, in_windows, cost)
        seconds: list[float] = (self._seconds_per_cost * cost).tolist()
        return seconds

    def _timed(self, sequences: Sequence[ModelInput]) -> tuple[list[Output], float]:
        began = time.perf_counter()
        runs = [sequences] if self._batches else [[sequence] for sequence in sequences]
        outputs = [output for run in runs for output in self._forward(run)]
        cost = sum(_relative_cost(len(sequence.ids)) for sequence in sequences)
        return outputs, (time.perf_counter() - began) / cost

    def _run_built(self, sequences: Sequence[ModelInput]) -> list[Output]:
        lengths = [len(sequence.ids) for sequence in sequences]
        feed = {
            "ids": [[id_ for sequence in sequences for id_ in sequence.ids]],
            "types": [[type_ for sequence in sequences for type_ in sequence.types]],
            "positions": [[position for length in lengths for position in range(length)]],
            "lengths": lengths,
        }
        [[rows]] = self._session.run(None, {name: np.array(feed[name], np.int64) for name in feed})
        return list(rows) if self._pairs else np.split(rows, np.cumsum(lengths[:-1], dtype=int))

    def _run_exported(self, sequences: Sequence[ModelInput]) -> list[Output]:
        [(ids, types, _)] = sequences
        rows = dict(zip(EXPORTED_INPUTS, (ids, types, [1] * len(ids)), strict=True))
        feed = {name: np.array([rows[name]], kind) for name, kind in self._inputs.items()}
        return [self._session.run(None, feed)[0][0]]


def _relative_cost(tokens: Any) -> Any:
    """The cost of a sequence: a fixed part, a linear part, and quadratic attention."""
    return 2 + tokens + tokens**2 / 500


def _open(graph: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.use_env_allocators", "1")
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
