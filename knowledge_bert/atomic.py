"""The one way that a file is written. It is part of the runtime because a tokenizer saves its lexicon."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# torch, tokenizers and safetensors report a failed write in errors of their own.
_FAILED_WRITE = re.compile(r"\(os error \d+\)|inline_container|write failed|iostream")
_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


class DiskFullError(OSError):
    def __init__(self, path: str | os.PathLike, reason: str) -> None:
        super().__init__(f"Could not write {path} ({reason}). Make room on the disk, and repeat the command.")
        self.reason = reason


@contextmanager
def writing(path: str | os.PathLike) -> Iterator[None]:
    """Give a failed write one message."""
    try:
        yield
    except DiskFullError as error:  # of a file on its way to this place
        raise DiskFullError(path, error.reason) from error.__cause__
    except Exception as error:
        is_full = isinstance(error, OSError) and error.errno in _NO_ROOM
        if not is_full and (isinstance(error, OSError) or not _FAILED_WRITE.search(str(error))):
            raise
        reason = str(error).strip().partition("\n")[0]
        raise DiskFullError(path, reason) from error


@contextmanager
def replacing(path: str | os.PathLike) -> Iterator[Path]:
    """Yields a file to write, and then moves it to `path`, which is whole whenever the process is killed."""
    partial = Path(f"{path}.{os.getpid()}.partial")
    try:
        with writing(path):
            yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
