"""LabelledSpan recognition, scored on whole entities."""

import logging
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import regex
from scipy.special import softmax
from transformers import DataCollatorForTokenClassification

from ..configuration import KnowledgeBertConfig
from ..data.examples import Example
from ..data.sources import Source
from ..data.spans import LabelledSpan, entities_of_tags, read_entities
from ..encoding import KnowledgeEncoding
from ..knowledge.hierarchy import parents_matrix
from ..knowledge.indexing import graph_of
from ..knowledge.pack import KnowledgePack
from ..knowledge.relinking import prefer
from ..layout import Layout
from ..modeling import KnowledgeBertForTokenClassification
from ..modeling_base import KnowledgeBertPreTrainedModel
from ..teaching.meanings import Meanings, describe_meanings
from ..teaching.tag_prior import TypedMention, declared_types, fit_tag_prior, learned_types, tagger_weight
from ..teaching.teacher import Blend, Lesson, Teacher
from ..tokenization import KnowledgeBertTokenizer
from .base import Features, Forward, Head, Labels, Notes, Prediction, Task
from .labels import count_unknown, distinct_labels, keep_order, label_facts, with_declared
from .metrics import Sets

logger = logging.getLogger(__name__)

# Words are the same for every backbone: runs of letters and digits, and single other characters.
_WORD = regex.compile(r"[\p{L}\p{N}\p{M}--\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]+|\S", regex.V1)
_SENTENCE_BREAK = regex.compile(r"(?<=[\p{Ll}\p{N})%]{2}[.?!]|\p{Lu}{2}[.?!])\s+(?=\p{Lu})|[。！？]\s*")
_IGNORED = -100
_MAX_TYPES = 1_000


def _word_starts(
    encoding: KnowledgeEncoding, words: list[tuple[int, int]], ends: list[int]
) -> Iterator[tuple[int, int]]:
    """(position, word) for each token that holds a word's first character."""
    seen = -1
    for position, ((start, end), sequence) in enumerate(zip(encoding.offsets, encoding.sequence_ids, strict=True)):
        word = bisect_left(ends, start + 1)
        if sequence is not None and seen < word < len(words) and start <= words[word][0] < end:
            seen = word
            yield position, word


class TokenClassification(Task):
    name = "token-classification"
    model_class = KnowledgeBertForTokenClassification
    collator_class = DataCollatorForTokenClassification
    examples_at_once = 128
    priors = ("graph",)
    pipeline_call = 'text, aggregation_strategy="first"'

    def __init__(self, tokenizer: KnowledgeBertTokenizer, config: KnowledgeBertConfig, **overrides: Any) -> None:
        super().__init__(tokenizer, config, **overrides)
        self.tags = [config.id2label[index] for index in range(config.num_labels)]
        self._spellings = {tag[2:].casefold(): tag[2:] for tag in self.tags}

    @classmethod
    def read(cls, source: Source) -> list[Example]:
        return read_entities(source)

    @classmethod
    def configure(cls, examples: Sequence[Example], settings: Mapping[str, Any], known: Labels) -> Head:
        used = (
            []
            if known.are_all
            else sorted(distinct_labels(each.label for example in examples for each in example.label))
        )
        types = with_declared(used, known.declared)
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
    def pack_for(cls, pack: KnowledgePack, meanings: Meanings) -> KnowledgePack:
        return prefer(pack, meanings.members.getnnz(axis=1) > 0)

    def lesson(
        self,
        model: KnowledgeBertPreTrainedModel,
        teacher: Teacher,
        examples: Sequence[Example],
        unlabelled: Sequence[Example],
    ) -> Lesson | None:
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
        commonest = [entity for entity, _ in Counter(each.entity for each in mentions).most_common()]
        learned = {
            label: [each for each in commonest if types[each] == number][:3]
            for number, label in enumerate(meanings.labels, 1)
        }
        spans = [[example.text[start:end] for start, end, _ in example.label] for example in examples]
        weight = tagger_weight(types, mentions, spans)
        blend = Blend(encoder=1.0, head=min(weight, 1), prior=min(1 / weight, 1))
        return Lesson(buffers, describe_meanings(meanings, teacher.finder, learned), blend)

    def _typed_mentions(self, examples: Sequence[Example], types: Sequence[str]) -> Iterator[TypedMention]:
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
        """The example's entities, with their labels spelled as the model spells them."""
        return {
            each._replace(label=self._spellings.get(each.label.casefold(), each.label)) for each in example.label or ()
        }

    def review(self, examples: Sequence[Example]) -> Notes:
        return count_unknown(
            (each.label for example in examples for each in self._wanted(example)), self._spellings.values()
        )

    def _inputs(self, examples: Sequence[Example]) -> Iterator[tuple[list[tuple[int, int]], list[Any]]]:
        """Each example's words, and its inputs with their word starts. A text is linked whole and read by sentence."""
        layout = Layout(self.tokenizer)
        room = self.max_length - layout.special_count(1)
        stride = self.settings.get("doc_stride", room // 3)
        segments = layout.segments([example.text for example in examples], self.links(examples), 0)
        for example, segment in zip(examples, segments, strict=True):
            layout.rooms([segment], "longest_first", self.max_length, stride)
            words = [word.span() for word in _WORD.finditer(example.text)]
            word_ends, token_ends = [end for _, end in words], [token.offsets[1] for token in segment.tokens]
            breaks = (bisect_left(token_ends, each.end() + 1) for each in _SENTENCE_BREAK.finditer(example.text))
            encodings = [
                layout.assemble((segment, span, room))
                for sentence in pairwise(sorted({0, *breaks, len(token_ends)}))
                for span in segment.windows(room, stride, within=sentence)
            ]
            yield words, [(encoding, list(_word_starts(encoding, words, word_ends))) for encoding in encodings]

    def features(self, examples: Sequence[Example]) -> tuple[list[Features], Notes]:
        features, numbers = [], {label.casefold(): index for index, label in self.config.id2label.items()}
        notes: Notes = Counter()
        for example, (words, inputs) in zip(examples, self._inputs(examples), strict=True):
            tags = ["O"] * len(words)
            for entity in sorted(example.label, key=lambda each: each.start - each.end):
                if entity.label.casefold() not in self._spellings:
                    raise ValueError(
                        f"{example.place}: {entity.label!r} is none of the graph's labels. Give an entity's id."
                    )
                inside = [
                    index for index, (start, end) in enumerate(words) if start < entity.end and entity.start < end
                ]
                if any(tags[index] != "O" for index in inside):
                    notes["entities left out of training, as they overlap a longer one"] += 1
                    continue
                for index in inside:
                    tags[index] = f"{'B' if index == inside[0] else 'I'}-{entity.label}"
            for encoding, starts in inputs:
                labels = [_IGNORED] * len(encoding)
                for position, word in starts:
                    labels[position] = numbers[tags[word].casefold()]
                if starts:
                    features.append({**self.tokenizer.model_inputs(encoding), "labels": labels})
        return features, notes

    def predict_part(self, forward: Forward, examples: Sequence[Example], batch_size: int) -> list[Prediction]:
        prepared = list(self._inputs(examples))
        features = [self.tokenizer.model_inputs(encoding) for _, inputs in prepared for encoding, _ in inputs]
        logits = iter(self.logits(forward, features, batch_size))
        predictions = []
        for example, (words, inputs) in zip(examples, prepared, strict=True):
            # A word in two windows gets the mean of both.
            totals, counts = np.zeros((len(words), self.config.num_labels)), np.zeros(len(words))
            for _, starts in inputs:
                positions, indices = np.array(starts, dtype=int).reshape(-1, 2).T
                totals[indices] += softmax(next(logits)[positions], axis=-1)
                counts[indices] += 1
            read = np.flatnonzero(counts)
            scores, spans = totals[read] / counts[read, None], [words[index] for index in read]
            tags = [self.config.id2label[index] for index in scores.argmax(1).tolist()]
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
