"""One label, several labels or a number for a text or a pair."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, softmax

from ..batching import plain_ids
from ..configuration import KnowledgeBertConfig
from ..data.examples import Example
from ..data.sources import Source
from ..data.texts import as_whole_number, read_texts
from ..layout import Layout, Segment
from ..modeling import KnowledgeBertForSequenceClassification
from ..modeling_base import KnowledgeBertPreTrainedModel
from ..teaching.teacher import Lesson, Teacher
from ..tokenization import KnowledgeBertTokenizer
from .base import Features, Forward, Head, Labels, Notes, Prediction, Task
from .labels import as_number, count_unknown, distinct_labels, in_order, keep_order, label_facts, unknown_label
from .ranking import Ranks, r_precision_at_five, ranking_metrics

logger = logging.getLogger(__name__)

SINGLE, MULTIPLE, REGRESSION = "single_label_classification", "multi_label_classification", "regression"
_MANY_LABELS, _TOP_K = 100, 10
_CHARACTERS_A_TOKEN = 32  # generously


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


class TextClassification(Task):
    name = "text-classification"
    model_class: ClassVar[type[KnowledgeBertPreTrainedModel]] = KnowledgeBertForSequenceClassification
    answer_key = "label"
    has_majority = True
    priors: ClassVar[tuple[str, ...]] = ("graph", "names")
    usual_settings = {"problem_type": SINGLE}

    def __init__(self, tokenizer: KnowledgeBertTokenizer, config: KnowledgeBertConfig, **overrides: Any) -> None:
        super().__init__(tokenizer, config, **overrides)
        self.kind = config.problem_type or (REGRESSION if config.num_labels == 1 else SINGLE)
        self.labels = [config.id2label[index] for index in range(config.num_labels)]
        self._numbers = {label: index for index, label in enumerate(self.labels)}
        self._spellings = {label.casefold(): label for label in self.labels}
        self._names: dict[str, str] = {}  # of the entities, if the labels are their ids
        if self.settings.get("labels_are_entities") and (lexicon := tokenizer.lexicon) is not None:
            self._names = {label: lexicon.name(lexicon.row(label)) for label in self.labels}
            uses = Counter(map(str.casefold, self._names.values()))
            by_name = {name.casefold(): label for label, name in self._names.items() if uses[name.casefold()] == 1}
            self._spellings = by_name | self._spellings
        successors = tokenizer.lexicon.successors if tokenizer.lexicon else {}
        self._successors = {
            old: new for old, new in successors.items() if new in self._numbers and old not in self._numbers
        }
        has_many = self.settings.get("labels_from_graph") and len(self.labels) > _MANY_LABELS
        self._top_k = self.settings.get("top_k", _TOP_K if has_many else 0)
        self.main_metric = {SINGLE: "accuracy", MULTIPLE: "rp_at_5" if has_many else "f1", REGRESSION: "mse"}[self.kind]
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

    def lesson(
        self,
        model: KnowledgeBertPreTrainedModel,
        teacher: Teacher,
        examples: Sequence[Example],
        unlabelled: Sequence[Example],
    ) -> Lesson | None:
        from ..teaching.classes import MAX_UNLABELLED, sample, teach_classes

        examples = sample(examples, len(examples))
        labelled = {example.texts for example in examples}
        others = sample(
            list({each.texts: each for each in unlabelled if each.texts not in labelled}.values()), MAX_UNLABELLED
        )
        inputs = [each for part in self.parts([*examples, *others]) for each in self.inputs(part)]
        return teach_classes(
            model,
            self.tokenizer,
            teacher,
            inputs,
            list(map(self._label_numbers, examples)),
            self.kind == MULTIPLE,
        )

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

    def shortened(self, example: Example) -> Example:
        texts = tuple(map(self._beginning, example.texts))
        if texts == example.texts:
            return example
        mentions = tuple(
            given and [each for each in given if (each["end"] if isinstance(each, dict) else each[1]) <= len(text)]
            for text, given in zip(texts, example.mentions, strict=False)
        )
        return replace(example, texts=texts, mentions=mentions)

    def _beginning(self, text: str) -> str:
        """More of a long text than an input holds, and not much more."""
        size = _CHARACTERS_A_TOKEN * self.max_length
        while len(text) > size and self.tokenizer.truncation_side == "right":
            if len(plain_ids(self.tokenizer, [text[:size]], 2 * self.max_length)[0]) == 2 * self.max_length:
                return text[:size]
            size *= 4
        return text

    def _segments(self, layout: Layout, examples: Sequence[Example]) -> list[tuple[Segment, ...]]:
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

    def _laid_out(self, examples: Sequence[Example]) -> list[tuple[Features, bool]]:
        """Each example's input, and whether it had to be cut."""
        has_pairs = len(examples[0].texts) > 1
        if self.settings.get("has_pairs", has_pairs) != has_pairs:
            raise ValueError(
                f"The model was trained on {'single texts' if has_pairs else 'pairs'}, and {examples[0].place} is not "
                "one. Give the same columns as in training (--text_column, --text_pair_column)."
            )
        examples = list(map(self.shortened, examples))
        if has_pairs or any(each.mentions_in(0) is not None for each in examples):
            return self._cut_to_fit(examples)
        # Most texts fit as they are, and the tokenizer's own call is far faster.
        encoded = self.tokenizer([each.text for each in examples], verbose=False)
        whole = [dict(zip(encoded, values, strict=True)) for values in zip(*encoded.values(), strict=True)]
        are_long = [len(each["input_ids"]) > self.max_length for each in whole]
        cut = iter(self._cut_to_fit(list(compress(examples, are_long))) if any(are_long) else ())
        return [next(cut) if is_long else (inputs, False) for inputs, is_long in zip(whole, are_long, strict=True)]

    def _cut_to_fit(self, examples: Sequence[Example]) -> list[tuple[Features, bool]]:
        layout, from_end = Layout(self.tokenizer), self.tokenizer.truncation_side == "left"
        return [
            (
                self.tokenizer.model_inputs(next(layout.truncate(each, "longest_first", self.max_length, 0, from_end))),
                sum(map(len, each)) + layout.special_count(len(each)) > self.max_length,
            )
            for each in self._segments(layout, examples)
        ]

    def inputs(self, examples: Sequence[Example]) -> list[Features]:
        return [inputs for inputs, _ in self._laid_out(examples)]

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

    def predict_part(self, forward: Forward, examples: Sequence[Example], batch_size: int) -> list[Prediction]:
        inputs, are_cut = zip(*self._laid_out(examples), strict=True)
        return [
            self._decode(logits, example) | ({"truncated": True} if is_cut else {})
            for logits, example, is_cut in zip(self.logits(forward, inputs, batch_size), examples, are_cut, strict=True)
        ]

    def _decode(self, logits: np.ndarray, example: Example) -> Prediction:
        if self.kind == REGRESSION:
            return {"label": float(logits[0])}
        scores, order = (softmax if self.kind == SINGLE else expit)(logits), np.argsort(-logits, kind="stable")
        if self.kind == SINGLE:
            chosen = [self.labels[order[0]]]
            prediction: Prediction = {"label": chosen[0], "score": float(scores[order[0]])}
        else:
            chosen = [self.labels[index] for index in np.flatnonzero(scores > self.settings.get("threshold", 0.5))]
            prediction = {"label": chosen}
        if self._names:
            names = [self._names[label] for label in chosen]
            prediction = {
                "label": prediction["label"],
                "name": names if self.kind == MULTIPLE else names[0],
                **prediction,
            }
        shown = order[: self._top_k].tolist() if self._top_k else range(len(scores))
        prediction["scores"] = {self.labels[index]: float(scores[index]) for index in shown}
        if self._names and example.label is not None:
            wanted = (self._numbers.get(label) for label in _listed(self._wanted(example)))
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
        if self._names:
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
            else ", ".join(self._names.get(each, each) for each in _listed(label))
        )

    def change(self, prediction: Prediction, without: Prediction) -> dict[str, Any]:
        if self.kind == REGRESSION:
            return {"label": without["label"], "change": without["label"] - prediction["label"]}
        changes = {label: without["scores"][label] - score for label, score in prediction["scores"].items()}
        return {"label": without["label"], "change": changes if self.kind == MULTIPLE else changes[prediction["label"]]}
