"""Hash words as a lexicon's languages ask: English by its stemmer, and others by a table of their forms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .dictionary_lexicon import Lexicon
from .dictionary_words import CASED, FOLDED, RULES_VERSION, STEMMED, Words, split_words

NO_KEYS = np.zeros(0, dtype=np.uint64)


def find_keys(keys: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of the `wanted` are among the sorted `keys`, and where."""
    places = np.searchsorted(keys, wanted)
    found = np.flatnonzero(keys.take(places, mode="clip") == wanted) if len(keys) else places[:0]
    return found, places[found]


class WordRules(NamedTuple):
    """All that decides a word's hashes. `form_keys` are sorted, and `form_lemmas` has the hash of each one's lemma."""

    version: int = RULES_VERSION
    languages: tuple[str, ...] = ("en",)
    form_keys: np.ndarray = NO_KEYS
    form_lemmas: np.ndarray = NO_KEYS

    @classmethod
    def of(cls, lexicon: Lexicon) -> "WordRules":
        forms = (lexicon.arrays.get(name, NO_KEYS) for name in ("form_keys", "form_lemmas"))
        return cls(lexicon.version, lexicon.languages, *forms)

    @property
    def is_english(self) -> bool:
        return "en" in self.languages

    @property
    def has_lemmas(self) -> bool:
        return self.languages != ("en",)

    def split(self, texts: Sequence[str]) -> Words:
        words = split_words(texts, self.version, english_stems=self.is_english)
        if not self.has_lemmas:
            return words
        # Accents make another word here (año, ano). Only the stem may overlook them, where the table lets it.
        hashes, accented = words.hashes, np.flatnonzero(words.accents)
        found, places = find_keys(self.form_keys, hashes[FOLDED])
        hashes[STEMMED, found] = self.form_lemmas[places]
        hashes[[CASED, FOLDED]] += words.accents
        found, places = find_keys(self.form_keys, hashes[FOLDED, accented])
        hashes[STEMMED, accented[found]] = self.form_lemmas[places]
        return words._replace(accents=np.zeros_like(words.accents))
