"""Score a run's validation and test data, and store the predictions."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from ..data.splits import Splits
from ..files.results import load_json, load_lines, write_json, write_lines
from ..runtime.decoding import Example, Prediction
from ..tasks import Task
from .task_trainer import TaskTrainer

logger = logging.getLogger(__name__)

SCORED_SPLITS = "eval", "test"


def score_splits(trainer: TaskTrainer, splits: Splits, folder: Path) -> dict[str, float]:
    """The metrics beside the majority baseline's."""
    task = trainer.task
    results: dict[str, float] = {}
    for name in SCORED_SPLITS:
        if examples := getattr(splits, name):
            predictions, guess = trainer.predict_examples(examples), task.baseline(splits.train or splits.labelled)
            scores = task.metrics(predictions, examples)
            if task.has_majority:
                scores |= {
                    f"majority_{key}": value for key, value in task.metrics([guess] * len(examples), examples).items()
                }
            results |= {f"{name}_{key}": value for key, value in {**scores, "samples": len(examples)}.items()}
            if trainer.args.should_save:
                _store_predictions(task, predictions, guess, examples, folder / f"{name}_predictions.jsonl")
    if trainer.args.should_save:
        write_results(results, folder)
    return results


def _store_predictions(
    task: Task, predictions: list[Prediction], guess: Prediction, examples: Sequence[Example], path: Path
) -> None:
    """Each stored prediction has what `ablate` needs to compare it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = (
        {
            **prediction,
            "predicted": task.describe(example, prediction),
            "expected": task.describe(example),
            "item_score": task.item_score(prediction, example),
            "majority_item_score": task.item_score(guess, example),
        }
        for prediction, example in zip(predictions, examples, strict=True)
    )
    write_lines(path, rows)
    if task.answer_key is None:
        return
    by_id = {each["id"]: each[task.answer_key] for each in predictions}
    if len(by_id) == len(predictions):
        write_json(path.with_suffix(".json"), by_id)
    else:
        logger.warning("Some examples share an id, so the predictions are only in %s, and not by id.", path.name)


def write_results(results: dict[str, float], folder: Path) -> None:
    for split in SCORED_SPLITS:
        if part := {key: value for key, value in results.items() if key.startswith(split)}:
            write_json(folder / f"{split}_results.json", part)


def one_class_splits(task: type[Task], folders: Sequence[Path]) -> list[str]:
    """The splits in which any of these runs gave one class to all, though the examples have several."""

    def has_one_class(path: Path) -> bool:
        rows = load_lines(path) if task.has_majority and path.exists() else []
        return len({row["predicted"] for row in rows}) == 1 and len({row["expected"] for row in rows}) > 1

    return [
        name for name in SCORED_SPLITS if any(has_one_class(each / f"{name}_predictions.jsonl") for each in folders)
    ]


def results_in(folder: Path) -> dict[str, float]:
    paths = [folder / f"{split}_results.json" for split in SCORED_SPLITS]
    return {key: value for path in paths if path.exists() for key, value in load_json(path).items()}


class ScoreEachEpoch(TrainerCallback):
    def __init__(self, trainer: TaskTrainer, splits: Splits, folder: Path) -> None:
        self.trainer, self.splits, self.folder = trainer, splits, folder

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        # Before the step's checkpoint is written, so that a resumed run never lacks an epoch.
        if abs(state.epoch - round(state.epoch)) < 1e-9:
            score_splits(self.trainer, self.splits, self.folder / "epochs" / str(round(state.epoch)))
