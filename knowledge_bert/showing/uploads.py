"""One visitor's sheet, from its upload to its last choice."""

import hashlib
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Any, cast

from ..data.columns import begins_with_data, is_added, prose_columns
from ..data.sources import Source
from ..data.texts import USUAL_COLUMNS, guess_columns
from ..files.records import Table
from ..files.text import suffix_of
from ..inference.sharding import Answered
from ..tasks.text_classification import TextClassification
from .coding import CodedSheet, Coding, check_label_column
from .viewer import Viewer

MAX_ROWS = 100_000
_SECONDS_A_STEP = 1
_COLUMN_FLAGS = {
    ("text",): {"text_column": "text"},
    ("text", "text_pair"): {"text_column": "text", "text_pair_column": "second text"},
    ("question", "context"): {"text_column": "question", "text_pair_column": "context"},
}


class Upload:
    """It waits for its text column, is then read a step at a time, and ends as a `sheet`.

    Attributes:
        digest: Of the file's content and its text column, by which the browser knows its earlier choices.
        flags: Those that a column must be chosen for, with what it holds. Relations find theirs by the usual names.
        columns: Each one's key, its name as written, and a cell of it.
    """

    def __init__(self, viewer: Viewer, file: Path) -> None:
        self._viewer, self._folder, self.lock = viewer, tempfile.TemporaryDirectory(), Lock()
        self.path = Path(shutil.copyfile(file, Path(self._folder.name, file.name)))
        file.unlink()  # Gradio would serve it
        with suppress(OSError):
            file.parent.rmdir()
        self.digest = ""
        is_squad = "question" in viewer.columns and suffix_of(file) == ".json"  # which has no columns
        self.flags, self.warnings = {} if is_squad else _COLUMN_FLAGS.get(viewer.columns, {}), list[str]()
        self.columns: list[tuple[str, str, str]] = []
        self.likely: list[str] = []
        self.total: int | None = None
        self.answers: list[Answered] = []
        self.sheet: CodedSheet | None = None
        self._reading: tuple[Any, Table | None, Iterator[Answered]] | None = None

    def look(self) -> None:
        """Find the columns, and how many rows there are."""
        if not self.flags:
            self.start({})
            return
        source = Source(str(self.path), {}, needs_labels=False)
        table = source.table(USUAL_COLUMNS)
        self._count(table)
        rows, names = table.preview(), table.as_written().columns if table.as_written else []
        names = names if len(names) == len(table.columns) else table.columns
        self.columns = [
            (key, str(name or key), next((str(row[key]) for row in rows if row.get(key)), ""))
            for key, name in zip(table.columns, names, strict=True)
            if key and not (is_added(key) and any(each.startswith("predicted_") for each in table.columns))
        ]
        self.likely = [*filter(table.columns.__contains__, self._viewer.columns), *prose_columns(table)]
        guessed = source.table(USUAL_COLUMNS, lambda rows: guess_columns(rows, needs_labels=False))
        if not guessed.has_header and "text" in self._viewer.columns:
            self.columns.append(("", "The first row is a text too, and no header", ""))
            self.likely = self.likely or [""]
        elif begins_with_data(table.columns, rows):
            self.warnings.append(
                "The first row is taken for the header. If it is a row to code, add a header above it."
            )

    def _count(self, table: Table | None) -> None:
        if table and table.as_written:
            self.total = sum(1 for _ in islice(table.as_written().rows, MAX_ROWS + 1))
        if max(self.total or 0, len(self.answers)) > MAX_ROWS:
            raise ValueError(f"{self.path} has over {MAX_ROWS:,} rows, which is this page's limit. Split it.")

    @property
    def is_reading(self) -> bool:
        return self._reading is not None

    def start(self, columns: Mapping[str, str]) -> None:
        chosen = {flag: str(columns[flag]) for flag in self.flags if columns.get(flag)}
        self.answers, self.sheet = [], None
        with self._viewer.turn:
            reading = self._viewer.answers(str(self.path), chosen)
        self._count(reading[1])
        if self._viewer.labels:
            check_label_column(cast(TextClassification, reading[0]), reading[1], chosen.values())
        with self.path.open("rb") as content:
            self.digest = f"{hashlib.file_digest(content, 'sha256').hexdigest()} {' '.join(chosen.values())}"
        self._reading, self._started = reading, time.monotonic()

    def step(self) -> None:
        """Others get their turn with the model between two steps. After an error, another column may be chosen."""
        if (reading := self._reading) is None:
            return
        (task, table, answers), self._reading = reading, None
        with self._viewer.turn:
            end = time.monotonic() + _SECONDS_A_STEP
            for answer in answers:
                self.answers.append(answer)
                if time.monotonic() > end:
                    self._count(None)
                    self._reading = reading
                    return
        self.sheet = (Coding if self._viewer.labels else CodedSheet)(task, table, self.answers)

    @property
    def seconds_left(self) -> float | None:
        done = len(self.answers)
        return (time.monotonic() - self._started) * (self.total - done) / done if self.total and done else None

    def restore(self, choices: Mapping[str, list[str]]) -> None:
        """Those that the browser kept. Some may be for labels that this model lacks."""
        for number, labels in choices.items():
            with suppress(ValueError):
                if isinstance(self.sheet, Coding):
                    self.sheet.choose(int(number), labels)

    def download(self, suffix: str) -> tuple[str, bytes]:
        assert self.sheet is not None
        with tempfile.TemporaryDirectory() as scratch:
            self.sheet.write(path := Path(scratch, f"{self.path.stem.removesuffix('-coded')}-coded{suffix}"))
            return path.name, path.read_bytes()

    def close(self) -> None:
        self._folder.cleanup()
