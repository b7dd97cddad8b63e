"""Entity linking: find the mentions in a text, and rank the graph's entities for each."""

from __future__ import annotations

import difflib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from transformers import DataCollatorForTokenClassification

from ..data.linked_spans import LinkedSpan, as_in_graph, count_right, link_scores, read_linked
from ..data.sources import Source
from ..runtime.configuration import KnowledgeBertConfig
from ..runtime.decisions import ACCEPT, TARGET_ACCURACY
from ..runtime.decoding import Example, Features, Forward, Prediction
from ..runtime.dictionary_lexicon import Lexicon, Link
from ..runtime.linker_spans import Passage
from ..runtime.linker_tags import BEGINS, INSIDE, OUTSIDE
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

_SPELLED_ALIKE = 0.8
KEPT_MENTIONS = "kept_mentions"


def _overlap(example: Example) -> bool:
    return any(right[0] < left[1] for left, right in pairwise(sorted({each[:2] for each in example.label})))


class EntityLinking(LinkDecoder, MentionTables, Task):
    name = "entity-linking"
    model_class = KnowledgeBertForEntityLinking
    collator_class = DataCollatorForTokenClassification
    names_entities = True
    mention_keys = {"entity_id": "predicted_label", "name": "predicted_name"}
    judgement_keys = ("confidence", "decision", "negated")
    priors = ("graph", "names")
    own_flags = ("nested_mentions", "target_accuracy")
    hub_task = "token-classification"
    limit = "A mention that shares no spelling with any name is not found. A negated one is linked too, and marked."

    def __init__(self, tokenizer: KnowledgeBertTokenizer, config: KnowledgeBertConfig, **overrides: Any) -> None:
        super().__init__(tokenizer, config, **overrides)
        assert tokenizer.lexicon is not None
        self._lexicon: Lexicon = tokenizer.lexicon
        self.held_out: set[str] = set()  # texts that the tagger must not learn

    @classmethod
    def read(cls, source: Source) -> Iterable[Example]:
        return read_linked(source)

    @classmethod
    def configure(cls, examples: Sequence[Example], settings: Mapping[str, Any], known: Labels) -> Head:
        # One stray overlap does not show that the corpus nests its mentions.
        nests = {"nested_mentions": 10 * sum(map(_overlap, examples)) >= len(examples)} if examples else {}
        return Head(
            {"id2label": {OUTSIDE: "O", BEGINS: "B-mention", INSIDE: "I-mention"}},
            {"target_accuracy": TARGET_ACCURACY, **nests, **settings},
        )

    @classmethod
    def pack_for(cls, pack: KnowledgePack, grounding: Grounding) -> KnowledgePack:
        from ..knowledge.relinking import prefer

        return prefer(pack, grounding.members.getnnz(axis=1) > 0)

    def _wanted(self, example: Example) -> list[LinkedSpan]:
        return as_in_graph(example.label or (), self._lexicon)

    def rows_of(self, example: Example) -> dict[tuple[int, int], list[int]]:
        """For each labelled span, the rows of its entities."""
        rows = defaultdict[tuple[int, int], list[int]](list)
        for start, end, ids in self._wanted(example):
            rows[start, end] += map(self._lexicon.row, ids)
        return rows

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
                for (start, end), of_span in self.rows_of(example).items()
                for row in of_span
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
        return prior.fit([(each.text, of_text) for each, of_text in zip(examples, mentions, strict=True)])

    def card_facts(self) -> list[tuple[str, object]]:
        kept = self.settings.get(KEPT_MENTIONS)
        return [("Labelled mentions that it keeps as names, word for word", f"{kept:,}")] if kept else []

    def review(self, examples: Sequence[Example]) -> Notes:
        spans = [each for example in examples for each in example.label or ()]
        unknown = [each for each in as_in_graph(spans, self._lexicon) if not any(map(self._lexicon.row, each.ids))]
        return Counter(
            {
                "mentions without an id, left out": sum(not each.ids for each in spans),
                "mentions whose id the graph lacks, which the linker cannot get right": len(unknown),
                "texts with mentions inside others (see --nested_mentions)": sum(
                    _overlap(each) for each in examples if each.label and not self.settings.get("nested_mentions")
                ),
            }
        )

    def features(self, examples: Sequence[Example]) -> tuple[list[Features], Notes]:
        """The tagger learns the outermost mentions."""
        learnt = [each for each in examples if each.text not in self.held_out]
        texts, stride = [each.text for each in learnt], self.settings.get("doc_stride")
        features: list[Features] = []
        inputs = tagger_inputs(self.tokenizer, texts, self.links(learnt), self.max_length, stride)
        for example, laid_out in zip(learnt, inputs, strict=True):
            tags = [OUTSIDE] * len(laid_out.words)
            for start, end, _ in sorted(self._wanted(example), key=lambda each: each.start - each.end):
                if (words := laid_out.words_in(start, end)) and not any(tags[word] for word in words):
                    tags[words.start : words.stop] = [BEGINS] + [INSIDE] * (len(words) - 1)
            features += laid_out.labelled(tags)
        return features, self.review(examples)

    def predict_part(self, forward: Forward, examples: Sequence[Example], batch_size: int) -> list[Prediction]:
        predictions = super().predict_part(forward, examples, batch_size)
        labelled = [
            (each, prediction) for each, prediction in zip(examples, predictions, strict=True) if each.label is not None
        ]
        linker, spans = self.linker_of(forward), [[span[:2] for span in self._wanted(each)] for each, _ in labelled]
        for (_, prediction), named in zip(
            labelled, linker.name([each.text for each, _ in labelled], spans), strict=True
        ):
            rows = [linker.index.entity_rows[each.candidates["entity"][:5].tolist()].tolist() for each in named]
            prediction["ids_of_labelled_spans"] = [list(map(self._lexicon.entity_id, each)) for each in rows]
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
        return (
            link_scores(right, found, wanted)
            | self._decision_scores(pairs)
            | {
                f"accuracy_at_{rank}": sum(not ids.isdisjoint(ranked[:rank]) for ranked, ids in named) / max(wanted, 1)
                for rank in (1, 5)
            }
        )

    def _decision_scores(self, pairs: Sequence[tuple[Prediction, Example]]) -> dict[str, float]:
        if not self.settings.get("calibration"):
            return {}
        accepted = [
            ({"entities": [one for one in each["entities"] if one["decision"] == ACCEPT]}, example)
            for each, example in pairs
        ]
        right, count, _ = map(sum, zip(*(self._counts(*pair) for pair in accepted), strict=True))
        share = count / max(sum(len(each["entities"]) for each, _ in pairs), 1)
        return {"accepted_share": share} | ({"accepted_precision": right / count} if count else {})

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

    def _nearest_name(self, phrase: str, ranked_by: str, entity: Prediction) -> str:
        """The ranking favours an entity's own name, even where the text spells one of its aliases."""
        lexicon = self.tokenizer.lexicon
        names = [ranked_by, *lexicon.names(lexicon.row(entity["candidates"][0]["entity_id"]))]
        spelled = {name.casefold(): name for name in reversed(names)}
        alike = difflib.get_close_matches(phrase.casefold(), spelled, n=1, cutoff=_SPELLED_ALIKE)
        return spelled[alike[0]] if alike else ranked_by

    def evidence(self, forward: Forward, example: Example, prediction: Prediction) -> dict[str, Any]:
        names, (found,) = self.linker_of(forward).index.names, self.mentions(forward, [example])
        return {
            "explanation": [
                {
                    **{key: entity[key] for key in ("start", "end", "entity_id")},
                    "read_as": each.span.phrase,
                    "nearest_name": self._nearest_name(each.span.phrase, names[each.candidates["name"][0]], entity),
                    "likeness": float(each.candidates["likeness"][0]),
                }
                for each, entity in zip(found, prediction["entities"], strict=True)
            ]
        }


def _links_in(prediction: Prediction) -> list[tuple[int, int, str]]:
    return [(each["start"], each["end"], each["entity_id"]) for each in prediction["entities"] if each["entity_id"]]
