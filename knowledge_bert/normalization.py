"""Split a batch of texts into normalized words and hash them, all in numpy.

Aliases and texts go through this same code, and a lexicon stores nothing of an alias but its hashes. So any change
to what this file computes is a change of the stored format.
"""

import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import regex

# Kinds of character. A run of one kind among LETTER, DIGIT and GREEK is a word; SIGN and PUNCTUATION stand alone.
SPACE, APOSTROPHE, LETTER, DIGIT, GREEK, SIGN, PUNCTUATION, MARK = range(8)
# The three spellings of a word, from the strictest. They are the rows of `Words.hashes`.
CASED, FOLDED, STEMMED = range(3)

_GREEK_NAMES = dict(
    zip(
        "αβγδεζηθικλμνξοπρστυφχψω",
        "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho sigma tau upsilon "
        "phi chi psi omega".split(),
        strict=True,
    )
)
_KINDS = [
    (regex.compile(r"[\s\p{Pd}\p{Cc}_−]"), SPACE),
    (regex.compile(r"['’‘ʼ′`]"), APOSTROPHE),
    (regex.compile(r"\p{M}"), MARK),
    (regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]"), SIGN),
    (regex.compile(r"\p{L}"), LETTER),
    (regex.compile(r"\p{N}"), DIGIT),
]
_IGNORED = regex.compile(r"[\u0300-\u036f\ufe00-\ufe0f\p{Cf}]")  # accents, variation selectors, soft hyphens
_SYMBOLS = {"´": "'", "™": "®"}  # these would decompose into a space and into letters


class Words(NamedTuple):
    """The words of a batch of texts. Every array has one entry a word; `hashes` has one such row a spelling."""

    text: np.ndarray
    start: np.ndarray
    end: np.ndarray
    kind: np.ndarray
    length: np.ndarray
    capitals: np.ndarray
    glued: np.ndarray  # continues the word before it, as the 6 of "IL6" does, so no mention may begin here
    hashes: np.ndarray


def greek_name(character: str) -> str | None:
    return _GREEK_NAMES.get(character.casefold())


def mix(values: np.ndarray) -> np.ndarray:
    """Scramble 64-bit integers (the finalizer of SplitMix64)."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


_POSITION_WEIGHTS = mix(np.arange(1, 257, dtype=np.uint64))


def empty_phrases(count: int) -> np.ndarray:
    """Hashes of `count` phrases without words. Cased hashes start apart, so that they never equal the others."""
    return np.repeat(np.array([[1], [2], [2]], dtype=np.uint64), count, axis=1)


def extend_phrases(phrases: np.ndarray, words: np.ndarray) -> np.ndarray:
    return mix(phrases * np.uint64(0x9E3779B97F4A7C15) + words)


@cache
def _fold(code: int) -> tuple[tuple[int, int, int], ...]:
    """What one character becomes: any number of (cased code, folded code, kind)."""
    folded: list[tuple[int, int, int]] = []
    for part in _IGNORED.sub("", unicodedata.normalize("NFKD", _SYMBOLS.get(chr(code), chr(code)))):
        if name := greek_name(part):
            folded += [(ord(letter), ord(letter), GREEK) for letter in name]
        else:
            kind = next((kind for pattern, kind in _KINDS if pattern.match(part)), PUNCTUATION)
            folded += [(ord(part if part.isupper() else lower), ord(lower), kind) for lower in part.casefold()]
    return tuple(folded)


_ASCII = np.array([_fold(code)[0] for code in range(128)], dtype=np.int32).T.copy()


def _fold_all(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fold every character. Returns the rows (cased, folded, kind), and the span of `codes` behind each column."""
    others = np.flatnonzero(codes > 127)
    if not len(others):
        origin = np.arange(len(codes))
        return _ASCII.take(codes, axis=1), origin, origin + 1
    distinct, which = np.unique(codes[others], return_inverse=True)
    folds = [_fold(code) for code in distinct.tolist()]
    extra = np.array([part for fold in folds for part in fold], dtype=np.int32).reshape(-1, 3).T
    sizes = np.array([1] * 128 + [len(fold) for fold in folds])
    entry = codes.astype(np.int64)
    entry[others] = 128 + which
    counts = sizes[entry]
    origin = np.repeat(np.arange(len(codes)), counts)
    first_part = (np.cumsum(sizes) - sizes)[entry] - (np.cumsum(counts) - counts)
    columns = np.concatenate([_ASCII, extra], axis=1).take(first_part[origin] + np.arange(len(origin)), axis=1)
    # An ignored character, such as a combining accent, belongs to the one before it.
    return columns, origin, np.maximum(np.append(origin[1:], len(codes)), origin + 1)


def _hash_words(codes: np.ndarray, first: np.ndarray, length: np.ndarray) -> np.ndarray:
    """Hash each run of `codes` that begins at an index in `first`. Zeros are skipped."""
    count = np.cumsum(codes != 0, dtype=np.int32)
    position = count - np.repeat(count[first] - (codes[first] != 0), length)
    return np.add.reduceat(codes.astype(np.uint64) * _POSITION_WEIGHTS[position & 255], first)


def _among(codes: np.ndarray, letters: str) -> np.ndarray:
    return np.logical_or.reduce([codes == ord(letter) for letter in letters])


def _stem(folded: np.ndarray, last: np.ndarray, length: np.ndarray, acronym_plural: np.ndarray) -> np.ndarray:
    """Zero the letters that tell an English plural from its singular, or a British spelling from an American."""
    codes = folded.copy()

    def tail(back: int, letters: str) -> np.ndarray:
        return _among(codes.take(last - back, mode="clip"), letters)

    def cut(words: np.ndarray) -> None:
        nonlocal last, length
        codes[last[words]] = 0
        last, length = last - words, length - words

    # haem, oedema, tumour
    inside = np.ones(len(codes), dtype=bool)
    inside[last] = False
    long = np.repeat(length > 5, length)
    is_e = np.roll(folded, -1) == ord("e")
    british = _among(folded, "ao") & is_e & inside & np.roll(inside, -1) & np.roll(inside, -2)
    british |= (folded == ord("u")) & (np.roll(folded, 1) == ord("o")) & (np.roll(folded, -1) == ord("r")) & inside

    sis = (length > 5) & tail(0, "s") & tail(1, "i") & tail(2, "s")
    cut(acronym_plural | sis | ((length > 3) & tail(0, "s") & ~tail(1, "siu")))
    cut(sis)
    ie = (length > 3) & tail(0, "e") & tail(1, "i")
    cut(ie | ((length > 4) & tail(0, "e") & (tail(1, "asxz") | (tail(1, "h") & tail(2, "cs")))))
    codes[last[ie]] = ord("y")
    codes[british & long] = 0
    return codes


def split_words(texts: Sequence[str]) -> Words:
    codes = np.frombuffer((" " + " ".join(texts) + " ").encode("utf-32-le", "surrogatepass"), dtype=np.uint32)
    (cased, folded, kind), origin, origin_end = _fold_all(codes)

    marks = kind == MARK
    if marks.any():
        kind = kind[np.maximum.accumulate(np.where(marks, 0, np.arange(len(kind))))]
    for apostrophe in np.flatnonzero(kind == APOSTROPHE).tolist():
        if kind[apostrophe - 1] >= LETTER and folded[apostrophe + 1] == ord("s") and kind[apostrophe + 2] != LETTER:
            kind[apostrophe + 1] = SPACE
    before = np.roll(kind, 1)
    kept = np.flatnonzero(kind >= LETTER)
    first = np.flatnonzero((((kind != before) | (kind >= SIGN)) & ~marks)[kept])
    if not len(first):
        nothing = np.zeros(0, dtype=np.int64)
        return Words(nothing, nothing, nothing, nothing, nothing, nothing, nothing > 0, empty_phrases(0))
    length = np.diff(first, append=len(kept))
    last = first + length - 1
    head = kept[first]
    cased, folded = cased[kept], folded[kept]

    capital = cased != folded
    capitals = np.add.reduceat(capital, first, dtype=np.int32)
    acronym_plural = (capitals > 1) & (cased[last] == ord("s")) & capital[last - 1]
    cased[last[acronym_plural]] = 0
    spellings = cased, folded, _stem(folded, last, length, acronym_plural)

    text_starts = np.cumsum([1] + [len(text) + 1 for text in texts])
    text = np.searchsorted(text_starts, origin[head], side="right") - 1
    return Words(
        text=text,
        start=origin[head] - text_starts[text],
        end=origin_end[kept[last]] - text_starts[text],
        kind=kind[head],
        length=length - acronym_plural,
        capitals=capitals,
        # One character can fold into several words, as ½ does.
        glued=((kind[head] <= GREEK) & (before[head] >= LETTER) & (before[head] <= GREEK))
        | (origin[head] == np.roll(origin[kept[last]], 1)) & (np.arange(len(first)) > 0),
        hashes=np.stack([_hash_words(spelling, first, length) for spelling in spellings]),
    )
