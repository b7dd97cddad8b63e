"""Read TSV and CSV files as people save them."""

import csv
import os
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from .records import PREVIEW_ROWS, ColumnGuesser, Row, Table, column_key
from .text import MAX_ROW_LENGTH, read_lines, suffix_of

_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*)"')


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
    lines = list(islice((line for line in read_lines(path, encoding) if line.strip()), PREVIEW_ROWS))

    def fit(delimiter: str) -> tuple[int, float]:
        rows = [line.split(delimiter) for line in lines]
        names = max((sum(column_key(cell.strip(' "\n')) in known for cell in row) for row in rows[:20]), default=0)
        return names, sum(len(row) > 1 for row in rows)

    return max(",;\t|" if suffix_of(path) == ".csv" else "\t,;|", key=fit)


def read_delimited(path: str | os.PathLike, known: set[str], guess: ColumnGuesser | None, encoding: str) -> Table:
    delimiter = _choose_delimiter(path, known, encoding)
    cells = _cells(path, encoding, delimiter, quoted=delimiter != "\t" or _tabs_are_quoted(path, encoding))
    preview = list(islice(cells, PREVIEW_ROWS))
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
