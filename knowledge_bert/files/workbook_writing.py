"""Write a table as an Excel workbook: a new one, or the one that it was read from."""

import io
import re
import warnings
from collections.abc import Iterable
from copy import copy
from itertools import chain
from pathlib import Path
from typing import Any

from .grid import Shown, cell_text
from .records import Sheet, Worksheet

_EXCEL_ROWS, _EXCEL_CHARACTERS = 1_048_576, 32_767
_NOT_IN_EXCEL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def _put(cell: Any, value: Any, row_number: int) -> Any:
    if isinstance(value, Shown):
        cell.value, cell.number_format = value.value, value.number_format
    elif isinstance(value, float | int) and abs(value) < 1e15:  # Excel keeps 15 digits
        cell.value = value
    elif len(text := _NOT_IN_EXCEL.sub("\ufffd", cell_text(value))) > _EXCEL_CHARACTERS:
        raise ValueError(
            f"Row {row_number:,} has a cell of over {_EXCEL_CHARACTERS:,} characters, which Excel cannot hold. "
            "Give a .csv file as the output."
        )
    else:
        cell.value = text or None
        cell.data_type, cell.number_format = "s" if text else "n", "@"  # so that a code typed there keeps its zeros
    return cell


def _write_new(sheet: Sheet, rows: Iterable[list[Any]], path: Path) -> None:
    import openpyxl  # slow to import, and seldom needed
    from openpyxl.cell import WriteOnlyCell

    workbook = openpyxl.Workbook(write_only=True)
    page = workbook.create_sheet("Predictions")
    page.freeze_panes = f"A{len(sheet.titles) + 2}"
    try:
        for number, row in enumerate(chain(sheet.titles, [sheet.columns], rows), 1):
            if number > _EXCEL_ROWS:
                raise ValueError(f"Excel holds at most {_EXCEL_ROWS:,} rows. Give a .csv file as the output.")
            page.append([_put(WriteOnlyCell(page), value, number) for value in row])
    finally:
        workbook.save(path)  # which also removes openpyxl's own temporary file


def _replace_formulas(page: Any, values: Any) -> None:
    """openpyxl saves no formula's value, and only a spreadsheet program could then read the table."""
    for cell in chain.from_iterable(page.iter_rows()):
        if cell.data_type == "f" and (computed := values[cell.coordinate]).value is not None:
            cell.value, cell.data_type = computed.value, computed.data_type


def _unmerge(page: Any, area: Any) -> None:
    """The cells that were merged downward keep the value that they showed."""
    first = page.cell(area.min_row, area.min_col)
    page.unmerge_cells(area.coord)
    for below in (page.cell(each, area.min_col) for each in range(area.min_row + 1, area.max_row + 1)):
        below.value, below.data_type, below.number_format = first.value, first.data_type, first.number_format


def _take_in_new_columns(page: Any, sheet: Sheet) -> None:
    """They must be in sight, and be sorted along with the rows that they belong to."""
    from openpyxl.worksheet.cell_range import CellRange
    from openpyxl.worksheet.table import TableColumn

    top, own = len(sheet.titles) + 1, sheet.own_columns
    for letter, columns in list(page.column_dimensions.items()):
        if columns.hidden and columns.min > own:
            del page.column_dimensions[letter]
        elif columns.hidden:
            columns.max = min(columns.max, own)
    for at in range(own + 1, len(sheet.columns) + 1):
        for style in "font", "fill", "border", "alignment":
            setattr(page.cell(top, at), style, copy(getattr(page.cell(top, own), style)))

    def widen(ranged: Any) -> bool:
        area = CellRange(ranged.ref) if ranged and ranged.ref else None
        if area is None or (area.min_row, area.max_col) != (top, own):
            return False
        area.expand(right=len(sheet.columns) - own)
        ranged.ref = area.coord
        return True

    widen(page.auto_filter)
    for table in filter(widen, page.tables.values()):
        widen(table.autoFilter)
        first = max(each.id for each in table.tableColumns) + 1
        table.tableColumns += [TableColumn(id=at, name=name) for at, name in enumerate(sheet.columns[own:], first)]


def _fill_in(worksheet: Worksheet, sheet: Sheet, rows: Iterable[list[Any]], path: Path) -> None:
    import openpyxl  # slow to import, and seldom needed

    with warnings.catch_warnings(action="ignore"):  # they are about styles
        workbook = openpyxl.load_workbook(io.BytesIO(worksheet.workbook), rich_text=True)
    page, as_read = workbook[worksheet.values.title], worksheet.as_written()
    _replace_formulas(page, worksheet.values)
    merged = {place: area for area in page.merged_cells.ranges for place in area.cells}
    pairs = zip(chain([as_read.columns], (row for _, row in as_read.rows)), chain([sheet.columns], rows), strict=True)
    for number, (before, after) in enumerate(pairs, len(sheet.titles) + 1):
        for column, value in enumerate(after, 1):
            if column > len(before) or value != before[column - 1]:
                if (area := merged.get((number, column))) and area in page.merged_cells.ranges:
                    _unmerge(page, area)
                _put(page.cell(number, column), value, number)
    _take_in_new_columns(page, sheet)
    workbook.save(path)


def write_workbook(sheet: Sheet, rows: Iterable[list[Any]], path: Path) -> None:
    if sheet.worksheet:
        _fill_in(sheet.worksheet, sheet, rows, path)
    else:
        _write_new(sheet, rows, path)
