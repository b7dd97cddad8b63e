"""A table as rows of named cells, whether it comes from a file or from memory."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple

PREVIEW_ROWS = 200

Row = dict[str, Any]
# Names the columns of a file without a header, given its first rows; returns None if it cannot tell.
ColumnGuesser = Callable[[list[list[str]]], list[str] | None]
Known = Callable[[str], bool]  # whether a `column_key` is one by which a header is told from a title or from data


class Worksheet(NamedTuple):
    """Where a table was read from: a workbook's bytes, and openpyxl's sheet of it with the formulas' values."""

    workbook: bytes
    values: Any
    as_written: Callable[[], "Sheet"]


class Sheet(NamedTuple):
    """A table as it was written, to give back to its owner.

    Attributes:
        rows: Each one's place and its cells, blank rows too.
        titles: The rows above the header.
        delimiter: That of the file, if it has one.
        own_columns: Once columns have been added: how many it had.
        worksheet: For a workbook's table, while each row is still in its place.
    """

    columns: list[str]
    rows: Iterator[tuple[Any, list[Any]]]
    titles: Sequence[list[Any]] = ()
    delimiter: str | None = None
    is_for_excel: bool = False
    own_columns: int = 0
    worksheet: Worksheet | None = None


@dataclass
class Table:
    """`rows` are (place, row), where place is for messages: "terms.csv, line 7". Column names are `column_key`s."""

    name: str
    columns: list[str]
    rows: Iterator[tuple[str, Row]]
    has_header: bool = True
    as_written: Callable[[], Sheet] | None = None  # reads it again
    keeps_blank_rows: bool = False
    used: set[str] = field(default_factory=set)
    missed: set[str] = field(default_factory=set)  # the names that were looked for in vain

    def find(self, names: Iterable[str]) -> str | None:
        keys = list(map(column_key, names))
        if (found := next((key for key in keys if key in self.columns), None)) is None:
            self.missed.update(keys)
        return found

    def take(self, names: Iterable[str]) -> str | None:
        """`find`, for a column that will be read."""
        if found := self.find(names):
            self.used.add(found)
        return found

    @property
    def unused(self) -> list[str]:
        """Without pandas' index, which has no name."""
        return [
            each[:30] for each in self.columns if each not in self.used and not re.match("$|unnamed:|__?index", each)
        ]

    def preview(self, count: int = PREVIEW_ROWS) -> list[Row]:
        """The first rows, which are still to come in `rows`."""
        first = list(islice(self.rows, count))
        self.rows = chain(first, self.rows)
        return [row for _, row in first]


def among(names: Iterable[str]) -> Known:
    return set(map(column_key, names)).__contains__


@lru_cache(maxsize=1024)  # readers ask for each row
def column_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def numbered(name: str, records: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    return ((f"{name}, row {number}", record) for number, record in enumerate(records, 1))


def table_of_records(name: str, records: Iterator[tuple[str, Any]]) -> Table:
    """The first rows say which columns there are."""
    keys: dict[str, str] = {}

    def rows(source: Iterable[tuple[str, Any]], are_late: bool) -> Iterator[tuple[str, Row]]:
        for place, record in source:
            if not isinstance(record, dict):
                raise ValueError(f'{place} is not an object. Write each row as {{"column": value, ...}}.')
            for key in [key for key in record if key not in keys]:
                if are_late and column_key(str(key)) in table.missed:
                    raise ValueError(
                        f"{place} is the first to have {key!r}, too late to be a column. Give it to the first row too."
                    )
                keys[key] = column_key(str(key))
                if are_late and keys[key] not in table.columns:  # a longer preview has reached it
                    table.columns.append(keys[key])
            yield place, {keys[key]: value for key, value in record.items()}

    preview = list(rows(islice(records, PREVIEW_ROWS), are_late=False))
    if not preview:
        raise ValueError(f"{name} has no rows. Give data with at least one row.")
    table = Table(name, list(dict.fromkeys(keys.values())), chain(preview, rows(records, are_late=True)))
    return table


def table_of_plain_records(name: str, read: Callable[[], Iterator[tuple[str, Any]]]) -> Table:
    """One that can be given back as it was written."""

    def as_written() -> Sheet:
        columns = list(dict.fromkeys(key for _, record in read() if isinstance(record, dict) for key in record))
        return Sheet(columns, ((place, list(map(record.get, columns))) for place, record in read()))

    table = table_of_records(name, read())
    table.as_written = as_written
    return table


def plain_records(data: Any, name: str) -> tuple[Any, ...]:
    """The rows of a DataFrame, a `datasets.Dataset` or a list, as a JSON file would give them."""
    if hasattr(data, "iterrows"):
        if repeated := [column for column, count in Counter(data.columns).items() if count > 1]:
            raise ValueError(f"{name} has two columns named {repeated[0]!r}. Rename or remove one.")
        has_named_index = all(name and name not in data.columns for name in data.index.names)
        data = (data.reset_index() if has_named_index else data).to_dict("records")
    elif isinstance(getattr(data, "features", None), Mapping):  # one column of a Dataset has a single feature
        data = _with_class_names(data)
    elif isinstance(data, Mapping):
        raise ValueError(
            f"{name} is a dictionary of {list(data)[:5]}. Give one split, or a list with a dictionary a row."
        )
    elif isinstance(data, str | bytes) or not isinstance(data, Iterable):
        raise ValueError(
            f"{name} takes a DataFrame, a Dataset or a list of dictionaries. Name a file with its _file argument."
        )
    return tuple(map(_plain, data))


def _plain(value: Any) -> Any:
    if hasattr(value, "_asdict") and hasattr(value, "Index"):  # a row of DataFrame.itertuples()
        value = {key: each for key, each in value._asdict().items() if key != "Index"}
    if hasattr(value, "tolist"):  # numpy's and torch's arrays and numbers
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | set):
        return list(map(_plain, sorted(value) if isinstance(value, set) else value))
    # These are pandas' ways to write an empty cell.
    return None if not isinstance(value, str) and str(value) in ("nan", "<NA>", "NaT") else value


def _with_class_names(dataset: Any) -> Iterator[Row]:
    features = {name: getattr(feature, "feature", feature) for name, feature in dataset.features.items()}
    classes = {name: feature.names for name, feature in features.items() if hasattr(feature, "int2str")}
    for row in map(_plain, dataset):
        for column, names in classes.items():
            value = row[column]
            if isinstance(value, list):
                row[column] = [names[each] for each in value]
            else:
                row[column] = None if value is None or value < 0 else names[value]
        yield row
