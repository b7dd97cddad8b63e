"""One label, several labels or a number for a text or a pair."""

from __future__ import annotations

import logging
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..data.sources import Source
from ..data.texts import LABEL_COLUMNS, as_whole_number, read_texts
from ..files.records import PREVIEW_ROWS, Table, column_key
from ..runtime.batching import padded
from ..runtime.configuration import KnowledgeBertConfig
from ..runtime.decisions import NONE, TARGET_ACCURACY
from ..runtime.decoding import Example, Features, Forward, Prediction
from ..runtime.modeling import ModelWithHead
from ..runtime.modeling_classification import KnowledgeBertForSequenceClassification
from ..runtime.pipeline_classification import MULTIPLE, REGRESSION, SINGLE, ClassDecoder
from ..runtime.tokenization import KnowledgeBertTokenizer
from .base import Head, Labels, Notes, Task
from .classes import evident_kind, listed, with_negative
from .decision_tables import decision_cells, decision_columns, decision_metrics
from .labels import (
    NONE_FITS,
    as_number,
    count_unknown,
    distinct_labels,
    in_order,
    is_negative,
    keep_order,
    label_facts,
    unknown_label,
)
from .ranking import Ranks, r_precision_at_five, rank_of, ranking_metrics

if TYPE_CHECKING:
    from ..data.splits import Splits
    from ..knowledge.encoder import Encoder
    from ..priors.classifier import ClassifierPrior
    from ..priors.grounding import Grounding
    from ..priors.settings import FitSettings

logger = logging.getLogger(__name__)

_MAX_SECOND_OPINIONS = 5_000
_MAX_UNLABELLED = 10_000
_OF_A_NEW_MODEL = {"max_windows": 1000, "top_k": 10}


class TextClassification(ClassDecoder, Task):
    name = "text-classification"
    model_class: ClassVar[type[ModelWithHead]] = KnowledgeBertForSequenceClassification
    answer_key = "label"
    has_majority = learns_from_unlabelled = True
    priors: ClassVar[tuple[str, ...]] = ("graph", "names")
    cells_of_a_blank_row = {"decision": NONE}
    usual_settings = {"problem_type": SINGLE}
    own_flags: ClassVar[tuple[str, ...]] = ("negative_label", "target_accuracy")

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
        has_classes = bool(known.declared or settings.get("negative_label"))
        has_bars = known.declared and any(
            "|" in each for each in {each for each in labels if isinstance(each, str)} - set(known.declared)
        )
        kind = settings.get("problem_type") or (MULTIPLE if has_bars else evident_kind(examples, has_classes))
        has_pairs = any(len(each.texts) > 1 for each in examples[:1])
        settings = {**settings, "problem_type": kind, "has_pairs": has_pairs}
        if cls.gives_decisions:
            # Whoever says which end of a text to keep wants the rest cut.
            settings = _OF_A_NEW_MODEL | ({"max_windows": 1} if "truncation_side" in settings else {}) | settings
        if kind == REGRESSION:
            return Head({"num_labels": 1, "problem_type": kind}, settings)
        uses = [] if known.declared else [as_whole_number(name) for label in labels for name in listed(label)]
        counts = Counter(map(str.casefold, uses))
        for example in [each for each in examples if counts[str(each.label).casefold()] == 1][:5]:
            logger.warning("%s is the only example of the label %r. Is it mistyped?", example.place, example.label)
        classes = list(known.declared or in_order(distinct_labels(uses)))
        if cls.gives_decisions:
            settings = {"target_accuracy": TARGET_ACCURACY, **settings, "labels_with_rows": []}
            classes, settings = with_negative(classes, [name for each in labels for name in listed(each)], settings)
        id2label = keep_order(classes, known.of_head)
        if len(id2label) < 2:
            raise ValueError(f"The only label is {list(id2label.values())}. Give at least two classes.")
        # The labels of a pair say how its texts relate, which no entity describes.
        return Head({"id2label": id2label, "problem_type": kind}, settings, list(id2label.values()), not has_pairs)

    @classmethod
    def defaults_for(cls, examples: Sequence[Example]) -> Mapping[str, Any]:
        has_negatives = any(NONE_FITS in listed(each.label) for each in examples)
        return {**cls.defaults, "negative_label": NONE_FITS} if has_negatives else cls.defaults

    @classmethod
    def labels_in(cls, example: Example) -> list[str]:
        return listed(example.label)

    @property
    def further_outputs(self) -> tuple[str, ...]:
        return ("evidence", *["fit"] * self.gives_fit) if self.config.prior else ()

    @property
    def columns(self) -> tuple[str, ...]:
        return ("text", "text_pair") if self.settings.get("has_pairs") else ("text",)

    def table_columns(self, per_mention: bool) -> list[str]:
        super().table_columns(per_mention)
        return decision_columns(self)

    def table_cells(self, example: Example, prediction: Prediction, per_mention: bool) -> list[dict[str, Any]]:
        return [decision_cells(self, prediction) if "".join(example.texts).strip() else {"decision": NONE}]

    def label_column(self, table: Table) -> str | None:
        return table.find([self.settings["label_column"]] if "label_column" in self.settings else LABEL_COLUMNS)

    def columns_to_fill(self, table: Table | None) -> list[str]:
        """A column such as `category` may hold something else than this model's labels."""
        name = self.settings.get("label_column", LABEL_COLUMNS[0])
        if not table or not (found := self.label_column(table)):
            return [name]
        return [name] if found != column_key(name) and self.holds_other_things(table, found) else []

    def holds_other_things(self, table: Table, column: str) -> bool:
        """Whether the column has cells, and none of the first ones is a label of this model."""
        if table.as_written is None or self.kind == REGRESSION:
            return False
        at = table.columns.index(column)
        filled = (str(row[at]) for _, row in table.as_written().rows if row[at] is not None and str(row[at]).strip())
        cells = list(islice(filled, PREVIEW_ROWS))
        return bool(cells) and not any(self.knows(cell) or cell.startswith("[") for cell in cells)

    def knows(self, label: Any) -> bool:
        """Whether a row's label is one of the model's."""
        names = [self.spelled(each.partition("|")[0].strip()) for each in listed(label)]
        return all(each in self._numbers or each == NONE_FITS or is_negative(each, self.settings) for each in names)

    def card_facts(self) -> list[tuple[str, object]]:
        threshold = [("Threshold", f"{self.settings['threshold']:.3g}")] if "threshold" in self.settings else []
        return [] if self.kind == REGRESSION else [*label_facts(self.labels), *threshold]

    @staticmethod
    def wording(example: Example) -> tuple[str, ...]:
        """What copies of one text share."""
        return tuple(" ".join(re.findall(r"\w+", text.casefold())) for text in example.texts)

    def rows_to_fit(self, splits: Splits) -> tuple[list[Example], list[Example]]:
        """The labelled and the unlabelled examples, in an order that does not depend on the seed.

        Each counts once: a row that is left out must not be found again in its copy.
        """
        wording = self.wording
        labelled = {(wording(each), frozenset(listed(self._wanted(each)))): each for each in splits.train}
        known = {texts for texts, _ in labelled}
        others = [
            each for texts, each in {wording(each): each for each in splits.unlabelled}.items() if texts not in known
        ]
        return (
            random.Random(0).sample(list(labelled.values()), len(labelled)),
            random.Random(0).sample(others, min(len(others), _MAX_UNLABELLED)),
        )

    def fit_prior(
        self,
        grounding: Grounding,
        encoder: Encoder,
        splits: Splits,
        settings: FitSettings,
        second: Encoder | None = None,
    ) -> ClassifierPrior:
        from ..priors.classifier import ClassifierPrior

        labelled, others = self.rows_to_fit(splits)
        inputs = [each.inputs for part in self.parts([*labelled, *others]) for each in self.windows(part)]
        prior = ClassifierPrior(grounding, encoder, self.kind == MULTIPLE, settings)
        if second and (asked := others[:_MAX_SECOND_OPINIONS]):
            other = ClassifierPrior(grounding, second, self.kind == MULTIPLE, settings)
            its_inputs = second.inputs_of([" ".join(self.shortened(each).texts) for each in asked])
            prior.consult(other, its_inputs, inputs[len(labelled) :][: len(asked)])
        return prior.fit(inputs, list(map(self.label_numbers, labelled)))

    def _wanted(self, example: Example) -> Any:
        if self.kind == REGRESSION:
            # A comma before just three digits may group thousands.
            if (number := as_number(re.sub(r",(?!\d{3}$)", ".", str(example.label)))) is None:
                raise ValueError(f"{example.place}: the label {example.label!r} is not a number such as 0.5. Mend it.")
            return number
        has_bars = self.kind == MULTIPLE and isinstance(example.label, str) and example.label not in self._numbers
        names = [
            self.spelled(each.strip()) for each in (example.label.split("|") if has_bars else listed(example.label))
        ]
        if self.kind == MULTIPLE:
            names = [name for name in names if not is_negative(name, self.settings)]
        elif len(names) != 1:
            raise ValueError(f"{example.place} has {len(names)} labels. Give one, or use --problem_type {MULTIPLE}.")
        return list(dict.fromkeys(names)) if self.kind == MULTIPLE else names[0]

    def spelled(self, label: str) -> str:
        """As the model has it, if it does."""
        if self.decides and is_negative(label, self.settings):
            return self.settings["negative_label"]
        if label in self._numbers or label in self._successors:
            return self._successors.get(label, label)
        whole = re.sub(r"(?<=\d)\.0+$", "", as_whole_number(label)).casefold()
        return self._spellings.get(label.casefold()) or self._spellings.get(whole, label)

    def label_numbers(self, example: Example) -> list[int]:
        wanted = listed(self._wanted(example))
        if unknown := [name for name in wanted if name not in self._numbers]:
            raise unknown_label(example.place, unknown[0], self._spellings)
        return [self._numbers[name] for name in wanted]

    def check_labels(self, examples: Sequence[Example]) -> None:
        if self.kind != REGRESSION:
            self.label_counts(examples)

    def label_counts(self, examples: Sequence[Example]) -> np.ndarray:
        numbers = [number for example in examples for number in self.label_numbers(example)]
        return np.bincount(numbers, minlength=len(self.labels))

    def review(self, examples: Sequence[Example]) -> Notes:
        return self._notes(examples, sum(each.is_cut for part in self.parts(examples) for each in self.windows(part)))

    def _notes(self, examples: Sequence[Example], truncated: int) -> Notes:
        notes = Counter({self._truncation_note: truncated})
        if self.kind == REGRESSION or examples[0].label is None:
            return notes
        by_text = defaultdict(list)
        for example in examples:
            by_text[example.texts, example.spans].append(example)
        rivals = [
            same for same in by_text.values() if len({frozenset(listed(self._wanted(each))) for each in same}) > 1
        ]
        for same in rivals[:5]:
            logger.warning(
                "These have the same text and different labels: %s.", "; ".join(each.place for each in same[:5])
            )
        retired = (name in self._successors for each in examples for name in listed(each.label))
        notes["labels with a retired or a second id, taken for the entity"] = sum(retired)
        notes["texts with different labels on different rows"] = len(rivals)
        wanted = (name for each in examples for name in listed(self._wanted(each)))
        return notes + count_unknown(wanted, [*self.labels, self.settings.get("negative_label", "")])

    @property
    def _truncation_note(self) -> str:
        several = f"{self._max_windows:,} windows of " * (self._max_windows > 1 and not self.settings.get("has_pairs"))
        return f"examples truncated to {several}{self.max_length} tokens"

    def notes_on(self, prediction: Prediction) -> Notes:
        return Counter({self._truncation_note: "truncated" in prediction})

    def features(self, examples: Sequence[Example]) -> tuple[list[Features], Notes]:
        """Each window of a long text has the text's label."""
        features, laid_out = [], [each for part in self.parts(examples) for each in self.windows(part)]
        for windows, example in zip(laid_out, examples, strict=True):
            if self.kind == MULTIPLE:
                labels: Any = np.zeros(len(self.labels), np.uint8)
                labels[self.label_numbers(example)] = 1
            else:
                labels = self._wanted(example) if self.kind == REGRESSION else self.label_numbers(example)[0]
            features += [{**inputs, "labels": labels} for inputs in windows.inputs]
        return features, self._notes(examples, sum(each.is_cut for each in laid_out))

    def _decode(self, logits: np.ndarray, fits: np.ndarray, examples: Sequence[Example]) -> list[Prediction]:
        predictions = super()._decode(logits, fits, examples)
        for row, example, prediction in zip(logits, examples, predictions, strict=True):
            if self.names and example.label is not None:
                wanted = [each for each in listed(self._wanted(example)) if not is_negative(each, self.settings)]
                numbers = map(self._numbers.get, wanted)
                prediction["ranks"] = [None if each is None else rank_of(each, row, self.negative) for each in numbers]
        return predictions

    def best(self, prediction: Prediction) -> Any:
        """The label; or the best candidate, where no label fits."""
        label = prediction["label"]
        return max(prediction["scores"], key=prediction["scores"].get) if label is None else label

    def judged(self, prediction: Prediction, example: Example) -> tuple[Any, Any]:
        """What counts as the answer, and the right one. `none` counts only for a row with the negative label."""
        wanted = self._wanted(example)
        is_declined = prediction["label"] is None and is_negative(wanted, self.settings)
        return wanted if is_declined else self.best(prediction), wanted

    def evidence(self, forward: Forward, example: Example, prediction: Prediction) -> dict[str, Any]:
        if not self.further_outputs or (lexicon := self.tokenizer.lexicon) is None:
            return {}
        windows = self.windows([example])[0].inputs
        spoke: dict[tuple[str, float], dict[str, Any]] = {}
        found = [
            each for window in windows for each in forward(padded(self.tokenizer, [window]), ("evidence",))[0].tolist()
        ]
        for row, number, cosine in found if len(windows) == 1 else sorted(found, key=lambda each: -each[2]):
            if row and (label := self.labels[int(number)]) in listed(prediction["label"]):
                entity = {"entity_id": lexicon.entity_id(int(row)), "name": lexicon.name(int(row))}
                spoke.setdefault((label, row), {"label": label, **entity, "similarity": cosine})
        return {"spoke_for": list(spoke.values())[:5]}

    def _ranks(self, prediction: Prediction, example: Example) -> Ranks:
        """Those of the example's labels. The baseline has only a short `ranking`."""
        if "ranks" in prediction:
            return prediction["ranks"]
        places = {label: rank for rank, label in enumerate(prediction["ranking"], 1)}
        return [places.get(label) for label in listed(self._wanted(example))]

    def metrics(self, predictions: Sequence[Prediction], examples: Sequence[Example]) -> dict[str, float]:
        from .metrics import Classes, Numbers, Sets

        metric = {SINGLE: Classes, MULTIPLE: Sets, REGRESSION: Numbers}[self.kind]()
        found, wanted = zip(*map(self.judged, predictions, examples), strict=True)
        scores = metric.compute(predictions=found, references=wanted)
        if "decision" in predictions[0]:
            scores |= decision_metrics([each["decision"] for each in predictions], found, wanted)
        if self.names:
            scores |= ranking_metrics(list(map(self._ranks, predictions, examples)), self.kind == MULTIPLE)
        return scores

    def item_score(self, prediction: Prediction, example: Example) -> tuple[float, float]:
        found, wanted = self.judged(prediction, example)
        if self.main_metric == "rp_at_5":
            return (100 * r_precision_at_five(self._ranks(prediction, example)), 1) if wanted else (0, 0)
        if self.kind == MULTIPLE:
            return 200 * len(set(found) & set(wanted)), len(found) + len(wanted)
        return (found - wanted) ** 2 if self.kind == REGRESSION else 100 * (found == wanted), 1

    def baseline(self, training: Sequence[Example]) -> Prediction:
        wanted = [self._wanted(example) for example in training]
        if self.kind == REGRESSION:
            return {"label": float(np.mean(wanted))}
        commonest = [name for name, _ in Counter(name for label in wanted for name in listed(label)).most_common()]
        return {"label": commonest[:1] if self.kind == MULTIPLE else commonest[0], "ranking": commonest[:100]}

    def describe(self, example: Example, prediction: Prediction | None = None) -> str:
        label = self._wanted(example) if prediction is None else prediction["label"]
        return (
            f"{label:.3g}"
            if self.kind == REGRESSION
            else ", ".join(self.names.get(each, each) for each in listed(label) if each is not None)
        )

    def change(self, prediction: Prediction, without: Prediction) -> dict[str, Any]:
        if self.kind == REGRESSION:
            return {"label": without["label"], "change": without["label"] - prediction["label"]}
        changes = {label: without["scores"][label] - score for label, score in prediction["scores"].items()}
        return {
            "label": without["label"],
            "change": changes if self.kind == MULTIPLE else changes[self.best(prediction)],
        }
