"""Find the abbreviations that a text defines, and where it uses them (after Schwartz and Hearst 2003)."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .dictionary_english import FUNCTION_WORDS

_BRACKETS = re.compile(r"[(\[{（［【]\s{0,3}+([^()\[\]{}（）［］【】;]{2,120}+)[)\]}）］】;]")
_SHORT = re.compile(r"[^\W_][\w-]{1,9}")
_SHORT_BEFORE = re.compile(rf"(?<![\w-]){_SHORT.pattern}\Z")
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_WORD = re.compile(r"[^\W_]+")
_CLAUSE_END = re.compile(r".*(?:[.;:!?]\s|[()\[\]]|\n\s*\n)", re.DOTALL)
_FROM_CAPITAL = re.compile(r"[A-ZÀ-ÞΑ-ΩЀ-Я][^\W_]*")
_LONGEST = 150  # characters of a long form


class Definition(NamedTuple):
    """`start` and `end` are the long form's. Where the letters do not show its start, that is None."""

    short: str
    start: int | None
    end: int
    position: int  # of the short form


def _singular(short: str) -> str:
    return short[:-1] if short[-1] == "s" and len(short) > 2 and not short[-2].islower() else short


def _long_form_start(short: str, text: str, start: int, end: int) -> int | None:
    """Where the words begin that end at `end` and that `short` stands for."""
    letters = [character for character in short.lower() if character.isalnum()]
    words = list(_WORD.finditer(text, start, end))[-min(len(letters) + 5, 2 * len(letters) + 1) :]
    telling = [word for word in words if word[0] not in FUNCTION_WORDS][-len(letters) :]
    if sorted(word[0][0].lower() for word in telling) == sorted(letters):  # in any order: myotonic dystrophy (DM)
        return telling[0].start()
    for word in reversed(words):
        rest = iter(text[word.start() + 1 : end].lower())
        if word[0][0].lower() == letters[0] and word[0] not in FUNCTION_WORDS and all(c in rest for c in letters[1:]):
            return word.start()
    return None


def find_definitions(text: str) -> list[Definition]:
    """Both "myocardial infarction (MI)" and "MI (myocardial infarction)", in any brackets."""
    found = []
    for brackets in _BRACKETS.finditer(text):
        inside, _, more = brackets[1].rstrip().partition(", ")
        earliest = max(brackets.start() - _LONGEST, 0)
        end = earliest + len(text[earliest : brackets.start()].rstrip())
        capitals = sum(map(str.isupper, inside))
        if _SHORT.fullmatch(inside) and (capitals > 1 or capitals and len(inside) <= 4):
            clause = _CLAUSE_END.match(text, earliest, end)
            start = _long_form_start(_singular(inside), text, clause.end() if clause else earliest, end)
            is_key = start is None and brackets[0][0] == "[" and inside[-2:].isdigit()  # [ATS20]
            is_citation = (
                is_key or _YEAR.search(inside) or _YEAR.match(more) and (start is None or not inside.isupper())
            )
            if not is_citation and (start is not None or capitals > 1 or len(inside) <= 3):
                found.append(Definition(_singular(inside), start, end, brackets.start(1)))
        elif (before := _SHORT_BEFORE.search(text, max(end - 10, 0), end)) and sum(map(str.isupper, before[0])) > 1:
            short, start = _singular(before[0]), brackets.start(1)
            if not _YEAR.search(brackets[1]) and _long_form_start(short, text, start, start + len(inside)) == start:
                found.append(Definition(short, start, start + len(inside), before.start()))
    return found


def find_uses(text: str, definitions: Sequence[Definition]) -> Iterator[tuple[int, int, Definition]]:
    """Each use from left to right, with the definition that holds there: the last before it, or else the first."""
    by_short: dict[str, list[Definition]] = defaultdict(list)
    for each in definitions:
        by_short[each.short].append(each)
    # One scan for capitals serves all of the definitions.
    shapes: dict[str, dict[tuple[int, int], None]] = defaultdict(dict)  # how much stands before them, and in all
    for short in sorted(by_short, key=len, reverse=True):
        if core := _FROM_CAPITAL.search(short):
            for spelling in core[0], f"{core[0]}s":
                shapes[spelling][core.start(), len(short)] = None
    end = 0
    for core in _FROM_CAPITAL.finditer(text) if shapes else ():
        for lead, length in shapes.get(core[0], ()):
            start = core.start() - lead
            stop = start + length + text.startswith("s", start + length)
            is_word = not text[start - 1 : start].isalnum() and not text[stop : stop + 1].isalnum()
            if start >= end and is_word and (meanings := by_short.get(text[start : start + length])):
                end = stop
                yield start, end, meanings[max(bisect_right(meanings, start, key=lambda each: each.position) - 1, 0)]


def may_abbreviate(short: str, long: str) -> bool:
    """Whether `short` begins a word of `long`, and `long` holds at least two thirds of its letters."""
    letters, long = [character for character in short.lower() if character.isalpha()], long.lower()
    initials = {word[0] for word in _WORD.findall(long)}
    first = next(filter(str.isupper, short)).lower()  # the h of hSC is for a word that the link may lack
    return bool({*letters[:1], first} & initials) and 3 * sum(letter in long for letter in letters) >= 2 * len(letters)
