"""Requests in Cohere's, Jina's, Voyage's and TEI's formats, and their `RankRequest`."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import (
    AliasChoices,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PlainValidator,
    model_validator,
)

from policies.errors import BadRequest
from policies.items.ranking import Item
from policies.policy import Policy
from policies.request.candidates import MAX_CANDIDATES
from policies.request.rank_request import RankRequest
from policies.request.search import RequestModel, User
from providers.base import RankWarning

Document = str | dict[str, Any]

MAX_RANK_FIELDS = 100
"""Bounds the work, since each field is looked up in every document."""
_IMAGE_KEYS = {"image", "text", "id"}
"""A document with further keys is a product with a picture, which nobody expects to be scored."""


def _read_documents(sent: object) -> list[Document]:
    if not isinstance(sent, list):
        raise ValueError("should be a list of strings or objects")
    if set(map(type, sent)) <= {str, dict}:
        return sent
    for index, document in enumerate(sent):
        if not isinstance(document, str | dict | None):
            raise ValueError(f"the one at index {index} should be a string or an object")
    return ["" if document is None else document for document in sent]


def _refuse_image(sent: object) -> object:
    if isinstance(sent, dict) and "image" in sent:
        raise ValueError("should be a string; the gateway reads no images")
    return sent


Documents = Annotated[
    list[Document],
    PlainValidator(
        _read_documents, Annotated[list[Document | None], Field(max_length=MAX_CANDIDATES)]
    ),
]


class Rerank(RequestModel):
    """Other keys are ignored."""

    model_config = ConfigDict(
        extra="ignore",
        strict=False,
        defer_build=False,
        json_schema_extra={"anyOf": [{"required": ["documents"]}, {"required": ["texts"]}]},
    )

    query: Annotated[str, BeforeValidator(_refuse_image)]
    documents: Documents | None = None
    """Rules can read an object's keys. Its `id` is the one for pins and feedback."""
    model: str | None = None
    """Runs the pipeline of this name. Any other value is routed as usual."""
    top_n: NonNegativeInt | None = None
    """How many results to return. Default, and for 0: all that the rules do not hide."""
    top_k: int | None = None
    """Voyage's name for `top_n`. With it, the results are also under `data`."""
    truncation: Any = None
    """Voyage's clients send it. With it, the results are also under `data`."""
    return_documents: bool | None = None
    """Echo each document in its result. Default: only for one of Jina's models, as Jina does."""
    rank_fields: Annotated[list[str], Field(max_length=MAX_RANK_FIELDS)] | None = None
    """The keys to score objects by, in place of the policy's `fields`."""
    max_tokens_per_doc: Annotated[int, Field(ge=1, lt=2**31)] | None = Field(
        None, validation_alias=AliasChoices("max_tokens_per_doc", "max_doc_length")
    )
    """Can only shorten the policy's. Jina's `max_doc_length` means the same."""
    texts: Documents | None = None
    """In place of `documents`, for an answer in TEI's format."""
    return_text: bool = False
    """With `texts`: echo each text in its result."""
    raw_scores: bool = False
    """With `texts`: give each score as its logit."""

    @model_validator(mode="after")
    def _has_one_list(self) -> "Rerank":
        if self.documents is None and self.texts is None:
            raise BadRequest("documents: is required (or `texts`, in TEI's format)")
        if self.documents is not None and self.texts is not None:
            raise BadRequest("texts: send `documents` or `texts`, not both")
        return self

    @property
    def sent(self) -> list[Document]:
        return self.documents or self.texts or []

    @property
    def is_voyages(self) -> bool:
        return self.top_k is not None or self.truncation is not None

    def echoes_documents(self, path: str) -> bool:
        """Cohere's default is no, and Jina's is yes. They share /v1, so the model tells which."""
        if self.return_documents is not None:
            return self.return_documents
        return (self.model or "").startswith("jina") and not path.startswith("/v2")

    def fields_to_score(self) -> Sequence[str] | None:
        """What `score` stages are to read, if not their own `fields`."""
        plain = dict not in map(type, self.sent) or all(map(_is_plain, self.sent))
        return ("text",) if plain else self.rank_fields

    def to_rank_request(
        self, policy: Policy, user_id: str | None, locale: str | None
    ) -> RankRequest:
        items = [
            Item(index, index, {"text": document}, plain=True, has_id=False)
            if isinstance(document, str)
            else _item(index, document)
            for index, document in enumerate(self.sent)
        ]
        top_n = self.top_n or self.top_k or 0
        request = RankRequest(
            query=self.query,
            candidates=items,
            top_n=top_n if 0 < top_n < len(items) else None,
            pipeline=self.model if self.model in policy.pipelines else None,
            locale=locale,
            user=User(id=user_id),
        )
        if dict in map(type, self.sent) and (images := sum(map(_is_image, self.sent))):
            message = f"{images} of the documents have an image, and only text is scored"
            request.warn(RankWarning("image_unsupported", message))
        return request


def _is_image(document: Document) -> bool:
    return isinstance(document, dict) and "image" in document and document.keys() <= _IMAGE_KEYS


def _is_plain(document: Document) -> bool:
    return isinstance(document, str) or (len(document) == 1 and "text" in document)


def _item(index: int, document: dict[str, Any]) -> Item:
    own_id: Any = document.get("id")
    has_id = type(own_id) in (str, int)
    item_id = own_id if has_id else index
    return Item(item_id, index, document, plain=_is_plain(document), has_id=has_id)
