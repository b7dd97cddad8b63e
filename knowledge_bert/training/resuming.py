"""Where an interrupted run picks up."""

import logging
import re
import zipfile
from pathlib import Path

from transformers import TrainingArguments

from ..files.results import RUN_REPORT, UNFINISHED, load_json
from ..files.text import check_exists
from .settings import Settings, differences

logger = logging.getLogger(__name__)

_CHECKPOINT = re.compile(r"checkpoint-(\d+)")


def checkpoints(folder: Path) -> list[Path]:
    """The newest first."""
    found = [(int(match[1]), path) for path in folder.iterdir() if (match := _CHECKPOINT.fullmatch(path.name))]
    return [path for _, path in sorted(found, reverse=True)]


def resume_point(folder: Path, training: TrainingArguments) -> str | None:
    named = training.resume_from_checkpoint
    if named and named.lower() not in ("true", "last"):
        check_exists(Path(named, "trainer_state.json"))
        return named
    return _last_whole_checkpoint(folder, training.world_size) if folder.is_dir() else None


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


def check_may_resume(point: Path, settings: Settings) -> None:
    """Refuse the checkpoint of a run with other settings. It may go on for longer than was first asked."""
    folder, stored = point.resolve().parent, None
    if (folder / UNFINISHED).exists():
        stored = load_json(folder / UNFINISHED)
    elif (folder / RUN_REPORT).exists():
        stored = load_json(folder / RUN_REPORT).get("settings")
    fixed = {key: value for key, value in settings.items() if not key.startswith(("num_train_epochs", "max_steps"))}
    if stored is None:
        logger.warning("%s does not record its run's settings, so they were not checked against these.", folder)
    elif changed := differences(stored, fixed):
        raise ValueError(
            f"{point} belongs to a run with other settings ({changed}). Repeat that run's flags; or, to start a new "
            "run from its weights, give it as --model_name_or_path."
        )
