"""One loaded model: its tokenizer and its onnxruntime session. Slow to import."""

import math
import time
from collections.abc import Sequence
from functools import reduce
from operator import iadd
from pathlib import Path
from struct import Struct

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
NOT_A_NUMBER = "the model's output is not a number"

Output = NDArray[np.float32]
Outputs = Output | list[Output]
"""One for each sequence."""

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
            files.check_unchanged()

        built = files.weights.name == SAFETENSORS
        tokenizer = load_tokenizer(files.folder, pairs=pairs, sentencepiece=files.sentencepiece)
        self.tokens = InputEncoder(tokenizer, _window(files, pairs))
        with naming_file(files.weights):
            graph = get_or_build("graphs", self.revision, build) / GRAPH if built else files.weights
            self._session = _open(graph)
        self._pairs = pairs
        self._positions = np.arange(self.tokens.window, dtype=np.int64)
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

    def run(self, sequences: Sequence[ModelInput]) -> Outputs:
        """For each text, its tokens' vectors."""
        outputs = self._run(sequences)
        if not all(np.isfinite(output).all() for output in outputs):
            raise ArithmeticError(NOT_A_NUMBER)
        return outputs

    def logits(self, pairs: Sequence[ModelInput]) -> list[float]:
        """For each pair, its logit. With two classes, that is the second's less the first's."""
        rows = np.asarray(self._run(pairs)).reshape(len(pairs), -1).tolist()
        logits = [row[1] - row[0] if len(row) == 2 else row[0] for row in rows]
        if not math.isfinite(sum(logits)):
            raise ArithmeticError(NOT_A_NUMBER)
        return logits

    def predict_seconds(
        self, lengths: list[int], limit: int | None, query: str = ""
    ) -> list[float]:
        """The time for texts of these lengths at the recent speed, at four characters a token."""
        if limit:
            lengths = [min(length, limit * 4) for length in lengths]
        window, beside, rate = self.tokens.window, len(query) / 4 + 3, self._seconds_per_cost
        return [
            rate * (_relative_cost(tokens) if tokens <= window else self._cost_of_long(tokens))
            for tokens in [length / 4 + beside for length in lengths]
        ]

    def _cost_of_long(self, tokens: float) -> float:
        """A long text is cut, but a long document of a pair runs as windows of half the size."""
        window = self.tokens.window
        if not self._pairs:
            return _relative_cost(window)
        count = min(math.ceil(tokens / (window / 2 * (1 - OVERLAP))), MAX_WINDOWS)
        return count * _relative_cost(window / 2) + MAX_PASSAGES * _relative_cost(window / 4)

    def _run(self, sequences: Sequence[ModelInput]) -> Outputs:
        outputs, seconds_per_cost = self._timed(sequences)
        self._seconds_per_cost += SMOOTHING * (seconds_per_cost - self._seconds_per_cost)
        return outputs

    def _timed(self, sequences: Sequence[ModelInput]) -> tuple[Outputs, float]:
        began = time.perf_counter()
        if self._batches:
            outputs = self._forward(sequences)
        else:
            outputs = [self._forward([sequence])[0] for sequence in sequences]
        cost = sum([_relative_cost(len(sequence.ids)) for sequence in sequences])
        return outputs, (time.perf_counter() - began) / cost

    def _run_built(self, sequences: Sequence[ModelInput]) -> Outputs:
        ids, types, _ = zip(*sequences, strict=True)
        lengths, positions = list(map(len, ids)), self._positions
        feed = {
            "ids": _row(ids),
            "types": _row(types),
            "positions": np.concatenate([positions[:length] for length in lengths])[None],
            "lengths": np.array(lengths, np.int64),
        }
        rows: Output = self._session.run(None, feed)[0][0]
        return rows if self._pairs else np.split(rows, np.cumsum(lengths[:-1], dtype=int))

    def _run_exported(self, sequences: Sequence[ModelInput]) -> Outputs:
        [(ids, types, _)] = sequences
        rows = dict(zip(EXPORTED_INPUTS, (ids, types, [1] * len(ids)), strict=True))
        feed = {name: np.array([rows[name]], kind) for name, kind in self._inputs.items()}
        return [self._session.run(None, feed)[0][0]]


def _row(lists: Sequence[list[int]]) -> NDArray[np.int64]:
    """The lists end to end. `struct` reads Python's integers several times as fast as NumPy."""
    values: list[int] = reduce(iadd, lists, [])
    return np.frombuffer(Struct(f"{len(values)}q").pack(*values), np.int64)[None]


def _relative_cost(tokens: float) -> float:
    """The cost of a sequence: a fixed part, a linear part, and quadratic attention."""
    return 2 + tokens + tokens * tokens / 500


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
