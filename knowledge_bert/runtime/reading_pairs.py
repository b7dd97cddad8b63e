"""The input for a pair of spans: the text with both marked, and what the graph states between their entities."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import regex

from .dictionary_lexicon import Lexicon, Link
from .tokenization_layout import Layout, Span

# Punctuation that the backbone knows marks a span as well as new tokens do (Zhou and Chen 2022).
_MARKS = ("@ ", " @"), ("# ", " #")
_GAP = " ... "
_LETTER = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]"  # of a script that parts its words
_INSIDE_A_WORD = regex.compile(f"(?<={_LETTER})(?={_LETTER})", regex.V1)

# A statement is 1 for one entity named twice, and from 2 on one of these for each of the graph's relations.
STATEMENTS = (
    "{head} {relation} {tail}",
    "{tail} {relation} {head}",
    "{head} {relation} ... {relation} {tail}",
    "{tail} {relation} ... {relation} {head}",
    "{head} and {tail} are each {relation} one entity",
)
MAX_STATEMENTS = 8
_SAME = 1


def statement_count(relations: int) -> int:
    """With 0, which stands for none."""
    return _SAME + 1 + len(STATEMENTS) * relations


def _occurrences(words: str, text: str) -> list[Span]:
    """As whole words; in the same case, if there are any."""
    edges = [
        f"(?{side}!{_LETTER})" if regex.match(_LETTER, end, regex.V1) else ""
        for side, end in (("<", words[0]), ("", words[-1]))
    ]
    pattern = regex.escape(words).join(edges)
    found = ([each.span() for each in regex.finditer(pattern, text, regex.V1 | case)] for case in (0, regex.IGNORECASE))
    return next(filter(None, found), [])


def span_in(text: str, given: Any, role: str) -> Span:
    """`given` has a `start` and an `end`, is those two numbers, or is words that stand once in the text."""
    if isinstance(given, str) and given.strip():
        if len(found := _occurrences(given.strip(), text)) != 1:
            mend = f"Give the offsets of one, such as {list(found[0])}." if found else "Give words of the text."
            raise ValueError(f"The {role} {given!r} stands {len(found)} times in its text. {mend}")
        return found[0]
    if hasattr(given, "_asdict"):  # a Mention
        given = given._asdict()
    try:
        offsets = (given["start"], given["end"]) if isinstance(given, Mapping) else given
        start, end = map(float, offsets)
        is_inside = 0 <= start < end <= len(text) and not start % 1 and not end % 1
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"The {role} {given!r} is not a span. Give it a `start` and an `end`, as numbers.") from None
    if not is_inside or not (words := text[int(start) : int(end)]).strip():
        raise ValueError(
            f"The {role} {given!r} covers no word of its text of {len(text)} characters. Offsets count characters "
            "from 0, and the end is exclusive."
        )
    if isinstance(given, Mapping) and str(given.get("text") or words).strip() != words.strip():
        raise ValueError(f"The {role} {given!r} has the offsets of {words!r}. Mend them; they count characters from 0.")
    return int(end) - len(words.lstrip()), int(start) + len(words.rstrip())


def cuts_a_word(text: str, span: Span) -> bool:
    return any(_INSIDE_A_WORD.match(text, edge) for edge in span)


def entity_of(span: Span, links: Sequence[Link]) -> int:
    """The row of the link that overlaps a span most, or 0."""
    shared, row = max(((min(span[1], end) - max(span[0], start), row) for start, end, row in links), default=(0, 0))
    return row if shared > 0 else 0


def _chains(lexicon: Lexicon, row: int, length: int, width: int) -> set[tuple[str, int]]:
    """What an entity reaches by following one relation again and again, by at most `width` facts at each step."""
    reached = frontier = set(lexicon.facts(row, width))
    for _ in range(length - 1):
        steps = {
            fact
            for relation, tail in sorted(frontier)[:width]
            for fact in lexicon.facts(tail, width)
            if fact[0] == relation
        }
        frontier, reached = steps - reached, reached | steps
    return reached


def statements_between(lexicon: Lexicon, head: int, tail: int, chain_length: int, chain_width: int) -> list[int]:
    if not head or not tail or head == tail:
        return [_SAME] if head and tail else []
    of_head, of_tail = set(lexicon.facts(head)), set(lexicon.facts(tail))
    kinds = (
        [relation for relation, row in of_head if row == tail],
        [relation for relation, row in of_tail if row == head],
        [relation for relation, row in _chains(lexicon, head, chain_length, chain_width) - of_head if row == tail],
        [relation for relation, row in _chains(lexicon, tail, chain_length, chain_width) - of_tail if row == head],
        [relation for relation, _ in of_head & of_tail],
    )
    number = lexicon.description["relations"].index
    return [
        statement_count(each) + kind for kind, found in enumerate(kinds) for each in sorted(set(map(number, found)))
    ]


def in_words(lexicon: Lexicon, statement: int, head: int, tail: int) -> str:
    if statement == _SAME:
        return f"both are {lexicon.name(head)}"
    relation, kind = divmod(statement - statement_count(0), len(STATEMENTS))
    return STATEMENTS[kind].format(
        head=lexicon.name(head), tail=lexicon.name(tail), relation=lexicon.description["relations"][relation]
    )


def _marked(text: str, parts: list[Span], spans: Sequence[Span], links: Sequence[Link]) -> tuple[str, list, list]:
    """The `parts` of a text with the spans marked; and where the spans, and the links that stay whole, are in that."""
    marks = sorted(
        (place, is_start, mark)
        for span, pair in zip(spans, _MARKS, strict=True)
        for place, is_start, mark in zip(span, (True, False), pair, strict=True)
    )
    made, pieces = "", []  # a piece is a run of the text: its start, its end, and how far it has moved
    for number, (position, stop) in enumerate(parts):
        made += _GAP * (number > 0)
        for place, _, mark in [*(each for each in marks if position <= each[0] <= stop), (stop, False, "")]:
            pieces.append((position, place, len(made) - position))
            made, position = made + text[position:place] + mark, place

    def moved(start: int, end: int) -> Span:
        by_start = next(shift for first, stop, shift in pieces if first <= start < stop)
        return start + by_start, end + next(shift for first, stop, shift in pieces if first < end <= stop)

    whole = [each for each in links if any(first <= each[0] and each[1] <= stop for first, stop, _ in pieces)]
    return made, [moved(*each) for each in spans], [(*moved(start, end), row) for start, end, row in whole]


def _nearest_parts(offsets: np.ndarray, spans: Sequence[Span], count: int) -> list[Span]:
    """The characters of the `count` tokens that are nearest to either span."""
    places = np.arange(len(offsets))
    distances = np.full(len(offsets), len(offsets))
    for start, end in spans:
        inside = np.flatnonzero((offsets[:, 1] > start) & (offsets[:, 0] < end))
        distances = np.minimum(distances, np.maximum(inside[0] - places, places - inside[-1]).clip(0))
    kept = np.sort(np.argsort(distances, kind="stable")[: max(count, (distances == 0).sum())])
    runs = [
        (int(offsets[run[0], 0]), int(offsets[run[-1], 1]))
        for run in np.split(kept, np.flatnonzero(np.diff(kept) > 1) + 1)
    ]
    # A span may end in characters that the tokenizer drops.
    touching = [[run, *(each for each in spans if each[0] < run[1] and run[0] < each[1])] for run in runs]
    return [(min(start for start, _ in each), max(end for _, end in each)) for each in touching]


class PairReader:
    """`relations` is how many of the graph's relations the model knows: an edit may have added more."""

    def __init__(self, tokenizer: Any, max_length: int, relations: int, chain_length: int, chain_width: int) -> None:
        self._chains = chain_length, chain_width
        self._tokenizer, self._layout, self._limit = tokenizer, Layout(tokenizer), statement_count(relations)
        self._max_length = min(max_length, tokenizer.model_max_length)

    def inputs(self, text: str, spans: Sequence[Span], links: Sequence[Link]) -> tuple[dict[str, list[int]], bool]:
        """The model's inputs, and whether the text had to be cut down to the words around the spans."""
        encoding, places = self._encoded(text, [(0, len(text))], spans, links)
        if is_cut := len(encoding) > self._max_length:
            offsets = np.array([each.offsets for each in self._layout.segments([text], [[]], 0)[0].tokens])
            count = self._max_length
            while len(encoding) > self._max_length:
                if count < 1 and len(encoding) <= self._tokenizer.model_max_length:
                    break  # the spans are never cut
                if count < 1:
                    raise ValueError(
                        f"The head and the tail alone take more than the model's {self._tokenizer.model_max_length} "
                        "tokens. Check their offsets."
                    )
                encoding, places = self._encoded(text, _nearest_parts(offsets, spans, count), spans, links)
                count = min(count - 1, count * self._max_length // len(encoding))
        stated = self.statements(spans, links)
        inputs = {"spans": places, "statements": stated + [0] * (MAX_STATEMENTS - len(stated))}
        return self._tokenizer.model_inputs(encoding) | inputs, is_cut

    def statements(self, spans: Sequence[Span], links: Sequence[Link]) -> list[int]:
        if not self._tokenizer.layout_options.uses_knowledge:
            return []
        stated = statements_between(
            self._tokenizer.lexicon, entity_of(spans[0], links), entity_of(spans[1], links), *self._chains
        )
        return [each for each in stated if each < self._limit][:MAX_STATEMENTS]

    def _encoded(
        self, text: str, parts: list[Span], spans: Sequence[Span], links: Sequence[Link]
    ) -> tuple[Any, list[int]]:
        marked, moved, kept = _marked(text, parts, spans, links)
        (segment,) = self._layout.segments([marked], [kept], 0)
        encoding, places = self._layout.assemble((segment, segment.whole, None)), list[int]()
        for (start, end), role in zip(moved, ("head", "tail"), strict=True):
            inside = [at for at, (first, stop) in enumerate(encoding.offsets) if first < end and start < stop]
            if not inside:
                raise ValueError(
                    f"The {role} {marked[start:end]!r} has no character that the tokenizer keeps. Mend it."
                )
            places += inside[0], inside[-1] + 1
        return encoding, places
