"""Fit a linker's weights and its confidence on labelled texts that it reads as new ones."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from ..priors.calibration import Answer, fit_calibration
from ..priors.linker import LinkerPrior
from ..priors.linker_weights import Choice, fit_weights, records, yes_or_no
from ..runtime.decoding import Example
from ..runtime.linker import EntityLinker
from ..runtime.linker_candidates import RANKING_FEATURES
from ..runtime.linker_mentions import Found, agreeing
from ..runtime.linker_settings import Weights, weigh
from ..runtime.modeling import ModelWithHead
from ..tasks.entity_linking import EntityLinking
from .arguments import RunArguments

logger = logging.getLogger(__name__)

_FEWEST_FOLDS = 5
_MENTIONS_A_FOLD = 600
_FOLDS_READ = 5


class ReadText(NamedTuple):
    """A labelled text's spans as the linker saw them, and the entities of those that are mentions."""

    spans: list[Found]
    wanted: dict[tuple[int, int], list[int]]

    def weighed(self, spans: Sequence[Found]) -> Iterator[tuple[Found, float]]:
        """A text's repeats of a phrase are right or wrong together, so they count as one."""
        repeats = Counter(each.span.phrase for each in spans)
        return ((each, 1 / repeats[each.span.phrase]) for each in spans)

    def are_right(self, found: Found) -> np.ndarray:
        return np.isin(found.candidates["entity"], self.wanted.get(found.span[:2], ()))

    def rankings(self) -> Iterator[Choice]:
        choices = (Choice(each.candidates, self.are_right(each), weight) for each, weight in self.weighed(self.spans))
        return (each for each in choices if each.are_right.any())

    def findings(self) -> Iterator[Choice]:
        if self.spans:
            rows = records([each.features for each in self.spans])
            agreeing(self.spans, structured_to_unstructured(rows))  # a view
            for row, (each, weight) in zip(rows, self.weighed(self.spans), strict=True):
                yield yes_or_no(row, bool(self.are_right(each).any()), weight)

    def answers(self, spans: Sequence[Found]) -> list[Answer]:
        return [
            Answer(np.array([each.odds_of_best]), self.are_right(each)[:1], weight)
            for each, weight in self.weighed(spans)
        ]


def read_texts(
    linker: EntityLinker, task: EntityLinking, examples: Sequence[Example], proposes: bool = True
) -> tuple[list[ReadText], list[ReadText]]:
    """The labelled spans of the texts, and the spans that the linker proposes itself."""
    places = {row: place for place, row in enumerate(linker.index.entity_rows.tolist())}
    texts = [each.text for each in examples]
    wanted = [
        {span: [places[row] for row in rows if row in places] for span, rows in task.rows_of(each).items()}
        for each in examples
    ]
    given = linker.name(texts, list(map(list, wanted)))
    proposed = linker.propose(texts, task.settings) if proposes else []
    return list(map(ReadText, given, wanted)), list(map(ReadText, proposed, wanted))


class LinkCalibrator:
    """The texts are cut into folds. Each is read without the names that it gave, and a tagger never sees the first."""

    def __init__(
        self,
        task: EntityLinking,
        prior: LinkerPrior,
        examples: Sequence[Example],
        fine_tunes: bool,
        arguments: RunArguments,
    ) -> None:
        self._task, self._prior, self._stiffness = task, prior, arguments.fit_settings.linker_stiffness
        distinct = list({each.text: each for each in examples}.values())
        count = max(sum(len(each.label) for each in distinct) // _MENTIONS_A_FOLD, _FEWEST_FOLDS)
        self._folds = [distinct[count - 1 - fold :: count] for fold in range(_FOLDS_READ)]
        self._hindrance = None
        if not examples:
            self._hindrance = "there are no labelled mentions to check the confidence on"
        elif prior.had_mentions:
            self._hindrance = "the checkpoint may have learnt these texts before. Train from its backbone instead"
        elif fine_tunes and not arguments.model.calibrate:
            self._hindrance = "the run had --calibrate false"
        elif fine_tunes:
            task.held_out = {each.text for each in self._folds[0]}

    def _read(self, model: ModelWithHead) -> tuple[list[list[ReadText]], list[list[ReadText]]]:
        """The labelled spans and the proposed ones, each in folds."""
        task, given, proposed = self._task, list[list[ReadText]](), list[ReadText]()
        for fold, examples in enumerate(self._folds):
            hidden = self._prior.names_from(each.text for each in examples)
            linker = EntityLinker(model, task.tokenizer, task.find_links, hidden)
            of_given, of_proposed = read_texts(linker, task, examples, fold == 0 or not model.config.has_tagger)
            given.append(of_given)
            proposed += of_proposed
        return given, [proposed[fold::_FOLDS_READ] for fold in range(_FOLDS_READ)]

    def finish(self, model: ModelWithHead, *_: Any) -> dict[str, Any]:
        """Stores the weights and the calibration. Returns what was found, for the run's report."""
        task, settings, target = self._task, self._task.settings, self._task.settings["target_accuracy"]
        of_found, of_given = self._fit(model.eval()) if not self._hindrance else ([], [])
        for name, answers in ("calibration", of_found), ("calibration_of_given", of_given):
            settings[name] = fit_calibration(answers, [], target) if answers else None
        decider = task.decider(are_given=False)
        accepted = [decider.confidence(each.odds) >= decider.cutoff for each in of_found]
        return {
            "target_accuracy": target,
            "accepted_share": float(np.mean(accepted)) if accepted else 0.0,
            "held_out_rows": round(sum(each.weight for each in of_found)),
            "method": "left out",
            "hindrance": self._hindrance,
            "measure": "precision",
            "unit": "mention",
        }

    def _fit(self, model: ModelWithHead) -> tuple[list[Answer], list[Answer]]:
        """Fits the weights. Each answer that it returns comes from weights that were fitted without its text."""
        logger.info("Fitting the linker's weights on the labelled mentions.")
        given, proposed = self._read(model)
        linker, settings = EntityLinker(model, self._task.tokenizer, self._task.find_links), self._task.settings
        features = next((list(text.spans[0].features) for fold in proposed for text in fold if text.spans), [])
        features = [name for name in features if name != "tagger" or model.config.has_tagger]
        rankings = [[each for text in fold for each in text.rankings()] for fold in given]
        findings = [[each for text in fold for each in text.findings()] for fold in proposed]

        def fitted(folds: Sequence[int]) -> tuple[Weights, Weights]:
            ranked, spans = ([each for fold in folds for each in choices[fold]] for choices in (rankings, findings))
            return (
                fit_weights(ranked, linker.settings.ranking, RANKING_FEATURES, self._stiffness),
                fit_weights(spans, linker.finding, features, self._stiffness),
            )

        of_found, of_given, folds = list[Answer](), list[Answer](), range(_FOLDS_READ)
        for fold in folds:
            ranking, finding = fitted([each for each in folds if each != fold])
            for text in given[fold]:
                of_given += text.answers(_ranked(text.spans, ranking))
            for text in proposed[fold]:
                of_found += text.answers(linker.select(_ranked(text.spans, ranking), finding, settings))
        ranking, finding = fitted(folds)
        model.prior.change_settings(ranking=ranking, finding=finding)
        return of_found, of_given


def _ranked(spans: list[Found], weights: Weights) -> list[Found]:
    for each in spans:
        candidates = each.candidates.copy()
        candidates["logit"] = weigh(candidates, weights)
        each.candidates = candidates[np.argsort(-candidates["logit"], kind="stable")]
    return spans
