"""The one way that a file is written. It is part of the runtime because a tokenizer saves its lexicon."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError

# torch, tokenizers and safetensors report a failed write as these very types.
_FAILED_WRITE = RuntimeError, Exception, SafetensorError
_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


class WriteError(OSError):
    def __init__(self, path: str | os.PathLike, reason: str) -> None:
        super().__init__(
            f"Could not write {path} ({reason}). Make room on the disk if it is full, and repeat the command."
        )
        self.reason = reason


@contextmanager
def writing(path: str | os.PathLike) -> Iterator[None]:
    """Give a failed write one message."""
    try:
        yield
    except WriteError as error:  # of a file on its way to this place
        raise WriteError(path, error.reason) from error.__cause__
    except Exception as error:
        if type(error) not in _FAILED_WRITE and getattr(error, "errno", None) not in _NO_ROOM:
            raise
        reason = str(error).strip().partition("\n")[0]
        raise WriteError(path, reason) from error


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
