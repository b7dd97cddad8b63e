"""Find a lexicon's entities in text. docs/linking.md gives the rules."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .lexicon import Lexicon
from .normalization import CASED, FOLDED, STEMMED, Words, empty_phrases, extend_phrases, split_words

MAX_TEXT_LENGTH = 10_000_000
_CHARACTERS_AT_ONCE = 100_000  # keeps the working arrays in the processor's cache
_ABBREVIATION = re.compile(r"\(\s*([^\W_][\w-]{1,9})\s*[),;]")
_PARTICIPLE = re.compile(r"(?<=\w-)[a-z]{3,}ed\s")
_MODIFIER = re.compile(r"[\w-]+-[a-z]{3,}ed\s\Z")  # "heparin-induced thrombocytopenia (HIT)" is thrombocytopenia
_WORD = re.compile(r"[^\W_]+")

Link = tuple[int, int, int]  # start, end, entity row


class Mention(NamedTuple):
    """An entity in a text.

    Attributes:
        start: The offset of its first character, in the text as it was given.
        end: The offset after its last character.
        text: The words between them.
        entity_id: The entity's id in the graph.
        name: Its name there.
    """

    start: int
    end: int
    text: str
    entity_id: str
    name: str


def describe_links(lexicon: Lexicon, text: str, links: Iterable[Link]) -> list[Mention]:
    return [
        Mention(start, end, text[start:end], lexicon.entity_id(row), lexicon.name(row)) for start, end, row in links
    ]


def find_links(lexicon: Lexicon, texts: Sequence[str]) -> list[list[Link]]:
    """For each text, its links from left to right. They never overlap."""
    links: list[list[Link]] = []
    first = size = 0
    for index, text in enumerate(texts):
        if len(text) > MAX_TEXT_LENGTH:
            raise ValueError(f"A text has {len(text):,} characters, and the limit is {MAX_TEXT_LENGTH:,}. Split it.")
        size += len(text)
        if size >= _CHARACTERS_AT_ONCE or index == len(texts) - 1:
            links += _match_aliases(lexicon, texts[first : index + 1])
            first, size = index + 1, 0
    return [_follow_abbreviations(text, found) for text, found in zip(texts, links, strict=True)]


def _longest_matches(lexicon: Lexicon, words: Words) -> tuple[np.ndarray, np.ndarray]:
    """For each word, the entity of the longest alias that begins there (or 0), and that alias's last word."""
    count = len(words.text)
    rows, lasts = np.zeros(count, dtype=np.int64), np.zeros(count, dtype=np.int64)
    may_end = np.append(~words.glued[1:], True)
    goes_on = np.append(words.text[1:] == words.text[:-1], False)
    first = last = np.flatnonzero(~words.glued)
    phrases = empty_phrases(len(first))
    while len(first):
        phrases = extend_phrases(phrases, words.hashes[:, last])
        alive = lexicon.may_begin_alias(phrases[STEMMED])
        first, last, phrases = first[alive], last[alive], phrases[:, alive]
        found = lexicon.look_up(phrases)
        row = np.where(found[CASED], found[CASED], np.where(found[FOLDED], found[FOLDED], found[STEMMED]))
        whole = (row > 0) & may_end[last]
        rows[first[whole]], lasts[first[whole]] = row[whole], last[whole]
        alive = goes_on[last]
        first, last, phrases = first[alive], last[alive] + 1, phrases[:, alive]
    return rows, lasts


def _match_aliases(lexicon: Lexicon, texts: Sequence[str]) -> list[list[Link]]:
    links: list[list[Link]] = [[] for _ in texts]
    words = split_words(texts)
    if not len(words.text):
        return links
    rows, lasts = _longest_matches(lexicon, words)
    first = np.flatnonzero(rows)
    matches = np.stack([words.text[first], words.start[first], words.end[lasts[first]], rows[first]], axis=1)
    for index, start, end, row in matches.tolist():
        found, text = links[index], texts[index]
        # The participle of "drug-induced hypotension" belongs to the word before it.
        if (not found or found[-1][1] <= start) and not (
            text[start - 1] == "-" and _PARTICIPLE.match(text, start, end)
        ):
            found.append((start, end, row))
    return links


def _abbreviates(short: str, long: str) -> bool:
    """Whether `short` begins a word of `long`, and `long` holds at least two thirds of its letters."""
    short, long = short.lower(), long.lower()
    letters = [character for character in short if character.isalnum()]
    initials = {word[0] for word in _WORD.findall(long)}
    return letters[0] in initials and 3 * sum(letter in long for letter in letters) >= 2 * len(letters)


def _follow_abbreviations(text: str, links: list[Link]) -> list[Link]:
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


def resolve_mentions(lexicon: Lexicon, text: str, mentions: Iterable[Any]) -> list[Link]:
    """Turn a caller's mentions (`Mention`s, dicts or `(start, end, entity_id)`) into links."""
    links = []
    for mention in mentions:
        fields = mention._asdict() if hasattr(mention, "_asdict") else mention
        try:
            start, end, entity_id = (
                (fields["start"], fields["end"], fields["entity_id"]) if isinstance(fields, Mapping) else fields
            )
            inside = 0 <= start < end <= len(text)
        except (KeyError, TypeError, ValueError):
            raise ValueError(
                f"{mention!r} is not a mention. Give (start, end, entity_id), or a dict with those keys; for a batch, "
                "give one list of mentions for each text."
            ) from None
        if not inside:
            raise ValueError(
                f"The mention {mention!r} does not lie within its text of {len(text)} characters. Offsets count "
                "characters from 0, and the end is exclusive."
            )
        if not (row := lexicon.row(str(entity_id))):
            raise ValueError(
                f"The mention {mention!r} names the entity {entity_id!r}, which the pack does not have. Remove the "
                "mention, or build the pack from the graph that the mentions were made with."
            )
        links.append((int(start), int(end), row))
    links.sort()
    for left, right in zip(links, links[1:], strict=False):
        if right[0] < left[1]:
            raise ValueError(f"The mentions at {left[:2]} and {right[:2]} overlap. A token takes one entity: keep one.")
    return links
