"""A text with annotated spans, as every annotation format has them."""

import logging
import re
from collections import Counter
from typing import NamedTuple

from ..files.wording import counted

logger = logging.getLogger(__name__)


class Annotation(NamedTuple):
    """`entity_id` may hold several ids, between `|`."""

    start: int
    end: int
    label: str
    entity_id: str


class Document(NamedTuple):
    id: str
    place: str
    text: str
    annotations: list[Annotation]


def nearest_occurrence(text: str, words: str, start: int) -> tuple[int, int] | None:
    """Where `words` stand nearest to `start`: as written, or else in another case or spacing."""
    loose = r"\s+".join(map(re.escape, words.split()))
    for pattern in re.escape(words), re.escape(words.strip()), f"(?i:{loose})":
        if words.strip() and (found := [match.span(1) for match in re.finditer(f"(?=({pattern}))", text)]):
            return min(found, key=lambda span: abs(span[0] - start))
    return None


class SpanChecker:
    """Holds one file's spans to their text, and counts what it had to change."""

    def __init__(self, name: str) -> None:
        self._name, self.counts = name, Counter[str]()

    def span(self, text: str, parts: list[tuple[int, int]], words: str | None, place: str) -> tuple[int, int] | None:
        """The span that covers the `parts`. `words` are what the file says stands there, if it says."""
        start, end = min(part[0] for part in parts), max(part[1] for part in parts)
        self.counts["spans in several parts, read from the first to the last"] += len(parts) > 1
        found = "".join(text[slice(*part)] for part in parts)
        if words and "".join(found.split()) != "".join(words.replace("\\n", " ").split()) and found != words:
            span = nearest_occurrence(text, words, start) if len(parts) == 1 else None
            outcome = "moved to the nearest place that has" if span else "left out, as the text lacks"
            self.counts[f"spans with wrong offsets, {outcome} the words"] += 1
            return span
        if not 0 <= start < end <= len(text):
            raise ValueError(f"{place}: the span from {start} to {end} does not lie within the text. Mend its offsets.")
        return start, end

    def report(self) -> None:
        for what, count in (+self.counts).items():
            logger.warning("%s: %s.", self._name, counted(count, what))
