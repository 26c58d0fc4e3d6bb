"""What people can get wrong, in a request or in a file."""

from dataclasses import dataclass
from pathlib import Path


class BadRequest(Exception):
    """The request cannot be ranked as it is. The message names the field and the fix."""


@dataclass(frozen=True)
class ConfigIssue:
    file: Path | None
    line: int
    """Counted from 1. It is 0 where the file as a whole is meant."""
    place: str
    message: str

    def __str__(self) -> str:
        location = f"{self.file}:{self.line}" if self.line else str(self.file or "")
        return ": ".join(filter(None, [location, self.place, self.message]))


class ConfigError(Exception):
    def __init__(self, mistakes: list[ConfigIssue]) -> None:
        super().__init__("\n".join(map(str, mistakes)))
        self.mistakes = mistakes
