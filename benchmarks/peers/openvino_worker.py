"""OpenVINO with NNCF's static int8 as a peer. Argument: a model.

It is quantised on the samples that it is sent, and takes the batch size that is quickest on them.
"""

# ruff: noqa: E402

import hashlib
import json
import sys
import timeit
from pathlib import Path

sys.modules["openvino_telemetry"] = None  # Both libraries then send no usage statistics.

import nncf
import numpy as np
import openvino as ov
from transformers import AutoModelForSequenceClassification, AutoTokenizer
from worker import serve

BATCH_SIZES = (2, 4, 8, 16, 32, 128)
CALIBRATION_TEXTS = 16
"""Of each sample."""


class Reranker:
    def load(self, name):
        self.name, self.tokenizer = name, AutoTokenizer.from_pretrained(name)
        return self.run

    def tune(self, samples):
        digest = hashlib.sha256(json.dumps(samples).encode()).hexdigest()[:16]
        file = Path(sys.prefix, "exported", self.name, f"{digest}.xml")
        if not file.exists():
            ov.save_model(self.quantise(samples), file, compress_to_fp16=False)
        compiled = ov.compile_model(file, "CPU", {"PERFORMANCE_HINT": "LATENCY"})
        self.request, seconds = compiled.create_infer_request(), {}
        for self.batch_size in BATCH_SIZES:
            trials = timeit.repeat(lambda: [self.run(*one) for one in samples], number=1, repeat=2)
            seconds[self.batch_size] = min(trials)
        self.batch_size = min(seconds, key=seconds.get)

    def quantise(self, samples):
        def encoded(query, texts, tensors):
            pairs = [(query, text) for text in texts]
            return dict(
                self.tokenizer(pairs, padding=True, truncation=True, return_tensors=tensors)
            )

        model = AutoModelForSequenceClassification.from_pretrained(self.name, torchscript=True)
        graph = ov.convert_model(model, example_input=encoded("a", ["b", "b c"], "pt"))
        pairs = [
            encoded(query, [text], "np")
            for query, texts in samples
            for text in texts[:CALIBRATION_TEXTS]
        ]
        return nncf.quantize(
            graph,
            nncf.Dataset(pairs),
            model_type=nncf.ModelType.TRANSFORMER,
            subset_size=len(pairs),
        )

    def run(self, query, texts):
        """In batches of like length, each padded to its longest."""
        encoded = self.tokenizer([query] * len(texts), texts, truncation=True)
        lengths = np.array(list(map(len, encoded["input_ids"])))
        order, logits = np.argsort(lengths), np.empty(len(texts), np.float32)
        for start in range(0, len(texts), self.batch_size):
            batch = order[start : start + self.batch_size]
            feed = {name: np.zeros((len(batch), lengths[batch[-1]]), np.int64) for name in encoded}
            for name, rows in feed.items():
                for row, at in zip(rows, batch, strict=True):
                    row[: lengths[at]] = encoded[name][at]
            logits[batch] = self.request.infer(feed)[0][:, 0]
        return logits


if __name__ == "__main__":
    reranker = Reranker()
    serve(reranker.load, reranker.tune)
