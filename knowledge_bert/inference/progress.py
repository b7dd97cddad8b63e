"""A progress bar, with its time left, for rows that are streamed."""

import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from tqdm.auto import tqdm

from ..files.records import Table

Item = TypeVar("Item")
_SECONDS_UNSHOWN = 2


def rows_again(table: Table | None) -> Iterable[object]:
    """Empty for a source that cannot be read twice."""
    return table.as_written().rows if table and table.as_written and not Path(table.name).is_fifo() else ()


def with_progress(items: Iterable[Item], doing: str, read_again: Callable[[], Iterable[object]]) -> Iterator[Item]:
    """Only a job that takes a while has its rows counted, as that reads them once more."""
    with tqdm(desc=doing, unit="row", delay=_SECONDS_UNSHOWN, smoothing=0) as bar:
        start, is_counted = time.monotonic(), False
        for each in items:
            if not is_counted and time.monotonic() - start > _SECONDS_UNSHOWN:
                bar.total, is_counted = sum(1 for _ in read_again()) or None, True
            bar.update()
            yield each
