"""The errors for a bad request, and for mistakes in a configuration file."""

from dataclasses import dataclass
from pathlib import Path


class BadRequest(Exception):
    """The request cannot be ranked as it is. The message names the field and the fix."""


class MerchandisingUnavailable(Exception):
    """It is not yet known what the tenant's editors have published."""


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
