"""Ontologies in OBO Graphs JSON."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from ...options import GraphOptions
from .fragment import ENTITY_SCHEMA, TRIPLE_SCHEMA, Entity, Fragment, to_table

_OBO_ADDRESS = re.compile(r"https?://purl\.obolibrary\.org/obo/([A-Za-z]\w*?)_(\w+)")


def short_id(address: str) -> str:
    """As an OBO file has it: HP:0001945."""
    return f"{found[1]}:{found[2]}" if (found := _OBO_ADDRESS.fullmatch(address)) else address


def is_obo_graph(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("graphs"), list)


def _stated(meta: dict[str, Any], ending: str) -> list[str]:
    return [short_id(each["val"]) for each in meta.get("basicPropertyValues", ()) if each["pred"].endswith(ending)]


def _fragment(graphs: list[dict[str, Any]], options: GraphOptions) -> Fragment:
    nodes = [node for graph in graphs for node in graph.get("nodes", ())]
    relations = {node["id"]: node.get("lbl") for node in nodes if node.get("type") == "PROPERTY"}
    scopes = {f"has{scope.title()}Synonym" for scope in options.synonym_scopes}
    entities, successors, skipped = {}, dict[str, str](), Counter[str]()
    for node in nodes:
        term, meta = short_id(node["id"]), node.get("meta") or {}
        successors |= dict.fromkeys(_stated(meta, "hasAlternativeId"), term)
        successors |= {term: new[0]} if len(new := _stated(meta, "IAO_0100001")) == 1 else {}
        if meta.get("deprecated") and not options.keep_suppressed:
            skipped["obsolete terms"] += 1
        elif node["id"] not in relations and node.get("lbl"):
            synonyms = [each["val"] for each in meta.get("synonyms", ()) if each.get("pred") in scopes]
            skipped["synonyms of other scopes (see --synonym_scopes)"] += len(meta.get("synonyms", ())) - len(synonyms)
            definition = meta.get("definition", {}).get("val", "")
            entities[term] = Entity(term, node["lbl"], synonyms, definition, _stated(meta, "hasOBONamespace"))
        else:
            skipped["nodes without a label"] += node["id"] not in relations
    edges = (edge for graph in graphs for edge in graph.get("edges", ()) if edge["sub"] not in relations)
    triples = [
        (short_id(each["sub"]), relations.get(each["pred"]) or short_id(each["pred"]), short_id(each["obj"]))
        for each in edges
    ]
    meta = graphs[0].get("meta") or {}
    return Fragment(
        to_table(entities.values(), ENTITY_SCHEMA),
        loose_triples=to_table(triples, TRIPLE_SCHEMA),
        version=meta.get("version"),
        license=next(iter(_stated(meta, "license")), None),
        successors=successors,
        skipped=dict(skipped),
    )


def read_obo_graph(document: dict[str, Any], path: Path, options: GraphOptions) -> Fragment:
    try:
        return _fragment(document["graphs"], options)
    except (AttributeError, LookupError, TypeError) as error:
        raise ValueError(
            f"{path} is not whole OBO Graphs JSON ({error!r}). Download it again, or give its .obo."
        ) from None
