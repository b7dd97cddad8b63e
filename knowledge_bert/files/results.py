"""Write and load the files that the package itself makes."""

import json
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..runtime.storage_files import replacing
from ..runtime.storage_ownership import MANIFEST, STATE

RUN_REPORT = "run_report.json"
UNFINISHED = "unfinished_run.json"  # holds the run's settings until it ends


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="replace")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")


def write_lines(path: Path, rows: Iterable[object]) -> None:
    write_text(path, "".join(f"{json.dumps(row)}\n" for row in rows))


def load_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged ({error}). Restore it, or start again in another folder.") from error


def load_lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def refuse_if_taken(folder: Path, overwrite: bool) -> None:
    if folder.is_file():
        raise FileExistsError(f"{folder} is a file. Give a folder as --output_dir.")
    if overwrite or not folder.exists():
        return
    if any(path.name not in (STATE, MANIFEST) and path.exists() for path in folder.iterdir()):
        raise FileExistsError(
            f"{folder} already holds files. Choose another --output_dir, or add --overwrite_output_dir."
        )


def refuse_if_there(path: str | os.PathLike, overwrite: bool) -> None:
    if Path(path).is_dir() or (Path(path).exists() and not overwrite):
        mend = "Give a file's name." if Path(path).is_dir() else "Choose another name, or add --overwrite."
        raise FileExistsError(f"{path} already exists. {mend}")


def remove(paths: Iterable[Path]) -> None:
    for path in list(paths):
        if path.is_dir() and not path.is_symlink():
            (path / "trainer_state.json").unlink(missing_ok=True)  # so that a half-removed checkpoint is never resumed
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
