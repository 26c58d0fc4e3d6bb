"""Writing the prompt for one list, from the default template or a tenant's own.

Shoppers and sellers wrote the text that goes in. A template receives it already enclosed in tags
that it cannot close, so that no template can get this wrong.
"""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jinja2 import Template

INSTRUCTIONS = Path(__file__).with_name("instructions.txt").read_text("utf-8").strip()
"""The system message, whatever the template."""
DEFAULT_TEMPLATE = Path(__file__).with_name("listwise.jinja").read_text("utf-8")

MAX_TEMPLATE_CHARS = 20_000
MAX_REPEATS = 3
VARIABLES = ("query", "context", "documents", "count")
# Without loops, calls and arithmetic, rendering takes time in proportion to its output.
_SYNTAX = {
    *("Output", "TemplateData", "Name", "Const", "Filter"),
    *("If", "CondExpr", "Compare", "Operand", "And", "Or", "Not"),
}
_LOOKALIKES = {"<": "‹", ">": "›", "＜": "‹", "＞": "›", "[": "(", "]": ")"}


def render(source: str | None, query: str, context: str, documents: Sequence[str]) -> str:
    """Write the prompt, numbering documents from 1. Raises ValueError for a faulty template."""
    source = source or DEFAULT_TEMPLATE
    lines = "".join(
        [f"[{number}] {neutralize(text)}\n" for number, text in enumerate(documents, 1)]
    )
    data = {
        "query": f"<query>{neutralize(query)}</query>",
        "context": f"<context>{neutralize(context)}</context>" if context.strip() else "",
        "documents": f"<documents>\n{lines}</documents>",
    }
    room = len(source) + MAX_REPEATS * sum(map(len, data.values()))
    pieces = []
    try:
        for piece in _compile(source).generate(data, count=len(documents)):
            pieces.append(piece)
            if (room := room - len(piece)) < 0:
                raise ValueError(f"the template repeats its data more than {MAX_REPEATS} times")
    except TypeError:
        raise ValueError("the template compares text with a number") from None
    return "".join(pieces)


def check_template(source: str) -> None:
    """Raise ValueError, saying what to change, unless this template makes a usable prompt."""
    for context in ("", "the context"):
        prompt = render(source or " ", "the query", context, ["a document " * 100] * 2)
        if "<query>the query</query>" not in prompt:
            raise ValueError("the template must always show {{ query }}")
        if prompt.count("<documents>\n[1] a document") != 1:
            raise ValueError("the template must always show {{ documents }}, once")


def neutralize(text: str) -> str:
    """Against prompt injection: one line that cannot pass for a tag, chat token or number."""
    for mark, lookalike in _LOOKALIKES.items():
        text = text.replace(mark, lookalike)
    return " ".join(text.split())


@lru_cache(maxsize=256)
def _compile(source: str) -> "Template":
    from jinja2 import TemplateSyntaxError, nodes
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    if len(source) > MAX_TEMPLATE_CHARS:
        raise ValueError(f"the template is longer than {MAX_TEMPLATE_CHARS:,} characters")
    sandbox = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    try:
        tree = sandbox.parse(source)
        for node in tree.find_all(nodes.Node):
            place = f"line {node.lineno or 1} of the template"
            if type(node).__name__ not in _SYNTAX or (
                isinstance(node, nodes.Filter)
                and (node.name != "lower" or node.args or node.dyn_args)
            ):
                raise ValueError(
                    f"{place}: use only variables, conditions and the filter lower; "
                    "{{ documents }} writes the whole numbered list"
                )
            if isinstance(node, nodes.Name) and node.name not in VARIABLES:
                raise ValueError(f'{place}: unknown "{node.name}"; choose {", ".join(VARIABLES)}')
        return sandbox.from_string(tree)
    except TemplateSyntaxError as error:
        raise ValueError(f"line {error.lineno} of the template: {error.message}") from None
    except (RecursionError, SyntaxError):
        raise ValueError("the template is nested too deeply") from None
