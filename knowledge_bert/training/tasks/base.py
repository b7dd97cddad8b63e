"""What a task must do: read examples, turn them into features, and predict and score."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from transformers import DataCollatorWithPadding

from ...linking import Link
from ..examples import Example, Source

Features = dict[str, Any]
Prediction = dict[str, Any]
# Runs a model on a padded batch. Gives its logits, with the batch as the first dimension.
Forward = Callable[[Any], np.ndarray]


class Task(ABC):
    """`notes` counts what was truncated, repaired or skipped."""

    name: ClassVar[str]
    model_class: ClassVar[Any]
    default_length: ClassVar[int] = 256
    examples_at_once: ClassVar[int] = 1024
    collator_class: ClassVar[Any] = DataCollatorWithPadding
    points = 100  # what turns the main metric into the points that reports show

    def __init__(self, tokenizer: Any, config: Any) -> None:
        self.tokenizer, self.config = tokenizer, config
        self.settings = config.task_settings or {}
        self.max_length = min(self.settings.get("max_seq_length", self.default_length), tokenizer.model_max_length)
        self.notes: Counter[str] = Counter()

    @classmethod
    @abstractmethod
    def read(cls, source: Source) -> list[Example]: ...

    @classmethod
    @abstractmethod
    def configure(
        cls, examples: Sequence[Example], settings: dict[str, Any], known_labels: list[str]
    ) -> dict[str, Any]:
        """The label settings for a model that learns `examples`. May add to `settings`."""

    @abstractmethod
    def features(self, examples: Sequence[Example]) -> list[Features]: ...

    @abstractmethod
    def _predict(self, forward: Forward, examples: Sequence[Example], batch_size: int) -> list[Prediction]: ...

    @abstractmethod
    def metrics(self, predictions: Sequence[Prediction], examples: Sequence[Example]) -> dict[str, float]: ...

    @property
    def main_metric(self) -> str:
        return "f1"

    @abstractmethod
    def item_score(self, prediction: Prediction, example: Example) -> tuple[float, float]:
        """A numerator and a denominator, whose sums over examples give the main metric in points."""

    @abstractmethod
    def baseline(self, training: Sequence[Example]) -> Prediction:
        """What can be predicted without reading: the majority label, or nothing."""

    @abstractmethod
    def describe(self, example: Example, prediction: Prediction | None = None) -> str:
        """A prediction or, without one, the example's label, in a few words."""

    @abstractmethod
    def change(self, prediction: Prediction, without: Prediction) -> dict[str, Any]:
        """How a prediction differs from the one made without some knowledge."""

    def explains(self, link: Link, sequence: int, prediction: Prediction) -> bool:
        return True

    def links(self, examples: Sequence[Example], sequence: int = 0) -> list[list[Link]]:
        """The links in each example's first or second text."""
        texts = [(example.text, example.text_pair or "")[sequence] for example in examples]
        given = [(example.mentions, example.pair_mentions)[sequence] for example in examples]
        for example, text, mentions in zip(examples, texts, given, strict=True):
            try:
                if mentions:
                    self.tokenizer._links([text], [mentions])
            except ValueError as error:
                raise ValueError(f"{example.place}: {error}") from None
        # Many questions share an article.
        distinct = list(dict.fromkeys(text for text, mentions in zip(texts, given, strict=True) if mentions is None))
        found = dict(zip(distinct, self.tokenizer._links(distinct), strict=True))
        return [
            found[t] if m is None else self.tokenizer._links([t], [m])[0] for t, m in zip(texts, given, strict=True)
        ]

    def predict(self, forward: Forward, examples: Sequence[Example], batch_size: int = 32) -> Iterator[Prediction]:
        """Predictions in order. Only a part of the examples is ever held as tokens or logits."""
        for start in range(0, len(examples), self.examples_at_once):
            part = examples[start : start + self.examples_at_once]
            for example, prediction in zip(part, self._predict(forward, part, batch_size), strict=True):
                yield {"id": example.id, **prediction}

    def _logits(self, forward: Forward, features: Sequence[Features], batch_size: int) -> list[np.ndarray]:
        """Each input's logits, without padding. Inputs of like length run together."""
        logits: list[Any] = [None] * len(features)
        order = sorted(range(len(features)), key=lambda index: len(features[index]["input_ids"]))
        for start in range(0, len(order), batch_size):
            indices = order[start : start + batch_size]
            batch = self.tokenizer.pad([features[i] for i in indices], padding_side="right", return_tensors="pt")
            for index, row in zip(indices, forward(batch), strict=True):
                logits[index] = row[: len(features[index]["input_ids"])] if row.ndim > 1 else row
        return logits


def keep_order(labels: list[str], known_labels: list[str]) -> dict[int, str]:
    """Number the labels. A head that already knows all of them goes on meaning what it meant."""
    known = {label.casefold() for label in known_labels}
    return dict(enumerate(known_labels if {label.casefold() for label in labels} <= known else labels))
