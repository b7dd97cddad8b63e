"""How alike phrases are spelled: the cosine of their words' character trigrams, whatever the words' order."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from string import ascii_lowercase
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from .dictionary_english import FUNCTION_WORDS, stem
from .dictionary_words import PUNCTUATION, folded_text, split_words
from .linker_settings import LinkerSettings
from .linker_synonyms import word_statistics

_ROMAN = "i ii iii iv v vi vii viii ix x xi xii xiii xiv xv xvi xvii xviii xix xx"
_NUMERALS, _ORDINALS = (
    {word: str(number) for number, word in enumerate(words.split(), 1)}
    for words in (_ROMAN, "first second third fourth fifth sixth seventh eighth ninth")
)
_JOINING_IN_CAPITALS = re.compile(r"(?<=[A-Z] )(?:AND|OR|OF|THE|IN|WITH|TO|FOR|ON)(?= [A-Z])")  # no acronyms
_ACRONYM_LENGTH = 8
_LONGEST_ENDING = 4
_MOST_TERMS = 64
_MANY_NAMES = 20
_CACHED_BYTES = 2**27
_TEXTS_AT_ONCE = 20_000


class Word(NamedTuple):
    """`term` is what is compared. It is empty for punctuation and function words."""

    start: int
    end: int
    term: str
    is_glued: bool  # to the word before it, as the 6 of IL6 is


class Difference(NamedTuple):
    """Of a phrase and a name.

    Attributes:
        shortfall: From 0 to 1: how surely the phrase is only a part of the name, as "patella" of "fractured patella".
        surplus: The share of the phrase's terms that the name has nothing like.
        other_number: They differ in a number or a letter, as "type 1" and "type 2" do.
        is_opposite: Only one of them has a "non".
        same_stems: Their terms differ only in their endings, as "diabetic" and "diabetes" do.
    """

    shortfall: float
    surplus: float
    other_number: bool
    is_opposite: bool
    same_stems: bool


@lru_cache(maxsize=200_000)
def _term(word: str, is_english: bool) -> str:
    if not is_english:  # accents tell words apart, and the dictionary knows the inflections
        return (
            _NUMERALS[word.lower()]
            if word.isupper() and word.lower() in _NUMERALS
            else normalize("NFKC", word).casefold()
        )
    folded = folded_text(word)
    if folded in FUNCTION_WORDS and not word.isupper():
        return ""
    is_plural_acronym = word[-1] == "s" and word[-3:-1].isupper()
    return _NUMERALS.get(folded) or _ORDINALS.get(folded) or stem(folded[:-1] if is_plural_acronym else folded)


def words_of(texts: Sequence[str], is_english: bool) -> list[list[Word]]:
    found: list[list[Word]] = [[] for _ in texts]
    texts = [_JOINING_IN_CAPITALS.sub(lambda word: word[0].lower(), text) for text in texts]
    for first in range(0, len(texts), _TEXTS_AT_ONCE):
        words = split_words(texts[first : first + _TEXTS_AT_ONCE])
        columns = words.text + first, words.start, words.end, words.kind == PUNCTUATION, words.glued
        for text, start, end, is_punctuation, is_glued in zip(*(each.tolist() for each in columns), strict=True):
            term = "" if is_punctuation else _term(texts[text][start:end], is_english)
            found[text].append(Word(start, end, term, is_glued))
    return found


def terms_of(texts: Sequence[str], is_english: bool) -> list[tuple[str, ...]]:
    return [tuple(word.term for word in words if word.term) for words in words_of(texts, is_english)]


def is_acronym(text: str) -> bool:
    letters = sum(map(str.isalpha, text))
    return len(text) <= _ACRONYM_LENGTH and " " not in text and 2 * sum(map(str.isupper, text)) > letters > 0


@lru_cache(maxsize=100_000)
def _trigrams(term: str) -> frozenset[str]:
    padded = f" {term} "
    return frozenset(padded[start : start + 3] for start in range(len(term)))


def _unlike(terms: set[str], others: set[str]) -> list[str]:
    """The terms that have less than half of their trigrams in the others."""
    trigrams = frozenset().union(*map(_trigrams, others))
    return [term for term in terms - others if 2 * len(_trigrams(term) & trigrams) < len(term)]


def _share_stem(one: str, other: str) -> bool:
    length = max(len(one) - _LONGEST_ENDING, len(other) - _LONGEST_ENDING, _LONGEST_ENDING)
    return one[:length] == other[:length]


def _has_number(terms: Sequence[str]) -> bool:
    return any(len(term) == 1 and term.isascii() or term.isdigit() for term in terms)


def _spread(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The integers of many ranges, one range after another."""
    return np.arange(counts.sum()) + np.repeat(starts - np.cumsum(counts) + counts, counts)


class SpellingIndex:
    """A phrase's vector is the sum of its terms'. A term's lies evenly on its trigrams, and is longer if it is rare."""

    def __init__(self, names: Sequence[str], entities: Sequence[int], settings: LinkerSettings) -> None:
        self.settings, written = settings, terms_of(names, settings.is_english)
        self._statistics = word_statistics(written, entities, settings)
        self._known = {term for terms in written for term in terms}
        self._spellings = Counter(word for name in names for word in re.findall(r"\w+", name.lower()))
        self._initials = ["".join(sorted(term[0] for term in terms)) for terms in written]
        self._terms = list(map(self.canonical, written))
        self._counts = Counter(term for terms in self._terms for term in set(terms))
        self.left_out = np.zeros(0, np.int64)  # names that a fit hides from itself
        self.is_acronym = np.array(list(map(is_acronym, names)), dtype=bool)
        numbers = {term: number for number, term in enumerate(self._counts)}
        self._trigram_numbers: dict[str, int] = {}
        of_terms = [
            [self._trigram_numbers.setdefault(each, len(self._trigram_numbers)) for each in sorted(_trigrams(term))]
            for term in numbers
        ]
        sizes = np.array(list(map(len, of_terms)), dtype=np.int64)
        used = np.array([numbers[term] for terms in self._terms for term in dict.fromkeys(terms)], dtype=np.int64)
        users = np.repeat(np.arange(len(names)), [len(set(terms)) for terms in self._terms])
        trigrams = np.fromiter((each for row in of_terms for each in row), np.int64)
        trigrams = trigrams[_spread((np.cumsum(sizes) - sizes)[used], sizes[used])]
        cells, which = np.unique(trigrams * len(names) + np.repeat(users, sizes[used]), return_inverse=True)
        weights = np.bincount(which, np.repeat(np.array(list(map(self._weight, numbers)))[used], sizes[used]))
        # For each trigram, the names that have it.
        self._holders = (cells % len(names)).astype(np.int32)
        self._weights = (weights / np.sqrt(np.bincount(self._holders, weights**2))[self._holders]).astype(np.float32)
        self._bounds = np.searchsorted(cells, np.arange(len(self._trigram_numbers) + 1) * len(names))
        self._products = lru_cache(max(_CACHED_BYTES // (4 * len(names)), 16))(self._term_products)
        self._sums = lru_cache(2 * settings.longest_span)(self._phrase_products)  # a run of words extends the last
        self.mended = lru_cache(50_000)(self._mended)

    def canonical(self, terms: Sequence[str]) -> list[str]:
        return [self._statistics.canonical.get(term, term) for term in terms]

    def _weight(self, term: str) -> float:
        return math.sqrt(math.log(2 + len(self._terms) / (1 + self._counts[term])) / len(_trigrams(term)))

    def _term_products(self, term: str) -> tuple[np.ndarray, dict[str, float]]:
        """A term's dot product with every name, and its own vector."""
        products, vector = np.zeros(len(self._terms), np.float32), dict.fromkeys(_trigrams(term), self._weight(term))
        for trigram, weight in sorted(vector.items()):
            if (number := self._trigram_numbers.get(trigram)) is not None:
                cells = slice(*self._bounds[number : number + 2])
                products[self._holders[cells]] += weight * self._weights[cells]
        return products, vector

    def _phrase_products(self, terms: tuple[str, ...]) -> tuple[np.ndarray, dict[str, float]]:
        if len(terms) < 2:
            return self._products(terms[0]) if terms else (np.zeros(len(self._terms), np.float32), {})
        (products, vector), (more, part) = self._sums(terms[:-1]), self._products(terms[-1])
        return products + more, vector | {trigram: weight + vector.get(trigram, 0) for trigram, weight in part.items()}

    def products(self, terms: Sequence[str]) -> tuple[np.ndarray, float]:
        """The phrase's dot product with every name, and its length. Divided by that, they are cosines."""
        products, vector = self._sums(tuple(dict.fromkeys(self.canonical(terms)))[:_MOST_TERMS])
        if len(self.left_out):
            products = products.copy()
            products[self.left_out] = 0
        return products, math.hypot(*vector.values()) or 1

    def best_likeness(self, terms: Sequence[str]) -> float:
        products, length = self.products(terms)
        return float(products.max()) / length

    def breadth(self, terms: Sequence[str]) -> float:
        """The log of how many names have even the rarest of the terms. Near 0 for a phrase that is telling."""
        return math.log1p(min((self._counts[term] for term in self.canonical(terms)), default=0) / _MANY_NAMES)

    def difference(self, terms: Sequence[str], name: int) -> Difference:
        given, whole = set(self.canonical(terms)), set(self._terms[name])
        lacking, extra = _unlike(whole, given), _unlike(given, whole)
        optional = min((self._statistics.optional.get(term, 0) for term in lacking), default=1)
        return Difference(
            max(1 - 2 * optional, 0) if len(given) < len(whole) else 0,
            len(extra) / max(len(given), 1),
            _has_number(lacking) and _has_number(extra),
            "non" in given ^ whole and not any(term.startswith("non") for term in (whole if "non" in given else given)),
            len(given) == len(whole) and all(map(_share_stem, sorted(given - whole), sorted(whole - given))),
        )

    def _mended(self, word: str) -> str | None:
        """An unknown word's commonest neighbour among the names' words: one letter more, less, other or swapped."""
        if (
            len(word) < self.settings.shortest_typo
            or _term(word, self.settings.is_english) in self._known
            or not word.isalpha()
        ):
            return None
        cuts = [(word[:place].lower(), word[place:].lower()) for place in range(1, min(len(word), 40))]
        near = [head + tail[1:2] + tail[0] + tail[2:] for head, tail in cuts]
        near += [head + new + tail[skip:] for head, tail in cuts for new in ("", *ascii_lowercase) for skip in (0, 1)]
        return max(filter(self._spellings.__contains__, near), key=self._spellings.__getitem__, default=None)

    @cached_property
    def by_initials(self) -> dict[str, list[int]]:
        names = defaultdict(list)
        for number, initials in enumerate(self._initials):
            if 1 < len(initials) <= _ACRONYM_LENGTH:
                names[initials].append(number)
        return dict(names)
