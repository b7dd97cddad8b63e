"""From texts to answers. One decoder for each task serves `predict`, the demo, an export and the pipeline."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar, Protocol

import numpy as np
import torch
from torch import Tensor
from transformers import BatchEncoding

from .batching import for_varying_lengths, logits_of
from .dictionary_lexicon import Link

Features = dict[str, Any]
Prediction = dict[str, Any]

_LEAST = {"max_seq_length": 1, "doc_stride": 0, "max_windows": 0, "max_answer_length": 1, "top_k": 0}


@dataclass(frozen=True)
class Example:
    """
    Attributes:
        place: Where it stands, for messages: "train.csv, line 7".
        texts: As many as the task has: a text, a pair, a question and its choices.
        label: Of the task's own kind. None where there is none.
        group: Shared by examples that are not independent of each other.
        mentions: For each text, the caller's mentions, or None to use the dictionary. It may be shorter than `texts`.
        spans: The parts of its first text that it is about, where the task has such.
    """

    id: str
    place: str
    texts: tuple[str, ...]
    label: Any = None
    group: str = ""
    mentions: tuple[list[Any] | None, ...] = ()
    spans: tuple[tuple[int, int], ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "group", self.group or self.place)

    @property
    def text(self) -> str:
        return self.texts[0]

    def mentions_in(self, index: int) -> list[Any] | None:
        return self.mentions[index] if index < len(self.mentions) else None


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Say in an error which row it is about."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


class Forward(Protocol):
    model: Any  # None where an export is run

    def __call__(self, batch: BatchEncoding, outputs: tuple[str, ...] = ("logits",)) -> Tensor:
        """Some outputs for a padded batch, `joined`. They stay on the model's device, which is not waited for."""


def joined(found: Mapping[str, Tensor], outputs: tuple[str, ...]) -> Tensor:
    """Outputs stand side by side. Several kinds of one, such as a span's start and end logits, are a last dimension."""
    kinds = [[value.float() for name, value in found.items() if name.endswith(output)] for output in outputs]
    return torch.cat([each[0] if len(each) == 1 else torch.stack(each, -1) for each in kinds], -1)


@dataclass
class TorchForward:
    model: Any

    @torch.inference_mode()
    @for_varying_lengths()
    def __call__(self, batch: BatchEncoding, outputs: tuple[str, ...] = ("logits",)) -> Tensor:
        asked = {f"output_{name}": True for name in outputs if name != "logits"}
        return joined(self.model.eval()(**batch.to(self.model.device), **asked), outputs)


class Decoder(ABC):
    """`overrides` take the place of the checkpoint's `task_settings`."""

    # A checkpoint stores these. Those of formats 1 and 2 do not, and so the values here must never change.
    default_settings: ClassVar[Mapping[str, Any]] = {"max_seq_length": 256}
    examples_at_once: ClassVar[int] = 1024

    def __init__(self, tokenizer: Any, config: Any, **overrides: Any) -> None:
        self.tokenizer, self.config = tokenizer, config
        self.settings = {**self.default_settings, **(config.task_settings or {}), **overrides}
        for name, least in _LEAST.items():
            if (value := self.settings.get(name)) is not None and (
                not isinstance(value, Integral) or int(value) < least
            ):
                raise ValueError(f"{name} is {value!r}. Give a whole number, {least} or more.")
        self.max_length = min(self.settings["max_seq_length"], tokenizer.model_max_length)
        self._links: dict[str, list[Link]] = {}

    @abstractmethod
    def predict_part(self, forward: Forward, examples: Sequence[Example], batch_size: int) -> list[Prediction]: ...

    def predict(self, forward: Forward, examples: Sequence[Example], batch_size: int = 32) -> Iterator[Prediction]:
        """Predictions in order."""
        for part in self.parts(examples):
            for example, prediction in zip(part, self.predict_part(forward, part, batch_size), strict=True):
                yield {"id": example.id, **prediction}

    def parts(self, examples: Sequence[Example]) -> Iterator[Sequence[Example]]:
        """Only a part of the examples is ever held as tokens or logits."""
        size = self.examples_at_once
        return (examples[start : start + size] for start in range(0, len(examples), size))

    def logits(self, forward: Forward, features: Sequence[Features], batch_size: int) -> list[np.ndarray]:
        return logits_of(forward, self.tokenizer, [features], batch_size)

    def shortened(self, example: Example) -> Example:
        """Without what the model would never read of it, which need not be linked or tokenized."""
        return example

    def texts_with_knowledge(self, example: Example) -> list[int]:
        """Every text after the first goes into the second place of an input."""
        return [index for index in range(len(example.texts)) if self.tokenizer.layout_options.applies_to(min(index, 1))]

    def find_links(self, texts: Sequence[str]) -> list[list[Link]]:
        """The dictionary's links. It reads each text once, until `forget`."""
        new = [text for text in dict.fromkeys(texts) if text not in self._links]
        self._links.update(zip(new, self.tokenizer.links_in(new), strict=True))
        return [self._links[text] for text in texts]

    def forget(self) -> None:
        self._links.clear()

    def links(self, examples: Sequence[Example], index: int = 0) -> list[list[Link]]:
        """The links in each example's text with this index: its own mentions, or else the dictionary's."""
        found = iter(self.find_links([each.texts[index] for each in examples if each.mentions_in(index) is None]))

        def given(example: Example) -> list[Link]:
            with naming(example.place):
                return self.tokenizer.links_in([example.texts[index]], [example.mentions_in(index)])[0]

        return [next(found) if each.mentions_in(index) is None else given(each) for each in examples]
