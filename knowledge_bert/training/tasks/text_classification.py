"""One label, several labels or a number for a text or a pair."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from ...layout import Layout
from ...modeling import KnowledgeBertForSequenceClassification
from ..examples import Example, Source
from ..metrics import Classes, Numbers, Sets
from .base import Features, Forward, Prediction, Task, keep_order
from .text_data import read_texts

logger = logging.getLogger(__name__)

SINGLE, MULTIPLE, REGRESSION = "single_label_classification", "multi_label_classification", "regression"


def _number(label: Any) -> float | None:
    try:
        return value if math.isfinite(value := float(label)) else None
    except (TypeError, ValueError):
        return None


def _listed(label: Any) -> list[str]:
    return label if isinstance(label, list) else [label]


class TextClassification(Task):
    name = "text-classification"
    model_class = KnowledgeBertForSequenceClassification

    def __init__(self, tokenizer: Any, config: Any) -> None:
        super().__init__(tokenizer, config)
        self.kind = config.problem_type or (REGRESSION if config.num_labels == 1 else SINGLE)
        self.labels = [config.id2label[index] for index in range(config.num_labels)]
        self._spellings = {label.casefold(): label for label in self.labels}
        self._reported_labels: set[str] = set()
        self.points = 1 if self.kind == REGRESSION else 100

    @classmethod
    def read(cls, source: Source) -> list[Example]:
        return read_texts(source)

    @classmethod
    def configure(
        cls, examples: Sequence[Example], settings: dict[str, Any], known_labels: list[str]
    ) -> dict[str, Any]:
        labels = [example.label for example in examples]
        numbers = [number for number in map(_number, labels) if number is not None]
        fractions = 2 * len(numbers) > len(labels) and any(number % 1 for number in numbers)
        kind = settings.setdefault(
            "problem_type",
            MULTIPLE if any(isinstance(label, list) for label in labels) else REGRESSION if fractions else SINGLE,
        )
        settings["has_pairs"] = examples[0].text_pair is not None
        if kind == REGRESSION:
            return {"num_labels": 1, "problem_type": kind}
        # "Yes" and "yes" are one label, spelled as it most often is.
        counts = Counter(name for label in labels for name in _listed(label))
        spellings = {name.casefold(): name for name in sorted(counts, key=lambda name: (counts[name], name))}
        names = sorted(
            spellings.values(), key=lambda name: (_number(name) is None, _number(name) or 0, name.casefold())
        )
        if merged := sorted(counts.keys() - spellings.values()):
            logger.warning("Labels that differ only in case are one label: %s were respelled.", merged[:5])
        uses = Counter(name.casefold() for name in counts.elements())
        for example in [each for each in examples if uses[str(each.label).casefold()] == 1][:5]:
            logger.warning("%s is the only example of the label %r. Is it mistyped?", example.place, example.label)
        id2label = keep_order(names, known_labels)
        if len(id2label) < 2:
            raise ValueError(f"Every training example has the label {names}. Give examples of at least two classes.")
        return {"id2label": id2label, "problem_type": kind}

    @property
    def main_metric(self) -> str:
        return {SINGLE: "accuracy", MULTIPLE: "f1", REGRESSION: "mse"}[self.kind]

    def _wanted(self, example: Example) -> Any:
        if self.kind == REGRESSION:
            if (number := _number(example.label)) is None:
                raise ValueError(f"{example.place}: the label {example.label!r} is not a number such as 0.5. Mend it.")
            return number
        names = [self._spellings.get(name.casefold(), name) for name in _listed(example.label)]
        if self.kind == SINGLE and len(names) != 1:
            raise ValueError(f"{example.place} has {len(names)} labels. Give one, or use --problem_type {MULTIPLE}.")
        return names if self.kind == MULTIPLE else names[0]

    def _inputs(self, examples: Sequence[Example]) -> list[Features]:
        has_pairs = examples[0].text_pair is not None
        if self.settings.get("has_pairs", has_pairs) != has_pairs:
            raise ValueError(
                f"The model was trained on {'single texts' if has_pairs else 'pairs'}, and {examples[0].place} is not "
                "one. Give the same columns as in training (--text_column, --text_pair_column)."
            )
        layout, options = Layout(self.tokenizer), self.tokenizer.layout_options
        columns = [
            layout.segments(
                [example.texts[sequence] for example in examples],
                self.links(examples, sequence) if options.applies_to(sequence) else [[]] * len(examples),
                sequence,
            )
            for sequence in range(1 + has_pairs)
        ]
        inputs, from_end = [], self.tokenizer.truncation_side == "left"
        for segments in zip(*columns, strict=True):
            too_long = sum(map(len, segments)) + layout.special_count(len(segments)) > self.max_length
            self.notes[f"examples truncated to {self.max_length} tokens"] += too_long
            inputs.append(
                self.tokenizer._features(next(layout.truncate(segments, "longest_first", self.max_length, 0, from_end)))
            )
        return inputs

    def features(self, examples: Sequence[Example]) -> list[Features]:
        features = self._inputs(examples)
        for inputs, wanted in zip(features, map(self._wanted, examples), strict=True):
            if self.kind == MULTIPLE:
                inputs["labels"] = [float(label in wanted) for label in self.labels]
            else:
                inputs["labels"] = wanted if self.kind == REGRESSION else self.labels.index(wanted)
        return features

    def _predict(self, forward: Forward, examples: Sequence[Example], batch_size: int) -> list[Prediction]:
        return [self._decode(logits) for logits in self._logits(forward, self._inputs(examples), batch_size)]

    def _decode(self, logits: np.ndarray) -> Prediction:
        if self.kind == REGRESSION:
            return {"label": float(logits[0])}
        scores = dict(zip(self.labels, (softmax if self.kind == SINGLE else expit)(logits).tolist(), strict=True))
        if self.kind == MULTIPLE:
            return {"label": [label for label, score in scores.items() if score > 0.5], "scores": scores}
        best = max(scores, key=scores.__getitem__)
        return {"label": best, "score": scores[best], "scores": scores}

    def metrics(self, predictions: Sequence[Prediction], examples: Sequence[Example]) -> dict[str, float]:
        wanted = [self._wanted(example) for example in examples]
        if self.kind != REGRESSION:
            unknown = [name for label in wanted for name in _listed(label) if name not in self.labels]
            # Notes go into the card, so they quote nothing: a stray label may be someone's text.
            self.notes["labels that the model does not have"] += len(unknown)
            if new := sorted(set(unknown) - self._reported_labels):
                logger.warning("The data has labels that the model does not have, such as %s.", new[:5])
                self._reported_labels.update(new)
        metric = {SINGLE: Classes, MULTIPLE: Sets, REGRESSION: Numbers}[self.kind]()
        return metric.compute(predictions=[prediction["label"] for prediction in predictions], references=wanted)

    def item_score(self, prediction: Prediction, example: Example) -> tuple[float, float]:
        found, wanted = prediction["label"], self._wanted(example)
        if self.kind == MULTIPLE:
            return 200 * len(set(found) & set(wanted)), len(found) + len(set(wanted))
        return (found - wanted) ** 2 if self.kind == REGRESSION else 100 * (found == wanted), 1

    def baseline(self, training: Sequence[Example]) -> Prediction:
        wanted = [self._wanted(example) for example in training]
        if self.kind == REGRESSION:
            return {"label": float(np.mean(wanted))}
        commonest = [name for name, _ in Counter(name for label in wanted for name in _listed(label)).most_common(1)]
        return {"label": commonest if self.kind == MULTIPLE else commonest[0]}

    def describe(self, example: Example, prediction: Prediction | None = None) -> str:
        label = self._wanted(example) if prediction is None else prediction["label"]
        return f"{label:.3g}" if self.kind == REGRESSION else ", ".join(_listed(label))

    def change(self, prediction: Prediction, without: Prediction) -> dict[str, Any]:
        if self.kind == REGRESSION:
            return {"label": without["label"], "change": without["label"] - prediction["label"]}
        changes = {label: without["scores"][label] - prediction["scores"][label] for label in self.labels}
        return {"label": without["label"], "change": changes if self.kind == MULTIPLE else changes[prediction["label"]]}
