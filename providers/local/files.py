"""A model's files: in a folder of the user's, or fetched once from the Hugging Face hub."""

import hashlib
import json
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from providers.errors import ProviderError
from providers.local.artifact_cache import digest, get_or_build

SAFETENSORS = "model.safetensors"
SENTENCEPIECE = "sentencepiece.bpe.model"
MULTILINGUAL_RERANKER = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
MULTILINGUAL_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
WITH_SENTENCEPIECE = (MULTILINGUAL_RERANKER, MULTILINGUAL_EMBEDDER)
"""Models whose SentencePiece file is tested to give the same ids as their tokenizer.json."""
TRAINING_RECORD = "training.json"
"""Marks a folder from `train reranker`, which passes on only such a SentencePiece file."""
ONNX_FILES = ("onnx/model.onnx", "model.onnx")
CONFIG_FILES = (
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "modules.json",
    "sentence_bert_config.json",
    "*Pooling/config.json",
)
ACTIVATIONS = ("gelu", "gelu_new", "gelu_pytorch_tanh", "relu")
GENERATIVE_TYPES = re.compile(r"qwen|llama|gemma|mi[sx]tral|phi|gpt|minicpm|bloom|falcon|olmo|m?t5")
GENERATIVE_HEADS = re.compile(r"ForCausalLM|LMHeadModel|ForConditionalGeneration")


class UnusableModel(ProviderError):
    """A model that cannot run. The message follows its name, as in "has no tokenizer.json"."""


@contextmanager
def naming_file(file: Path) -> Iterator[None]:
    """Name the file in a failure to load it. The libraries that read them raise bare Exceptions."""
    try:
        yield
    except (UnusableModel, OSError):
        raise
    except Exception as error:
        raise UnusableModel(f"has a damaged or unsupported {file.name}: {error}") from error


@dataclass(frozen=True)
class ModelFiles:
    folder: Path
    weights: Path
    """A safetensors file to build a graph from, or an ONNX file to run as it is."""
    fingerprint: str
    """Changes whenever one of the files does."""
    sentencepiece: bool = False
    """Whether to tokenize with the SentencePiece file."""
    stamp: tuple[int, int] | None = None
    """That of a folder's weights when the fingerprint was taken."""

    def check_unchanged(self) -> None:
        """What was built from newer weights must not be kept under the older ones' fingerprint."""
        if self.stamp and self.stamp != _stamp(self.weights):
            raise UnusableModel("was replaced while it was being read")

    def read(self, name: str) -> Any:
        return _read_json(self.folder / name)


def find_model(model: str, revision: str | None, onnx_file: str | None = None) -> ModelFiles:
    folder = Path(model).expanduser()
    if folder.is_dir():
        return _in_folder(folder, onnx_file)
    if model.startswith((".", "~")) or folder.is_absolute():
        raise UnusableModel("is not a folder; give a folder of model files, or a hub name")
    files = _from_hub(model, revision, onnx_file)
    if not files.weights.exists() or not (files.folder / "tokenizer.json").exists():
        files = _from_hub(model, revision, onnx_file, again=True)  # The hub's cache was cleared.
    _refuse_generative(files.folder)  # A recorded download is not checked again otherwise.
    return files


def _in_folder(folder: Path, onnx_file: str | None) -> ModelFiles:
    names = [
        path.relative_to(folder).as_posix()
        for pattern in {"*", "onnx/*", str(Path(onnx_file or "*").with_name("*"))}
        for path in folder.glob(pattern)
    ]
    weights = [folder / name for name in _choose_weights(folder, names, onnx_file)]
    stamp, digests = _stamp(weights[0]), []
    for path in weights + [path for name in CONFIG_FILES for path in sorted(folder.glob(name))]:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").digest())
    sentencepiece = {SENTENCEPIECE, TRAINING_RECORD} <= set(names)
    return ModelFiles(folder, weights[0], digest(*digests), sentencepiece, stamp)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_ino, status.st_ctime_ns


def _from_hub(
    model: str, revision: str | None, onnx_file: str | None, *, again: bool = False
) -> ModelFiles:
    """Download a model once. Later starts read a record of it: no network, and the same commit."""

    def download(into: Path) -> None:
        (into / "files.json").write_text(json.dumps(_download(model, revision, onnx_file)))

    chosen = [onnx_file] if onnx_file else []
    record = get_or_build("downloads", digest(model, revision, *chosen), download)
    if again:
        shutil.rmtree(record, ignore_errors=True)
        return _from_hub(model, revision, onnx_file)
    snapshot, weights = _read_json(record / "files.json")
    folder = Path(snapshot)
    sentencepiece = model in WITH_SENTENCEPIECE and (folder / SENTENCEPIECE).exists()
    return ModelFiles(folder, folder / weights, digest(model, folder.name, *chosen), sentencepiece)


def _download(model: str, revision: str | None, onnx_file: str | None) -> tuple[str, str]:
    from huggingface_hub import constants, hf_hub_download, list_repo_files, snapshot_download

    wanted = [*CONFIG_FILES, *[SENTENCEPIECE] * (model in WITH_SENTENCEPIECE)]
    try:
        snapshot = Path(snapshot_download(model, revision=revision, allow_patterns=wanted))
        commit = snapshot.name
        names = [path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*")]
        at_hand = SAFETENSORS in names and _can_build(_read_json(snapshot / "config.json"))
        if (onnx_file or not at_hand) and not constants.HF_HUB_OFFLINE:
            names = list_repo_files(model, revision=revision)
        weights = _choose_weights(snapshot, names, onnx_file)
        for name in weights:
            hf_hub_download(model, name, revision=commit)
    except (UnusableModel, PermissionError):
        raise
    except Exception as error:
        raise UnusableModel(
            f"is no folder, and could not be fetched from the Hugging Face hub "
            f"({type(error).__name__}); check its name, the revision, the network and, "
            "for a private model, HF_TOKEN"
        ) from error
    return str(snapshot), weights[0]


def _choose_weights(folder: Path, names: Collection[str], onnx_file: str | None) -> list[str]:
    """The file to load, and then any that it refers to."""
    for name in ("config.json", "tokenizer.json"):
        if not (folder / name).is_file():
            raise UnusableModel(f"has no {name}; save the model with save_pretrained")
    _refuse_generative(folder)
    config = _read_json(folder / "config.json")
    if not onnx_file and _can_build(config) and SAFETENSORS in names:
        return [SAFETENSORS]
    for graph in (onnx_file, f"onnx/{onnx_file}") if onnx_file else ONNX_FILES:
        if graph in names:
            return sorted({name for name in names if name.startswith(graph)})
    exports = ", ".join(sorted({name for name in names if name.endswith(".onnx")}))
    if exports:
        raise UnusableModel(
            f"has no {onnx_file or ONNX_FILES[0]}; set onnx_file to one of {exports}"
        )
    if onnx_file:
        raise UnusableModel(f"has no {onnx_file}, nor any other ONNX file; leave onnx_file out")
    if _can_build(config):
        raise UnusableModel(f"has no {SAFETENSORS}; save the model with save_pretrained")
    raise UnusableModel(
        f"has the architecture {config.get('model_type')!r} and no onnx/model.onnx; only standard "
        "BERT and XLM-RoBERTa run without one, so export it with `optimum-cli export onnx`"
    )


def _refuse_generative(folder: Path) -> None:
    """Refuse a reranker built on a generative model: without its prompt, it scores at random.

    An embedding model of the same architecture is recognised by its pooling, and is allowed.
    """
    config = _read_json(folder / "config.json")
    kind = str(config.get("model_type"))
    generative = (
        GENERATIVE_TYPES.match(kind)
        or GENERATIVE_HEADS.search(str(config.get("architectures")))
        or config.get("is_decoder")
        or config.get("is_encoder_decoder")
        or ("num_key_value_heads" in config and "bert" not in kind)
    )
    if generative and not any(folder.glob("*Pooling/config.json")):
        raise UnusableModel(
            f"is built on a language model ({kind!r}), and ranks well only inside its own prompt, "
            "which local models do not get; serve it with vLLM and its --chat-template as a "
            "`compatible` provider. An embedding model needs its sentence-transformers files"
        )


def _can_build(config: dict[str, Any]) -> bool:
    return (
        config.get("model_type") in ("bert", "xlm-roberta")
        and config.get("hidden_act", "gelu") in ACTIVATIONS
        and config.get("position_embedding_type", "absolute") == "absolute"
        and "auto_map" not in config  # Names code of the model's own.
    )


def _read_json(path: Path) -> Any:
    """Read a JSON file. A missing one reads as an empty mapping."""
    with naming_file(path):
        return json.loads(path.read_bytes()) if path.exists() else {}
