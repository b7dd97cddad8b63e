"""From a text or a pair to one label, several labels or a number."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import torch

from .batching import plain_ids
from .decoding import Decoder, Example, Features, Forward, Prediction
from .pipeline_base import DecodingPipeline
from .tokenization_layout import Layout, Segment

SINGLE, MULTIPLE, REGRESSION = "single_label_classification", "multi_label_classification", "regression"
_MANY_LABELS, _TOP_K = 100, 10
_CHARACTERS_A_TOKEN = 32  # generously


class ClassDecoder(Decoder):
    """`names` are those of the entities, if the labels are their ids."""

    def __init__(self, tokenizer: Any, config: Any, **overrides: Any) -> None:
        super().__init__(tokenizer, config, **overrides)
        self.kind = config.problem_type or (REGRESSION if config.num_labels == 1 else SINGLE)
        self.labels = [config.id2label[index] for index in range(config.num_labels)]
        lexicon = tokenizer.lexicon if self.settings.get("labels_are_entities") else None
        self.names = {label: lexicon.name(lexicon.row(label)) for label in self.labels} if lexicon else {}
        self.has_many_labels = self.settings.get("labels_from_graph") and len(self.labels) > _MANY_LABELS
        self._top_k = self.settings.get("top_k", _TOP_K if self.has_many_labels else 0)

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

    def predict_part(self, forward: Forward, examples: Sequence[Example], batch_size: int) -> list[Prediction]:
        inputs, are_cut = zip(*self._laid_out(examples), strict=True)
        return [
            self._decode(logits, example) | ({"truncated": True} if is_cut else {})
            for logits, example, is_cut in zip(self.logits(forward, inputs, batch_size), examples, are_cut, strict=True)
        ]

    def _decode(self, logits: np.ndarray, example: Example) -> Prediction:
        if self.kind == REGRESSION:
            return {"label": float(logits[0])}
        values, order = torch.from_numpy(logits), np.argsort(-logits, kind="stable")
        scores = (values.softmax(0) if self.kind == SINGLE else values.sigmoid()).numpy()
        if self.kind == SINGLE:
            chosen = [self.labels[order[0]]]
            prediction: Prediction = {"label": chosen[0], "score": float(scores[order[0]])}
        else:
            chosen = [self.labels[index] for index in np.flatnonzero(scores > self.settings.get("threshold", 0.5))]
            prediction = {"label": chosen}
        if self.names:
            names = [self.names[label] for label in chosen]
            prediction = {
                "label": prediction["label"],
                "name": names if self.kind == MULTIPLE else names[0],
                **prediction,
            }
        shown = order[: self._top_k].tolist() if self._top_k else range(len(scores))
        prediction["scores"] = {self.labels[index]: float(scores[index]) for index in shown}
        return prediction


class ClassificationPipeline(DecodingPipeline):
    """`pipe(text)` gives `[prediction]`. With `top_k`, it gives that many labels, as transformers' does."""

    decoder_class, task_names = ClassDecoder, ("text-classification", "sentiment-analysis")
    row_keys = "text_pair", "mentions", "pair_mentions"
    setting_keys = "max_seq_length", "top_k"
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
