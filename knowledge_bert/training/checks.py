"""Refuse the flags that do not suit a run's task or its data, before any work is done."""

import logging
from collections.abc import Sequence
from pathlib import Path

from transformers import Trainer, TrainingArguments
from transformers.integrations import get_available_reporting_integrations

from ..data.splits import Splits
from ..files.results import load_json
from ..files.text import check_exists
from ..options import changed
from ..priors.selection import covers_labels
from ..runtime.decoding import Example
from ..tasks import TASKS
from ..tasks.base import Head, Task
from .arguments import RunArguments

logger = logging.getLogger(__name__)

ABLATION_TABLE, ABLATION_SETTINGS = "ablation.md", "ablation_settings.json"
_OWN_LOOP_OPTIMIZERS = ("galore", "apollo", "lomo")


def _check_libraries(training: TrainingArguments) -> None:
    if any(kind in training.optim for kind in _OWN_LOOP_OPTIMIZERS):
        raise ValueError(f"--optim {training.optim.value} would lose the head's own learning rate. Choose another.")
    try:
        Trainer.get_optimizer_cls_and_kwargs(training)
    except ImportError as error:
        raise ValueError(f"--optim {training.optim.value} cannot be used: {str(error).strip()}") from error
    if missing := sorted(set(training.report_to or ()) - {*get_available_reporting_integrations(), "none", "all"}):
        raise ValueError(f"--report_to {missing[0]} is unknown or not installed. Install it, or remove the flag.")


def _check_own_flags(arguments: RunArguments) -> None:
    task, given = TASKS[str(arguments.model.task)], changed(arguments.data)
    for other in TASKS.values():
        if names := [name for name in other.own_flags if name in given and name not in task.own_flags]:
            raise ValueError(f"--{names[0]} is for {other.name}, and this run is of {task.name}. Remove the flag.")


def check_flags(arguments: RunArguments, splits: Splits) -> None:
    training = arguments.training
    _check_libraries(training)
    _check_own_flags(arguments)
    if (training.eval_on_start or training.eval_strategy != "no") and not splits.eval:
        raise ValueError("--eval_strategy and --eval_on_start need validation data. Give --validation_file.")
    if training.save_only_model:
        logger.warning("With --save_only_model, checkpoints lack the optimizer, so this run cannot be resumed.")
    if folder := arguments.output.ablation_dir:
        check_exists(Path(folder, ABLATION_TABLE))
        stored = load_json(path) if (path := Path(folder, ABLATION_SETTINGS)).exists() else {}
        if stored.get("task", arguments.model.task) != arguments.model.task:
            raise ValueError(
                f"--ablation_dir {folder} holds an ablation of {stored['task']}, and this run is of "
                f"{arguments.model.task}. Give this task's own, or remove the flag."
            )


def check_going_on(arguments: RunArguments, task: Task, examples: Sequence[Example]) -> None:
    """A checkpoint keeps none of its texts, so its prior cannot be fitted again: new rows can only fine-tune it."""
    counts = task.label_counts(examples)
    if not arguments.training.do_train:
        reason = "Without fine-tuning, the rows would change nothing"
    elif counts is not None and not covers_labels(counts):
        reason = (
            f"The rows have {(counts > 0).sum()} of its {len(counts)} labels, so fine-tuning would wreck the others"
        )
    else:
        return
    backbone = (task.config.pack or {}).get("backbone", {}).get("name") or "BACKBONE"
    raise ValueError(
        f"{arguments.backbone} has a prior, which cannot be fitted again without its graph and its earlier rows. "
        f"{reason}. Repeat its first command with all of the rows: knowledge-bert train --task {task.name} "
        f"--model_name_or_path {backbone} --knowledge GRAPH --train_file OLD_ROWS NEW_ROWS, and its other flags."
    )


def check_head(arguments: RunArguments, task: type[Task], head: Head, labels_of_start: list[str]) -> None:
    labels, kind = list(head.labels.get("id2label", {}).values()), head.labels.get("problem_type")
    if arguments.training.label_smoothing_factor and (not labels or kind == "multi_label_classification"):
        raise ValueError(
            f"--label_smoothing_factor needs one class for each text or token, which this {task.name} run lacks. "
            "Remove the flag."
        )
    if (arguments.model.class_balance or 0) > 1:
        raise ValueError("--class_balance is above 1, where all classes count alike. Give a value from 0 to 1.")
    if arguments.model.class_balance and kind != "single_label_classification":
        raise ValueError(
            f"--class_balance needs one class for each example, which this {task.name} run lacks. Remove the flag."
        )
    if arguments.model.head_labels and not (labels and labels_of_start):
        raise ValueError(f"{arguments.backbone} has no head with labels for {task.name} to keep. Remove --head_labels.")
    if arguments.model.head_labels and labels != labels_of_start:
        raise ValueError(
            f"With --head_labels, the head has the labels {labels_of_start}, and the data has {labels}. Rename one "
            "of the head's labels to each of the data's, or remove the flag to train a new head."
        )
