"""Each vendor's request and reply, as the mock vendor reads and writes them."""

import math
import re
from typing import NamedTuple

import msgspec
from msgspec.json import decode, encode


class Request(NamedTuple):
    kind: str
    headers: dict
    body: dict
    query: str
    documents: list
    raw: str


def parse(kind, headers, raw):
    body = decode(raw)
    return Request(kind, headers, body, *_query_and_texts(kind, body), raw.decode())


def _query_and_texts(kind, body):
    match kind:
        case "llm":
            prompt = body["messages"][-1]["content"]
            query = re.search(r"<query>(.*)</query>", prompt)[1]
            graded = re.findall(r"<document>(.*)</document>", prompt)
            return query, graded or re.findall(r"^\[\d+\] (.*)$", prompt, re.M)
        case "bedrock":
            texts = [one["inlineDocumentSource"]["textDocument"]["text"] for one in body["sources"]]
            return body["queries"][0]["textQuery"]["text"], texts
        case "vertex":
            return body["query"], [one["content"] for one in body["records"]]
        case "nvidia":
            return body["query"]["text"], [one["text"] for one in body["passages"]]
        case "pinecone":
            return body["query"], [one["text"] for one in body["documents"]]
        case "http":
            values = [one["fields"].values() for one in body["candidates"]]
            return body["query"], [" ".join(map(str, each)) for each in values]
        case "mixedbread":
            return body["query"], body["input"]
    return body["query"], body.get("texts") or body["documents"]


def usage_of(request):
    kind, count = request.kind, len(request.documents)
    tokens = (sum(map(len, request.documents)) + count * len(request.query)) // 4 + count
    if kind == "llm":
        prompt = sum(len(message["content"]) for message in request.body["messages"])
        return {"input_tokens": prompt // 4, "output_tokens": 5 + 2 * count}
    if kind in ("bedrock", "vertex") or (kind == "cohere" and "v5" not in request.body["model"]):
        return {"searches": -(-count // 100)}
    return {"searches": 1} if kind in ("pinecone", "http") else {"input_tokens": tokens}


def _logit(score):
    return math.log(score / (1 - score)) if type(score) is float and 0 < score < 1 else score


def reply_to(request, ranked, usage):
    """The headers and body that give (index, score) pairs in the vendor's format."""
    body, tokens = request.body, usage.get("input_tokens")
    counted = {"prompt_tokens": tokens, "total_tokens": tokens}

    def results(key="relevance_score"):
        return [{"index": index, key: score} for index, score in ranked]

    match request.kind:
        case "tei":
            return {"x-compute-tokens": tokens}, results("score")
        case "llm":
            content = encode({"ids": [index + 1 for index, _ in ranked]}).decode()
            choice = {"message": {"role": "assistant", "content": content}, "finish_reason": "stop"}
            counts = {"prompt_tokens": tokens, "completion_tokens": usage["output_tokens"]}
            return {}, {"choices": [choice], "usage": counts}
        case "cohere":
            billed = {"input_tokens": tokens} if tokens else {"search_units": usage["searches"]}
            return {}, {"id": "mock", "results": results(), "meta": {"billed_units": billed}}
        case "voyage" | "fireworks":
            return {}, {"data": results(), "usage": counted}
        case "bedrock":
            return {}, {"results": results("relevanceScore")}
        case "vertex":
            ids = {at: record["id"] for at, record in enumerate(body["records"])}
            return {}, {"records": [{"id": ids.get(i, "other"), "score": s} for i, s in ranked]}
        case "nvidia":
            rankings = [{"index": index, "logit": _logit(score)} for index, score in ranked]
            return {}, {"rankings": rankings, "usage": counted}
        case "pinecone":
            units = {"rerank_units": usage["searches"]}
            return {}, {"model": body["model"], "data": results("score"), "usage": units}
        case "http":
            return {}, {"scores": [score for _, score in sorted(ranked, key=lambda one: one[0])]}
        case "mixedbread":
            top_k = body.get("top_k", 10)
            rest = {"model": body["model"], "top_k": top_k, "return_input": False}
            return {}, {"data": results("score")[:top_k], "usage": counted, **rest}
        case "sglang":
            texts = dict(enumerate(body["documents"]))
            return {}, [one | {"document": texts.get(one["index"])} for one in results("score")]
        case "zeroentropy":
            times = {"actual_latency_mode": "fast", "e2e_latency": 0.1, "inference_latency": 0.1}
            sizes = {"total_tokens": tokens, "total_bytes": len(request.raw)}
            return {}, {"results": results(), **times, **sizes}
        case "contextual":
            return {}, {"results": results()}
    return {}, {"results": results(), "usage": {"total_tokens": tokens}}


def nonsense_for(request, ranked, usage, sort):
    if whole := {"html": b"<html>words from upstream</html>", "shape": b'{"ok": 1}'}.get(sort):
        return whole
    if sort == "empty":
        return b""
    (index, score), rest = ranked[0], ranked[1:]
    if request.kind == "http" and sort in ("repeated", "range", "fraction"):
        # Its reply has no indices to spoil.
        extra = {"repeated": [score, score], "range": [None], "fraction": [str(score)]}[sort]
        return encode({"scores": [*extra, *(score for _, score in rest)]})
    spoilt = {
        "missing": rest,
        "repeated": [(index, score), (index, score), *rest[1:]],
        "range": [(len(ranked), score), *rest],
        "fraction": [(index + 0.5, score), *rest],
        "nan": [(index, msgspec.Raw(b"NaN")), *rest],
        "boolean": [(index, True), *rest],
    }[sort]
    # A language model's list with one flaw would be repaired, so it gets none at all.
    return encode(reply_to(request, [] if request.kind == "llm" else spoilt, usage)[1])
