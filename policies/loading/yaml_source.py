"""A YAML file read into settings, with every mistake reported at its line."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.tokens import TagToken

from policies.config.keys import TAGS, keys_at
from policies.config.references import Place, Scope, unknown
from policies.errors import ConfigError, ConfigIssue

Model = TypeVar("Model", bound=BaseModel)

_LAST_RESORT = "save it as UTF-8 text, and put odd values in 'single quotes'"


class _Constructor(SafeConstructor):
    """Leaves times, and ids like 007 or 12_34, as written, for their settings to judge."""

    def whole_number(self, node: ScalarNode) -> Any:
        return int(node.value) if re.fullmatch(r"0|-?[1-9]\d*", node.value) else node.value

    def text(self, node: ScalarNode) -> str:
        """Join surrogate pairs: JSON escapes an emoji in two halves, which YAML keeps apart."""
        written: str = self.construct_yaml_str(node)
        return written.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


_Constructor.yaml_constructors = SafeConstructor.yaml_constructors | {
    "tag:yaml.org,2002:timestamp": _Constructor.construct_yaml_str,
    "tag:yaml.org,2002:int": _Constructor.whole_number,
    "tag:yaml.org,2002:str": _Constructor.text,
}


class Source:
    def __init__(self, path: Path, read: Callable[[], bytes]) -> None:
        """Read a file. Raises `ConfigError` if it is not YAML."""
        self.path = path
        yaml = YAML(typ="safe", pure=True)
        yaml.Constructor = _Constructor
        try:
            saved = read()
            self._root: Node | None = yaml.compose(saved)
            self.data: Any = self._root and yaml.constructor.construct_document(self._root)
        except OSError as error:
            raise ConfigError(
                [ConfigIssue(path, 1, "", f"cannot read it: {error.strerror}")]
            ) from None
        except Exception as error:  # The library lets all sorts escape on malformed values.
            raise ConfigError([_syntax_mistake(path, saved, error)]) from None
        # YAML takes the ! of a bare `! item.gift` for a tag and drops it, reversing the condition.
        if lost := [
            ConfigIssue(path, token.start_mark.line + 1, "", "YAML would drop this !; add 'quotes'")
            for token in (yaml.scan(saved) if b"!" in saved else ())
            if isinstance(token, TagToken) and token.value[1] == "!"
        ]:
            raise ConfigError(lost)

    def require_content(self, emptiest: str) -> None:
        """Refuse an empty file, which may be half saved or the result of a failed copy."""
        if self.data is None:
            raise ConfigError([self.mistake((), f"the file is empty; write {emptiest}")])

    def nest_under(self, key: str) -> None:
        """Treat the whole document as the value of one key."""
        if self._root:
            label = ScalarNode("", key, self._root.start_mark)
            self._root, self.data = MappingNode("", [(label, self._root)]), {key: self.data}

    def parse(self, model: type[Model], scope: Scope | None = None) -> Model:
        """Validate the document. Raises `ConfigError`."""
        try:
            return model.model_validate(self.data, context=scope)
        except ValidationError as error:
            found = [
                self.mistake(one["loc"], message)
                for one in error.errors()
                for message in describe_mistake(one, model)
            ]
            raise ConfigError(sorted(dict.fromkeys(found), key=lambda one: one.line)) from None

    def mistake(self, place: Place, message: str) -> ConfigIssue:
        node, line, written = self._root, 0, ""
        for step in place:
            entries = _entries(node)
            key, value = entries.get(str(step), (None, None))
            is_tag = any(tag in entries and entries[tag][1].value == step for tag in TAGS)
            if key is None and (is_tag or step == "[key]"):
                continue  # Pydantic's steps, not the user's.
            written += f"[{step}]" if isinstance(step, int) else f".{step}"
            if key is not None:
                node, line = value, key.start_mark.line
        return ConfigIssue(self.path, line + 1, written.lstrip("."), message)


def _entries(node: Node | None) -> dict[str, tuple[Node, Node]]:
    if isinstance(node, MappingNode):
        return {str(key.value): (key, value) for key, value in node.value}
    if isinstance(node, SequenceNode):
        return {str(position): (value, value) for position, value in enumerate(node.value)}
    return {}


def _syntax_mistake(path: Path, saved: bytes, error: Exception) -> ConfigIssue:
    # The library's own message quotes the line, which may hold a pasted secret.
    problem = str(getattr(error, "problem", None) or getattr(error, "reason", type(error).__name__))
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        return ConfigIssue(path, 1, "", f"cannot read it as YAML ({problem}); {_LAST_RESORT}")
    if "'\\t'" in problem:
        message = "YAML does not allow tabs here; indent with spaces"
    elif "\xa0".encode() in b"".join(saved.splitlines()[max(mark.line - 1, 0) :][:2]):
        message = "this line or the one above has a no-break space; type ordinary spaces"
    elif "duplicate key" in problem:
        message = f"{problem.partition(' with value')[0]}; keep one of the two"
    else:
        opened = getattr(error, "context_mark", None)
        since = f" from line {opened.line + 1} on" if opened and opened.line != mark.line else ""
        message = (
            f"not valid YAML: {problem}; check the indentation, brackets and quotes{since}, "
            "and put conditions in 'single quotes'"
        )
    return ConfigIssue(path, mark.line + 1, "", message)


def describe_mistake(error: ErrorDetails, model: type[BaseModel]) -> Iterator[str]:
    kind, place, details = error["type"], error["loc"], error.get("ctx", {})
    tag = str(details.get("discriminator", "")).strip("'")
    if kind in ("extra_forbidden", "invalid_key") and str(place[-1]).isdecimal():
        yield "a comma starts a new key here; write numbers like 1.5 and 1000"
    elif kind == "extra_forbidden":
        yield unknown("key", place[-1], keys_at(model, place[:-1]))
    elif kind == "missing":
        yield f'add "{place[-1]}", which is required'
    elif kind == "union_tag_invalid" and error["input"][tag] is not None:
        yield unknown(tag, details["tag"], re.findall(r"'(.*?)'", details["expected_tags"]))
    elif kind in ("union_tag_invalid", "union_tag_not_found"):
        yield f'add "{tag}", in lower case, to say what kind this is'
    elif kind == "literal_error":
        yield unknown("value", error["input"], re.findall(r"'(.*?)'", details["expected"]))
    elif kind in ("model_type", "model_attributes_type", "dict_type"):
        yield "expected keys with values here" + _example(keys_at(model, place))
    elif kind in ("tuple_type", "list_type"):
        yield "expected a list here: [a, b], or one line starting with - for each entry"
    elif kind == "string_type" and isinstance(error["input"], int | float):
        yield "expected text here; put it in quotes"
    elif kind == "string_pattern_mismatch":
        yield "use letters, digits, spaces and . : / _ - only"
    elif kind == "too_short":
        # Pydantic also says this of a list whose only entry has a mistake of its own.
        if not error["input"]:
            yield "needs at least one entry"
    else:
        yield error["msg"].removeprefix("Value error, ").replace("Input should", "should")


def _example(keys: list[str]) -> str:
    return f", such as {', '.join(keys[:6])}" if keys else ""
