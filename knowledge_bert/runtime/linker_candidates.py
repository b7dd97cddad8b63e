"""Rank the entities that a span may stand for, by their names and by the text around it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .dictionary_lexicon import Link
from .linker_index import NameIndex
from .linker_settings import weigh
from .linker_spans import Passage, Span
from .linker_spelling import is_acronym, terms_of

RANKING_FEATURES = (
    # Of the span and the entity's nearest name
    "likeness",  # from 0 to 1, in spelling and meaning together
    "same_stems",  # see `Difference`
    "shortfall",
    "surplus",
    "other_number",
    "by_initials",
    "own_name",
    "name_texts",  # the log of the texts in which it was labelled
    # Of the entity
    "spelling",  # the highest among its names
    "meaning",
    "generality",
    "many_names",
    "entity_texts",
    # Of the text
    "linked",  # by the dictionary, in the text or as a phrase by itself; or labelled in just these words
    "named_elsewhere",
    "spelled_out",  # the same, where the span is an acronym
    "context",  # the cosine of the sentence and the entity's description, in a close contest
    "acronym_context",
)
# `entity` is a place in the index's `entity_rows`, and `name` that of a name.
CANDIDATE = np.dtype([("entity", int), ("name", int), *((name, float) for name in ("logit", *RANKING_FEATURES))])

_PHRASES_REMEMBERED = 10_000
_PHRASES_AT_ONCE = 1024
_SAME = 0.999


class Chooser:
    """Its candidates are arrays of `CANDIDATE`, the best first. `left_out` names are read as if in one text fewer."""

    def __init__(
        self, index: NameIndex, encode: Callable[[Sequence[str]], Tensor], left_out: Iterable[int] = ()
    ) -> None:
        self._index, self._encode, self._settings = index, encode, index.settings
        self._places = {row: place for place, row in enumerate(index.entity_rows.tolist())}
        self._remembered: dict[str, np.ndarray] = {}
        entities, stored = index.name_entities.cpu().numpy(), index.texts_of_names
        leaving = np.bincount(np.fromiter(left_out, int), minlength=len(entities))
        texts = (stored - leaving).clip(0)
        self.spelling = copy(index.spelling)
        self._is_hidden = (leaving > 0) & (texts == 0)
        self.spelling.left_out = np.flatnonzero(self._is_hidden)
        self._own_names = np.unique(entities, return_index=True)[1]  # an entity's own name comes first
        self._of_names = {
            "entity": entities,
            "own_name": np.isin(np.arange(len(entities)), self._own_names),
            "name_texts": np.log1p(texts),
            "generality": index.name_bias.float().cpu().numpy(),
            "many_names": np.log(np.bincount(entities, stored == 0))[entities],
            "entity_texts": np.log1p(np.bincount(entities, texts))[entities],
        }

    def knows(self, row: int) -> bool:
        return row in self._places

    def _candidates(self, names: Sequence[int] | np.ndarray, **features: float | np.ndarray) -> np.ndarray:
        candidates = np.zeros(len(names), CANDIDATE)
        for name, values in {
            "name": names,
            **{key: each[names] for key, each in self._of_names.items()},
            **features,
        }.items():
            candidates[name] = values
        return candidates

    def _best_of_each(self, candidates: np.ndarray) -> np.ndarray:
        """The places of the best entities' nearest names, in order. It sets the logits."""
        preferred = self._settings.name_preference * (candidates["own_name"] + 3 * candidates["name_texts"])
        by_name = np.argsort(-(candidates["likeness"] + candidates["generality"] + preferred), kind="stable")
        nearest = by_name[np.unique(candidates["entity"][by_name], return_index=True)[1]]
        candidates["logit"] = weigh(candidates, self._settings.ranking)
        return nearest[np.argsort(-candidates["logit"][nearest], kind="stable")][: self._settings.candidates]

    def look_up(self, phrases: Iterable[str]) -> dict[str, np.ndarray]:
        """The candidates of these phrases, and of earlier ones, by their names alone."""
        if len(self._remembered) > _PHRASES_REMEMBERED:
            self._remembered = {}
        new = [phrase for phrase in dict.fromkeys(phrases) if phrase not in self._remembered]
        for start in range(0, len(new), _PHRASES_AT_ONCE):
            self._remembered.update(self._search(new[start : start + _PHRASES_AT_ONCE]))
        return self._remembered

    def _search(self, phrases: list[str]) -> Iterable[tuple[str, np.ndarray]]:
        index, settings, terms = self._index, self._settings, terms_of(phrases, self._settings.is_english)
        count = min(settings.names_considered, len(self._is_hidden))
        spelled = [_highest(products, count, length) for products, length in map(self.spelling.products, terms)]
        # Most mentions are spelled just like a name, whose vector the index has.
        vectors = index.name_vectors[[names[0] for names, _ in spelled]].float()
        unknown = [
            number
            for number, (names, values) in enumerate(spelled)
            if values[0] < _SAME or phrases[number].count(" ") > index.names[names[0]].count(" ")
        ]
        if unknown:
            vectors[unknown] = index.project(self._encode([phrases[number].lower() for number in unknown]))
        found = [
            np.union1d(near[near >= 0], names) for near, (names, _) in zip(index.nearest(vectors), spelled, strict=True)
        ]
        found = [names[~self._is_hidden[names]] for names in found]
        meanings = index.cosines(index.name_vectors, found, vectors, settings.unrelated_names)
        for phrase, of_phrase, names, meaning in zip(phrases, terms, found, meanings, strict=True):
            yield phrase, self._compare(phrase, of_phrase, names, meaning.clip(0, 1))

    def _compare(self, phrase: str, terms: tuple[str, ...], names: np.ndarray, meaning: np.ndarray) -> np.ndarray:
        settings, (products, length) = self._settings, self.spelling.products(terms)
        spelling = products[names] / length
        likeness = settings.spelling_share * spelling + (1 - settings.spelling_share) * meaning
        # "cat" is not CAT
        kept = np.where(self.spelling.is_acronym[names] & (not is_acronym(phrase)), 0.5, 1)
        close = np.argsort(-likeness * kept, kind="stable")[: settings.names_considered]
        differences = [self.spelling.difference(terms, name) for name in names[close].tolist()]
        shortfall, surplus, other_number, is_opposite, same_stems = np.array(differences, float).T
        names, kept = names[close], kept[close] * (1 - is_opposite / 2)
        of_same_entity = self._of_names["entity"][names][:, None] == self._of_names["entity"][names]
        candidates = self._candidates(
            names,
            likeness=kept * likeness[close] * (1 - settings.shortfall_cost * shortfall),
            spelling=(of_same_entity * kept * spelling[close]).max(1),
            meaning=(of_same_entity * kept * meaning[close]).max(1),
            same_stems=same_stems * (kept == 1),
            shortfall=shortfall,
            surplus=surplus,
            other_number=other_number,
        )
        return candidates[self._best_of_each(candidates)]

    def rank(
        self, passage: Passage, spans: Sequence[Span], links: Sequence[Link], alone: Mapping[str, int]
    ) -> list[np.ndarray]:
        """Each span's candidates. The dictionary gave the text's `links`, and the rows of some phrases `alone`."""
        by_name, settings = self.look_up(span.phrase for span in spans), self._settings
        linked = {passage.span(start, end): self._places[row] for start, end, row in links if self.knows(row)}
        wordings = defaultdict(set)
        for span, place in linked.items():
            if not is_acronym(span.phrase):
                wordings[place].add(span.phrase.lower())
        ranked = []
        for span in spans:
            parts, own = [by_name[span.phrase]], {span.phrase.lower()}
            if (entity := linked.get(span, self._places.get(alone.get(span.phrase, 0)))) is not None:
                parts.append(self._alike([self._own_names[entity]], settings.dictionary_likeness))
            if is_acronym(span.phrase):
                initials = "".join(sorted(filter(str.isalnum, span.phrase.removesuffix("s").lower())))
                names = [name for name in self.spelling.by_initials.get(initials, ()) if not self._is_hidden[name]]
                parts.append(self._alike(names, settings.initials_likeness, by_initials=1))
            candidates = np.concatenate(parts, dtype=CANDIDATE)
            entities = candidates["entity"]
            is_labelled = (candidates["name_texts"] > 0) & (candidates["likeness"] > settings.dictionary_likeness)
            candidates["linked"] = (entities == entity) | is_labelled
            candidates["named_elsewhere"] = [not own.issuperset(wordings.get(each, ())) for each in entities.tolist()]
            candidates["spelled_out"] = candidates["named_elsewhere"] * is_acronym(span.phrase)
            ranked.append(candidates[self._best_of_each(candidates)])
        return ranked

    def _alike(self, names: Sequence[int], likeness: float, **features: float) -> np.ndarray:
        return self._candidates(
            np.array(names, int), likeness=likeness, spelling=likeness, meaning=likeness, **features
        )

    def is_open(self, span: Span, candidates: np.ndarray) -> bool:
        """Whether the names leave it to the context."""
        logits = candidates["logit"]
        return len(logits) > 1 and (is_acronym(span.phrase) or logits[0] - logits[1] < self._settings.close_contest)

    def fits(self, contexts: Sequence[str], candidates: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The cosine of each context with the descriptions of its candidates."""
        if not contexts:
            return []
        index, places = self._index, {text: place for place, text in enumerate(dict.fromkeys(contexts))}
        vectors = functional.normalize(self._encode(list(places)), dim=-1)[[places[each] for each in contexts]]
        entities = [each["entity"] for each in candidates]
        return index.cosines(index.entity_vectors, entities, vectors, self._settings.unrelated_descriptions)

    def in_context(self, span: Span, candidates: np.ndarray, fits: np.ndarray) -> np.ndarray:
        """The order of the candidates once their context counts."""
        if self.is_open(span, candidates):
            candidates["acronym_context" if is_acronym(span.phrase) else "context"] = fits
        return self._best_of_each(candidates)


def _highest(products: np.ndarray, count: int, length: float) -> tuple[np.ndarray, np.ndarray]:
    values, places = torch.from_numpy(products).topk(count)
    return places.numpy(), values.numpy() / length
