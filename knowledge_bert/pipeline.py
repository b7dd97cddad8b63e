"""The question-answering pipeline that ships in a checkpoint."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import numpy as np
import torch
from transformers.pipelines.base import ChunkPipeline

from .answering import ArticleReader, ReadingOptions, best_answer, best_span, context_offsets
from .licensing import GuardedPush


class KnowledgeBertQuestionAnsweringPipeline(GuardedPush, ChunkPipeline):
    """`pipe(question=..., context=...)` gives `answer`, `score`, `start` and `end`. The context may be a whole article.

    It also takes lists, or dicts with those two keys. `max_seq_length`, `doc_stride`, `max_windows`,
    `max_answer_length` and `allow_no_answer` override what the checkpoint was trained with.
    """

    _load_tokenizer = True
    _load_processor = _load_image_processor = _load_feature_extractor = False
    _reader: ArticleReader | None = None

    def __call__(self, inputs: Any = None, *, question: Any = None, context: Any = None, **kwargs: Any) -> Any:
        if inputs is None and isinstance(question, list):
            contexts = context if isinstance(context, list) else [context] * len(question)
            inputs = [{"question": asked, "context": text} for asked, text in zip(question, contexts, strict=True)]
        return super().__call__({"question": question, "context": context} if inputs is None else inputs, **kwargs)

    def graph_info(self) -> dict[str, Any]:
        return (self.model.config.pack or {}).get("graph", {})

    def _sanitize_parameters(self, **kwargs: Any) -> tuple[dict, dict, dict]:
        known = [field.name for field in fields(ReadingOptions)]
        if unknown := sorted(set(kwargs) - set(known)):
            raise ValueError(f"This pipeline does not take {', '.join(unknown)}. It takes: {', '.join(known)}.")
        return kwargs, {}, kwargs

    def _options(self, overrides: dict[str, Any]) -> ReadingOptions:
        return ReadingOptions.from_settings({**(self.model.config.task_settings or {}), **overrides})

    def preprocess(self, example: Any, **overrides: Any) -> Iterator[dict[str, Any]]:
        if not isinstance(example, dict) or not all(
            isinstance(example.get(key), str) for key in ("question", "context")
        ):
            raise ValueError("Give a question and a context, both strings: pipe(question=..., context=...).")
        options = self._options(overrides)
        if self._reader is None or self._reader.options != options:
            self._reader = ArticleReader(self.tokenizer, options)
        windows = self._reader.best_windows(example["question"], example["context"])
        for window in windows:
            inputs = {key: torch.tensor([row]) for key, row in self._reader.tokenizer.model_inputs(window).items()}
            yield {
                **inputs,
                "offsets": context_offsets(window).tolist(),
                "context": example["context"],
                "is_last": window is windows[-1],
            }

    def _forward(self, inputs: dict[str, Any], **_: Any) -> dict[str, Any]:
        carried = {key: inputs.pop(key) for key in ("offsets", "context", "is_last")}
        output = self.model(**inputs)
        logits = {"start_logits": output.start_logits, "end_logits": output.end_logits}
        return {**carried, **logits, "attention_mask": inputs["attention_mask"]}

    def postprocess(self, windows: list[dict[str, Any]], **overrides: Any) -> dict[str, Any]:
        options = self._options(overrides)
        candidates = []
        for window in windows:
            attended = window["attention_mask"][0].bool()
            starts, ends = (window[key][0, attended].float().numpy() for key in ("start_logits", "end_logits"))
            candidates.append(best_span(starts, ends, np.array(window["offsets"]), options.max_answer_length))
        return best_answer(windows[0]["context"], candidates, options.allow_no_answer)
