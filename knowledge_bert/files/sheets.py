"""Write a table back for its owner: CSV, TSV, Excel, Parquet or JSON Lines."""

import csv
import json
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ..runtime.storage_files import replacing
from .grid import Shown
from .records import Sheet
from .results import refuse_if_there

_FORMULA = re.compile(r"\s*(=|[-+@].*[(|!])", re.DOTALL)
_EXCEL_ROWS, _EXCEL_CHARACTERS = 1_048_576, 32_767
_NOT_IN_EXCEL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def value_of(cell: Any) -> Any:
    """A workbook's number or date is one again, unless its format shows it as a code, such as 0110."""
    return str(cell) if isinstance(cell, Shown) and cell.is_code else getattr(cell, "value", cell)


def _as_text(cell: Any) -> str:
    return "" if cell is None else json.dumps(cell, ensure_ascii=False) if isinstance(cell, list | dict) else str(cell)


def as_no_formula(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def _write_delimited(sheet: Sheet, rows: Iterable[list[Any]], path: Path, delimiter: str) -> None:
    def cells(row: list[Any]) -> list[str]:
        # These formats cannot mark a cell as text. What came from one is no more a formula here than it was there.
        kept = sheet.own_columns if sheet.delimiter else 0
        return [as_no_formula(each) if at >= kept else each for at, each in enumerate(map(_as_text, row))]

    # Excel takes a file for UTF-8 only if it begins with a byte order mark.
    with path.open("w", encoding="utf-8-sig" if sheet.is_for_excel else "utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerows(map(cells, [*sheet.titles, sheet.columns]))
        writer.writerows(map(cells, rows))


def _write_csv(sheet: Sheet, rows: Iterable[list[Any]], path: Path) -> None:
    _write_delimited(sheet, rows, path, ";" if sheet.delimiter == ";" else ",")


def _write_tsv(sheet: Sheet, rows: Iterable[list[Any]], path: Path) -> None:
    _write_delimited(sheet, rows, path, "\t")


def _write_workbook(sheet: Sheet, rows: Iterable[list[Any]], path: Path) -> None:
    import openpyxl  # slow to import, and seldom needed
    from openpyxl.cell import WriteOnlyCell

    workbook = openpyxl.Workbook(write_only=True)
    page = workbook.create_sheet("Predictions")
    page.freeze_panes = f"A{len(sheet.titles) + 2}"

    def cell_of(cell: Any, number: int) -> Any:
        if isinstance(cell, Shown):
            made = WriteOnlyCell(page, cell.value)
            made.number_format = cell.number_format
        elif isinstance(cell, float | int) and abs(cell) < 1e15:  # Excel keeps 15 digits
            made = WriteOnlyCell(page, cell)
        elif len(text := _NOT_IN_EXCEL.sub("\ufffd", _as_text(cell))) > _EXCEL_CHARACTERS:
            raise ValueError(
                f"Row {number:,} has a cell of over {_EXCEL_CHARACTERS:,} characters, which Excel cannot hold. "
                "Give a .csv file as the output."
            )
        else:
            made = WriteOnlyCell(page, text or None)
            made.data_type, made.number_format = "s" if text else "n", "@"  # so that a code typed there keeps its zeros
        return made

    try:
        for number, row in enumerate((each for part in (sheet.titles, [sheet.columns], rows) for each in part), 1):
            if number > _EXCEL_ROWS:
                raise ValueError(f"Excel holds at most {_EXCEL_ROWS:,} rows. Give a .csv file as the output.")
            page.append([cell_of(cell, number) for cell in row])
    finally:
        workbook.save(path)  # which also removes openpyxl's own temporary file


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

    cells = ([(value_of(each), None if each is None else _as_text(each)) for each in row] for row in rows)
    write_parquet(distinct_names(sheet.columns), cells, path)


WRITERS: dict[str, Callable[[Sheet, Iterable[list[Any]], Path], None]] = {
    ".csv": _write_csv,
    ".tsv": _write_tsv,
    ".xlsx": _write_workbook,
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
