"""One label, several labels or a number for a text or a pair."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from ..configuration import KnowledgeBertConfig
from ..data.examples import Example
from ..data.sources import Source
from ..data.texts import read_texts
from ..layout import Layout, Segment
from ..modeling import KnowledgeBertForSequenceClassification
from ..tokenization import KnowledgeBertTokenizer
from .base import Features, Forward, Head, Notes, Prediction, Task
from .labels import as_number, count_unknown, distinct_labels, keep_order, label_facts
from .metrics import Classes, Numbers, Sets

logger = logging.getLogger(__name__)

SINGLE, MULTIPLE, REGRESSION = "single_label_classification", "multi_label_classification", "regression"


def _listed(label: Any) -> list[str]:
    return label if isinstance(label, list) else [label]


class TextClassification(Task):
    name = "text-classification"
    model_class = KnowledgeBertForSequenceClassification
    answer_key = "label"
    has_majority = True
    usual_settings = {"problem_type": SINGLE}

    def __init__(self, tokenizer: KnowledgeBertTokenizer, config: KnowledgeBertConfig, **overrides: Any) -> None:
        super().__init__(tokenizer, config, **overrides)
        self.kind = config.problem_type or (REGRESSION if config.num_labels == 1 else SINGLE)
        self.main_metric = {SINGLE: "accuracy", MULTIPLE: "f1", REGRESSION: "mse"}[self.kind]
        self.labels = [config.id2label[index] for index in range(config.num_labels)]
        self._spellings = {label.casefold(): label for label in self.labels}
        pair = '{"text": "What is this about?", "text_pair": text}'
        self.pipeline_call = pair if self.settings.get("has_pairs") else "text"

    @classmethod
    def read(cls, source: Source) -> list[Example]:
        return read_texts(source)

    @classmethod
    def configure(cls, examples: Sequence[Example], settings: Mapping[str, Any], known_labels: list[str]) -> Head:
        labels = [example.label for example in examples]
        numbers = [number for number in map(as_number, labels) if number is not None]
        fractions = 2 * len(numbers) > len(labels) and any(number % 1 for number in numbers)
        evident = MULTIPLE if any(isinstance(label, list) for label in labels) else REGRESSION if fractions else SINGLE
        kind = settings.get("problem_type", evident)
        settings = {**settings, "problem_type": kind, "has_pairs": len(examples[0].texts) > 1}
        if kind == REGRESSION:
            return Head({"num_labels": 1, "problem_type": kind}, settings)
        uses = [name for label in labels for name in _listed(label)]
        names = sorted(
            distinct_labels(uses), key=lambda name: (as_number(name) is None, as_number(name) or 0, name.casefold())
        )
        counts = Counter(map(str.casefold, uses))
        for example in [each for each in examples if counts[str(each.label).casefold()] == 1][:5]:
            logger.warning("%s is the only example of the label %r. Is it mistyped?", example.place, example.label)
        id2label = keep_order(names, known_labels)
        if len(id2label) < 2:
            raise ValueError(f"Every training example has the label {names}. Give examples of at least two classes.")
        return Head({"id2label": id2label, "problem_type": kind}, settings)

    def card_facts(self) -> list[tuple[str, object]]:
        return [] if self.kind == REGRESSION else label_facts(self.labels)

    def _wanted(self, example: Example) -> Any:
        if self.kind == REGRESSION:
            if (number := as_number(example.label)) is None:
                raise ValueError(f"{example.place}: the label {example.label!r} is not a number such as 0.5. Mend it.")
            return number
        names = [self._spellings.get(name.casefold(), name) for name in _listed(example.label)]
        if self.kind == SINGLE and len(names) != 1:
            raise ValueError(f"{example.place} has {len(names)} labels. Give one, or use --problem_type {MULTIPLE}.")
        return names if self.kind == MULTIPLE else names[0]

    def _segments(self, layout: Layout, examples: Sequence[Example]) -> list[tuple[Segment, ...]]:
        has_pairs = len(examples[0].texts) > 1
        if self.settings.get("has_pairs", has_pairs) != has_pairs:
            raise ValueError(
                f"The model was trained on {'single texts' if has_pairs else 'pairs'}, and {examples[0].place} is not "
                "one. Give the same columns as in training (--text_column, --text_pair_column)."
            )
        linked = self.texts_with_knowledge(examples[0])
        columns = [
            layout.segments(
                [example.texts[index] for example in examples],
                self.links(examples, index) if index in linked else [[]] * len(examples),
                index,
            )
            for index in range(len(examples[0].texts))
        ]
        return list(zip(*columns, strict=True))

    def inputs(self, examples: Sequence[Example]) -> list[Features]:
        layout, from_end = Layout(self.tokenizer), self.tokenizer.truncation_side == "left"
        return [
            self.tokenizer.model_inputs(next(layout.truncate(segments, "longest_first", self.max_length, 0, from_end)))
            for segments in self._segments(layout, examples)
        ]

    def review(self, examples: Sequence[Example]) -> Notes:
        layout = Layout(self.tokenizer)
        inputs = (segments for part in self.parts(examples) for segments in self._segments(layout, part))
        truncated = sum(sum(map(len, each)) + layout.special_count(len(each)) > self.max_length for each in inputs)
        notes = Counter({f"examples truncated to {self.max_length} tokens": truncated})
        if self.kind == REGRESSION or examples[0].label is None:
            return notes
        return notes + count_unknown((name for each in examples for name in _listed(self._wanted(each))), self.labels)

    def features(self, examples: Sequence[Example]) -> tuple[list[Features], Notes]:
        features = self.inputs(examples)
        for inputs, wanted in zip(features, map(self._wanted, examples), strict=True):
            if self.kind == MULTIPLE:
                inputs["labels"] = [float(label in wanted) for label in self.labels]
            else:
                inputs["labels"] = wanted if self.kind == REGRESSION else self.labels.index(wanted)
        return features, self.review(examples)

    def predict_part(self, forward: Forward, examples: Sequence[Example], batch_size: int) -> list[Prediction]:
        return [self._decode(logits) for logits in self.logits(forward, self.inputs(examples), batch_size)]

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
