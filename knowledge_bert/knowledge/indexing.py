"""Build the `Lexicon` of a graph."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..lexicon import Lexicon
from .aliases import AliasIndex, LinkerOptions, Traits, index_aliases
from .graph import KnowledgeGraph


def digest(arrays: Iterable[np.ndarray]) -> str:
    hasher = hashlib.sha256()
    for array in arrays:
        hasher.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return hasher.hexdigest()[:16]


def linkable_entities(graph: KnowledgeGraph, options: LinkerOptions) -> np.ndarray:
    linkable = ~pc.is_in(graph.entities["id"], pa.array(options.exclude, pa.large_string())).to_numpy()
    if options.require_definition:
        linkable &= pc.not_equal(graph.entities["definition"], "").to_numpy()
    return linkable


def index_graph(
    graph: KnowledgeGraph, linkable: np.ndarray, options: LinkerOptions, prefix_filter: np.ndarray | None = None
) -> AliasIndex:
    """Index the names and aliases of the entities that the mask `linkable` selects."""
    names, listed = graph.entities["name"].combine_chunks(), graph.entities["aliases"]
    aliases = pa.chunked_array([names, *pc.list_flatten(listed).chunks])
    positions = np.concatenate([np.arange(len(graph)), pc.list_parent_indices(listed).to_numpy()])
    if not linkable.all():
        aliases, positions = aliases.filter(linkable[positions]), positions[linkable[positions]]
    traits = Traits(
        names,
        name_in_capitals=np.append(False, pc.utf8_is_upper(names).to_numpy(zero_copy_only=False)),
        generality=np.bincount(graph.edges[:, 2] + 1, minlength=len(graph) + 1),
    )
    if prefix_filter is None:  # about ten bits for each word
        prefix_filter = np.zeros(4096 + (pc.sum(pc.binary_length(aliases)).as_py() or 0) // 6, dtype=np.uint8)
    return index_aliases(aliases, (positions + 1).astype(np.int32), traits, options, prefix_filter)


def string_arrays(name: str, column: pa.ChunkedArray) -> dict[str, np.ndarray]:
    strings = column.combine_chunks()
    _, offsets, content = strings.buffers()
    offsets = np.frombuffer(offsets, np.int64, len(strings) + 1, 8 * strings.offset)
    return {
        f"{name}_offsets": offsets - offsets[0],
        f"{name}_bytes": np.frombuffer(content or b"", np.uint8)[offsets[0] : offsets[-1]],
    }


def fact_arrays(edges: np.ndarray, entities: int) -> dict[str, np.ndarray]:
    heads, relations, tails = edges[np.argsort(edges[:, 0], kind="stable")].T.astype(np.int32, order="C")
    return {
        "fact_offsets": np.append(0, np.cumsum(np.bincount(heads, minlength=entities))),
        "fact_relations": relations,
        "fact_tails": tails + 1,
    }


def seal(arrays: dict[str, np.ndarray], relations: list[str], graph_info: dict[str, Any]) -> Lexicon:
    fingerprint = digest(
        [*(arrays[name] for name in sorted(arrays)), np.frombuffer(repr(relations).encode(), np.uint8)]
    )
    return Lexicon(arrays, {"fingerprint": fingerprint, "relations": relations, "graph": graph_info})


def build_lexicon(graph: KnowledgeGraph, index: AliasIndex) -> Lexicon:
    arrays = {
        **index._asdict(),
        **fact_arrays(graph.edges, len(graph)),
        "id_order": pc.sort_indices(graph.entities["id"]).to_numpy().astype(np.int32) + 1,
    }
    for column in "id", "name", "definition":
        arrays.update(string_arrays(column, graph.entities[column]))
    return seal(arrays, graph.relations, graph.info)


def graph_of(lexicon: Lexicon) -> KnowledgeGraph:
    """The graph as far as a lexicon remembers it: without aliases and types."""
    arrays, count = lexicon.arrays, len(lexicon)
    columns = {
        name: pa.LargeStringArray.from_buffers(
            count, pa.py_buffer(arrays[f"{name}_offsets"]), pa.py_buffer(arrays[f"{name}_bytes"])
        )
        for name in ("id", "name", "definition")
    }
    nothing = pa.LargeListArray.from_arrays(np.zeros(count + 1, np.int64), pa.array([], pa.large_string()))
    entities = pa.table({**columns, "aliases": nothing, "types": nothing}).select(
        ["id", "name", "aliases", "definition", "types"]
    )
    heads = np.repeat(np.arange(count, dtype=np.int32), np.diff(arrays["fact_offsets"]))
    edges = np.stack([heads, arrays["fact_relations"], arrays["fact_tails"] - 1], axis=1)
    return KnowledgeGraph(entities, edges, lexicon.description["relations"], lexicon.description["graph"])
