"""Every type of provider. Parsing and the JSON Schema both follow from this one union.

To add one, subclass `ProviderSettings`, whose `build` returns a `Provider`, and list it here.
vendors/voyage.py is a short example of a rerank API, and lexical/provider.py of any other kind.
"""

from typing import Annotated

from pydantic import Field

from providers.lexical.provider import LexicalSettings
from providers.llm.provider import LlmSettings
from providers.local.cross_encoder import LocalSettings
from providers.local.embedding import EmbeddingSettings
from providers.vendors.bedrock import BedrockSettings
from providers.vendors.cohere import CohereSettings
from providers.vendors.compatible import CompatibleSettings
from providers.vendors.jina import JinaSettings
from providers.vendors.nvidia import NvidiaSettings
from providers.vendors.pinecone import PineconeSettings
from providers.vendors.scorer import ScorerSettings
from providers.vendors.tei import TeiSettings
from providers.vendors.vertex import VertexSettings
from providers.vendors.voyage import VoyageSettings

AnyProvider = Annotated[
    BedrockSettings
    | CohereSettings
    | CompatibleSettings
    | EmbeddingSettings
    | JinaSettings
    | LexicalSettings
    | LlmSettings
    | LocalSettings
    | NvidiaSettings
    | PineconeSettings
    | ScorerSettings
    | TeiSettings
    | VertexSettings
    | VoyageSettings,
    Field(discriminator="type"),
]

BUILT_IN = {
    "local": {"type": "local"},
    "local-fast": {"type": "local", "model": "cross-encoder/ms-marco-MiniLM-L2-v2"},
    "embedding": {"type": "embedding"},
    "lexical": {"type": "lexical"},
}
"""The providers that exist unless gateway.yaml redefines them."""
