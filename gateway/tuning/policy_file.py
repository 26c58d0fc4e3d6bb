"""Adds a pipeline to a policy's text. Every other character stays, comments included."""

import codecs
import json
from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node
from ruamel.yaml.comments import CommentedMap

from gateway.environment.errors import UsageError
from gateway.evaluation.offline import OfflineTenant
from gateway.tenants.config.loading import read_tenant
from gateway.tuning.plans import Written
from policies.config.files import FileCache
from policies.config.references import Scope
from policies.errors import ConfigError, ConfigIssue
from policies.loading.yaml_source import Source
from policies.policy import DEFAULT_PIPELINES

ENCODINGS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class PolicyFile:
    """A tenant's policy file as it is on disk. With no configuration folder, it is empty."""

    def __init__(self, tenant: OfflineTenant) -> None:
        self._config = config = tenant.config
        parsed = config.parsed_files.get(tenant.name)
        self.path = parsed.source.path if parsed and parsed.source else None
        self._saved = self.path.read_bytes() if self.path else b""
        self._data: Written = self._parse(self._saved) or {}
        self.pipelines: Written = self._data.get("pipelines", DEFAULT_PIPELINES)
        folder = self.path.parent if self.path else Path()
        self.scope = Scope(config.settings.providers, folder, self.pipelines, cache=config.cache)

    def with_pipeline(self, name: str, pipeline: Written) -> bytes:
        """The file with this pipeline added, or put in the place of one of that name."""
        encoding = ENCODINGS.get(self._saved[:2], "utf-8")
        text = self._saved.decode(encoding)
        mark, text = "\ufeff" * text.startswith("\ufeff"), text.removeprefix("\ufeff")
        pipelines = self.pipelines | {name: pipeline}
        root = _yaml().compose(text)
        if root is None:
            text += _block("pipelines", pipelines, 0)
        elif (entry := _entry(root, "pipelines")) and isinstance(entry[1], MappingNode):
            text = _set(text, entry[1], name, pipeline)
        else:
            text = _set(text, root, "pipelines", pipelines)
        content = (mark + text).encode(encoding)
        try:
            is_intact = self._parse(content) == self._data | {"pipelines": pipelines}
        except ConfigError:
            is_intact = False
        if not is_intact:
            raise UsageError(
                f'{self.path}: "{name}" cannot be written without changing other settings; '
                "write `pipelines` without a YAML anchor on it or in that pipeline"
            )
        return content

    def mistakes_in(self, content: bytes) -> list[ConfigIssue]:
        """What `check` would find if this were the file's content."""
        if self.path is None:
            return []
        cache = FileCache()
        cache.get(self.path).content = content
        return read_tenant([self.path], self._config.settings.providers, cache).mistakes

    def is_copied_in(self, path: Path, name: str) -> bool:
        """Whether another file holds nothing but this policy, and perhaps a pipeline so named."""

        def rest(data: Written) -> Written:
            pipelines = data.get("pipelines", DEFAULT_PIPELINES)
            return data | {"pipelines": {**pipelines, name: None}}

        try:
            other = self._parse(path.read_bytes())
            return other is None or rest(other) == rest(self._data)
        except (ConfigError, AttributeError, TypeError):  # It is no policy at all.
            return False

    def _parse(self, content: bytes) -> Any:
        return Source(self.path or Path(), lambda: content).data


def _yaml() -> YAML:
    return YAML(typ="safe", pure=True)


def _entry(mapping: Node, key: str) -> tuple[Node, Node] | None:
    return next((pair for pair in mapping.value if pair[0].value == key), None)


def _set(text: str, mapping: MappingNode, key: str, value: Written) -> str:
    """Replace a mapping's entry, or add one after its last."""
    keys = [one for one, _ in mapping.value]
    old = next((one for one in keys if one.value == key), None)
    following = keys[keys.index(old) + 1 :] if old else []
    closing = mapping.end_mark.index - bool(mapping.flow_style)
    end = _end_of_content(text, following[0].start_mark.index if following else closing)
    if mapping.flow_style:  # As in JSON.
        entry = f"{json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}"
        if old:
            return text[: old.start_mark.index] + entry + text[end:]
        return text[:end] + ", " * bool(keys) + entry + text[end:]
    column, newline = keys[0].start_mark.column, "\r\n" if "\r\n" in text else "\n"
    block = _block(key, value, column).replace("\n", newline)
    line_end = text.find("\n", end) + 1
    before, after = (text[:line_end], text[line_end:]) if line_end else (text + newline, "")
    return (text[: old.start_mark.index - column] if old else before) + block + after


def _end_of_content(text: str, limit: int) -> int:
    """Where the last value before `limit` ends, short of the commas and comments that follow."""
    spans = ((one.start_mark.index, one.end_mark.index) for one in _yaml().scan(text))
    end = max(end for start, end in spans if start < end <= limit and text[start:end] != ",")
    return len(text[:end].rstrip())


def _block(key: str, value: Written, column: int) -> str:
    """An entry in block style, with each stage on one line."""
    yaml, stream = YAML(), StringIO()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = 10_000
    yaml.dump({key: _styled(value)}, stream)
    return "".join(" " * column + line for line in stream.getvalue().splitlines(keepends=True))


def _styled(value: Any, *, is_stage: bool = False) -> Any:
    """Copy a value, so that nothing is written as an alias, and mark its stages as one-liners."""
    if isinstance(value, list):
        return [_styled(one, is_stage=True) for one in value]
    if not isinstance(value, dict):
        return value
    mapping = CommentedMap({key: _styled(one) for key, one in value.items()})
    if is_stage:
        mapping.fa.set_flow_style()
    return mapping
