"""What each label stands for in the graph."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..data.label_entities import NO_ENTITY, LabelEntity
from ..data.texts import counts_classes
from ..knowledge.finding import Finder
from ..knowledge.hierarchy import all_below, marking, members_of, parents_matrix, require_hierarchy
from ..knowledge.indexing import graph_of
from ..knowledge.pack import KnowledgePack
from ..knowledge.vectors import derangement, parse_vectors
from ..options import PriorOptions

logger = logging.getLogger(__name__)

Roots = dict[str, list[int]]  # for each label, the positions in the graph of the entities that it stands for

_MAX_LABELS = 200_000
_LABELS_DESCRIBED = 50
_ENTITIES_NAMED = 5
_ACRONYM_LETTERS = 5


class Grounding(NamedTuple):
    """What each label stands for. Without a pack there is no `finder`, and the labels have only their own names.

    Attributes:
        roots: `[entities, labels]`: each label's own entities.
        members: The same, with all that lies below them.
        kind: "graph"; or "names", for a prior that knows only the names of the labels' own entities.
        is_declared: The user named the labels, which were not just taken from the labelled rows.
        negative: The number of the label for texts that no other fits.
    """

    labels: list[str]
    roots: sparse.csr_matrix
    members: sparse.csr_matrix
    kind: str = "graph"
    pack: KnowledgePack | None = None
    finder: Finder | None = None
    is_declared: bool = True
    negative: int | None = None

    @property
    def names_only(self) -> bool:
        return self.kind == "names"

    @property
    def are_entities(self) -> bool:
        """Whether every label is the id of its one root. The negative label may be anything."""
        kept = [number for number in range(len(self.labels)) if number != self.negative]
        if self.finder is None or (positions := self.finder.with_ids(self.labels)[kept]).min() < 0:
            return False
        return not (self.roots[:, kept] != marking(positions[:, None].tolist(), self.roots.shape[0])).nnz

    def _labels_below(self) -> sparse.csr_matrix:
        """`[entities, labels]`, with a label's own entities."""
        if self.pack is None or self.names_only:
            return self.roots
        return all_below(parents_matrix(graph_of(self.pack.lexicon)).T.tocsr(), self.roots)

    @property
    def branches(self) -> sparse.csr_matrix:
        """`[branches, labels]`: the labels below each entity that has several below it, and not all."""
        sizes = (below := self._labels_below()).getnnz(axis=1)
        return below[(sizes > 1) & (sizes < len(self.labels))].astype(np.float32)

    @property
    def is_parent(self) -> np.ndarray:
        """Whether each label has another below it."""
        return self.roots.T @ (self._labels_below().getnnz(axis=1) > self.roots.getnnz(axis=1))

    @property
    def is_grounded(self) -> np.ndarray:
        return self.roots.getnnz(axis=0) > 0


def declared_roots(arguments: PriorOptions, table: Sequence[LabelEntity], finder: Finder, excluded: set[str]) -> Roots:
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


def ground(
    pack: KnowledgePack, labels: list[str], declared: Roots, kind: str = "graph", finder: Finder | None = None
) -> Grounding:
    """A label that is not `declared` stands for an entity only on good evidence."""
    finder, by_label = finder or Finder(pack.graph), {label.casefold(): each for label, each in declared.items()}
    by_label |= evident_roots([label for label in labels if label.casefold() not in by_label], finder)
    groups = [declared.get(label) or by_label.get(label) or by_label.get(label.casefold(), []) for label in labels]
    roots = marking(groups, len(pack))
    members = members_of(parents_matrix(graph_of(pack.lexicon)), roots) if kind == "graph" else roots
    return Grounding(labels, roots, members, kind, pack, finder, bool(declared))


def as_the_pack_has_it(grounding: Grounding) -> Grounding:
    """With a control's pack, the labels must get the wrong entities."""
    if (pack := grounding.pack) is None or grounding.kind != "graph" or not parse_vectors(pack.info["vectors"])[0]:
        return grounding
    wrong = derangement(len(pack), np.random.default_rng(int(pack.lexicon.fingerprint, 16)))
    return grounding._replace(roots=grounding.roots[wrong], members=grounding.members[wrong])


def describe_grounding(grounding: Grounding, learned: Mapping[str, Sequence[int]]) -> list[tuple[str, object]]:
    """For the log and the card. `learned` has entities that the examples tie to the labels that have none."""
    if (finder := grounding.finder) is None:
        return []

    def listed(positions: Sequence[int]) -> str:
        pairs = [(finder.cell("name", each), finder.cell("id", each)) for each in positions[:_ENTITIES_NAMED]]
        named = [name if name == entity_id else f"{name} ({entity_id})" for name, entity_id in pairs]
        return "; ".join(named if len(named) == len(positions) else [*named, f"{len(positions) - len(named)} more"])

    if grounding.are_entities and len(grounding.labels) > _LABELS_DESCRIBED:
        return [("Each label stands for", "the entity with its id")]
    roots, sizes = grounding.roots.T.tocsr(), grounding.members.getnnz(axis=0)
    facts: list[tuple[str, object]] = []
    for index, label in enumerate(grounding.labels[:_LABELS_DESCRIBED]):
        if positions := roots[index].indices.tolist():
            below = sizes[index] - len(positions)
            meaning = f"{listed(positions)}, and {below:,} below" if below else listed(positions)
        else:
            meaning = f"no entity; its examples favour {listed(learned[label])}" if learned.get(label) else "no entity"
        facts.append((f"{label} stands for", meaning))
    return facts
