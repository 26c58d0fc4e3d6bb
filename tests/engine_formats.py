"""Each engine's response for a list of products, which have an `id`. The first scores best."""


def _fields(product):
    return {name: value for name, value in product.items() if name != "id"}


def _scored(products):
    return [(product, 1 / place) for place, product in enumerate(products, 1)]


def elasticsearch(products):
    hits = [
        {"_index": "products", "_id": one["id"], "_score": score, "_source": _fields(one)}
        for one, score in _scored(products)
    ]
    shards = {"total": 1, "successful": 1, "skipped": 0, "failed": 0}
    found = {"total": {"value": len(hits), "relation": "eq"}, "hits": hits}
    return {"took": 2, "timed_out": False, "_shards": shards, "hits": found}


def solr(products):
    docs = [one | {"score": score} for one, score in _scored(products)]
    found = {"numFound": len(docs), "start": 0, "maxScore": 1.0, "docs": docs}
    return {"responseHeader": {"status": 0, "QTime": 2}, "response": found}


def algolia(products, highlights=False):
    hits = [_fields(one) | {"objectID": one["id"]} for one in products]
    for hit in hits if highlights else ():
        title = {"value": hit["title"], "matchLevel": "none", "matchedWords": []}
        hit["_highlightResult"] = {"title": title}
    return {"hits": hits, "nbHits": len(hits), "exhaustiveNbHits": False, "processingTimeMS": 2}


def meilisearch(products):
    hits = [one | {"_rankingScore": score} for one, score in _scored(products)]
    return {"hits": hits, "query": "", "processingTimeMs": 2, "estimatedTotalHits": len(hits)}


def typesense(products, highlights=False):
    hits = []
    for place, one in enumerate(products):
        match = 578730123365187705 - 8 * place
        info = {"best_field_weight": 15, "fields_matched": 1, "score": str(match)}
        hits.append({"document": one, "text_match": match, "text_match_info": info})
        if highlights:
            title = {"matched_tokens": ["red"], "snippet": one["title"]}
            hits[-1] |= {"highlight": {"title": title}, "highlights": [title | {"field": "title"}]}
    return {"found": len(hits), "hits": hits, "search_cutoff": False, "search_time_ms": 2}


def vespa(products):
    children = [
        {"id": f"id:shop:product::{one['id']}", "relevance": score, "fields": _fields(one)}
        for one, score in _scored(products)
    ]
    root = {"id": "toplevel", "fields": {"totalCount": len(children)}, "coverage": {"full": True}}
    return {"root": root | ({"children": children} if children else {})}


def qdrant(products):
    points = [
        {"id": one["id"], "version": 1, "score": score, "payload": _fields(one)}
        for one, score in _scored(products)
    ]
    return {"result": {"points": points}, "status": "ok", "time": 0.002}


FORMATS = {
    write.__name__: write
    for write in (elasticsearch, solr, algolia, meilisearch, typesense, vespa, qdrant)
}
