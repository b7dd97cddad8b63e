"""What the graph says of each label, as vectors and as words."""

import re
from collections import Counter
from itertools import pairwise
from statistics import fmean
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

_MAX_BELOW = 10_000  # a prediction compares its text with each of them
_ALIASES_IN_ALL = 40_000
_DEFINITION_CHARACTERS, _CLAUSE_CHARACTERS = 400, 160
_SENTENCES_IN_ALL = 5_000
_CLAUSES_IN_ALL = 12_000
_FEWEST_CLAUSES, _MOST_CLAUSES = 8, 40  # of each definition
_ANCESTOR_LEVELS = 5
_OF_A_NAMESAKE, _OF_A_CATCH_ALL = 4, 20  # their ancestors count this many times as much

_SENTENCE_BREAK = re.compile(r"(?<=[^\W\d_A-Z]{2}[.!?])\s+(?=[A-Z])|(?<=[。！？])")
_CLAUSE_BREAK = re.compile(r"\((?:except|excluding)\b[^()]*\)|[,;:()，；：（）。、]|\.(?:\s|$)")
_CATCH_ALL = re.compile(r"(all )?others?|misc(ellaneous|\.)?|general|n\.?e\.?c\.?")

Wording = dict[str, float]  # some ways to say an entity, with their weights


class _Detail(NamedTuple):
    """At most so much is said of an entity. `characters` are those of its definition."""

    aliases: int
    characters: int
    sentences: int = 0


_BELOW = _Detail(aliases=2, characters=160)
_ALIASES_FOR_A_DEFINITION, _MOST_ALIASES_ALONE = 3, 8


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


_NO_CLAUSES = Clauses(np.zeros(0, np.int64), np.zeros(0))


class Wordings(NamedTuple):
    """What is said of some `Pairs`.

    Attributes:
        full: One for each pair. All of their words count.
        encoded: One for each pair, which is shorter in a large graph, and then one for each of the `clauses`.
    """

    full: list[Wording]
    encoded: list[Wording]
    clauses: Clauses = _NO_CLAUSES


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
    clauses: Clauses = _NO_CLAUSES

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


def _wording(entity: dict[str, Any], detail: _Detail) -> Wording:
    """Each kind of text weighs the same, however many there are."""
    name, definition, characters = entity["name"], entity["definition"], detail.characters
    aliases = [alias for alias in entity["aliases"] if alias != name][: detail.aliases]
    if characters:
        sentences = filter(None, _SENTENCE_BREAK.split(definition)) if len(definition) > characters else ()
        defined = f"{name}: {definition[:characters]}" if definition else name
        kinds = [[defined], aliases, [each[:characters] for each in sentences][: detail.sentences]]
    else:  # "Fever, Rheumatic" has nearly the vector of "Rheumatic Fever"
        spellings: dict[frozenset[str], str] = {}
        kinds = [
            [spellings.setdefault(frozenset(re.findall(r"\w+", each.lower())), each) for each in (name, *aliases)][1:]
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
    above = list(zip(names.take(ancestors.indices).to_pylist(), ancestors.data.tolist(), strict=True))
    for wording, name, bounds in zip(
        wordings, names.take(positions).to_pylist(), pairwise(ancestors.indptr), strict=True
    ):
        total, shares = sum(wording.values()), [each for each in above[slice(*bounds)] if each[0] != name]
        times = (
            _OF_A_CATCH_ALL
            if _CATCH_ALL.fullmatch(name.casefold())
            else _OF_A_NAMESAKE
            if uses[name.casefold()] > 1
            else 1
        )
        for each, share in shares:
            wording[each] = wording.get(each, 0) + share * weight / total * times


def _characters(wordings: list[Wording]) -> int:
    return sum(map(len, set().union(*wordings)))


def wordings_of(
    pairs: Pairs, labels: list[str], graph: KnowledgeGraph | None, names_only: bool, settings: FitSettings
) -> Wordings:
    """Encoding is what takes the time, so where there is too much, definitions are not encoded.

    First those of the entities below a label are left out; then the labels' own, if they have aliases instead.
    """
    entities = graph.entities.take(pairs.entities[pairs.entities > 0] - 1).to_pylist() if graph else []
    bare = [{labels[label].replace("_", " "): 1.0} for label in pairs.labels[pairs.entities == 0]]
    roots = np.flatnonzero(pairs.is_root)
    if graph is None or names_only or not len(roots):
        names = [{each["name"]: 1.0} for each in entities] + bare
        return Wordings(names, names)
    positions, count = pairs.entities[roots] - 1, len(roots)

    def worded(of_root: _Detail, of_others: _Detail) -> list[Wording]:
        details = (of_root if is_root else of_others for is_root in pairs.is_root)
        wordings = [*map(_wording, entities, details), *bare]
        if settings.ancestors_weight:
            _add_ancestors([wordings[row] for row in roots], graph, positions, settings.ancestors_weight)
        return wordings

    whole = _Detail(
        min(_ALIASES_IN_ALL // count, 100), _DEFINITION_CHARACTERS, _SENTENCES_IN_ALL // count * (count < 1000)
    )
    encoded = full = worded(whole, _BELOW)
    if _characters(encoded) > settings.characters_to_encode:
        encoded = worded(whole, _BELOW._replace(characters=0))
    # All lose their definitions or none does: texts are nearer to one kind of description than to the other.
    has_aliases = fmean(min(len(entities[row]["aliases"]), whole.aliases) for row in roots) >= _ALIASES_FOR_A_DEFINITION
    if _characters(encoded) > settings.characters_to_encode and has_aliases:
        encoded = worded(_Detail(min(whole.aliases, _MOST_ALIASES_ALONE), 0), _BELOW._replace(characters=0))
    definitions = {row: entities[row]["definition"] for row in roots.tolist()} if settings.clauses_weight else {}
    clauses, of_clauses = _clauses_of(definitions, pairs, encoded, settings)
    return Wordings(full, encoded + of_clauses, clauses)


def _clauses_of(
    definitions: dict[int, str], pairs: Pairs, wordings: list[Wording], settings: FitSettings
) -> tuple[Clauses, list[Wording]]:
    """Each clause is drawn halfway to its whole description, as it may say little alone."""
    most = min(_CLAUSES_IN_ALL // max(sum(map(bool, definitions.values())), 1), _MOST_CLAUSES)
    rows, weights, mixed = [], [], []
    for row, definition in definitions.items() if most >= _FEWEST_CLAUSES else ():
        parts = (each.strip()[:_CLAUSE_CHARACTERS] for each in _CLAUSE_BREAK.split(definition))
        clauses = [each for each in dict.fromkeys(parts) if len(each.encode()) > 3][:most]
        total = sum(wordings[row].values())
        for clause in clauses if len(clauses) > 1 else ():
            rows.append(row)
            weights.append(pairs.weights[row] * settings.clauses_weight / len(clauses) ** 0.7)
            mixed.append(wordings[row] | {clause: total + wordings[row].get(clause, 0)})
    return Clauses(np.array(rows, np.int64), np.array(weights)), mixed


def _mixing(wordings: list[Wording]) -> tuple[list[str], sparse.csr_matrix]:
    """The distinct texts, and each one's share in each wording."""
    numbers = {text: number for number, text in enumerate(dict.fromkeys(text for each in wordings for text in each))}
    cells = [(row, numbers[text], weight) for row, each in enumerate(wordings) for text, weight in each.items()]
    rows, columns, values = zip(*cells, strict=True)
    return list(numbers), normalize(sparse.csr_matrix((values, (rows, columns)), dtype=np.float32), "l1")


def vectors_of(wordings: list[Wording], encoder: Encoder) -> np.ndarray:
    texts, mixing = _mixing(wordings)
    return normalize(mixing @ normalize(encoder.encode(texts), copy=False))


def describe(pairs: Pairs, wordings: Wordings, encoder: Encoder, vectors: np.ndarray | None = None) -> Descriptions:
    """The wordings are encoded, unless their `vectors` are known."""
    count, clauses = len(wordings.full), wordings.clauses
    texts, mixing = _mixing(wordings.full + wordings.encoded[count:])
    each = mixing @ indicator_matrix(encoder.token_ids(texts), encoder.vocabulary_size)
    owners = indicator_matrix(clauses.rows[:, None].tolist(), count)
    # A clause may be from beyond the part of a definition that was encoded whole.
    words = each[:count].maximum((owners.T @ each[count:]).minimum(0.5)).tocsr()
    if vectors is None:
        vectors = vectors_of(wordings.encoded, encoder)
    return Descriptions(*pairs[:3], vectors, words, clauses)
