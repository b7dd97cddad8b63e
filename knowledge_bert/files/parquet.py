"""Write rows as Parquet, with only a part of them in memory."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

_ROWS_A_GROUP = 10_000
_NO_ONE_TYPE = pa.ArrowException, OverflowError, UnicodeError

Cell = tuple[Any, str | None]  # its value and its text


def _groups(spool: IO[bytes]) -> Iterator[list[tuple[Cell, ...]]]:
    spool.seek(0)
    with suppress(EOFError):
        while True:
            yield pickle.load(spool)


def _common_type(so_far: pa.DataType | None, cells: Iterable[Cell]) -> pa.DataType | None:
    """None if the values have none, so that the column is written as text."""
    if so_far is None:
        return None
    values = [value for value, _ in cells]
    if len({float if type(each) is int else type(each) for each in values if each is not None}) > 1:
        return None  # Arrow would take 5 beside a date for a date
    try:
        schemas = [pa.schema([("", each)]) for each in (so_far, pa.array(values).type)]
        return pa.array(values, pa.unify_schemas(schemas, promote_options="permissive").types[0]).type
    except _NO_ONE_TYPE:
        return None


def _encodable(text: str | None) -> str | None:
    return text and text.encode(errors="replace").decode()


def write_parquet(names: list[str], rows: Iterator[list[Cell]], path: Path) -> None:
    """A column's type is known only after its last row, so the rows wait in a temporary file."""
    with tempfile.TemporaryFile(dir=path.parent) as spool:
        while group := list(islice(rows, _ROWS_A_GROUP)):
            pickle.dump(list(zip(*group, strict=True)), spool)
        types: list[Any] = [pa.null()] * len(names)
        for _ in range(2):  # a later row may widen a type to one that an earlier row does not fit
            for columns in _groups(spool):
                types = list(map(_common_type, types, columns))
        types = [None if "struct<>" in str(each) else each for each in types]  # Parquet has no empty record
        schema = pa.schema(zip(names, (pa.string() if each is None else each for each in types), strict=True))
        with pq.ParquetWriter(path, schema) as writer:
            for columns in _groups(spool):
                cells = [
                    [_encodable(text) if kind is None else value for value, text in column]
                    for kind, column in zip(types, columns, strict=True)
                ]
                writer.write_table(pa.table(cells, schema=schema))
