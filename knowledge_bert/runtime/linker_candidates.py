"""Rank the entities that a span may stand for, by their names and by the text around it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor
from torch.nn import functional

from .dictionary_lexicon import Link
from .linker_index import NameIndex
from .linker_spans import Passage, Span
from .linker_spelling import is_acronym, terms_of

_PHRASES_REMEMBERED = 50_000


class Candidate(NamedTuple):
    """
    Attributes:
        merit: What candidates are ranked by.
        likeness: Of the span and the entity's nearest name, from 0 to 1.
        entity: Its place in the index's `entity_rows`.
        name: The place of that name.
    """

    merit: float
    likeness: float
    entity: int
    name: int


class Chooser:
    def __init__(self, index: NameIndex, encode: Callable[[Sequence[str]], Tensor]) -> None:
        self._index, self._encode, self._settings = index, encode, index.settings
        self._entities, self._bias = index.name_entities.cpu().numpy(), index.name_bias.float().cpu().numpy()
        self._own_names = np.unique(self._entities, return_index=True)[1]  # an entity's own name comes first
        self._places = {row: place for place, row in enumerate(index.entity_rows.tolist())}
        self._remembered: dict[str, list[Candidate]] = {}

    def knows(self, row: int) -> bool:
        return row in self._places

    def _candidate(self, name: int, likeness: float) -> Candidate:
        return Candidate(likeness + float(self._bias[name]), likeness, int(self._entities[name]), name)

    def _by_name(self, phrases: Sequence[str]) -> dict[str, list[Candidate]]:
        if len(self._remembered) > _PHRASES_REMEMBERED:
            self._remembered = {}
        index, known = self._index, self._remembered
        new = [phrase for phrase in dict.fromkeys(phrases) if phrase not in known]
        found = index.search(index.project(self._encode([each.lower() for each in new])), terms_of(new))
        for phrase, (names, likeness) in zip(new, found, strict=True):
            if not is_acronym(phrase):  # "cat" is not CAT
                likeness = np.where(index.spelling.is_acronym[names], likeness / 2, likeness)
            known[phrase] = _best_of_each(list(map(self._candidate, names.tolist(), likeness.tolist())))[
                : self._settings.candidates
            ]
        return known

    def rank(self, passage: Passage, spans: Sequence[Span], links: Sequence[Link]) -> list[list[Candidate]]:
        """Each span's candidates, the best first. `links` are the dictionary's."""
        by_name = self._by_name([span.phrase for span in spans])
        linked = {(start, end): self._places[row] for start, end, row in links if self.knows(row)}
        wordings = defaultdict(set)
        for (start, end), entity in linked.items():
            if not is_acronym(phrase := passage.span(start, end).phrase):
                wordings[entity].add(phrase.lower())
        ranked = []
        for span in spans:
            candidates = by_name[span.phrase].copy()
            if span[:2] in linked and span == passage.span(span.start, span.end):
                candidates.append(
                    self._candidate(int(self._own_names[linked[span[:2]]]), self._settings.dictionary_likeness)
                )
            if is_acronym(span.phrase):
                initials = "".join(sorted(filter(str.isalnum, span.phrase.removesuffix("s").lower())))
                spelled_out = self._index.spelling.by_initials.get(initials, ())
                candidates += [self._candidate(name, self._settings.initials_likeness) for name in spelled_out]
            own = {span.phrase.lower()}
            ranked.append(
                [
                    each._replace(merit=each.merit + self._settings.named_elsewhere)
                    if wordings[each.entity] - own
                    else each
                    for each in candidates
                ]
            )
        return ranked

    def fits(self, passage: Passage, spans: Sequence[Span], entities: Sequence[Sequence[int]]) -> list[list[float]]:
        """The cosine of each span's context with the descriptions of some entities."""
        contexts = [passage.text[slice(*passage.context(span))] for span in spans]
        distinct = list(dict.fromkeys(contexts))
        vectors = dict(zip(distinct, functional.normalize(self._encode(distinct), dim=-1), strict=True))
        return [
            (self._index.entity_vectors[list(places)].float().cpu() * vectors[context]).sum(-1).tolist()
            for context, places in zip(contexts, entities, strict=True)
        ]

    def choose(self, passage: Passage, spans: Sequence[Span], ranked: list[list[Candidate]]) -> list[list[Candidate]]:
        """Let the context rank the candidates where their names leave it open."""
        ranked = [_best_of_each(each) for each in ranked]
        doubtful = [
            number
            for number, (span, each) in enumerate(zip(spans, ranked, strict=True))
            if len(each) > 1
            and (is_acronym(span.phrase) or each[0].merit - each[1].merit < self._settings.close_contest)
        ]
        rivals = [[each.entity for each in ranked[number]] for number in doubtful]
        for number, fits in zip(doubtful, self.fits(passage, [spans[i] for i in doubtful], rivals), strict=True):
            weight = (
                self._settings.acronym_context_weight
                if is_acronym(spans[number].phrase)
                else self._settings.context_weight
            )
            pairs = zip(ranked[number], fits, strict=True)
            ranked[number] = _best_of_each([each._replace(merit=each.merit + weight * fit) for each, fit in pairs])[
                : self._settings.candidates
            ]
        return ranked


def _best_of_each(candidates: list[Candidate]) -> list[Candidate]:
    best: dict[int, Candidate] = {}
    for each in sorted(candidates, key=lambda each: (-each.merit, each.entity)):
        best.setdefault(each.entity, each)
    return list(best.values())
