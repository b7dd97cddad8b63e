"""Read a sheet of an Excel workbook."""

import io
import logging
import os
import re
import warnings
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import Any
from zipfile import BadZipFile

from .grid import Cells, Shown, cell_of, filled_rows, table_of_cells
from .records import ColumnGuesser, Known, Table, column_key
from .text import open_file

logger = logging.getLogger(__name__)


def _as_text(cell: Any) -> str:
    if (value := cell.value) is None or isinstance(value, str):
        return cell_of((value or "").replace("_x000D_", "\r"))
    text = value.isoformat(" ").removesuffix(" 00:00:00") if isinstance(value, datetime) else str(value)
    is_code = text.isdigit() and bool(re.fullmatch("00+", cell.number_format))
    shown = Shown(text.zfill(len(cell.number_format)) if is_code else text)
    shown.value, shown.number_format, shown.is_code = value, cell.number_format, is_code
    return shown


def _cells(sheet: Any) -> Iterator[Cells]:
    # A cell that is merged downward holds for each of its rows.
    merged = {
        (row, area.min_col): sheet.cell(area.min_row, area.min_col)
        for area in sheet.merged_cells.ranges
        for row in range(area.min_row, area.max_row + 1)
    }
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = [_as_text(merged.get((number, column), cell)) for column, cell in enumerate(row, 1)]
        yield number, cells if any(cells) else []


def read_workbook(path: str | os.PathLike, is_known: Known, guess: ColumnGuesser | None) -> Table:
    """The first sheet that begins with a known column's name, or else the first that is not empty."""
    import openpyxl  # slow to import, and seldom needed

    try:
        with open_file(path) as file, warnings.catch_warnings(action="ignore"):  # they are about styles
            workbook = openpyxl.load_workbook(io.BytesIO(file.read()), data_only=True)
        tops = {sheet: top[1] for sheet in workbook.worksheets if (top := next(filled_rows(_cells(sheet)), None))}
    except (BadZipFile, KeyError, SyntaxError) as error:
        raise ValueError(f"{path} is not a whole Excel workbook ({error}). Save it again as .xlsx.") from None
    sheet = max(tops, key=lambda each: any(is_known(column_key(cell)) for cell in tops[each]), default=workbook.active)
    if others := [each.title for each in tops if each is not sheet]:
        logger.warning(
            "%s: the sheet %r is read, and not %s. Save each as a file to read it.", path, sheet.title, others
        )
    return table_of_cells(str(path), partial(_cells, sheet), is_known, guess, "row", is_for_excel=True)
