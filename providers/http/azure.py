"""What Cohere's and OpenAI's models share on Azure: addresses, and tokens from Entra ID."""

import time
from typing import ClassVar, Self
from urllib.parse import urlsplit

from pydantic import model_validator

from providers.http.credentials import Credentials, Lease, Source
from providers.http.settings import HttpSettings

RESOURCE_HOSTS = (".openai.azure.", ".services.ai.azure.", ".cognitiveservices.azure.")


class AzureHostedSettings(HttpSettings):
    entra_id: bool = False
    """On Azure: take tokens from Entra ID, by the default credential chain, instead of a key."""

    azure_path: ClassVar[str]
    """Where the API lies beneath an Azure resource's address."""
    deployment_keys = HttpSettings.deployment_keys | {"entra_id"}

    @model_validator(mode="after")
    def _one_way_to_sign_in(self) -> Self:
        if self.entra_id and self.at_vendor():
            raise ValueError("entra_id is for Azure; give your resource's address as base_url")
        if self.entra_id and self.has_own_key():
            raise ValueError("give entra_id or a key, not both")
        return self

    def on_azure_resource(self) -> bool:
        return self.on_azure() and any(part in self.host() for part in RESOURCE_HOSTS)

    def api_url(self) -> str:
        """Azure's portal shows a resource's address without the API's path."""
        url = super().api_url()
        bare = self.on_azure_resource() and not urlsplit(url).path and "?" not in self.base_url
        return url + self.azure_path if bare else url

    def entra_credentials(self) -> Credentials | None:
        if not self.entra_id:
            return None
        from azure.identity import DefaultAzureCredential

        cloud = self.host().rpartition(".")[2] if self.on_azure() else "com"

        def find() -> Source:
            chain = DefaultAzureCredential()

            def lease() -> Lease:
                token = chain.get_token(f"https://cognitiveservices.azure.{cloud}/.default")
                headers = {"authorization": f"Bearer {token.token}"}
                return Lease(lambda _: headers, token.expires_on - time.time())

            return lease

        return Credentials(find, "give the gateway a managed identity, or run `az login`")
