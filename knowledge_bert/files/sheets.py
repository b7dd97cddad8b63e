"""Write a table back for its owner: CSV, TSV, Excel, Parquet or JSON Lines."""

import csv
import json
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ..runtime.storage_files import replacing
from .grid import Shown, cell_text
from .records import Sheet
from .results import refuse_if_there
from .workbook_writing import write_workbook

_FORMULA = re.compile(r"\s*(=|[-+@].*[(|!])", re.DOTALL)


def value_of(cell: Any) -> Any:
    """A workbook's number or date is one again, unless its format shows it as a code, such as 0110."""
    return str(cell) if isinstance(cell, Shown) and cell.is_code else getattr(cell, "value", cell)


def as_no_formula(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def _write_delimited(sheet: Sheet, rows: Iterable[list[Any]], path: Path, delimiter: str) -> None:
    def cells(row: list[Any]) -> list[str]:
        # These formats cannot mark a cell as text. What came from one is no more a formula here than it was there.
        kept = sheet.own_columns if sheet.delimiter else 0
        return [as_no_formula(each) if at >= kept else each for at, each in enumerate(map(cell_text, row))]

    # Excel takes a file for UTF-8 only if it begins with a byte order mark.
    with path.open("w", encoding="utf-8-sig" if sheet.is_for_excel else "utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerows(map(cells, [*sheet.titles, sheet.columns]))
        writer.writerows(map(cells, rows))


def _write_csv(sheet: Sheet, rows: Iterable[list[Any]], path: Path) -> None:
    _write_delimited(sheet, rows, path, ";" if sheet.delimiter == ";" else ",")


def _write_tsv(sheet: Sheet, rows: Iterable[list[Any]], path: Path) -> None:
    _write_delimited(sheet, rows, path, "\t")


def distinct_names(columns: Iterable[str]) -> list[str]:
    """For formats that need them: a second "a" is "a.1", as pandas has it."""
    names: list[str] = []
    for column in map(str, columns):
        names.append(
            next(name for at in range(len(names) + 1) if (name := f"{column}.{at}" if at else column) not in names)
        )
    return names


def _write_json_lines(sheet: Sheet, rows: Iterable[list[Any]], path: Path) -> None:
    names = distinct_names(sheet.columns)
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        for row in rows:
            record = dict(zip(names, map(value_of, row), strict=True))
            file.write(json.dumps(record, ensure_ascii=False, default=str) + "\n")


def _write_parquet(sheet: Sheet, rows: Iterable[list[Any]], path: Path) -> None:
    from .parquet import write_parquet  # slow to import, and seldom needed

    cells = ([(value_of(each), None if each is None else cell_text(each)) for each in row] for row in rows)
    write_parquet(distinct_names(sheet.columns), cells, path)


WRITERS: dict[str, Callable[[Sheet, Iterable[list[Any]], Path], None]] = {
    ".csv": _write_csv,
    ".tsv": _write_tsv,
    ".xlsx": write_workbook,
    ".parquet": _write_parquet,
    ".jsonl": _write_json_lines,
}


def check_output(path: str | os.PathLike, overwrite: bool) -> None:
    if Path(path).suffix.lower() not in WRITERS:
        raise ValueError(f"{path} is of no format that can be written. End its name with one of {', '.join(WRITERS)}.")
    refuse_if_there(path, overwrite)


def write_sheet(sheet: Sheet, path: str | os.PathLike) -> None:
    """The file is whole or not there."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        WRITERS[Path(path).suffix.lower()](sheet, (row for _, row in sheet.rows), partial)
