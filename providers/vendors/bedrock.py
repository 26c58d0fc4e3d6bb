"""Amazon Bedrock's Rerank API, signed with botocore."""

import os
import re
from typing import Annotated, Any, Literal

import msgspec
from pydantic import Field

from providers.base import Job, Scores, as_texts
from providers.billing.pricing import Price
from providers.errors import (
    ProviderAuthError,
    ProviderError,
    ProviderRateLimited,
    ProviderUnavailable,
)
from providers.http import replies
from providers.http.credentials import Credentials, Lease, Source
from providers.http.errors import ErrorRule
from providers.http.replies import IndexedScore
from providers.http.reranker import Call, Reranker, Text
from providers.http.settings import BaseUrl, HttpSettings
from providers.schema import ModelName
from providers.settings import Resources
from providers.text.tokens import BYTES_PER_TOKEN
from providers.vendors.cohere import billed_searches, yaml_value

# List prices on 2027-01-02, for 1,000 searches.
PRICES = {"cohere.rerank-v3-5:0": 2.0, "amazon.rerank-v1:0": 1.0}
MAX_TEXT_CHARACTERS = 32_000
LEASE_S = 300
SHORT_LEASE_S = 10
"""For credentials that are about to expire, so that botocore is soon asked to renew them."""


class BedrockSettings(HttpSettings):
    """Amazon Bedrock's Rerank API. Calls are signed with the usual AWS credential chain."""

    type: Literal["bedrock"]
    model: ModelName = "cohere.rerank-v3-5:0"
    """Bedrock's id for the model, or its ARN."""
    region: Annotated[str, Field(pattern=r"^[a-z]+(-[a-z]+)+-\d+$")] | None = None
    """Default: the ARN's, or else AWS_REGION, AWS_DEFAULT_REGION or the profile's."""
    profile: Annotated[str, Field(min_length=1)] | None = None
    """A profile in the AWS configuration files."""
    base_url: BaseUrl = "https://bedrock-agent-runtime.REGION.amazonaws.com"
    """Another address than the region's own, such as a VPC endpoint's."""

    deployment_keys = HttpSettings.deployment_keys | {"region", "profile"}

    def stated_region(self) -> str | None:
        in_arn = re.match(r"arn:[^:]+:[^:]+:([^:]+):", self.model)
        return self.region or (in_arn[1] if in_arn else None)

    def address(self) -> str:
        return self.base_url.replace("REGION.", f"{region}." if (region := self.region) else "")

    def list_price(self) -> Price | None:
        rate = PRICES.get(self.model.rpartition("/")[2])
        return Price(per_1k_searches=rate) if rate else None

    def build(self, resources: Resources) -> "Bedrock":
        return Bedrock(self)


class _Document(msgspec.Struct, gc=False, rename="camel", tag="TEXT"):
    text_document: Text


class _Source(msgspec.Struct, gc=False, rename="camel", tag="INLINE"):
    inline_document_source: _Document


class _Result(IndexedScore):
    relevance_score: float = msgspec.field(name="relevanceScore")


class _Page(msgspec.Struct, rename="camel"):
    results: list[_Result]
    next_token: str | None = None


class Bedrock(Reranker[BedrockSettings]):
    extra = "aws"
    max_documents = 1000
    error_rules = (
        ErrorRule((400,), ProviderRateLimited, "a service quota is used up", (b"service quota",)),
        ErrorRule(
            (400,),
            ProviderError,
            "no such model in this region; check model and region",
            (b"model identifier", b"model arn", b"modelarn"),
        ),
        ErrorRule(
            (403,),
            ProviderAuthError,
            "AWS refused the credentials; check them, and the machine's clock",
            (b"security token", b"signature"),
        ),
        ErrorRule(
            (403,), ProviderAuthError, "the role needs bedrock:Rerank and bedrock:InvokeModel"
        ),
        ErrorRule((409, 424), ProviderUnavailable, "its model failed"),
    )

    def __init__(self, settings: BedrockSettings) -> None:
        super().__init__(settings)
        self._is_cohere = "cohere." in settings.model
        longest = MAX_TEXT_CHARACTERS // BYTES_PER_TOKEN
        self.window = 4096 if "cohere.rerank-v3" in settings.model else longest

    def endpoint(self) -> str:
        """Ask botocore for the address, and note the region and the model's ARN that go with it."""
        from botocore import UNSIGNED
        from botocore.config import Config
        from botocore.exceptions import NoRegionError, ProfileNotFound
        from botocore.session import Session

        settings = self.settings
        try:
            # An unsigned client looks for no credentials.
            client = Session(profile=settings.profile).create_client(
                "bedrock-agent-runtime",
                region_name=settings.stated_region() or os.environ.get("AWS_REGION") or None,
                endpoint_url=None if settings.at_vendor() else self.base_url(),
                config=Config(signature_version=UNSIGNED),
            )
        except NoRegionError:
            raise ProviderError("no AWS region is set; give it a `region`") from None
        except ProfileNotFound:
            raise ProviderError("no such AWS profile; check profile and AWS_PROFILE") from None
        self._region = client.meta.region_name
        models = f"arn:{client.meta.partition}:bedrock:{self._region}::foundation-model/"
        self._arn = settings.model if settings.model.startswith("arn:") else models + settings.model
        return f"{client.meta.endpoint_url}{self.path}"

    def load_credentials(self, url: str) -> Credentials | None:
        if self.settings.has_own_key():
            return None
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import RefreshableCredentials
        from botocore.session import Session

        def find() -> Source:
            session = Session(profile=self.settings.profile)
            session.set_config_variable("region", self._region)  # For a role's calls to STS.
            if (found := session.get_credentials()) is None:
                raise ProviderAuthError("no AWS credentials were found")

            def lease() -> Lease:
                signer = SigV4Auth(found.get_frozen_credentials(), "bedrock", self._region)

                def sign(body: bytes) -> dict[str, str]:
                    request = AWSRequest("POST", url, data=body)
                    signer.add_auth(request)
                    return dict(request.headers.items())

                ending = isinstance(found, RefreshableCredentials) and found.refresh_needed(LEASE_S)
                return Lease(sign, SHORT_LEASE_S if ending else LEASE_S)

            return lease

        return Credentials(find, "give the gateway a role, a profile or AWS_ACCESS_KEY_ID")

    def body(self, call: Call) -> dict[str, Any]:
        model = {"modelConfiguration": {"modelArn": self._arn}, "numberOfResults": len(call.texts)}
        return {
            "queries": [{"type": "TEXT", "textQuery": {"text": call.query}}],
            "sources": list(map(_Source, map(_Document, map(Text, call.texts)))),
            "rerankingConfiguration": {
                "type": "BEDROCK_RERANKING_MODEL",
                "bedrockRerankingConfiguration": model,
            },
        }

    async def score(self, job: Job) -> Scores:
        """Read every page. Bedrock reports no usage, so the cost is always an estimate."""
        transport, call = await self.transport(job), self.prepare(job)
        body = self.body(call)
        results: list[_Result] = []
        while True:
            try:
                reply = await transport.post(msgspec.json.encode(body))
            except ProviderError as error:
                error.billed |= bool(results)
                raise
            page = replies.decode(reply.body, _Page)
            results += page.results
            if not (page.next_token and page.results and len(results) < len(call.texts)):
                return self.in_order(results, None, call)
            body["nextToken"] = page.next_token

    def render(self, job: Job, max_chars: int) -> list[str]:
        return as_texts(job.documents, max_chars, quote=yaml_value if self._is_cohere else str)

    def searches(self, call: Call, bytes_per_token: int) -> int:
        return billed_searches(call, bytes_per_token)
