"""Find a lexicon's entities in text. docs/dictionary.md gives the rules."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cache, partial
from itertools import groupby

import numpy as np

from .dictionary_abbreviations import Definition, find_definitions, find_uses, may_abbreviate
from .dictionary_capitals import lines_in_capitals
from .dictionary_english import FUNCTION_WORDS
from .dictionary_languages import NO_KEYS, WordRules, find_keys
from .dictionary_lexicon import Lexicon, Link
from .dictionary_negation import follows_non
from .dictionary_rules_1 import follow_abbreviations_as_format_1
from .dictionary_words import CASED, FOLDED, STEMMED, Words, empty_phrases, extend_phrases, split_words

MAX_TEXT_LENGTH = 10_000_000
EPONYM_MARK = " ¤"  # stands for the 's of a name that has lost its noun, in texts and in variants: "with Parkinson's."

_CHARACTERS_AT_ONCE = 100_000  # keeps the working arrays in the processor's cache
_PARTICIPLE = re.compile(r"(?<=\w-)[a-z]{3,}ed\s")
_MODIFIER = re.compile(r"[\w-]+-[a-z]{3,}ed\s\Z")  # "heparin-induced thrombocytopenia (HIT)" is thrombocytopenia
_PARAGRAPH_END = re.compile(r"[\n\r\u2029](?:(?<=\u2029)|(?<=\r)(?=\r)|(?<=\n)(?=[^\S\n]*+(?:\n|[-–—] )))")
_HYPHEN_AT_LINE_END = re.compile(r"(?<=[^\W\d_])[-‐\xad][ \t]*\r?\n[ \t]*(?=[^\W\d_])")
_BARE_POSSESSIVE = re.compile(
    rf"['’]s\b(?=\s*$|\s*[^\w\s-]|\s+(?:{'|'.join(sorted(FUNCTION_WORDS - {'a', 'i'}))}|[a-z]+ed)(?![\w-]))"
)
_LAST_WORD = re.compile(r"\w+\Z")
_END_OF_ITEM = re.compile(r"[^\S\n]*(?:[.;:!?()\n]|$)")
_LIST_COMMA = re.compile(r"(?<=[^\W\d]{3})[,，]\s*|[,，]\s+")  # not that of N,N-dimethyl
_NEXT_WORD = re.compile(r"[ -](\w+)")
_COMMA, _NON = split_words([", non"]).hashes[FOLDED]


def find_links(lexicon: Lexicon, texts: Sequence[str]) -> list[list[Link]]:
    """For each text, its links from left to right. They never overlap."""
    links: list[list[Link]] = []
    first = size = 0
    for index, text in enumerate(texts):
        check_length(text)
        size += len(text)
        if size >= _CHARACTERS_AT_ONCE or index == len(texts) - 1:
            links += _match_aliases(lexicon, texts[first : index + 1])
            first, size = index + 1, 0
    follow = follow_abbreviations_as_format_1 if lexicon.version == 1 else partial(_follow_abbreviations, lexicon)
    return [follow(text, found) for text, found in zip(texts, links, strict=True)]


def check_length(text: str) -> None:
    if len(text) > MAX_TEXT_LENGTH:
        raise ValueError(f"A text has {len(text):,} characters, and the limit is {MAX_TEXT_LENGTH:,}. Split it.")


def _readings(text: str) -> list[str]:
    """The ways in which a text is matched, all with its offsets. A line's last hyphen and a bare 's have two."""

    def mark_eponym(possessive: re.Match) -> str:
        name = _LAST_WORD.search(text, max(possessive.start() - 30, 0), possessive.start())
        return EPONYM_MARK if name and name[0].istitle() else possessive[0]

    plain = _PARAGRAPH_END.sub("¶", text)
    joined = _HYPHEN_AT_LINE_END.sub(lambda found: "\xad" * len(found[0]), plain) if "\n" in plain else plain
    marked = _BARE_POSSESSIVE.sub(mark_eponym, joined) if "'" in joined or "’" in joined else joined
    return list(dict.fromkeys([plain, joined, marked]))


def _is_one_name(text: str, start: int, end: int) -> bool:
    """Whether a match with a comma is a name, as "Hypertension, Renal" is, and no part of a list."""
    *others, last = _LIST_COMMA.split(text[start:end])
    if not others or len(last.split()) > 2 or not last or any(map(str.isdigit, last)):
        return True
    if last[0].isupper():  # written as a heading, so it is one unless the item goes on
        following = _NEXT_WORD.match(text, end)
        return following is None or following[1].lower() in FUNCTION_WORDS
    return bool(_END_OF_ITEM.match(text, end)) and not text.endswith(", ", 0, start)


def _look_up(
    lexicon: Lexicon, phrases: np.ndarray, which: np.ndarray, has_capitals: np.ndarray, rows: np.ndarray
) -> None:
    """Fill in the `rows` of some phrases, by the strictest spelling that the lexicon has."""
    for spelling, may_differ in (CASED, has_capitals), (FOLDED, True), (STEMMED, phrases[STEMMED] != phrases[FOLDED]):
        asked = which[(may_differ & (rows == 0))[which]]
        if len(asked):
            rows[asked] = lexicon.look_up(phrases[spelling, asked])


def _shouted(lexicon: Lexicon, texts: Sequence[str], words: Words) -> np.ndarray:
    """For each word, whether it only looks like an acronym: it is an ordinary word too, in a line of capitals."""
    shouted, capitalized = np.zeros(len(words.text), dtype=bool), np.flatnonzero(words.capitals > 1)
    if len(capitalized):
        found, _ = find_keys(lexicon.arrays.get("word_keys", NO_KEYS), words.hashes[CASED, capitalized])
        for index, suspects in groupby(capitalized[found].tolist(), key=words.text.item):
            bounds = [bound for line in lines_in_capitals(texts[index]) for bound in line]
            for each in suspects:
                shouted[each] = bisect_right(bounds, words.start[each]) % 2
    return shouted


def _longest_matches(lexicon: Lexicon, texts: Sequence[str], words: Words) -> tuple[np.ndarray, np.ndarray]:
    """For each word, the entity of the longest alias that begins there (or 0), and that alias's last word."""
    count = len(words.text)
    rows, lasts = np.zeros(count, dtype=np.int64), np.zeros(count, dtype=np.int64)
    may_end = np.append(~words.glued[1:], True)
    goes_on = np.append(words.text[1:] == words.text[:-1], False)
    commas = np.cumsum((words.hashes[FOLDED] == _COMMA) & (lexicon.version > 1))
    accents = np.append(np.uint64(0), np.cumsum(words.accents))
    capitals = np.append(0, np.cumsum(words.capitals))
    shouted = _shouted(lexicon, texts, words)
    first = last = np.flatnonzero(~words.glued)
    phrases = empty_phrases(len(first))
    while len(first):
        phrases = extend_phrases(phrases, words.hashes[:, last])
        alive = lexicon.may_begin_alias(phrases[STEMMED])
        first, last, phrases = first[alive], last[alive], phrases[:, alive]
        if not len(first):
            break
        has_capitals, marks = capitals[last + 1] > capitals[first], accents[last + 1] - accents[first]
        if first[0] == last[0]:  # phrases of one word
            has_capitals &= ~shouted[first]
        row = np.zeros(len(first), dtype=np.int32)
        if len(accented := np.flatnonzero(marks)):
            _look_up(lexicon, phrases + marks, accented, has_capitals, row)
        _look_up(lexicon, phrases, np.flatnonzero(row == 0), has_capitals, row)
        whole = (row > 0) & may_end[last]
        for each in np.flatnonzero(whole & (commas[last] > commas[first])).tolist():
            whole[each] = _is_one_name(texts[words.text[first[each]]], words.start[first[each]], words.end[last[each]])
        rows[first[whole]], lasts[first[whole]] = row[whole], last[whole]
        alive = goes_on[last]
        first, last, phrases = first[alive], last[alive] + 1, phrases[:, alive]
    return rows, lasts


def _match_aliases(lexicon: Lexicon, texts: Sequence[str]) -> list[list[Link]]:
    links: list[list[Link]] = [[] for _ in texts]
    readings = [_readings(text) if lexicon.version > 1 else [text] for text in texts]
    read = [text for each in readings for text in each]
    words = WordRules.of(lexicon).split(read)
    if not len(words.text):
        return links
    rows, lasts = _longest_matches(lexicon, read, words)
    if lexicon.version > 2:
        for each in (np.flatnonzero(words.hashes[FOLDED, :-1] == _NON) + 1).tolist():
            rows[each] *= not follows_non(read[words.text[each]], words.start[each])
    first = np.flatnonzero(rows)
    owners = np.repeat(np.arange(len(texts)), list(map(len, readings)))[words.text[first]]
    matches = np.stack([owners, words.start[first], words.end[lasts[first]], rows[first]])
    if len(read) > len(texts):
        matches = matches[:, np.lexsort((-matches[2], matches[1], owners))]
    for index, start, end, row in zip(*matches.tolist(), strict=True):
        found, text = links[index], texts[index]
        # The participle of "drug-induced hypotension" belongs to the word before it.
        if (not found or found[-1][1] <= start) and not (
            text[start - 1] == "-" and lexicon.is_english and _PARTICIPLE.match(text, start, end)
        ):
            found.append((start, end, row))
    return links


def _resembles(long: str, names: Sequence[str]) -> bool:
    """Whether one of the names has most of the long form's trigrams, or none is spelled out to contradict it."""
    if all(name.isupper() and " " not in name for name in names):
        return True
    trigrams = {long[start : start + 3].lower() for start in range(len(long) - 2)}
    return any(2 * sum(map(name.lower().__contains__, trigrams)) > len(trigrams) for name in names)


def _follow_abbreviations(lexicon: Lexicon, text: str, links: list[Link]) -> list[Link]:
    """Link each abbreviation that the text defines as its long form is linked, which may be not at all."""

    def link_ending(end: int) -> Link | None:
        index = bisect_left(links, (end,)) - 1
        return links[index] if index >= 0 and links[index][1] == end else None

    @cache
    def meaning(definition: Definition) -> int | None:
        if link := link_ending(definition.end):
            start, end, row = link
            modifier = _MODIFIER.search(text, max(0, start - 60), start) if text.endswith("ed ", 0, start) else None
            if may_abbreviate(definition.short, text[modifier.start() if modifier else start : end]):
                return row
        if definition.start is None:
            return None
        # The graph may list the abbreviation, and spell the long form another way.
        end = definition.position + len(definition.short)
        own = link_ending(end) or link_ending(end + 1)
        return own[2] if own and _resembles(text[definition.start : definition.end], lexicon.names(own[2])) else 0

    merged: list[Link] = []
    done = 0
    for start, end, definition in find_uses(
        text, [each for each in find_definitions(text) if meaning(each) is not None]
    ):
        first, stop = bisect_left(links, (start,), done), bisect_left(links, (end,), done)
        if (not first or links[first - 1][1] <= start) and (first == stop or links[stop - 1][1] <= end):
            merged += links[done:first]
            if (row := meaning(definition)) and not (lexicon.version > 2 and follows_non(text, start)):
                merged.append((start, end, row))
            done = stop
    return merged + links[done:]
