"""Find the table in rows of cells, as a spreadsheet or a delimited file has them."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import accumulate, chain
from typing import Any

from .records import PREVIEW_ROWS, ColumnGuesser, Known, Row, Sheet, Table, column_key

_TITLE_ROWS = 20

Cells = tuple[int, list[str]]  # a row with its number; an empty line has no cells


class Padded(str):
    """A cell as it is meant. `whole` is as it was written, with its spaces and line ends: offsets count into that."""

    whole: str


class Shown(str):
    """A workbook's number or date, as text. It `is_code` if its format adds zeros before it, or marks inside it."""

    value: Any
    number_format: str
    is_code: bool


def cell_of(written: str) -> str:
    if (meant := written.strip().replace("\r\n", "\n")) == written:
        return written
    cell = Padded(meant)
    cell.whole = written
    return cell


def cell_text(cell: Any) -> str:
    return "" if cell is None else json.dumps(cell, ensure_ascii=False) if isinstance(cell, list | dict) else str(cell)


def _has_like_numbers(rows: list[list[str]]) -> bool:
    """Whether some column is a number in each of them, as it is in rows of data."""
    return len(rows) > 1 and any(all(map(str.isdigit, column)) for column in zip(*rows, strict=False))


def _header_index(rows: list[list[str]], is_known: Known) -> int:
    """A title fills fewer cells than the rows below it do."""
    names = [sum(is_known(column_key(cell)) for cell in row) for row in rows[:_TITLE_ROWS]]
    filled = [sum(map(bool, row)) for row in rows]
    usual, best = Counter(filled).most_common(1)[0][0], names.index(max(names))

    def is_header(index: int) -> bool:
        has_index_column = not rows[index][0]  # which pandas leaves unnamed
        return (
            index == best
            and names[best] > 0
            and (names[best] == filled[best] or filled[best] + has_index_column >= usual)
        )

    first = next(index for index, count in enumerate(filled) if count >= usual or is_header(index))
    if first and not names[first] and 2 * filled[first - 1] > max(usual, 2) and _has_like_numbers(rows[first:][:2]):
        first -= 1  # a header with an empty cell
    return best if best > first and 2 * names[best] > filled[best] > 1 and names[best] > 1 else first


def _names(header: list[str], above: list[str]) -> list[str]:
    """A header may have two rows. The upper one names the columns that the lower leaves unnamed, or names alike."""
    names = list(map(column_key, header))
    if sum(map(bool, above)) < 2:  # a title
        return names
    upper = list(map(column_key, above)) + [""] * (len(names) - len(above))
    groups: Iterator[str] = accumulate(upper, lambda left, own: own or left)
    uses = Counter(names)
    return [
        own if not name else f"{group}_{name}" if uses[name] > 1 and group else name
        for name, own, group in zip(names + [""] * (len(upper) - len(names)), upper, groups, strict=True)
    ]


def filled_rows(cells: Iterator[Cells]) -> Iterator[Cells]:
    """In a file of one column, `""` is an empty cell and no blank row."""
    return (each for each in cells if any(each[1]) or each[1] == [""])


def _as_written(name: str, cells: Iterator[Cells], unit: str, top: int, columns: list[str], has_header: bool) -> Sheet:
    """`top` is the number of the header, or else of the first row of data."""

    def written(row: list[str]) -> list[Any]:
        return [getattr(cell, "whole", cell) or None for cell in row]

    titles, (number, row) = [], next(cells)
    while number < top:
        titles.append(written(row))
        number, row = next(cells)

    def rows() -> Iterator[tuple[str, list[Any]]]:
        empty = []  # the lines at the end of a file are no rows
        for at, each in chain([] if has_header else [(number, row)], cells):
            empty.append((f"{name}, {unit} {at}", (written(each) + [None] * len(columns))[: len(columns)]))
            if each:
                yield from empty
                empty.clear()

    return Sheet(
        [cell or "" for cell in (written(row) + [None] * len(columns))[: len(columns)]] if has_header else columns,
        rows(),
        titles,
    )


def table_of_cells(
    name: str,
    read: Callable[[], Iterator[Cells]],
    is_known: Known,
    guess: ColumnGuesser | None,
    unit: str,
    **traits: Any,
) -> Table:
    """`unit` is what the rows' numbers count: "line" or "row". The `traits` are those of a `Sheet`."""
    cells, start, preview = read(), list[Cells](), list[Cells]()
    while len(preview) < PREVIEW_ROWS and (each := next(cells, None)):
        start.append(each)
        preview += filled_rows(iter([each]))
    if not preview:
        raise ValueError(f"{name} has no rows. Give a file with data.")
    first = _header_index([row for _, row in preview], is_known)
    header = preview[first][1]
    has_no_names = not any(is_known(column_key(cell)) for cell in header)
    guessed = guess([row for _, row in preview[first:]]) if guess and has_no_names else None
    if guessed:  # the data begins at once, and a short row in it is an error, not a title
        first = next(index for index, (_, row) in enumerate(preview) if sum(map(bool, row)) > 1 or index == first) - 1
    columns = guessed or _names(header, preview[first - 1][1] if first else [])
    while (
        len(columns) > 1 and not columns[-1] and unit == "line"
    ):  # in a workbook, no separator can have shifted a cell
        columns.pop()
    columns = [name or f"unnamed:_{at}" * (at > 0 and unit == "row") for at, name in enumerate(columns)]
    top = preview[first + bool(guessed)][0]
    if repeated := [column for column, count in Counter(columns).items() if count > 1 and is_known(column)]:
        raise ValueError(f"{name} has two columns named {repeated[0]!r}. Rename or remove one.")

    def rows() -> Iterator[tuple[str, Row]]:
        blanks: list[tuple[str, Row]] = []  # those at the end of a file are no rows
        for number, row in (each for each in chain(start, cells) if each[0] > top - bool(guessed)):
            if not any(row) and row != [""]:
                if table.keeps_blank_rows and (row or unit == "row" or len(columns) == 1):
                    blanks.append((f"{name}, {unit} {number}", dict.fromkeys(columns, "")))
                continue
            yield from blanks
            blanks.clear()
            if any(row[len(columns) :]):
                raise ValueError(
                    f"{name}, {unit} {number} has {len(row)} cells, and the table has {len(columns)} columns. Remove "
                    "the extra cell, give its column a header, or put the text that holds a separator in quotes."
                )
            if guessed or row != header or len(columns) == 1:  # files that were joined repeat their header
                yield f"{name}, {unit} {number}", dict(zip(columns, row, strict=False))

    def as_written() -> Sheet:
        return _as_written(name, read(), unit, top, columns, not guessed)._replace(**traits)

    table = Table(name, columns, rows(), not guessed, as_written)
    return table
