"""The rules that only lexicons of format 1 link by. They must go on linking as they did, so nothing here may change."""

import re
from bisect import bisect_left
from collections.abc import Iterable

import numpy as np

from .dictionary_lexicon import Link

_ABBREVIATION = re.compile(r"\(\s*([^\W_][\w-]{1,9})\s*[),;]")
_MODIFIER = re.compile(r"[\w-]+-[a-z]{3,}ed\s\Z")
_WORD = re.compile(r"[^\W_]+")


def _among(codes: np.ndarray, letters: str) -> np.ndarray:
    return np.logical_or.reduce([codes == ord(letter) for letter in letters])


def stem_as_format_1(
    folded: np.ndarray, last: np.ndarray, length: np.ndarray, acronym_plural: np.ndarray
) -> np.ndarray:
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


def _abbreviates(short: str, long: str) -> bool:
    """Whether `short` begins a word of `long`, and `long` holds at least two thirds of its letters."""
    short, long = short.lower(), long.lower()
    letters = [character for character in short if character.isalnum()]
    initials = {word[0] for word in _WORD.findall(long)}
    return letters[0] in initials and 3 * sum(letter in long for letter in letters) >= 2 * len(letters)


def follow_abbreviations_as_format_1(text: str, links: list[Link]) -> list[Link]:
    """After "myocardial infarction (MI)", link every "MI" as the long form is linked."""
    defined: set[str] = set()
    for definition in _ABBREVIATION.finditer(text):
        short = definition[1]
        if short.endswith("s") and short[:-1].isupper():
            short = short[:-1]
        capitals = sum(map(str.isupper, short))
        if short in defined or not capitals or (capitals == 1 and len(short) > 4):
            continue
        end = definition.start()
        while end and text[end - 1].isspace():
            end -= 1
        before = bisect_left(links, (end,)) - 1
        if before < 0 or links[before][1] != end:
            continue
        start, _, row = links[before]
        modifier = _MODIFIER.search(text, max(0, start - 60), start)
        if not _abbreviates(short, text[modifier.start() if modifier else start : end]):
            continue
        defined.add(short)
        for span in _occurrences(short, text, definition.start(1)):
            _overlay(links, (*span, row))
    return links


def _occurrences(word: str, text: str, start: int) -> Iterable[tuple[int, int]]:
    def in_word(index: int) -> bool:
        return index < len(text) and text[index].isalnum()

    while (start := text.find(word, start)) >= 0:
        end = start + len(word) + text.startswith("s", start + len(word))
        if not in_word(start - 1) and not in_word(end):
            yield start, end
        start = end


def _overlay(links: list[Link], added: Link) -> None:
    """Insert a link over those that it covers, unless it is itself part of a longer one."""
    start, end, _ = added
    first, stop = bisect_left(links, (start,)), bisect_left(links, (end,))
    if (not first or links[first - 1][1] <= start) and (first == stop or links[stop - 1][1] <= end):
        links[first:stop] = [added]
