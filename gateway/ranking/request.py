"""The body of `POST /v1/rank`."""

from typing import Annotated

from pydantic import Field

from gateway.ranking.candidates import Candidates
from policies.search import Search

Count = Annotated[int, Field(ge=0, lt=2**31)]


class RankRequest(Search):
    candidates: Candidates
    """In the search engine's order."""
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
