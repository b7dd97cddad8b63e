"""Mentions with their entities' ids: read them, and score links against them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..runtime.decoding import Example
from ..runtime.dictionary_lexicon import Lexicon
from .annotations import SPAN_COLUMNS, annotations_in, documents_in
from .documents import Annotation, SpanChecker
from .sources import Source, structured

_TEXT_COLUMNS = ("text", "sentence", "abstract")
_LABEL_COLUMNS = (*SPAN_COLUMNS, "labels", "label")
_HAS_IDS = re.compile(r"""["'](ids|entity_id)["']""")
_NO_ID = ("", "-1", "-", "NIL", "None")


class LinkedSpan(NamedTuple):
    """Any one of the `ids` is right. With none, the mention has no entity."""

    start: int
    end: int
    ids: tuple[str, ...]


def _linked(annotations: Iterable[Annotation], text: str) -> list[LinkedSpan]:
    """Spaces at the edges of a span are no part of the mention."""
    return [
        LinkedSpan(
            start + len(text[start:end]) - len(text[start:end].lstrip()),
            start + len(text[start:end].rstrip()),
            tuple(each for each in map(str.strip, re.split("[|+;,]", ids)) if each not in _NO_ID),
        )
        for start, end, _, ids in annotations
        if text[start:end].strip()
    ]


def read_linked(source: Source, takes_any_labels: bool = False) -> Iterator[Example]:
    """With `takes_any_labels`, rows get the labels that they happen to have, though the source needs none."""
    if documents := documents_in(source):
        for each in documents:
            is_labelled = source.needs_labels or takes_any_labels
            yield Example(
                each.id, each.place, (each.text,), _linked(each.annotations, each.text) if is_labelled else None
            )
        return
    table, checker = source.table([*_TEXT_COLUMNS, *_LABEL_COLUMNS]), SpanChecker(source.name)
    texts = source.column(table, "text_column", _TEXT_COLUMNS, required=True) or ""
    labels = source.column(table, "label_column", _LABEL_COLUMNS, required=True) if source.needs_labels else None
    if takes_any_labels and any(_HAS_IDS.search(str(row.get("entities"))) for row in table.preview()):
        labels = table.take(["entities"])
    mentions = source.mention_columns(table)[0] or ""
    source.announce(table, text_column=texts, label_column=labels)
    for number, (place, row) in enumerate(table.rows):
        text, label = source.text(row, texts, place), None
        if labels:
            cell = structured(row.get(labels) or [], place, labels)
            label = _linked(annotations_in(cell, text, place, checker, needs_ids=True), text)
        example = source.example(table, place, row, number, (text,), label)
        yield replace(example, mentions=()) if not mentions or row.get(mentions) in (None, "") else example
    checker.report()


def as_in_graph(spans: Iterable[LinkedSpan], lexicon: Lexicon) -> list[LinkedSpan]:
    """The spans that have an id, as the graph has it: without a prefix such as MESH:, and never a retired one."""

    def spelled(given: str) -> str:
        row = lexicon.row(given) or lexicon.row(given.partition(":")[2])
        return lexicon.entity_id(row) if row else given

    return [each._replace(ids=tuple(map(spelled, each.ids))) for each in dict.fromkeys(spans) if each.ids]


def count_right(found: Iterable[tuple[int, int, str]], wanted: Sequence[LinkedSpan]) -> int:
    """How many of the `wanted` spans have a link with their offsets and one of their ids."""
    links = set(found)
    return sum(any((start, end, each) in links for each in ids) for start, end, ids in wanted)


def link_scores(right: int, found: int, wanted: int) -> dict[str, float]:
    return {
        "precision": right / max(found, 1),
        "recall": right / max(wanted, 1),
        "f1": 2 * right / max(found + wanted, 1),
    }
