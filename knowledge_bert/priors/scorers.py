"""The scorers of a classifier's prior. Each gives a score to every label of every text."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import linalg, sparse
from scipy.special import softmax
from sklearn.preprocessing import normalize

from ..runtime.modeling_prior import description_cosines, description_shares, nearness
from .descriptions import Descriptions
from .settings import FitSettings
from .stacking import Weights
from .texts import Texts, unit_rows

SCORES_AT_ONCE = 3_000_000
_CONSTANT_SHARE = 0.1
_CANDIDATES = 24  # labels that a guess is spread over
_MAX_WORDS = 6_000  # fitting takes the square of this in memory
_MAX_GUESSED_LABELS = 3_000
_TEXTS_LIKE_DESCRIPTIONS = 20  # in the centre, the descriptions' mean counts as this many texts

Scores = dict[str, np.ndarray]


class TextStatistics:
    """All that the graph's scorers take from the user's texts."""

    def __init__(self, count: int, vector_sum: np.ndarray, holders: np.ndarray) -> None:
        self.count, self.vector_sum, self.holders = count, vector_sum, holders

    @classmethod
    def of(cls, texts: Texts, least: int) -> "TextStatistics":
        return cls(texts.size, texts.vectors.sum(0), texts.holders(least))

    @classmethod
    def behind(cls, descriptions: Descriptions, centre: np.ndarray, rarity: np.ndarray) -> "TextStatistics":
        """The inverse of `centre` and `rarity`. The rarest token is one that nothing holds."""
        total = round(np.exp(rarity.max()) / 2)
        count = max(total - len(descriptions.labels) - 1, 0)
        vector_sum = 2 * (count + _TEXTS_LIKE_DESCRIPTIONS) * centre - _TEXTS_LIKE_DESCRIPTIONS * descriptions.mean
        holders = np.round(total / np.exp(rarity) - 0.5) - descriptions.words.getnnz(axis=0)
        return cls(count, vector_sum, holders.clip(0))

    def centre(self, descriptions: Descriptions) -> np.ndarray:
        """All texts of a field resemble each other. Half of that is taken out; taking all of it does worse."""
        total = self.vector_sum + _TEXTS_LIKE_DESCRIPTIONS * descriptions.mean
        return (total / (self.count + _TEXTS_LIKE_DESCRIPTIONS) / 2).astype(np.float32)

    def rarity(self, descriptions: Descriptions) -> np.ndarray:
        """Each token's inverse document frequency."""
        holders = descriptions.words.getnnz(axis=0) + self.holders
        return np.log((len(descriptions.labels) + self.count + 1) / (holders + 0.5)).astype(np.float32)


class GraphScorers:
    """What the descriptions, their words and the links say. `members` is `[entities, labels]`.

    Texts are compared with the descriptions on the `device`.
    """

    def __init__(
        self,
        descriptions: Descriptions,
        members: sparse.csr_matrix,
        statistics: TextStatistics,
        special_ids: list[int],
        settings: FitSettings,
        device: torch.device | str = "cpu",
    ) -> None:
        self.descriptions, self.label_count, self.settings = descriptions, members.shape[1], settings
        self.centre, self.rarity = statistics.centre(descriptions), statistics.rarity(descriptions)
        self.rarity[special_ids] = 0
        self.keys = torch.from_numpy(normalize(descriptions.vectors - self.centre)).half()
        self.key_labels = torch.from_numpy(descriptions.labels[descriptions.rows]).long()
        self.key_weights = torch.from_numpy(np.append(descriptions.weights, descriptions.clauses.weights)).float()
        self.device, self._keys_to_compare = device, self.keys.to(device, torch.float32)
        self.word_labels = self.word_features((descriptions.by_label @ descriptions.words).sqrt()).T.tocsr()
        no_entity = sparse.csr_matrix((1, self.label_count))
        self.entity_labels = normalize(sparse.vstack([no_entity, members], format="csr", dtype=np.float32), "l1")

    def word_features(self, words: sparse.csr_matrix) -> sparse.csr_matrix:
        return unit_rows(words @ sparse.diags(self.rarity))

    def dense_features(self, texts: Texts) -> np.ndarray:
        """A text's vector, its entities' and a constant."""
        constant = np.full((texts.size, 1), _CONSTANT_SHARE**0.5, np.float32)
        return np.hstack([texts.vectors, self.settings.entity_share**0.5 * texts.entity_vectors, constant])

    def as_layers(self, weights: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Weights on `dense_features`, as those on a text's vector, those on its entities', and a bias."""
        entity_scale = self.settings.entity_share**0.5
        return weights[:width].T, entity_scale * weights[width:-1].T, _CONSTANT_SHARE**0.5 * weights[-1]

    def parts(self, texts: Texts) -> Iterator[Texts]:
        """Small enough to score at once."""
        return texts.parts(max(SCORES_AT_ONCE // len(self.keys), 1))

    def cosines(self, texts: Texts) -> torch.Tensor:
        vectors, centre = (torch.from_numpy(each).to(self.device) for each in (texts.vectors, self.centre))
        return description_cosines(vectors, centre, self._keys_to_compare)

    def scores(self, texts: Texts) -> Scores:
        labels, weights = self.key_labels.to(self.device), self.key_weights.to(self.device)
        near, temperature = [np.zeros((0, self.label_count), np.float32)], self.settings.temperature
        for part in self.parts(texts):
            shares = description_shares(self.cosines(part), weights, temperature)
            near.append(nearness(shares, labels, self.label_count, temperature).cpu().numpy())
        return {
            "descriptions": np.vstack(near),
            "words": (self.word_features(texts.words) @ self.word_labels).toarray(),
            "links": (texts.entities @ self.entity_labels).toarray(),
        }

    def logits(self, texts: Texts) -> np.ndarray:
        return Weights(self.settings.graph_weights).sum_of(self.scores(texts))

    def guesses(self, texts: Texts) -> sparse.csr_matrix:
        """The probabilities of each text's likeliest labels."""
        parts = [likeliest(self.settings.guess_sharpness * self.logits(part)) for part in self.parts(texts)]
        return sparse.vstack([sparse.csr_matrix((0, self.label_count), dtype=np.float32), *parts], format="csr")

    def self_trained(self, texts: Texts, guesses: sparse.csr_matrix) -> np.ndarray:
        """A regression on guesses. It spreads them to like texts, and learns the common labels."""
        return self.regression(texts, (guesses.T @ self.dense_features(texts)).T)

    def regression(self, texts: Texts, moments: np.ndarray) -> np.ndarray:
        """Ridge weights on `dense_features`. `moments` are the features' products with the targets."""
        features = self.dense_features(texts)
        penalty = self.settings.guess_penalty * np.eye(features.shape[1], dtype=np.float32)
        return linalg.solve(features.T @ features + penalty, moments, assume_a="pos")


def best_columns(logits: np.ndarray) -> np.ndarray:
    count = min(_CANDIDATES, logits.shape[1])
    return np.argpartition(-logits, count - 1, axis=1)[:, :count]


def at_columns(values: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_matrix:
    places = np.arange(len(columns)).repeat(columns.shape[1]), columns.ravel()
    return sparse.csr_matrix((values.ravel(), places), (len(columns), width), dtype=np.float32)


def likeliest(logits: np.ndarray) -> sparse.csr_matrix:
    columns = best_columns(logits)
    return at_columns(softmax(np.take_along_axis(logits, columns, 1), axis=1), columns, logits.shape[1])


def branch_scores(branches: sparse.csr_matrix, counts: np.ndarray) -> np.ndarray:
    """For each label, how much more common its branches are than their size would make them, as a mean log ratio.

    `branches` is `[branches, labels]`, and `counts` is `[rows, labels]`.
    """
    expected = counts.sum(1, keepdims=True) * branches.getnnz(axis=1) / branches.shape[1]
    shares = branches @ sparse.diags(1 / branches.getnnz(axis=0).clip(1))
    return (np.log((counts @ branches.T + 1) / (expected + 1)) @ shares).astype(np.float32)


class ExampleScorers:
    """Ridge regressions on labelled rows: of their labels, and of the graph's guesses, to take off the graph's excess.

    Attributes:
        words: The tokens that are features, after the dense ones.
        labels: Those that are fitted: all that have a row, and those that the graph guesses most.
        weights: For each scorer, `[features, labels]`.
        guesses: The graph's, for the labelled rows.
    """

    def __init__(self, graph: GraphScorers, texts: Texts, targets: sparse.csr_matrix) -> None:
        self._graph, settings = graph, graph.settings
        self.counts, holders = targets.getnnz(axis=0), texts.holders(settings.min_texts) * (graph.rarity > 0)
        self.words = np.sort(np.argsort(-holders, kind="stable")[: min(np.count_nonzero(holders), _MAX_WORDS)])
        self.guesses = graph.guesses(texts)
        guessed = np.argsort(-self.guesses.sum(0).A1, kind="stable")
        self.labels = np.union1d(np.flatnonzero(self.counts), guessed[:_MAX_GUESSED_LABELS])

        dense, words = self._features(texts)
        mixed = words.T @ dense
        gram = np.block([[dense.T @ dense, mixed.T], [mixed, (words.T @ words).toarray()]])
        gram[np.diag_indices_from(gram)] += settings.example_penalty
        self._inverse = np.ascontiguousarray(linalg.inv(gram.T, overwrite_a=True))
        features = sparse.vstack([sparse.csr_matrix(dense.T), words.T])
        self._wanted = {"examples": targets[:, self.labels], "guesses": self.guesses[:, self.labels]}
        self.weights = {name: self._inverse @ (features @ each).toarray() for name, each in self._wanted.items()}

    def _features(self, texts: Texts) -> tuple[np.ndarray, sparse.csr_matrix]:
        words = self._graph.settings.word_share**0.5 * self._graph.word_features(texts.words)[:, self.words]
        return self._graph.dense_features(texts), words

    def _times(self, texts: Texts, matrix: np.ndarray) -> np.ndarray:
        dense, words = self._features(texts)
        return dense @ matrix[: dense.shape[1]] + words @ matrix[dense.shape[1] :]

    def _of_all_labels(self, scores: np.ndarray) -> np.ndarray:
        widened = np.zeros((len(scores), self._graph.label_count), np.float32)
        widened[:, self.labels] = scores
        return widened

    def scores(self, texts: Texts) -> Scores:
        return {name: self._of_all_labels(self._times(texts, each)) for name, each in self.weights.items()}

    def left_out_scores(self, texts: Texts, rows: slice) -> Scores:
        """What each of these labelled rows would get if it were left out, which ridge gives in closed form."""
        dense, words = self._features(texts)
        spread, width = self._times(texts, self._inverse), dense.shape[1]
        leverage = (spread[:, :width] * dense).sum(1, keepdims=True) + np.asarray(
            words.multiply(spread[:, width:]).sum(1)
        )
        return {
            name: self._of_all_labels(
                (self._times(texts, each) - leverage * self._wanted[name][rows].toarray()) / (1 - leverage)
            )
            for name, each in self.weights.items()
        }
