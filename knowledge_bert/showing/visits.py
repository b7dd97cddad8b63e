"""Keep a visitor's files no longer than the visit, and bound what visitors can ask of the server."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any

import gradio

MAX_UPLOAD_BYTES = 200 * 1024**2
MAX_WAITING = 32
# A program that calls the API never says that it has left. Every minute, the files of ten minutes ago go.
_SWEEP = 60, 600


class Visits:
    """Gradio names a file by its content, so two visitors may share one."""

    def __init__(self) -> None:
        self._files: dict[str | None, set[Path]] = defaultdict(set)
        self._lock = Lock()

    def keep(self, visit: str | None, file: str) -> None:
        with self._lock:
            self._files[visit].add(Path(file))

    def end(self, visit: str | None) -> None:
        with self._lock:
            for path in self._files.pop(visit, set()).difference(*self._files.values()):
                with suppress(OSError):
                    path.unlink()
                    path.parent.rmdir()


class GuardedBlocks(gradio.Blocks):
    """`launch` and `mount_gradio_app` both set two attributes, by default to a history of runs and to no bound."""

    def __init__(self, title: str) -> None:
        super().__init__(title=title, analytics_enabled=False, delete_cache=_SWEEP)
        self.max_file_size = MAX_UPLOAD_BYTES

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "run_history":
            value = False
        elif name == "max_file_size":
            value = value or MAX_UPLOAD_BYTES
        super().__setattr__(name, value)
