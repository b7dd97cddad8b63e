"""Runs that are killed, and runs on two ranks."""

import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from conftest import ROOT
from safetensors.torch import load_file
from tiny import as_flags

from knowledge_bert.files.results import load_json
from knowledge_bert.runtime.storage_folders import saving
from knowledge_bert.training.resuming import resume_point
from knowledge_bert.training.task_trainer import TaskTrainer

pytestmark = pytest.mark.slow

KILLED_RUN = """
import fnmatch, os, sys
from knowledge_bert.cli import main
sys.addaudithook(lambda event, args: event == "open" and fnmatch.fnmatch(str(args[0]), "*/" + sys.argv[1]) and "w" in str(args[1]) and os._exit(9))
main(sys.argv[2:])
"""


@pytest.mark.parametrize(
    "moment",
    ["checkpoint-3/*/config.json", "checkpoint-9/trainer_state.json", "out/.knowledge_bert/*/tokenizer_config.json"],
)
def test_a_killed_run_resumes_and_ends_as_an_unbroken_one(cli, drugs, tmp_path, moment):
    flags = {**drugs["text-classification"], "num_train_epochs": 3, "save_steps": 3, "save_total_limit": 1}
    cli("train", **flags, output_dir=tmp_path / "unbroken")
    flags["output_dir"] = tmp_path / "out"
    assert (
        subprocess.run(
            [sys.executable, "-c", KILLED_RUN, moment, "train", *as_flags(flags)], capture_output=True
        ).returncode
        == 9
    )
    cli("train", **{**flags, "seed": 1}, fails="--seed was 42 and is now 1")
    cli("train", **flags, dataloader_drop_last=True, fails="--dataloader_drop_last was False")
    resumed = cli("train", **flags, overwrite_output_dir=moment.startswith("checkpoint-9"))
    assert ("Resuming from" in resumed.err) != moment.startswith("checkpoint-3")
    assert ("train_loss" in load_json(tmp_path / "out/train_results.json")) == moment.startswith("checkpoint-3")
    assert_same_weights(tmp_path / "out", tmp_path / "unbroken")


PREEMPTED_RUN = """
import os, signal, sys, torch
from knowledge_bert.cli import main
calls, backward = [], torch.Tensor.backward
def interrupted(*args, **kwargs):
    calls.append(1)
    if len(calls) == 7:  # in the middle of a step
        os.kill(os.getpid(), signal.SIGTERM)
    return backward(*args, **kwargs)
torch.Tensor.backward = interrupted
sys.exit(main(sys.argv[1:]))
"""


def assert_same_weights(*folders):
    torch.testing.assert_close(*(load_file(each / "model.safetensors") for each in folders), atol=0, rtol=0)


def test_a_preempted_run_fails_and_resumes_to_an_unbroken_ones_weights(cli, drugs, tmp_path):
    flags = {
        **drugs["text-classification"],
        "num_train_epochs": 3,
        "gradient_accumulation_steps": 2,
        "per_device_train_batch_size": 8,
    }
    cli("train", **flags, output_dir=tmp_path / "unbroken")
    flags |= {"output_dir": tmp_path / "out", "enable_jit_checkpoint": True}
    done = subprocess.run(
        [sys.executable, "-c", PREEMPTED_RUN, "train", *as_flags(flags)], capture_output=True, text=True
    )
    assert (
        done.returncode == 143 and "after step 4" in done.stderr and not (tmp_path / "out/model.safetensors").exists()
    )
    assert "checkpoint-4" in cli("train", **flags).err
    assert_same_weights(tmp_path / "out", tmp_path / "unbroken")


@pytest.mark.parametrize(
    "given, wanted",
    [
        ({}, [3, 6, 8]),
        ({"save_steps": 5}, [5, 8]),
        ({"load_best_model_at_end": True, "eval_strategy": "steps", "eval_steps": 100}, [8]),
    ],
)
def test_a_slow_run_saves_by_the_clock_unless_told_when(cli, drugs, tmp_path, monkeypatch, given, wanted):
    saved, save = [], TaskTrainer._save_checkpoint

    def noted(trainer, *arguments):
        saved.append(trainer.state.global_step)
        save(trainer, *arguments)

    monkeypatch.setattr(TaskTrainer, "_save_checkpoint", noted)
    monkeypatch.setattr("knowledge_bert.training.resuming.monotonic", itertools.count(step=4 * 60).__next__)
    cli("train", **drugs["text-classification"], **given, max_steps=8, output_dir=tmp_path)
    assert saved == wanted
    assert bool(list(tmp_path.glob("checkpoint-*"))) == ("save_steps" in given)


@pytest.mark.parametrize("file", ["model.safetensors", "optimizer.pt", "trainer_state.json", "rng_state.pth"])
def test_a_cut_file_sends_the_run_back_to_the_checkpoint_before(cli, drugs, tmp_path, file):
    flags = {**drugs["text-classification"], "max_steps": 4, "save_steps": 2, "output_dir": tmp_path / "out"}
    cli("train", **flags)
    unbroken, cut = shutil.copytree(tmp_path / "out", tmp_path / "unbroken"), tmp_path / "out/checkpoint-4" / file
    cut.write_bytes(cut.read_bytes()[:-30])
    cli("train", **flags, resume_from_checkpoint=cut.parent, fails=f"{cut} is cut short")
    said = cli("train", **flags, resume_from_checkpoint="last").err
    assert f"{cut} is cut short" in said and f"Resuming from {tmp_path / 'out/checkpoint-2'}" in said
    assert_same_weights(tmp_path / "out", unbroken)


def test_a_run_that_cannot_resume_says_so(cli, drugs, tmp_path):
    flags = {**drugs["text-classification"], "max_steps": 2, "save_only_model": True, "output_dir": tmp_path}
    assert "cannot be resumed" in cli("train", **flags).err
    with saving(tmp_path) as staged:
        (staged / "unfinished_run.json").write_text(json.dumps(load_json(tmp_path / "run_report.json")["settings"]))
    assert "optimizer.pt is missing" in (said := cli("train", **flags).err) and "starts again" in said


def test_a_machine_needs_only_its_own_ranks_files(cli, drugs, tmp_path):
    cli("train", **drugs["text-classification"], max_steps=2, save_steps=2, output_dir=tmp_path)
    (tmp_path / "checkpoint-2/rng_state.pth").rename(tmp_path / "checkpoint-2/rng_state_1.pth")
    ranks = (SimpleNamespace(resume_from_checkpoint=None, world_size=2, process_index=rank) for rank in (0, 1))
    assert [resume_point(tmp_path, each) for each in ranks] == [None, str(tmp_path / "checkpoint-2")]


def test_a_full_disk_is_one_message_that_names_the_folder(python, drugs, trained):
    code = """
import contextlib, io, resource, signal
from knowledge_bert.cli import main
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
messages = []
for limit in json.loads(sys.argv[1]):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    with contextlib.redirect_stderr(io.StringIO()) as err:
        messages.append([main([*sys.argv[2:], f"--output_dir=out{limit}"]), err.getvalue().partition("error: ")[2]])
print(json.dumps(messages))
"""
    weights = (trained() / "model.safetensors").stat().st_size
    flags = {**drugs["text-classification"], "max_steps": 1, "prior": "none", "freeze_word_embeddings": False}
    limits = json.dumps([1000, weights // 2, weights + 1000])
    messages = python(code, limits, "train", *as_flags(flags), env={"PYTHONDONTWRITEBYTECODE": "1"})
    for (status, message), file in zip(messages, (f"out{each}" for each in json.loads(limits)), strict=True):
        assert status == 1 and "Make room on the disk" in message and file in message.partition(" (")[0]


@pytest.mark.parametrize("task", ["text-classification", "question-answering"])
def test_two_ranks_give_the_results_of_one(cli, drugs, backbone, tmp_path, task):
    steady = backbone(hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0)
    flags = {
        **drugs[task],
        "model_name_or_path": steady,
        "num_train_epochs": 2,
        "fusion_learning_rate": 1e-3,
        "max_eval_samples": 33,
        **({"max_seq_length": 10, "max_windows": 1, "pooling": "backbone"} if task == "text-classification" else {}),
    }
    cli("train", **flags, per_device_train_batch_size=16, output_dir=tmp_path / "one")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = f"-m accelerate.commands.launch --multi_gpu --num_processes 2 --main_process_ip 127.0.0.1 --main_process_port {port}"
    done = subprocess.run(
        [
            sys.executable,
            *launch.split(),
            ROOT / "train.py",
            *as_flags(
                {**flags, "per_device_train_batch_size": 8, "ddp_backend": "gloo", "output_dir": tmp_path / "two"}
            ),
        ],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo", "LOCAL_WORLD_SIZE": "2"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    reports = [load_json(tmp_path / name / "run_report.json") for name in ("one", "two")]
    assert reports[1]["world_size"] == 2 and reports[0]["notes"] == reports[1]["notes"]
    assert task == "question-answering" or reports[1]["notes"]["eval"] == {"examples truncated to 10 tokens": 33}
    one, two = (
        {
            "loss": load_json(tmp_path / name / "train_results.json")["train_loss"],
            **load_json(tmp_path / name / "eval_results.json"),
        }
        for name in ("one", "two")
    )
    assert two == pytest.approx(one, rel=1e-4)
    assert (
        done.stderr.count("Read KnowledgeGraph")
        == done.stderr.count("The model is in")
        == done.stdout.count("eval_samples")
        == 1
    )


@pytest.mark.parametrize("path", sorted((ROOT / "accelerate_configs").glob("*.yaml")), ids=lambda path: path.stem)
def test_accelerate_reads_each_shipped_config(path):
    from accelerate.commands.config.config_args import load_config_from_file

    config = load_config_from_file(str(path))
    expected = {"one_gpu": ("NO", False), "several_gpus": ("MULTI_GPU", False), "several_machines": ("MULTI_GPU", True)}
    assert (config.distributed_type, config.num_machines > 1) == expected[path.stem]
    assert (config.num_processes > config.num_machines) == (config.distributed_type != "NO")


def test_help_and_import_load_nothing_heavy(python):
    code = """
import contextlib, logging, os
before = dict(os.environ), logging.getLogger().level
from knowledge_bert.cli import main
with contextlib.suppress(SystemExit):
    main(["--help"])
for command in "train", "ablate", "build":
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
print(json.dumps([[name for name in ("torch", "transformers", "numpy") if name in sys.modules], before == (dict(os.environ), logging.getLogger().level)]))
"""
    assert python(code) == [[], True]
