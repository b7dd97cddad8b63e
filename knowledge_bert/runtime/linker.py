"""Find the mentions in a text and name their entities. docs/how-it-works.md says how."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch

from .batching import logits_of, plain_ids, plain_inputs, pool_inputs
from .decoding import TorchForward
from .dictionary_lexicon import Link
from .linker_candidates import Candidate, Chooser
from .linker_settings import LinkerSettings
from .linker_spans import Passage, Span
from .linker_spelling import is_acronym, terms_of
from .reading_words import TaggerInput, tagger_inputs

TAGS = OUTSIDE, BEGINS, INSIDE = range(3)

_TOKENS_TO_TELL = 8
_WINDOWS_AT_ONCE = 4  # a text has few sentences, of very different lengths


class Found(NamedTuple):
    span: Span
    candidates: list[Candidate]
    log_odds: float  # that the span is a mention


class Tags:
    """What the tagger says of one text."""

    def __init__(self, laid_out: TaggerInput, probabilities: np.ndarray, settings: LinkerSettings) -> None:
        self._input, self._probabilities, self._settings = laid_out, probabilities, settings

    def log_odds(self, start: int, end: int) -> float:
        """That just these words are a mention, by the least likely of their tags."""
        words, chances = self._input.words_in(start, end), self._probabilities
        if not words:
            return -math.inf
        after = 1 - chances[words.stop, INSIDE] if words.stop < len(chances) else 1
        before = chances[words.start - 1, OUTSIDE] if words.start else 1
        begins = chances[words.start, BEGINS] + before * chances[words.start, INSIDE]
        chance = min(max(chances[words.start + 1 : words.stop, INSIDE].min(initial=min(begins, after)), 1e-4), 1 - 1e-4)
        return math.log(chance / (1 - chance))

    def spans(self) -> Iterator[tuple[int, int]]:
        words = self._input.words
        for first in np.flatnonzero(self._probabilities[:, BEGINS:].sum(axis=1) > self._settings.least_tagged).tolist():
            for _, end in words[first : first + self._settings.longest_tagged]:
                if self.log_odds(words[first][0], end) > self._settings.least_log_odds:
                    yield words[first][0], end


class EntityLinker:
    def __init__(self, model: Any, tokenizer: Any, find_links: Callable[[list[str]], list[list[Link]]]) -> None:
        if model.prior is None:
            raise ValueError("This model has no index of names. Make a linker with `train --task entity-linking`.")
        if tokenizer.knowledge_signature != model.config.knowledge_signature:
            raise ValueError("The tokenizer has another pack than the model. Load both from the same checkpoint.")
        self.model, self.index, self._tokenizer = model, model.prior, tokenizer
        self._settings, self._find_links = self.index.settings, find_links
        self._chooser = Chooser(self.index, self._encode)
        self._excluded = set(terms_of(model.config.pack["linker"]["exclude"]))
        labelled = int(self.index.labelled_mentions) if model.config.has_tagger else 0
        self._trust = labelled / (labelled + self._settings.mentions_for_half_trust)

    def _encode(self, texts: Sequence[str]) -> torch.Tensor:
        encoder, pooling = self.model.name_encoder, self.model.model.sentence_pooling
        with torch.no_grad():
            return pool_inputs(
                encoder, self._tokenizer, plain_inputs(encoder, self._tokenizer, texts, pooling), pooling
            )

    def _is_common(self, phrase: str) -> bool:
        """Whether the backbone has a token for the whole phrase."""
        empty, ids = plain_ids(self._tokenizer, ["", f" {phrase.lower()}"], _TOKENS_TO_TELL)
        return len(ids) == len(empty) + 1 and self._tokenizer.unk_token_id not in ids

    def _by_likeness(self, candidates: list[Candidate]) -> float:
        return self._settings.steepness * (max(each.likeness for each in candidates) - self._settings.even_odds)

    def _passage(self, text: str) -> tuple[Passage, list[Link]]:
        links = self._find_links([text])[0]
        return Passage(text, self.index.spelling, self._is_common), links

    def _tags(self, text: str, links: list[Link], settings: Mapping[str, Any]) -> Tags:
        length = min(settings["max_seq_length"], self._tokenizer.model_max_length)
        (laid_out,) = tagger_inputs(self._tokenizer, [text], [links], length, settings.get("doc_stride"))
        logits = logits_of(
            TorchForward(self.model), self._tokenizer, [inputs for inputs, _ in laid_out.windows], _WINDOWS_AT_ONCE
        )
        return Tags(laid_out, laid_out.probabilities(iter(logits), len(TAGS)), self._settings)

    def name(self, text: str, spans: Sequence[tuple[int, int]]) -> list[Found]:
        """Rank entities for each of the spans, in order."""
        passage, links = self._passage(text)
        given = [passage.span(start, end) for start, end in spans]
        ranked = self._chooser.choose(passage, given, self._chooser.rank(passage, given, links))
        return [Found(span, each, self._by_likeness(each)) for span, each in zip(given, ranked, strict=True)]

    def find(self, text: str, settings: Mapping[str, Any]) -> list[Found]:
        """The mentions, from left to right."""
        passage, links = self._passage(text)
        tags = self._tags(text, links, settings) if self._trust and text.strip() else None

        def with_tagger(start: int, end: int, by_graph: float) -> float:
            if tags is None:
                return by_graph
            by_tagger = self._trust * tags.log_odds(start, end)
            return by_tagger + (1 - self._settings.graph_displaced * self._trust) * by_graph

        nests, at_best = (
            settings.get("nested_mentions", False),
            self._settings.steepness * (1 - self._settings.even_odds),
        )
        spans = self._spans(
            passage, links, tags, lambda start, end: with_tagger(start, end, at_best) > self._settings.least_log_odds
        )
        ranked = self._chooser.rank(passage, spans, links)
        found = [
            Found(span, each, with_tagger(span.start, span.end, self._by_likeness(each)))
            for span, each in zip(spans, ranked, strict=True)
        ]
        found = [each for each in _agreeing(found) if each.log_odds > 0]
        ranked = self._chooser.choose(passage, [each.span for each in found], [each.candidates for each in found])
        found = self._in_context(
            passage, [each._replace(candidates=best) for each, best in zip(found, ranked, strict=True)]
        )
        return _without_rivals(found, nests, self._settings.word_worth)

    def _spans(
        self, passage: Passage, links: list[Link], tags: Tags | None, is_plausible: Callable[[int, int], bool]
    ) -> list[Span]:
        bounds = [(start, end) for start, end, row in links if self._chooser.knows(row) and is_plausible(start, end)]
        spans = [passage.span(*each) for each in (*bounds, *(tags.spans() if tags else ()))]
        spans = list(dict.fromkeys(spans + passage.like_names(is_plausible)))
        spans += [each for each in dict.fromkeys(passage.conjuncts(spans)) if is_plausible(each.start, each.end)]
        terms = terms_of([passage.text[start:end] for start, end, _ in spans])
        # Terms have no symbols, so the dictionary knows better whether C# or C is meant.
        ends = {(start, each): end for (start, end), each in zip(bounds, terms, strict=False)}
        return [
            span
            for span, each in zip(spans, terms, strict=True)
            if each and each not in self._excluded and span.end >= ends.get((span.start, each), 0)
        ]

    def _in_context(self, passage: Passage, found: list[Found]) -> list[Found]:
        """A common word or an acronym often means something that the graph lacks, so its sentence must suit it."""
        doubtful = [
            each
            for each in found
            if self._trust < 0.5
            and (
                is_acronym(each.span.phrase)
                or self._is_common(passage.text[each.span.start : each.span.end])
                and " " not in each.span.phrase
            )
        ]
        fits = self._chooser.fits(
            passage, [each.span for each in doubtful], [[each.candidates[0].entity] for each in doubtful]
        )
        limits = {
            each.span: self._settings.fit_weight * (fit - self._settings.fit_needed)
            for each, (fit,) in zip(doubtful, fits, strict=True)
        }
        found = [each._replace(log_odds=min(each.log_odds, limits.get(each.span, math.inf))) for each in found]
        return [each for each in found if each.log_odds > 0]

    def predict(
        self, text: str, spans: Sequence[tuple[int, int]] | None, settings: Mapping[str, Any]
    ) -> dict[str, Any]:
        """The entities of the `spans` or, if there are None, of the mentions that are found."""
        found = self.find(text, settings) if spans is None else self.name(text, spans)
        lexicon, entities = self._tokenizer.lexicon, []
        for (start, end, _), candidates, log_odds in found:
            shares = torch.tensor([each.merit / self._settings.temperature for each in candidates]).softmax(0)
            scores = (shares * torch.tensor(log_odds).sigmoid()).tolist()
            rows = self.index.entity_rows[[each.entity for each in candidates]].tolist()
            listed = [
                {"entity_id": lexicon.entity_id(row), "name": lexicon.name(row), "score": score}
                for row, score in zip(rows, scores, strict=True)
            ]
            shown = listed[: settings["top_k"] or None]
            entities.append({"start": start, "end": end, "text": text[start:end], **listed[0], "candidates": shown})
        return {"entities": entities}


def _agreeing(found: list[Found]) -> list[Found]:
    """A phrase that is a mention in one place of a text is likelier to be one in another."""
    by_phrase = defaultdict(list)
    for each in found:
        by_phrase[each.span.phrase].append(each.log_odds)
    means = {phrase: fmean(values) for phrase, values in by_phrase.items()}
    return [each._replace(log_odds=(each.log_odds + means[each.span.phrase]) / 2) for each in found]


def _without_rivals(found: list[Found], nests: bool, word_worth: float) -> list[Found]:
    """Of spans that overlap, the likelier and longer stays. With `nests`, so do those of other entities."""
    kept, covering = [], defaultdict[int, set[int]](set)
    worth = [
        each.log_odds + word_worth * len(terms)
        for each, terms in zip(found, terms_of([each.span.phrase for each in found]), strict=True)
    ]
    taken = set()
    for number in sorted(range(len(found)), key=lambda number: -worth[number]):
        span, entity = found[number].span, found[number].candidates[0].entity
        rivals = set().union(*(covering[place] for place in range(span.start, span.end)))
        if span[:2] not in taken and (entity not in rivals if nests else not rivals):
            kept.append(found[number])
            taken.add(span[:2])
            for place in range(span.start, span.end):
                covering[place].add(entity)
    return sorted(kept, key=lambda each: (each.span.start, -each.span.end))


def given_spans(text: str, mentions: Iterable[Any]) -> list[tuple[int, int]]:
    """The offsets of a caller's mentions: dictionaries with `start` and `end`, or tuples that begin with them."""
    spans = []
    for each in mentions:
        try:
            start, end = (each["start"], each["end"]) if isinstance(each, Mapping) else each[:2]
            is_inside = 0 <= start < end <= len(text) and (start, end) == (int(start), int(end))
        except (KeyError, TypeError, ValueError):
            raise ValueError(f"{each!r} is not a mention. Give each a `start` and an `end`, as numbers.") from None
        if not is_inside:
            raise ValueError(
                f"The mention {each!r} does not lie within its text of {len(text)} characters. Offsets count "
                "characters from 0, and the end is exclusive."
            )
        spans.append((int(start), int(end)))
    return spans
