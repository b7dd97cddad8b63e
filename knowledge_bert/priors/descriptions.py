"""What the graph says of each label, as vectors and as words."""

import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from ..knowledge.encoder import Encoder
from ..knowledge.graph import KnowledgeGraph
from ..knowledge.hierarchy import parents_matrix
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
_CLAUSES_IN_ALL = 12_000
_FEWEST_CLAUSES, _MOST_CLAUSES = 8, 40  # of each definition
_ANCESTOR_LEVELS = 5
_OF_A_NAMESAKE, _OF_A_CATCH_ALL = 4, 20  # their ancestors count this many times as much

_SENTENCE_BREAK = re.compile(r"(?<=[^\W\d_A-Z]{2}[.!?])\s+(?=[A-Z])|(?<=[。！？])")
_CLAUSE_BREAK = re.compile(r"\((?:except|excluding)\b[^()]*\)|[,;:()，；：（）。、]|\.(?:\s|$)")
_CATCH_ALL = re.compile(r"(all )?others?|misc(ellaneous|\.)?|general|n\.?e\.?c\.?")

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


class Clauses(NamedTuple):
    """Parts of definitions. A short text is often near one item of a long list, and far from the whole.

    Attributes:
        rows: The pair whose definition each is from.
    """

    rows: np.ndarray
    weights: np.ndarray
    wordings: list[Wording]


class Descriptions(NamedTuple):
    """One for each of some `Pairs`.

    Attributes:
        words: `[descriptions, vocabulary]`: the weighted share of the entity's texts that hold each token.
        vectors: Those of the descriptions, and then those of their `clauses`.
    """

    labels: np.ndarray
    entities: np.ndarray
    weights: np.ndarray
    vectors: np.ndarray
    words: sparse.csr_matrix
    clauses: Clauses = Clauses(np.zeros(0, np.int64), np.zeros(0), [])

    @property
    def whole_vectors(self) -> np.ndarray:
        return self.vectors[: len(self.labels)]

    @property
    def mean(self) -> np.ndarray:
        return self.whole_vectors.mean(0)

    @property
    def rows(self) -> np.ndarray:
        """The description that each of the `vectors` belongs to."""
        return np.append(np.arange(len(self.labels)), self.clauses.rows)

    @property
    def by_label(self) -> sparse.csr_matrix:
        """`[labels, descriptions]`: the weights."""
        return sparse.csr_matrix((self.weights, (self.labels, np.arange(len(self.labels)))), dtype=np.float32)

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


def _ancestors(graph: KnowledgeGraph, positions: np.ndarray) -> sparse.csr_matrix:
    """A row for each position, which sums to 1. An ancestor counts half as much as its child."""
    parents = normalize(parents_matrix(graph).astype(np.float32), "l1")
    level = total = parents[positions]
    for _ in range(_ANCESTOR_LEVELS):
        level = level @ parents / 2
        total = total + level
    return normalize(total, "l1").tocsr()


def _add_ancestors(wordings: list[Wording], graph: KnowledgeGraph, positions: np.ndarray, weight: float) -> None:
    """The less an entity says of itself, the more its ancestors do. A name that others share says nearly nothing."""
    names, ancestors = graph.entities["name"], _ancestors(graph, positions)
    uses = Counter(name.casefold() for name in names.take(np.unique(positions)).to_pylist())
    for wording, position, row in zip(wordings, positions.tolist(), ancestors, strict=True):
        name, total = names[position].as_py(), sum(wording.values())
        above = zip(names.take(row.indices).to_pylist(), row.data.tolist(), strict=True)
        shares = [(each, share) for each, share in above if each != name]
        times = (
            _OF_A_CATCH_ALL
            if _CATCH_ALL.fullmatch(name.casefold())
            else _OF_A_NAMESAKE
            if uses[name.casefold()] > 1
            else 1
        )
        for each, share in shares:
            wording[each] = wording.get(each, 0) + share * weight / total * times


def wordings_of(
    pairs: Pairs, labels: list[str], graph: KnowledgeGraph | None, names_only: bool, settings: FitSettings
) -> tuple[list[Wording], Clauses]:
    entities = iter(graph.entities.take(pairs.entities[pairs.entities > 0] - 1).to_pylist() if graph else ())
    roots = np.flatnonzero(pairs.is_root)
    count = max(len(roots), 1)
    of_root = min(_ALIASES_IN_ALL // count, 100), _DEFINITION_CHARACTERS, _SENTENCES_IN_ALL // count * (count < 1000)
    of_others = _ALIASES_BELOW, _DEFINITION_CHARACTERS_BELOW, 0

    def wording(label: int, row: int, is_root: bool) -> Wording:
        if not row:
            return {labels[label].replace("_", " "): 1.0}
        entity = next(entities)
        return {entity["name"]: 1.0} if names_only else _wording(entity, *(of_root if is_root else of_others))

    wordings = list(map(wording, pairs.labels, pairs.entities, pairs.is_root))
    if graph is None or names_only or not len(roots):
        return wordings, Descriptions._field_defaults["clauses"]
    positions = pairs.entities[roots] - 1
    if settings.ancestors_weight:
        _add_ancestors([wordings[row] for row in roots], graph, positions, settings.ancestors_weight)
    definitions = dict(zip(roots.tolist(), graph.entities["definition"].take(positions).to_pylist(), strict=True))
    return wordings, _clauses_of(definitions if settings.clauses_weight else {}, pairs, wordings, settings)


def _clauses_of(definitions: dict[int, str], pairs: Pairs, wordings: list[Wording], settings: FitSettings) -> Clauses:
    """Each clause is drawn halfway to its whole description, as it may say little alone."""
    most = min(_CLAUSES_IN_ALL // max(sum(map(bool, definitions.values())), 1), _MOST_CLAUSES)
    rows, weights, mixed = [], [], []
    for row, definition in definitions.items() if most >= _FEWEST_CLAUSES else ():
        parts = (each.strip()[:_DEFINITION_CHARACTERS_BELOW] for each in _CLAUSE_BREAK.split(definition))
        clauses = [each for each in dict.fromkeys(parts) if len(each.encode()) > 3][:most]
        total = sum(wordings[row].values())
        for clause in clauses if len(clauses) > 1 else ():
            rows.append(row)
            weights.append(pairs.weights[row] * settings.clauses_weight / len(clauses) ** 0.7)
            mixed.append(wordings[row] | {clause: total + wordings[row].get(clause, 0)})
    return Clauses(np.array(rows, np.int64), np.array(weights), mixed)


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
    pairs: Pairs, wordings: list[Wording], clauses: Clauses, encoder: Encoder, vectors: np.ndarray | None = None
) -> Descriptions:
    """The wordings are encoded, unless their `vectors` are known."""
    texts, mixing = _mixing(wordings + clauses.wordings)
    each = mixing @ indicator_matrix(encoder.token_ids(texts), encoder.vocabulary_size)
    owners = indicator_matrix(clauses.rows[:, None].tolist(), len(wordings))
    # A clause may be from beyond the part of a definition that was encoded whole.
    words = each[: len(wordings)].maximum((owners.T @ each[len(wordings) :]).minimum(0.5)).tocsr()
    if vectors is None:
        vectors = vectors_of(wordings + clauses.wordings, encoder)
    return Descriptions(*pairs[:3], vectors, words, clauses)
