"""All that the rest of the package asks of a task.

A task imports what fits and what scores inside the methods that do so. Those bring scikit-learn, pandas and
datasets, which would add seconds to every `predict`.
"""

from __future__ import annotations

import logging
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from transformers import DataCollatorWithPadding

from ..data.sources import Source
from ..files.wording import counted
from ..runtime.configuration import KnowledgeBertConfig
from ..runtime.decoding import Decoder, Example, Features, Forward, Prediction
from ..runtime.dictionary_lexicon import Link
from ..runtime.modeling import ModelWithHead
from ..runtime.tokenization import KnowledgeBertTokenizer

if TYPE_CHECKING:
    from ..data.splits import Splits
    from ..files.records import Table
    from ..knowledge.encoder import Encoder
    from ..knowledge.pack import KnowledgePack
    from ..priors.base import Prior
    from ..priors.grounding import Grounding
    from ..priors.settings import FitSettings

logger = logging.getLogger(__name__)

Notes = Counter[str]  # how much was truncated, repaired or skipped. They go into the card, so they quote nothing.


def report_notes(notes: Notes, name: str) -> dict[str, int]:
    for what, count in (+notes).items():
        logger.warning("In the %s data: %s.", name, counted(count, what))
    return dict(+notes)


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


class Task(Decoder):
    """A decoder, with what it takes to read its data, train its model and score its answers."""

    name: ClassVar[str]
    model_class: ClassVar[type[ModelWithHead]]
    pipeline_call = "text"  # the arguments of the pipeline in a card's example, which has a variable `text`
    hub_task: ClassVar[str | None] = None  # what the Hub should file it under, if it does not know `name`
    limit = "Entities are found by their names, not by context: a word with two meanings always gets the same entity."
    collator_class: ClassVar[type] = DataCollatorWithPadding
    answer_key: ClassVar[str | None] = None  # the part of a prediction that official scorers read by id
    has_majority: ClassVar[bool] = False  # whether the `baseline` is worth reporting
    usual_settings: ClassVar[Mapping[str, Any]] = {}  # these say only that the data had nothing special
    names_entities: ClassVar[bool] = False  # its answers are the graph's entities, so it can learn nothing without one
    priors: ClassVar[tuple[str, ...]] = ()
    defaults: ClassVar[Mapping[str, Any]] = {}  # of the flags in which a new model of this task differs
    learns_from_vectors: ClassVar[bool] = True  # if not, the default fusion stays silent unless it is given a rate
    learns_from_unlabelled: ClassVar[bool] = False
    own_flags: ClassVar[tuple[str, ...]] = ()  # which a run of another task refuses
    cells_of_a_blank_row: ClassVar[dict[str, Any]] = {}
    main_metric = "f1"

    def __init__(self, tokenizer: KnowledgeBertTokenizer, config: KnowledgeBertConfig, **overrides: Any) -> None:
        super().__init__(tokenizer, config, **overrides)
        self.fingerprint, self._overrides = tokenizer.fingerprint, overrides

    def but(self, **overrides: Any) -> Self:
        """The same model, read in another way. The links that were found are shared."""
        other = type(self)(self.tokenizer, self.config, **self._overrides | overrides)
        other._links = self._links if other.fingerprint == self.fingerprint else {}
        return other

    @classmethod
    def defaults_for(cls, examples: Sequence[Example]) -> Mapping[str, Any]:
        """The `defaults`, and any that these labelled examples call for."""
        return cls.defaults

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

    def table_columns(self, per_mention: bool) -> list[str]:
        """Those that `predict_table` adds."""
        if per_mention:
            raise ValueError(f"A model for {self.name} finds no mentions. Remove --per_mention.")
        return ["predicted_answer"]

    def table_cells(self, example: Example, prediction: Prediction, per_mention: bool) -> list[dict[str, Any]]:
        """Their values: for one row, or for a row a mention."""
        return [{"predicted_answer": self.describe(example, prediction)}]

    def columns_to_fill(self, table: Table | None) -> list[str]:
        """Empty columns that the table needs to become a training file."""
        return []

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

    @classmethod
    def classes_of(cls, labels: Sequence[str]) -> list[str]:
        """The `Head.classes` of a head with these labels."""
        return list(labels)

    @classmethod
    def labels_in(cls, example: Example) -> list[str]:
        """The `Head.classes` that an example has, as it spells them."""
        return []

    @classmethod
    def pack_for(cls, pack: KnowledgePack, grounding: Grounding) -> KnowledgePack:
        """The pack to link with, once the user has said what the labels stand for."""
        return pack

    def fit_prior(self, grounding: Grounding, encoder: Encoder, splits: Splits, settings: FitSettings) -> Prior | None:
        """A task that has `priors` fits one here, on `train` and `unlabelled`. None if it would say nothing."""
        return None

    def extend_prior(self, model: ModelWithHead, examples: Sequence[Example], settings: FitSettings) -> Prior | None:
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
