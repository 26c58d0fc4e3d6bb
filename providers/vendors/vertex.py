"""The ranking API of Google's Vertex AI Search, with tokens from google-auth."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import msgspec
from pydantic import Field, model_validator

from providers.billing.pricing import Price, Usage
from providers.errors import InvalidProviderResponse, ProviderAuthError
from providers.http import replies
from providers.http.credentials import Credentials, Lease, Source
from providers.http.errors import ErrorRule
from providers.http.replies import IndexedScore
from providers.http.reranker import Call, Reranker
from providers.http.settings import BaseUrl, HttpSettings
from providers.schema import ModelName
from providers.settings import Resources

if TYPE_CHECKING:
    from providers.http.transport import Reply

PER_1K_SEARCHES = 1.0  # The list price on 2027-01-02.
RECORDS_PER_SEARCH = 100
MAX_RECORDS = 200
SCOPE = "https://www.googleapis.com/auth/cloud-platform"
DEFAULT_TOKEN_LIFE_S = 3600
_IDS = [str(position) for position in range(MAX_RECORDS)]
_POSITIONS = {id_: position for position, id_ in enumerate(_IDS)}

Project = Annotated[str, Field(pattern=r"^[a-z0-9.:-]+$", coerce_numbers_to_str=True)]


class VertexSettings(HttpSettings):
    """Google's ranking API. Tokens come from Application Default Credentials."""

    type: Literal["vertex"]
    model: ModelName = "semantic-ranker-default-004"
    """Google's name for the model."""
    project: Project | None = None
    """The project's id or number. Default: GOOGLE_CLOUD_PROJECT, or else the credentials' own."""
    location: Literal["global", "us", "eu"] = "global"
    """Where the text is processed."""
    base_url: BaseUrl = "https://discoveryengine.googleapis.com"
    """The API's address, without a version. By default it follows `location`."""

    deployment_keys = HttpSettings.deployment_keys | {"project", "location"}

    @model_validator(mode="after")
    def _has_a_project(self) -> Self:
        if self.has_own_key() and not (self.project or self.api_url().endswith(":rank")):
            raise ValueError("a token of your own names no project; give `project` too")
        return self

    def address(self) -> str:
        regional = self.at_vendor() and self.location != "global"
        return self.base_url.replace("//", f"//{self.location}-", 1) if regional else self.base_url

    def list_price(self) -> Price | None:
        known = self.model.startswith("semantic-ranker-")
        return Price(per_1k_searches=PER_1K_SEARCHES) if known else None

    def build(self, resources: Resources) -> "Vertex":
        return Vertex(self)


class _Record(msgspec.Struct, gc=False):
    id: str
    content: str


class _Ranked(msgspec.Struct, gc=False):
    id: str
    score: float = 0.0  # Protobuf's JSON leaves a zero out.


class _Reply(msgspec.Struct):
    records: list[_Ranked]


class Vertex(Reranker[VertexSettings]):
    extra = "google"
    max_documents = MAX_RECORDS
    error_rules = (
        ErrorRule((401,), ProviderAuthError, "Google refused the token"),
        ErrorRule(
            (403,),
            ProviderAuthError,
            "enable discoveryengine.googleapis.com in the project",
            (b"service_disabled",),
        ),
        ErrorRule((403,), ProviderAuthError, "the project has no billing", (b"billing_disabled",)),
        ErrorRule(
            (403,), ProviderAuthError, "the account needs discoveryengine.rankingConfigs.rank"
        ),
    )

    def __init__(self, settings: VertexSettings) -> None:
        super().__init__(settings)
        self.window = 512 if re.search(r"-(512|00[123])\b", settings.model) else 1024

    def endpoint(self) -> str:
        return self._url_for(self.settings.project)

    def _url_for(self, project: str | None) -> str:
        url = self.settings.address().partition("?")[0]
        if url.endswith(":rank"):
            return url
        place = f"projects/{project}/locations/{self.settings.location}"
        return f"{url.removesuffix('/v1')}/v1/{place}/rankingConfigs/default_ranking_config:rank"

    def load_credentials(self, url: str) -> Credentials | None:
        if self.settings.has_own_key():
            return None
        import google.auth
        from google.auth.transport.requests import Request
        from google.oauth2.credentials import Credentials as UserCredentials

        def find() -> Source:
            found: Any
            found, own_project = google.auth.default(scopes=[SCOPE])
            project = self.settings.project or own_project or found.quota_project_id
            if not project:
                raise ProviderAuthError("the credentials name no project, so set `project`")
            if self._transport:
                self._transport.set_url(self._url_for(project))
            # The API refuses a person's token unless it names a project to charge.
            if isinstance(found, UserCredentials) and not found.quota_project_id:
                found = found.with_quota_project(project)
            return partial(_lease, found, Request())

        advice = "give the gateway a service account, or set GOOGLE_APPLICATION_CREDENTIALS"
        return Credentials(find, advice)

    def body(self, call: Call) -> dict[str, Any]:
        return {
            "model": self.model,
            "query": call.query,
            "records": list(map(_Record, _IDS, call.texts)),
            "ignoreRecordDetailsInResponse": True,
        }

    def read(self, reply: "Reply", call: Call) -> tuple[Sequence[IndexedScore], Usage]:
        records, usage = replies.decode(reply.body, _Reply).records, Usage(self.searches(call, 1))
        if not any(record.score for record in records):  # Google's lowest score is 0.0001.
            raise InvalidProviderResponse("the reply holds no scores", usage=usage)
        return [IndexedScore(_POSITIONS.get(one.id, -1), one.score) for one in records], usage

    def searches(self, call: Call, bytes_per_token: int) -> int:
        return -(-len(call.texts) // RECORDS_PER_SEARCH)


def _lease(credentials: Any, request: object) -> Lease:
    credentials.refresh(request)
    headers: dict[str, str] = {}
    credentials.apply(headers)
    if credentials.expiry is None:
        return Lease(lambda _: headers, DEFAULT_TOKEN_LIFE_S)
    left = credentials.expiry.replace(tzinfo=UTC) - datetime.now(UTC)
    return Lease(lambda _: headers, left.total_seconds())
