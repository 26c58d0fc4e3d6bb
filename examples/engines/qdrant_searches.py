"""Search with the local mode of Qdrant's client, and print the responses. It needs no server.

It runs in an environment of its own. Arguments: the catalogue's file, and a query.
"""

import json
import sys
import zlib
from pathlib import Path

from qdrant_client import QdrantClient, models

DIMENSIONS = 64


def embed(text):
    """Counts of hashed words, which stand in for a model's vector."""
    slots = [zlib.crc32(word.encode()) % DIMENSIONS for word in text.lower().split()]
    return [float(slots.count(slot)) for slot in range(DIMENSIONS)]


def main(catalogue, query):
    client, vector, responses = QdrantClient(":memory:"), embed(query), {}
    points = [
        models.PointStruct(id=number, vector=embed(product["title"]), payload=product)
        for number, product in enumerate(json.loads(Path(catalogue).read_text("utf-8")), 1000)
    ]
    for metric in models.Distance:
        name = metric.value
        client.create_collection(name, models.VectorParams(size=DIMENSIONS, distance=metric))
        client.upsert(name, points)
        responses[name] = client.query_points(name, vector, limit=20)
        responses[f"{name}, in groups"] = client.query_points_groups(name, "category", vector)
    responses["no hits"] = client.query_points("Cosine", vector, score_threshold=2)
    json.dump({form: one.model_dump(mode="json") for form, one in responses.items()}, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
