"""Read tables as people save them: TSV, CSV, JSON, JSON Lines and Parquet, for graphs and task data alike."""

import csv
import gzip
import json
import os
import re
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

STANDARD_INPUT = "-"
MAX_ROW_LENGTH = 20_000_000
DELIMITED_SUFFIXES = (".tsv", ".csv", ".txt", ".spo")
TABLE_SUFFIXES = (*DELIMITED_SUFFIXES, ".jsonl", ".ndjson", ".json", ".parquet")
_PREVIEW_ROWS = 200
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*)"')

Row = dict[str, Any]
# Names the columns of a file without a header, given its first rows; returns None if it cannot tell.
ColumnGuesser = Callable[[list[list[str]]], list[str] | None]


class Table(NamedTuple):
    """`rows` are (place, row), where place is for messages: "terms.csv, line 7". Column names are `column_key`s."""

    name: str
    columns: list[str]
    rows: Iterator[tuple[str, Row]]

    def find(self, names: Iterable[str]) -> str | None:
        return next((key for key in map(column_key, names) if key in self.columns), None)


def column_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def suffix_of(path: str | os.PathLike) -> str:
    return Path(str(path).lower().removesuffix(".gz")).suffix


def check_exists(path: str | os.PathLike) -> None:
    if not os.path.exists(path):
        raise FileNotFoundError(f"{path} does not exist. Check the path; it is read from {os.getcwd()}.")


@contextmanager
def open_file(path: str | os.PathLike, encoding: str | None = None) -> Iterator[IO[Any]]:
    """Open a file, gzipped or not: as text, or as bytes if there is no `encoding`."""
    if path != STANDARD_INPUT:
        check_exists(path)
    opener: Any = gzip.open if str(path).lower().endswith(".gz") else open
    codec = "utf-8-sig" if encoding in ("utf-8", "utf8", "UTF-8") else encoding
    try:
        with opener(
            sys.stdin.fileno() if path == STANDARD_INPUT else path, "rt" if codec else "rb", encoding=codec
        ) as file:
            yield file
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding} text. Save it as UTF-8, or name its encoding with --encoding (encoding= in "
            "Python), such as cp1252, utf-16 or gb18030."
        ) from error
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is not a whole gzip file ({error}). Download it again.") from error


def read_lines(path: str | os.PathLike, encoding: str) -> Iterator[str]:
    with open_file(path, encoding) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_LENGTH + 1), ""), 1):
            if len(line) > MAX_ROW_LENGTH:
                raise ValueError(f"{path}, line {number} has over {MAX_ROW_LENGTH:,} characters. Split it into rows.")
            yield line


def read_json(path: str | os.PathLike, encoding: str) -> Any:
    """A JSON document, or None if the file holds JSON Lines."""
    with open_file(path, encoding) as file:
        text = file.read()
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return None
        raise ValueError(f"{path}, line {error.lineno} is not valid JSON ({error.msg}). Mend it.") from None


def read_table(
    path: str | os.PathLike, known_columns: Collection[str], guess_columns: ColumnGuesser | None, encoding: str
) -> Table:
    """`known_columns` are the names by which a header is told from a title or from data."""
    check_exists(path)
    suffix = suffix_of(path)
    if suffix in DELIMITED_SUFFIXES:
        return _read_delimited(path, set(map(column_key, known_columns)), guess_columns, encoding)
    if suffix == ".parquet":
        return table_of_records(str(path), _parquet_records(path))
    if suffix == ".json" and isinstance(document := read_json(path, encoding), list):
        return table_of_records(str(path), numbered(str(path), document))
    if suffix in TABLE_SUFFIXES:
        return table_of_records(str(path), _json_lines(path, encoding))
    raise ValueError(f"{path} is of no known format. Save it as one of {', '.join(TABLE_SUFFIXES)}, gzipped or not.")


def numbered(name: str, records: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    return ((f"{name}, row {number}", record) for number, record in enumerate(records, 1))


def table_of_records(name: str, records: Iterator[tuple[str, Any]]) -> Table:
    def rows(source: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Row]]:
        keys: dict[str, str] = {}
        for place, record in source:
            if not isinstance(record, dict):
                raise ValueError(f'{place} is not an object. Write each row as {{"column": value, ...}}.')
            yield (
                place,
                {keys.get(key) or keys.setdefault(key, column_key(key)): value for key, value in record.items()},
            )

    preview = list(rows(islice(records, _PREVIEW_ROWS)))
    if not preview:
        raise ValueError(f"{name} has no rows. Give a file with data.")
    columns = list(dict.fromkeys(key for _, row in preview for key in row))
    return Table(name, columns, (row for part in (preview, rows(records)) for row in part))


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


def _cells(path: str | os.PathLike, encoding: str, delimiter: str, quoted: bool) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, each with the line that it begins on."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_LENGTH))
    reader = csv.reader(
        read_lines(path, encoding),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    line = 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{path}, line {line} has a quote that is not closed properly ({error}). Put the whole cell in quotes and "
            "double the quotes inside it, or save the table as TSV."
        ) from None


def _tabs_are_quoted(path: str | os.PathLike, encoding: str) -> bool:
    """Most TSV files have no quoting, so that a quote is text. Spreadsheets, pandas and R quote them as CSV."""
    widths: Counter[int] = Counter()
    rows_with_quotes, all_well_formed, needed = 0, True, False
    for _, cells in _cells(path, encoding, "\t", quoted=False):
        widths[len(cells)] += 1
        matches = [_QUOTED_CELL.fullmatch(cell) for cell in cells if '"' in cell]
        rows_with_quotes += bool(matches)
        all_well_formed &= all(matches)
        needed |= any(match and re.search(r'""|[,;]', match[1]) is not None for match in matches)
    if all_well_formed:
        return needed or 2 * rows_with_quotes > widths.total()
    # Otherwise only a cell with a tab or a line break in it can explain the quotes, and reading it must mend the rows.
    try:
        quoted_widths = Counter(len(cells) for _, cells in _cells(path, encoding, "\t", quoted=True))
    except ValueError:
        return False
    return quoted_widths.total() - max(quoted_widths.values(), default=0) < widths.total() - max(widths.values())


def _choose_delimiter(path: str | os.PathLike, known: set[str], encoding: str) -> str:
    lines = list(islice((line for line in read_lines(path, encoding) if line.strip()), _PREVIEW_ROWS))

    def fit(delimiter: str) -> tuple[int, float]:
        rows = [line.split(delimiter) for line in lines]
        names = max((sum(column_key(cell.strip(' "\n')) in known for cell in row) for row in rows[:20]), default=0)
        return names, sum(len(row) > 1 for row in rows)

    return max(",;\t|" if suffix_of(path) == ".csv" else "\t,;|", key=fit)


def _read_delimited(path: str | os.PathLike, known: set[str], guess: ColumnGuesser | None, encoding: str) -> Table:
    delimiter = _choose_delimiter(path, known, encoding)
    cells = _cells(path, encoding, delimiter, quoted=delimiter != "\t" or _tabs_are_quoted(path, encoding))
    preview = list(islice(cells, _PREVIEW_ROWS))
    if not preview:
        raise ValueError(f"{path} has no rows. Give a file with data.")

    def filled(row: list[str]) -> int:
        return sum(map(bool, row))

    # A title fills fewer cells than the rows below it do.
    usual = Counter(filled(row) for _, row in preview).most_common(1)[0][0]
    names = [sum(column_key(cell) in known for cell in row) for _, row in preview[:20]]
    first = next(
        index
        for index, (_, row) in enumerate(preview)
        if filled(row) >= usual or (index < len(names) and names[index] == filled(row) == max(names))
    )
    if (best := max(range(len(names)), key=names.__getitem__)) > first and names[best] == filled(preview[best][1]) > 1:
        first = best
    header = preview[first][1]
    has_no_names = not any(column_key(cell) in known for cell in header)
    columns = guess([row for _, row in preview[first:]]) if guess and has_no_names else None
    if columns:  # the data begins at once, and a short row in it is an error, not a title
        first = next(index for index, (_, row) in enumerate(preview) if filled(row) > 1 or index == first) - 1
    columns = columns or [column_key(cell) for cell in header]
    while not columns[-1]:
        columns.pop()
    if repeated := [name for name, count in Counter(columns).items() if count > 1 and name in known]:
        raise ValueError(f"{path} has two columns named {repeated[0]!r}. Rename or remove one.")

    def rows() -> Iterator[tuple[str, Row]]:
        for line, row in (each for part in (preview[first + 1 :], cells) for each in part):
            if any(row[len(columns) :]):
                raise ValueError(
                    f"{path}, line {line} has {len(row)} cells, and the table has {len(columns)} columns. Remove the "
                    f"extra {delimiter!r}, or put the cell that holds it in quotes."
                )
            if row != header or first < 0 or list(map(column_key, row[: len(columns)])) != columns:
                yield f"{path}, line {line}", dict(zip(columns, row, strict=False))

    return Table(str(path), columns, rows())
