"""A place that examples come from, read as a table."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from ..files.literals import parse_literal
from ..files.records import (
    PREVIEW_ROWS,
    ColumnGuesser,
    Known,
    Row,
    Table,
    among,
    column_key,
    numbered,
    table_of_plain_records,
)
from ..files.tables import Flattener, read_table
from ..files.text import read_lines, suffix_of
from ..runtime.decoding import Example
from .columns import is_added, prose_columns
from .label_studio import flattened

logger = logging.getLogger(__name__)

_ID_COLUMNS = ("id", "pubid", "pmid", "idx")


class Source(NamedTuple):
    """A file, or `rows` in memory. `settings` hold the encoding and the columns that the user named.

    Rows without an id are numbered from `first_number`, so that the files of one split share no number.
    Without it, ids stay as the rows have them. With `unlabelled_rows`, a classifier reads any labels that there
    are, and needs no column of them. The table that is read is added to `opened`.
    """

    name: str
    settings: Mapping[str, Any]
    rows: Sequence[Any] | None = None
    needs_labels: bool = True
    first_number: int | None = 0
    unlabelled_rows: bool = False
    opened: list[Table] | None = None

    @property
    def encoding(self) -> str:
        return self.settings.get("encoding", "utf-8")

    def named(self, flag: str) -> list[str]:
        """The columns that the user named with `--flag`."""
        given = self.settings.get(flag) or ()
        return [given] if isinstance(given, str) else list(given)

    def known_columns(self, usual: Iterable[str]) -> Known:
        named = [name for flag in self.settings if flag.endswith("_column") for name in self.named(flag)]
        is_named = among([*named, "id", "mentions", *usual])
        return lambda key: is_named(key) or is_added(key)

    def table(
        self,
        usual: Sequence[str],
        guess: ColumnGuesser | None = None,
        flatten: Flattener | None = None,
        keeps_blank_rows: bool = True,
    ) -> Table:
        """`usual` are the task's column names, the one for its first text first. The rest is as for `read_table`."""
        column, is_known = [*self.named("text_column"), usual[0]][0], self.known_columns(usual)

        def given() -> Iterator[tuple[str, Any]]:
            return numbered(self.name, ({column: row} if isinstance(row, str) else row for row in self.rows or ()))

        def lines() -> Iterator[tuple[str, Any]]:
            waiting = []  # the blank lines at the end of a file are no rows
            for number, line in enumerate(read_lines(self.name, self.encoding), 1):
                waiting.append((f"{self.name}, line {number}", {column: line.rstrip("\n")}))
                if line.strip():
                    yield from waiting
                    waiting.clear()

        if self.rows is not None:
            table = table_of_plain_records(self.name, given)
        elif self._is_plain_text(is_known, guess):
            table = table_of_plain_records(self.name, lines)
        else:
            table = read_table(self.name, is_known, guess, self.encoding, flatten)
            table.keeps_blank_rows = keeps_blank_rows and not self.needs_labels
        table = flattened(table, usual, self.needs_labels, self.named("text_column"), self.named("label_column"))
        if self.opened is not None:
            self.opened.append(table)
        return table

    def _is_plain_text(self, is_known: Known, guess: ColumnGuesser | None) -> bool:
        """A .txt file without labels is one text a line, unless it has a header, or tabs before labels."""
        if self.needs_labels or suffix_of(self.name) != ".txt":
            return False
        lines = list(islice(filter(str.strip, read_lines(self.name, self.encoding)), PREVIEW_ROWS))
        if not lines:
            return True
        cells = [column_key(cell.strip('" \n')) for cell in re.split("\t" if "\t" in lines[0] else "[,;|]", lines[0])]
        names = sum(map(is_known, cells))
        has_tabs = all("\t" in line for line in lines)
        # A line of prose may have such words between its commas, but those have spaces after them.
        is_prose = bool(re.search(r"[,;] ", lines[0])) and len({len(re.split("[,;|]", line)) for line in lines}) > 1
        if not is_prose and (
            names == len(cells) or names > 1 or names and (has_tabs or "text_column" in self.settings)
        ):
            return False
        return not (has_tabs and guess and guess([line.strip().split("\t") for line in lines]))

    def columns(self, table: Table, flag: str, usual: Iterable[str], required: bool) -> list[str]:
        """The columns that `--flag` names; or else the first of the usual ones, or for a text a lone one of prose."""
        named = self.named(flag)
        found = [table.take([name]) for name in named] or [table.take(usual)]
        prose = prose_columns(table) if found == [None] and flag == "text_column" and not named else []
        if len(prose) == 1:
            return [table.take(prose) or ""]
        if None in found and (required or (named and flag != "label_column")):
            missing = named[found.index(None)] if named else next(iter(usual))
            several = f" Several hold prose: {', '.join(prose)}." if prose else ""
            raise ValueError(
                f"{table.name} has no column {missing!r}. Its columns are: "
                f"{', '.join(name[:30] for name in table.columns)}.{several} Name the right one with --{flag}, or "
                "add a header."
            )
        return list(filter(None, found))

    def column(self, table: Table, flag: str, usual: Iterable[str], required: bool) -> str | None:
        found = self.columns(table, flag, usual, required)
        if len(found) > 1:
            raise ValueError(f"Only a classifier joins several columns. Give --{flag} one.")
        return found[0] if found else None

    def announce(self, table: Table, **columns: str | None) -> None:
        """Say which columns were taken for which flag, and which are not used."""
        mentions = [self.settings.get(f"{name}_column", name) for name in ("mentions", "pair_mentions")]
        table.used.update(map(column_key, [*_ID_COLUMNS, *mentions, *filter(is_added, table.columns)]))
        if not table.has_header:
            said = "%s has no header that is known, so its columns are taken for: %s. If its first row is one, name a "
            logger.warning(said + "column with --text_column.", table.name, ", ".join(table.columns))
        elif len(table.columns) > 1:
            taken = " ".join(f"--{flag} {column}" for flag, column in columns.items() if column)
            unused = f" These columns are not used: {', '.join(table.unused)}." if table.unused else ""
            level = logging.WARNING if unused and self.needs_labels else logging.INFO
            logger.log(level, "%s is read with %s.%s", table.name, taken, unused)

    def text(self, row: Row, column: str, place: str, has_offsets: bool = True) -> str:
        """A text with offsets keeps its spaces. One that is only to be predicted may be empty."""
        value = row.get(column)
        is_empty = value is None or not str(value).strip()
        if isinstance(value, list | dict) or (is_empty and (self.needs_labels or column not in row)):
            raise ValueError(f"{place} has no text in the column {column!r}. Fill it in, or remove the row.")
        return "" if value is None else getattr(value, "whole", str(value)) if has_offsets else str(value)

    def _id_columns(self, table: Table) -> list[str]:
        """The usual ones; or, to predict on, a first column such as ticket_id."""
        usual = [each for each in _ID_COLUMNS if each in table.columns]
        return usual or [each for each in table.columns[:1] if each.endswith("_id") and not self.needs_labels]

    def mention_columns(self, table: Table) -> list[str | None]:
        return [self.column(table, f"{name}_column", [name], required=False) for name in ("mentions", "pair_mentions")]

    def example(
        self, table: Table, place: str, row: Row, number: int, texts: tuple[str, ...], label: Any, group: str = ""
    ) -> Example:
        """The example of a row, with its id and its mentions."""
        id_columns = self._id_columns(table)
        given = (row[key] for key in id_columns if row.get(key) not in (None, ""))
        mentions = tuple(
            structured(row.get(column) or [], place, column) if column else None
            for column in self.mention_columns(table)
        )
        # Beside real ids, a bare number could be taken for one of them.
        made_up = "" if self.first_number is None else f"{'row-' * bool(id_columns)}{self.first_number + number}"
        row_id = next(given, made_up) if self.first_number is None else str(next(given, made_up))
        return Example(row_id, place, texts, label, group, mentions)


def structured(value: Any, place: str, column: str) -> Any:
    """A list or an object, which a cell holds as JSON or as pandas writes it."""
    try:
        return parse_literal(value) if isinstance(value, str) else value
    except ValueError as error:
        raise ValueError(
            f"{place}: the column {column!r} is not valid JSON ({error}). Write it as JSON, or rename the column."
        ) from None
