"""The stock Trainer, with a learning rate of their own for new parameters, and evaluation on whole examples."""

import time
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import torch
from accelerate.utils import gather_object
from tqdm.auto import tqdm
from transformers import Trainer, TrainerCallback

from .examples import Example
from .tasks import Task
from .tasks.base import Forward, Prediction


def torch_forward(model: Any) -> Forward:
    @torch.no_grad()
    def forward(batch: Any) -> np.ndarray:
        output = model.eval()(**batch.to(model.device))
        logits = output.logits if "logits" in output else torch.stack([output.start_logits, output.end_logits], -1)
        return logits.float().cpu().numpy()

    return forward


def global_batch_size(arguments: Any) -> int:
    return arguments.train_batch_size * arguments.gradient_accumulation_steps * arguments.world_size


class LengthSampler(torch.utils.data.Sampler):
    """Batches of like length, in random order.

    Unlike transformers' sampler, it depends only on the seed, the epoch and the global batch size. So a resumed run,
    and a run on any number of devices, see the same batches.
    """

    def __init__(self, lengths: Sequence[int], global_batch_size: int, seed: int) -> None:
        self.lengths, self.size, self.seed, self.epoch = np.array(lengths), global_batch_size, seed, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[int]:
        random = np.random.default_rng([self.seed, self.epoch])
        order = np.argsort(self.lengths * random.uniform(0.85, 1.15, len(self)))  # the noise varies the batches
        whole = len(order) - len(order) % self.size
        return iter(
            [*random.permutation(order[:whole].reshape(-1, self.size)).ravel().tolist(), *order[whole:].tolist()]
        )


class _LogLastStep(TrainerCallback):
    """The Trainer averages the loss over ranks only when it logs, so unlogged steps would count for rank 0 alone."""

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        control.should_log |= state.global_step == state.max_steps


class TaskTrainer(Trainer):
    """`eval_dataset` is a list of examples: an article or a document is scored whole, not window by window."""

    control: Any

    def __init__(self, *args: Any, task: Task, own_rates: dict[Any, float], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.task, self._own_rates = task, own_rates
        self.add_callback(_LogLastStep)

    def create_optimizer(self, model: Any = None) -> Any:
        if self.optimizer is None:
            optimizer = super().create_optimizer(model)
            for group, rate in product(list(optimizer.param_groups), sorted(set(self._own_rates.values()))):
                if moved := [each for each in group["params"] if self._own_rates.get(each) == rate]:
                    group["params"] = [each for each in group["params"] if self._own_rates.get(each) != rate]
                    optimizer.add_param_group({**group, "params": moved, "lr": rate})
        return self.optimizer

    def _get_train_sampler(self, train_dataset: Any = None) -> Any:
        args = self.args
        if args.train_sampling_strategy != "group_by_length":
            return super()._get_train_sampler(train_dataset)
        lengths = [len(features["input_ids"]) for features in self.train_dataset]
        return LengthSampler(lengths, global_batch_size(args), args.seed if args.data_seed is None else args.data_seed)

    def predict_examples(self, examples: list[Example]) -> list[Prediction]:
        """Each rank predicts a share, and every rank gets them all."""
        forward = torch_forward(self.accelerator.unwrap_model(self.model, keep_torch_compile=False))
        count, rank, ranks = len(examples), self.args.process_index, self.args.world_size
        share = examples[count * rank // ranks : count * (rank + 1) // ranks]
        predictions = self.task.predict(forward, share, self.args.per_device_eval_batch_size)
        with self.accelerator.autocast():
            quiet = self.args.disable_tqdm or rank > 0
            return gather_object(list(tqdm(predictions, total=len(share), desc="Predicting", disable=quiet, delay=1)))

    def evaluate(
        self, eval_dataset: Any = None, ignore_keys: Any = None, metric_key_prefix: str = "eval"
    ) -> dict[str, float]:
        examples, start = self.eval_dataset if eval_dataset is None else eval_dataset, time.monotonic()
        scores = {**self.task.metrics(self.predict_examples(examples), examples), "runtime": time.monotonic() - start}
        if (best := self.args.metric_for_best_model) and best.removeprefix("eval_") not in scores:
            raise ValueError(f"--metric_for_best_model {best} is not measured. Choose from: {', '.join(scores)}.")
        metrics = {f"{metric_key_prefix}_{name}": value for name, value in scores.items()}
        self.log(metrics)
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics
