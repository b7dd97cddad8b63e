"""From a text or a pair to one label, several labels or a number."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress, islice
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch

from .batching import logits_of, plain_ids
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
        count, rows, are_cut = len(self.labels), [], []
        for laid_out in map(self.windows, self.parts(examples)):
            inputs = [window for each in laid_out for window in each.inputs]
            found = iter(logits_of(partial(forward, outputs=outputs), self.tokenizer, inputs, batch_size))
            for windows, is_cut in laid_out:
                of_windows = np.stack(list(islice(found, len(windows))))
                rows.append(self._of_whole(of_windows, windows, decider) if len(windows) > 1 else of_windows[0])
                are_cut.append(is_cut)
        table = np.stack(rows) if rows else np.zeros((0, count + 2 * self.gives_fit), np.float32)
        return Scored(table[:, :count], table[:, count:], are_cut)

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
        decider = Decider(self.settings)
        return [
            self._decode(logits, example, decider, float(decider.fit_margin(fit)))
            | ({"truncated": True} if is_cut else {})
            for example, logits, fit, is_cut in zip(examples, *self.scored(forward, examples, batch_size), strict=True)
        ]

    def answer(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the labels that these logits give, and their log odds. The negative label is none."""
        if self.kind == MULTIPLE:
            chosen = np.flatnonzero(torch.from_numpy(logits).sigmoid().numpy() > self.settings.get("threshold", 0.5))
            return chosen, logits[chosen]
        chosen = np.setdiff1d([logits.argmax()], [] if self.negative is None else [self.negative])
        return chosen, np.array([log_odds(logits, each) for each in chosen.tolist()])

    def ranking(self, logits: np.ndarray) -> np.ndarray:
        order = np.argsort(-logits, kind="stable")
        return order[order != self.negative]

    def _decode(self, logits: np.ndarray, example: Example, decider: Decider, fit_margin: float) -> Prediction:
        if self.kind == REGRESSION:
            return {"label": float(logits[0])}
        values, order, (chosen, odds) = torch.from_numpy(logits), self.ranking(logits), self.answer(logits)
        scores = (values.softmax(0) if self.kind == SINGLE else values.sigmoid()).numpy()
        shown = np.sort(order) if not self._top_k else order[: self._top_k]
        decided = {}
        if self.decides:
            has_words = any(character.isalnum() for text in example.texts for character in text)
            of_best = odds if self.kind == MULTIPLE else log_odds(logits, order[0])
            confidence = decider.confidence(of_best, fit_margin) * has_words
            decision = decider.decision(confidence, has_words and fit_margin >= 0) if len(chosen) else NONE
            decided, chosen = (
                {"confidence": confidence, "decision": decision},
                chosen[: 0 if decision == NONE else None],
            )

        def of_chosen(values: list[Any], without: Any = None) -> Any:
            return values if self.kind == MULTIPLE else values[0] if values else without

        labels = [self.labels[index] for index in chosen]
        return {
            "label": of_chosen(labels),
            **({"name": of_chosen([self.names[label] for label in labels])} if self.names else {}),
            **({"score": float(scores[order[0]])} if self.kind == SINGLE else {}),
            **decided,
            **({"path": of_chosen([self.tree.path(index, scores) for index in chosen], [])} if self.tree else {}),
            "scores": {self.labels[index]: float(scores[index]) for index in shown.tolist()},
        }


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
