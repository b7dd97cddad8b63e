"""Read examples for entity recognition: annotated documents, CoNLL, and rows of tokens and tags or of spans."""

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from ..files.literals import written_list
from ..files.records import table_of_records
from ..files.wording import counted
from ..runtime.decoding import Example
from ..runtime.reading_words import LabelledSpan, entities_of_tags
from .annotations import SPAN_COLUMNS, annotations_in, documents_in
from .conll import TAG, conll_rows, is_conll
from .documents import SpanChecker
from .sources import Source, structured

_TOKENS = ("tokens", "words", "text_a", "text", "sentence", "data")
_TAGS = ("ner_tags", "tags", "labels", "label", *SPAN_COLUMNS)


def _guess_columns(rows: list[list[str]]) -> list[str] | None:
    tagged = len(rows[0]) == 2 and all(map(TAG.fullmatch, rows[0][1].split()))
    return ["tokens", "tags"] if tagged else ["tokens"] if all(len(row) == 1 for row in rows) else None


def _tagged(words: Any, text: str, tags: list[Any], place: str) -> list[LabelledSpan]:
    if isinstance(words, list):
        ends = accumulate(len(str(word)) + 1 for word in words)
        spans = [(end - 1 - len(str(word)), end - 1) for word, end in zip(words, ends, strict=True)]
    else:
        spans = [word.span() for word in re.finditer(r"[^ ]+", text)]
    tags = [str(tag).strip() for tag in tags]
    if len(tags) != len(spans):
        raise ValueError(
            f"{place} has {counted(len(spans), 'tokens')} and {counted(len(tags), 'tags')}. Give one tag a token."
        )
    if odd := [tag for tag in tags if not TAG.fullmatch(tag)]:
        raise ValueError(f"{place} has the tag {odd[0]!r}. Write tags as names: O, B-Disease, I-Disease.")
    return entities_of_tags(tags, spans)


def read_entities(source: Source) -> Iterator[Example]:
    if documents := documents_in(source):
        for each in documents:
            spans = [LabelledSpan(*mention[:3]) for mention in each.annotations]
            yield Example(each.id, each.place, (each.text,), spans if source.needs_labels else None)
        return
    is_table = not is_conll(source)
    if not is_table:
        source = source._replace(settings={"encoding": source.encoding})  # it has no columns to name
    table = (
        source.table([*_TOKENS, *_TAGS], _guess_columns)
        if is_table
        else table_of_records(source.name, conll_rows(source))
    )
    tokens = source.column(table, "text_column", _TOKENS, required=True) or ""
    label = source.column(table, "label_column", _TAGS, required=True) if source.needs_labels else None
    if is_table:
        source.announce(table, text_column=tokens, label_column=label)
        cells = [str(row.get(label or "")) for row in table.preview()]
        if (
            label
            and all(TAG.fullmatch(cell) and " " not in cell for cell in cells)
            and any(cell[0] == "I" for cell in cells)
        ):
            raise ValueError(
                f"{table.name} has one token a row. Save it as .conll: a token and its tag on each line, between "
                "tabs, and a blank line after each sentence."
            )
    checker = SpanChecker(source.name)
    # Among rows of spans, one without any may leave its cell out.
    is_of_spans = any(re.match(r"\[\s*[\[{]", str(row.get(label or ""))) for row in table.preview())
    for number, (place, row) in enumerate(table.rows):
        words, tags, entities = written_list(row.get(tokens)), row.get(label or ""), None
        if label and tags in (None, "") and not is_of_spans:
            raise ValueError(f"{place} has no tags in the column {label!r}. Fill them in, or remove the row.")
        if isinstance(tags, str):
            tags = structured(tags, place, label or "") if tags.startswith("[") else tags.split()
        has_spans = not tags or (isinstance(tags, list) and isinstance(tags[0], dict | list))
        text = (
            " ".join(map(str, words))
            if isinstance(words, list)
            else source.text(row, tokens, place, has_spans or not label)
        )
        if label and has_spans and not isinstance(words, list):
            entities = [
                LabelledSpan(*each[:3])
                for each in annotations_in(tags or [], text, place, checker, is_of_doccano="comments" in row)
            ]
        elif label:
            entities = _tagged(words, text, tags if isinstance(tags, list) else [], place)
        yield source.example(table, place, row, number, (text,), entities)
    checker.report()
