"""Entity linking: find the mentions in a text, and rank the graph's entities for each."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from transformers import DataCollatorForTokenClassification

from ..batching import pool_texts
from ..configuration import KnowledgeBertConfig
from ..data.examples import Example
from ..data.linked_spans import LinkedSpan, as_in_graph, count_right, link_scores, read_linked
from ..data.sources import Source
from ..entity_linker import BEGINS, INSIDE, OUTSIDE, EntityLinker, given_spans
from ..lexicon import Lexicon, Link
from ..modeling_base import KnowledgeBertPreTrainedModel
from ..modeling_linking import KnowledgeBertForEntityLinking
from ..spotting import Passage
from ..tagging import tagger_inputs
from ..teaching.teacher import Blend, Lesson, Teacher
from ..tokenization import KnowledgeBertTokenizer
from .base import Features, Forward, Head, Labels, Notes, Prediction, Task

if TYPE_CHECKING:
    from ..knowledge.pack import KnowledgePack
    from ..teaching.meanings import Meanings

logger = logging.getLogger(__name__)

KEPT_MENTIONS = "kept_mentions"
_MENTIONS_FOR_A_TAGGER = 100
_AS_IT_IS = Blend(encoder=1.0, head=1.0, prior=1.0)


def _overlap(example: Example) -> bool:
    return any(right[0] < left[1] for left, right in pairwise(sorted({each[:2] for each in example.label})))


class EntityLinking(Task):
    name = "entity-linking"
    model_class = KnowledgeBertForEntityLinking
    collator_class = DataCollatorForTokenClassification
    examples_at_once = 1
    names_entities = True
    priors = ("graph", "names")
    own_flags = ("nested_mentions",)
    pipeline_call = "text"
    hub_task = "token-classification"
    limit = "A score ranks and filters links, and is no calibrated probability. A negated mention is linked too."

    def __init__(self, tokenizer: KnowledgeBertTokenizer, config: KnowledgeBertConfig, **overrides: Any) -> None:
        super().__init__(tokenizer, config, **overrides)
        assert tokenizer.lexicon is not None
        self._lexicon: Lexicon = tokenizer.lexicon
        self._linker: EntityLinker | None = None

    @classmethod
    def read(cls, source: Source) -> Iterable[Example]:
        return read_linked(source)

    @classmethod
    def configure(cls, examples: Sequence[Example], settings: Mapping[str, Any], known: Labels) -> Head:
        # One stray overlap does not show that the corpus nests its mentions.
        nests = {"nested_mentions": 10 * sum(map(_overlap, examples)) >= len(examples)} if examples else {}
        return Head({"id2label": {OUTSIDE: "O", BEGINS: "B-mention", INSIDE: "I-mention"}}, {**nests, **settings})

    @classmethod
    def pack_for(cls, pack: KnowledgePack, meanings: Meanings) -> KnowledgePack:
        from ..knowledge.relinking import prefer

        return prefer(pack, meanings.members.getnnz(axis=1) > 0)

    def _wanted(self, example: Example) -> list[LinkedSpan]:
        return as_in_graph(example.label or (), self._lexicon)

    def lesson(
        self,
        model: KnowledgeBertPreTrainedModel,
        teacher: Teacher,
        examples: Sequence[Example],
        unlabelled: Sequence[Example],
    ) -> Lesson:
        from ..knowledge.encoder import Encoder
        from ..teaching.meanings import describe_meanings
        from ..teaching.names import index_of_graph

        if unlabelled:
            logger.warning("Entity linking learns nothing from unlabelled texts, so they are not used.")
        model.set_prior(
            index_of_graph(teacher, Encoder(model.base_model, self.tokenizer, teacher.cache_dir, teacher.in_bf16))
        )
        facts: list[tuple[str, object]] = [
            ("Index", f"{len(model.prior.name_entities):,} names of {len(model.prior.entity_rows):,} entities")
        ]
        if teacher.finder and teacher.meanings.roots.nnz:
            facts += describe_meanings(teacher.meanings, teacher.finder, {})
        lesson = self.further_lesson(model, examples)
        return lesson._replace(facts=facts + lesson.facts)

    def further_lesson(self, model: KnowledgeBertPreTrainedModel, examples: Sequence[Example]) -> Lesson:
        """Labelled mentions become names."""
        from ..teaching.names import with_labelled

        index, rows = model.prior, set(model.prior.entity_rows.tolist())
        mentions, count = Counter[tuple[str, int]](), 0
        for example in examples:
            passage, wanted = Passage(example.text, index.spelling, lambda word: True), self._wanted(example)
            named = [
                (passage.span(start, end).phrase, row)
                for start, end, ids in wanted
                for row in map(self._lexicon.row, ids)
                if row in rows
            ]
            mentions.update(dict.fromkeys(named, 1))
            count += len(named)
        if examples and not count:
            raise ValueError(
                f"No labelled mention, from {examples[0].place} on, has the id of one of the linker's entities, such "
                f"as {self._lexicon.entity_id(min(rows))}. Give the graph that the texts were labelled with."
            )
        buffers = with_labelled(index, mentions, count, partial(pool_texts, model.name_encoder, self.tokenizer))
        self.settings[KEPT_MENTIONS] = self.settings.get(KEPT_MENTIONS, 0) + len(mentions)
        return Lesson(buffers, [], _AS_IT_IS, wants_fine_tuning=count >= _MENTIONS_FOR_A_TAGGER)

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

    def links(self, examples: Sequence[Example], index: int = 0) -> list[list[Link]]:
        """Always the dictionary's: here, an example's own mentions are the spans to name."""
        return self.tokenizer.links_in([example.text for example in examples])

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

    def _given(self, example: Example) -> list[tuple[int, int]] | None:
        try:
            return None if (given := example.mentions_in(0)) is None else given_spans(example.text, given)
        except ValueError as error:
            raise ValueError(f"{example.place}: {error}") from None

    def _linker_of(self, forward: Forward) -> EntityLinker:
        model = forward.model.eval()
        if self._linker is None or self._linker.index is not model.prior:
            self._linker = EntityLinker(model, self.tokenizer)
        return self._linker

    def predict_part(self, forward: Forward, examples: Sequence[Example], batch_size: int) -> list[Prediction]:
        linker, predictions = self._linker_of(forward), []
        for example in examples:
            predictions.append(linker.predict(example.text, self._given(example), self.settings))
            if example.label is not None:
                named = linker.predict(example.text, [each[:2] for each in self._wanted(example)], {"top_k": 5})
                predictions[-1]["ids_of_labelled_spans"] = [
                    [candidate["entity_id"] for candidate in each["candidates"]] for each in named["entities"]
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
        linker, given = self._linker_of(forward), self._given(example)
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
