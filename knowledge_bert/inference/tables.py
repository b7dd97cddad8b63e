"""The user's table with the predictions beside it: every row in its place, and every column as it was."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from ..files.records import Sheet, Table, column_key
from ..files.sheets import distinct_names, value_of
from ..runtime.decoding import Example, Prediction
from .sharding import Answered

if TYPE_CHECKING:
    import pandas as pd


class Tabulator(Protocol):
    """The part of a `Task` that says which columns a table gains."""

    cells_of_a_blank_row: ClassVar[dict[str, Any]]

    @property
    def columns(self) -> tuple[str, ...]: ...
    def columns_to_fill(self, table: Table | None) -> list[str]: ...
    def table_columns(self, per_mention: bool) -> list[str]: ...
    def table_cells(self, example: Example, prediction: Prediction, per_mention: bool) -> list[dict[str, Any]]: ...


def _unused_names(names: Sequence[str], taken: Iterable[str]) -> list[str]:
    """All get the same number if any is taken, so that one prediction's columns are seen to belong together."""
    keys = {column_key(str(each)) for each in taken}
    endings = chain([""], (f"_{number}" for number in count(2)))
    ending = next(each for each in endings if keys.isdisjoint(name + each for name in names))
    return [name + ending for name in names]


def rows_with_answers(
    task: Tabulator, table: Table | None, answers: Iterator[Answered]
) -> tuple[Sheet, Iterator[tuple[list[Any], Answered | None]]]:
    """A file that is no plain table, such as PubTator's, comes back as its ids and texts."""
    if table is None or table.as_written is None:
        rows = (([each.id, *each.texts], (each, prediction)) for each, prediction in answers)
        first = next(rows)
        return Sheet(["id", *task.columns[: len(first[0]) - 1]], iter(())), chain([first], rows)
    sheet = table.as_written()

    def merged() -> Iterator[tuple[list[Any], Answered | None]]:
        waiting = next(answers, None)
        for place, cells in sheet.rows:
            is_answered = waiting is not None and waiting[0].place == place
            yield cells, waiting if is_answered else None
            waiting = next(answers, None) if is_answered else waiting
        assert waiting is None, "Every example comes from a row."

    return sheet, merged()


def with_predictions(
    task: Tabulator,
    table: Table | None,
    answers: Iterator[Answered],
    per_mention: bool = False,
    only_answered: bool = False,
) -> Sheet:
    """Each row's place is the number of the table's row, from 0. Without a column for labels, it gains an empty one."""
    sheet, rows = rows_with_answers(task, table, answers)
    to_fill = task.columns_to_fill(table)
    names = task.table_columns(per_mention)

    def joined() -> Iterator[tuple[Any, list[Any]]]:
        for number, (cells, answer) in enumerate(rows):
            if only_answered and not answer:
                continue
            for added in (task.table_cells(*answer, per_mention) if answer else []) or [task.cells_of_a_blank_row]:
                yield number, [*cells, *(None for _ in to_fill), *map(added.get, names)]

    columns = [*sheet.columns, *to_fill, *_unused_names(names, sheet.columns)]
    worksheet = None if per_mention or only_answered else sheet.worksheet
    return sheet._replace(columns=columns, rows=joined(), own_columns=len(sheet.columns), worksheet=worksheet)


def as_frame(sheet: Sheet, data: Any) -> "pd.DataFrame":
    """Where the `data` was a DataFrame, its own columns and its index are kept as they are."""
    import pandas as pd  # slow to import

    rows = list(sheet.rows)
    numbers, first = [number for number, _ in rows], sheet.own_columns if isinstance(data, pd.DataFrame) else 0
    cells = [list(map(value_of, row[first:])) for _, row in rows]
    frame = pd.DataFrame(cells, numbers, distinct_names(sheet.columns)[first:])
    if not isinstance(data, pd.DataFrame):
        return frame
    return data.iloc[numbers].assign(**{name: column.to_numpy() for name, column in frame.items()})
