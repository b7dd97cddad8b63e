"""A knowledge graph in memory: entities with names, and triples between them."""

import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..checking import checked, refuse_unknown, takes_options
from ..files.text import check_exists
from ..files.wording import counted
from ..options import GraphOptions, changed
from .readers import read_fragment
from .readers.fragment import (
    ENTITY_SCHEMA,
    MAX_ALIAS_LENGTH,
    SYNONYM_SCOPES,
    TEXT,
    Entity,
    Fragment,
    check_entity_count,
    to_table,
)
from .readers.in_memory import fragments_of_records, records_of_networkx
from .readers.languages import language_code

logger = logging.getLogger(__name__)


class KnowledgeGraph:
    """Make one with `from_files` or `from_records`.

    Attributes:
        entities: An Arrow table with the columns `id`, `name`, `aliases`, `definition` and `types`.
        info: The graph's `source`, `version` and `license`, whether sharing it is `restricted`, any
            relations that were named as its `hierarchy`, and any `languages` that were stated.
        successors: For each id that was merged into another entity or replaced by one, that entity's id. An entity's
            other ids, such as a notation, are here too.
        readings: For each table, its shape and which column was taken for what. Printing the graph shows them.
    """

    def __init__(
        self,
        entities: pa.Table,
        edges: np.ndarray,
        relations: Sequence[str],
        info: dict[str, Any],
        successors: dict[str, str],
        readings: Sequence[str] = (),
    ) -> None:
        self.entities = entities
        self.edges = edges  # a row for each triple: the positions of its head, relation and tail
        self.relations = list(relations)
        self.info, self.successors, self.readings = info, successors, readings

    @classmethod
    @takes_options(GraphOptions)
    def from_files(cls, *paths: str | os.PathLike, **options: Any) -> "KnowledgeGraph":
        """Read and merge graph files. `source`, `version` and `license` may stand without their `graph_`.

        Args:
            paths: Tables, outlines, JSON or YAML trees, a UMLS META folder, MeSH XML, OBO or RDF.
        """
        graph = read_graph(paths, chosen := _graph_options(options))
        if chosen.semantic_types:  # only the triples between the entities that stay
            typed = graph.has_type(chosen.semantic_types)
            graph = graph.select(np.flatnonzero(typed), graph.edges[typed[graph.edges[:, ::2]].all(axis=1)])
        return graph.without_short_or_special_names() if chosen.hownet_filter else graph

    @classmethod
    def from_records(cls, entities: Iterable[Any] = (), triples: Iterable[Any] = (), **info: Any) -> "KnowledgeGraph":
        """Make a graph of what is in memory.

        Args:
            entities: A DataFrame or dictionaries, in any layout that a table may have.
            triples: (head, relation, tail), which name entities by id or by name; or such a DataFrame or dictionaries.
            info: The `source`, `version`, `license`, `restricted`, `hierarchy` and `languages` of `from_files`.
        """
        options = _graph_options(info)
        if reading := [
            name
            for name in changed(options)
            if not name.startswith(("graph_", "restricted", "hierarchy", "languages")) or name == "graph_columns"
        ]:
            raise ValueError(f"{reading[0]} acts when graph files are read. Remove it, or use from_files.")
        return _merge(list(fragments_of_records(entities, triples, options.languages)), options)

    @classmethod
    def from_networkx(cls, graph: Any, **info: Any) -> "KnowledgeGraph":
        """Make a graph of a networkx graph of any kind.

        Args:
            graph: Its nodes may have a `name`, `aliases`, a `definition` and `types`, and its edges a `relation`.
            info: As for `from_records`.
        """
        return cls.from_records(*records_of_networkx(graph), **info)

    def __len__(self) -> int:
        return len(self.entities)

    def __repr__(self) -> str:
        return f"KnowledgeGraph({counted(len(self), 'entities')}, {counted(len(self.edges), 'triples')})"

    def __str__(self) -> str:
        from .summary import summary_of  # which imports this module

        return summary_of(self)

    @property
    def triples(self) -> pa.Table:
        """An Arrow table with the columns `head`, `relation` and `tail`."""
        ids, (head, relation, tail) = self.entities["id"], self.edges.T
        return pa.table(
            {"head": ids.take(head), "relation": pa.array(self.relations, TEXT).take(relation), "tail": ids.take(tail)}
        )

    @property
    def languages(self) -> tuple[str, ...]:
        """The codes of the languages of its names. English, unless others were stated."""
        return tuple(self.info.get("languages", ["en"]))

    def with_languages(self, languages: str | Sequence[str]) -> "KnowledgeGraph":
        """The same graph, with names that are taken to be in these `languages`, such as "de"."""
        codes = map(language_code, [languages] if isinstance(languages, str) else languages)
        info = {**self.info, "languages": list(dict.fromkeys(codes)) or ["en"]}
        return KnowledgeGraph(self.entities, self.edges, self.relations, info, self.successors, self.readings)

    def without_short_or_special_names(self) -> "KnowledgeGraph":
        """K2E-BERT's filter: leave out the triples whose subject has a one-character name or a special character."""
        plain = pc.match_substring_regex(self.entities["name"], r"^[\p{L}\p{N}][\p{L}\p{N}\p{M} ]+$").to_numpy()
        edges = self.edges[plain[self.edges[:, 0]]]
        logger.warning("The name filter left out %s of %s triples.", len(self.edges) - len(edges), len(self.edges))
        kept = plain.copy()
        kept[edges[:, 2]] = True
        return self.select(np.flatnonzero(kept), edges)

    def with_hierarchy(self, relations: str | Sequence[str]) -> "KnowledgeGraph":
        """The same graph, in which these `relations` lead from an entity to its parent; or "none"."""
        named = [relations] if isinstance(relations, str) else list(relations)
        if unknown := [each for each in named if each not in self.relations and named != ["none"]]:
            raise ValueError(
                f"--hierarchy {unknown[0]} is no relation of the graph. Choose from: {', '.join(self.relations[:30])}."
            )
        info = {**self.info, "hierarchy": [each for each in named if each in self.relations]}
        return KnowledgeGraph(self.entities, self.edges, self.relations, info, self.successors, self.readings)

    def has_type(self, types: Sequence[str]) -> np.ndarray:
        """For each entity, whether it has one of `types`."""
        listed = self.entities["types"]
        names = pc.utf8_lower(pc.list_flatten(listed))
        wanted = [name.lower() for name in ([types] if isinstance(types, str) else types)]
        known = pc.unique(names).to_pylist()
        if unknown := [name for name in wanted if name not in known]:
            raise ValueError(
                f"No entity has the type {unknown[0]!r}. The graph's types are: {', '.join(known[:30]) or 'none'}."
            )
        matches = pc.is_in(names, pa.array(wanted, names.type)).to_numpy()
        return np.bincount(pc.list_parent_indices(listed).to_numpy()[matches], minlength=len(self)) > 0

    def select(self, positions: np.ndarray, edges: np.ndarray) -> "KnowledgeGraph":
        """The entities at `positions`, which are sorted and hold both ends of all `edges`."""
        if not len(positions):
            raise ValueError(
                "No entity is left. Loosen the filter, or check that the corpus is in the graph's language."
            )
        edges = edges.copy()
        edges[:, ::2] = np.searchsorted(positions, edges[:, ::2])
        return KnowledgeGraph(
            self.entities.take(positions), edges, self.relations, self.info, self.successors, self.readings
        )


def read_graph(paths: Sequence[str | os.PathLike], options: GraphOptions) -> KnowledgeGraph:
    if unknown := {scope.upper() for scope in options.synonym_scopes} - set(SYNONYM_SCOPES):
        raise ValueError(f"{min(unknown)} is no synonym scope. Choose from: {', '.join(SYNONYM_SCOPES)}.")
    for path in paths:
        check_exists(path)
    # Every file of a UMLS folder stands for the whole folder.
    distinct = dict.fromkeys(Path(p).parent if ".RRF" in Path(p).name.upper() else Path(p) for p in paths)
    fragments = []
    for path in distinct:
        fragments.append(fragment := read_fragment(path, options))
        fragment.source = fragment.source or path.name
        if skipped := [counted(count, reason) for reason, count in fragment.skipped.items() if count]:
            logger.warning("%s: left out %s.", path, "; ".join(skipped))
    graph = _merge(fragments, options)
    if any(each.reading and len(each.entities) for each in fragments):
        refuse_numbers_as_names(graph, options)
    return graph


def refuse_numbers_as_names(graph: KnowledgeGraph, options: GraphOptions) -> None:
    names = graph.entities["name"]
    numbers = names.filter(pc.match_substring_regex(names, r"^[\d\s.,/:-]+$"))
    if len(numbers) > 0.9 * len(names) and not any(each.startswith("name=") for each in options.graph_columns):
        raise ValueError(
            f"The names in {graph.info['source']} are numbers, such as {numbers[0].as_py()!r}, so it was probably "
            "misread. Say which column has the names with --graph_columns name=COLUMN, or add a file that has them."
        )


def _graph_options(given: dict[str, Any]) -> GraphOptions:
    named = {f"graph_{key}" if key in ("source", "version", "license") else key: each for key, each in given.items()}
    refuse_unknown(named, GraphOptions)
    return checked(GraphOptions, named)


def _merge_repeated(entities: pa.Table) -> pa.Table:
    """An id's first name and definition stand; its other names become aliases."""
    first = pc.index_in(entities["id"], entities["id"]).to_numpy()
    distinct, position, counts = np.unique(first, return_inverse=True, return_counts=True)
    if len(distinct) == len(entities):
        return entities
    repeated = counts[position] > 1
    merged: dict[str, Entity] = {}
    for row in entities.filter(repeated).to_pylist():
        old = merged.get(row["id"], Entity(row["id"], row["name"]))
        name = row["name"] if old.name == old.id else old.name
        aliases = dict.fromkeys([*old.aliases, row["name"], *row["aliases"]])
        types = list(dict.fromkeys([*old.types, *row["types"]]))
        others = [alias for alias in aliases if alias not in (name, old.id)]
        merged[old.id] = Entity(old.id, name, others, old.definition or row["definition"], types)
    logger.warning("Merged the rows of %s, such as %r.", counted(len(merged), "repeated ids"), next(iter(merged)))
    table = pa.concat_tables([entities.filter(~repeated), to_table(merged.values(), ENTITY_SCHEMA)])
    return table.take(np.argsort(np.concatenate([first[~repeated], distinct[counts > 1]])))


def _tied(fragment: Fragment, entities: pa.Table) -> pa.Table:
    if not len(loose := fragment.loose_triples):
        return loose
    tied = loose.filter(pc.and_(*(pc.is_in(loose[end], entities["id"]) for end in ("head", "tail"))))
    if len(tied) < len(loose):
        count = len(loose) - len(tied)
        logger.warning("%s: left out %s about what no file describes.", fragment.source, counted(count, "statements"))
    return tied


def _with_inferred(stated: pa.Table, fragments: list[Fragment]) -> pa.Table:
    """A stated triple may lead from the child, or to it from that same parent."""
    inferred = pa.concat_tables([each.inferred_triples for each in fragments])
    if len(inferred) and len(stated):
        joint = pa.scalar("\0", TEXT)
        downward = pc.binary_join_element_wise(stated["head"], stated["tail"], joint)
        is_stated = pc.is_in(pc.binary_join_element_wise(inferred["tail"], inferred["head"], joint), downward)
        inferred = inferred.filter(pc.invert(pc.or_(is_stated, pc.is_in(inferred["head"], stated["head"]))))
    return pa.concat_tables([stated, inferred])


def as_graph(knowledge: Any) -> Any:
    """A DataFrame or a networkx graph becomes a `KnowledgeGraph`. Anything else stays."""
    if hasattr(knowledge, "is_multigraph"):
        return KnowledgeGraph.from_networkx(knowledge)
    return KnowledgeGraph.from_records(knowledge) if hasattr(knowledge, "iterrows") else knowledge


def _merge(fragments: list[Fragment], options: GraphOptions) -> KnowledgeGraph:
    if not any(len(fragment.entities) or len(fragment.unnamed) or len(fragment.triples) for fragment in fragments):
        raise ValueError("The graph has no entities and no triples. Give at least one table with rows.")
    entities = _merge_repeated(pa.concat_tables([fragment.entities for fragment in fragments]))
    for unnamed in (fragment.unnamed for fragment in fragments if len(fragment.unnamed)):
        entities = pa.concat_tables([entities, unnamed.filter(pc.invert(pc.is_in(unnamed["id"], entities["id"])))])
    triples = pa.concat_tables(
        [each for fragment in fragments for each in (fragment.triples, _tied(fragment, entities))]
    )
    triples = _with_inferred(triples, fragments)
    check_entity_count(len(entities), "The graph")
    for names in entities["name"], pc.list_flatten(entities["aliases"]):
        if len(too_long := names.filter(pc.greater(pc.utf8_length(names), MAX_ALIAS_LENGTH))):
            raise ValueError(
                f"The name {too_long[0].as_py()[:40]!r}... has over {MAX_ALIAS_LENGTH:,} characters. Shorten it."
            )

    successors = _successors(fragments, entities)
    # A triple names an entity by its id, by another of its ids, or else by its name. Any other end is a new entity.
    ends = pa.chunked_array(triples["head"].chunks + triples["tail"].chunks, TEXT)
    if successors:
        current = pa.array(successors.values(), TEXT).take(pc.index_in(ends, pa.array(successors, TEXT)))
        ends = pc.coalesce(current, ends)
    positions = pc.index_in(ends, entities["id"]).fill_null(-1).to_numpy().copy()
    if len(unknown := np.flatnonzero(positions < 0)):
        names = ends.take(unknown)
        by_name = pc.index_in(names, entities["name"])
        new = pc.unique(names.filter(by_name.is_null()))
        positions[unknown] = pc.coalesce(by_name, pc.add(pc.index_in(names, new), len(entities))).to_numpy()
        check_entity_count(len(entities) + len(new), "The graph")
        if len(entities) and len(new):
            logger.warning(
                "Triples name %s entities that no file describes, such as %r. Their ids serve as names.",
                len(new),
                new[0].as_py(),
            )
        entities = pa.concat_tables(
            [entities, to_table((Entity(each, each) for each in new.to_pylist()), ENTITY_SCHEMA)]
        )

    relations = pc.unique(triples["relation"])
    heads, tails = positions.reshape(2, -1)
    edges = np.stack([heads, pc.index_in(triples["relation"], relations).to_numpy(), tails], axis=1).astype(np.int32)
    order = np.lexsort(edges.T)
    is_repeat = np.zeros(len(edges), dtype=bool)
    is_repeat[order[1:]] = (edges[order[1:]] == edges[order[:-1]]).all(axis=1)
    if is_repeat.any():
        logger.info("Left out %s.", counted(is_repeat.sum(), "repeated triples"))

    def stated(field: str) -> str | None:
        return ", ".join(dict.fromkeys(filter(None, (getattr(fragment, field) for fragment in fragments)))) or None

    info = {
        "source": options.graph_source or stated("source") or "unnamed graph",
        "version": options.graph_version or stated("version"),
        "license": options.graph_license or stated("license"),
        "restricted": options.restricted or any(fragment.restricted for fragment in fragments),
    }
    readings = [f"{each.source or 'A table'} is read as {each.reading}." for each in fragments if each.reading]
    graph = KnowledgeGraph(entities, edges[~is_repeat], relations.to_pylist(), info, successors, readings)
    if options.languages or any(each.languages for each in fragments):
        of_files = [language for each in fragments if len(each.entities) for language in each.languages or ["en"]]
        graph = graph.with_languages(options.languages or of_files)
    return graph.with_hierarchy(options.hierarchy) if options.hierarchy else graph


def _successors(fragments: list[Fragment], entities: pa.Table) -> dict[str, str]:
    """An id may have been replaced several times over."""
    stated = {old: new for fragment in fragments for old, new in fragment.successors.items()}
    mentioned = pa.array([*stated, *stated.values()], TEXT)
    current = set(mentioned.filter(pc.is_in(mentioned, entities["id"])).to_pylist())
    successors = {}
    for old in stated.keys() - current:
        chain = [old]
        while chain[-1] in stated and chain[-1] not in current and stated[chain[-1]] not in chain:
            chain.append(stated[chain[-1]])
        if chain[-1] in current:
            successors[old] = chain[-1]
    return dict(sorted(successors.items()))
