"""What the graph says of each label, as vectors and as words."""

import re
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from ..knowledge.encoder import Encoder
from ..knowledge.graph import KnowledgeGraph
from .grounding import Grounding
from .settings import FitSettings
from .texts import indicator_matrix

# Encoding is what takes the time, so a large graph is sampled.
_MAX_BELOW = 10_000
_ALIASES_IN_ALL = 40_000
_ALIASES_BELOW = 2
_DEFINITION_CHARACTERS = 400
_DEFINITION_CHARACTERS_BELOW = 160
_SENTENCES_IN_ALL = 5_000

_SENTENCE_BREAK = re.compile(r"(?<=[^\W\d_A-Z]{2}[.!?])\s+(?=[A-Z])|(?<=[。！？])")

Wording = dict[str, float]  # some ways to say an entity, with their weights


class Pairs(NamedTuple):
    """Each pair of a label and an entity that it stands for, the labels' own entities first.

    Attributes:
        entities: Rows of the lexicon; 0 for the name of a label that has no entity.
        is_root: Whether the entity is the label's own, and not one below that.
    """

    labels: np.ndarray
    entities: np.ndarray
    weights: np.ndarray
    is_root: np.ndarray


class Descriptions(NamedTuple):
    """One for each of some `Pairs`.

    Attributes:
        words: `[descriptions, vocabulary]`: the weighted share of the entity's texts that hold each token.
    """

    labels: np.ndarray
    entities: np.ndarray
    weights: np.ndarray
    vectors: np.ndarray
    words: sparse.csr_matrix

    @property
    def mean(self) -> np.ndarray:
        return self.vectors.mean(0)

    @property
    def grounded_share(self) -> float:
        """Of the labels, those that stand for an entity."""
        return len(np.unique(self.labels[self.entities > 0])) / (self.labels.max() + 1)


def pairs_of(grounding: Grounding, settings: FitSettings) -> Pairs:
    """Large branches are sampled. A large branch is likelier than a small one, but not in proportion."""
    roots, below = grounding.roots.tocoo(), (grounding.members > grounding.roots).T.tocsr()
    sizes, bare = below.getnnz(axis=1), np.flatnonzero(~grounding.is_grounded)
    cap = int(sizes.max(initial=0))
    while cap > 1 and np.minimum(sizes, cap).sum() > _MAX_BELOW:
        cap = int(cap * 0.9)
    random = np.random.default_rng(0)
    sampled = [np.sort(random.permutation(below[label].indices)[:cap]) for label in np.flatnonzero(sizes)]
    above = np.repeat(np.arange(len(sizes)), np.minimum(sizes, cap))
    labels = np.concatenate([roots.col, above, bare])
    below_weights = settings.below_weight * np.maximum(sizes[above] / max(cap, 1), 1)
    below_weights[np.isclose(below_weights, 1)] = 0.999  # in a stored prior, only their weight marks the roots
    weights = np.concatenate([np.ones(roots.nnz), below_weights, np.ones(len(bare))])
    return Pairs(
        labels,
        np.concatenate([roots.row, *sampled, np.full(len(bare), -1)]).astype(np.int64) + 1,
        weights / np.bincount(labels, weights)[labels] ** settings.size_power,
        np.arange(len(labels)) < roots.nnz,
    )


def _wording(entity: dict[str, Any], aliases: int, characters: int, sentences: int) -> Wording:
    """Each kind of text weighs the same, however many there are."""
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


def wordings_of(pairs: Pairs, labels: list[str], graph: KnowledgeGraph | None, names_only: bool) -> list[Wording]:
    entities = iter(graph.entities.take(pairs.entities[pairs.entities > 0] - 1).to_pylist() if graph else ())
    roots = max(int(pairs.is_root.sum()), 1)
    of_root = min(_ALIASES_IN_ALL // roots, 100), _DEFINITION_CHARACTERS, _SENTENCES_IN_ALL // roots * (roots < 1000)
    of_others = _ALIASES_BELOW, _DEFINITION_CHARACTERS_BELOW, 0

    def wording(label: int, row: int, is_root: bool) -> Wording:
        if not row:
            return {labels[label].replace("_", " "): 1.0}
        entity = next(entities)
        return {entity["name"]: 1.0} if names_only else _wording(entity, *(of_root if is_root else of_others))

    return list(map(wording, pairs.labels, pairs.entities, pairs.is_root))


def _mixing(wordings: list[Wording]) -> tuple[list[str], sparse.csr_matrix]:
    """The distinct texts, and each one's share in each wording."""
    numbers = {text: number for number, text in enumerate(dict.fromkeys(text for each in wordings for text in each))}
    cells = [(row, numbers[text], weight) for row, each in enumerate(wordings) for text, weight in each.items()]
    rows, columns, values = zip(*cells, strict=True)
    return list(numbers), normalize(sparse.csr_matrix((values, (rows, columns)), dtype=np.float32), "l1")


def vectors_of(wordings: list[Wording], encoder: Encoder) -> np.ndarray:
    texts, mixing = _mixing(wordings)
    return normalize(mixing @ normalize(encoder.encode(texts), copy=False))


def describe(
    pairs: Pairs, wordings: list[Wording], encoder: Encoder, vectors: np.ndarray | None = None
) -> Descriptions:
    """The wordings are encoded, unless their `vectors` are known."""
    texts, mixing = _mixing(wordings)
    words = mixing @ indicator_matrix(encoder.token_ids(texts), encoder.vocabulary_size)
    return Descriptions(*pairs[:3], vectors_of(wordings, encoder) if vectors is None else vectors, words)
