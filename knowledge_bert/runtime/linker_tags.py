"""What a linker's tagger says of where the mentions are."""

import math
from collections.abc import Iterator

import numpy as np

from .linker_settings import LinkerSettings
from .reading_words import TaggerInput

TAGS = OUTSIDE, BEGINS, INSIDE = range(3)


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
                if self.log_odds(words[first][0], end) > self._settings.least_tagger_odds:
                    yield words[first][0], end
