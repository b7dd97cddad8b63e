"""Open a user's graph file as a table. One without a header gets its columns from what they hold."""

import logging
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ...files.grid import cell_of
from ...files.records import PREVIEW_ROWS, ColumnGuesser, Known, Table, column_key, table_of_records
from ...files.tables import read_table
from ...files.text import read_lines, suffix_of
from ...options import GraphOptions
from .cells import DEPTH, are_codes, are_words
from .codes import code_parents
from .fragment import Fragment
from .headers import USUAL_NAMES, field_of, named_columns
from .shapes import fragment_of_table
from .shapes_of_facts import TRIPLE
from .shapes_of_levels import ARROW

logger = logging.getLogger(__name__)

_ID_AND_REST = re.compile(r"(\S+)(?:\s+[-:–]\s+|:?\t|:?\s+)(\S.*)")
_BULLET = re.compile(r"^(\s*)[-*+•]\s+")
_HEADING = re.compile(r"(#+)\s+(.*)")
_HEADING_LEVELS = 6


def _guess_columns(rows: list[list[str]]) -> list[str] | None:
    cells = [[row[at] for row in rows if at < len(row) and row[at]] for at in range(max(map(len, rows)))]
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    has_ids = len(cells) > 1 and len(set(cells[0])) == len(rows) and are_codes(cells[0]) and are_codes(cells[0][:1])
    # Relations repeat. A second column that never does is more likely the names of entities.
    repeats = len(cells) > 1 and len(set(cells[1])) < len(cells[1])
    if (
        has_ids
        and len(cells) == 3
        and all(map(DEPTH.fullmatch, cells[1]))
        and are_words(cells[2])
        and (not cells[1][0].isdigit() or code_parents(cells[0]))
    ):
        return ["id", "depth", "name"]
    if (
        has_ids
        and len(cells) > 2
        and repeats
        and any(not any(row[2:]) for row in rows)
        and all(map(are_words, cells[1:]))
    ):
        return ["id", *(f"level_{number}" for number in range(1, len(cells)))]
    if (
        len(cells) == 3
        and len(rows[0]) >= 3
        and (repeats or len(rows) < 3 and not (has_ids and cells[0][0].startswith("<")))
    ):
        return list(TRIPLE)
    if len(cells) == 2 and are_words(cells[0]) and all("://" in each for each in cells[1]):
        return ["name", "id"]
    is_not_a_tail = len(cells) == 2 or "://" in cells[0][0] or all(each.count(" ") > 2 for each in cells[-1])
    if has_ids and len(cells) <= 3 and are_words(cells[1]) and is_not_a_tail:
        return ["id", "name", "definition" if are_words(cells[-1]) else "notation"][: len(cells)]
    return None


def _table_of_lines(path: Path, encoding: str) -> Table | None:
    """A text file of paths, perhaps with an id before each; of codes with their names; or an indented outline."""
    is_markdown = suffix_of(path) == ".md"

    def lines() -> Iterator[tuple[str, str]]:
        for number, line in enumerate(map(str.rstrip, read_lines(path, encoding)), 1):
            if is_markdown:  # headings lie above all items
                heading = _HEADING.fullmatch(line)
                line = (
                    "\t" * (len(heading[1]) - 1) + heading[2]
                    if heading
                    else "\t" * _HEADING_LEVELS + line
                    if _BULLET.match(line)
                    else ""
                )
            if line and not line.startswith("#"):
                yield f"{path}, line {number}", _BULLET.sub(r"\1", line)

    first = [line for _, line in islice(lines(), PREVIEW_ROWS)] if is_markdown or suffix_of(path) == ".txt" else []
    has_header = bool(first) and column_key(first[0]) in " ".join(USUAL_NAMES.values()).split()
    if not (first := first[has_header:]):
        return None
    parted = [_ID_AND_REST.fullmatch(line.strip()) for line in first]
    heads = [each[1] for each in parted if each]
    is_marked = all(each and re.match(r"\S+\s+:\s", each[0]) for each in parted)
    has_ids = (
        all(parted)
        and len(set(heads)) == len(first)
        and (are_codes(heads) and any(map(str.isdigit, "".join(heads))) or is_marked)
    )
    has_ids &= not has_header or any(map(ARROW.search, first))  # a header of one cell means one column
    has_paths = (
        2 * sum(bool(ARROW.search(line)) for line in first) >= len(first) or is_marked and any(map(ARROW.search, first))
    )
    is_indented = any(line[0].isspace() for line in first)
    if any("\t" in line.strip() for line in first) or not (has_paths or has_ids or is_indented or is_markdown):
        return None

    def rows() -> Iterator[tuple[str, dict[str, str]]]:
        for place, line in islice(lines(), has_header, None):
            found = _ID_AND_REST.fullmatch(line.strip()) if has_ids else None
            own = {"id": found[1].rstrip(":")} if found else {}
            text = line[: len(line) - len(line.lstrip())] + found[2] if found else line
            yield place, own | {"path" if has_paths else "name": cell_of(text)}

    return table_of_records(str(path), rows())


def _begins_with_a_triple(table: Table, is_usual: Known) -> bool:
    """A relation may be called as a column is, as in "Ann, child, Bob" and "fever, is_a, sign"."""
    if len(names := table.columns) != 3 or not names[0] or (is_usual(names[0]) and is_usual(names[2])):
        return False
    if names[1] in (column_key(str(row.get(names[1]))) for row in table.preview()):
        return True
    return not (
        "name" in map(field_of, names)
        or field_of(names[0])
        or field_of(names[2])
        or is_usual(names[0])
        or is_usual(names[2])
    )


def read_graph_table(path: Path, options: GraphOptions) -> Fragment:
    named = {name for each in named_columns(options).values() for name in each}
    usual = {*" ".join(USUAL_NAMES.values()).split(), *named}

    def is_known(name: str) -> bool:
        return name in named or field_of(name) is not None

    def without_header(guess: ColumnGuesser) -> Table:
        return read_table(path, lambda name: False, guess, options.encoding)

    if suffix_of(path) == ".spo":  # never has a header
        return fragment_of_table(without_header(lambda rows: list(TRIPLE)), options)
    table = _table_of_lines(path, options.encoding)
    if table is None:
        if suffix_of(path) == ".md":
            raise ValueError(f"{path} has no headings and no list. Give an outline of those, or a table as .csv.")
        table = read_table(path, is_known, _guess_columns, options.encoding)
        # A name such as "Zip code" or "Category" may stand in the first row of data.
        begins_with_code = (
            table.has_header
            and not named
            and (table.columns[0].replace(".", "").isdigit() or "://" in "".join(table.columns))
        )
        if begins_with_code or table.has_header and _begins_with_a_triple(table, usual.__contains__):
            table = without_header(_guess_columns)
    if not table.has_header:
        logger.warning(
            "%s has no header that is known, so its columns are taken for: %s. If its first row is a header, name "
            "them: --graph_columns %s.",
            path,
            ", ".join(table.columns),
            " ".join(f"{each}=COLUMN" for each in table.columns if each in USUAL_NAMES),
        )
    return fragment_of_table(table, options)
