"""Bring a stored prior in line with an edited graph.

What came from the graph is made again, as training would make it. What texts taught cannot be, as no text is kept: it
stays, and follows the entities that moved.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import linalg, sparse
from torch import Tensor

from ..knowledge.editing import GraphEdit
from ..knowledge.encoder import Encoder
from ..knowledge.hierarchy import all_below, marking, members_of, parents_matrix
from ..runtime.modeling_prior import unit_vectors
from .centroids import described_centroids
from .descriptions import Descriptions, Pairs, describe, pairs_of, vectors_of, wordings_of
from .ensemble import graph_buffers
from .grounding import Grounding
from .scorers import GraphScorers, TextStatistics
from .settings import FitSettings
from .tagger import declared_types
from .votes import votes_in

_ROUNDING = 2e-3  # of half precision
_MOVE_PENALTY = 0.1
# Format 2 stores none of these.
_EARLIER_SETTINGS = {"words_weight": 6.5, "ancestors_weight": 0, "clauses_weight": 0, "characters_to_encode": 10**12}


class Refitted(NamedTuple):
    """`sources` has each label's number before the edit, or -1."""

    buffers: dict[str, Tensor]
    labels: list[str]
    sources: np.ndarray
    settings: Mapping[str, Any] = {}  # those of the prior that have changed


def _roots_after(edit: GraphEdit, roots: sparse.csr_matrix) -> sparse.csr_matrix:
    added = sparse.csr_matrix((len(edit.new_rows) - 1 - roots.shape[0], roots.shape[1]), dtype=bool)
    return sparse.vstack([roots, added], format="csr")[edit.kept]


def _require_roots(labels: list[str], before: sparse.csr_matrix, after: sparse.csr_matrix) -> None:
    for index in np.flatnonzero((before.getnnz(axis=0) > 0) & (after.getnnz(axis=0) == 0))[:1]:
        raise ValueError(
            f"The label {labels[index]!r} would stand for no entity. Keep its entity, or train again without the label."
        )


def _labels_after(edit: GraphEdit, roots: sparse.csr_matrix, labels: list[str]) -> tuple[list[str], sparse.csr_matrix]:
    """Where the labels are the entities of some branches, or of the whole graph."""
    was_label, parents = roots.getnnz(axis=1) > 0, parents_matrix(edit.before)
    tops = marking([np.flatnonzero(was_label & ~(parents @ was_label)).tolist()], len(edit.before))
    excluded = all_below(parents, tops) > sparse.csr_matrix(was_label[:, None])
    is_label = all_below(parents_matrix(edit.after), _roots_after(edit, tops)).getnnz(axis=1) > 0
    is_label |= was_label.sum() + excluded.nnz == len(edit.before)
    positions = np.flatnonzero(is_label & (_roots_after(edit, excluded).getnnz(axis=1) == 0))
    if len(positions) < 2:
        raise ValueError("Fewer than two labels would be left. Keep more entities.")
    bare = [labels[number] for number in np.flatnonzero(roots.getnnz(axis=0) == 0)]  # the negative label
    groups: list[list[int]] = [*positions[:, None].tolist(), *([] for _ in bare)]
    return edit.after.entities["id"].take(positions).to_pylist() + bare, marking(groups, len(edit.after))


def _stored_pairs(buffers: Mapping[str, Tensor], clauses: int) -> Pairs:
    whole = len(buffers["keys"]) - clauses
    labels, entities, weights = (buffers[f"key_{name}"][:whole].numpy() for name in ("labels", "entities", "weights"))
    # Each label's own entities come first, and have one weight.
    firsts = np.zeros(labels.max() + 1, np.int64)
    firsts[labels[::-1]] = np.arange(len(labels))[::-1]
    return Pairs(labels, entities, weights, (weights == weights[firsts[labels]]) & (entities > 0))


def _knows_only_names(buffers: Mapping[str, Tensor]) -> bool:
    """Format 2 does not record it. Such a prior has no entity below a label, and no link counts."""
    pairs = _stored_pairs(buffers, 0)
    return bool((pairs.is_root | (pairs.entities == 0)).all() and not buffers["entity_weights"].any())


def _moved(weights: np.ndarray, descriptions: Descriptions, old_labels: np.ndarray) -> np.ndarray:
    """The least change to a linear layer by which each description scores for its label as it did for its old one."""
    rows = np.flatnonzero((old_labels >= 0) & (old_labels != descriptions.labels))
    if not len(rows) or not weights.any():
        return weights
    vectors, old, new = descriptions.whole_vectors, old_labels[rows], descriptions.labels[rows]
    gaps = (vectors[rows] * (weights[old] - weights[new])).sum(1).clip(0)
    places = np.append(new, old), np.tile(rows, 2)
    changes = sparse.csr_matrix((np.append(gaps, -gaps), places), (len(weights), len(vectors)))
    gram = vectors.T @ vectors + _MOVE_PENALTY * np.eye(vectors.shape[1])
    return weights + linalg.solve(gram, (changes @ vectors).T, assume_a="pos").T.astype(np.float32)


def refit_classifier(
    buffers: Mapping[str, Tensor],
    edit: GraphEdit,
    labels: list[str],
    encoder: Encoder,
    *,
    labels_from_graph: bool,
    stored_settings: Mapping[str, Any],
) -> Refitted:
    given: dict[str, Any] = {**_EARLIER_SETTINGS, **stored_settings}
    names_only, clause_count = given.pop("names_only", _knows_only_names(buffers)), given.pop("clauses", 0)
    settings, pairs, special_ids = (
        FitSettings.of(given),
        _stored_pairs(buffers, clause_count),
        encoder.special_ids,
    )
    places = pairs.entities[pairs.is_root] - 1, pairs.labels[pairs.is_root]
    old_roots = sparse.csr_matrix((np.ones(len(places[0]), bool), places), (len(edit.before), len(labels)))
    if labels_from_graph:
        new_labels, roots = _labels_after(edit, old_roots, labels)
    else:
        _require_roots(labels, old_roots, roots := _roots_after(edit, old_roots))
        new_labels = labels
    numbers = {label: number for number, label in enumerate(labels)}
    sources = np.array([numbers.get(label, -1) for label in new_labels])
    kept = np.flatnonzero(sources >= 0)
    renumbering = sparse.csr_matrix(
        (np.ones(len(kept), np.float32), (sources[kept], kept)), (len(labels), len(sources))
    )

    old_wordings = wordings_of(pairs, labels, edit.before, names_only, settings)
    vectors = unit_vectors(buffers["keys"], buffers["centre"]).numpy()
    old = describe(pairs, old_wordings, encoder, vectors)
    members = roots if names_only else members_of(parents_matrix(edit.after), roots)
    new_pairs = pairs_of(Grounding(new_labels, roots, members), settings)
    wordings = wordings_of(new_pairs, new_labels, edit.after, names_only, settings)
    known = {tuple(each.items()): vector for each, vector in zip(old_wordings.encoded, vectors, strict=True)}
    if unknown := [each for each in wordings.encoded if tuple(each.items()) not in known]:
        known |= zip((tuple(each.items()) for each in unknown), vectors_of(unknown, encoder), strict=True)
    new = describe(new_pairs, wordings, encoder, np.stack([known[tuple(each.items())] for each in wordings.encoded]))

    statistics = TextStatistics.behind(old, buffers["centre"].numpy(), buffers["word_rarity"].numpy())
    has_links = len(buffers["entity_rows"]) > 1
    linked = members * (not names_only) if has_links else members[:0]
    before, after = (
        GraphScorers(*each, statistics, special_ids, settings) for each in ((old, old_roots), (new, linked))
    )
    weight = _graph_weights(buffers, settings)
    stored = votes_in(buffers, "word")
    learned = stored - (weight["words"] * before.word_labels).multiply(stored != 0)
    learned = learned.multiply(abs(learned) > _ROUNDING * abs(stored)).tocsr()

    by_label = buffers.keys() & {"text_weights", "vector_weights", "bias", "label_nearness"}
    layers, is_new = {name: renumbering.T @ buffers[name].numpy() for name in by_label}, sources < 0
    # A new label is like the least likely one, and its centroid is that of its descriptions.
    layers["text_weights"][is_new] = weight["centroids"] * described_centroids(after)[is_new]
    least = (buffers["bias"] + buffers["text_weights"] @ buffers["centre"]).min().item()
    layers["bias"][is_new] = least - layers["text_weights"][is_new] @ after.centre
    # For each description, the label that its entity has lost, or -1.
    was = dict(zip(edit.new_rows[old.entities].tolist(), renumbering[old.labels].argmax(1).A1.tolist(), strict=True))
    old_labels = np.array(
        [-1 if not row or row not in was or members[row - 1, was[row]] else was[row] for row in new.entities.tolist()]
    )
    layers["text_weights"] = _moved(layers["text_weights"], new, old_labels)
    tensors = {name: torch.from_numpy(np.ascontiguousarray(each, np.float32)) for name, each in layers.items()}
    tensors |= graph_buffers(after, weight, learned @ renumbering)
    return Refitted({**buffers, **tensors}, new_labels, sources, {"clauses": len(wordings.clauses.rows)})


def _graph_weights(buffers: Mapping[str, Tensor], settings: FitSettings) -> dict[str, float]:
    nearness = buffers["nearness_weight"].item()
    # Format 2 stores neither: the words' weight began in this ratio, and a link with one label has the whole weight.
    guessed = [nearness * settings.words_weight / settings.descriptions_weight, buffers["entity_weights"].max().item()]
    words, links, centroids = buffers["graph_weights"].tolist() if "graph_weights" in buffers else [*guessed, 0]
    return {"descriptions": nearness, "words": words, "links": links, "centroids": centroids}


def refit_tagger(
    buffers: Mapping[str, Tensor], edit: GraphEdit, labels: list[str], labels_from_graph: bool
) -> dict[str, Tensor]:
    """An entity keeps its type, which labelled texts may have corrected, unless the edit moved it to another."""
    if labels_from_graph and len({len(edit.before), len(edit.after), len(edit.new_rows) - 1}) > 1:
        raise ValueError("This tagger has a type for each entity. To add or remove some, train it on the new graph.")
    types, parents = buffers["entity_rows"].numpy()[1:], parents_matrix(edit.before)
    typed = marking([np.flatnonzero(types == number + 1).tolist() for number in range(len(labels))], len(types))
    old_roots = typed > parents @ typed
    _require_roots(labels, old_roots, roots := _roots_after(edit, old_roots))
    before, after = (
        declared_types(Grounding(labels, tops, members_of(parents_matrix(graph), tops)))
        for graph, tops in ((edit.before, old_roots), (edit.after, roots))
    )
    old = edit.kept[edit.kept < len(types)]
    after[: len(old)] = np.where(after[: len(old)] == before[old], types[old], after[: len(old)])
    return {**buffers, "entity_rows": torch.from_numpy(np.append(0, after)).int()}
