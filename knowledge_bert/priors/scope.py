"""Tell a text that fits some label from one that fits none, without an example of the second kind."""

import random
import string
from typing import Any

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

from ..knowledge.encoder import Encoder
from ..runtime.modeling_prior import text_fit
from .scorers import GraphScorers
from .texts import Texts

_GIBBERISH_TEXTS = 64
_ABOVE_REAL_TEXTS = 1.15
_MIN_TEXTS = 100  # with fewer, a text may well be unlike all of them
_MAX_TEXTS, _MAX_SPARE = 4_000, 1_000
_TEXTS_A_CLUSTER = 7
_SMALLEST_CLUSTER = 5  # the centre of a smaller one would be too like one text's vector
_FIT_BY_CHANCE = 0.015  # what the nearest description gains as their number grows by a factor of e
_DESCRIBED_WEIGHT = 0.5
_FADING = 0.25  # this far below the threshold, the confidence is 0


def gibberish_direction(encoder: Encoder) -> np.ndarray:
    """An encoder puts all meaningless texts in one place, which is fairly near to every description."""
    draw = random.Random(0)

    def word() -> str:
        return "".join(draw.choices(string.ascii_lowercase, k=draw.randint(2, 7)))

    texts = [" ".join(word() for _ in range(draw.randint(1, 3))) for _ in range(_GIBBERISH_TEXTS)]
    return normalize(normalize(encoder.encode(texts)).mean(0, keepdims=True))[0]


class Scope:
    """Clusters the `rows` of some `texts`, of which the first `labelled` are known to fit.

    Attributes:
        spare: Those of the rows that are in no cluster, and so show how well a new text fits.
        settings: The fit settings, as they suit the encoder.
    """

    def __init__(
        self, graph: GraphScorers, gibberish: np.ndarray, texts: Texts, rows: np.ndarray, labelled: int
    ) -> None:
        self._graph, self._gibberish, self._labelled = graph, gibberish, labelled
        self._least = graph.settings.least_fit + _FIT_BY_CHANCE * float(np.log(len(graph.keys)))
        # Some encoders find all texts alike, and so real ones near to random letters too.
        usual = _ABOVE_REAL_TEXTS * float(np.median(graph.descriptions.whole_vectors @ gibberish))
        self.settings = vars(graph.settings) | {"gibberish_limit": max(graph.settings.gibberish_limit, round(usual, 3))}
        self._clusters = np.zeros((1, len(gibberish)), np.float32)
        rows = np.random.default_rng(0).permutation(np.intersect1d(rows, texts.distinct))
        self.spare, rows = np.split(rows, [len(rows) if len(rows) < _MIN_TEXTS else min(len(rows) // 4, _MAX_SPARE)])
        if len(rows := rows[:_MAX_TEXTS]):
            self._cluster(texts.rows(rows), rows < labelled)

    def _cluster(self, texts: Texts, is_labelled: np.ndarray) -> None:
        found = KMeans(texts.size // _TEXTS_A_CLUSTER, n_init=1, max_iter=20, random_state=0).fit(texts.vectors)
        sizes, labelled, described = (
            np.bincount(found.labels_, each, found.n_clusters) for each in (None, is_labelled, self.fit_of(texts)[:, 0])
        )
        # Junk and texts on other topics form clusters too.
        kept = (sizes >= _SMALLEST_CLUSTER) & ((labelled > 0) | (described >= self._least * sizes))
        if kept.any():
            self._clusters = normalize(found.cluster_centers_[kept])

    def fit_of(self, texts: Texts) -> np.ndarray:
        graph, own, fits = self._graph, self.buffers(), [np.zeros((0, 2), np.float32)]
        tables = torch.from_numpy(graph.centre), graph.keys, own["gibberish"], own["clusters"]
        for part in graph.parts(texts):
            is_linked = torch.from_numpy((part.entities @ graph.entity_labels).getnnz(axis=1) > 0)
            compared = torch.from_numpy(part.vectors), graph.cosines(part).cpu()
            fits.append(text_fit(*compared, is_linked, *tables, self.settings).numpy())
        return np.vstack(fits)

    def buffers(self) -> dict[str, torch.Tensor]:
        return {
            "gibberish": torch.from_numpy(self._gibberish).float(),
            "clusters": torch.from_numpy(self._clusters).half(),
        }

    def thresholds(self, fits: np.ndarray) -> dict[str, Any]:
        """The `scope` of a `Decider`, given how the final model finds the `spare` rows to fit."""
        settings, (described, typical), is_labelled = self._graph.settings, fits.T, self.spare < self._labelled
        # Labelled rows show how little the descriptions may say of a text that fits.
        least = min(self._least, _low_quantile(described[is_labelled], settings.atypical_share / 2))
        summed = (typical + _DESCRIBED_WEIGHT * described)[is_labelled | (described >= least)]
        is_judged = self._clusters.any() and len(summed) * settings.atypical_share >= 1
        caution = (
            np.std(summed) * max(1 - len(summed) / _MIN_TEXTS, 0) if is_judged else 0
        )  # the lowest of a few is noisy
        return {
            "described": round(least, 4),
            "plain": settings.plain_fit,
            "typical": round(_low_quantile(summed, settings.atypical_share) - float(caution), 4) if is_judged else None,
            "described_weight": _DESCRIBED_WEIGHT,
            "fading": _FADING,
        }


def _low_quantile(values: np.ndarray, share: float) -> float:
    """At most this share of new values is expected below it, as in conformal prediction, if there are enough."""
    rank = int(share * (len(values) + 1))
    return float(np.sort(values)[max(rank - 1, 0)]) - 1e-3 if len(values) else np.inf
