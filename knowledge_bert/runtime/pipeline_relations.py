"""From two spans of a text to their relation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .decoding import Example, Prediction, naming
from .pipeline_base import DecodingPipeline
from .pipeline_classification import ClassDecoder, Windows
from .reading_pairs import PairReader, span_in

ROLES = "head", "tail"


class RelationDecoder(ClassDecoder):
    default_settings = {"max_seq_length": 256, "chain_length": 6, "chain_width": 200}
    gives_decisions = False  # its negative label is an answer like any other

    def __init__(self, tokenizer: Any, config: Any, **overrides: Any) -> None:
        super().__init__(tokenizer, config, **overrides)
        chains = self.settings["chain_length"], self.settings["chain_width"]
        self.reader = PairReader(tokenizer, self.max_length, config.num_relations, *chains)

    def shortened(self, example: Example) -> Example:
        return example

    def windows(self, examples: Sequence[Example]) -> list[Windows]:
        laid_out = []
        for example, links in zip(examples, self.links(examples), strict=True):
            with naming(example.place):
                inputs, is_cut = self.reader.inputs(example.text, example.spans, links)
            laid_out.append(Windows([inputs], is_cut))
        return laid_out

    def _decode(self, logits: np.ndarray, fits: np.ndarray, examples: Sequence[Example]) -> list[Prediction]:
        return [
            {
                role: {"start": start, "end": end, "text": example.text[start:end]}
                for role, (start, end) in zip(ROLES, example.spans, strict=True)
            }
            | prediction
            for example, prediction in zip(examples, super()._decode(logits, fits, examples), strict=True)
        ]


class RelationPipeline(DecodingPipeline):
    """`pipe(text, head=..., tail=...)`. A span has a `start` and an `end`, or is words that stand once in the text."""

    decoder_class, task_names = RelationDecoder, ("relation-classification", "text-classification")
    row_keys = *ROLES, "mentions"

    def example_of(self, row: dict[str, Any]) -> Example:
        if not row.keys() >= set(ROLES):
            raise ValueError("Give a text, a head and a tail: pipe(text, head=..., tail=...).")
        return replace(super().example_of(row), spans=tuple(span_in(row["text"], row[role], role) for role in ROLES))
