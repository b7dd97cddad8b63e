"""Graphs that are Python objects: records, DataFrames and networkx graphs."""

from collections.abc import Iterator
from typing import Any

from ...files.records import numbered, plain_records, table_of_records
from ...options import GraphOptions
from .fragment import Fragment
from .shapes import fragment_of_table


def _triple(place: str, row: Any) -> Any:
    if isinstance(row, dict):
        return row
    if not isinstance(row, list) or len(row) != 3:
        raise ValueError(f"{place} is not a triple: {row!r}. Give (head, relation, tail), or a dictionary of them.")
    return dict(zip(("head", "relation", "tail"), row, strict=True))


def fragments_of_records(entities: Any, triples: Any, languages: tuple[str, ...]) -> Iterator[Fragment]:
    if hasattr(triples, "iterrows") and list(triples.columns) == [0, 1, 2]:  # a DataFrame made of tuples
        triples = triples.to_numpy()
    if rows := plain_records(entities, "entities"):
        yield fragment_of_table(
            table_of_records("entities", numbered("entities", rows)), GraphOptions(languages=languages)
        )
    if rows := plain_records(triples, "triples"):
        records = ((place, _triple(place, row)) for place, row in numbered("triples", rows))
        yield fragment_of_table(table_of_records("triples", records), GraphOptions())


def records_of_networkx(graph: Any) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Its nodes as entities and its edges as triples, with their attributes as columns."""
    nodes = [
        {**data, "id": str(node), "name": data.get("name") or data.get("label") or str(node)}
        for node, data in graph.nodes(data=True)
    ]

    def edge(head: Any, tail: Any, data: dict[str, Any], key: Any = None) -> dict[str, Any]:
        names = (*map(data.get, ("relation", "predicate", "label", "type", "name")), key)
        relation = next((each for each in names if isinstance(each, str)), None)
        kind = "Directed" if graph.is_directed() else "Undirected"
        return {"head": str(head), "tail": str(tail), "label": relation, "type": kind}

    if graph.is_multigraph():
        return nodes, [edge(head, tail, data, key) for head, tail, key, data in graph.edges(keys=True, data=True)]
    return nodes, [edge(*each) for each in graph.edges(data=True)]
