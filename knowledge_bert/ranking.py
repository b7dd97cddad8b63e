"""Rank an article's windows against a question with BM25, over words and over linked entities."""

import numpy as np

from .linking import Link
from .normalization import PUNCTUATION, STEMMED, split_words

_K1, _B = 1.2, 0.75


def _terms(text: str, links: list[Link]) -> tuple[np.ndarray, np.ndarray]:
    """Each term's key and its offset. An entity is a term too, so it matches whichever of its names is used."""
    words = split_words([text])
    kept = words.kind != PUNCTUATION
    return (
        np.concatenate([words.hashes[STEMMED, kept], np.array([row for _, _, row in links], dtype=np.uint64)]),
        np.concatenate([words.start[kept], np.array([start for start, _, _ in links], dtype=np.int64)]),
    )


class WindowRanker:
    def __init__(self, article: str, links: list[Link]) -> None:
        keys, offsets = _terms(article, links)
        order = np.lexsort((offsets, keys))
        self._keys, self._offsets, self._all_offsets = keys[order], offsets[order], np.sort(offsets)

    def rank(self, question: str, links: list[Link], windows: list[tuple[int, int]]) -> list[int]:
        """The indices of `windows`, which are character ranges, from the best match to the worst."""
        bounds = np.array(windows).T

        def counts(offsets: np.ndarray) -> np.ndarray:
            return np.diff(np.searchsorted(offsets, bounds), axis=0)[0]

        lengths = counts(self._all_offsets)
        damping = _K1 * (1 - _B + _B * lengths / max(lengths.mean(), 1))
        scores = np.zeros(len(windows))
        for key in np.unique(_terms(question, links)[0]):
            found = counts(self._offsets[self._keys.searchsorted(key) : self._keys.searchsorted(key, "right")])
            holders = np.count_nonzero(found)
            scores += np.log1p((len(windows) - holders + 0.5) / (holders + 0.5)) * found * (_K1 + 1) / (found + damping)
        return np.argsort(-scores, kind="stable").tolist()
