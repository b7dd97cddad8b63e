"""One label, several labels or a number for a text or a pair."""

from __future__ import annotations

import logging
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..data.sources import Source
from ..data.texts import as_whole_number, read_texts
from ..runtime.configuration import KnowledgeBertConfig
from ..runtime.decoding import Example, Features, Forward, Prediction
from ..runtime.modeling import ModelWithHead
from ..runtime.modeling_classification import KnowledgeBertForSequenceClassification
from ..runtime.pipeline_classification import MULTIPLE, REGRESSION, SINGLE, ClassDecoder
from ..runtime.tokenization import KnowledgeBertTokenizer
from .base import Head, Labels, Notes, Task
from .labels import as_number, count_unknown, distinct_labels, in_order, keep_order, label_facts, unknown_label
from .ranking import Ranks, r_precision_at_five, ranking_metrics

if TYPE_CHECKING:
    from ..data.splits import Splits
    from ..knowledge.encoder import Encoder
    from ..priors.base import Prior
    from ..priors.grounding import Grounding
    from ..priors.settings import FitSettings

logger = logging.getLogger(__name__)

_MAX_UNLABELLED = 10_000


def _listed(label: Any) -> list[str]:
    return label if isinstance(label, list) else [label]


def _evident_kind(examples: Sequence[Example], has_classes: bool) -> str:
    labels = [example.label for example in examples]
    numbers = [number for number in map(as_number, labels) if number is not None]
    with_commas = [each for each in examples if re.fullmatch(r"-?\d+,\d+", str(each.label))]
    if any(isinstance(label, list) for label in labels):
        kind, reason = MULTIPLE, "lists, so a text may have several"
    elif has_classes:
        return SINGLE
    elif with_commas and 2 * (len(with_commas) + len(numbers)) > len(labels):
        raise ValueError(
            f"{with_commas[0].place} has the label {with_commas[0].label!r}. If that comma is a decimal point, add "
            f"--problem_type {REGRESSION}; if the labels are classes, --problem_type {SINGLE}."
        )
    elif 2 * len(numbers) > len(labels) and any(number % 1 for number in numbers):
        kind, reason = REGRESSION, "numbers with fractions, so they are predicted by regression"
    else:
        kind, reason = SINGLE, "classes, one for each text"
    # Classes are the usual case, unless they look like something else.
    is_plain = kind == SINGLE and not any("|" in label for label in labels) and len(set(numbers)) < 10
    said = "The labels are taken for %s. --problem_type says otherwise: %s."
    others = " or ".join(each for each in (SINGLE, MULTIPLE, REGRESSION) if each != kind)
    logger.log(logging.INFO if is_plain else logging.WARNING, said, reason, others)
    return kind


class TextClassification(ClassDecoder, Task):
    name = "text-classification"
    model_class: ClassVar[type[ModelWithHead]] = KnowledgeBertForSequenceClassification
    answer_key = "label"
    has_majority = learns_from_unlabelled = True
    priors: ClassVar[tuple[str, ...]] = ("graph", "names")
    usual_settings = {"problem_type": SINGLE}

    def __init__(self, tokenizer: KnowledgeBertTokenizer, config: KnowledgeBertConfig, **overrides: Any) -> None:
        super().__init__(tokenizer, config, **overrides)
        self._numbers = {label: index for index, label in enumerate(self.labels)}
        uses = Counter(map(str.casefold, self.names.values()))
        by_name = {name.casefold(): label for label, name in self.names.items() if uses[name.casefold()] == 1}
        self._spellings = by_name | {label.casefold(): label for label in self.labels}
        successors = tokenizer.lexicon.successors if tokenizer.lexicon else {}
        self._successors = {
            old: new for old, new in successors.items() if new in self._numbers and old not in self._numbers
        }
        self.main_metric = {
            SINGLE: "accuracy",
            MULTIPLE: "rp_at_5" if self.has_many_labels else "f1",
            REGRESSION: "mse",
        }[self.kind]
        pair = '{"text": text, "text_pair": "Put the second text here."}'
        self.pipeline_call = pair if self.settings.get("has_pairs") else "text"

    @classmethod
    def read(cls, source: Source) -> Iterable[Example]:
        return read_texts(source)

    @classmethod
    def configure(cls, examples: Sequence[Example], settings: Mapping[str, Any], known: Labels) -> Head:
        labels = [example.label for example in examples]
        kind = settings.get("problem_type") or _evident_kind(examples, has_classes=bool(known.declared))
        has_pairs = any(len(each.texts) > 1 for each in examples[:1])
        settings = {**settings, "problem_type": kind, "has_pairs": has_pairs}
        if kind == REGRESSION:
            return Head({"num_labels": 1, "problem_type": kind}, settings)
        uses = [] if known.declared else [as_whole_number(name) for label in labels for name in _listed(label)]
        counts = Counter(map(str.casefold, uses))
        for example in [each for each in examples if counts[str(each.label).casefold()] == 1][:5]:
            logger.warning("%s is the only example of the label %r. Is it mistyped?", example.place, example.label)
        id2label = keep_order(known.declared or in_order(distinct_labels(uses)), known.of_head)
        if len(id2label) < 2:
            raise ValueError(f"The only label is {list(id2label.values())}. Give at least two classes.")
        # The labels of a pair say how its texts relate, which no entity describes.
        return Head({"id2label": id2label, "problem_type": kind}, settings, list(id2label.values()), not has_pairs)

    @classmethod
    def labels_in(cls, example: Example) -> list[str]:
        return _listed(example.label)

    @property
    def further_outputs(self) -> tuple[str, ...]:
        return ("evidence",) if self.config.prior else ()

    @property
    def columns(self) -> tuple[str, ...]:
        return ("text", "text_pair") if self.settings.get("has_pairs") else ("text",)

    def card_facts(self) -> list[tuple[str, object]]:
        threshold = [("Threshold", f"{self.settings['threshold']:.3g}")] if "threshold" in self.settings else []
        return [] if self.kind == REGRESSION else [*label_facts(self.labels), *threshold]

    def fit_prior(self, grounding: Grounding, encoder: Encoder, splits: Splits, settings: FitSettings) -> Prior:
        from ..priors.classifier import ClassifierPrior

        labelled = {example.texts for example in splits.train}
        others = list({each.texts: each for each in splits.unlabelled if each.texts not in labelled}.values())
        # In an order that does not depend on the seed.
        examples = random.Random(0).sample(splits.train, len(splits.train))
        others = random.Random(0).sample(others, min(len(others), _MAX_UNLABELLED))
        inputs = [each for part in self.parts([*examples, *others]) for each in self.inputs(part)]
        prior = ClassifierPrior(grounding, encoder, self.kind == MULTIPLE, settings)
        return prior.fit(inputs, list(map(self._label_numbers, examples)))

    def _wanted(self, example: Example) -> Any:
        if self.kind == REGRESSION:
            # A comma before just three digits may group thousands.
            if (number := as_number(re.sub(r",(?!\d{3}$)", ".", str(example.label)))) is None:
                raise ValueError(f"{example.place}: the label {example.label!r} is not a number such as 0.5. Mend it.")
            return number
        names = list(map(self._spelled, _listed(example.label)))
        if self.kind == SINGLE and len(names) != 1:
            raise ValueError(f"{example.place} has {len(names)} labels. Give one, or use --problem_type {MULTIPLE}.")
        return list(dict.fromkeys(names)) if self.kind == MULTIPLE else names[0]

    def _spelled(self, label: str) -> str:
        """As the model has it, if it does."""
        if label in self._numbers or label in self._successors:
            return self._successors.get(label, label)
        whole = re.sub(r"(?<=\d)\.0+$", "", as_whole_number(label)).casefold()
        return self._spellings.get(label.casefold()) or self._spellings.get(whole, label)

    def _label_numbers(self, example: Example) -> list[int]:
        wanted = _listed(self._wanted(example))
        if unknown := [name for name in wanted if name not in self._numbers]:
            raise unknown_label(example.place, unknown[0], self._spellings)
        return [self._numbers[name] for name in wanted]

    def check_labels(self, examples: Sequence[Example]) -> None:
        if self.kind != REGRESSION:
            self.label_counts(examples)

    def label_counts(self, examples: Sequence[Example]) -> np.ndarray:
        numbers = [number for example in examples for number in self._label_numbers(example)]
        return np.bincount(numbers, minlength=len(self.labels))

    def review(self, examples: Sequence[Example]) -> Notes:
        truncated = sum(is_cut for part in self.parts(examples) for _, is_cut in self._laid_out(part))
        notes = Counter({self._truncation_note: truncated})
        if self.kind == REGRESSION or examples[0].label is None:
            return notes
        by_text = defaultdict(list)
        for example in examples:
            by_text[example.texts, example.spans].append(example)
        rivals = [
            same for same in by_text.values() if len({frozenset(_listed(self._wanted(each))) for each in same}) > 1
        ]
        for same in rivals[:5]:
            logger.warning(
                "These have the same text and different labels: %s.", "; ".join(each.place for each in same[:5])
            )
        retired = (name in self._successors for each in examples for name in _listed(each.label))
        notes["labels with a retired id, which were taken for its successor"] = sum(retired)
        notes["texts that occur with different labels"] = len(rivals)
        return notes + count_unknown((name for each in examples for name in _listed(self._wanted(each))), self.labels)

    @property
    def _truncation_note(self) -> str:
        return f"examples truncated to {self.max_length} tokens"

    def notes_on(self, prediction: Prediction) -> Notes:
        return Counter({self._truncation_note: "truncated" in prediction})

    def features(self, examples: Sequence[Example]) -> tuple[list[Features], Notes]:
        features = self.inputs(examples)
        for inputs, example in zip(features, examples, strict=True):
            if self.kind == MULTIPLE:
                inputs["labels"] = np.zeros(len(self.labels), np.uint8)
                inputs["labels"][self._label_numbers(example)] = 1
            else:
                inputs["labels"] = self._wanted(example) if self.kind == REGRESSION else self._label_numbers(example)[0]
        return features, self.review(examples)

    def _decode(self, logits: np.ndarray, example: Example) -> Prediction:
        prediction = super()._decode(logits, example)
        if self.names and example.label is not None:
            order, wanted = np.argsort(-logits, kind="stable"), map(self._numbers.get, _listed(self._wanted(example)))
            prediction["ranks"] = [None if each is None else int((order == each).argmax()) + 1 for each in wanted]
        return prediction

    def evidence(self, forward: Forward, example: Example, prediction: Prediction) -> dict[str, Any]:
        if not self.further_outputs or (lexicon := self.tokenizer.lexicon) is None:
            return {}
        (found,) = forward(self.tokenizer.pad(self.inputs([example]), return_tensors="pt"), "evidence").tolist()
        spoke = [
            {
                "label": self.labels[int(label)],
                "entity_id": lexicon.entity_id(int(row)),
                "name": lexicon.name(int(row)),
                "similarity": cosine,
            }
            for row, label, cosine in found
            if row and self.labels[int(label)] in _listed(prediction["label"])
        ]
        return {"spoke_for": spoke[:5]}

    def _ranks(self, prediction: Prediction, example: Example) -> Ranks:
        """Those of the example's labels. The baseline has only a short `ranking`."""
        if "ranks" in prediction:
            return prediction["ranks"]
        places = {label: rank for rank, label in enumerate(prediction["ranking"], 1)}
        return [places.get(label) for label in _listed(self._wanted(example))]

    def metrics(self, predictions: Sequence[Prediction], examples: Sequence[Example]) -> dict[str, float]:
        from .metrics import Classes, Numbers, Sets

        metric = {SINGLE: Classes, MULTIPLE: Sets, REGRESSION: Numbers}[self.kind]()
        scores = metric.compute(
            predictions=[each["label"] for each in predictions], references=list(map(self._wanted, examples))
        )
        if self.names:
            scores |= ranking_metrics(list(map(self._ranks, predictions, examples)), self.kind == MULTIPLE)
        return scores

    def item_score(self, prediction: Prediction, example: Example) -> tuple[float, float]:
        found, wanted = prediction["label"], self._wanted(example)
        if self.main_metric == "rp_at_5":
            return (100 * r_precision_at_five(self._ranks(prediction, example)), 1) if wanted else (0, 0)
        if self.kind == MULTIPLE:
            return 200 * len(set(found) & set(wanted)), len(found) + len(wanted)
        return (found - wanted) ** 2 if self.kind == REGRESSION else 100 * (found == wanted), 1

    def baseline(self, training: Sequence[Example]) -> Prediction:
        wanted = [self._wanted(example) for example in training]
        if self.kind == REGRESSION:
            return {"label": float(np.mean(wanted))}
        commonest = [name for name, _ in Counter(name for label in wanted for name in _listed(label)).most_common()]
        return {"label": commonest[:1] if self.kind == MULTIPLE else commonest[0], "ranking": commonest[:100]}

    def describe(self, example: Example, prediction: Prediction | None = None) -> str:
        label = self._wanted(example) if prediction is None else prediction["label"]
        return (
            f"{label:.3g}"
            if self.kind == REGRESSION
            else ", ".join(self.names.get(each, each) for each in _listed(label))
        )

    def change(self, prediction: Prediction, without: Prediction) -> dict[str, Any]:
        if self.kind == REGRESSION:
            return {"label": without["label"], "change": without["label"] - prediction["label"]}
        changes = {label: without["scores"][label] - score for label, score in prediction["scores"].items()}
        return {"label": without["label"], "change": changes if self.kind == MULTIPLE else changes[prediction["label"]]}
