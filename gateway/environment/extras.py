"""Libraries that are installed only with an extra."""

from importlib.util import find_spec


class MissingExtra(RuntimeError):
    """An optional dependency is not installed. The message names the command that installs it."""


def require(module: str, *, extra: str, purpose: str) -> None:
    """Check that a module can be imported, without importing it."""
    try:
        found = find_spec(module)
    except ModuleNotFoundError:  # Its parent is missing.
        found = None
    if found is None:
        raise MissingExtra(
            f"{purpose} needs {module}, which is not installed: "
            f"run `pip install '.[{extra}]'` in the rerank-gateway checkout"
        )
