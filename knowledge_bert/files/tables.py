"""The table reader, for graphs and task data alike: TSV, CSV, JSON, JSON Lines, Parquet and Excel."""

import json
import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from .delimited import read_delimited
from .records import (
    ColumnGuesser,
    Known,
    Table,
    column_key,
    numbered,
    plain_records,
    table_of_plain_records,
    table_of_records,
)
from .text import check_exists, parse_json, read_json, read_lines, suffix_of
from .workbook import read_workbook

DELIMITED_SUFFIXES = (".tsv", ".csv", ".txt", ".spo")
RECORD_SUFFIXES = (".jsonl", ".ndjson", ".json", ".parquet")
TABLE_SUFFIXES = (*DELIMITED_SUFFIXES, *RECORD_SUFFIXES, ".xlsx")

# Gives the (place, row) pairs of a JSON object, given it and its file's name; or None if it has another layout.
Flattener = Callable[[dict[str, Any], str], Iterator[tuple[str, Any]] | None]


def read_table(
    path: str | os.PathLike,
    is_known: Known,
    guess_columns: ColumnGuesser | None,
    encoding: str,
    flatten: Flattener | None = None,
) -> Table:
    check_exists(path)
    name, suffix = str(path), suffix_of(path)
    if suffix in DELIMITED_SUFFIXES:
        return read_delimited(path, is_known, guess_columns, encoding)
    if suffix == ".xlsx":
        return read_workbook(path, is_known, guess_columns)
    if suffix == ".parquet":
        return table_of_plain_records(name, lambda: _parquet_records(path))
    document = read_json(path, encoding) if suffix == ".json" else None
    if isinstance(document, dict):
        document = pandas_rows(document, is_known) or document
    if isinstance(document, list):
        return table_of_plain_records(name, partial(numbered, name, document))
    if isinstance(document, dict) and flatten and (records := flatten(document, name)):
        return table_of_records(name, records)
    if suffix in TABLE_SUFFIXES:
        return table_of_plain_records(
            name, lambda: numbered(name, [document]) if document else json_lines(path, encoding)
        )
    raise ValueError(f"{path} is of no known format. Save it as one of {', '.join(TABLE_SUFFIXES)}, gzipped or not.")


def pandas_rows(document: dict[str, Any], is_known: Known) -> list[Any] | None:
    """The rows of what `DataFrame.to_json` writes: by column, which is its default, or as "split" or "table"."""
    if document.keys() - {"index"} == {"columns", "data"}:
        return [dict(zip(document["columns"], row, strict=False)) for row in document["data"]]
    if document.keys() == {"schema", "data"}:
        return document["data"]
    columns = list(document.values())
    if not all(isinstance(each, dict) and each.keys() == columns[0].keys() for each in columns):
        return None
    if not any(is_known(column_key(name)) for name in document):
        return None
    return [{name: column[key] for name, column in document.items()} for key in columns[0]]


def _parquet_records(path: str | os.PathLike) -> Iterator[tuple[str, Any]]:
    import pyarrow as pa  # slow to import, and seldom needed
    import pyarrow.parquet as pq

    try:
        yield from numbered(
            str(path),
            (
                row
                for batch in pq.ParquetFile(path).iter_batches(1024)
                for row in plain_records(batch.to_pylist(), str(path))
            ),
        )
    except pa.ArrowInvalid as error:
        raise ValueError(f"{path} is not a whole Parquet file ({error}). Write or download it again.") from error


def json_lines(path: str | os.PathLike, encoding: str) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(read_lines(path, encoding), 1):
        if line.strip():
            try:
                yield f"{path}, line {number}", parse_json(line)
            except json.JSONDecodeError as error:
                raise ValueError(f"{path}, line {number} is not valid JSON ({error.msg}). Mend or remove it.") from None
