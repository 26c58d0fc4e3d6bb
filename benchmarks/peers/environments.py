"""Installs each peer with pip in an environment of its own, under .envs/ or in $PEER_ENVS."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ENVS = Path(os.environ.get("PEER_ENVS") or Path(__file__).parents[2] / ".envs").resolve()

PEERS = {
    # Not peers: the third-party clients that tests/clients runs.
    "clients": [
        "cohere-haystack==11.0.0",
        "huggingface-api-haystack==3.1.0",
        "jina-haystack==2.0.1",
        "langchain-cohere==0.6.0",
        "llama-index-postprocessor-cohere-rerank==0.10.0",
        "llama-index-postprocessor-jinaai-rerank==0.6.0",
        "llama-index-postprocessor-tei-rerank==0.6.0",
        "voyageai==0.6.1",
    ],
    "vendor-sdks": [
        "contextual-client==0.11.0",
        "google-cloud-discoveryengine==0.20.5",
        "langchain-nvidia-ai-endpoints==1.5.0",
        "mixedbread==0.54.0",
        "pinecone==11.1.0",
        "zeroentropy==0.1.0a11",
    ],
    "qdrant": ["qdrant-client==1.20.0"],
    "litellm": ["litellm[proxy]==1.108.22"],
    "openvino": ["torch==2.13.0", "transformers==4.57.6", "openvino==2026.5.1", "nncf==3.5.0"],
    "st-default": ["torch==2.13.0", "sentence-transformers==6.3.*"],
    # Unpinned, pip takes many minutes to resolve this set.
    "st-tuned": [
        "torch==2.13.0",
        "sentence-transformers==5.7.0",
        "transformers==4.57.6",
        "optimum==2.1.0",
        "optimum-onnx==0.1.0",
        "onnxruntime==1.32.0",
    ],
}


def install(name):
    """The folder that holds the peer's `python` and commands. Installs it the first time."""
    folder, requirements = ENVS / name, PEERS[name]
    stamp = folder / "installed.txt"
    if not stamp.exists() or stamp.read_text().split() != requirements:
        print(f"Installing {name} in {folder}", file=sys.stderr)
        venv.create(folder, with_pip=True, symlinks=True)
        pip = [folder / "bin/pip", "install", "--quiet", "--no-compile"]
        subprocess.run([*pip, *requirements], check=True)
        stamp.write_text("\n".join(requirements))
    return folder / "bin"
