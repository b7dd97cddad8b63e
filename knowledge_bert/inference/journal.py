"""Keep a long job's predictions on disk as they are made, so that the same job goes on where it stopped."""

import glob
import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO

from ..runtime.decoding import Example, Prediction

logger = logging.getLogger(__name__)


def key_of(job: str, examples: Sequence[Example]) -> bytes:
    """A row's place names its file, which another machine may have under another path."""
    described = [job, *((each.id, each.texts, each.mentions, each.spans) for each in examples)]
    return sha256(json.dumps(described, default=str).encode()).hexdigest().encode()


class Journal:
    """A line for each block of examples: its key, and its predictions. It is read from the top, and then added to."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def read(self, key: bytes) -> list[Prediction] | None:
        """The next block's, if it has this key and is whole. Otherwise the rest is of no use, and is dropped."""
        start = self._file.tell()
        if (line := self._file.readline()).startswith(key) and line.endswith(b"\n"):
            if not start:
                logger.info("Going on from the predictions that an unfinished job left.")
            return json.loads(line.removeprefix(key))
        self._file.truncate(self._file.seek(start))
        return None

    def add(self, key: bytes, predictions: list[Prediction]) -> None:
        self._file.write(key + json.dumps(predictions).encode() + b"\n")
        self._file.flush()


@contextmanager
def journal_for(output: Path) -> Iterator[Journal]:
    """It lies beside the output until that is written."""
    path = output.with_name(f".{output.name}.knowledge_bert")
    output.parent.mkdir(parents=True, exist_ok=True)
    if path.exists():  # a killed job also leaves the part of the output that it wrote
        for partial in output.parent.glob(f"{glob.escape(output.name)}.[0-9]*.partial"):
            partial.unlink()
    try:
        with path.open("a+b") as file:
            file.seek(0)
            yield Journal(file)
        path.unlink()
    finally:
        if path.exists() and not path.stat().st_size:
            path.unlink()
