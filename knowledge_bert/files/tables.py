"""The table reader, for graphs and task data alike: TSV, CSV, JSON, JSON Lines and Parquet."""

import json
import os
from collections.abc import Callable, Collection, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from .delimited import read_delimited
from .records import ColumnGuesser, Table, column_key, numbered, table_of_records
from .text import check_exists, read_json, read_lines, suffix_of

DELIMITED_SUFFIXES = (".tsv", ".csv", ".txt", ".spo")
RECORD_SUFFIXES = (".jsonl", ".ndjson", ".json", ".parquet")
TABLE_SUFFIXES = (*DELIMITED_SUFFIXES, *RECORD_SUFFIXES)

# Gives the (place, row) pairs of a JSON object, given it and its file's name; or None if it has another layout.
Flattener = Callable[[dict[str, Any], str], Iterator[tuple[str, Any]] | None]


def read_table(
    path: str | os.PathLike,
    known_columns: Collection[str],
    guess_columns: ColumnGuesser | None,
    encoding: str,
    flatten: Flattener | None = None,
) -> Table:
    """`known_columns` are the names by which a header is told from a title or from data."""
    check_exists(path)
    suffix = suffix_of(path)
    if suffix in DELIMITED_SUFFIXES:
        return read_delimited(path, set(map(column_key, known_columns)), guess_columns, encoding)
    if suffix == ".parquet":
        return table_of_records(str(path), _parquet_records(path))
    document = read_json(path, encoding) if suffix == ".json" else None
    if isinstance(document, list):
        return table_of_records(str(path), numbered(str(path), document))
    if isinstance(document, dict) and flatten and (records := flatten(document, str(path))):
        return table_of_records(str(path), records)
    if suffix in TABLE_SUFFIXES:
        return table_of_records(str(path), _json_lines(path, encoding))
    raise ValueError(f"{path} is of no known format. Save it as one of {', '.join(TABLE_SUFFIXES)}, gzipped or not.")


def _parquet_records(path: str | os.PathLike) -> Iterator[tuple[str, Any]]:
    try:
        yield from numbered(
            str(path), (row for batch in pq.ParquetFile(path).iter_batches() for row in batch.to_pylist())
        )
    except pa.ArrowInvalid as error:
        raise ValueError(f"{path} is not a whole Parquet file ({error}). Write or download it again.") from error


def _json_lines(path: str | os.PathLike, encoding: str) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(read_lines(path, encoding), 1):
        if line.strip():
            try:
                yield f"{path}, line {number}", json.loads(line)
            except json.JSONDecodeError as error:
                raise ValueError(f"{path}, line {number} is not valid JSON ({error.msg}). Mend or remove it.") from None
