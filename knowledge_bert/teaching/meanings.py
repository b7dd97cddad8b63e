"""What each label stands for in the graph."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..arguments.flags import TeacherArguments
from ..data.label_entities import NO_ENTITY, LabelEntity
from ..data.texts import counts_classes
from ..knowledge.finding import Finder
from ..knowledge.hierarchy import all_below, marking, members_of, parents_matrix, require_hierarchy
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


def declared_roots(
    arguments: TeacherArguments, table: Sequence[LabelEntity], finder: Finder, excluded: set[str]
) -> Roots:
    """The labels that the flags name, with their entities. An `excluded` id is no label."""
    if table or arguments.labels_under:
        require_hierarchy(finder.graph)
    if table:
        spellings: dict[str, str] = {}
        labels = [spellings.setdefault(row.label.casefold(), row.label) for row in table]
        roots: Roots = {label: [] for label in labels}
        grounded = [(label, row) for label, row in zip(labels, table, strict=True) if row.entity != NO_ENTITY]
        for (label, _), position in zip(
            grounded, finder.resolve([(row.place, row.entity) for _, row in grounded]), strict=True
        ):
            roots[label].append(position)
        return {
            label: each
            for label, each in roots.items()
            if label not in excluded or finder.with_ids([label])[0] not in each or len(each) > 1
        }
    positions = np.arange(len(finder.graph))
    if arguments.labels_under:
        tops = finder.resolve([("--labels_under", name) for name in arguments.labels_under])
        positions = all_below(finder.parents, marking([tops], len(positions))).nonzero()[0]
    if len(positions) > _MAX_LABELS:
        raise ValueError(
            f"{len(positions):,} labels are over the limit of {_MAX_LABELS:,}. Keep some branches with --labels_under."
        )
    ids = finder.graph.entities["id"].take(positions).to_pylist()
    return {
        entity_id: [position]
        for entity_id, position in zip(ids, positions.tolist(), strict=True)
        if entity_id not in excluded
    }


def evident_roots(labels: Sequence[str], finder: Finder) -> Roots:
    """Labels are taken for entities only if most of them are an id, or the name of just one entity."""
    if all(counts_classes(label, len(labels)) for label in labels):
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
        members = members_of(parents_matrix(graph_of(pack.lexicon)), roots)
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
