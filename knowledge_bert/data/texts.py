"""Read examples for text classification: tables, and PubMedQA as its authors and the Hub publish it."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from ..files.records import numbered
from .examples import Example
from .sources import Source, structured, text_in

_TEXTS = ("text", "sentence", "text_a", "sentence1", "text1", "premise", "question1", "question", "review", "content")
_PAIRS = ("text_pair", "text_b", "sentence2", "text2", "hypothesis", "question2", "contexts", "context")
# PubMedQA's LABELS are its section headings, so its final_decision comes before them.
_LABELS = ("label", "final_decision", "labels", "class", "category", "target")


def label_name(value: Any) -> str:
    """1, 1.0, "１" and " 1" are one label. "007" stays as it is."""
    name = " ".join(unicodedata.normalize("NFKC", str(value)).split())
    return re.sub(r"^(-?\d+)(\.0+|(\.0+)?E\+00)$", r"\1", name)


def _guess_columns(rows: list[list[str]], needs_labels: bool) -> list[str] | None:
    """Without a header: one or two texts, and at either end a column of short labels that repeat."""
    width = max(len(row) for row in rows)
    if width == 1 and not needs_labels:
        return ["text"]

    def holds_labels(index: int) -> bool:
        values = [row[index].casefold() for row in rows if len(row) == width]
        return values.count(values[0]) > 1 and max(map(len, values)) <= 40 and 2 * len(set(values)) <= len(values) + 1

    texts = ["text", "text_pair"][: width - 1]
    if width not in (2, 3) or any(row[0].isdigit() for row in rows) and holds_labels(-1):  # the first may be an id
        return None
    return [*texts, "label"] if holds_labels(-1) else ["label", *texts] if holds_labels(0) else None


def _rows_by_id(document: dict[str, Any], name: str) -> Iterator[tuple[str, Any]] | None:
    if not all(isinstance(row, dict) for row in document.values()):
        return None
    return numbered(name, ({**row, "id": key} for key, row in document.items()))


def read_texts(source: Source) -> list[Example]:
    table = source.table(
        [*_TEXTS, *_PAIRS, *_LABELS], lambda rows: _guess_columns(rows, source.needs_labels), _rows_by_id
    )
    text = source.column(table, "text_column", _TEXTS, required=True)
    pair = source.column(table, "text_pair_column", [name for name in _PAIRS if name != text], required=False)
    label = source.column(table, "label_column", _LABELS, required=True) if source.needs_labels else None
    several = source.settings.get("problem_type") == "multi_label_classification"

    examples = []
    for number, (place, row) in enumerate(table.rows):
        if pair and isinstance(passages := row.get(pair), dict | list):
            row[pair] = " ".join(passages.get("contexts", []) if isinstance(passages, dict) else passages)
        value = row.get(label) if label else None
        if several and isinstance(value, str):
            value = structured(value, place, label or "") if value.startswith("[") else value.split("|")
        if isinstance(value, list):
            value = [name for name in map(label_name, value) if name]
        elif value is not None:
            value = label_name(value) or None
        if value is None and source.needs_labels:
            raise ValueError(f"{place} has no label in the column {label!r}. Fill it in, or remove the row.")
        texts = tuple(text_in(row, column, place) for column in (text, pair) if column)
        examples.append(source.example(table, place, row, number, texts, value))
    return examples
