"""The body of `POST /v1/rank`."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, ModelWrapValidatorHandler, ValidationInfo, model_validator

from policies.request.candidates import Candidates
from policies.request.search import SearchRequest
from policies.request.search_responses import SOURCES, with_candidates
from policies.request.validation import validate
from providers.base import RankWarning

Count = Annotated[int, Field(ge=0, lt=2**31)]


def _needs_one_source(schema: dict[str, Any]) -> None:
    schema["required"].remove("candidates")
    schema["anyOf"] = [{"required": [source]} for source in SOURCES]


class RankRequest(SearchRequest):
    # Built at start-up, so that the first search does not wait for it.
    model_config = ConfigDict(json_schema_extra=_needs_one_source, defer_build=False)

    candidates: Candidates
    """In the search engine's order."""
    search_response: dict[str, Any] | None = None
    """In place of `candidates`: the response of Elasticsearch, OpenSearch, Solr, Algolia,
    Meilisearch, Typesense, Vespa or Qdrant, as it came."""
    search_responses: dict[str, dict[str, Any]] | None = None
    """Or several, by name. A hit's places in them become its `ranks`, for `fuse`."""
    top_n: Annotated[Count, Field(ge=1)] | None = None
    """How many results to return. Default: all."""
    offset: Count = 0
    """How many results to pass over first."""
    page_of: Annotated[str, Field(max_length=100)] | None = None
    """An earlier `request_id`: cut this page from that order."""
    shown: Count | None = None
    """How many of the results the shopper will see. Default: all; 0 keeps it out of learning."""
    pipeline: str | None = None
    """Run this pipeline, whatever the routes say."""
    deadline_ms: Annotated[float, Field(gt=0)] | None = None
    """Can only shorten the policy's."""

    _warnings: Sequence[RankWarning] = ()

    @model_validator(mode="wrap")
    @classmethod
    def _hits_become_candidates(
        cls, sent: object, handler: ModelWrapValidatorHandler[Self], info: ValidationInfo
    ) -> Self:
        if not isinstance(sent, dict):
            return handler(sent)
        body, warnings = with_candidates(sent, info.context)
        request = handler(body)
        if warnings:
            request.warn(*warnings)
        return request

    def warn(self, *warnings: RankWarning) -> None:
        self._warnings = (*self._warnings, *warnings)

    @property
    def warnings(self) -> Sequence[RankWarning]:
        """Warnings about what the candidates were read from, such as a search response."""
        return self._warnings


def read_request(body: dict[str, Any], id_field: str | None) -> RankRequest:
    """`id_field` is the tenant's. A search response's hits take it if they lack ids."""
    return validate(RankRequest, body, context=id_field)
