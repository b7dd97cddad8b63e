"""All the arguments of one training run."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from transformers import TrainingArguments

from ..checking import checked, checked_values, refuse_unknown
from ..files.records import plain_records
from ..options import (
    DEFAULT_BACKBONE,
    TRAINING_GROUPS,
    DataOptions,
    ModelOptions,
    OutputOptions,
    PackOptions,
    PriorOptions,
    ScheduleOptions,
)
from ..priors.settings import FitSettings
from ..recipes import IN_MEMORY
from ..runtime.fusions import check_choice
from ..tasks import TASKS
from .stock_flags import refuse_unsupported

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunArguments:
    """Checked once, and never changed: `but` makes those of another run. `given` holds what the caller set."""

    model: ModelOptions
    data: DataOptions
    prior: PriorOptions
    output: OutputOptions
    pack: PackOptions
    schedule: ScheduleOptions
    training: TrainingArguments
    given: Mapping[str, Any]

    @classmethod
    def of(cls, flags: Mapping[str, Any]) -> "RunArguments":
        refuse_unknown(flags, *TRAINING_GROUPS, TrainingArguments)
        given = {name: value for name, value in flags.items() if value is not None}
        if "task" not in given:
            raise ValueError("--task is missing. Give it as a flag, or in a recipe.")
        check_choice("task", given["task"], TASKS)
        if "model_name_or_path" not in given and not TASKS[given["task"]].priors:
            raise ValueError(f"--model_name_or_path is missing. {given['task']} has no default: name a backbone.")
        given.setdefault("model_name_or_path", DEFAULT_BACKBONE)
        if isinstance(given.get("fit_settings"), FitSettings):
            given["fit_settings"] = asdict(given["fit_settings"])
        for dataset, file in IN_MEMORY.items():
            if dataset in given and file in given:
                raise ValueError(f"Both {dataset} and {file} were given. Remove one of them.")
            if hasattr(given.get(file), "shape"):
                raise ValueError(f"{file} takes a path. Give data in memory as {dataset}.")
            if dataset in given:
                given[dataset] = plain_records(given[dataset], dataset)
        return cls(
            checked(ModelOptions, given),
            checked(DataOptions, given),
            checked(PriorOptions, given),
            checked(OutputOptions, given),
            checked(PackOptions, given),
            checked(ScheduleOptions, given),
            _training_arguments(given),
            given,
        )

    def but(self, **flags: Any) -> "RunArguments":
        return self.of({**self.given, **flags})

    def gives(self, prefix: str) -> bool:
        """Whether the caller set a flag whose name begins so."""
        return any(name.startswith(prefix) for name in self.given)

    @cached_property
    def fit_settings(self) -> FitSettings:
        return FitSettings.of(self.prior.fit_settings)

    @property
    def backbone(self) -> str:
        return self.model.model_name_or_path or ""


def _training_arguments(given: Mapping[str, Any]) -> TrainingArguments:
    schedule = {name: value for name, value in asdict(checked(ScheduleOptions, given)).items() if value is not None}
    values = {
        "logging_steps": 50,
        "ddp_broadcast_buffers": False,
        **checked_values(TrainingArguments, given),
        **schedule,
    }
    refuse_unsupported(values)
    if values.get("resume_from_checkpoint", "").lower() == "false":
        del values["resume_from_checkpoint"]
    has_no_steps = values.get("num_train_epochs", 1) <= 0 and values["max_steps"] <= 0
    if has_no_steps or checked(ModelOptions, given).fine_tune is False:
        values["do_train"] = False  # the labelled rows still fit the prior
    training = TrainingArguments(**values)
    if training.n_gpu > 1:  # the Trainer would use DataParallel, and multiply the batch size
        training._n_gpu = 1
        logger.warning("This run uses one of the machine's GPUs. To use all, start it with `accelerate launch`.")
    return training
