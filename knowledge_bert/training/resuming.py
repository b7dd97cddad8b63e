"""The checkpoints from which an interrupted run picks up."""

import logging
import re
import zipfile
from pathlib import Path
from time import monotonic
from typing import Any

from accelerate.utils import gather_object
from safetensors import SafetensorError, safe_open
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from ..files.results import RUN_REPORT, UNFINISHED, load_json
from ..files.text import check_exists
from .settings import Settings, differences

logger = logging.getLogger(__name__)

_CHECKPOINT = re.compile(r"checkpoint-(\d+)")
_SECONDS_BETWEEN_SAVES = 600


class SaveByTheClock(TrainerCallback):
    """On a CPU, the 500 steps between the Trainer's own checkpoints can take hours."""

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._last_saved = monotonic()

    on_save = on_train_begin

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        control.should_save |= monotonic() - self._last_saved >= _SECONDS_BETWEEN_SAVES


def checkpoints(folder: Path) -> list[Path]:
    """The newest first."""
    found = [(int(match[1]), path) for path in folder.iterdir() if (match := _CHECKPOINT.fullmatch(path.name))]
    return [path for _, path in sorted(found, reverse=True)]


def resume_point(folder: Path, training: TrainingArguments, begins: bool = False) -> str | None:
    """The named checkpoint, or else the newest that is whole for every rank: each machine may have its own folder.

    If training `begins` now, it says why it passes over newer ones.
    """
    named = training.resume_from_checkpoint
    if named and named.lower() not in ("true", "last"):
        check_exists(Path(named, "trainer_state.json"))
        if flaw := _flaw(Path(named), training, needs_all=False):
            raise ValueError(f"{flaw}. Resume from an earlier checkpoint, or leave --resume_from_checkpoint out.")
        return named
    flaws = {path.name: _flaw(path, training) for path in (checkpoints(folder) if folder.is_dir() else ())}
    whole = gather_object([{name for name, flaw in flaws.items() if not flaw}])
    for name, flaw in flaws.items():
        if all(name in each for each in whole):
            return str(folder / name)
        if begins:
            logger.warning("%s, so the run does not resume from %s.", flaw or "Another process lacks a file", name)
            for path in (folder / name).iterdir() if training.should_save else ():
                if not _is_whole(path):  # the run will write it again, and replaces no file that has changed
                    path.unlink()
    if flaws and begins:
        logger.warning("No checkpoint is whole, so training starts again from the first step.")
    return None


def _is_whole(path: Path) -> bool:
    try:
        if path.suffix == ".json":
            load_json(path)
        elif path.suffix == ".safetensors":
            safe_open(path, framework="numpy")
    except (ValueError, SafetensorError):
        return False
    return path.suffix not in (".pt", ".pth") or zipfile.is_zipfile(path)


def _flaw(checkpoint: Path, training: TrainingArguments, needs_all: bool = True) -> str | None:
    """What keeps this process from resuming there. Each rank writes its own random state."""
    random_state = f"rng_state_{training.process_index}.pth" if training.world_size > 1 else "rng_state.pth"
    for pattern in "trainer_state.json", "*model*.safetensors", "optimizer.pt", "scheduler.pt", random_state:
        if needs_all and not any(checkpoint.glob(pattern)):
            return f"{checkpoint / pattern} is missing"
    return next((f"{path} is cut short" for path in sorted(checkpoint.iterdir()) if not _is_whole(path)), None)


def check_may_resume(point: Path, settings: Settings) -> None:
    """Refuse the checkpoint of a run with other settings. It may go on for longer than was first asked."""
    folder, stored = point.resolve().parent, None
    if (folder / UNFINISHED).exists():
        stored = load_json(folder / UNFINISHED)
    elif (folder / RUN_REPORT).exists():
        stored = load_json(folder / RUN_REPORT).get("settings")
    fixed = {key: value for key, value in settings.items() if not key.startswith(("num_train_epochs", "max_steps"))}
    if changed := differences(stored or {}, fixed):
        raise ValueError(
            f"{point} belongs to a run with other settings ({changed}). Repeat that run's flags; or, to start a new "
            "run from its weights, give it as --model_name_or_path."
        )
