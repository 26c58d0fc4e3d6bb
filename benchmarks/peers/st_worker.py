"""sentence-transformers as a peer. Arguments: `default`, `tuned` or `embed`, and a model."""

import sys
from pathlib import Path

import sentence_transformers as st
import torch
from worker import serve

QUANTISED = "onnx/model_qint8_avx512_vnni.onnx"


def tuned(name):
    """The library's documented way to its fastest CPU inference."""
    folder = Path(sys.prefix, "exported", name)
    if not (folder / QUANTISED).exists():
        model = st.CrossEncoder(name, backend="onnx", device="cpu")
        model.save_pretrained(str(folder))
        st.export_dynamic_quantized_onnx_model(model, "avx512_vnni", str(folder))
    return st.CrossEncoder(
        str(folder), backend="onnx", device="cpu", model_kwargs={"file_name": QUANTISED}
    )


def load(mode, name):
    if mode == "embed":
        encoder = st.SentenceTransformer(name, device="cpu")
        return lambda _, texts: encoder.encode(texts, normalize_embeddings=True)
    model = tuned(name) if mode == "tuned" else st.CrossEncoder(name, device="cpu")
    return lambda query, texts: model.predict(
        [(query, text) for text in texts], activation_fn=torch.nn.Identity()
    )


if __name__ == "__main__":
    serve(load)
