"""Read TSV and CSV files as people save them."""

import codecs
import csv
import os
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice

from .grid import Cells, cell_of, filled_rows, table_of_cells
from .records import PREVIEW_ROWS, ColumnGuesser, Known, Table, column_key
from .text import MAX_ROW_LENGTH, open_file, read_lines, suffix_of

_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*)"')
_NO_DELIMITER = "\uffff"


def _cells(
    path: str | os.PathLike, encoding: str, delimiter: str, quoted: bool, is_spaced: bool = False
) -> Iterator[Cells]:
    """The rows, each with the line that it begins on."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_LENGTH))
    reader = csv.reader(
        read_lines(path, encoding, newline=""),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=is_spaced,
        strict=True,
    )
    line = 1
    try:
        for row in reader:
            cells = list(map(cell_of, row))
            yield line, [] if cells == [""] and (row != [""] or delimiter != _NO_DELIMITER) else cells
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
    for _, cells in filled_rows(_cells(path, encoding, "\t", quoted=False)):
        widths[len(cells)] += 1
        matches = [_QUOTED_CELL.fullmatch(cell) for cell in cells if '"' in cell]
        rows_with_quotes += bool(matches)
        all_well_formed &= all(matches)
        needed |= any(match and re.search(r'""|[,;]', match[1]) is not None for match in matches)
    if all_well_formed:
        return needed or 2 * rows_with_quotes > widths.total()
    # Otherwise only a cell with a tab or a line break in it can explain the quotes, and reading it must mend the rows.
    try:
        quoted_widths = Counter(len(cells) for _, cells in filled_rows(_cells(path, encoding, "\t", quoted=True)))
    except ValueError:
        return False
    return quoted_widths.total() - max(quoted_widths.values(), default=0) < widths.total() - max(widths.values())


def _choose_delimiter(lines: list[str], delimiters: str, is_known: Known) -> str:
    def names(line: str, delimiter: str) -> int:
        return sum(is_known(column_key(cell.strip(' "\n'))) for cell in line.split(delimiter))

    def fit(delimiter: str) -> tuple[int, int]:
        return max((names(line, delimiter) for line in lines[:20]), default=0), sum(delimiter in line for line in lines)

    best = max(delimiters, key=fit)
    # A header with one cell means one column, unless it is the title of a wider header.
    return (
        _NO_DELIMITER
        if lines and "\t" not in lines[0].strip() and names(lines[0], _NO_DELIMITER) and fit(best)[0] < 2
        else best
    )


def read_delimited(path: str | os.PathLike, is_known: Known, guess: ColumnGuesser | None, encoding: str) -> Table:
    lines = list(islice((line for line in read_lines(path, encoding) if line.strip()), PREVIEW_ROWS))
    is_csv = suffix_of(path) == ".csv"
    delimiter = _choose_delimiter(lines, ",;\t|" if is_csv else "\t,;|", is_known)
    has_tabs = delimiter == "\t" or (delimiter == _NO_DELIMITER and not is_csv)
    quoted = not has_tabs or _tabs_are_quoted(path, encoding)
    # Spaces after a separator belong to the text, unless the first line, or a quote after them, shows them as a habit.
    unquoted = re.sub(r'(?<! )"(?:[^"]|"")*"', "", "".join(lines))
    is_spaced = any(f"{delimiter} " in line for line in lines[:1]) or bool(
        re.search(f'{re.escape(delimiter)} +"', unquoted)
    )
    with open_file(path) as file:
        is_for_excel = file.read(3) == codecs.BOM_UTF8 or codecs.lookup(encoding).name != "utf-8"
    read = partial(_cells, path, encoding, delimiter, quoted, is_spaced)
    return table_of_cells(str(path), read, is_known, guess, "line", delimiter=delimiter, is_for_excel=is_for_excel)
