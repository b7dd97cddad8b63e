"""Read examples for text classification: tables, and PubMedQA as its authors and the Hub publish it."""

import logging
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from ..files.literals import written_list
from ..files.records import Row, numbered
from ..runtime.decoding import Example
from .columns import PROSE_NAMES
from .sources import Source

logger = logging.getLogger(__name__)

_TEXTS = ("text", "sentence", "text_a", "sentence1", "text1", "premise", "question1", "question", "review", "content")
_PASSAGES = ("contexts", "context")
_PAIRS = ("text_pair", "text_b", "sentence2", "text2", "hypothesis", "question2", *_PASSAGES)
# PubMedQA's LABELS are its section headings, so its final_decision comes before them.
LABEL_COLUMNS = ("label", "final_decision", "labels", "class", "category", "target")
USUAL_COLUMNS = (*_TEXTS, *_PAIRS, *LABEL_COLUMNS, *PROSE_NAMES)


def label_name(value: Any) -> str:
    """1, 1.0, "１" and " 1" are one label. Text such as "007" or "250.0" may be a code, and stays as it is."""
    name = " ".join(unicodedata.normalize("NFKC", str(value)).split())
    return name if isinstance(value, str) else as_whole_number(name)


def as_whole_number(label: str) -> str:
    """A column of whole numbers is often saved as 1.0 or 1.00E+00."""
    return re.sub(r"^(-?\d+)(\.0|(\.0+)?E\+00)$", r"\1", label)


def counts_classes(label: str, labels: int) -> bool:
    """0, 1 and 2 number the classes, even where a graph has such ids."""
    return bool(re.fullmatch(r"0|[1-9]\d*", whole := as_whole_number(label))) and int(whole) <= labels


def guess_columns(rows: list[list[str]], needs_labels: bool) -> list[str] | None:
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


def _label(value: Any, several: bool) -> Any:
    if several and isinstance(value, str):
        value = value.split("|") if value.strip() else None
    if isinstance(value, list):
        return [name for each in value if each is not None and (name := label_name(each))]
    return None if value is None else label_name(value) or None


def _from_vectors(examples: list[Example], name: str) -> list[Example]:
    """Lists of one length that hold only 0 and 1 mark the classes by their place."""
    labels = [example.label for example in examples if example.label is not None]
    if not labels or not all(isinstance(label, list) and len(label) == len(labels[0]) > 1 for label in labels):
        return examples
    values = {as_whole_number(each).lower() for label in labels for each in label}
    if values <= {"0", "1", "false", "true"}:
        logger.warning(
            "%s: its lists of 0 and 1 are taken to mark %s classes, named by their place from 0. List the labels' "
            "names to say otherwise.",
            name,
            len(labels[0]),
        )
        return [
            replace(
                example,
                label=[
                    str(at) for at, each in enumerate(example.label) if as_whole_number(each).lower() in ("1", "true")
                ],
            )
            if example.label is not None
            else example
            for example in examples
        ]
    if all(re.fullmatch(r"[01]|0\.\d+", each) for each in values):
        raise ValueError(
            f"{examples[0].place} has a list of fractions as its label. Give a class, or a list of classes."
        )
    return examples


def _as_doccano_means(examples: list[Example], several: bool) -> list[Example]:
    """It writes a list for one label too, and an empty one for a text that nobody has opened."""
    if not all(isinstance(each.label, list) for each in examples):
        return examples
    has_one = not several and all(len(each.label) <= 1 for each in examples)
    return [
        replace(each, label=(each.label[0] if has_one else each.label) if each.label else None) for each in examples
    ]


def _join_passages(row: Row, column: str) -> None:
    if isinstance(passages := row.get(column), dict | list):
        row[column] = " ".join(passages.get("contexts", []) if isinstance(passages, dict) else passages)


def read_texts(source: Source) -> Iterable[Example]:
    """A row whose label is empty is unlabelled."""
    reads_labels, needs_labels = (
        source.needs_labels or source.unlabelled_rows,
        source.needs_labels and not source.unlabelled_rows,
    )
    table = source.table(USUAL_COLUMNS, lambda rows: guess_columns(rows, needs_labels), _rows_by_id)
    # A column of labels may look like prose, so it is found first.
    label = source.column(table, "label_column", LABEL_COLUMNS, required=False)
    parts = source.columns(table, "text_column", _TEXTS, required=True)
    # For a model of single texts, a column such as `context` is just another one once the text is named.
    is_single = source.settings.get("has_pairs") is False and source.named("text_column")
    pairs = [name for name in _PAIRS if name not in parts and not (is_single and name in _PASSAGES)]
    pair = source.column(table, "text_pair_column", pairs, required=False)
    if needs_labels or (source.needs_labels and source.named("label_column")):
        label = source.column(table, "label_column", LABEL_COLUMNS, required=True)
    label = label if reads_labels else None
    several = source.settings.get("problem_type") == "multi_label_classification"
    has_offsets = any(source.mention_columns(table)) or bool(source.settings.get("mentions_file"))
    source.announce(table, text_column=" ".join(parts), text_pair_column=pair, label_column=label)
    may_be_empty = source._replace(needs_labels=False)

    def text_of(row: Row, columns: list[str], place: str, is_labelled: bool) -> str:
        cells = {column: None for column in columns if len(columns) > 1} | row
        texts = [may_be_empty.text(cells, column, place, has_offsets) for column in columns]
        joined = texts[0] if len(texts) == 1 else "\n".join(filter(str.strip, texts))
        return (
            source.text({}, columns[0], place) if is_labelled and source.needs_labels and not joined.strip() else joined
        )

    def rows() -> Iterator[Example]:
        for number, (place, row) in enumerate(table.rows):
            for column in *parts, pair:
                if column and pair and (column == pair or column in _PASSAGES):
                    _join_passages(row, column)
            value = written_list(row.get(label)) if label else None
            if any(isinstance(each, dict | list) for each in (value if isinstance(value, list) else [value])):
                raise ValueError(
                    f"{place} has spans or objects as its label. For spans, use --task token-classification."
                )
            value = _label(value, several)
            texts = tuple(
                text_of(row, each, place, value is not None) for each in ([parts, [pair]] if pair else [parts])
            )
            yield source.example(table, place, row, number, texts, value)

    if not reads_labels:
        return rows()
    examples = _from_vectors(list(rows()), source.name)
    return _as_doccano_means(examples, several) if "comments" in table.unused and "id" in table.columns else examples
