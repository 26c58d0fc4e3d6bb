"""The map of learned query clusters, for `report` and the console."""

from msgspec import Struct

MAX_QUERIES = 500
MAX_CLUSTERS_LISTED = 10
MAX_LISTED_PER_CLUSTER = 5


class MappedQuery(Struct):
    query: str
    """Shoppers' own text: escape it."""
    x: float
    y: float
    """Both on 0-1. Near means alike; long distances and the axes mean nothing."""
    cluster: int
    """A position in `QueryMap.clusters`."""
    frequency: int
    """The number of sessions in which it was searched for."""


class Cluster(Struct):
    name: str
    """Its commonest query."""
    size: int
    frequency: int


class QueryMap(Struct):
    """At most `MAX_QUERIES`, none of them one user's alone. Both lists start with the commonest.

    `msgspec.to_builtins` makes it ready for JSON.
    """

    queries: list[MappedQuery] = []
    clusters: list[Cluster] = []


def describe_clusters(query_map: QueryMap) -> list[str]:
    """Lines for a terminal, about the largest clusters."""
    lines = []
    for number, cluster in enumerate(query_map.clusters):
        if cluster.size > 1:
            members = [repr(one.query[:40]) for one in query_map.queries if one.cluster == number]
            lines.append(f"{cluster.frequency:>11,}  {', '.join(members[:MAX_LISTED_PER_CLUSTER])}")
    return ["Query clusters, by searches:", *lines[:MAX_CLUSTERS_LISTED]] if lines else []
