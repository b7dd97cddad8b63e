"""Each flag of transformers' TrainingArguments works, or is refused by name before any work is done."""

import json
import re
from dataclasses import fields

import pytest
import torch
from conftest import ROOT
from transformers import TrainingArguments

import knowledge_bert as kb
from knowledge_bert.files.results import load_json
from knowledge_bert.training.arguments import RunArguments
from knowledge_bert.training.stock_flags import HONOURED, REFUSED
from knowledge_bert.training.task_trainer import TaskTrainer

CLASSES = "text-classification"
EVALUATING = {"eval_strategy": "steps", "eval_steps": 1}
# Each of these changes the weights.
TRAINING = [
    {"per_device_train_batch_size": 4}, {"max_steps": 2}, {"max_steps": -1, "num_train_epochs": 1},
    {"learning_rate": 0.1}, {"lr_scheduler_type": "polynomial", "lr_scheduler_kwargs": {"power": 3}},
    {"warmup_steps": 2}, {"optim": "sgd"}, {"optim": "rmsprop", "optim_args": "alpha=0.5"}, {"weight_decay": 1},
    {"adam_beta1": 0.5}, {"adam_beta2": 0.5}, {"adam_epsilon": 0.1}, {"gradient_accumulation_steps": 2},
    {"max_grad_norm": 1e-6}, {"label_smoothing_factor": 0.3}, {"bf16": True}, {"neftune_noise_alpha": 5},
    {"seed": 1}, {"data_seed": 1}, {"train_sampling_strategy": "sequential"},
    {"dataloader_drop_last": True, "per_device_train_batch_size": 24},
]  # fmt: skip
# These must not. Some act only on a GPU or with several processes.
NEUTRAL = [
    {"activation_checkpointing": True, "activation_checkpointing_kwargs": {"use_reentrant": False}},
    {"gradient_checkpointing": True, "gradient_checkpointing_kwargs": {"use_reentrant": False}},
    {
        "logging_strategy": "steps", "logging_steps": 1, "logging_first_step": True, "log_on_each_node": False,
        "logging_nan_inf_filter": False, "include_num_input_tokens_seen": "all", "log_level": "warning",
        "log_level_replica": "error", "disable_tqdm": True, "report_to": ["tensorboard"], "run_name": "a",
        "project": "b", "trackio_space_id": "c", "trackio_bucket_id": "d", "trackio_static_space_id": "e",
        "skip_memory_metrics": False, "debug": "underflow_overflow",
    },
    {
        **EVALUATING, "eval_delay": 1, "per_device_eval_batch_size": 3, "eval_on_start": True, "bf16_full_eval": True,
        "do_eval": True, "do_predict": True, "do_train": True,
    },
    {
        "save_only_model": True, "save_strategy": "steps", "save_steps": 1, "save_on_each_node": True,
        "save_total_limit": 2, "enable_jit_checkpoint": True, "ignore_data_skip": True, "fp16_full_eval": True,
        "restore_callback_states_from_checkpoint": True, "hub_strategy": "end",
    },
    {
        "dataloader_num_workers": 1, "dataloader_pin_memory": False, "dataloader_prefetch_factor": 1,
        "dataloader_persistent_workers": True, "dataloader_multiprocessing_context": "fork", "dataloader_in_order": False,
    },
    {
        "ddp_find_unused_parameters": True, "ddp_bucket_cap_mb": 1, "ddp_broadcast_buffers": True, "ddp_timeout": 9,
        "ddp_static_graph": True, "average_tokens_across_devices": False, "tf32": False, "torch_empty_cache_steps": 1,
        "auto_find_batch_size": True, "accelerator_config": {"even_batches": True}, "use_cpu": True,
    },
]  # fmt: skip
# These have tests of their own, as they need a Hub, a launcher or a compiler, or change the whole process.
ELSEWHERE = """output_dir push_to_hub hub_token hub_private_repo hub_model_id hub_revision resume_from_checkpoint
load_best_model_at_end metric_for_best_model greater_is_better torch_compile torch_compile_backend torch_compile_mode
ddp_backend local_rank full_determinism fp16""".split()
ASKING = {
    "fsdp": True, "fsdp_config": {"version": 2}, "deepspeed": {"zero_optimization": {}}, "parallelism_config": "a",
    "include_for_metrics": ["loss"], "label_names": ["a"], "liger_kernel_config": {"a": True}, "hub_strategy": "checkpoint",
    "optim_target_modules": ["a"], "length_column_name": "a", "eval_accumulation_steps": 2,
    "eval_do_concat_batches": False, "remove_unused_columns": False,
}  # fmt: skip


@pytest.fixture(scope="module")
def train(drugs):
    return lambda task=CLASSES, **flags: kb.train(**{**drugs[task], "prior": "none", "max_steps": 3, **flags})


@pytest.fixture(scope="module")
def plain_weights(train):
    return train().model.head.classifier.weight


def test_the_lists_hold_every_flag():
    tried = {name for flags in (*TRAINING, *NEUTRAL) for name in flags} | set(ELSEWHERE)
    assert {field.name for field in fields(TrainingArguments) if field.init} == HONOURED | set(REFUSED)
    assert tried - {"hub_strategy"} == HONOURED
    tests = "".join(path.read_text() for path in ROOT.glob("tests/test_*.py"))
    assert [name for name in ELSEWHERE if not re.search(rf'\b{name}(=|":)|--{name}\b', tests)] == []


@pytest.mark.parametrize("flags", TRAINING + NEUTRAL, ids=lambda flags: next(iter(flags)))
def test_a_flag_changes_the_weights_just_if_it_should(train, plain_weights, flags):
    assert torch.equal(train(**flags).model.head.classifier.weight, plain_weights) == (flags in NEUTRAL)


@pytest.mark.parametrize(
    "flags",
    [
        *({name: ASKING.get(name, True)} for name in REFUSED),
        {"optim": "galore_adamw"},
        {"optim": "adamw_bnb_8bit"},
        {"report_to": ["wandb"]},
        {"eval_on_start": True, "validation_file": None},
    ],
    ids=str,
)
def test_a_flag_is_refused_by_name_before_the_folder_is_made(train, tmp_path, flags):
    with pytest.raises(ValueError, match=f"--{next(iter(flags))}"):
        train(**flags, output_dir=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("variable", ["ACCELERATE_USE_FSDP", "ACCELERATE_USE_DEEPSPEED"])
def test_a_launcher_that_shards_is_refused(train, monkeypatch, variable):
    monkeypatch.setenv(variable, "true")
    with pytest.raises(ValueError, match=variable):
        train()


@pytest.mark.thorough
def test_label_smoothing_works_on_tokens_and_is_refused_without_classes(train):
    plain, smooth = (train("token-classification", label_smoothing_factor=each).model.head for each in (0, 0.3))
    assert not torch.equal(plain.classifier.weight, smooth.classifier.weight)
    for task, kind in ("question-answering", None), (CLASSES, "multi_label_classification"), (CLASSES, "regression"):
        with pytest.raises(ValueError, match="--label_smoothing_factor needs one class"):
            train(task, problem_type=kind, label_smoothing_factor=0.1)


def test_a_plateau_is_one_of_the_tasks_own_metric(train, tmp_path):
    train(**EVALUATING, lr_scheduler_type="reduce_lr_on_plateau", save_steps=3, output_dir=tmp_path)
    history = load_json(tmp_path / "checkpoint-3/trainer_state.json")["log_history"]
    state = torch.load(tmp_path / "checkpoint-3/scheduler.pt")
    assert (state["mode"], state["best"]) == ("max", max(each.get("eval_accuracy", 0) for each in history))


@pytest.mark.thorough
def test_greater_is_better_decides_which_checkpoint_is_best(train, tmp_path):
    flags = {**EVALUATING, "save_steps": 1, "max_steps": 12, "metric_for_best_model": "accuracy"}
    lowest, highest = (
        train(**flags, load_best_model_at_end=True, greater_is_better=each).metrics["eval_accuracy"]
        for each in (False, True)
    )
    assert lowest < highest


def test_the_compiler_gets_its_backend_and_mode(train, monkeypatch):
    seen = []
    monkeypatch.setattr(torch, "compile", lambda model, **options: seen.append(options) or model)
    train(torch_compile=True, torch_compile_backend="inductor", torch_compile_mode="reduce-overhead")
    assert (seen[0]["backend"], seen[0]["mode"]) == ("inductor", "reduce-overhead")


@pytest.mark.slow
def test_flags_that_change_the_whole_process(drugs, python):
    code = """
import torch, knowledge_bert as kb
run = kb.train(**json.loads(sys.argv[1]), full_determinism=True, fp16=True, local_rank=-1)
print(json.dumps([torch.are_deterministic_algorithms_enabled(), run.metrics["eval_accuracy"] > 0.9]))
"""
    assert python(code, json.dumps(drugs[CLASSES], default=str)) == [True, True]


def test_full_eval_scores_in_half_precision_and_keeps_the_weights(train, monkeypatch):
    seen, predict = set(), TaskTrainer.predict_examples

    def watched(trainer, examples):
        with trainer.model.head.classifier.register_forward_hook(lambda _, __, output: seen.add(output.dtype)):
            return predict(trainer, examples)

    monkeypatch.setattr(TaskTrainer, "predict_examples", watched)
    assert train(bf16_full_eval=True).model.dtype == torch.float32 and seen == {torch.bfloat16}


def test_without_a_launcher_several_gpus_are_not_used_at_once(drugs, monkeypatch, caplog):
    monkeypatch.setattr(TrainingArguments, "n_gpu", property(lambda self: max(self._n_gpu, 0) or 4))
    assert RunArguments.of(drugs[CLASSES]).training.train_batch_size == 16 and "accelerate launch" in caplog.text
