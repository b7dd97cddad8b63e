"""The one way that a file is written. It is part of the runtime because a tokenizer saves its lexicon."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARTIAL_SUFFIX = ".partial"


@contextmanager
def replacing(path: str | os.PathLike) -> Iterator[Path]:
    """Yields a file to write, and then moves it to `path`, which is whole whenever the process is killed."""
    partial = Path(f"{path}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
