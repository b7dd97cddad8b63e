"""A classifier's scorers with their weights, fitted in closed form on encoded texts. See docs/how-it-works.md."""

from typing import Self

import numpy as np
import torch
from scipy import sparse

from .descriptions import Descriptions
from .scorers import SCORES_AT_ONCE, ExampleScorers, GraphScorers, Scores, TextStatistics
from .selection import Selection, selection_of
from .settings import FitSettings
from .stacking import Weights, stack
from .texts import Texts
from .votes import strongest, vote_table

_MAX_STACKED_ROWS = 6_000  # enough to weigh seven scorers


class Ensemble:
    """Scores each label of a text by the graph, and by what texts with and without labels add to that.

    Args:
        descriptions: What the graph says of each label.
        members: `[entities, labels]`: the linked entities that speak for each label.
        special_ids: The tokenizer's special tokens, which say nothing.
        is_multiple: Whether a text may have several labels.

    Attributes:
        weights: Those of the scorers, once it is fitted.
        selection: What the labelled rows were taken for, if there were any.
        graph_share: How much of the prior's lead over the majority label the graph has without any labels.
    """

    def __init__(
        self,
        descriptions: Descriptions,
        members: sparse.csr_matrix,
        special_ids: list[int],
        is_multiple: bool,
        settings: FitSettings,
    ) -> None:
        self._descriptions, self._members, self._special_ids = descriptions, members, special_ids
        self._is_multiple, self.settings = is_multiple, settings

    def fit(self, texts: Texts, targets: sparse.csr_matrix, labels_are_declared: bool = True) -> Self:
        """The first of the `texts` are labelled, in random order, with a row of `targets` each. The rest are not.

        Labels that were not declared come from the rows, which therefore miss none.
        """
        settings = self.settings
        if len(texts.distinct) < settings.min_texts:  # the tables would hold these very texts' vectors
            texts, targets = texts.rows(slice(0)), targets[:0]
        labelled, unlabelled = texts.rows(slice(targets.shape[0])), texts.rows(slice(targets.shape[0], None))
        statistics = TextStatistics.of(texts, settings.min_texts)
        self._graph = GraphScorers(self._descriptions, self._members, statistics, self._special_ids, settings)
        self._width, self._features = texts.vectors.shape[1], self._graph.dense_features(texts.rows(slice(0))).shape[1]
        self._examples, self._self_trained, self._bias = None, None, np.zeros(targets.shape[1], np.float32)
        self.selection, self.graph_share = None, 1.0
        if labelled.size:
            self._examples = ExampleScorers(self._graph, labelled, targets)
            self.selection = self._selection(labelled, unlabelled) if labels_are_declared else Selection.SAMPLE
        if unlabelled.size:
            is_sample = self.selection is Selection.SAMPLE or len(unlabelled.distinct) < settings.min_texts
            self._self_trained = self._graph.self_trained(texts if is_sample else unlabelled)

        # Of several labels, a text gets its best one and those that score nearly as well, until rows say otherwise.
        scale = settings.self_training_scale if unlabelled.size else 1
        unfitted = {name: scale * weight for name, weight in settings.graph_weights.items()}
        self.weights = Weights(unfitted, best=float(self._is_multiple), offset=float(self._is_multiple))
        if self._examples:
            rows = slice(min(SCORES_AT_ONCE // targets.shape[1], _MAX_STACKED_ROWS))
            fit = self._fit_thresholds if self.selection is Selection.PARTIAL else self._fit_weights
            fit(self._examples, labelled.rows(rows), targets[rows].toarray())
        return self

    def _selection(self, labelled: Texts, unlabelled: Texts) -> Selection:
        def guessed(texts: Texts) -> np.ndarray:
            return np.array([label for _, guesses in self._graph.guesses(texts) for label in guesses.argmax(1)])

        assert self._examples is not None
        return selection_of(self._examples.counts, guessed(labelled), guessed(unlabelled))

    def _graph_scores(self, texts: Texts) -> Scores:
        scores = self._graph.scores(texts)
        if self._self_trained is not None:
            scores["unlabelled"] = self._graph.dense_features(texts) @ self._self_trained
        return scores

    def _fit_weights(self, examples: ExampleScorers, texts: Texts, targets: np.ndarray) -> None:
        settings, unaided = self.settings, self._graph_scores(texts)
        scores = unaided | examples.left_out_scores(texts, targets)
        # A label's bare name may be a code that says nothing, so it is trusted less to begin with.
        trust = max(self._descriptions.grounded_share, 0.25)
        start = {name: trust * weight for name, weight in settings.graph_weights.items()}
        start |= {"examples": settings.examples_weight, "guesses": 0.0, "frequency": settings.frequency_weight}
        signed, row_weights = {"guesses"}, None
        if self.selection is Selection.UNEVEN:
            row_weights = np.where(targets.any(1), (targets / examples.counts.clip(1)).max(1), 1 / len(targets))
            row_weights *= row_weights.sum() / np.square(row_weights).sum()  # to sum to their effective number
            signed, start = {"guesses", "frequency"}, start | {"frequency": 0.0}
        self.weights = stack(
            scores,
            targets,
            self.weights._replace(scorers=start),
            stiffness=settings.stiffness,
            signed=signed,
            is_multiple=self._is_multiple,
            row_weights=row_weights,
        )

        def lead(logits: np.ndarray) -> float:
            return targets[np.arange(len(logits)), logits.argmax(1)].mean() - targets.mean(0).max()

        unfitted, fitted = lead(Weights(settings.graph_weights).sum_of(unaided)), lead(self.weights.sum_of(scores))
        self.graph_share = float(np.clip(unfitted / max(fitted, 0.01), 0, 1))

    def _fit_thresholds(self, examples: ExampleScorers, texts: Texts, targets: np.ndarray) -> None:
        """The graph keeps its weights. A label with rows gains only where a text scores nearly as its own rows do."""
        settings = self.settings
        left_out, fitted = (
            (each["examples"] * targets).sum(0) / targets.sum(0).clip(1)
            for each in (examples.left_out_scores(texts, targets), examples.scores(texts))
        )
        # A label's only row has no left-out score to go by.
        self._bias -= settings.partial_weight * settings.partial_threshold * np.maximum(left_out, fitted / 2)
        self.weights.scorers["examples"] = settings.partial_weight

    def logits(self, texts: Texts) -> np.ndarray:
        scores = self._graph_scores(texts) | (self._examples.scores(texts) if self._examples else {})
        logits = self.weights.sum_of(scores) + self._bias
        return logits - self.weights.best * logits.max(1, keepdims=True) + self.weights.offset

    def buffers(self) -> dict[str, torch.Tensor]:
        """Those of a `ClassPrior`, the module that gives the same logits."""
        graph, examples, weight = self._graph, self._examples, self.weights.scorers
        linear, bias = np.zeros((self._features, graph.label_count), np.float32), self._bias.copy()
        words = sparse.csr_matrix(graph.word_labels.shape, dtype=np.float32)
        if self._self_trained is not None:
            linear += weight["unlabelled"] * self._self_trained
        if examples:
            learned = self.weights.sum_of(examples.weights).astype(np.float32)
            linear[:, examples.labels] += learned[: self._features]
            by_word = self.settings.word_share**0.5 * learned[self._features :]
            words = strongest(by_word, examples.words, examples.labels, words.shape)
            bias += weight.get("frequency", 0) * np.log(examples.counts + 0.5)
        text_weights, vector_weights, constant = graph.as_layers(linear, self._width)
        arrays = {
            "best_weight": [self.weights.best],
            "offset": [self.weights.offset],
            "text_weights": text_weights,
            "vector_weights": vector_weights,
            "bias": bias + constant,
        }
        floats = {name: torch.from_numpy(np.ascontiguousarray(each, np.float32)) for name, each in arrays.items()}
        return floats | graph_buffers(graph, weight, words)


def graph_buffers(
    graph: GraphScorers, weight: dict[str, float], learned_words: sparse.csr_matrix
) -> dict[str, torch.Tensor]:
    """The buffers that depend on the graph."""
    arrays = {
        "centre": graph.centre,
        "key_entities": graph.descriptions.entities,
        "nearness_weight": np.array([weight["descriptions"]], np.float32),
        "graph_weights": np.array([weight["words"], weight["links"]], np.float32),
        "word_rarity": graph.rarity,
        **vote_table("word", weight["words"] * graph.word_labels + learned_words),
        **vote_table("entity", weight["links"] * graph.entity_labels),
    }
    keys = {name: getattr(graph, name) for name in ("keys", "key_labels", "key_weights")}
    return keys | {name: torch.from_numpy(np.ascontiguousarray(array)) for name, array in arrays.items()}
