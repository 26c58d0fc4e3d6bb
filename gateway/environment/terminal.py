"""Tables, progress and shoppers' text, for a person at a terminal."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from rich import box
from rich.console import Console
from rich.markup import escape
from rich.progress import Progress, track
from rich.table import Table

T = TypeVar("T")

MAX_QUOTED_LENGTH = 70


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table whose first column names the row, and whose others are figures."""
    table = Table(*header, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column in table.columns[1:]:
        column.justify = "right"
    for row in rows:
        table.add_row(*row)
    # Too wide for any figure to be cut short.
    Console(markup=False, emoji=False, highlight=False, width=500).print(table, "")


def with_progress(steps: Sequence[T], description: str) -> Iterator[T]:
    console = Console(stderr=True)
    hidden = not console.is_terminal
    return iter(track(steps, escape(description), console=console, transient=True, disable=hidden))


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Gives a function that shows a step's description, and the share of it that is done."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=1)
        yield lambda step, share: bar.update(task, description=escape(step), completed=share)


def printable(sentence: str) -> str:
    """Escape the control characters in a sentence that holds others' text."""
    return "".join(one if one.isprintable() else repr(one)[1:-1] for one in sentence)


def quoted(text: str) -> str:
    """Quote a shopper's text, escaping the control characters that would steer a terminal."""
    return repr(text[:MAX_QUOTED_LENGTH])
