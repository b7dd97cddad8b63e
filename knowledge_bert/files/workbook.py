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

from .grid import Cells, Padded, Shown, cell_of, filled_rows, table_of_cells
from .records import ColumnGuesser, Known, Table, Worksheet, column_key
from .text import open_file

logger = logging.getLogger(__name__)


_FOOTNOTE_MARK = re.compile(r"\(?(\w|\d\d|[*†‡]+)\)?")
_BEFORE_A_POWER = re.compile(r"(^|[\W\d])[^\W\d]{1,2}$|\d$")  # m², 10⁶
_DIGITS_FORMAT = re.compile(r"([0#][0# -]*(?:\\\.[0#][0# -]*)*)(?:\.(0+))?")


def _without_mark(runs: Any) -> str:
    """A footnote's mark is raised type at the end of a text."""
    *others, raised = [each for at, each in enumerate(runs) if "".join(map(str, runs[at:])).strip()] or [""]
    before, last = "".join(map(str, others)), str(raised).strip()
    is_raised = before and getattr(getattr(raised, "font", None), "vertAlign", None) == "superscript"
    if not is_raised or not _FOOTNOTE_MARK.fullmatch(last) or last.isdigit() and _BEFORE_A_POWER.search(before):
        return cell_of(str(runs))
    cell = Padded(before.strip())
    cell.whole = str(runs)
    return cell


def _formatted(value: Any, number_format: str) -> str | None:
    """As a format of digits shows a number: 0110, 01.10, 11-1011. None for any other, or if a digit would be lost."""
    found = _DIGITS_FORMAT.fullmatch(re.sub(r'\\(?!\.)|"', "", number_format.replace('"."', "\\.")))
    if not found or type(value) not in (int, float) or value < 0 or round(value, len(found[2] or "")) != value:
        return None
    whole, point, fraction = f"{value:.{len(found[2] or '')}f}".partition(".")
    digits, shown = list(whole), ""
    for mark in reversed(found[1].replace("\\", "")):
        shown = (mark if mark not in "0#" else digits.pop() if digits else mark.strip("#")) + shown
    return "".join(digits) + shown + point + fraction


def _as_text(cell: Any) -> str:
    if (value := cell.value) is None or isinstance(value, str):
        return cell_of((value or "").replace("_x000D_", "\r"))
    if isinstance(value, list):  # rich text
        return _without_mark(value)
    text = value.isoformat(" ").removesuffix(" 00:00:00") if isinstance(value, datetime) else str(value)
    shown = Shown(_formatted(value, cell.number_format) or text)
    shown.value, shown.number_format = value, cell.number_format
    shown.is_code = shown != text and not re.fullmatch(r"(0|[1-9]\d*)(\.\d+)?", shown)
    return shown


def _cells(sheet: Any) -> Iterator[Cells]:
    # A cell that is merged downward holds for each of its rows.
    merged = {
        (row, area.min_col): sheet.cell(area.min_row, area.min_col)
        for area in sheet.merged_cells.ranges
        for row in range(area.min_row, area.max_row + 1)
    }
    width = max((cell.column for row in sheet.iter_rows() for cell in row if cell.value is not None), default=1)
    for number, row in enumerate(sheet.iter_rows(max_col=width), 1):
        cells = [_as_text(merged.get((number, column), cell)) for column, cell in enumerate(row, 1)]
        yield number, cells if any(cells) else []


def read_workbook(path: str | os.PathLike, is_known: Known, guess: ColumnGuesser | None) -> Table:
    """The first visible sheet that begins with a known column's name, or else the first that is not empty."""
    import openpyxl  # slow to import, and seldom needed

    try:
        with open_file(path) as file, warnings.catch_warnings(action="ignore"):  # they are about styles
            workbook = openpyxl.load_workbook(io.BytesIO(content := file.read()), data_only=True, rich_text=True)
        shown = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
        tops = {sheet: top[1] for sheet in shown if (top := next(filled_rows(_cells(sheet)), None))}
    except (BadZipFile, KeyError, SyntaxError) as error:
        raise ValueError(f"{path} is not a whole Excel workbook ({error}). Save it again as .xlsx.") from None
    sheet = max(tops, key=lambda each: any(is_known(column_key(cell)) for cell in tops[each]), default=workbook.active)
    if others := [each.title for each in tops if each is not sheet]:
        logger.warning(
            "%s: the sheet %r is read, and not %s. Save each as a file to read it.", path, sheet.title, others
        )
    table = table_of_cells(str(path), partial(_cells, sheet), is_known, guess, "row", is_for_excel=True)
    if table.has_header and (as_written := table.as_written):  # without one, a header would push every row down
        table.as_written = lambda: as_written()._replace(worksheet=Worksheet(content, sheet, as_written))
    return table
