"""All that the rest of the package asks of a task.

A task imports what teaches and what scores inside the methods that do so. Those bring scikit-learn, pandas and
datasets, which would add seconds to every `predict`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import numpy as np
from transformers import BatchEncoding, DataCollatorWithPadding

from ..batching import logits_of
from ..configuration import KnowledgeBertConfig
from ..data.examples import Example
from ..data.sources import Source
from ..lexicon import Link
from ..modeling_base import KnowledgeBertPreTrainedModel
from ..tokenization import KnowledgeBertTokenizer

if TYPE_CHECKING:
    from ..knowledge.pack import KnowledgePack
    from ..teaching.meanings import Meanings
    from ..teaching.teacher import Lesson, Teacher

Features = dict[str, Any]
Prediction = dict[str, Any]
Notes = Counter[str]  # how much was truncated, repaired or skipped. They go into the card, so they quote nothing.


class Forward(Protocol):
    model: Any  # None where an export is run

    def __call__(self, batch: BatchEncoding, output: str = "logits") -> np.ndarray:
        """Runs a model on a padded batch. Gives one of its outputs, with the batch as the first dimension."""


class Labels(NamedTuple):
    """The labels that a run has before it reads any example.

    Attributes:
        of_head: Those of the head that the model starts with.
        declared: Those that the flags name, or the examples' if they are the graph's codes. No other may occur.
    """

    of_head: Sequence[str] = ()
    declared: Sequence[str] = ()


class Head(NamedTuple):
    """What a model needs to learn some examples: label options for its config, and its `task_settings`."""

    labels: dict[str, Any]
    settings: dict[str, Any]
    classes: Sequence[str] = ()  # what a prior would be about: the labels, or the types of entity
    suits_prior: bool = False  # whether it gets one unless the flags say otherwise


class Task(ABC):
    name: ClassVar[str]
    model_class: ClassVar[type[KnowledgeBertPreTrainedModel]]
    pipeline_call: str  # the arguments of the pipeline in a card's example, which has a variable `text`
    hub_task: ClassVar[str | None] = None  # what the Hub should file it under, if it does not know `name`
    limit = "Entities are found by their names, not by context: a word with two meanings always gets the same entity."
    default_length: ClassVar[int] = 256
    examples_at_once: ClassVar[int] = 1024
    collator_class: ClassVar[type] = DataCollatorWithPadding
    answer_key: ClassVar[str | None] = None  # the part of a prediction that official scorers read by id
    has_majority: ClassVar[bool] = False  # whether the `baseline` is worth reporting
    usual_settings: ClassVar[Mapping[str, Any]] = {}  # these say only that the data had nothing special
    names_entities: ClassVar[bool] = False  # its answers are the graph's entities, so it can learn nothing without one
    priors: ClassVar[tuple[str, ...]] = ()
    defaults: ClassVar[Mapping[str, Any]] = {}  # of the flags in which a new model of this task differs
    learns_from_vectors: ClassVar[bool] = True  # if not, the default fusion stays silent unless it is given a rate
    own_flags: ClassVar[tuple[str, ...]] = ()  # which a run of another task refuses
    main_metric = "f1"

    def __init__(self, tokenizer: KnowledgeBertTokenizer, config: KnowledgeBertConfig, **overrides: Any) -> None:
        self.tokenizer, self.config = tokenizer, config
        self.settings = {**(config.task_settings or {}), **overrides}
        self.max_length = min(self.settings.get("max_seq_length", self.default_length), tokenizer.model_max_length)

    @classmethod
    @abstractmethod
    def read(cls, source: Source) -> Iterable[Example]: ...

    @classmethod
    @abstractmethod
    def configure(cls, examples: Sequence[Example], settings: Mapping[str, Any], known: Labels) -> Head: ...

    @abstractmethod
    def features(self, examples: Sequence[Example]) -> tuple[list[Features], Notes]:
        """The inputs to train on, with their labels."""

    @abstractmethod
    def predict_part(self, forward: Forward, examples: Sequence[Example], batch_size: int) -> list[Prediction]: ...

    @abstractmethod
    def metrics(self, predictions: Sequence[Prediction], examples: Sequence[Example]) -> dict[str, float]: ...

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

    def review(self, examples: Sequence[Example]) -> Notes:
        """What a reader of these examples' predictions or metrics should know."""
        return Counter()

    def check_labels(self, examples: Sequence[Example]) -> None:  # noqa: B027
        """Refuse a training example whose label the model lacks."""

    def label_counts(self, examples: Sequence[Example]) -> np.ndarray | None:
        """How many of the examples each label has, where a head learns that those without any never occur."""
        return None

    def notes_on(self, prediction: Prediction) -> Notes:
        """The part of `review` that a prediction shows, for texts that are read only once."""
        return Counter()

    def shortened(self, example: Example) -> Example:
        """Without what the model would never read of it, which need not be linked or tokenized."""
        return example

    @classmethod
    def classes_of(cls, labels: Sequence[str]) -> list[str]:
        """The `Head.classes` of a head with these labels."""
        return list(labels)

    @classmethod
    def labels_in(cls, example: Example) -> list[str]:
        """The `Head.classes` that an example has, as it spells them."""
        return []

    @classmethod
    def pack_for(cls, pack: KnowledgePack, meanings: Meanings) -> KnowledgePack:
        """The pack to link with, once the user has said what the labels stand for."""
        return pack

    def lesson(
        self,
        model: KnowledgeBertPreTrainedModel,
        teacher: Teacher,
        examples: Sequence[Example],
        unlabelled: Sequence[Example],
    ) -> Lesson | None:
        """A task that has `priors` fits one here. None if there is nothing to teach."""
        return None

    def further_lesson(self, model: KnowledgeBertPreTrainedModel, examples: Sequence[Example]) -> Lesson | None:
        """What more examples add to the prior of a trained checkpoint. None leaves it as it is."""
        return None

    def evidence(self, forward: Forward, example: Example, prediction: Prediction) -> dict[str, Any]:
        """What an explanation has to say beside the linked entities."""
        return {}

    @property
    def further_outputs(self) -> tuple[str, ...]:
        """Those of the model that it gives only when asked, with `output_NAME=True`."""
        return ()

    @property
    def columns(self) -> tuple[str, ...]:
        """Those of a row to predict on."""
        return ("text",)

    def shown_links(self, example: Example, prediction: Prediction, index: int) -> list[Link]:
        """What to highlight in the example's text with this index."""
        return self.links([example], index)[0] if index in self.texts_with_knowledge(example) else []

    def sample_inputs(self) -> list[Features]:
        """Two of different lengths, to trace the model with."""
        return [dict(self.tokenizer(text)) for text in ("one two three four", "one")]

    def card_facts(self) -> list[tuple[str, object]]:
        return []

    def explains(self, link: Link, index: int, prediction: Prediction) -> bool:
        """Whether an explanation covers this link, which is in the text with this index."""
        return True

    def texts_with_knowledge(self, example: Example) -> list[int]:
        """Every text after the first goes into the second place of an input."""
        return [index for index in range(len(example.texts)) if self.tokenizer.layout_options.applies_to(min(index, 1))]

    def links(self, examples: Sequence[Example], index: int = 0) -> list[list[Link]]:
        """The links in each example's text with this index."""
        # Many questions share an article.
        distinct = list(dict.fromkeys(each.texts[index] for each in examples if each.mentions_in(index) is None))
        found = dict(zip(distinct, self.tokenizer.links_in(distinct), strict=True))

        def links_of(example: Example) -> list[Link]:
            text, given = example.texts[index], example.mentions_in(index)
            try:
                return found[text] if given is None else self.tokenizer.links_in([text], [given])[0]
            except ValueError as error:
                raise ValueError(f"{example.place}: {error}") from None

        return list(map(links_of, examples))

    def parts(self, examples: Sequence[Example]) -> Iterator[Sequence[Example]]:
        """Only a part of the examples is ever held as tokens or logits."""
        size = self.examples_at_once
        return (examples[start : start + size] for start in range(0, len(examples), size))

    def predict(self, forward: Forward, examples: Sequence[Example], batch_size: int = 32) -> Iterator[Prediction]:
        """Predictions in order."""
        for part in self.parts(examples):
            for example, prediction in zip(part, self.predict_part(forward, part, batch_size), strict=True):
                yield {"id": example.id, **prediction}

    def logits(self, forward: Forward, features: Sequence[Features], batch_size: int) -> list[np.ndarray]:
        return logits_of(forward, self.tokenizer, features, batch_size)
