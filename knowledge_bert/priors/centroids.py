"""Each label's centroid: the mean direction of its descriptions, its rows and the texts that are guessed for it.

The guesses and the centroids are improved in turn, as in soft k-means. So a label that has only a name, or one row,
comes to stand for the whole cluster of texts around that.
"""

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.preprocessing import normalize

from .scorers import GraphScorers, at_columns, best_columns
from .texts import Texts, unit_rows

_ROUNDS = 3
_FOLDS = 5
_TOKENS_OF_A_TEXT = 8  # descriptions with this many tokens say half of what there is to know of a label


def described_centroids(graph: GraphScorers) -> np.ndarray:
    return normalize(graph.descriptions.by_label @ normalize(graph.descriptions.whole_vectors - graph.centre))


class Centroids:
    """Fitted on `labelled` texts with their `targets`, and on `unlabelled` ones.

    Attributes:
        weight: Beside the graph's scorers. The less the descriptions say, the more the texts do.
        directions: `[labels, width]`. A label's score is their product with a text's vector, less the centre.
        guesses: The probabilities of each unlabelled text's likeliest labels.
    """

    def __init__(self, graph: GraphScorers, labelled: Texts, targets: sparse.csr_matrix, unlabelled: Texts) -> None:
        settings = graph.settings
        self._graph, self._targets = graph, targets
        self._described = settings.description_texts * described_centroids(graph)
        self._labelled, self._unlabelled = (unit_rows(each.vectors - graph.centre) for each in (labelled, unlabelled))
        tokens = (graph.descriptions.by_label @ graph.descriptions.words).getnnz(axis=1)
        of_graph = tokens / (tokens + _TOKENS_OF_A_TEXT) / (1 + targets.getnnz(axis=0) / settings.description_texts)
        self.weight = settings.centroids_weight * float(1 - of_graph.mean())

        # Only a text's likeliest labels are weighed, so that the rounds cost little however many labels there are.
        start, columns, logits = normalize(self._sums(slice(None))), [], []
        for part in graph.parts(unlabelled):
            of_part = graph.logits(part)
            columns.append(best_columns(of_part + self.weight * (part.vectors - graph.centre) @ start.T))
            logits.append(np.take_along_axis(of_part, columns[-1], 1))
        self._candidates = (np.vstack(columns), np.vstack(logits)) if columns else None
        self.directions, self.guesses = self._fitted(slice(None))
        self._without_fold: dict[int, np.ndarray] = {}

    def _sums(self, rows: slice | np.ndarray) -> np.ndarray:
        return self._described + self._targets[rows].T @ self._labelled[rows]

    def _fitted(self, rows: slice | np.ndarray) -> tuple[np.ndarray, sparse.csr_matrix]:
        settings, known = self._graph.settings, self._sums(rows)
        directions, guesses = normalize(known), self._targets[:0]
        if self._candidates is None:
            return directions, guesses
        columns, logits = self._candidates
        scale = settings.guess_sharpness / (1 + self.weight / max(settings.descriptions_weight, 1))
        for _ in range(_ROUNDS):
            cosines = np.stack([np.einsum("ij,ij->i", directions[each], self._unlabelled) for each in columns.T], 1)
            guesses = at_columns(softmax(scale * (logits + self.weight * cosines), axis=1), columns, len(known))
            directions = normalize(known + guesses.T @ self._unlabelled)
        return directions, guesses

    def scores(self, texts: Texts) -> np.ndarray:
        return (texts.vectors - self._graph.centre) @ self.directions.T

    def left_out_scores(self, texts: Texts, rows: slice) -> np.ndarray:
        """Of these labelled rows, each by a fit without its fold: a label reaches its neighbours' guesses too."""
        folds = np.arange(len(self._labelled)) % _FOLDS
        scores = np.zeros((texts.size, len(self.directions)), np.float32)
        for fold in set(folds[rows].tolist()):
            if fold not in self._without_fold:
                self._without_fold[fold] = self._fitted(np.flatnonzero(folds != fold))[0]
            held = folds[rows] == fold
            scores[held] = (texts.vectors[held] - self._graph.centre) @ self._without_fold[fold].T
        return scores
