"""A sheet that a person is coding: its rows, what the model made of them, and the labels that they chose."""

from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..files.literals import written_list
from ..files.records import Table, column_key
from ..files.sheets import as_no_formula, write_sheet
from ..inference.sharding import Answered
from ..inference.suggesting import in_order_of_use
from ..inference.tables import Tabulator, rows_with_answers, with_predictions
from ..runtime.decisions import ACCEPT, NONE, REVIEW, Decider
from ..runtime.decoding import Prediction
from ..runtime.pipeline_classification import MULTIPLE
from ..tasks.labels import NONE_FITS
from ..tasks.text_classification import TextClassification

LABELLED = "labelled"
STATES = REVIEW, NONE, ACCEPT, LABELLED


def check_label_column(task: TextClassification, table: Table | None, text_columns: Container[str]) -> None:
    """The choices go into it, so it must hold nothing else."""
    column = None if table is None or task.columns_to_fill(table) else task.label_column(table)
    if table and column and (column in text_columns or task.holds_other_things(table, column)):
        raise ValueError(
            f"Your choices would go into the column {column!r}, which holds something else than this model's labels. "
            "Rename that column, and upload the sheet again."
        )


def _given_label(cell: Any) -> str:
    """The label that a row came with. Several are joined by `|`."""
    cell = written_list(cell)
    return "|".join(map(str, cell)) if isinstance(cell, list) else "" if cell is None else str(cell).strip()


class Row(NamedTuple):
    """`cells` are the sheet's own and then ours. A row without a text has no `texts`."""

    cells: list[Any]
    texts: tuple[str, ...] = ()
    prediction: Prediction = {}


class CodedSheet:
    """The rows with the columns that `predict_table` adds. Rows are numbered from 0."""

    def __init__(self, task: Tabulator, table: Table | None, answers: Sequence[Answered]) -> None:
        sheet = with_predictions(task, table, iter(answers))
        self.rows = [
            Row(cells, answer[0].texts, answer[1]) if answer and "".join(answer[0].texts).strip() else Row(cells)
            for (_, cells), (_, answer) in zip(
                sheet.rows, rows_with_answers(task, table, iter(answers))[1], strict=True
            )
        ]
        self.columns, self.own_columns, self._sheet = sheet.columns, sheet.own_columns, sheet

    def cells(self, number: int) -> list[Any]:
        return self.rows[number].cells

    def write(self, path: Path) -> None:
        write_sheet(self._sheet._replace(rows=enumerate(map(self.cells, range(len(self.rows))))), path)


class Coding(CodedSheet):
    """A classifier's sheet. Only what a person chose goes into the column of labels, never a prediction.

    Attributes:
        choices: For some rows, the labels that were chosen. An empty list says that none fits.
        queue: The rows to go through, the most useful first. A text that stands on several rows comes once.
    """

    def __init__(self, task: TextClassification, table: Table | None, answers: Sequence[Answered]) -> None:
        super().__init__(task, table, answers)
        self.is_multiple, self._none_fits = task.kind == MULTIPLE, task.settings.get("negative_label", NONE_FITS)
        self._known, self.choices = set(task.labels), dict[int, list[str]]()
        self._spelled = task.spelled
        self.can_accept = Decider(task.settings).cutoff <= 1
        self.label_at = self.own_columns
        if table and not task.columns_to_fill(table):
            # A header of two rows has other keys than names.
            keys = table.columns if len(table.columns) == self.own_columns else list(map(column_key, self.columns))
            self.label_at = keys.index(task.label_column(table) or "")
        self._given = [_given_label(row.cells[self.label_at]) for row in self.rows]
        self._copies: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for number, row in enumerate(self.rows):
            if row.texts and not self._given[number]:
                self._copies[row.texts].append(number)
        firsts = [numbers[0] for numbers in self._copies.values()]
        doubtful = [number for number in firsts if self.state(number) == REVIEW]
        order = in_order_of_use(
            task, [self.rows[each].prediction for each in doubtful], [len(self.copies(each)) for each in doubtful]
        )
        self.queue = [doubtful[each] for each in order] + [number for number in firsts if self.state(number) == NONE]

    def chosen(self, number: int) -> list[str] | None:
        """The person's choice, or else the labels that the row came with."""
        given = [each for each in map(self._spelled, map(str.strip, self._given[number].split("|"))) if each]
        return self.choices.get(number, [each for each in given if each in self._known] or None)

    def copies(self, number: int) -> list[int]:
        """The rows that a choice for this one holds for."""
        return [number] if self._given[number] else self._copies.get(self.rows[number].texts, [number])

    def state(self, number: int) -> str:
        if number in self.choices or self._given[number]:
            return LABELLED
        return self.rows[number].prediction["decision"] if self.rows[number].texts else NONE

    def counts(self) -> Counter[str]:
        return Counter(map(self.state, range(len(self.rows))))

    def choose(self, number: int, labels: Sequence[str] | None) -> None:
        """None takes a choice back."""
        if not 0 <= number < len(self.rows) or not self.rows[number].texts:
            raise ValueError(f"Row {number + 1} has no text to label.")
        if labels and (not self._known.issuperset(labels) or len(labels) > 1 and not self.is_multiple):
            raise ValueError(f"{', '.join(map(str, labels)):.200} is not one of the model's labels.")
        for each in self.copies(number):
            if labels is None:
                self.choices.pop(each, None)
            else:
                self.choices[each] = list(labels)

    def waiting(self) -> list[int]:
        return [number for number in self.queue if number not in self.choices]

    def cells(self, number: int) -> list[Any]:
        cells = list(self.rows[number].cells)
        if number in self.choices:
            label = "|".join(self.choices[number]) or self._none_fits
            # A delimited file's own columns are written back unchecked.
            is_unchecked = self._sheet.delimiter and self.label_at < self.own_columns
            cells[self.label_at] = as_no_formula(label) if is_unchecked else label
        return cells
