"""Annotated spans, from a file of documents or from the cell of a table. Each format is an entry of `FORMATS`."""

from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from ..runtime.reading_words import UNNAMED_TYPE
from .bioc import is_bioc, read_bioc
from .brat import is_brat, read_brat
from .documents import Annotation, Document, SpanChecker
from .pubtator import is_pubtator, read_pubtator
from .sources import Source


class Format(NamedTuple):
    """Both functions take a path and an encoding."""

    fits: Callable[[str, str], bool]
    read: Callable[[str, str], Iterator[Document]]


FORMATS = {
    "brat": Format(is_brat, read_brat),
    "bioc": Format(is_bioc, read_bioc),
    "pubtator": Format(is_pubtator, read_pubtator),
}
Stated = tuple[int, int, dict[str, Any]]  # a span's start, its end, and all that its file says of it

SPAN_COLUMNS = ("entities", "spans", "annotations")
_LABEL_KEYS = ("label", "labels", "type", "entity_group", "tag")
_ID_KEYS = ("ids", "entity_id")


def documents_in(source: Source) -> Iterator[Document] | None:
    """None if the source is a table."""
    given = source.name, source.encoding
    return next((each.read(*given) for each in FORMATS.values() if source.rows is None and each.fits(*given)), None)


def _first(fields: dict[str, Any], *keys: str) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def _in_characters(stated: list[Stated], text: str, is_of_doccano: bool, checker: SpanChecker) -> list[Stated]:
    """Tools that run in a browser count an emoji as two. That reading is taken where it fits the words better."""
    if text.isascii() or max(text) <= "\uffff":
        return stated
    places = {units: at for at, units in enumerate(accumulate((1 + (each > "\uffff") for each in text), initial=0))}
    converted = [(places.get(start, -1), places.get(end, -1), each) for start, end, each in stated]

    def fit(spans: list[Stated]) -> int:
        if any(not 0 <= start < end <= len(text) for start, end, _ in spans):
            return -1
        edges = sum(
            not text[at - 1 : at + 1].isalnum() or at in (0, len(text))
            for start, end, _ in spans
            for at in (start, end)
        )
        return edges + sum(
            (words := text[start:end]) == words.strip() and words == each.get("text", words)
            for start, end, each in spans
        )

    if converted == stated or fit(converted) < 0 or fit(converted) + is_of_doccano <= fit(stated):
        return stated
    checker.counts["texts with offsets in UTF-16 units, which were converted"] += 1
    return converted


def annotations_in(
    cell: Any, text: str, place: str, checker: SpanChecker, needs_ids: bool = False, is_of_doccano: bool = False
) -> list[Annotation]:
    """Objects with `start`, `end` and `label` or `ids`; or spans as doccano, Label Studio or spaCy write them."""
    annotations = []
    try:
        spans = [
            dict(zip(("start", "end", "label"), each, strict=False)) if isinstance(each, list) else each
            for each in cell
        ]
        if len(users := list(dict.fromkeys(each.get("user") for each in spans))) > 1:
            checker.counts["texts annotated by several users, of whom the first is taken"] += 1
        stated = [
            (int(_first(each, "start", "start_offset")), int(_first(each, "end", "end_offset")), each)
            for each in spans
            if each.get("user") == users[0]
        ]
        if any(each.keys().isdisjoint(_ID_KEYS if needs_ids else _LABEL_KEYS) for each in spans):
            raise KeyError
    except (AttributeError, KeyError, TypeError, ValueError):
        last = "its `ids`" if needs_ids else "a `label`"
        raise ValueError(f"{place} has malformed entities. Give each a `start`, an `end` and {last}.") from None
    for start, end, each in _in_characters(stated, text, is_of_doccano, checker):
        words = each["text"] if isinstance(each.get("text"), str) else None
        if span := checker.span(text, [(start, end)], words, place):
            labels, ids = (
                value if isinstance(value, list) else [] if value is None else [value]
                for value in (_first(each, *_LABEL_KEYS), _first(each, *_ID_KEYS))
            )
            annotations += [
                Annotation(*span, str(label), "|".join(map(str, ids))) for label in labels or [UNNAMED_TYPE]
            ]
    return list(dict.fromkeys(annotations))
