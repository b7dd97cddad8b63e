"""One example of any task, and the places that examples come from."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..knowledge.tables import Row, Table, column_key, numbered, read_lines, suffix_of, table_of_records


@dataclass
class Example:
    """`label` is None where there is none. `group` is shared by examples that are not independent of each other."""

    id: str
    place: str
    text: str
    text_pair: str | None = None
    label: Any = None
    group: str = ""
    mentions: list[Any] | None = None
    pair_mentions: list[Any] | None = None

    def __post_init__(self) -> None:
        self.group = self.group or self.place

    @property
    def texts(self) -> list[str]:
        return [self.text] if self.text_pair is None else [self.text, self.text_pair]


class Source(NamedTuple):
    """A file, or a split of a Hub data set, and the columns that the user named."""

    name: str
    settings: dict[str, Any]
    dataset: Any = None
    needs_labels: bool = True

    @property
    def encoding(self) -> str:
        return self.settings.get("encoding", "utf-8")

    def known_columns(self, *usual: Iterable[str]) -> list[str]:
        named = [value for key, value in self.settings.items() if key.endswith("_column")]
        return [*named, "id", "mentions", *(name for names in usual for name in names)]

    def plain_lines(self, known: Iterable[str]) -> Table | None:
        """A .txt file to predict on is one text a line, commas and all, unless it has tabs or a header."""
        if self.needs_labels or suffix_of(self.name) != ".txt" or "text_column" in self.settings:
            return None
        numbered_lines = enumerate(map(str.strip, read_lines(self.name, self.encoding)), 1)
        rows = [(f"{self.name}, line {number}", {"text": line}) for number, line in numbered_lines if line]
        header = {column_key(cell.strip('" ')) for _, row in rows[:1] for cell in re.split("[,;|]", row["text"])}
        if header & set(map(column_key, known)) or any("\t" in row["text"] for _, row in rows):
            return None
        return table_of_records(self.name, iter(rows))

    def dataset_table(self) -> Table:
        """The split's rows, with class numbers turned back into names."""
        features = {name: getattr(feature, "feature", feature) for name, feature in self.dataset.features.items()}
        classes = {name: feature.names for name, feature in features.items() if hasattr(feature, "int2str")}

        def named(row: Row) -> Row:
            for column, names in classes.items():
                value = row[column]
                if isinstance(value, list):
                    row[column] = [names[each] for each in value]
                else:
                    row[column] = None if value is None or value < 0 else names[value]
            return row

        return table_of_records(self.name, numbered(self.name, map(named, self.dataset)))

    def column(self, table: Table, flag: str, usual: Iterable[str], required: bool) -> str | None:
        """The column that `--flag` names, or else the first of the usual ones."""
        named = self.settings.get(flag)
        found = table.find([named] if named else usual)
        if found is None and (required or (named and flag != "label_column")):
            raise ValueError(
                f"{table.name} has no column {(named or next(iter(usual)))!r}. Its columns are: "
                f"{', '.join(name[:30] for name in table.columns)}. Name the right one with --{flag}, or add a header."
            )
        return found

    def example(self, table: Table, place: str, row: Row, number: int, *content: Any) -> Example:
        """An example of `content` (text, text pair, label, group), with the row's id and mentions."""
        identifier = next(
            (row[key] for key in ("id", "pubid", "pmid", "idx") if row.get(key) not in (None, "")), number
        )
        example = Example(str(identifier), place, *content)
        for field in "mentions", "pair_mentions":
            if column := self.column(table, f"{field}_column", [column_key(field)], required=False):
                setattr(example, field, structured(row.get(column) or [], place, column))
        return example


def structured(value: Any, place: str, column: str) -> Any:
    """A list or an object, which a CSV or TSV file holds as JSON."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value)
    except json.JSONDecodeError as error:
        raise ValueError(f"{place}: the column {column!r} is not valid JSON ({error.msg}). Write it as JSON.") from None


def text_in(row: Row, column: str | None, place: str) -> str:
    value = row.get(column or "")
    if value is None or isinstance(value, list | dict) or not str(value).strip():
        raise ValueError(f"{place} has no text in the column {column!r}. Fill it in, or remove the row.")
    return str(value)
