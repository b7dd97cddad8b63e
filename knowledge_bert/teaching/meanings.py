"""What each label stands for in the graph."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..arguments.flags import TeacherArguments
from ..data.label_entities import LabelEntity
from ..knowledge.finding import Finder
from ..knowledge.hierarchy import all_below, marking, parents_matrix
from ..knowledge.indexing import graph_of
from ..knowledge.pack import KnowledgePack
from ..knowledge.vectors import derangement, parse_vectors

logger = logging.getLogger(__name__)

Roots = dict[str, list[int]]  # for each label, the positions in the graph of the entities that it stands for

_MAX_LABELS = 200_000
_LABELS_DESCRIBED = 50
_ENTITIES_NAMED = 5
_ACRONYM_LETTERS = 5


class Meanings(NamedTuple):
    """Both matrices are `[entities, labels]`. A label's `members` are its `roots` and all that lies below them."""

    labels: list[str]
    roots: sparse.csr_matrix
    members: sparse.csr_matrix
    are_entities: bool  # every label is the id of its one root

    @property
    def is_grounded(self) -> np.ndarray:
        return self.roots.getnnz(axis=0) > 0


def declared_roots(arguments: TeacherArguments, table: Sequence[LabelEntity], finder: Finder) -> Roots:
    """The labels that the flags name, with their entities."""
    if table:
        roots: Roots = {}
        spellings: dict[str, str] = {}
        for row, position in zip(table, finder.resolve([(row.place, row.entity) for row in table]), strict=True):
            roots.setdefault(spellings.setdefault(row.label.casefold(), row.label), []).append(position)
        return roots
    positions = np.arange(len(finder.graph))
    if arguments.labels_under:
        tops = finder.resolve([("--labels_under", name) for name in arguments.labels_under])
        positions = all_below(finder.parents, marking([tops], len(positions))).nonzero()[0]
    if len(positions) > _MAX_LABELS:
        raise ValueError(
            f"{len(positions):,} labels are over the limit of {_MAX_LABELS:,}. Keep some branches with --labels_under."
        )
    ids = finder.graph.entities["id"].take(positions).to_pylist()
    return {entity_id: [position] for entity_id, position in zip(ids, positions.tolist(), strict=True)}


def evident_roots(labels: Sequence[str], finder: Finder) -> Roots:
    """Labels are taken for entities only if most of them are an id, or the name of just one entity."""
    counts_classes = all(label.isdecimal() and int(label) <= len(labels) for label in labels)
    if counts_classes:  # 0, 1, 2 are no ids, even where the graph has them
        return {}
    roots = {}
    for label, position in zip(labels, finder.with_ids(list(labels)).tolist(), strict=True):
        # A code in capitals is not the word that it happens to spell.
        is_code = label.isupper() and len(label) <= _ACRONYM_LETTERS
        found = [position] if position >= 0 else finder.named(label, is_code) if any(map(str.isalpha, label)) else []
        if len(found) == 1:
            roots[label] = found
    return roots if 2 * len(roots) > len(labels) else {}


def meanings_of(labels: list[str], declared: Roots, finder: Finder, pack: KnowledgePack, prior: str) -> Meanings:
    by_label = {label.casefold(): positions for label, positions in declared.items()}
    evident = evident_roots([label for label in labels if label.casefold() not in by_label], finder)
    groups = [declared.get(label) or by_label.get(label.casefold()) or evident.get(label, []) for label in labels]
    are_entities = groups == [[position] for position in finder.with_ids(labels).tolist()]
    roots = members = marking(groups, len(pack))
    if prior == "graph":
        # An entity below two labels, of which one is below the other, belongs to the nearer.
        members = all_below(parents_matrix(graph_of(pack.lexicon)), roots, stops=roots.getnnz(axis=1) > 0)
        if parse_vectors(pack.info["vectors"])[0]:  # a control, whose labels must get the wrong entities
            wrong = derangement(len(pack), np.random.default_rng(int(pack.lexicon.fingerprint, 16)))
            roots, members = roots[wrong], members[wrong]
    return Meanings(labels, roots, members, are_entities)


def describe_meanings(
    meanings: Meanings, finder: Finder, learned: Mapping[str, Sequence[int]]
) -> list[tuple[str, object]]:
    """For the log and the card. `learned` has entities that the examples tie to the labels that have none."""

    def listed(positions: Sequence[int]) -> str:
        pairs = [(finder.cell("name", each), finder.cell("id", each)) for each in positions[:_ENTITIES_NAMED]]
        named = [name if name == entity_id else f"{name} ({entity_id})" for name, entity_id in pairs]
        return "; ".join(named if len(named) == len(positions) else [*named, f"{len(positions) - len(named)} more"])

    if meanings.are_entities and len(meanings.labels) > _LABELS_DESCRIBED:
        return [("Each label stands for", "the entity with its id")]
    roots, sizes = meanings.roots.T.tocsr(), meanings.members.getnnz(axis=0)
    facts: list[tuple[str, object]] = []
    for index, label in enumerate(meanings.labels[:_LABELS_DESCRIBED]):
        if positions := roots[index].indices.tolist():
            below = sizes[index] - len(positions)
            meaning = f"{listed(positions)}, and {below:,} below" if below else listed(positions)
        else:
            meaning = f"no entity; its examples favour {listed(learned[label])}" if learned.get(label) else "no entity"
        facts.append((f"{label} stands for", meaning))
    return facts
