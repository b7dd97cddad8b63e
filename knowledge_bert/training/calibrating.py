"""Give a classifier its confidence and its decisions, from labelled rows that it has not learnt."""

import logging
import math
import tempfile
from copy import copy, deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import expit
from transformers.trainer_utils import IntervalStrategy, SaveStrategy, SchedulerType

from ..data.splits import Splits
from ..priors.base import Prior
from ..priors.calibration import Answer, fit_calibration, rows_needed
from ..priors.classifier import ClassifierPrior
from ..priors.selection import Selection
from ..priors.stacking import best_threshold
from ..priors.texts import indicator_matrix
from ..runtime.decisions import Decider
from ..runtime.decoding import Example, TorchForward
from ..runtime.modeling import ModelWithHead
from ..runtime.pipeline_classification import MULTIPLE
from ..runtime.storage_files import replacing
from ..tasks.text_classification import TextClassification
from .arguments import RunArguments
from .blending import Blender
from .folder import RunFolder
from .models import with_adapters
from .task_trainer import TaskTrainer
from .trainer import default_epochs

logger = logging.getLogger(__name__)

_MAX_ROWS, _MAX_LOGITS = 4_000, 20_000_000
_FEWEST_ROWS = 20
_ROWS_OF_A_SCALE = 200
_UNLABELLED_ROWS = 1_000
_TOO_FEW = "there are too few labelled rows to hold some out"
_METHODS = {
    "left out": "each scored by a fit without it",
    "halves": "each scored by a model that was fine-tuned on the other half",
}


class Calibrator:
    """Make it before fine-tuning, and call `rehearse` if there is to be any. `finish` writes the task's settings."""

    def __init__(self, task: TextClassification, prior: Prior | None, splits: Splits, arguments: RunArguments) -> None:
        self._task, self._arguments = task, arguments
        self._prior = prior if isinstance(prior, ClassifierPrior) else None
        self._labelled, self._unlabelled = task.rows_to_fit(splits)
        self._count = min(len(self._labelled), _MAX_ROWS, _MAX_LOGITS // len(task.labels))
        self._rehearsed: dict[str, np.ndarray] | None = None
        self._train = splits.train
        self._hindrance = None if self._labelled else "there are no labelled rows to check the confidence on"
        selection = self._prior.ensemble.selection if self._prior and self._labelled else Selection.SAMPLE
        if selection is None:
            self._hindrance = _TOO_FEW
        elif selection is Selection.PARTIAL:
            self._hindrance = "the labelled rows are a start on some labels, and say nothing of the others"
        elif task.settings["labels_with_rows"] != []:
            self._hindrance = "the checkpoint may have learnt these rows before. Train from its backbone instead"

    def rehearse(self, model: ModelWithHead, blender: Blender | None, inputs: int, folder: RunFolder) -> None:
        """Fine-tune a copy on each half of the rows, and score the other half. The run itself will have `inputs`."""
        if not self._arguments.model.calibrate:
            self._hindrance = "the run had --calibrate false"
        elif self._count < _FEWEST_ROWS:
            self._hindrance = self._hindrance or _TOO_FEW
        if self._hindrance:
            return
        kept, is_alone = folder.work / "held_out.npz", self._arguments.training.world_size == 1
        if is_alone and kept.exists():
            self._rehearsed = dict(np.load(kept))
            return
        logger.info("Fine-tuning on halves of the rows first, to calibrate the confidence. --calibrate false skips it.")
        rows, middle = self._labelled, len(self._labelled) // 2
        held_out, learnt = [], []
        for first, stop in (0, middle), (middle, len(rows)):
            if held := rows[first : min(stop, self._count)]:
                forward, others = self._tuned(model, blender, inputs, rows[first:stop]), rows[:first] + rows[stop:]
                held_out.append(self._logits(forward, held))
                learnt.append(self._logits(forward, others[:_ROWS_OF_A_SCALE]))
        self._rehearsed = {"held_out": np.vstack(held_out), "sharpness": self._sharpness(np.vstack(learnt))}
        if is_alone:
            with replacing(kept) as partial, partial.open("wb") as file:
                np.savez(file, allow_pickle=False, **self._rehearsed)

    def _logits(self, forward: TorchForward, examples: list[Example]) -> np.ndarray:
        training = self._arguments.training
        with torch.autocast(training.device.type, torch.bfloat16, enabled=training.bf16):
            return self._task.scored(forward, examples, training.per_device_eval_batch_size).logits

    def _sharpness(self, logits: np.ndarray) -> np.ndarray:
        """How far the best label leads, or with several labels, how far all lie from the threshold."""
        if self._task.kind == MULTIPLE:
            return np.abs(logits).mean()
        return (logits.max(1) - logits.mean(1)).mean()

    def _tuned(self, model: ModelWithHead, blender: Blender | None, inputs: int, held: list[Example]) -> TorchForward:
        task, arguments, hidden = self._task, self._arguments, set(map(self._task.wording, held))
        features = task.features([each for each in self._train if task.wording(each) not in hidden] or held[:1])[0]
        tables = {id(each): each for each in model.buffers()}  # large, and never trained
        model, blender = deepcopy((model, blender), tables)
        adapted = with_adapters(model, rank) if (rank := arguments.model.lora_rank) else model
        if blender:
            blender.begin()
        with tempfile.TemporaryDirectory() as scratch:
            trainer = TaskTrainer(
                adapted, task, _unwatched(arguments, inputs, len(features)), features, [], Path(scratch), None
            )
            trainer.train()
        if blender:
            blender.finish()
        return TorchForward(model)

    def _held_out_logits(self, forward: TorchForward, blender: Blender | None, is_prior_alone: bool) -> np.ndarray:
        rows, rehearsed = self._labelled[: self._count], self._rehearsed
        # Without fine-tuning, a head that came trained has seen none of the rows.
        logits = rehearsed["held_out"] if rehearsed else 0 if is_prior_alone else self._logits(forward, rows)
        if self._prior and blender:
            fitted = 0 if is_prior_alone else self._prior.fitted_logits(len(rows))
            logits = logits + blender.blend.prior * (self._prior.ensemble.left_out_logits(len(rows)) - fitted)
        if rehearsed:  # the model itself had twice the steps, so it is surer of itself
            sharpness = self._sharpness(self._logits(forward, rows[:_ROWS_OF_A_SCALE]))
            logits = logits * sharpness / max(rehearsed["sharpness"], 1e-6)
        return np.asarray(logits)

    def finish(self, model: ModelWithHead, blender: Blender | None, is_fine_tuned: bool) -> dict[str, Any]:
        """Returns what was found, for the run's report."""
        task, prior, settings = self._task, self._prior, self._task.settings
        forward, batch_size = TorchForward(model), self._arguments.training.per_device_eval_batch_size
        is_prior_alone = blender is not None and not is_fine_tuned and not blender.blend.head
        examples = [*self._labelled, *self._unlabelled]
        spare = prior.scope.spare if prior else np.arange(len(self._labelled), len(examples))[:_UNLABELLED_ROWS]
        if prior and is_prior_alone:
            logits, fits = prior.spare_scores()
        else:
            logits, fits, _ = task.scored(forward, [examples[row] for row in spare], batch_size)
        if prior:
            settings["scope"] = prior.scope.thresholds(fits) | {"gives_none": prior.has_graphs_labels}

        held = None if self._hindrance else self._held_out_logits(forward, blender, is_prior_alone)
        wanted = list(map(task.label_numbers, self._labelled))
        if held is not None and task.kind == MULTIPLE and prior and is_fine_tuned:
            targets = indicator_matrix(wanted[: len(held)], len(task.labels)).toarray()
            settings["threshold"] = best_threshold(expit(held), targets)

        weights = prior.ensemble.row_weights if prior else np.ones(len(wanted))
        answers = [
            Answer(odds, np.isin(chosen, numbers), weight)
            for (chosen, odds), numbers, weight in zip(
                () if held is None else task.answers(held), wanted, weights, strict=False
            )
        ]
        margins = Decider(settings).fit_margin(fits)
        others = [
            (odds if margin >= 0 else np.zeros(0))
            for row, (_, odds), margin in zip(spare, task.answers(logits), margins, strict=True)
            if row >= len(wanted)
        ]
        target = settings["target_accuracy"]
        settings["calibration"] = fit_calibration(answers, list(map(Answer, others)), target)
        seen = {task.labels[number] for numbers in wanted for number in numbers}
        settings["labels_with_rows"] = sorted(seen.union(settings["labels_with_rows"] or ()))

        decider, shown = Decider(settings), others if len(others) >= _FEWEST_ROWS else [each.odds for each in answers]
        accepted = [decider.confidence(odds) >= decider.cutoff for odds in shown]
        fitting = 1 if shown is others or not len(margins) else np.mean(margins >= 0)  # `others` allow for it
        return {
            "target_accuracy": target,
            "accepted_share": float(fitting * np.mean(accepted)) if accepted else 0.0,
            "held_out_rows": len(answers),
            "method": "halves" if self._rehearsed is not None else "left out",
            "hindrance": self._hindrance,
            "measure": "precision" if task.kind == MULTIPLE else "accuracy",
        }


def _unwatched(arguments: RunArguments, inputs: int, of_half: int) -> RunArguments:
    """As many epochs as the run itself, with nothing saved, scored or reported."""
    training = copy(arguments.training)
    training.save_strategy, training.eval_strategy = SaveStrategy.NO, IntervalStrategy.NO
    training.report_to, training.eval_on_start, training.load_best_model_at_end = [], False, False
    training.metric_for_best_model = None
    if training.lr_scheduler_type in ("reduce_lr_on_plateau", "greedy"):  # these follow the validation data
        training.lr_scheduler_type, training.lr_scheduler_kwargs = SchedulerType.LINEAR, {}
    if training.max_steps > 0:
        training.max_steps = math.ceil(training.max_steps * of_half / inputs)
    if training.warmup_steps >= 1:
        training.warmup_steps = math.ceil(training.warmup_steps * of_half / inputs)
    training.num_train_epochs = arguments.schedule.num_train_epochs or default_epochs(training, inputs)
    schedule = replace(arguments.schedule, num_train_epochs=training.num_train_epochs)
    return replace(arguments, training=training, schedule=schedule)


def describe_decisions(found: dict[str, Any]) -> str:
    """What a calibrator's `finish` found, for the summary and the card."""
    target, rows, unit = found["target_accuracy"], found["held_out_rows"], found.get("unit", "row")
    goal, nothing = f"{100 * target:g}% {found['measure']}", f"No {unit} is accepted"
    if found["hindrance"]:
        return f"{nothing}: {found['hindrance']}."
    evidence = f"{rows:,} labelled {unit}s, {_METHODS[found['method']]}"
    if rows < rows_needed(target) < math.inf:
        return f"{nothing}: it takes at least {rows_needed(target):,} labelled {unit}s to show {goal}."
    if not found["accepted_share"]:
        mend = f"Label more {unit}s, or lower --target_accuracy"
        return f"{nothing}: {evidence}, do not show {goal} at any confidence. {mend}."
    return (
        f"About {found['accepted_share']:.0%} of the {unit}s are accepted, for a target of {goal}. "
        f"That is estimated from {evidence}."
    )
