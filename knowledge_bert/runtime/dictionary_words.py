"""Split a batch of texts into normalized words and hash them, all in numpy.

Aliases and texts go through this same code, and a lexicon finds an alias by its hashes. So any change to what this
file computes is a change of the stored format.
"""

import unicodedata
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import regex

from .dictionary_english import stem
from .dictionary_rules_1 import stem_as_format_1

RULES_VERSION = 3  # of how aliases are normalized and hashed. A lexicon links by the rules that it was made with.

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
    (regex.compile(r"[\s\p{Pd}\p{Cc}_−\u200b]"), SPACE),
    (regex.compile(r"['’‘ʼ′`]"), APOSTROPHE),
    (regex.compile(r"\p{M}"), MARK),
    (regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]"), SIGN),
    (regex.compile(r"\p{L}"), LETTER),
    (regex.compile(r"\p{N}"), DIGIT),
]
# Accents, and the vowel marks of Hebrew and Arabic.
_ACCENT = regex.compile(r"[\u0300-\u036f[\p{Mn}&&[\u0591-\u05c7\u0610-\u06ed]]]", regex.V1)
_IGNORED = {  # by format: also variation selectors, soft hyphens, and the Arabic stroke that only lengthens a word
    1: regex.compile(r"[\u0300-\u036f\ufe00-\ufe0f\p{Cf}]"),
    2: regex.compile(rf"{_ACCENT.pattern}|[\u0640\ufe00-\ufe0f\p{{Cf}}--\u200b]", regex.V1),
}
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
    accents: np.ndarray  # 0 for a word without any. Added to a phrase's hash, they give that of its accented spelling.


def greek_name(character: str) -> str | None:
    return _GREEK_NAMES.get(character.casefold())


def mix(values: np.ndarray) -> np.ndarray:
    """Scramble 64-bit integers (the finalizer of SplitMix64)."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


_POSITION_WEIGHTS = mix(np.arange(1, 257, dtype=np.uint64))
_WEIGHT_LIST = _POSITION_WEIGHTS.tolist()


def empty_phrases(count: int) -> np.ndarray:
    """Hashes of `count` phrases without words. Cased hashes start apart, so that they never equal the others."""
    return np.repeat(np.array([[1], [2], [2]], dtype=np.uint64), count, axis=1)


def extend_phrases(phrases: np.ndarray, words: np.ndarray) -> np.ndarray:
    return mix(phrases * np.uint64(0x9E3779B97F4A7C15) + words)


@cache
def _fold(code: int, version: int) -> tuple[tuple[int, int, int], ...]:
    """What one character becomes: any number of (cased code, folded code, kind)."""
    folded: list[tuple[int, int, int]] = []
    for part in _IGNORED[min(version, 2)].sub("", unicodedata.normalize("NFKD", _SYMBOLS.get(chr(code), chr(code)))):
        if name := greek_name(part):
            folded += [(ord(letter), ord(letter), GREEK) for letter in name]
        else:
            kind = next((kind for pattern, kind in _KINDS if pattern.match(part)), PUNCTUATION)
            folded += [(ord(part if part.isupper() else lower), ord(lower), kind) for lower in part.casefold()]
    return tuple(folded)


def folded_text(text: str) -> str:
    """In lower case, without accents, and with Greek letters spelled out."""
    if text.isascii():
        return text.lower()
    return "".join(chr(folded) for character in text for _, folded, _ in _fold(ord(character), RULES_VERSION))


_ASCII = np.array([_fold(code, 1)[0] for code in range(128)], dtype=np.int32).T.copy()


def _fold_all(codes: np.ndarray, version: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fold every character. Returns the rows (cased, folded, kind), and the span of `codes` behind each column."""
    others = np.flatnonzero(codes > 127)
    if not len(others):
        origin = np.arange(len(codes))
        return _ASCII.take(codes, axis=1), origin, origin + 1
    distinct, which = np.unique(codes[others], return_inverse=True)
    folds = [_fold(code, version) for code in distinct.tolist()]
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


@lru_cache(maxsize=200_000)
def _stem_hash(word: str) -> int:
    return sum(ord(letter) * _WEIGHT_LIST[place & 255] for place, letter in enumerate(stem(word), 1)) % 2**64


def _hash_stems(folded: np.ndarray, first: np.ndarray, length: np.ndarray, identities: np.ndarray) -> np.ndarray:
    """Words with equal `identities` are spelled alike, and are stemmed once."""
    _, examples, which = np.unique(identities, return_index=True, return_inverse=True)
    letters = folded.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")
    spans = zip(first[examples].tolist(), (first + length)[examples].tolist(), strict=True)
    return np.array([_stem_hash(letters[start:stop]) for start, stop in spans], dtype=np.uint64)[which]


@cache
def _accent(code: int) -> int:
    """A number for the marks that folding takes from a character; 0 if there are none."""
    marks = _ACCENT.findall(unicodedata.normalize("NFKD", _SYMBOLS.get(chr(code), chr(code))))
    return sum(map(ord, marks))


def _hash_accents(codes: np.ndarray, folded: np.ndarray, origin: np.ndarray, first: np.ndarray) -> np.ndarray:
    """For each word, a hash of its accents and of the letters that bear them. `origin` has each letter's place."""
    others = np.flatnonzero(codes > 127)
    accents = np.zeros(len(first), dtype=np.uint64)
    if not len(others):
        return accents
    marks = np.array([_accent(code) for code in codes[others].tolist()], dtype=np.uint64)
    bearers = (np.searchsorted(origin, others[marks > 0], side="right") - 1).clip(0)
    words = np.searchsorted(first, bearers, side="right") - 1
    letters = (folded[bearers] + (bearers - first[words] << 21)).astype(np.uint64)
    np.add.at(accents, words, marks[marks > 0] * mix(letters))
    return accents


def split_words(texts: Sequence[str], version: int = RULES_VERSION, english_stems: bool = True) -> Words:
    """`version` is that of the lexicon that the hashes are for. Without `english_stems`, a word is its own stem."""
    codes = np.frombuffer((" " + " ".join(texts) + " ").encode("utf-32-le", "surrogatepass"), dtype=np.uint32)
    (cased, folded, kind), origin, origin_end = _fold_all(codes, version)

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
        empty = empty_phrases(0)
        return Words(nothing, nothing, nothing, nothing, nothing, nothing, nothing > 0, empty, empty[0])
    length = np.diff(first, append=len(kept))
    last = first + length - 1
    head = kept[first]
    cased, folded = cased[kept], folded[kept]

    capital = cased != folded
    capitals = np.add.reduceat(capital, first, dtype=np.int32)
    acronym_plural = (capitals > 1) & (cased[last] == ord("s")) & capital[last - 1]
    cased[last[acronym_plural]] = 0
    hashes = [_hash_words(folded, first, length)] * 2
    if capitals.any():  # elsewhere, the cased spelling is the folded one
        sizes, hashes[CASED] = length[capitals > 0], hashes[FOLDED].copy()
        hashes[CASED][capitals > 0] = _hash_words(
            cased[np.repeat(capitals > 0, length)], np.cumsum(sizes) - sizes, sizes
        )
    if version == 1:
        hashes.append(_hash_words(stem_as_format_1(folded, last, length, acronym_plural), first, length))
        accents = np.zeros(len(first), dtype=np.uint64)
    else:
        plain = hashes[FOLDED]
        hashes.append(
            _hash_stems(folded, first, length - acronym_plural, plain + acronym_plural) if english_stems else plain
        )
        accents = _hash_accents(codes, folded, origin[kept], first)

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
        hashes=np.stack(hashes),
        accents=accents,
    )


def hash_whole(
    words: Words, texts: int, visit: Callable[[np.ndarray], None] = lambda beginnings: None
) -> tuple[np.ndarray, np.ndarray]:
    """Each text's hashes as one phrase, and its accents. `visit` gets the stemmed hashes of the phrases' beginnings."""
    counts = np.bincount(words.text, minlength=texts)
    first, hashes, accents = np.cumsum(counts) - counts, empty_phrases(texts), np.zeros(texts, dtype=np.uint64)
    for depth in range(counts.max(initial=0)):
        longer = np.flatnonzero(counts > depth)
        hashes[:, longer] = extend_phrases(hashes[:, longer], words.hashes[:, first[longer] + depth])
        visit(hashes[STEMMED, longer])
    np.add.at(accents, words.text, words.accents)
    return hashes, accents
