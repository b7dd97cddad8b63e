"""From a text or a pair to one label, several labels or a number."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress, islice
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch

from .batching import is_on_accelerator, logits_of, plain_ids
from .decisions import NONE, Decider, log_odds
from .decisions_tree import LabelTree
from .decoding import Decoder, Example, Features, Forward, Prediction
from .pipeline_base import DecodingPipeline
from .tokenization_layout import Layout, Segment

SINGLE, MULTIPLE, REGRESSION = "single_label_classification", "multi_label_classification", "regression"
_MANY_LABELS, _TOP_K = 100, 10
_CHARACTERS_A_TOKEN = 32  # generously


class Windows(NamedTuple):
    """An example's inputs, and whether some of its text is in none of them."""

    inputs: list[Features]
    is_cut: bool = False


class Scored(NamedTuple):
    """A row for each example. `fits` are those of `ClassPrior.fit`, and have no columns if the model gives none."""

    logits: np.ndarray
    fits: np.ndarray
    are_cut: list[bool]


class ClassDecoder(Decoder):
    """`names` are those of the entities, if the labels are their ids. `negative` is the negative label's number."""

    default_settings = {"max_seq_length": 256, "max_windows": 1}
    gives_decisions: ClassVar[bool] = True

    def __init__(self, tokenizer: Any, config: Any, **overrides: Any) -> None:
        super().__init__(tokenizer, config, **overrides)
        self.kind = config.problem_type or (REGRESSION if config.num_labels == 1 else SINGLE)
        self.labels = [config.id2label[index] for index in range(config.num_labels)]
        self.decides = self.gives_decisions and self.kind != REGRESSION
        negative = self.settings.get("negative_label") if self.decides else None
        self.negative = self.labels.index(negative) if negative in self.labels else None
        lexicon = tokenizer.lexicon if self.settings.get("labels_are_entities") else None
        self.names = (
            {each: lexicon.name(lexicon.row(each)) for each in self.labels if each != negative} if lexicon else {}
        )
        self.has_many_labels = self.settings.get("labels_from_graph") and len(self.labels) > _MANY_LABELS
        self._top_k = self.settings.get("top_k", _TOP_K if self.has_many_labels else 0)
        self._max_windows = self.settings.get("max_windows", 1)
        Decider(self.settings)  # it checks them

    @cached_property
    def tree(self) -> LabelTree | None:
        steps = self.settings.get("hierarchy") if self.names else None
        return LabelTree(self.tokenizer.lexicon, self.labels, steps) if steps else None

    @property
    def gives_fit(self) -> bool:
        return "clusters" in (self.config.prior or {}).get("buffers", ())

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
        """More of a long text than its windows hold, and not much more."""
        tokens = self.max_length * (self._max_windows + 1)
        size = _CHARACTERS_A_TOKEN * tokens // 2
        while len(text) > size and self._max_windows and self.tokenizer.truncation_side == "right":
            if len(plain_ids(self.tokenizer, [text[:size]], tokens)[0]) == tokens:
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

    def windows(self, examples: Sequence[Example]) -> list[Windows]:
        has_pairs = self.settings.get("has_pairs", len(examples[0].texts) > 1)
        if odd := next((each for each in examples if (len(each.texts) > 1) != has_pairs), None):
            raise ValueError(
                f"{odd.place}: the model was trained on {'pairs' if has_pairs else 'single texts'}, and this is not "
                "one. Give each row the texts that training had: text, and for a pair text_pair."
            )
        examples = list(map(self.shortened, examples))
        if has_pairs or any(each.mentions_in(0) is not None for each in examples):
            return self._cut_to_fit(examples)
        # Most texts fit as they are, and the tokenizer's own call is far faster.
        encoded = self.tokenizer([each.text for each in examples], verbose=False, links_of=self.find_links)
        whole = [dict(zip(encoded, values, strict=True)) for values in zip(*encoded.values(), strict=True)]
        are_long = [len(each["input_ids"]) > self.max_length for each in whole]
        cut = iter(self._cut_to_fit(list(compress(examples, are_long))) if any(are_long) else ())
        return [next(cut) if is_long else Windows([inputs]) for inputs, is_long in zip(whole, are_long, strict=True)]

    def _cut_to_fit(self, examples: Sequence[Example]) -> list[Windows]:
        """A single text is read in windows. A pair is truncated, as its texts must be read together."""
        layout, from_end = Layout(self.tokenizer), self.tokenizer.truncation_side == "left"
        most = (self._max_windows or None) if len(examples[0].texts) == 1 else 1
        stride = 0 if most == 1 else self.settings.get("doc_stride", self.max_length // 8)

        def cut(segments: tuple[Segment, ...]) -> Windows:
            unread = layout.truncate(segments, "longest_first", self.max_length, stride, from_end)
            inputs = list(map(self.tokenizer.model_inputs, islice(unread, most)))
            return Windows(inputs, next(unread, None) is not None)

        return list(map(cut, self._segments(layout, examples)))

    def scored(self, forward: Forward, examples: Sequence[Example], batch_size: int) -> Scored:
        outputs, decider = ("logits", "fit") if self.gives_fit else ("logits",), Decider(self.settings)
        count = len(self.labels)
        table, are_cut = np.zeros((len(examples), count + 2 * self.gives_fit), np.float32), [False] * len(examples)
        for start in range(0, len(examples), self.examples_at_once):
            part = examples[start : start + self.examples_at_once]
            for row, (windows, is_cut), found in self._outputs(forward, part, batch_size, outputs):
                table[start + row] = self._of_whole(np.stack(found), windows, decider) if len(found) > 1 else found[0]
                are_cut[start + row] = is_cut
        return Scored(table[:, :count], table[:, count:], are_cut)

    def _outputs(
        self, forward: Forward, examples: Sequence[Example], batch_size: int, outputs: tuple[str, ...]
    ) -> Iterator[tuple[int, Windows, list[np.ndarray]]]:
        """For an accelerator, texts of like length are tokenized a batch at a time, while it runs the one before."""
        order, size, laid_out = list(range(len(examples))), len(examples), []
        if is_on_accelerator(forward.model):
            order, size = sorted(order, key=lambda row: -sum(map(len, examples[row].texts))), batch_size

        def groups() -> Iterator[list[Features]]:
            for start in range(0, len(order), size):
                laid_out.extend(self.windows([examples[row] for row in order[start : start + size]]))
                yield [window for each in laid_out[start:] for window in each.inputs]

        found = iter(logits_of(forward, self.tokenizer, groups(), batch_size, outputs))
        return ((row, each, list(islice(found, len(each.inputs)))) for row, each in zip(order, laid_out, strict=True))

    def _of_whole(self, outputs: np.ndarray, windows: list[Features], decider: Decider) -> np.ndarray:
        """The mean of the logits of the windows that fit some label, by their length; and the best window's fit."""
        logits, fits = np.split(outputs, [len(self.labels)], axis=1)
        margins = decider.fit_margin(fits)
        weights = np.array([len(each["input_ids"]) for each in windows]) * ((margins >= 0) | (margins.max() < 0))
        whole = np.average(logits, 0, weights)
        if self.kind == MULTIPLE:  # each label may stand in one window alone
            whole = (logits[weights > 0] + np.log(weights[weights > 0, None] / weights.max())).max(0)
        return np.append(whole, fits[margins.argmax()]).astype(np.float32)

    def predict_part(self, forward: Forward, examples: Sequence[Example], batch_size: int) -> list[Prediction]:
        logits, fits, are_cut = self.scored(forward, examples, batch_size)
        decoded = zip(self._decode(logits, fits, examples), are_cut, strict=True)
        return [prediction | ({"truncated": True} if is_cut else {}) for prediction, is_cut in decoded]

    def answers(self, logits: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each row, the numbers of the labels that it gives, and their log odds. The negative label is none."""
        if self.kind == MULTIPLE:
            are_chosen = torch.from_numpy(logits).sigmoid().numpy() > self.settings.get("threshold", 0.5)
            return [(chosen, row[chosen]) for chosen, row in zip(map(np.flatnonzero, are_chosen), logits, strict=True)]
        best = logits.argmax(1)
        found = zip(best[:, None], log_odds(logits, best)[:, None], (best != self.negative).tolist(), strict=True)
        return [(chosen[:is_given], odds[:is_given]) for chosen, odds, is_given in found]

    def _rankings(self, logits: np.ndarray, count: int) -> np.ndarray:
        """Each row's `count` best labels, without the negative one. Of equals, the earlier label leads."""
        has_negative = self.negative is not None
        count = min(count, len(self.labels) - has_negative)
        least = torch.from_numpy(logits).topk(count + has_negative).values.numpy()[:, -1:]
        rows, labels = np.nonzero(~(logits < least))
        rows, labels = (each[labels != self.negative] for each in (rows, labels)) if has_negative else (rows, labels)
        order, firsts = np.lexsort((-logits[rows, labels], rows)), np.searchsorted(rows, np.arange(len(logits)))
        return labels[order[firsts[:, None] + np.arange(count)]]

    def _decode(self, logits: np.ndarray, fits: np.ndarray, examples: Sequence[Example]) -> list[Prediction]:
        if self.kind == REGRESSION:
            return [{"label": value} for value in logits[:, 0].tolist()]
        values, decider = torch.from_numpy(logits), Decider(self.settings)
        scores = (values.softmax(1) if self.kind == SINGLE else values.sigmoid()).numpy()
        rankings, margins = self._rankings(logits, self._top_k or 1), decider.fit_margin(fits).tolist()
        every_label = [number for number in range(len(self.labels)) if number != self.negative]

        def of_chosen(values: list[Any], without: Any = None) -> Any:
            return values if self.kind == MULTIPLE else values[0] if values else without

        predictions = []
        for row, (example, (chosen, odds)) in enumerate(zip(examples, self.answers(logits), strict=True)):
            decided, shown = {}, rankings[row].tolist() if self._top_k else every_label
            if self.decides:
                has_words = any(character.isalnum() for text in example.texts for character in text)
                if self.kind == SINGLE and not len(chosen):  # the confidence is that of the best candidate
                    odds = log_odds(logits[row, None], rankings[row, :1])
                confidence = decider.confidence(odds, margins[row]) * has_words
                decision = decider.decision(confidence, has_words and margins[row] >= 0) if len(chosen) else NONE
                decided = {"confidence": confidence, "decision": decision}
            numbers = [] if decided.get("decision") == NONE else chosen.tolist()
            labels, tree = [self.labels[each] for each in numbers], self.tree
            predictions.append(
                {
                    "label": of_chosen(labels),
                    **({"name": of_chosen([self.names[label] for label in labels])} if self.names else {}),
                    **({"score": float(scores[row, rankings[row, 0]])} if self.kind == SINGLE else {}),
                    **decided,
                    **({"path": of_chosen([tree.path(each, scores[row]) for each in numbers], [])} if tree else {}),
                    "scores": dict(zip(map(self.labels.__getitem__, shown), scores[row, shown].tolist(), strict=True)),
                }
            )
        return predictions


class ClassificationPipeline(DecodingPipeline):
    """`pipe(text)` gives `[prediction]`. With `top_k`, it gives that many labels, as transformers' does."""

    decoder_class, task_names = ClassDecoder, ("text-classification", "sentiment-analysis")
    row_keys = "text_pair", "mentions", "pair_mentions"
    setting_keys = "max_seq_length", "max_windows", "top_k", "target_accuracy"
    stock_keys = {"max_length": "max_seq_length", "truncation": None, "padding": None}

    def _sanitize_parameters(self, **kwargs: Any) -> tuple[dict, dict, dict]:
        return super()._sanitize_parameters(**kwargs | ({"top_k": kwargs["top_k"] or 0} if "top_k" in kwargs else {}))

    def __call__(self, inputs: Any = None, **kwargs: Any) -> Any:
        outputs = super().__call__(inputs, **kwargs)
        return [outputs] if isinstance(inputs, str) and "top_k" not in kwargs else outputs

    def example_of(self, row: dict[str, Any]) -> Example:
        example = super().example_of(row)
        return replace(example, texts=(example.text, row["text_pair"])) if "text_pair" in row else example

    def postprocess(self, prediction: Prediction, **options: Any) -> Any:
        if "top_k" not in options:
            return prediction
        if "scores" not in prediction:  # regression
            return [prediction]
        ranked = sorted(prediction["scores"].items(), key=lambda each: -each[1])
        return [{"label": label, "score": score} for label, score in ranked]
