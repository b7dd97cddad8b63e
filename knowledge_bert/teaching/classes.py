"""The lesson for a classifier."""

import random
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from ..knowledge.encoder import Encoder
from ..modeling_base import KnowledgeBertPreTrainedModel
from ..tokenization import KnowledgeBertTokenizer
from .class_prior import ClassifierPrior
from .descriptions import describe, pairs_of, wordings_of
from .meanings import describe_meanings
from .selection import Selection
from .settings import FitSettings
from .teacher import Blend, Lesson, Teacher
from .texts import Texts, encode_texts, indicator_matrix

Item = TypeVar("Item")

MAX_UNLABELLED = 10_000
_EXAMPLES_A_LABEL = 10  # with fewer, fine-tuning does not improve on a graph that knows the labels
_WITNESSES = {
    "descriptions": "descriptions",
    "words": "their words",
    "links": "links",
    "unlabelled": "unlabelled texts",
    "examples": "examples",
}


def sample(items: Sequence[Item], limit: int) -> list[Item]:
    """In an order that does not depend on how the file was sorted, nor on the seed."""
    return random.Random(0).sample(items, min(len(items), limit))


def _favoured_entities(
    texts: Texts, targets: sparse.csr_matrix, labels: Sequence[str], least: int
) -> dict[str, list[int]]:
    """For each label, the entities that its examples link more often than the other examples do."""
    rows = texts.rows(slice(targets.shape[0])).distinct
    linked, favoured = texts.entities[rows, 1:], {}
    together, overall = (targets[rows].T @ linked).tocsr(), linked.getnnz(axis=0)
    for index, label in enumerate(labels[:100]):
        entities, counts = together[index].indices, together[index].data
        order = np.argsort(-(counts**2) / overall[entities], kind="stable")
        favoured[label] = [int(entities[i]) for i in order if least <= counts[i] > overall[entities[i]] / 2][:3]
    return favoured


def teach_classes(
    model: KnowledgeBertPreTrainedModel,
    tokenizer: KnowledgeBertTokenizer,
    teacher: Teacher,
    inputs: Sequence[dict[str, Any]],
    labels: list[list[int]],
    is_multiple: bool,
) -> Lesson:
    """The first of the `inputs` have `labels`, as numbers. The rest have none."""
    meanings, settings, uses_graph = teacher.meanings, FitSettings(), teacher.prior == "graph"
    encoder, pairs = (
        Encoder(model.base_model, tokenizer, teacher.cache_dir, teacher.in_bf16),
        pairs_of(meanings, settings),
    )
    wordings = wordings_of(
        pairs, meanings.labels, teacher.pack.graph if teacher.pack else None, names_only=not uses_graph
    )
    descriptions = describe(pairs, wordings, encoder)
    texts = encode_texts(encoder, inputs, model.base_model.entity_table, links=uses_graph)
    targets = indicator_matrix(labels, len(meanings.labels))
    members = meanings.members[: texts.entities.shape[1] - 1] * uses_graph
    prior = ClassifierPrior(descriptions, members, tokenizer.all_special_ids, is_multiple, settings)
    prior.fit(texts, targets, teacher.declares_labels)

    unused = {"links": not members.nnz, "unlabelled": len(inputs) == len(labels)}
    shown = [
        f"{_WITNESSES[name]} {value:.1f}"
        for name, value in prior.weights.scorers.items()
        if name in _WITNESSES and not unused.get(name)
    ]
    favoured = _favoured_entities(texts, targets, meanings.labels, settings.min_texts)
    facts = describe_meanings(meanings, teacher.finder, favoured) if teacher.finder else []
    is_fitted = prior.selection in (Selection.SAMPLE, Selection.UNEVEN)
    facts.append(("The prior's weights" if is_fitted else "The prior's weights, not fitted", ", ".join(shown)))
    if labels and teacher.declares_labels:
        too_few = f"too few: {settings.min_texts} distinct texts keep each other private"
        facts.append(("The labelled rows are", prior.selection.value if prior.selection else too_few))
    if len(inputs) > len(labels):
        facts.append(("Unlabelled texts", f"{len(inputs) - len(labels):,}"))
    # The more of the work the graph does, the less the model moves from it.
    share, counts = prior.graph_share if is_fitted or teacher.declares_labels else 0, targets.getnnz(axis=0)
    blend = Blend(encoder=0.85 - 0.35 * share, head=0.67 - 0.45 * share, prior=0.33 + 0.45 * share)
    is_worth_it = share < 0.5 or len(labels) >= _EXAMPLES_A_LABEL * len(counts)
    if prior.selection is Selection.UNEVEN:
        is_worth_it = np.quantile(counts, 0.1) >= _EXAMPLES_A_LABEL
    elif prior.selection is not Selection.SAMPLE and teacher.declares_labels:
        # A head has learned that the labels without rows never occur.
        trust = float((counts > 0).mean()) ** 4
        blend, is_worth_it = Blend(trust * blend.encoder, trust * blend.head, prior=1.0), False
    return Lesson(prior.buffers(), facts, blend, is_worth_it, prior.weights.threshold if is_multiple else None)
