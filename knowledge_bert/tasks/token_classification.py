"""Entity recognition, scored on whole entities."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from transformers import DataCollatorForTokenClassification

from ..data.sources import Source
from ..data.spans import read_entities
from ..runtime.configuration import KnowledgeBertConfig
from ..runtime.decoding import Example, Features, Prediction
from ..runtime.fusions import FUSIONS
from ..runtime.modeling_tagging import KnowledgeBertForTokenClassification
from ..runtime.pipeline_tagging import TagDecoder
from ..runtime.reading_words import LabelledSpan, as_whole_words
from ..runtime.tokenization import KnowledgeBertTokenizer
from .base import Head, Labels, Notes, Task
from .labels import count_unknown, distinct_labels, keep_order, label_facts, unknown_label
from .mention_tables import MentionTables

if TYPE_CHECKING:
    from ..data.splits import Splits
    from ..knowledge.encoder import Encoder
    from ..knowledge.pack import KnowledgePack
    from ..priors.base import Prior
    from ..priors.grounding import Grounding
    from ..priors.settings import FitSettings
    from ..priors.tagger import TypedMention

_MAX_TYPES = 1_000


class TokenClassification(TagDecoder, MentionTables, Task):
    name = "token-classification"
    model_class = KnowledgeBertForTokenClassification
    collator_class = DataCollatorForTokenClassification
    mention_keys = {"label": "predicted_label"}
    priors = ("graph",)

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
    def pack_for(cls, pack: KnowledgePack, grounding: Grounding) -> KnowledgePack:
        from ..knowledge.relinking import prefer

        return prefer(pack, grounding.members.getnnz(axis=1) > 0)

    def fit_prior(self, grounding: Grounding, encoder: Encoder, splits: Splits, settings: FitSettings) -> Prior | None:
        from ..priors.tagger import TaggerPrior

        fusion, examples = FUSIONS[self.config.fusion], splits.train
        if not (fusion.takes_vectors and fusion.keeps_text_tokens):
            raise ValueError(
                "A prior for entities needs a fusion that marks their tokens. Use --fusion residual, or --prior none."
            )
        mentions = list(self._typed_mentions(examples, grounding.labels))
        if grounding.finder is None or not (mentions or grounding.is_grounded.any()):
            return None
        spans = [[example.text[start:end] for start, end, _ in example.label] for example in examples]
        return TaggerPrior(grounding, self.tags, settings).fit(mentions, spans, self.features(examples)[0])

    def _typed_mentions(self, examples: Sequence[Example], types: Sequence[str]) -> Iterator[TypedMention]:
        from ..priors.tagger import TypedMention

        numbers = {label: number for number, label in enumerate(types, 1)}
        for example, links in zip(examples, self.links(examples), strict=True):
            spans = sorted(self._wanted(example))
            for start, end, row in links:
                span = next((each for each in spans if each.start < end and start < each.end), None)
                yield (
                    TypedMention(row - 1, numbers.get(span.label, 0), span[:2] != (start, end), example.text)
                    if span
                    else TypedMention(row - 1, 0, False, example.text)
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

    def features(self, examples: Sequence[Example]) -> tuple[list[Features], Notes]:
        features: list[Features] = []
        numbers = {label.casefold(): index for index, label in self.config.id2label.items()}
        notes = self.review(examples)
        for example, laid_out in zip(examples, self._inputs(examples), strict=True):
            tags = ["O"] * len(laid_out.words)
            for entity in sorted(example.label, key=lambda each: each.start - each.end):
                inside = laid_out.words_in(entity.start, entity.end)
                if any(tags[index] != "O" for index in inside):
                    notes["entities left out of training for overlapping a longer one"] += 1
                    continue
                for index in inside:
                    tags[index] = f"{'B' if index == inside[0] else 'I'}-{self._spellings[entity.label.casefold()]}"
            features += laid_out.labelled([numbers[tag.casefold()] for tag in tags])
        return features, notes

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
