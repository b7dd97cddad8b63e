"""The trainer of a run, which evaluates on whole examples."""

import time
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import gather_object
from torch import nn
from tqdm.auto import tqdm
from transformers import PrinterCallback, TrainerControl, TrainingArguments
from transformers.trainer import DEFAULT_PROGRESS_CALLBACK

from ..runtime.decoding import Example, Features, Prediction, TorchForward
from ..runtime.storage_files import writing
from ..tasks import Task
from ..tasks.metrics import lower_is_better
from .arguments import RunArguments
from .blending import Blender
from .progress import Progress
from .trainer import KnowledgeBertTrainer, default_epochs, default_learning_rate


def _worked_out(arguments: RunArguments, task: Task, inputs: int, folder: Path) -> TrainingArguments:
    """The Trainer's own copy of the arguments, with what depends on the model and the data."""
    args = copy(arguments.training)
    args.output_dir, args.remove_unused_columns = str(folder), False
    args.push_to_hub = False  # the run pushes, once and behind the licence check
    args.enable_jit_checkpoint = False  # see preemption.py
    args.bf16_full_eval = args.fp16_full_eval = False  # the Trainer would cast the weights that are trained
    args.dataloader_pin_memory &= torch.accelerator.is_available()
    if arguments.schedule.learning_rate is None:
        args.learning_rate = default_learning_rate(task.config)
    if inputs and arguments.schedule.num_train_epochs is None:
        args.num_train_epochs = default_epochs(args, inputs)
    if not arguments.gives("save_"):
        args.save_total_limit = 2  # the newest may be cut short
    if args.metric_for_best_model == "loss":  # whole examples have scores, and no loss
        args.metric_for_best_model = task.main_metric
    if args.metric_for_best_model and not arguments.gives("greater_is_better"):
        args.greater_is_better = not lower_is_better(args.metric_for_best_model)
    if args.lr_scheduler_type in ("reduce_lr_on_plateau", "greedy"):
        args.lr_scheduler_kwargs = {
            "mode": "max" if args.greater_is_better else "min",
            **(args.lr_scheduler_kwargs or {}),
        }
    return args


def _class_weights(features: list[Features], task: Task, balance: float) -> torch.Tensor:
    """Their mean over the examples is 1."""
    labels = torch.tensor([each["labels"] for each in features], dtype=torch.long)
    weights = labels.bincount(minlength=task.config.num_labels).clamp(min=1) ** -balance
    return weights / weights[labels].mean()


class TaskTrainer(KnowledgeBertTrainer):
    """`eval_dataset` is a list of examples: an article or a document is scored whole, not window by window."""

    control: TrainerControl

    def __init__(
        self,
        model: nn.Module,
        task: Task,
        arguments: RunArguments,
        features: list[Features],
        validation: list[Example],
        folder: Path,
        blender: Blender | None,
    ) -> None:
        flags = arguments.model
        padding = {"padding": "max_length", "max_length": task.max_length} if arguments.data.pad_to_max_length else {}
        super().__init__(
            model,
            _worked_out(arguments, task, len(features), folder),
            data_collator=task.collator_class(task.tokenizer, **padding),
            train_dataset=features or None,
            eval_dataset=validation or None,
            processing_class=task.tokenizer,
            head_learning_rate=flags.head_learning_rate,
            fusion_learning_rate=flags.fusion_learning_rate,
            freeze_word_embeddings=flags.freeze_word_embeddings,
            replace_defaults=False,
        )
        self.task, self.blender, self._asked = task, blender, arguments.training
        self._class_weights = _class_weights(features, task, flags.class_balance) if flags.class_balance else None
        for printer in PrinterCallback, DEFAULT_PROGRESS_CALLBACK:
            self.remove_callback(printer)
        self.add_callback(Progress(logs_losses=arguments.gives("logging_") or self.args.disable_tqdm))

    def compute_loss(self, model: nn.Module, inputs: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if self._class_weights is None:
            return super().compute_loss(model, inputs, *args, **kwargs)
        labels = inputs.pop("labels")
        losses = nn.functional.cross_entropy(
            model(**inputs).logits, labels, reduction="none", label_smoothing=self.args.label_smoothing_factor
        )
        return (losses * self._class_weights.to(losses.device)[labels]).mean()

    def predict_examples(self, examples: list[Example]) -> list[Prediction]:
        """Each rank predicts a share, and every rank gets them all."""
        forward = TorchForward(self.accelerator.unwrap_model(self.model, keep_torch_compile=False))
        count, rank, ranks = len(examples), self.args.process_index, self.args.world_size
        share = examples[count * rank // ranks : count * (rank + 1) // ranks]
        predictions = self.task.predict(forward, share, self.args.per_device_eval_batch_size)
        with self._evaluation_precision(), self.blender.for_now() if self.blender else nullcontext():
            quiet = self.args.disable_tqdm or rank > 0
            return gather_object(list(tqdm(predictions, total=len(share), desc="Predicting", disable=quiet, delay=1)))

    def _evaluation_precision(self) -> AbstractContextManager:
        if self._asked.bf16_full_eval or self._asked.fp16_full_eval:
            return torch.autocast(
                self.args.device.type, torch.bfloat16 if self._asked.bf16_full_eval else torch.float16
            )
        return self.accelerator.autocast()

    def _save_checkpoint(self, model: nn.Module, trial: object) -> None:
        with writing(Path(self.args.output_dir, f"checkpoint-{self.state.global_step}")):
            super()._save_checkpoint(model, trial)

    def evaluate(
        self, eval_dataset: list[Example] | None = None, ignore_keys: object = None, metric_key_prefix: str = "eval"
    ) -> dict[str, float]:
        examples, start = self.eval_dataset if eval_dataset is None else eval_dataset, time.monotonic()
        scores = {**self.task.metrics(self.predict_examples(examples), examples), "runtime": time.monotonic() - start}
        if (best := self.args.metric_for_best_model) and best.removeprefix("eval_") not in scores:
            raise ValueError(f"--metric_for_best_model {best} is not measured. Choose from: {', '.join(scores)}.")
        metrics = {f"{metric_key_prefix}_{name}": value for name, value in scores.items()}
        self.log(metrics)
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics
