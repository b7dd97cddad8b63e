"""The stock Trainer, with this package's learning rates and batches."""

import logging
from collections.abc import Iterator, Sequence
from copy import copy
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from transformers import PreTrainedConfig, PreTrainedModel, Trainer, TrainingArguments

from ..options import ModelOptions, ScheduleOptions
from ..runtime.storage_hub import check_may_publish

logger = logging.getLogger(__name__)


def global_batch_size(args: TrainingArguments) -> int:
    return args.train_batch_size * args.gradient_accumulation_steps * args.world_size


def default_learning_rate(config: PreTrainedConfig) -> float:
    """Wider models need smaller steps: this is 1.5e-4 for MiniLM, and 3.75e-5 for BERT-base."""
    return 1.5e-4 * min(1, 384 / config.hidden_size) ** 2


def default_epochs(args: TrainingArguments, inputs: int) -> int:
    """A new head and projection need some hundreds of steps, however few the rows are."""
    return min(max(round(300 * global_batch_size(args) / inputs), 3), 20)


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


class KnowledgeBertTrainer(Trainer):
    """`transformers.Trainer`, with the learning rates and the batches of `knowledge_bert.train`.

    A new head and the fusion start untrained, and get learning rates of their own.

    Args:
        model: A KnowledgeBert model, with or without PEFT adapters.
        args: As for `Trainer`, which are not changed. Without them, all the defaults of `train` apply.
        head_learning_rate: That of a head that starts untrained.
        fusion_learning_rate: That of the fusion's projections, and of LoRA adapters; by default 2e-3.
        freeze_word_embeddings: Leave the backbone's word embeddings as they are.
        replace_defaults: Where `args` leave `learning_rate`, `weight_decay`, `warmup_steps` or
            `train_sampling_strategy` at transformers' default, take that of `train`.
        allow_restricted: Push a licensed graph's content to a public repository.
        others: The other arguments of `Trainer`, in its order or by name.
    """

    def __init__(
        self,
        model: nn.Module | None = None,
        args: TrainingArguments | None = None,
        *others: Any,
        head_learning_rate: float = ModelOptions.head_learning_rate,
        fusion_learning_rate: float | None = None,
        freeze_word_embeddings: bool = ModelOptions.freeze_word_embeddings,
        replace_defaults: bool = True,
        allow_restricted: bool = False,
        **named_others: Any,
    ) -> None:
        self.head_learning_rate, self._allow_restricted = head_learning_rate, allow_restricted
        self.fusion_learning_rate = 2e-3 if fusion_learning_rate is None else fusion_learning_rate
        self.freeze_word_embeddings = freeze_word_embeddings
        own_args = copy(args) or TrainingArguments(
            "tmp_trainer",
            per_device_train_batch_size=ScheduleOptions.per_device_train_batch_size,
            per_device_eval_batch_size=ScheduleOptions.per_device_eval_batch_size,
        )
        if own_args.deepspeed:
            raise ValueError(
                "DeepSpeed's optimizer would lose the head's and the fusion's rates. Use the stock Trainer."
            )
        super().__init__(model, own_args, *others, **named_others)
        self._freeze(self.model)
        if args is None and hasattr(self.train_dataset, "__len__"):
            self.args.num_train_epochs = default_epochs(self.args, len(self.train_dataset))
        if replace_defaults:
            self._replace_defaults()

    def init_hf_repo(self, token: str | None = None, private: bool | None = None) -> None:
        # Every push of the Trainer's begins here.
        args = self.args
        repo_id, private = (
            args.hub_model_id or Path(args.output_dir).absolute().name,
            args.hub_private_repo if private is None else private,
        )
        check_may_publish(self.model.graph_info(), repo_id, private, token or args.hub_token, self._allow_restricted)
        super().init_hf_repo(token, private is not False)

    def _replace_defaults(self) -> None:
        defaults = {
            name: getattr(ScheduleOptions, name) for name in ("weight_decay", "warmup_steps", "train_sampling_strategy")
        }
        for name, value in {"learning_rate": default_learning_rate(self.model.config), **defaults}.items():
            # `is`, so that a learning rate of 5e-5 that the caller wrote is kept.
            if getattr(self.args, name) is getattr(TrainingArguments, name):
                logger.info("%s is %s, in place of transformers' default.", name, value)
                setattr(self.args, name, value)

    def _freeze(self, model: PreTrainedModel) -> PreTrainedModel:
        if self.freeze_word_embeddings:
            model.get_input_embeddings().requires_grad_(False)
        return model

    def call_model_init(self, trial: object = None) -> nn.Module:
        return self._freeze(super().call_model_init(trial))

    def create_optimizer(self, model: nn.Module | None = None) -> torch.optim.Optimizer:
        if self.optimizer is None:
            by_part = {
                **dict.fromkeys(getattr(self.model, "untrained_modules", ()), self.head_learning_rate),
                **dict.fromkeys(["model.fusion.", ".lora_"], self.fusion_learning_rate),
            }
            named = (model or self.model).named_parameters()
            rates = {parameter: rate for name, parameter in named for part, rate in by_part.items() if part in name}
            optimizer = super().create_optimizer(model)
            for group, rate in product(list(optimizer.param_groups), sorted(set(rates.values()))):
                if moved := [each for each in group["params"] if rates.get(each) == rate]:
                    group["params"] = [each for each in group["params"] if rates.get(each) != rate]
                    optimizer.add_param_group({**group, "params": moved, "lr": rate})
        return self.optimizer

    def _get_train_sampler(self, train_dataset: Any = None) -> torch.utils.data.Sampler | None:
        args, rows = self.args, self.train_dataset if train_dataset is None else train_dataset
        if args.train_sampling_strategy != "group_by_length":
            return super()._get_train_sampler(train_dataset)
        if "input_ids" not in rows[0]:  # the collator tokenizes, so the lengths are not known yet
            return torch.utils.data.RandomSampler(rows)
        lengths = [len(rows[index]["input_ids"]) for index in range(len(rows))]
        return LengthSampler(lengths, global_batch_size(args), args.seed if args.data_seed is None else args.data_seed)
