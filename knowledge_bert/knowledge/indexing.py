"""Build the `Lexicon` of a graph."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..files.hashing import digest
from ..runtime.dictionary_languages import WordRules
from ..runtime.dictionary_lexicon import Lexicon
from ..runtime.storage_arrays import FORMAT_VERSION
from .aliases import AliasIndex, DictionaryOptions, Traits, index_aliases
from .graph import KnowledgeGraph
from .hierarchy import parents_matrix


def linkable_entities(graph: KnowledgeGraph, options: DictionaryOptions) -> np.ndarray:
    linkable = ~pc.is_in(graph.entities["id"], pa.array(options.exclude, pa.large_string())).to_numpy()
    if options.require_definition:
        linkable &= pc.not_equal(graph.entities["definition"], "").to_numpy()
    return linkable


def index_graph(
    graph: KnowledgeGraph,
    linkable: np.ndarray,
    options: DictionaryOptions,
    beside: AliasIndex | None = None,
    links_every_alias: bool = False,
) -> AliasIndex:
    """Index the names and aliases of the entities that the mask `linkable` selects.

    `beside` is an index that this one will be laid over. With `links_every_alias`, even an arbitrary choice is made.
    """
    names, listed = graph.entities["name"].combine_chunks(), graph.entities["aliases"]
    aliases = pa.chunked_array([names, *pc.list_flatten(listed).chunks])
    positions = np.concatenate([np.arange(len(graph)), pc.list_parent_indices(listed).to_numpy()])
    if not linkable.all():
        aliases, positions = aliases.filter(linkable[positions]), positions[linkable[positions]]
    traits = Traits(
        names,
        name_in_capitals=np.append(False, pc.utf8_is_upper(names).to_numpy(zero_copy_only=False)),
        generality=np.bincount(graph.edges[:, 2] + 1, minlength=len(graph) + 1),
        parents=parents_matrix(graph),
    )
    size = 4096 + (pc.sum(pc.binary_length(aliases)).as_py() or 0) // 6  # about ten bits for each word
    prefix_filter = beside.prefix_filter.copy() if beside else np.zeros(size, dtype=np.uint8)
    rows, rules = (positions + 1).astype(np.int32), beside.rules if beside else WordRules(languages=graph.languages)
    return index_aliases(aliases, rows, traits, options, prefix_filter, rules, links_every_alias)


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


def seal(arrays: dict[str, np.ndarray], graph: KnowledgeGraph, rules: WordRules) -> Lexicon:
    named = repr(graph.relations) + (repr(rules.languages) if rules.has_lemmas else "")
    fingerprint = digest([*(arrays[name] for name in sorted(arrays)), np.frombuffer(named.encode(), np.uint8)])
    description = {"relations": graph.relations, "graph": graph.info, "successors": graph.successors}
    versions = {"format_version": FORMAT_VERSION, "rules_version": rules.version}
    return Lexicon(arrays, {**description, **versions, "fingerprint": fingerprint, "languages": list(rules.languages)})


def build_lexicon(graph: KnowledgeGraph, index: AliasIndex) -> Lexicon:
    arrays = {
        **index.arrays(),
        **fact_arrays(graph.edges, len(graph)),
        "id_order": pc.sort_indices(graph.entities["id"]).to_numpy().astype(np.int32) + 1,
    }
    for column in "id", "name", "definition":
        arrays.update(string_arrays(column, graph.entities[column]))
    if index.rules.version > 1:
        aliases = graph.entities["aliases"]
        arrays.update(string_arrays("alias", pc.list_flatten(aliases)))
        arrays["entity_alias_offsets"] = np.append(0, np.cumsum(pc.list_value_length(aliases), dtype=np.int64))
    return seal(arrays, graph, index.rules)


def graph_of(lexicon: Lexicon) -> KnowledgeGraph:
    """The graph as far as a lexicon remembers it: without types and, in format 1, without aliases."""
    arrays, count = lexicon.arrays, len(lexicon)

    def strings(name: str) -> pa.Array:
        offsets, content = arrays[f"{name}_offsets"], arrays[f"{name}_bytes"]
        return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(content))

    aliases = nothing = pa.LargeListArray.from_arrays(np.zeros(count + 1, np.int64), pa.array([], pa.large_string()))
    if lexicon.version > 1:
        aliases = pa.LargeListArray.from_arrays(arrays["entity_alias_offsets"], strings("alias"))
    entities = pa.table(
        [strings("id"), strings("name"), aliases, strings("definition"), nothing],
        ["id", "name", "aliases", "definition", "types"],
    )
    heads = np.repeat(np.arange(count, dtype=np.int32), np.diff(arrays["fact_offsets"]))
    edges = np.stack([heads, arrays["fact_relations"], arrays["fact_tails"] - 1], axis=1)
    return KnowledgeGraph(
        entities, edges, lexicon.description["relations"], lexicon.description["graph"], lexicon.successors
    )
