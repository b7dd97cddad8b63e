"""A classifier's scorers with their weights, fitted in closed form on encoded texts. See docs/how-it-works.md."""

from typing import Any, Self

import numpy as np
import torch
from scipy import sparse

from .centroids import Centroids
from .descriptions import Descriptions
from .scorers import SCORES_AT_ONCE, ExampleScorers, GraphScorers, Scores, TextStatistics, branch_scores
from .selection import Selection, evening_weights, selection_of
from .settings import FitSettings
from .stacking import Weights, left_out_changes, stack
from .texts import Texts
from .votes import strongest, vote_table

_MAX_STACKED_ROWS = 6_000  # enough to weigh a dozen scorers
_USUAL_NEARNESS = 0.35  # taken out where nearness is weighed by whether a label has rows, so that the two stay apart
_SIGNED = {"guesses", "seen", "seen descriptions"}


class Ensemble:
    """Scores each label of a text by the graph, and by what texts with and without labels add to that.

    Args:
        descriptions: What the graph says of each label.
        members: `[entities, labels]`: the linked entities that speak for each label.
        branches: `[branches, labels]`: the labels below each entity of the tree.
        special_ids: The tokenizer's special tokens, which say nothing.
        is_multiple: Whether a text may have several labels.
        device: Where texts are compared with the descriptions, and the weights are searched for.

    Attributes:
        weights: Those of the scorers, once it is fitted.
        selection: What the labelled rows were taken for, if there were any.
        row_weights: What each labelled row counts for. They sum to the rows' effective number.
        graph_share: How much of the prior's lead over the majority label the graph has without any labels.
    """

    def __init__(
        self,
        descriptions: Descriptions,
        members: sparse.csr_matrix,
        branches: sparse.csr_matrix,
        special_ids: list[int],
        is_multiple: bool,
        settings: FitSettings,
        device: torch.device | str = "cpu",
    ) -> None:
        self._descriptions, self._members, self._special_ids = descriptions, members, special_ids
        self._branches, self._is_multiple, self.settings = branches, is_multiple, settings
        self.label_count, self._device = members.shape[1], device

    def fit(
        self,
        texts: Texts,
        targets: sparse.csr_matrix,
        labels_are_declared: bool = True,
        is_parent: np.ndarray | bool = False,
        correction: np.ndarray | None = None,
    ) -> Self:
        """The first of the `texts` are labelled, in random order, with a row of `targets` each. The rest are not.

        Labels that were not declared come from the rows, which therefore miss none. Nor is a label missed
        that `is_parent` of others, as people code to the leaves. A second opinion's `correction` is one more scorer.
        """
        settings = self.settings
        if len(texts.distinct) < settings.min_texts:  # the tables would hold these very texts' vectors
            texts, targets = texts.rows(slice(0)), targets[:0]
        labelled, unlabelled = texts.rows(slice(targets.shape[0])), texts.rows(slice(targets.shape[0], None))
        statistics = TextStatistics.of(texts, settings.min_texts)
        self.graph = GraphScorers(
            self._descriptions, self._members, statistics, self._special_ids, settings, self._device
        )
        self._labelled, self._targets = labelled, targets
        self._examples = self.selection = None
        self._left_out_changes = np.zeros((0, targets.shape[1]), np.float32)
        self._centroids: Centroids | None = None
        self._linear: dict[str, np.ndarray] = {} if correction is None else {"second opinion": correction}
        self._biases: Scores = {}
        self.row_weights = np.ones(labelled.size)
        self._bias, self.graph_share = np.zeros(targets.shape[1], np.float32), 1.0
        if labelled.size:
            self._examples = ExampleScorers(self.graph, labelled, targets)
            self.selection = self._selection(unlabelled, is_parent) if labels_are_declared else Selection.SAMPLE
        self._is_stacked = self.selection in (Selection.SAMPLE, Selection.UNEVEN)
        # Of several labels, a text gets its best one and those that score nearly as well, until rows say otherwise.
        unfitted = self._learn_from_texts(texts, unlabelled)
        unfitted |= {} if correction is None else {"second opinion": settings.second_opinion_weight}
        self.weights = Weights(unfitted, best=float(self._is_multiple), offset=float(self._is_multiple))
        if labelled.size:
            rows = slice(min(SCORES_AT_ONCE // targets.shape[1], _MAX_STACKED_ROWS))
            (self._fit_weights if self._is_stacked else self._fit_thresholds)(rows)
        return self

    def _selection(self, unlabelled: Texts, is_parent: np.ndarray | bool) -> Selection:
        assert self._examples is not None
        of_labelled, of_others = self._examples.guesses, self.graph.guesses(unlabelled)
        guessed = (np.asarray(each.argmax(1)).ravel() for each in (of_labelled, of_others))
        counts = self._examples.counts
        selection = selection_of(counts[(counts > 0) | np.logical_not(is_parent)], *guessed)
        if selection is Selection.UNEVEN:
            self.row_weights = _effective(evening_weights(self._targets, of_others.mean(0).A1))
        return selection

    def _learn_from_texts(self, texts: Texts, unlabelled: Texts) -> dict[str, float]:
        """Returns the weights of a model that has no labelled rows to fit them on."""
        settings, weights = self.settings, self.settings.graph_weights
        # Rows that are a start on some labels would draw the other labels' texts to those.
        rows = slice(None if self._is_stacked else 0)
        if len(unlabelled.distinct) < settings.min_texts and not self._is_stacked:
            unlabelled = texts if unlabelled.size else unlabelled
        # A text with several labels lies in no one label's cluster.
        if not self._is_multiple and (unlabelled.size or self._is_stacked):
            self._centroids = Centroids(self.graph, self._labelled.rows(rows), self._targets[rows], unlabelled)
            weights["centroids"] = self._centroids.weight
        if len(unlabelled.distinct) < settings.min_texts:
            return weights
        # Guesses that a labelled row has steered would carry its label into its own left-out scores.
        guesses = (
            self._centroids.guesses if self._centroids and not self._is_stacked else self.graph.guesses(unlabelled)
        )
        self._linear["unlabelled"] = self.graph.self_trained(unlabelled, guesses)
        self._biases = {"guessed branches": branch_scores(self._branches, guesses.sum(0).A)}
        weights |= {"unlabelled": settings.unlabelled_weight, "guessed branches": settings.branches_weight}
        scale = settings.self_training_scale / (1 + weights.get("centroids", 0) / max(settings.descriptions_weight, 1))
        return {name: scale * weight for name, weight in weights.items()}

    def _count_scores(self, counts: np.ndarray) -> Scores:
        """`counts` are each label's rows, `[texts or 1, labels]`."""
        scores = {"frequency": np.log(counts + 0.5), "seen": np.sign(counts)}
        return scores | {"branches": branch_scores(self._branches, counts)}

    def _scores(self, texts: Texts, left_out: slice | None = None) -> Scores:
        """With `left_out`, the texts are those labelled rows, and each is scored as if the fit had lacked it."""
        scores = self.graph.scores(texts) | self._biases
        scores |= {name: self.graph.dense_features(texts) @ each for name, each in self._linear.items()}
        if centroids := self._centroids:
            held = left_out if self._is_stacked else None
            scores["centroids"] = centroids.left_out_scores(texts, held) if held else centroids.scores(texts)
        if examples := self._examples:
            counts = examples.counts - (self._targets[left_out].toarray() if left_out else np.zeros((1, 1), np.float32))
            scores |= examples.left_out_scores(texts, left_out) if left_out else examples.scores(texts)
            scores |= self._count_scores(counts.astype(np.float32))
            scores["seen descriptions"] = scores["seen"] * (scores["descriptions"] - _USUAL_NEARNESS)
        return {name: np.broadcast_to(each, scores["descriptions"].shape) for name, each in scores.items()}

    def _fit_weights(self, rows: slice) -> None:
        settings, targets, counts = self.settings, self._targets[rows].toarray(), self._targets.getnnz(axis=0)
        scores = self._scores(self._labelled.rows(rows), rows)
        # A label's bare name may be a code that says nothing, so it is trusted less to begin with.
        trust = max(self._descriptions.grounded_share, 0.25)
        start = dict.fromkeys(scores, 0.0) | {name: trust * each for name, each in self.weights.scorers.items()}
        start |= {"examples": settings.examples_weight, "frequency": settings.frequency_weight}
        row_weights = self.row_weights[rows] * np.where(targets @ counts == 1, settings.single_row_weight, 1.0)
        unfitted = self.weights
        problem: dict[str, Any] = {
            "stiffness": settings.stiffness,
            "signed": {*_SIGNED, "frequency"} if self.selection is Selection.UNEVEN else _SIGNED,
            "is_multiple": self._is_multiple,
            "row_weights": _effective(row_weights),
        }
        self.weights = stack(scores, targets, unfitted._replace(scorers=start), **problem, device=self._device)
        self._left_out_changes = left_out_changes(scores, targets, self.weights, **problem)

        def lead(weights: Weights) -> float:
            return targets[np.arange(len(targets)), weights.sum_of(scores).argmax(1)].mean() - targets.mean(0).max()

        unaided = Weights(settings.graph_weights | {"unlabelled": settings.unlabelled_weight})
        self.graph_share = float(np.clip(lead(unaided) / max(lead(self.weights), 0.01), 0, 1))

    def _fit_thresholds(self, rows: slice) -> None:
        """The graph keeps its weights. A label with rows gains only where a text scores nearly as its own rows do."""
        settings, examples = self.settings, self._examples
        texts, targets = self._labelled.rows(rows), self._targets[rows].toarray()
        assert examples is not None
        left_out, fitted = (
            (each["examples"] * targets).sum(0) / targets.sum(0).clip(1)
            for each in (examples.left_out_scores(texts, rows), examples.scores(texts))
        )
        # A label's only row has no left-out score to go by.
        self._bias -= settings.partial_weight * settings.partial_threshold * np.maximum(left_out, fitted / 2)
        self.weights.scorers["examples"] = settings.partial_weight

    def _summed(self, scores: Scores) -> np.ndarray:
        logits = self.weights.sum_of(scores).astype(np.float32) + self._bias
        return logits - self.weights.best * logits.max(1, keepdims=True) + self.weights.offset

    def logits(self, texts: Texts) -> np.ndarray:
        parts = [self._summed(self._scores(part)) for part in self.graph.parts(texts)]
        return np.vstack([np.zeros((0, len(self._bias)), np.float32), *parts])

    def left_out_logits(self, count: int) -> np.ndarray:
        """Those of the first labelled rows, each as if the scorers and their weights had been fitted without it."""
        size = max(SCORES_AT_ONCE // len(self._bias), 1)
        parts = (slice(start, min(start + size, count)) for start in range(0, count, size))
        logits = np.vstack([self._summed(self._scores(self._labelled.rows(rows), rows)) for rows in parts])
        logits[: len(self._left_out_changes)] += self._left_out_changes[:count]
        return logits

    def buffers(self) -> dict[str, torch.Tensor]:
        """Those of a `ClassPrior`, the module that gives the same logits."""
        graph, examples, weight = self.graph, self._examples, self.weights.scorers
        features = graph.dense_features(self._labelled.rows(slice(0))).shape[1]
        linear, biases = np.zeros((features, graph.label_count), np.float32), {"none": np.zeros(1), **self._biases}
        words, by_label = sparse.csr_matrix(graph.word_labels.shape, dtype=np.float32), np.zeros(graph.label_count)
        for name, each in self._linear.items():
            linear += weight[name] * each
        if examples:
            learned = self.weights.sum_of(examples.weights).astype(np.float32)
            linear[:, examples.labels] += learned[:features]
            by_word = self.settings.word_share**0.5 * learned[features:]
            words = strongest(by_word, examples.words, examples.labels, words.shape)
            biases |= self._count_scores(examples.counts[None])
            by_label = weight.get("seen descriptions", 0) * np.sign(examples.counts)
        text_weights, vector_weights, bias = graph.as_layers(linear, len(graph.centre))
        bias = bias + self._bias + self.weights.sum_of(biases).ravel() - _USUAL_NEARNESS * by_label
        if self._centroids:
            directions = weight["centroids"] * self._centroids.directions
            text_weights, bias = text_weights + directions, bias - directions @ graph.centre
        arrays = {
            "best_weight": [self.weights.best],
            "offset": [self.weights.offset],
            "text_weights": text_weights,
            "vector_weights": vector_weights,
            "label_nearness": by_label,
            "bias": bias,
        }
        floats = {name: torch.from_numpy(np.ascontiguousarray(each, np.float32)) for name, each in arrays.items()}
        return floats | graph_buffers(graph, weight, words)


def _effective(weights: np.ndarray) -> np.ndarray:
    return weights * weights.sum() / np.square(weights).sum()


def graph_buffers(
    graph: GraphScorers, weight: dict[str, float], learned_words: sparse.csr_matrix
) -> dict[str, torch.Tensor]:
    """The buffers that depend on the graph."""
    arrays = {
        "centre": graph.centre,
        "key_entities": graph.descriptions.entities[graph.descriptions.rows],
        "nearness_weight": np.array([weight["descriptions"]], np.float32),
        "graph_weights": np.array([weight["words"], weight["links"], weight.get("centroids", 0)], np.float32),
        "word_rarity": graph.rarity,
        **vote_table("word", weight["words"] * graph.word_labels + learned_words),
        **vote_table("entity", weight["links"] * graph.entity_labels),
    }
    keys = {name: getattr(graph, name) for name in ("keys", "key_labels", "key_weights")}
    return keys | {name: torch.from_numpy(np.ascontiguousarray(array)) for name, array in arrays.items()}
