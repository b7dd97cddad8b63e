"""From a text of any length to the entities in it, each with its type."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .decoding import Decoder, Example, Forward, Prediction
from .pipeline_base import DecodingPipeline
from .reading_words import TaggerInput, entities_of_tags, tagger_inputs


class TagDecoder(Decoder):
    examples_at_once = 128

    def _inputs(self, examples: Sequence[Example]) -> Iterator[TaggerInput]:
        texts, stride = [example.text for example in examples], self.settings.get("doc_stride")
        return tagger_inputs(self.tokenizer, texts, self.links(examples), self.max_length, stride)

    def predict_part(self, forward: Forward, examples: Sequence[Example], batch_size: int) -> list[Prediction]:
        prepared = list(self._inputs(examples))
        logits = iter(self.logits(forward, [inputs for each in prepared for inputs, _ in each.windows], batch_size))
        predictions = []
        for example, laid_out in zip(examples, prepared, strict=True):
            probabilities = laid_out.probabilities(logits, self.config.num_labels)
            read = np.flatnonzero(probabilities.any(axis=1))
            scores, spans = probabilities[read], [laid_out.words[index] for index in read]
            tags = [self.config.id2label[index] for index in scores.argmax(1).tolist()]
            for index, word in enumerate(read.tolist()):
                if word in laid_out.list_items and tags[index][0] in "IMEL":
                    tags[index] = f"B{tags[index][1:]}"
            starts, confidence = [start for start, _ in spans], scores.max(1)
            entities = [
                {
                    **entity._asdict(),
                    "text": example.text[entity.start : entity.end],
                    "score": float(
                        confidence[bisect_left(starts, entity.start) : bisect_left(starts, entity.end)].mean()
                    ),
                }
                for entity in entities_of_tags(tags, spans)
            ]
            predictions.append({"entities": entities})
        return predictions


class TaggingPipeline(DecodingPipeline):
    """`pipe(text)` gives the entities. Each also has transformers' keys: `entity_group` and `word`."""

    decoder_class, task_names = TagDecoder, ("token-classification", "ner")
    setting_keys = "max_seq_length", "doc_stride"
    stock_keys = {"stride": "doc_stride", "aggregation_strategy": None}  # only each word's first token is trained

    def postprocess(self, prediction: Prediction, **_: Any) -> list[dict[str, Any]]:
        return [{**each, "entity_group": each["label"], "word": each["text"]} for each in prediction["entities"]]
