"""The scorers of a classifier's prior. Each gives a score to every label of every text."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import linalg, sparse
from scipy.special import softmax
from sklearn.preprocessing import normalize

from ..runtime.modeling_prior import description_shares, nearness
from .descriptions import Descriptions
from .settings import FitSettings
from .texts import Texts, unit_rows

SCORES_AT_ONCE = 3_000_000
_CONSTANT_SHARE = 0.1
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
    """What the descriptions, their words and the links say. `members` is `[entities, labels]`."""

    def __init__(
        self,
        descriptions: Descriptions,
        members: sparse.csr_matrix,
        statistics: TextStatistics,
        special_ids: list[int],
        settings: FitSettings,
    ) -> None:
        self.descriptions, self.label_count, self.settings = descriptions, members.shape[1], settings
        self.centre, self.rarity = statistics.centre(descriptions), statistics.rarity(descriptions)
        self.rarity[special_ids] = 0
        self.keys = torch.from_numpy(normalize(descriptions.vectors - self.centre)).half()
        self.key_labels = torch.from_numpy(descriptions.labels).long()
        self.key_weights = torch.from_numpy(descriptions.weights).float()
        pairs = descriptions.weights, (descriptions.labels, np.arange(len(descriptions.labels)))
        by_label = sparse.csr_matrix(pairs, dtype=np.float32) @ descriptions.words
        self.word_labels = self.word_features(by_label.sqrt()).T.tocsr()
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

    def scores(self, texts: Texts) -> Scores:
        vectors, centre, temperature = *map(torch.from_numpy, (texts.vectors, self.centre)), self.settings.temperature
        shares = description_shares(vectors, centre, self.keys, self.key_weights, temperature)[1]
        return {
            "descriptions": nearness(shares, self.key_labels, self.label_count, temperature).numpy(),
            "words": (self.word_features(texts.words) @ self.word_labels).toarray(),
            "links": (texts.entities @ self.entity_labels).toarray(),
        }

    def guesses(self, texts: Texts) -> Iterator[tuple[Texts, np.ndarray]]:
        """Parts of the texts, each with the probabilities of its labels."""
        weights = self.settings.graph_weights
        for part in texts.parts(max(SCORES_AT_ONCE // len(self.keys), 1)):
            logits = sum(weights[name] * each for name, each in self.scores(part).items())
            yield part, softmax(self.settings.guess_sharpness * logits, axis=1)

    def self_trained(self, texts: Texts) -> np.ndarray:
        """A regression on the graph's own guesses. It spreads them to like texts, and learns the common labels."""
        features = self.dense_features(texts)
        moments = sum(self.dense_features(part).T @ guesses for part, guesses in self.guesses(texts))
        penalty = self.settings.guess_penalty * np.eye(features.shape[1], dtype=np.float32)
        return linalg.solve(features.T @ features + penalty, moments, assume_a="pos")


class ExampleScorers:
    """Ridge regressions on labelled rows: of their labels, and of the graph's guesses, to take off the graph's excess.

    Attributes:
        words: The tokens that are features, after the dense ones.
        labels: Those that are fitted: all that have a row, and those that the graph guesses most.
        weights: For each scorer, `[features, labels]`.
    """

    def __init__(self, graph: GraphScorers, texts: Texts, targets: sparse.csr_matrix) -> None:
        self._graph, settings = graph, graph.settings
        self.counts, holders = targets.getnnz(axis=0), texts.holders(settings.min_texts) * (graph.rarity > 0)
        self.words = np.sort(np.argsort(-holders, kind="stable")[: min(np.count_nonzero(holders), _MAX_WORDS)])
        guessed = np.argsort(-sum(guesses.sum(0) for _, guesses in graph.guesses(texts)), kind="stable")
        self.labels = np.union1d(np.flatnonzero(self.counts), guessed[:_MAX_GUESSED_LABELS])

        dense, words = self._features(texts)
        mixed = words.T @ dense
        gram = np.block([[dense.T @ dense, mixed.T], [mixed, (words.T @ words).toarray()]])
        gram[np.diag_indices_from(gram)] += settings.example_penalty
        self._inverse = linalg.inv(gram.T, overwrite_a=True)
        of_guesses = sum(self._moments(part, guesses[:, self.labels]) for part, guesses in graph.guesses(texts))
        of_labels = sparse.vstack([sparse.csr_matrix(dense.T), words.T]) @ targets[:, self.labels]
        self.weights = {"examples": self._inverse @ of_labels.toarray(), "guesses": self._inverse @ of_guesses}

    def _features(self, texts: Texts) -> tuple[np.ndarray, sparse.csr_matrix]:
        words = self._graph.settings.word_share**0.5 * self._graph.word_features(texts.words)[:, self.words]
        return self._graph.dense_features(texts), words

    def _moments(self, texts: Texts, targets: np.ndarray) -> np.ndarray:
        return np.vstack([each.T @ targets for each in self._features(texts)])

    def _times(self, texts: Texts, matrix: np.ndarray) -> np.ndarray:
        dense, words = self._features(texts)
        return dense @ matrix[: dense.shape[1]] + words @ matrix[dense.shape[1] :]

    def _of_all_labels(self, scores: np.ndarray) -> np.ndarray:
        widened = np.zeros((len(scores), self._graph.label_count), np.float32)
        widened[:, self.labels] = scores
        return widened

    def scores(self, texts: Texts) -> Scores:
        scores = {name: self._of_all_labels(self._times(texts, each)) for name, each in self.weights.items()}
        return {**scores, "frequency": np.tile(np.log(self.counts + 0.5, dtype=np.float32), (texts.size, 1))}

    def left_out_scores(self, texts: Texts, targets: np.ndarray) -> Scores:
        """What each of some labelled rows would get if it were left out, which ridge gives in closed form."""
        dense, words = self._features(texts)
        spread, width = self._times(texts, np.ascontiguousarray(self._inverse)), dense.shape[1]
        leverage = (spread[:, :width] * dense).sum(1, keepdims=True) + np.asarray(
            words.multiply(spread[:, width:]).sum(1)
        )
        wanted = {"examples": targets, "guesses": np.vstack([guesses for _, guesses in self._graph.guesses(texts)])}
        scores = {
            name: self._of_all_labels(
                (self._times(texts, each) - leverage * wanted[name][:, self.labels]) / (1 - leverage)
            )
            for name, each in self.weights.items()
        }
        return {**scores, "frequency": np.log(self.counts - targets + 0.5, dtype=np.float32)}
