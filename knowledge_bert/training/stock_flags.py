"""Which flags of transformers' `TrainingArguments` a run honours. Any other is refused before work begins."""

import os
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from transformers import TrainingArguments

HONOURED = frozenset(
    """
    output_dir per_device_train_batch_size num_train_epochs max_steps learning_rate lr_scheduler_type
    lr_scheduler_kwargs warmup_steps optim optim_args weight_decay adam_beta1 adam_beta2 adam_epsilon
    gradient_accumulation_steps average_tokens_across_devices max_grad_norm label_smoothing_factor bf16 fp16
    bf16_full_eval fp16_full_eval tf32 activation_checkpointing activation_checkpointing_kwargs gradient_checkpointing
    gradient_checkpointing_kwargs torch_compile torch_compile_backend torch_compile_mode neftune_noise_alpha
    torch_empty_cache_steps auto_find_batch_size logging_strategy logging_steps logging_first_step log_on_each_node
    logging_nan_inf_filter include_num_input_tokens_seen log_level log_level_replica disable_tqdm report_to run_name
    project trackio_space_id trackio_bucket_id trackio_static_space_id eval_strategy eval_steps eval_delay
    per_device_eval_batch_size eval_on_start save_only_model save_strategy save_steps save_on_each_node
    save_total_limit enable_jit_checkpoint push_to_hub hub_token hub_private_repo hub_model_id hub_revision
    load_best_model_at_end metric_for_best_model greater_is_better ignore_data_skip
    restore_callback_states_from_checkpoint full_determinism seed data_seed use_cpu accelerator_config
    dataloader_drop_last dataloader_num_workers dataloader_pin_memory dataloader_persistent_workers
    dataloader_prefetch_factor dataloader_multiprocessing_context dataloader_in_order train_sampling_strategy
    ddp_find_unused_parameters ddp_bucket_cap_mb ddp_broadcast_buffers ddp_static_graph ddp_backend ddp_timeout debug
    skip_memory_metrics do_train do_eval do_predict resume_from_checkpoint local_rank
    """.split()
)
_SHARDING = "a run keeps the whole model on each device, to score, blend and save it. Launch it with plain DDP"
_WHOLE_EXAMPLES = "evaluation scores whole examples by the task's own metrics"
REFUSED = {
    **dict.fromkeys(["fsdp", "fsdp_config", "deepspeed", "parallelism_config"], _SHARDING),
    **dict.fromkeys(["prediction_loss_only", "include_for_metrics", "label_names"], _WHOLE_EXAMPLES),
    **dict.fromkeys(["use_liger_kernel", "liger_kernel_config", "use_cache"], "it is for decoders"),
    **dict.fromkeys(["hub_strategy", "hub_always_push"], "a run pushes once, at its end"),
    **dict.fromkeys(
        ["eval_accumulation_steps", "eval_do_concat_batches", "eval_use_gather_object", "batch_eval_metrics"],
        "logits never pile up on the device",
    ),
    "remove_unused_columns": "no column of the data reaches the model",
    "optim_target_modules": "such optimizers would lose the learning rates of the head and the fusion",
    "length_column_name": "lengths are measured, not read",
}
_LAUNCHER_SWITCHES = {"ACCELERATE_USE_FSDP": "FSDP", "ACCELERATE_USE_DEEPSPEED": "DeepSpeed"}


def refuse_unsupported(values: Mapping[str, Any]) -> None:
    """A flag that has its default value asks for nothing."""
    for field in fields(TrainingArguments):
        value = values.get(field.name)
        asks = (
            value not in (None, field.default, [], "")
            and (value or field.default is True)
            and (field.name, value) != ("hub_strategy", "end")
        )
        if asks and field.name not in HONOURED:
            reason = REFUSED.get(field.name, "it is newer than this package")
            raise ValueError(f"--{field.name} is not supported: {reason}. Remove the flag.")
    for variable, name in _LAUNCHER_SWITCHES.items():
        if os.environ.get(variable, "").lower() == "true":
            raise ValueError(f"The launcher turns {name} on ({variable}), which is not supported: {_SHARDING}.")
