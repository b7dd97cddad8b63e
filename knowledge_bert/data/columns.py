"""Find a table's text where no column has a usual name, and know the columns that predictions add."""

import re

from ..files.records import Row, Table, column_key

# Headers are told from data by these too.
PROSE_NAMES = "description title name message comment comments body subject item note notes summary request".split()
_ADDED = re.compile(r"(predicted_\w+|(second|third)_(label|name|score)|confidence|decision|likely_parent)(_\d+)?")
_PROSE = re.compile(r"[^\W\d_]\S*\s+\S*[^\W\d_]|[\u0e00-\u0e7f\u3040-\u9fff]{4}")  # some scripts have no spaces
_WORD = re.compile(r"[^\W\d_]{3}")


def is_added(column: str) -> bool:
    return bool(_ADDED.fullmatch(column))


def begins_with_data(header: list[str], rows: list[Row]) -> bool:
    """Whether the header has a sentence, or a number like those below it."""

    def shape(cell: object) -> str:
        return re.sub(r"\d+", "0", column_key(str(cell)))

    return not set(header) & set(PROSE_NAMES) and any(
        name.count("_") > 3
        or name.endswith((".", "!"))
        and "_" in name[:-4]
        or shape(name) != name
        and any(shape(row.get(name)) == shape(name) for row in rows)
        for name in header
    )


def prose_columns(table: Table) -> list[str]:
    """The unused columns in which most cells have several words; or, if there are none, a word."""
    rows, names = table.preview(), [each for each in table.columns if each not in table.used and not is_added(each)]
    if begins_with_data(table.columns, rows):
        return []
    cells = {name: [row[name] for row in rows if row.get(name) not in (None, "")] for name in names}
    for pattern in _PROSE, _WORD:
        matches = {
            name: [isinstance(each, str) and bool(pattern.search(each)) for each in cells[name]] for name in names
        }
        if found := [name for name, are in matches.items() if 2 * sum(are) > len(are)]:
            return found
    return [name for name in names if name in PROSE_NAMES]
