"""Find where a text is written in capitals, so that its case does not show what is an acronym."""

import regex

from .dictionary_english import FUNCTION_WORDS

_WITHOUT_LOWER_CASE = regex.compile(r"\b\p{Lu}[^\p{Ll}\n\r\u2029]*(?<=\p{Lu})\b")
_WORDS_IN_A_ROW = regex.compile(r"\b\p{Lu}++(?:[^\S\n]++(?:\d++ )?\p{Lu}++\b)++")
_LINE_BEGINS = regex.compile(r"(?<=(?:^|[\n\r\u2029])[^\p{L}\n]*)")
_LINE_ENDS = regex.compile(r"\P{L}*?(?:$|[\n\r\u2029])")
_LONGEST_ACRONYM = 4


def lines_in_capitals(text: str) -> list[tuple[int, int]]:
    """The (start, end) of each line in capitals, and of three or more such words within a line.

    A list of acronyms is neither: one of the words must be long, or be a function word.
    """
    found = []
    for stretch in _WITHOUT_LOWER_CASE.finditer(text):
        if not (rows := [each.split() for each in _WORDS_IN_A_ROW.findall(stretch[0])]):
            continue
        is_line = _LINE_BEGINS.match(text, stretch.start()) and _LINE_ENDS.match(text, stretch.end())
        words = (word for row in rows if is_line or len(row) > 2 for word in row)
        if any(len(word) > _LONGEST_ACRONYM or word.lower() in FUNCTION_WORDS for word in words):
            found.append(stretch.span())
    return found
