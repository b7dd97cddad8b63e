"""Find the spans of a text that may be mentions, and say what each should be looked up as."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .dictionary_abbreviations import find_definitions, find_uses
from .dictionary_capitals import lines_in_capitals
from .linker_spelling import SpellingIndex, Word, terms_of, words_of
from .reading_words import SENTENCE_BREAK

_LINKING_WORDS = frozenset("a an at by for in of on the to with".split())
_BREAK = re.compile(r"\n\s*[\n\-–—]|[\t\u2029]")
_CONJUNCTION = re.compile(r"(?i),?\s+(?:and/or|and|or)\s+|\s*/\s*")
_DESIGNATOR = re.compile(r"\d{1,2}[A-Za-z]?|[A-Z]|[IVX]{2,4}")
_DESIGNATED_PAIR = re.compile(  # vitamin A and D deficiency; type 1 and type 2 diabetes
    rf"\b(?P<lead>\w{{3,30}}) (?P<first>{_DESIGNATOR.pattern}) (?:and|or) (?P<again>(?i:(?P=lead)) |)"
    rf"(?P<second>{_DESIGNATOR.pattern})(?P<near> \w+)( \w+)?"
)


class Span(NamedTuple):
    """`phrase` is what it is looked up as: with abbreviations spelled out, typing errors mended, shared words added."""

    start: int
    end: int
    phrase: str


def _without_shouting(text: str) -> str:
    """A line in capitals is read in lower case, with the same offsets. The A of VITAMIN A stays a name."""
    parts, done = list[str](), 0
    for start, end in lines_in_capitals(text):
        lower = re.sub(r"[^\Wİ]{2,}", lambda word: word[0].lower(), text[start:end])
        parts, done = [*parts, text[done:start], lower], end
    return "".join([*parts, text[done:]])


class Passage:
    def __init__(self, text: str, spelling: SpellingIndex, is_common: Callable[[str], bool]) -> None:
        self.text, self._spelling, self._settings = _without_shouting(text), spelling, spelling.settings
        self._words = words_of([self.text], self._settings.is_english)[0]
        self._sentence_starts = [0, *(each.end() for each in SENTENCE_BREAK.finditer(text)), len(text)]
        definitions = [each for each in find_definitions(text) if each.start is not None]
        self.abbreviations = {
            (start, end): (each.start or 0, each.end) for start, end, each in find_uses(text, definitions)
        }
        text = self.text
        edits = {span: text[slice(*long_form)] for span, long_form in self.abbreviations.items()}
        written = {(word.start, word.end): text[word.start : word.end] for word in self._words}
        mended = {word: new for word in set(written.values()) if (new := spelling.mended(word)) and not is_common(word)}
        edits = {span: mended[word] for span, word in written.items() if word in mended} | edits
        self._edits = sorted((start, end, new) for (start, end), new in edits.items())
        # A long form may hold another abbreviation: attenuated FAP (AFAP).
        edits |= {span: self.span(*long_form).phrase for span, long_form in self.abbreviations.items()}
        self._edits = sorted((start, end, new) for (start, end), new in edits.items())

    def span(self, start: int, end: int) -> Span:
        parts, done = [], start
        for first, stop, new in self._edits[bisect_left(self._edits, (start,)) : bisect_left(self._edits, (end,))]:
            if done <= first and stop <= end:
                parts += [self.text[done:first], new]
                done = stop
        return Span(start, end, " ".join("".join([*parts, self.text[done:end]]).split()))

    def context(self, span: Span) -> tuple[int, int]:
        """The sentence around a span, or the nearer part of a long one."""
        starts = self._sentence_starts
        first, stop = starts[bisect_right(starts, span.start) - 1], starts[bisect_left(starts, span.end)]
        reach = self._settings.context_characters
        return (
            (first, stop)
            if stop - first <= 3 * reach
            else (max(first, span.start - reach), min(stop, span.end + reach))
        )

    def terms_in(self, start: int, end: int) -> set[str]:
        words = self._words[bisect_left(self._words, (start,)) : bisect_left(self._words, (end,))]
        return set(self._spelling.canonical([word.term for word in words if word.term]))

    def neighbours(self, span: Span) -> list[str]:
        """The terms right before and after a span. Each is empty unless only a space or a hyphen parts them."""
        first, stop = bisect_left(self._words, (span.start,)), bisect_left(self._words, (span.end,))
        return [
            self._words[index].term if 0 <= index < len(self._words) and self.text[gap : gap + 1] in " -" else ""
            for index, gap in ((first - 1, span.start - 1), (stop, span.end))
        ]

    def _runs_from(self, first: int) -> Iterator[Word]:
        """The words at which a span may end that begins with this one."""
        words = self._words
        for index in range(first, min(first + self._settings.longest_span, len(words))):
            word = words[index]
            if index > first and _BREAK.search(self.text, words[index - 1].end, word.start):
                return
            if not word.term and self.text[word.start : word.end].lower() not in _LINKING_WORDS:
                return
            if word.term and not (index + 1 < len(words) and words[index + 1].is_glued):
                yield word

    def like_names(self, is_plausible: Callable[[int, int], bool]) -> list[Span]:
        """The spans that are spelled much like a name, of those that are plausible."""
        spans = [
            self.span(word.start, last.end)
            for first, word in enumerate(self._words)
            if word.term and not word.is_glued
            for last in self._runs_from(first)
            if is_plausible(word.start, last.end)
        ]
        likeness = self._likeness(spans)
        bests: dict[tuple[str, int], float] = {}
        kept = []
        # A word that makes a span less like a name is no part of the mention.
        for span in sorted(spans, key=lambda span: span.end - span.start):
            edges, value = (("start", span.start), ("end", span.end)), likeness[span.phrase]
            if (
                value >= self._settings.least_spelling
                and value >= max(bests.get(edge, 0) for edge in edges) - self._settings.spelling_slack
            ):
                kept.append(span)
            bests.update({edge: max(bests.get(edge, 0), value) for edge in edges})
        return kept

    def _likeness(self, spans: list[Span]) -> dict[str, float]:
        phrases = list(dict.fromkeys(span.phrase for span in spans))
        return {
            phrase: self._spelling.best_likeness(terms) if any(map(str.isalpha, phrase)) else 0
            for phrase, terms in zip(phrases, terms_of(phrases, self._settings.is_english), strict=True)
        }

    def conjuncts(self, spans: list[Span], reach_shared: bool) -> list[Span]:
        """Words that share a part of one of the `spans`: "breast" and ovarian cancer; hepatitis B and "C".

        With `reach_shared`, each span covers that part too, and so overlaps the other.
        """
        words, found = self._words, []

        def add(conjunct: Span, start: int, end: int) -> None:
            reaching = Span(min(conjunct.start, start), max(conjunct.end, end), conjunct.phrase)
            found.append(reaching if reach_shared else conjunct)

        for span in spans:
            first, stop = bisect_left(words, (span.start,)), bisect_left(words, (span.end,))
            if stop - first < 2 or words[first + 1].is_glued:
                continue
            if words[first + 1].term:
                head = self.span(words[first + 1].start, span.end).phrase
                for word in self._listed(first, -1):
                    add(self._joined("", word.start, word.end, head), *span[:2])
            lead = self.span(span.start, words[stop - 2].end).phrase
            is_designated = _DESIGNATOR.fullmatch(self.text, words[stop - 1].start, span.end)
            for word in self._listed(stop - 1, 1) if is_designated or not words[stop - 2].term else ():
                if not is_designated or _DESIGNATOR.fullmatch(self.text, word.start, word.end):
                    add(self._joined(lead, word.start, word.end, ""), *span[:2])
        for pair in _DESIGNATED_PAIR.finditer(self.text):
            for end in {pair.end("near"), pair.end()}:
                shared = self.text[pair.end("second") : end].strip()
                add(self._joined("", pair.start(), pair.end("first"), shared), pair.start(), end)
                found.append(self._joined("" if pair["again"] else pair["lead"], pair.start("again"), end, ""))
        likeness = self._likeness(found)
        return [span for span in found if likeness[span.phrase] >= self._settings.least_spelling]

    def _joined(self, before: str, start: int, end: int, after: str) -> Span:
        return Span(start, end, f"{before} {self.span(start, end).phrase} {after}".strip())

    def _listed(self, index: int, step: int) -> list[Word]:
        """The single words that are listed before or after a word, if the list has a conjunction."""
        listed, joints, previous = [], [], self._words[index]
        for other in range(index + step, min(max(index + 12 * step, -1), len(self._words)), step):
            if (word := self._words[other]).term:
                left, right = sorted((previous, word))
                joint = self.text[left.end : right.start]
                if joint != ", " and not _CONJUNCTION.fullmatch(joint) or _BREAK.search(joint):
                    break
                listed.append(previous := word)
                joints.append(joint)
        return listed if joints and joints[0 if step < 0 else -1] != ", " else []
