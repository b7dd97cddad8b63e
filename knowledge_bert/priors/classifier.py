"""A classifier's prior."""

import json
from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy import sparse

from ..knowledge.encoder import Encoder
from ..runtime.modeling_prior import ClassPrior
from .base import Blend, Prior
from .descriptions import describe, pairs_of, wordings_of
from .ensemble import Ensemble
from .grounding import Grounding, describe_grounding
from .scope import Scope, gibberish_direction
from .second_opinion import correction_by
from .selection import Selection
from .settings import DEFAULTS, FitSettings
from .texts import Input, Texts, encode_texts, indicator_matrix

_SCORERS_SHOWN = {name: name for name in ("descriptions", "links", "centroids", "examples")}
_SCORERS_SHOWN |= {"words": "their words", "unlabelled": "unlabelled texts", "second opinion": "second opinion"}
_ROWS_COMPARED = 1_000
_FEW_LABELS = 0.1
_MOST_OF_THE_WORK = 0.6

Inputs = Sequence[Input | Sequence[Input]]


class ClassifierPrior(Prior):
    """Scores each label of a text by what the graph says of it, and by the texts that it was fitted on.

    Making one encodes the labels' descriptions. Its inputs are texts as the model's tokenizer gives them, or
    lists of a long text's windows.

    Attributes:
        scope: Once it is fitted: what tells the texts that fit no label.
    """

    def __init__(
        self, grounding: Grounding, encoder: Encoder, is_multiple: bool = False, settings: FitSettings = DEFAULTS
    ) -> None:
        self._grounding, self._encoder, self._is_multiple, self._settings = grounding, encoder, is_multiple, settings
        pairs, graph = pairs_of(grounding, settings), grounding.pack.graph if grounding.pack else None
        descriptions = describe(
            pairs, wordings_of(pairs, grounding.labels, graph, grounding.names_only, settings), encoder
        )
        self._members = grounding.members[: 0 if encoder.entity_table is None else None] * (not grounding.names_only)
        self._correction: np.ndarray | None = None
        self.ensemble = Ensemble(
            descriptions,
            self._members,
            grounding.branches,
            encoder.special_ids,
            is_multiple,
            settings,
            encoder.backbone.device,
        )

    def _encoded(self, inputs: Inputs) -> Texts:
        return encode_texts(self._encoder, inputs, links=not self._grounding.names_only)

    def consult(self, other: "ClassifierPrior", its_inputs: Inputs, inputs: Inputs) -> None:
        """Before `fit`: learn how a prior with another encoder scores some unlabelled texts."""
        self._correction = correction_by(
            other.ensemble, other._encoded(its_inputs), self.ensemble, self._encoded(inputs)
        )

    def fit(self, inputs: Inputs = (), labels: Sequence[Sequence[int]] = ()) -> Self:
        """The first of the `inputs` have `labels`, as numbers, and are in random order. The rest have none."""
        texts, targets = self._encoded(inputs), indicator_matrix(labels, len(self._grounding.labels))
        self.ensemble.fit(texts, targets, self._grounding.is_declared, self._grounding.is_parent, self._correction)
        self.threshold = self.ensemble.weights.threshold if self._is_multiple else None
        self._plan_fine_tuning(targets)
        self.facts, self._texts, self._targets = self._facts(texts, targets), texts, targets
        negatives = [row for row, each in enumerate(labels) if self._grounding.negative in each]
        rows = np.setdiff1d(np.arange(texts.size if len(texts.distinct) >= self._settings.min_texts else 0), negatives)
        self.scope = Scope(self.ensemble.graph, gibberish_direction(self._encoder), texts, rows, len(labels))
        return self

    def scores(self, inputs: Inputs) -> np.ndarray:
        """The logits of each input's labels."""
        return self.ensemble.logits(self._encoded(inputs))

    def _reciprocal_ranks(self) -> np.ndarray:
        """Of each labelled row's best-ranked label, when the row is left out."""
        targets = self._targets[:_ROWS_COMPARED].toarray() > 0
        logits = self.ensemble.left_out_logits(len(targets))
        return 1 / (logits >= np.where(targets, logits, -np.inf).max(1, keepdims=True)).sum(1)

    def beats(self, other: "ClassifierPrior") -> bool:
        """Whether it ranks the same labelled rows better, by more than a standard error."""
        gains = self._reciprocal_ranks() - other._reciprocal_ranks()
        return bool(gains.mean() > gains.std() / np.sqrt(len(gains)))

    def spare_scores(self) -> tuple[np.ndarray, np.ndarray]:
        """The logits and the fits of the scope's spare rows."""
        texts = self._texts.rows(self.scope.spare)
        return self.ensemble.logits(texts), self.scope.fit_of(texts)

    def fitted_logits(self, count: int) -> np.ndarray:
        """Those of the first labelled rows."""
        return self.ensemble.logits(self._texts.rows(slice(count)))

    @property
    def has_graphs_labels(self) -> bool:
        return bool(self._grounding.is_grounded.any())

    def module(self) -> ClassPrior:
        clauses = self.ensemble.graph.descriptions.clauses
        as_stored = json.loads(json.dumps(self.scope.settings))  # with lists for tuples
        settings = {**as_stored, "names_only": self._grounding.names_only, "clauses": len(clauses.rows)}
        return ClassPrior.of(self.ensemble.buffers() | self.scope.buffers(), len(self._grounding.labels), settings)

    def _plan_fine_tuning(self, targets: sparse.csr_matrix) -> None:
        """The more of the work the graph does, the less the model moves from it."""
        settings, selection, counts = self._settings, self.ensemble.selection, targets.getnnz(axis=0)
        share = self.ensemble.graph_share if selection or self._grounding.is_declared else 0
        ends = zip(settings.blend_with_graph, settings.blend_without_graph, strict=True)
        place = min(share / _MOST_OF_THE_WORK, 1)
        self.blend = Blend(*(place * with_graph + (1 - place) * without for with_graph, without in ends))
        self.wants_fine_tuning = share < 0.5 or targets.shape[0] >= settings.rows_to_fine_tune * len(counts)
        if selection is Selection.UNEVEN:
            self.wants_fine_tuning = bool(np.quantile(counts, 0.1) >= settings.rows_to_fine_tune)
        elif self._grounding.is_declared and (selection is not Selection.SAMPLE or (counts == 0).mean() > _FEW_LABELS):
            # A head would learn that the labels without rows never occur.
            trust = float((counts > 0).mean()) ** 4
            self.blend, self.wants_fine_tuning = Blend(trust * self.blend.encoder, trust * self.blend.head), False

    def _facts(self, texts: Texts, targets: sparse.csr_matrix) -> list[tuple[str, object]]:
        selection, unlabelled = self.ensemble.selection, texts.size - targets.shape[0]
        weights = [
            f"{_SCORERS_SHOWN[name]} {weight:.1f}"
            for name, weight in self.ensemble.weights.scorers.items()
            if name in _SCORERS_SHOWN and (name != "links" or self._members.nnz)
        ]
        is_fitted = selection in (Selection.SAMPLE, Selection.UNEVEN)
        facts = describe_grounding(self._grounding, self._favoured_entities(texts, targets))
        facts.append(("The prior's weights" if is_fitted else "The prior's weights, not fitted", ", ".join(weights)))
        if targets.shape[0] and self._grounding.is_declared:
            too_few = f"too few: it takes {self._settings.min_texts} distinct texts to hide each"
            facts.append(("The labelled rows are", selection.value if selection else too_few))
        return facts + ([("Unlabelled texts", f"{unlabelled:,}")] if unlabelled else [])

    def _favoured_entities(self, texts: Texts, targets: sparse.csr_matrix) -> dict[str, list[int]]:
        """For each label, the entities that its rows link more often than the other rows do."""
        rows, least, favoured = texts.rows(slice(targets.shape[0])).distinct, self._settings.min_texts, {}
        linked = texts.entities[rows, 1:]
        together, overall = (targets[rows].T @ linked).tocsr(), linked.getnnz(axis=0)
        for index, label in enumerate(self._grounding.labels[:100]):
            entities, counts = together[index].indices, together[index].data
            order = np.argsort(-(counts**2) / overall[entities], kind="stable")
            favoured[label] = [int(entities[i]) for i in order if least <= counts[i] > overall[entities[i]] / 2][:3]
        return favoured
