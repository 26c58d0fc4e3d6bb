"""Calls the mock vendor with each vendor's own SDK, and prints the scores that each read.

It runs in the SDKs' environment: python vendor_sdks.py URL QUERY TEXT...
"""

import json
import sys

from contextual import ContextualAI
from google.auth.credentials import AnonymousCredentials
from google.cloud import discoveryengine_v1 as discovery
from langchain_core.documents import Document
from langchain_nvidia_ai_endpoints import NVIDIARerank
from mixedbread import Mixedbread
from pinecone import Pinecone
from zeroentropy import ZeroEntropy

URL, QUERY, *TEXTS = sys.argv[1:]
ASKED = {"model": "mock", "query": QUERY}


def vertex():
    client = discovery.RankServiceClient(
        credentials=AnonymousCredentials(),
        transport="rest",
        client_options={"api_endpoint": f"{URL}/vertex"},
    )
    request = discovery.RankRequest(
        ranking_config=client.ranking_config_path("shop", "global", "default_ranking_config"),
        records=[{"id": str(at), "content": text} for at, text in enumerate(TEXTS)],
        ignore_record_details_in_response=True,
        **ASKED,
    )
    return {int(one.id): one.score for one in client.rank(request).records}


def nvidia():
    client = NVIDIARerank(base_url=f"{URL}/nvidia/v1", model="mock", truncate="END", api_key="key")
    documents = [Document(text, metadata={"at": at}) for at, text in enumerate(TEXTS)]
    ranked = client.compress_documents(documents, QUERY)
    return {one.metadata["at"]: one.metadata["relevance_score"] for one in ranked}


def pinecone():
    answer = Pinecone(api_key="key", host=f"{URL}/pinecone").inference.rerank(
        documents=TEXTS, return_documents=False, parameters={"truncate": "END"}, **ASKED
    )
    assert answer.usage.rerank_units == 1
    return {one.index: one.score for one in answer.data}


def strict(client, base_url):
    return client(api_key="key", base_url=URL + base_url, _strict_response_validation=True)


def mixedbread():
    answer = strict(Mixedbread, "/mixedbread").rerank(input=TEXTS, top_k=len(TEXTS), **ASKED)
    return {one.index: one.score for one in answer.data}


def zeroentropy():
    client = strict(ZeroEntropy, "/zeroentropy/v1")
    answer = client.models.rerank(documents=TEXTS, top_n=len(TEXTS), **ASKED)
    return {one.index: one.relevance_score for one in answer.results}


def contextual():
    client = strict(ContextualAI, "/contextual/v1")
    answer = client.rerank.create(documents=TEXTS, top_n=len(TEXTS), **ASKED)
    return {one.index: one.relevance_score for one in answer.results}


calls = (vertex, nvidia, pinecone, mixedbread, zeroentropy, contextual)
print(json.dumps({call.__name__: [score for _, score in sorted(call().items())] for call in calls}))
