"""Entity recognition, scored on whole entities."""

from __future__ import annotations

import logging
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from transformers import DataCollatorForTokenClassification

from ..configuration import KnowledgeBertConfig
from ..data.examples import Example
from ..data.sources import Source
from ..data.spans import LabelledSpan, entities_of_tags, read_entities
from ..modeling import KnowledgeBertForTokenClassification
from ..modeling_base import KnowledgeBertPreTrainedModel
from ..tagging import TaggerInput, as_whole_words, tagger_inputs
from ..teaching.teacher import Blend, Lesson, Teacher
from ..tokenization import KnowledgeBertTokenizer
from .base import Features, Forward, Head, Labels, Notes, Prediction, Task
from .labels import count_unknown, distinct_labels, keep_order, label_facts, unknown_label

if TYPE_CHECKING:
    from ..knowledge.pack import KnowledgePack
    from ..teaching.meanings import Meanings
    from ..teaching.tag_prior import TypedMention

logger = logging.getLogger(__name__)

_MAX_TYPES = 1_000


class TokenClassification(Task):
    name = "token-classification"
    model_class = KnowledgeBertForTokenClassification
    collator_class = DataCollatorForTokenClassification
    examples_at_once = 128
    priors = ("graph",)
    pipeline_call = 'text, aggregation_strategy="first", stride=64'  # the stride makes it read a long text to its end

    def __init__(self, tokenizer: KnowledgeBertTokenizer, config: KnowledgeBertConfig, **overrides: Any) -> None:
        super().__init__(tokenizer, config, **overrides)
        self.tags = [config.id2label[index] for index in range(config.num_labels)]
        self._spellings = {tag[2:].casefold(): tag[2:] for tag in self.tags if tag != "O"}
        successors = tokenizer.lexicon.successors if tokenizer.lexicon else {}
        retired = {old.casefold(): new for old, new in successors.items() if new.casefold() in self._spellings}
        self._spellings = retired | self._spellings

    @classmethod
    def read(cls, source: Source) -> Iterable[Example]:
        return read_entities(source)

    @classmethod
    def configure(cls, examples: Sequence[Example], settings: Mapping[str, Any], known: Labels) -> Head:
        types = known.declared or sorted(distinct_labels(each.label for example in examples for each in example.label))
        if not types:
            raise ValueError(
                "No training example has an entity. Check the tags, or name their column with --label_column."
            )
        if len(known.declared) > _MAX_TYPES:
            raise ValueError(
                f"{len(types):,} types of entity are too many to tag; the limit is {_MAX_TYPES:,}. Group them with "
                "--label_entities, or keep fewer with --labels_under."
            )
        id2label = keep_order(["O", *(f"{prefix}-{name}" for name in types for prefix in "BI")], known.of_head)
        return Head({"id2label": id2label}, dict(settings), cls.classes_of(list(id2label.values())), suits_prior=True)

    @classmethod
    def classes_of(cls, labels: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(tag[2:] for tag in labels if tag != "O"))

    @classmethod
    def labels_in(cls, example: Example) -> list[str]:
        return [each.label for each in example.label]

    @classmethod
    def pack_for(cls, pack: KnowledgePack, meanings: Meanings) -> KnowledgePack:
        from ..knowledge.relinking import prefer

        return prefer(pack, meanings.members.getnnz(axis=1) > 0)

    def lesson(
        self,
        model: KnowledgeBertPreTrainedModel,
        teacher: Teacher,
        examples: Sequence[Example],
        unlabelled: Sequence[Example],
    ) -> Lesson | None:
        from ..knowledge.hierarchy import parents_matrix
        from ..knowledge.indexing import graph_of
        from ..teaching.meanings import describe_meanings
        from ..teaching.settings import FitSettings
        from ..teaching.tag_prior import declared_types, fit_tag_prior, learned_types, tagger_weight

        meanings, fusion = teacher.meanings, model.base_model.fusion
        if not (fusion.takes_vectors and fusion.keeps_text_tokens):
            raise ValueError(
                "A prior for entities needs a fusion that marks their tokens. Use --fusion residual, or --prior none."
            )
        mentions = list(self._typed_mentions(examples, meanings.labels))
        if teacher.finder is None or teacher.pack is None or not (mentions or meanings.is_grounded.any()):
            return None
        if unlabelled:
            logger.warning("Entity recognition learns nothing from unlabelled texts, so they are not used.")
        types = declared_types(meanings)
        if mentions:
            types = learned_types(types, parents_matrix(graph_of(teacher.pack.lexicon)), mentions, len(meanings.labels))
        numbers = {tag: number for number, tag in enumerate(self.tags)}
        buffers = fit_tag_prior(types, meanings.labels, numbers, self.features(examples)[0] if examples else [])
        texts_with = Counter(
            row - 1
            for links in self.links(list({each.text: each for each in examples}.values()))
            for row in {link[2] for link in links}
        )
        commonest = [entity for entity, count in texts_with.most_common() if count >= FitSettings.min_texts]
        learned = {
            label: [each for each in commonest if types[each] == number][:3]
            for number, label in enumerate(meanings.labels, 1)
        }
        spans = [[example.text[start:end] for start, end, _ in example.label] for example in examples]
        weight = tagger_weight(types, mentions, spans)
        blend = Blend(encoder=1.0, head=min(weight, 1), prior=min(1 / weight, 1))
        return Lesson(buffers, describe_meanings(meanings, teacher.finder, learned), blend)

    def _typed_mentions(self, examples: Sequence[Example], types: Sequence[str]) -> Iterator[TypedMention]:
        from ..teaching.tag_prior import TypedMention

        numbers = {label: number for number, label in enumerate(types, 1)}
        for example, links in zip(examples, self.links(examples), strict=True):
            spans = sorted(self._wanted(example))
            for start, end, row in links:
                span = next((each for each in spans if each.start < end and start < each.end), None)
                yield (
                    TypedMention(row - 1, numbers.get(span.label, 0), span[:2] != (start, end))
                    if span
                    else TypedMention(row - 1, 0, False)
                )

    def card_facts(self) -> list[tuple[str, object]]:
        return label_facts(self.tags)

    def _wanted(self, example: Example) -> set[LabelledSpan]:
        """The example's entities as the model learns them and can give them: whole words, and its own labels."""
        spans = (
            LabelledSpan(*as_whole_words(example.text, start, end), self._spellings.get(label.casefold(), label))
            for start, end, label in example.label or ()
        )
        return {each for each in spans if each.start < each.end}

    def check_labels(self, examples: Sequence[Example]) -> None:
        for example in examples:
            for label in self.labels_in(example):
                if label.casefold() not in self._spellings:
                    raise unknown_label(example.place, label, self._spellings)

    def review(self, examples: Sequence[Example]) -> Notes:
        labels = (each.label for example in examples for each in self._wanted(example))
        notes = count_unknown(labels, self._spellings.values())
        for example in examples:
            for start, end, _ in example.label or ():
                first, stop = as_whole_words(example.text, start, end)
                notes["spans trimmed of spaces"] += first > start or stop < end
                notes["spans widened to whole words"] += first < start or stop > end
        return notes

    def _inputs(self, examples: Sequence[Example]) -> Iterator[TaggerInput]:
        texts, stride = [example.text for example in examples], self.settings.get("doc_stride")
        return tagger_inputs(self.tokenizer, texts, self.links(examples), self.max_length, stride)

    def features(self, examples: Sequence[Example]) -> tuple[list[Features], Notes]:
        features: list[Features] = []
        numbers = {label.casefold(): index for index, label in self.config.id2label.items()}
        notes = self.review(examples)
        for example, laid_out in zip(examples, self._inputs(examples), strict=True):
            tags = ["O"] * len(laid_out.words)
            for entity in sorted(example.label, key=lambda each: each.start - each.end):
                inside = laid_out.words_in(entity.start, entity.end)
                if any(tags[index] != "O" for index in inside):
                    notes["entities left out of training, as they overlap a longer one"] += 1
                    continue
                for index in inside:
                    tags[index] = f"{'B' if index == inside[0] else 'I'}-{self._spellings[entity.label.casefold()]}"
            features += laid_out.labelled([numbers[tag.casefold()] for tag in tags])
        return features, notes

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

    @staticmethod
    def _found(prediction: Prediction) -> set[LabelledSpan]:
        return {LabelledSpan(each["start"], each["end"], each["label"]) for each in prediction["entities"]}

    def metrics(self, predictions: Sequence[Prediction], examples: Sequence[Example]) -> dict[str, float]:
        from .metrics import Sets

        scores = Sets().compute(
            predictions=[list(map(repr, self._found(prediction))) for prediction in predictions],
            references=[list(map(repr, self._wanted(example))) for example in examples],
        )
        return {name: scores[name] for name in ("precision", "recall", "f1")}

    def item_score(self, prediction: Prediction, example: Example) -> tuple[float, float]:
        found, wanted = self._found(prediction), self._wanted(example)
        return 200 * len(found & wanted), len(found) + len(wanted)

    def baseline(self, training: Sequence[Example]) -> Prediction:
        return {"entities": []}

    def describe(self, example: Example, prediction: Prediction | None = None) -> str:
        entities = sorted(self._wanted(example) if prediction is None else self._found(prediction))
        return (
            ", ".join(dict.fromkeys(f"{example.text[start:end]} ({label})" for start, end, label in entities))
            or "(none)"
        )

    def change(self, prediction: Prediction, without: Prediction) -> dict[str, Any]:
        def only_in(first: Prediction, second: Prediction) -> list[dict[str, Any]]:
            others = self._found(second)
            return [
                each
                for each in first["entities"]
                if LabelledSpan(each["start"], each["end"], each["label"]) not in others
            ]

        return {"lost": only_in(prediction, without), "gained": only_in(without, prediction)}
