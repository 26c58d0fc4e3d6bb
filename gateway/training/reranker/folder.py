"""A trained model's folder, which is written whole or not at all."""

import json
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from gateway.environment.errors import UsageError
from providers.local.files import TRAINING_RECORD


class _Record(msgspec.Struct):
    files: list[str] = []
    query_digests: list[str] = []
    """Of the queries that the model, or one that it started from, was trained on."""


def trained_queries(folder: Path) -> set[str]:
    """The `Search.key` of each query that a model has seen. Empty for one trained elsewhere."""
    return set(_read_record(folder).query_digests)


def check_replaceable(out: Path) -> None:
    """Refuse a place where writing would fail, or would delete what training did not write."""
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out: {out} is a file; name a folder")
    if out.is_mount() or out.resolve() == Path.cwd():
        raise UsageError(f"--out: {out} cannot be replaced as a whole; name a new folder in it")
    present = {path.name for path in out.iterdir()} if out.exists() else set()
    if foreign := present - {*_read_record(out).files, ".DS_Store"}:
        raise UsageError(
            f"--out: {out} holds {min(foreign)}, which `train reranker` did not write and "
            "would delete; name a new folder"
        )


@contextmanager
def draft_beside(out: Path) -> Iterator[Path]:
    """An empty folder on the same file system, which is removed unless it has been published."""
    draft = out.resolve().with_name(f".{out.resolve().name}.{os.getpid()}")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        draft.mkdir(parents=True)
    except OSError as error:
        raise UsageError(f"--out: {out} cannot be written: {error.strerror}") from None
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def publish(draft: Path, out: Path, report: dict[str, Any], queries: Collection[str]) -> None:
    """Add the record of the training, and put the draft in the place of `out`."""
    check_replaceable(out)  # Again, as training takes minutes.
    names = sorted({TRAINING_RECORD, *(path.name for path in draft.iterdir())})
    record = report | msgspec.structs.asdict(_Record(names, sorted(queries)))
    (draft / TRAINING_RECORD).write_text(json.dumps(record, indent=1))
    for path in filter(Path.is_file, draft.iterdir()):
        shutil.copymode(draft / TRAINING_RECORD, path)  # Weights are saved as private files.
        with path.open("rb+") as file:
            os.fsync(file.fileno())
    out, old = out.resolve(), draft.with_name(f"{draft.name}.old")
    try:
        with suppress(FileNotFoundError):
            out.rename(old)
        draft.rename(out)
    finally:
        if old.exists() and not out.exists():
            old.rename(out)
        shutil.rmtree(old, ignore_errors=True)


def _read_record(folder: Path) -> _Record:
    try:
        return msgspec.json.decode((folder / TRAINING_RECORD).read_bytes(), type=_Record)
    except (OSError, msgspec.DecodeError):
        return _Record()
