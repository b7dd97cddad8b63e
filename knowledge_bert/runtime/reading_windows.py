"""Rank an article's windows against a question with BM25, over words, pairs of words and linked entities."""

import numpy as np

from .dictionary_lexicon import Link
from .dictionary_words import PUNCTUATION, STEMMED, extend_phrases, split_words

_RULES_VERSION = 1  # so that every checkpoint reads the windows that it always has
# These are rare in articles, so BM25 would take them for a question's most telling words.
_QUESTION_WORDS = split_words(["what which who whom whose when where why how do does did"], _RULES_VERSION).hashes[
    STEMMED
]


def _terms(text: str, links: list[Link]) -> tuple[np.ndarray, np.ndarray]:
    """Each term's key and its offset. An entity is a term too, so it matches whichever of its names is used."""
    words = split_words([text], _RULES_VERSION)
    kept = words.kind != PUNCTUATION
    keys, starts = words.hashes[STEMMED, kept], words.start[kept]
    entities = np.array(links, dtype=np.int64).reshape(-1, 3)
    return (
        np.concatenate([keys, extend_phrases(keys[:-1], keys[1:]), entities[:, 2].astype(np.uint64)]),
        np.concatenate([starts, starts[:-1], entities[:, 0]]),
    )


class WindowRanker:
    def __init__(self, article: str, links: list[Link], k1: float, b: float) -> None:
        self._k1, self._b = k1, b
        keys, offsets = _terms(article, links)
        order = np.lexsort((offsets, keys))
        self._keys, self._offsets, self._all_offsets = keys[order], offsets[order], np.sort(offsets)

    def rank(self, question: str, links: list[Link], windows: list[tuple[int, int]]) -> list[int]:
        """The indices of `windows`, which are character ranges, from the best match to the worst."""
        bounds = np.array(windows).T

        def counts(offsets: np.ndarray) -> np.ndarray:
            return np.diff(np.searchsorted(offsets, bounds), axis=0)[0]

        lengths = counts(self._all_offsets)
        damping = self._k1 * (1 - self._b + self._b * lengths / max(lengths.mean(), 1))
        scores = np.zeros(len(windows))
        for key in np.setdiff1d(_terms(question, links)[0], _QUESTION_WORDS):
            found = counts(self._offsets[self._keys.searchsorted(key) : self._keys.searchsorted(key, "right")])
            holders = np.count_nonzero(found)
            scores += (
                np.log1p((len(windows) - holders + 0.5) / (holders + 0.5)) * found * (self._k1 + 1) / (found + damping)
            )
        return np.argsort(-scores, kind="stable").tolist()
