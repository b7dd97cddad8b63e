"""What a run shows while it trains: one bar and, on request, the Trainer's log in words."""

import logging
from typing import Any

from tqdm.auto import tqdm
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

logger = logging.getLogger(__name__)


class Progress(TrainerCallback):
    def __init__(self, logs_losses: bool) -> None:
        self._logs_losses = logs_losses
        self._bar: tqdm | None = None

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if state.is_world_process_zero and not args.disable_tqdm:
            self._bar = tqdm(
                total=state.max_steps, initial=state.global_step, desc="Training", unit="step", mininterval=1
            )

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        # The Trainer averages the loss over ranks only when it logs, so unlogged steps would count for rank 0 alone.
        control.should_log |= state.global_step == state.max_steps
        if self._bar is not None:
            self._bar.update()

    def on_log(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **given: Any) -> None:
        logs = given["logs"]
        if "loss" in logs and self._bar is not None:
            self._bar.set_postfix(loss=f"{logs['loss']:.3g}", refresh=False)
        shown = [name for name in logs if name.startswith("eval_") or (name == "loss" and self._logs_losses)]
        if shown and state.is_world_process_zero:
            if self._bar is not None:
                self._bar.clear()
            values = ", ".join(f"{name} {logs[name]:.4g}" for name in shown)
            logger.info("Step %s of %s: %s", state.global_step, state.max_steps, values)

    def on_train_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if self._bar is not None:
            self._bar.close()
