"""Find the mentions in texts and name their entities. docs/how-it-works.md says how."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import torch

from .batching import logits_of, plain_ids, plain_inputs, pool_inputs
from .decoding import TorchForward
from .dictionary_lexicon import Link
from .dictionary_negation import follows_non
from .linker_candidates import Chooser
from .linker_mentions import Found, described, doubt_in_context, log_odds_of, without_rivals
from .linker_settings import Weights, weigh
from .linker_spans import Passage, Span
from .linker_spelling import terms_of
from .linker_tags import TAGS, Tags
from .reading_words import tagger_inputs

_WINDOWS_AT_ONCE = 32


class EntityLinker:
    """A fit hides the `left_out` names, so as to see its labelled texts as new ones."""

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        find_links: Callable[[Sequence[str]], list[list[Link]]],
        left_out: Iterable[int] = (),
    ) -> None:
        if model.prior is None:
            raise ValueError("This model has no index of names. Make a linker with `train --task entity-linking`.")
        if tokenizer.knowledge_signature != model.config.knowledge_signature:
            raise ValueError("The tokenizer has another pack than the model. Load both from the same checkpoint.")
        self.model, self.index, self._tokenizer = model, model.prior, tokenizer
        self.settings, self._find_links = self.index.settings, find_links
        self._chooser = Chooser(self.index, self._encode, left_out)
        self._excluded = set(terms_of(model.config.pack["linker"]["exclude"], self.settings.is_english))
        self._is_common = lru_cache(50_000)(self._has_token)
        labelled = int(self.index.labelled_mentions) if model.config.has_tagger else 0
        self._trust = labelled / (labelled + self.settings.mentions_for_half_trust)

    @property
    def finding(self) -> Weights:
        """Until a tagger's weight is fitted, it takes over from the graph as its labelled mentions grow."""
        weights = self.settings.finding
        if "tagger" in weights or not self._trust:
            return weights
        kept = 1 - self.settings.graph_displaced * self._trust
        return {name: kept * weight for name, weight in weights.items()} | {"tagger": self._trust}

    def _encode(self, texts: Sequence[str]) -> torch.Tensor:
        encoder, pooling = self.model.name_encoder, self.model.model.sentence_pooling
        with torch.no_grad():
            return pool_inputs(
                encoder, self._tokenizer, plain_inputs(encoder, self._tokenizer, texts, pooling), pooling
            )

    def _has_token(self, phrase: str) -> bool:
        """Whether the backbone has a token for the whole phrase."""
        (ids,) = plain_ids(self._tokenizer, [f" {phrase.lower()}"], None)
        return len(ids) == 1 and self._tokenizer.unk_token_id not in ids

    def _tags(self, texts: Sequence[str], settings: Mapping[str, Any]) -> Sequence[Tags | None]:
        if not self._trust:
            return [None] * len(texts)
        length, links = min(settings["max_seq_length"], self._tokenizer.model_max_length), self._find_links(texts)
        laid_out = list(tagger_inputs(self._tokenizer, list(texts), links, length, settings.get("doc_stride")))
        windows = [inputs for each in laid_out for inputs, _ in each.windows]
        logits = iter(logits_of(TorchForward(self.model), self._tokenizer, [windows], _WINDOWS_AT_ONCE))
        return [Tags(each, each.probabilities(logits, len(TAGS)), self.settings) for each in laid_out]

    def _passages(self, texts: Sequence[str]) -> list[Passage]:
        return [Passage(text, self._chooser.spelling, self._is_common) for text in texts]

    def _ranked(self, texts: Sequence[str], passages: list[Passage], spans: list[list[Span]]) -> list[list[Any]]:
        phrases = list(dict.fromkeys(span.phrase for each in spans for span in each))
        self._chooser.look_up(phrases)  # so that they are encoded together
        alone = {
            phrase: links[0][2]
            for phrase, links in zip(phrases, self._tokenizer.links_in(phrases), strict=True)
            if links and links[0][:2] == (0, len(phrase))
        }
        return [self._chooser.rank(*each, alone) for each in zip(passages, spans, self._find_links(texts), strict=True)]

    def name(self, texts: Sequence[str], bounds: Sequence[Sequence[tuple[int, int]]]) -> list[list[Found]]:
        """Rank entities for each text's given spans, in order."""
        passages = self._passages(texts)
        spans = [[passage.span(*each) for each in given] for passage, given in zip(passages, bounds, strict=True)]
        named = [
            [
                Found(span, each, {"constant": 1, "nearest": each["likeness"].max()})
                for span, each in zip(*pair, strict=True)
            ]
            for pair in zip(spans, self._ranked(texts, passages, spans), strict=True)
        ]
        self._read_contexts(passages, named)
        for each in (each for found in named for each in found):
            each.log_odds = float(weigh(each.features, self.settings.fitting))
        return named

    def propose(self, texts: Sequence[str], settings: Mapping[str, Any]) -> list[list[Found]]:
        """The spans that may be mentions, each with its features and its log odds. They overlap."""
        passages, tags, weights = self._passages(texts), self._tags(texts, settings), self.finding
        nests = settings.get("nested_mentions", False)
        spans = [self._spans(*each, nests) for each in zip(passages, self._find_links(texts), tags, strict=True)]
        proposed = [
            described(*of_text, self._chooser.spelling, self._is_common, nests)
            for of_text in zip(passages, spans, self._ranked(texts, passages, spans), tags, strict=True)
        ]
        # Reading a sentence costs more than all else, so it is only for spans that would be linked.
        self._read_contexts(passages, [self.select(each, weights, settings) for each in proposed])
        return proposed

    def select(self, proposed: list[Found], weights: Weights, settings: Mapping[str, Any]) -> list[Found]:
        """The mentions among a text's proposed spans, from left to right."""
        for each, log_odds in zip(proposed, log_odds_of(proposed, weights), strict=True):
            each.log_odds = log_odds
        likely = [each for each in proposed if each.log_odds > self.settings.least_odds]
        return without_rivals(likely, settings.get("nested_mentions", False), self.settings.word_worth)

    def find(self, texts: Sequence[str], settings: Mapping[str, Any]) -> list[list[Found]]:
        return [self.select(each, self.finding, settings) for each in self.propose(texts, settings)]

    def _spans(self, passage: Passage, links: list[Link], tags: Tags | None, nests: bool) -> list[Span]:
        def is_plausible(start: int, end: int) -> bool:
            return tags is None or self._trust * tags.log_odds(start, end) > self.settings.least_tagger_odds

        bounds = [(start, end) for start, end, row in links if self._chooser.knows(row) and is_plausible(start, end)]
        spans = [passage.span(*each) for each in (*bounds, *(tags.spans() if tags else ()))]
        spans = list(dict.fromkeys(spans + passage.like_names(is_plausible)))
        conjuncts = passage.conjuncts(spans, nests and self.settings.lists_nest)
        spans += [each for each in dict.fromkeys(conjuncts) if is_plausible(each.start, each.end)]
        terms = terms_of([passage.text[start:end] for start, end, _ in spans], self.settings.is_english)
        # Terms have no symbols, so the dictionary knows better whether C# or C is meant.
        ends = {(start, each): end for (start, end), each in zip(bounds, terms, strict=False)}
        return [
            span
            for span, each in zip(spans, terms, strict=True)
            if each and each not in self._excluded and span.end >= ends.get((span.start, each), 0)
            if not follows_non(passage.text, span.start)
        ]

    def _read_contexts(self, passages: list[Passage], found: list[list[Found]]) -> None:
        """Let its sentence choose a span's entity, and speak against a common word or an acronym."""
        doubtful = [
            (passage, each)
            for passage, of_text in zip(passages, found, strict=True)
            for each in of_text
            if self._chooser.is_open(each.span, each.candidates) or (self._trust < 0.5 and each.is_ambiguous)
        ]
        contexts = [passage.text[slice(*passage.context(each.span))] for passage, each in doubtful]
        fits = self._chooser.fits(contexts, [each.candidates for _, each in doubtful])
        for (passage, each), of_candidates in zip(doubtful, fits, strict=True):
            order = self._chooser.in_context(each.span, each.candidates, of_candidates)
            each.candidates = each.candidates[order]
            if self._trust < 0.5 and each.is_ambiguous:
                doubt_in_context(each, passage, of_candidates[order[0]], self.settings)
