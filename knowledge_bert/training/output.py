"""A run's output folder: whose results it holds, and where an interrupted run picks up."""

import hashlib
import json
import os
import re
import shutil
import zipfile
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..knowledge.tables import check_exists
from ..provenance import PACK_FILE
from .arguments import PATH_FLAGS, Arguments

UNFINISHED = "unfinished_run.json"
_CHECKPOINT = re.compile(r"checkpoint-(\d+)")
_RESUMED_FROM = re.compile(r"checkpoint-\d+|fold-\d+|epochs|pack")
_RESULTS = re.compile(r"adapter|(eval|test|train|fold)_(results|predictions)\.jsonl?|run_report\.json")
_WEIGHTS = re.compile(r"model.*\.safetensors.*|lexicon\.safetensors")
# These change how a run is shown, stored or hosted, and not what it computes.
_INCIDENTAL = re.compile(
    r"output_dir|overwrite_output_dir|resume_from_checkpoint|local_rank|run_name|disable_tqdm|report_to|push_to_hub"
    r"|allow_restricted|show_predictions|ablation_dir|definition_cache|(hub|log|logging|save)_.*"
    r"|dataloader_(?!drop_last).*"
)


def write_json(path: Path, content: Any) -> None:
    """The file is whole or absent, whenever the process is killed."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    partial.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
    partial.replace(path)


def write_lines(path: Path, rows: Iterable[Any]) -> None:
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")


def load_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def load_lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def _identify(value: Any) -> Any:
    """A file stands for its content, so that a changed file is a changed setting and a moved one is not."""
    if isinstance(value, list):
        return [_identify(each) for each in value]
    if not isinstance(value, str) or not os.path.exists(value):
        return value
    path = Path(value)
    files = (
        [path] if path.is_file() else [path / PACK_FILE] if (path / PACK_FILE).exists() else sorted(path.glob("*.*"))
    )
    hasher = hashlib.sha256()
    for each in filter(Path.is_file, files):
        with each.open("rb") as file:
            hasher.update(hashlib.file_digest(file, "sha256").digest())
    return f"content {hasher.hexdigest()[:16]}"


def settings_of(arguments: Arguments) -> dict[str, Any]:
    """All that decides a run's results."""
    own = {**asdict(arguments.model), **asdict(arguments.data), **asdict(arguments.pack)}
    settings = {
        **arguments.training.to_dict(),
        **{key: _identify(value) if key in PATH_FLAGS else value for key, value in own.items()},
    }
    return json.loads(
        json.dumps({key: value for key, value in settings.items() if not _INCIDENTAL.fullmatch(key)}, default=str)
    )


def differences(stored: dict[str, Any], current: dict[str, Any]) -> str:
    changed = [key for key in current if key in stored and stored[key] != current[key]]
    return "; ".join(f"--{key} was {stored[key]} and is now {current[key]}" for key in changed[:5])


def refuse_if_taken(folder: Path, overwrite: bool, is_ours: Any = lambda path: False) -> None:
    if folder.is_file():
        raise FileExistsError(f"{folder} is a file. Give a folder as --output_dir.")
    if not overwrite and folder.exists() and not all(map(is_ours, folder.iterdir())):
        raise FileExistsError(
            f"{folder} already holds files. Choose another --output_dir, or add --overwrite_output_dir."
        )


def check_folder(folder: Path, settings: dict[str, Any], arguments: Arguments) -> bool:
    """Refuse a folder that holds anything but this same run, unfinished. Returns whether to clear it first."""
    flags = arguments.model
    if arguments.training.resume_from_checkpoint:
        point = resume_point(folder, arguments)
        if point and Path(point).resolve().parent == folder.resolve():
            return False
    is_unfinished = (folder / UNFINISHED).exists()
    if is_unfinished and not (changed := differences(load_json(folder / UNFINISHED), settings)):
        return False
    if not flags.overwrite_output_dir:
        if not is_unfinished:
            refuse_if_taken(folder, False, lambda path: path.suffix == ".partial")
            return False
        # A run that failed before it saved anything has nothing to lose.
        if checkpoints(folder) or any(folder.glob("**/*_results.json")) or any(folder.glob("*/checkpoint-*")):
            raise FileExistsError(
                f"{folder} holds an unfinished run with other settings ({changed}). Repeat its command to resume it, "
                "choose another --output_dir, or add --overwrite_output_dir."
            )
    for name in flags.model_name_or_path or "", *flags.knowledge:
        if os.path.isdir(name) and Path(name).resolve().is_relative_to(folder.resolve()):
            raise ValueError(f"{folder} holds {name}, which overwriting would delete. Choose another --output_dir.")
    return True


def begin_run(folder: Path, settings: dict[str, Any], afresh: bool) -> None:
    """Mark the folder as this run's. An earlier model and its results stay until the new run is sure to start."""
    folder.mkdir(parents=True, exist_ok=True)
    if afresh:
        remove(path for path in folder.iterdir() if _RESUMED_FROM.fullmatch(path.name))
    write_json(folder / UNFINISHED, settings)


def clear_results(folder: Path, weights: bool = True) -> None:
    """Remove what a run wrote about a model that is being replaced, and nothing of the user's."""
    if (folder / "run_report.json").exists():
        (folder / "README.md").unlink(missing_ok=True)
    remove(
        each for each in folder.iterdir() if _RESULTS.fullmatch(each.name) or weights and _WEIGHTS.fullmatch(each.name)
    )


def remove(paths: Iterable[Path]) -> None:
    for path in list(paths):
        if path.is_dir():
            (path / "trainer_state.json").unlink(missing_ok=True)  # so that a half-removed checkpoint is never resumed
            shutil.rmtree(path)
        else:
            path.unlink()


def checkpoints(folder: Path) -> list[Path]:
    """The newest first."""
    found = [(int(match[1]), path) for path in folder.iterdir() if (match := _CHECKPOINT.fullmatch(path.name))]
    return [path for _, path in sorted(found, reverse=True)]


def resume_point(folder: Path, arguments: Arguments) -> str | None:
    named = arguments.training.resume_from_checkpoint
    if named and named.lower() not in ("true", "last"):
        check_exists(Path(named, "trainer_state.json"))
        return named
    return _last_whole_checkpoint(folder, arguments.training.world_size) if folder.is_dir() else None


def _last_whole_checkpoint(folder: Path, ranks: int) -> str | None:
    """The Trainer writes its state after the weights and the optimizer, and each rank writes its own random state."""
    for path in checkpoints(folder):
        try:
            load_json(path / "trainer_state.json")
        except (OSError, ValueError):
            continue
        if sum(map(zipfile.is_zipfile, path.glob("rng_state*.pth"))) >= ranks:
            return str(path)
    return None
