"""What a condition's text reads, and the mistakes in it that CEL itself lets pass."""

import re
from collections.abc import Iterator
from typing import Any

from policies.language.cel import ITEM_VARIABLES, REQUEST_VARIABLES
from policies.language.references import unknown

Path = tuple[str, ...]

USER_KEYS = ("id", "session_id", "context", "liked", "attributes")

_STRING = r"""[rR]?(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_STEP = r"""\s*\.\s*(\w+)\b(?!\s*\()|\[\s*"([^"\\]*)"\s*\]|\[\s*'([^'\\]*)'\s*\]"""
_ROOT = "|".join(REQUEST_VARIABLES | ITEM_VARIABLES)
# Strings are matched too, only so that nothing inside them is taken for a variable.
_ACCESS = re.compile(
    rf"{_STRING}|(?P<has>\bhas\(\s*)?(?<![\w.])(?P<root>{_ROOT})\b(?P<steps>(?:{_STEP})*)"
)
_QUERY_LITERALS = re.compile(
    rf"(?<![\w.])query\s*(?:(?P<whole>[=!]=\s*{_STRING}|in\s*\[(?:\s*{_STRING}\s*,?)*)"
    rf"|\.(?P<method>contains|startsWith|endsWith)\(\s*{_STRING})"
    rf"|(?P<reversed>{_STRING})\s*[=!]=\s*query\b(?!\.)"
)
_LIST_BEFORE = re.compile(r"(\bin[\s(]+|\b(size|greatest|least)\(\s*|\]\s*([=!]=|\+)\s*)$")
_LIST_AFTER = re.compile(
    r"[\s)]*(\[|([=!]=|\+)\s*\[|\.\s*(all|exists|exists_one|filter|join|map|size)\s*\()"
)
_NUMBER_AFTER = re.compile(r"\s*[=!]=\s*-?\d")
_ID_BEFORE = re.compile(r"\bitem\.id\s*([=!]=|in\b)\s*$")
_ID_AFTER = re.compile(r"\s*[=!]=\s*item\.id\b")


def paths_read(source: str) -> dict[Path, bool]:
    """Each variable and the keys below it, and whether `has` checks for it first."""
    paths: dict[Path, bool] = {}
    for access in _ACCESS.finditer(source):
        if access["root"]:
            path = _path_of(access)
            paths[path] = paths.get(path, False) or bool(access["has"])
    return paths


def paths_read_as_lists(source: str) -> set[Path]:
    """Those that are searched, counted, indexed, looped over or compared with a list."""
    return {
        _path_of(access)
        for access in _ACCESS.finditer(source)
        if access["root"]
        and (
            _LIST_BEFORE.search(source, 0, access.start())
            or _LIST_AFTER.match(source, access.end())
        )
    }


def paths_read_as_numbers(source: str) -> set[Path]:
    """Those that are only ever tested for equality with a number."""
    accesses = [access for access in _ACCESS.finditer(source) if access["root"]]
    otherwise = [
        one for one in accesses if not (one["has"] or _NUMBER_AFTER.match(source, one.end()))
    ]
    return {_path_of(one) for one in accesses if not one["has"]} - set(map(_path_of, otherwise))


def paths_read_as_ids(source: str) -> set[Path]:
    """Those that `item.id` is compared with, or looked for in."""
    return {
        _path_of(access)
        for access in _ACCESS.finditer(source)
        if access["root"]
        and (_ID_BEFORE.search(source, 0, access.start()) or _ID_AFTER.match(source, access.end()))
    }


def with_text_ids(value: Any, path: Path) -> Any:
    """A copy in which the whole numbers at this path are strings, as ids are."""
    if path:
        if isinstance(value, dict) and path[0] in value:
            return value | {path[0]: with_text_ids(value[path[0]], path[1:])}
        return value
    if isinstance(value, list):
        return [with_text_ids(one, ()) for one in value]
    return str(value) if type(value) is int else value


def _path_of(access: re.Match[str]) -> Path:
    return access["root"], *("".join(step) for step in re.findall(_STEP, access["steps"]))


def unwrapped(value: Any, lists: set[Path], path: Path) -> Any:
    """Search engines wrap single values in lists. Undo that, except where a list is wanted."""
    if path in lists:
        return value
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, dict):
        return {key: unwrapped(inner, lists, (*path, key)) for key, inner in value.items()}
    return value


def only(value: Any, paths: list[Path]) -> Any:
    """The parts of a value that these paths lead to."""
    if not isinstance(value, dict) or () in paths:
        return value
    return {
        key: only(value[key], [path[1:] for path in paths if path[0] == key])
        for key in {path[0] for path in paths}
        if key in value
    }


def hopeless_parts(source: str) -> Iterator[str]:
    """Describe the parts of a condition that can never match."""
    for found in _QUERY_LITERALS.finditer(source):
        for quoted in re.findall(_STRING, found[0]):
            literal = quoted.lstrip("rR")[1:-1]
            trimmed = {
                "contains": literal,
                "startsWith": literal.lstrip(),
                "endsWith": literal.rstrip(),
            }
            wanted = trimmed.get(found["method"], literal.strip()).lower()
            if wanted != literal and "\\" not in literal:
                yield (
                    f'"{literal}" can never match, as `query` is trimmed and in lower case; '
                    f'write "{wanted}"'
                )
    for path in paths_read(source):
        if path[0] == "user" and len(path) > 1 and path[1] not in USER_KEYS:
            yield f"{unknown('key of user', path[1], USER_KEYS)} (yours are in user.attributes)"
    code = re.sub(_STRING, '""', source)
    if found_null := re.search(r"([\w.]+)\s*==\s*null\b", code):
        yield f"a null counts as missing, so this can never match; write !has({found_null[1]})"
    if re.search(r"\b(item|user)\.id\s*([=!]=|in\s*\[)\s*\d", code):
        yield 'ids compare as strings; put the number in quotes, like "7"'
