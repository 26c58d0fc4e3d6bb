"""What a policy knows about a search, apart from its candidates."""

import re
import unicodedata
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

# Each unknown key makes an error, and a million of those would stall every other request.
MAX_KEYS = 1000
# More than any provider reads. Megabytes of them would be hashed and compared on the event loop.
MAX_TEXT_LENGTH = 100_000
MAX_LIKED = 1000
# Unicode's default ignorable code points: soft hyphens, joiners, direction marks and the like.
_INVISIBLE = re.compile(
    "[\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f"
    "\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\U000e0000-\U000e0fff]"
)


class RequestModel(BaseModel):
    """A part of a request. A null is the same as leaving its key out."""

    model_config = ConfigDict(
        extra="forbid",
        strict=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, sent: object) -> object:
        if not isinstance(sent, dict):
            return sent
        if len(sent) > MAX_KEYS:
            known = ", ".join(cls.model_fields)
            raise ValueError(f"the object has {len(sent):,} keys; it takes {known}")
        return {key: value for key, value in sent.items() if value is not None}


def _as_text(value: object) -> object:
    return str(value) if type(value) is int else value


def _cut_to(length: int) -> BeforeValidator:
    return BeforeValidator(lambda sent: sent[:length] if isinstance(sent, str | list) else sent)


TextId = Annotated[str, BeforeValidator(_as_text, json_schema_input_type=str | int)]
"""Ids compare as strings, however they are written."""


_PLACEHOLDER = re.compile(
    r"\s*(undefined|null|none|nil|nan|false|n/a|unknown|default|guest|visitor|anon"
    r"|anonymous[ _-]?(user)?|\(?not[ _-]set\)?|\[object object\]|-1|[0-]+|\s)\s*",
    re.IGNORECASE,
)
MAX_PLACEHOLDER_LENGTH = 40


def is_placeholder(user_id: str) -> bool:
    """Whether it is what programs send for "nobody", such as "undefined", 0 or the nil UUID."""
    return len(user_id) <= MAX_PLACEHOLDER_LENGTH and bool(_PLACEHOLDER.fullmatch(user_id))


UserId = Annotated[TextId, AfterValidator(lambda sent: None if is_placeholder(sent) else sent)]


class User(RequestModel):
    id: UserId | None = None
    """Sent to no vendor, and stored only under a keyed hash. A stand-in such as
    "undefined", "guest" or 0 is ignored, here and in `session_id`."""
    session_id: UserId | None = None
    context: Annotated[str, _cut_to(MAX_TEXT_LENGTH)] = ""
    """What the user is like, in words, for an LLM and for `personalize`."""
    liked: Annotated[list[str], _cut_to(MAX_LIKED)] = Field(default_factory=list, fail_fast=True)
    """Titles of items that the user liked recently, latest first."""
    attributes: dict[str, Any] = Field(default_factory=dict)
    """For conditions to read."""

    def placeholders(self) -> list[str]:
        """The keys whose ids were ignored. A null is never among the fields that are set."""
        sent = self.model_fields_set
        return [key for key in ("id", "session_id") if key in sent and getattr(self, key) is None]


class SearchRequest(RequestModel):
    query: Annotated[str, _cut_to(MAX_TEXT_LENGTH)]
    """A blank query skips scoring; rules still run."""
    locale: str | None = None
    attributes: dict[str, Any] = Field(default_factory=dict)
    """Facts about the request, such as the page it came from, for conditions to read."""
    user: User = Field(default_factory=User)
    private: bool = False
    """True: no remote provider, no experiment, and nothing logged but counts."""
    explain: bool = False
    """True: say how each item came by its place, and which rule hid the others."""


def folded(text: str) -> str:
    """Text in one letter case and width, without invisible characters. Spacing is kept.

    Turkish dotted and dotless i become one, since a capital I may stand for either.
    """
    if text.isascii():
        return text.lower()
    lower = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).casefold()
    plain = lower.replace("ı", "i").replace("i\u0307", "i").replace("’", "'")
    return unicodedata.normalize("NFKC", plain)


def normalised(query: str) -> str:
    """The normal form of a query, which conditions, clicks and reports share."""
    return " ".join(folded(query[:1000]).split())


def normalised_locale(locale: str | None) -> str:
    """The normal form of a locale, such as `de-de` for `de_DE`."""
    return folded((locale or "")[:64]).strip().replace("_", "-")
