"""Requests in Cohere's, Jina's and TEI's formats, and their translation into a `RankRequest`."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import AliasChoices, ConfigDict, Field, PlainValidator, PositiveInt, model_validator

from policies.errors import BadRequest
from policies.items.ranking import Item
from policies.policy import Policy
from policies.request.candidates import MAX_CANDIDATES
from policies.request.rank_request import RankRequest
from policies.request.search import RequestModel, User

Document = str | dict[str, Any]

MAX_RANK_FIELDS = 100
"""Bounds the work, since each field is looked up in every document."""


def _read_documents(sent: object) -> list[Document]:
    if not isinstance(sent, list):
        raise ValueError("should be a list of strings or objects")
    if set(map(type, sent)) <= {str, dict}:
        return sent
    for index, document in enumerate(sent):
        if not isinstance(document, str | dict | None):
            raise ValueError(f"the one at index {index} should be a string or an object")
    return ["" if document is None else document for document in sent]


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
        json_schema_extra={"anyOf": [{"required": ["documents"]}, {"required": ["texts"]}]},
    )

    query: str
    documents: Documents | None = None
    """Rules can read an object's keys. Its `id` is the one for pins and feedback."""
    model: str | None = None
    """Runs the pipeline of this name. Any other value is routed as usual."""
    top_n: PositiveInt | None = None
    """How many results to return. Default: all that the rules do not hide."""
    return_documents: bool = False
    """Echo each document in its result."""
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
        return RankRequest(
            query=self.query,
            candidates=items,
            top_n=self.top_n if self.top_n and self.top_n < len(items) else None,
            pipeline=self.model if self.model in policy.pipelines else None,
            locale=locale,
            user=User(id=user_id),
        )


def _is_plain(document: Document) -> bool:
    return isinstance(document, str) or (len(document) == 1 and "text" in document)


def _item(index: int, document: dict[str, Any]) -> Item:
    own_id: Any = document.get("id")
    has_id = type(own_id) in (str, int)
    item_id = own_id if has_id else index
    return Item(item_id, index, document, plain=_is_plain(document), has_id=has_id)
