"""Entity linking: find the mentions in a text, and rank the graph's entities for each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from transformers import DataCollatorForTokenClassification

from ..data.linked_spans import LinkedSpan, as_in_graph, count_right, link_scores, read_linked
from ..data.sources import Source
from ..runtime.configuration import KnowledgeBertConfig
from ..runtime.decoding import Example, Features, Forward, Prediction
from ..runtime.dictionary_lexicon import Lexicon, Link
from ..runtime.linker import BEGINS, INSIDE, OUTSIDE
from ..runtime.linker_spans import Passage
from ..runtime.modeling import ModelWithHead
from ..runtime.modeling_linking import KnowledgeBertForEntityLinking
from ..runtime.pipeline_linking import LinkDecoder
from ..runtime.reading_words import tagger_inputs
from ..runtime.tokenization import KnowledgeBertTokenizer
from .base import Head, Labels, Notes, Task
from .mention_tables import MentionTables

if TYPE_CHECKING:
    from ..data.splits import Splits
    from ..knowledge.encoder import Encoder
    from ..knowledge.pack import KnowledgePack
    from ..priors.base import Prior
    from ..priors.grounding import Grounding
    from ..priors.linker import LinkerPrior
    from ..priors.settings import FitSettings

KEPT_MENTIONS = "kept_mentions"


def _overlap(example: Example) -> bool:
    return any(right[0] < left[1] for left, right in pairwise(sorted({each[:2] for each in example.label})))


class EntityLinking(LinkDecoder, MentionTables, Task):
    name = "entity-linking"
    model_class = KnowledgeBertForEntityLinking
    collator_class = DataCollatorForTokenClassification
    names_entities = True
    mention_keys = {"entity_id": "predicted_label", "name": "predicted_name"}
    priors = ("graph", "names")
    own_flags = ("nested_mentions",)
    hub_task = "token-classification"
    limit = "A score ranks and filters links, and is no calibrated probability. A negated mention is linked too."

    def __init__(self, tokenizer: KnowledgeBertTokenizer, config: KnowledgeBertConfig, **overrides: Any) -> None:
        super().__init__(tokenizer, config, **overrides)
        assert tokenizer.lexicon is not None
        self._lexicon: Lexicon = tokenizer.lexicon

    @classmethod
    def read(cls, source: Source) -> Iterable[Example]:
        return read_linked(source)

    @classmethod
    def configure(cls, examples: Sequence[Example], settings: Mapping[str, Any], known: Labels) -> Head:
        # One stray overlap does not show that the corpus nests its mentions.
        nests = {"nested_mentions": 10 * sum(map(_overlap, examples)) >= len(examples)} if examples else {}
        return Head({"id2label": {OUTSIDE: "O", BEGINS: "B-mention", INSIDE: "I-mention"}}, {**nests, **settings})

    @classmethod
    def pack_for(cls, pack: KnowledgePack, grounding: Grounding) -> KnowledgePack:
        from ..knowledge.relinking import prefer

        return prefer(pack, grounding.members.getnnz(axis=1) > 0)

    def _wanted(self, example: Example) -> list[LinkedSpan]:
        return as_in_graph(example.label or (), self._lexicon)

    def fit_prior(self, grounding: Grounding, encoder: Encoder, splits: Splits, settings: FitSettings) -> Prior:
        from ..priors.linker import LinkerPrior

        return self._with_mentions(LinkerPrior.of_graph(grounding, encoder, settings), splits.train)

    def extend_prior(self, model: ModelWithHead, examples: Sequence[Example], settings: FitSettings) -> Prior:
        from ..knowledge.encoder import Encoder
        from ..priors.linker import LinkerPrior

        return self._with_mentions(
            LinkerPrior(
                model.prior, Encoder(model.name_encoder, self.tokenizer, pooling=model.model.sentence_pooling), settings
            ),
            examples,
        )

    def _with_mentions(self, prior: LinkerPrior, examples: Sequence[Example]) -> Prior:
        rows = set(prior.index.entity_rows.tolist())
        mentions = [
            [
                (passage.span(start, end).phrase, row)
                for start, end, ids in self._wanted(example)
                for row in map(self._lexicon.row, ids)
                if row in rows
            ]
            for example in examples
            for passage in [Passage(example.text, prior.index.spelling, lambda word: True)]
        ]
        if examples and not any(mentions):
            raise ValueError(
                f"No labelled mention, from {examples[0].place} on, has the id of one of the linker's entities, such "
                f"as {self._lexicon.entity_id(min(rows))}. Give the graph that the texts were labelled with."
            )
        self.settings[KEPT_MENTIONS] = self.settings.get(KEPT_MENTIONS, 0) + len(set().union(*mentions))
        return prior.fit(mentions)

    def card_facts(self) -> list[tuple[str, object]]:
        kept = self.settings.get(KEPT_MENTIONS)
        return [("Labelled mentions that it keeps as names, word for word", f"{kept:,}")] if kept else []

    def review(self, examples: Sequence[Example]) -> Notes:
        spans = [each for example in examples for each in example.label or ()]
        unknown = [each for each in as_in_graph(spans, self._lexicon) if not any(map(self._lexicon.row, each.ids))]
        return Counter(
            {
                "mentions without an id, which are left out": sum(not each.ids for each in spans),
                "mentions whose id the graph lacks, which the linker cannot get right": len(unknown),
                "texts with mentions inside others, which need --nested_mentions": sum(
                    _overlap(each) for each in examples if each.label and not self.settings.get("nested_mentions")
                ),
            }
        )

    def features(self, examples: Sequence[Example]) -> tuple[list[Features], Notes]:
        """The tagger learns the outermost mentions."""
        texts, stride = [each.text for each in examples], self.settings.get("doc_stride")
        features: list[Features] = []
        inputs = tagger_inputs(self.tokenizer, texts, self.links(examples), self.max_length, stride)
        for example, laid_out in zip(examples, inputs, strict=True):
            tags = [OUTSIDE] * len(laid_out.words)
            for start, end, _ in sorted(self._wanted(example), key=lambda each: each.start - each.end):
                if (words := laid_out.words_in(start, end)) and not any(tags[word] for word in words):
                    tags[words.start : words.stop] = [BEGINS] + [INSIDE] * (len(words) - 1)
            features += laid_out.labelled(tags)
        return features, self.review(examples)

    def predict_part(self, forward: Forward, examples: Sequence[Example], batch_size: int) -> list[Prediction]:
        predictions = super().predict_part(forward, examples, batch_size)
        for example, prediction in zip(examples, predictions, strict=True):
            if example.label is not None:
                spans = [each[:2] for each in self._wanted(example)]
                named = self.linker_of(forward).predict(example.text, spans, {"top_k": 5})["entities"]
                prediction["ids_of_labelled_spans"] = [
                    [one["entity_id"] for one in each["candidates"]] for each in named
                ]
        return predictions

    def _counts(self, prediction: Prediction, example: Example) -> tuple[int, int, int]:
        found, wanted = _links_in(prediction), self._wanted(example)
        return count_right(found, wanted), len(found), len(wanted)

    def metrics(self, predictions: Sequence[Prediction], examples: Sequence[Example]) -> dict[str, float]:
        pairs = list(zip(predictions, examples, strict=True))
        right, found, wanted = map(sum, zip(*(self._counts(*pair) for pair in pairs), strict=True))
        named = [
            (ranked, set(span.ids))
            for prediction, example in pairs
            for ranked, span in zip(prediction["ids_of_labelled_spans"], self._wanted(example), strict=True)
        ]
        return link_scores(right, found, wanted) | {
            f"accuracy_at_{rank}": sum(not ids.isdisjoint(ranked[:rank]) for ranked, ids in named) / max(wanted, 1)
            for rank in (1, 5)
        }

    def item_score(self, prediction: Prediction, example: Example) -> tuple[float, float]:
        right, found, wanted = self._counts(prediction, example)
        return 200 * right, found + wanted

    def baseline(self, training: Sequence[Example]) -> Prediction:
        return {"entities": []}

    def describe(self, example: Example, prediction: Prediction | None = None) -> str:
        labelled = [(start, end, "|".join(ids)) for start, end, ids in self._wanted(example)]
        links = labelled if prediction is None else _links_in(prediction)
        return ", ".join(dict.fromkeys(f"{example.text[start:end]} ({ids})" for start, end, ids in links)) or "(none)"

    def shown_links(self, example: Example, prediction: Prediction, index: int) -> list[Link]:
        return self.tokenizer.links_in([example.text], [prediction["entities"]])[0]

    def explains(self, link: Link, index: int, prediction: Prediction) -> bool:
        return False  # the entities are the prediction: `evidence` explains them

    def change(self, prediction: Prediction, without: Prediction) -> dict[str, Any]:
        return {}

    def evidence(self, forward: Forward, example: Example, prediction: Prediction) -> dict[str, Any]:
        linker, given = self.linker_of(forward), self.spans_to_name(example)
        found = linker.find(example.text, self.settings) if given is None else linker.name(example.text, given)
        return {
            "explanation": [
                {
                    **{key: entity[key] for key in ("start", "end", "entity_id")},
                    "read_as": span.phrase,
                    "nearest_name": linker.index.names[best.name],
                    "likeness": best.likeness,
                }
                for (span, (best, *_), _), entity in zip(found, prediction["entities"], strict=True)
            ]
        }


def _links_in(prediction: Prediction) -> list[tuple[int, int, str]]:
    return [(each["start"], each["end"], each["entity_id"]) for each in prediction["entities"]]
