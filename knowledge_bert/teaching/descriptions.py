"""What the graph says of each label, as vectors and as words."""

import re
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from ..knowledge.backbone import Backbone
from .teacher import Teacher

# Encoding is what takes the time, so a large graph is sampled.
_MAX_BELOW = 10_000
_ALIASES_IN_ALL = 40_000
_ALIASES_BELOW = 2
_DEFINITION_CHARACTERS = 400
_DEFINITION_CHARACTERS_BELOW = 160
_SENTENCES_IN_ALL = 5_000

_BELOW_WEIGHT = 0.4  # of an entity below a label, beside the label's own
_SIZE_POWER = 0.4  # a large branch is likelier than a small one, but not in proportion
_SENTENCE_BREAK = re.compile(r"(?<=[^\W\d_A-Z]{2}[.!?])\s+(?=[A-Z])|(?<=[。！？])")


class Descriptions(NamedTuple):
    """One for each pair of a label and an entity that it stands for. A label with none has its own name.

    Attributes:
        entities: Rows of the lexicon; 0 for a label's own name.
        words: `[descriptions, vocabulary]`: the weighted share of the entity's texts that hold each token.
    """

    labels: np.ndarray
    entities: np.ndarray
    weights: np.ndarray
    vectors: np.ndarray
    words: sparse.csr_matrix


def token_matrix(ids: list[list[int]], size: int) -> sparse.csr_matrix:
    """Ones at the distinct ids of each row."""
    rows = np.repeat(np.arange(len(ids)), list(map(len, ids)))
    columns = np.fromiter((each for row in ids for each in row), np.int64)
    return sparse.csr_matrix((np.ones(len(rows), bool), (rows, columns)), (len(ids), size)).astype(np.float32)


def _texts_of(entity: dict[str, Any], aliases: int, characters: int, sentences: int) -> dict[str, float]:
    """Some ways to say an entity, with their weights. Each kind of text weighs the same, however many there are."""
    name, definition = entity["name"], entity["definition"]
    kinds = [
        [f"{name}: {definition[:characters]}" if definition else name],
        [alias for alias in entity["aliases"] if alias != name][:aliases],
        [each[:characters] for each in _SENTENCE_BREAK.split(definition) if each][:sentences]
        if len(definition) > characters
        else [],
    ]
    weights = {name: 0.5}
    for texts in kinds:
        for text in texts:
            weights[text] = weights.get(text, 0) + 1 / len(texts)
    return weights


def _pairs(teacher: Teacher) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Entities, their labels, their weights, and whether each is the label's own. Large branches are sampled."""
    meanings = teacher.meanings
    roots, below = meanings.roots.tocoo(), (meanings.members > meanings.roots).T.tocsr()
    sizes = below.getnnz(axis=1)
    cap = int(sizes.max(initial=0))
    while cap > 1 and np.minimum(sizes, cap).sum() > _MAX_BELOW:
        cap = int(cap * 0.9)
    random = np.random.default_rng(0)
    sampled = {label: np.sort(random.permutation(below[label].indices)[:cap]) for label in np.flatnonzero(sizes)}
    labels = np.repeat(np.arange(len(sizes)), np.minimum(sizes, cap))
    weights = _BELOW_WEIGHT * np.maximum(sizes[labels] / max(cap, 1), 1)
    is_root = np.arange(roots.nnz + len(labels)) < roots.nnz
    return (
        np.concatenate([roots.row, *sampled.values()]),
        np.append(roots.col, labels),
        np.append(np.ones(roots.nnz), weights),
        is_root,
    )


def describe_labels(teacher: Teacher, vocabulary: int) -> Descriptions:
    positions, labels, weights, is_root = _pairs(teacher)
    entities = teacher.pack.graph.entities.take(positions).to_pylist() if teacher.pack else []
    roots = max(int(is_root.sum()), 1)
    if teacher.prior == "names":
        said = [{entity["name"]: 1.0} for entity in entities]
    else:
        own = (
            min(_ALIASES_IN_ALL // roots, 100),
            _DEFINITION_CHARACTERS,
            _SENTENCES_IN_ALL // roots if roots < 1000 else 0,
        )
        below = _ALIASES_BELOW, _DEFINITION_CHARACTERS_BELOW, 0
        said = [_texts_of(entity, *(own if root else below)) for entity, root in zip(entities, is_root, strict=True)]
    bare = np.flatnonzero(~teacher.meanings.is_grounded)
    said += [{teacher.meanings.labels[index].replace("_", " "): 1.0} for index in bare]
    labels, weights = np.append(labels, bare), np.append(weights, np.ones(len(bare)))

    numbers = {text: number for number, text in enumerate(dict.fromkeys(text for each in said for text in each))}
    cells = [(row, numbers[text], weight) for row, each in enumerate(said) for text, weight in each.items()]
    rows, columns, values = zip(*cells, strict=True)
    mixing = normalize(sparse.csr_matrix((values, (rows, columns)), dtype=np.float32), "l1")
    backbone, texts = Backbone(teacher.backbone, teacher.in_bf16), list(numbers)
    vectors = mixing @ normalize(backbone.encode(texts, teacher.cache_dir, by_mean=True), copy=False)
    return Descriptions(
        labels=labels,
        entities=np.append(positions + 1, np.zeros(len(bare), dtype=np.int64)),
        weights=weights / np.bincount(labels, weights)[labels] ** _SIZE_POWER,
        vectors=normalize(vectors),
        words=mixing @ token_matrix(backbone.token_ids(texts), vocabulary),
    )
