"""The lesson for a classifier."""

import random
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from scipy import sparse

from ..modeling_base import KnowledgeBertPreTrainedModel
from ..tokenization import KnowledgeBertTokenizer
from .class_prior import fit_class_prior
from .descriptions import describe_labels, token_matrix
from .meanings import describe_meanings
from .teacher import Blend, Lesson, Teacher
from .texts import Texts, read_texts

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


def _favoured_entities(texts: Texts, targets: sparse.csr_matrix, labels: Sequence[str]) -> dict[str, list[int]]:
    """For each label, the entities that its examples link more often than the other examples do."""
    linked, favoured = texts.entities[: targets.shape[0], 1:], {}
    together, overall = (targets.T @ linked).tocsr(), linked.getnnz(axis=0)
    for index, label in enumerate(labels[:100]):
        entities, counts = together[index].indices, together[index].data
        order = np.argsort(-(counts**2) / overall[entities], kind="stable")
        favoured[label] = [int(entities[i]) for i in order if 2 <= counts[i] > overall[entities[i]] / 2][:3]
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
    meanings = teacher.meanings
    descriptions = describe_labels(teacher, model.config.text_config.vocab_size)
    with torch.autocast(model.device.type, torch.bfloat16, enabled=teacher.in_bf16):
        texts = read_texts(model, tokenizer, inputs, with_entities=teacher.prior == "graph")
    targets = token_matrix(labels, len(meanings.labels))
    linked = meanings if teacher.prior == "graph" else meanings._replace(members=meanings.members * 0)
    buffers, weights, share = fit_class_prior(
        descriptions, linked, texts, targets, tokenizer.all_special_ids, is_multiple
    )

    unused = {
        "links": texts.entities.shape[1] == 1 or teacher.prior != "graph",
        "unlabelled": len(inputs) == len(labels),
    }
    shown = [
        f"{_WITNESSES[name]} {value:.1f}"
        for name, value in weights.witnesses.items()
        if name in _WITNESSES and not unused.get(name)
    ]
    facts = (
        describe_meanings(meanings, teacher.finder, _favoured_entities(texts, targets, meanings.labels))
        if teacher.finder
        else []
    )
    facts.append(("The prior's weights" if labels else "The prior's weights, not fitted", ", ".join(shown)))
    if len(inputs) > len(labels):
        facts.append(("Unlabelled texts", f"{len(inputs) - len(labels):,}"))
    # The more of the work the graph does, the less the model moves from it.
    blend = Blend(encoder=0.85 - 0.35 * share, head=0.67 - 0.45 * share, prior=0.33 + 0.45 * share)
    is_worth_it = share < 0.5 or len(labels) >= _EXAMPLES_A_LABEL * len(meanings.labels)
    return Lesson(buffers, facts, blend, is_worth_it, weights.threshold if is_multiple else None)
