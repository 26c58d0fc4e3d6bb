"""What a condition's text reads, and the mistakes in it that CEL itself lets pass."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from policies.language.cel import ITEM_VARIABLES, REQUEST_VARIABLES, Failure, Program
from policies.language.references import unknown
from policies.values import number_of, timestamp_of

Path = tuple[str, ...]

USER_KEYS = ("id", "session_id", "context", "liked", "attributes")
MOST_IDS = 200_000
"""Going through more would hold the event loop. Left as they are, they are too much to read."""

_STRING = r"""(?:[rR](?:"[^"]*"|'[^']*')|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_PROSE = rf"""//.*|[rR]?(?s:"{{3}}.*?"{{3}}|'{{3}}.*?'{{3}})|{_STRING}"""
_STEP = r"""\s*\.\s*(\w+)\b(?!\s*\()|\[\s*"([^"\\]*)"\s*\]|\[\s*'([^'\\]*)'\s*\]"""
_ROOT = "|".join(REQUEST_VARIABLES | ITEM_VARIABLES)
# Strings and comments are matched too, only so that nothing inside them is taken for a variable.
_ACCESS = re.compile(
    rf"{_PROSE}|(?P<has>\bhas\(\s*)?(?<![\w.])(?P<root>{_ROOT})\b(?P<steps>(?:{_STEP})*)"
)
_QUERY_LITERALS = re.compile(
    rf"(?<![\w.])query\s*(?:(?P<whole>[=!]=\s*{_STRING}|in\s*\[(?:\s*{_STRING}\s*,?)*)"
    rf"|\.(?P<method>contains|startsWith|endsWith)\(\s*{_STRING})"
    rf"|(?P<reversed>{_STRING})\s*[=!]=\s*query\b(?!\.)"
)
_PARSED_LITERALS = re.compile(
    rf"{_PROSE}|\b(?P<function>matches|timestamp|duration)\(\s*(?P<literal>{_STRING})\s*\)"
)
_TRIALS = {
    "matches": ('"".matches({})', "a regular expression; put \\\\ before ( [ * + and ?"),
    "timestamp": ("timestamp({}).getHours() > 0", 'a time; write it like "2027-12-26T00:00:00Z"'),
    "duration": ("duration({}).getHours() > 0", 'a duration; write 30 days as "720h"'),
}
_LIST_BEFORE = re.compile(r"(\bin[\s(]+|\b(size|greatest|least)\(\s*|\]\s*([=!]=|\+)\s*)$")
_LIST_AFTER = re.compile(
    r"[\s)]*(\[|([=!]=|\+)\s*\[|\.\s*(all|exists|exists_one|filter|join|map|size)\s*\()"
)
_ANYTHING = re.compile("")
_NUMBER_AFTER = re.compile(r"\s*(([=!]=|[<>]=?)\s*-?\d|in\s*\[[-\d.,\s]+\])")
_TRUTH_AFTER = re.compile(r"\s*[=!]=\s*(true|false)\b")
_TRUTHS = {"true": True, "false": False}
_TIME_BEFORE = re.compile(r"\btimestamp\(\s*$")
_ID_BEFORE = re.compile(r"\b(item|user)\.id\s*([=!]=|in\b)\s*$")
_ID_AFTER = re.compile(r"\s*[=!]=\s*(item|user)\.id\b")
_ID_IN = re.compile(r"(^|[(&|,])\s*item\.id\s+in\s+$")
_TEST_ENDS = re.compile(r"\s*([)&|?]|$)")
_NAMES_AFTER = re.compile(
    rf"\s*(?:[=!]=\s*{_STRING}|in\s*\[(?:\s*{_STRING}\s*,?)*\s*\])(?={_TEST_ENDS.pattern})"
)


def paths_read(source: str) -> dict[Path, bool]:
    """Each variable and the keys below it, and whether `has` checks for it first."""
    guarded = {_path_of(one) for one in _accesses(source) if one["has"]}
    return {path: path in guarded for path in map(_path_of, _accesses(source))}


def paths_read_as_lists(source: str) -> set[Path]:
    """Those that are searched, counted, indexed, looped over or compared with a list."""
    return {
        _path_of(one)
        for one in _accesses(source)
        if _follows(one, _LIST_BEFORE) or _precedes(one, _LIST_AFTER)
    }


def readers(source: str) -> dict[Path, Callable[[Any], Any]]:
    """How to read each path that is only ever used as a number, a truth, a time or an id.

    Feeds send these as text, and "0" == 0 would be false without a word.
    """
    uses = {
        _as_number: _only_read(source, after=_NUMBER_AFTER),
        _as_truth: _only_read(source, after=_TRUTH_AFTER),
        _as_time: _only_read(source, before=_TIME_BEFORE, after=_TEST_ENDS),
        _as_id: _only_read(source, before=_ID_BEFORE) | _only_read(source, after=_ID_AFTER),
    }
    return {path: read for read, paths in uses.items() for path in paths}


def _as_number(value: Any) -> Any:
    if type(value) is not str or (number := number_of(value)) is None:
        return value
    # As a decimal, a long article number would equal its neighbours.
    return int(value) if len(value) < 20 and value.isdecimal() else number


def _as_id(value: Any) -> Any:
    return with_text_ids(value, ())


def _as_truth(value: Any) -> Any:
    return _TRUTHS.get(value.lower(), value) if type(value) is str else value


def _as_time(value: Any) -> Any:
    seconds = timestamp_of(value)
    with suppress(ValueError):  # It may lie before the year 1.
        return value if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat()
    return value


def paths_read_as_ids(source: str) -> set[Path]:
    """Those that `item.id` or `user.id` is compared with, or looked for in."""
    return {
        _path_of(one)
        for one in _accesses(source)
        if _follows(one, _ID_BEFORE) or _precedes(one, _ID_AFTER)
    }


def paths_searched_for_ids(source: str) -> set[Path]:
    """Those that `item.id` is looked for in, and of which nothing else is asked."""
    if _redefines(source, "item"):
        return set()
    searched = _only_read(source, before=_ID_IN, after=_TEST_ENDS)
    wholes = {_path_of(one) for one in _accesses(source) if not one["has"]}
    return {path for path in searched if wholes.isdisjoint(path[:n] for n in range(len(path)))}


def names_compared_with(variable: str, source: str) -> list[str]:
    """The "a" of `pipeline == "a"` or of `pipeline in ["a"]`."""
    reads = (one for one in _accesses(source) if _path_of(one) == (variable,))
    tests = (_NAMES_AFTER.match(source, one.end()) for one in reads)
    names = [name for test in tests if test for name in _plain_strings(test[0])]
    return [] if _redefines(source, variable) else names


def _plain_strings(code: str) -> list[str]:
    """What its strings say. Those with escapes are left out, as only the runtime can read them."""
    return [one.lstrip("rR")[1:-1] for one in re.findall(_STRING, code) if "\\" not in one]


def _redefines(source: str, variable: str) -> bool:
    return bool(re.search(rf"\(\s*{variable}\s*,", source))


def _accesses(source: str) -> list[re.Match[str]]:
    return [one for one in _ACCESS.finditer(source) if one["root"]]


def _follows(access: re.Match[str], pattern: re.Pattern[str]) -> bool:
    # Looking back only so far keeps a condition of a thousand tests quick to read.
    return bool(pattern.search(access.string, access.start() - 200, access.start()))


def _precedes(access: re.Match[str], pattern: re.Pattern[str]) -> bool:
    return bool(pattern.match(access.string, access.end()))


def _only_read(
    source: str, *, before: re.Pattern[str] = _ANYTHING, after: re.Pattern[str] = _ANYTHING
) -> set[Path]:
    """The paths that always stand between these, except in `has`."""
    reads = [one for one in _accesses(source) if not one["has"]]
    otherwise = [one for one in reads if not (_follows(one, before) and _precedes(one, after))]
    return set(map(_path_of, reads)) - set(map(_path_of, otherwise))


def with_text_ids(value: Any, path: Path, among: Collection[str] | None = None) -> Any:
    """A copy in which the whole numbers at this path are strings, as ids are.

    A list there keeps only what is `among` these, as the runtime searches it from end to end.
    """
    if path:
        if isinstance(value, dict) and path[0] in value:
            return value | {path[0]: with_text_ids(value[path[0]], path[1:], among)}
        return value
    if not isinstance(value, list) or len(value) > MOST_IDS:
        return str(value) if type(value) is int else value
    ids = [str(one) if type(one) is int else one for one in value]
    return ids if among is None else list({one for one in ids if type(one) is str and one in among})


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
        for literal in _plain_strings(found[0]):
            trimmed = {
                "contains": literal,
                "startsWith": literal.lstrip(),
                "endsWith": literal.rstrip(),
            }
            wanted = trimmed.get(found["method"], literal.strip()).lower()
            if wanted != literal:
                yield (
                    f'"{literal}" can never match, as `query` is trimmed and in lower case; '
                    f'write "{wanted}"'
                )
    for found in _PARSED_LITERALS.finditer(source):
        if found["function"]:
            trial, wanted = _TRIALS[found["function"]]
            result = Program(trial.format(found["literal"]), about_items=False).run({})
            if isinstance(result, Failure):
                yield f"{found['literal']} is not {wanted}"
    for path in paths_read(source):
        if path[0] == "user" and len(path) > 1 and path[1] not in USER_KEYS:
            yield f"{unknown('key of user', path[1], USER_KEYS)} (yours are in user.attributes)"
    code = re.sub(_PROSE, '""', source)
    if found_null := re.search(r"([\w.]+)\s*==\s*null\b", code):
        yield f"a null counts as missing, so this can never match; write !has({found_null[1]})"
    if re.search(r"\b(item|user)\.id\s*([=!]=|in\s*\[)\s*\d", code):
        yield 'ids compare as strings; put the number in quotes, like "7"'
