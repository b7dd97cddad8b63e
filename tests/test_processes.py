"""Runs that are killed, and runs on two ranks."""

import os
import socket
import subprocess
import sys

import pytest
import torch
import yaml
from conftest import ROOT
from safetensors.torch import load_file
from tiny import as_flags

from knowledge_bert.files.results import load_json

KILLED_RUN = """
import os, sys
from knowledge_bert.cli import main
sys.addaudithook(lambda event, args: event == "open" and str(args[0]).endswith(sys.argv[1]) and "w" in str(args[1]) and os._exit(9))
main(sys.argv[2:])
"""


@pytest.mark.parametrize(
    "moment", ["checkpoint-3/config.json", "checkpoint-9/trainer_state.json", "out/tokenizer_config.json"]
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
    torch.testing.assert_close(
        *(load_file(tmp_path / name / "model.safetensors") for name in ("out", "unbroken")), atol=0, rtol=0
    )


@pytest.mark.parametrize("task", ["text-classification", "question-answering"])
def test_two_ranks_give_the_results_of_one(cli, drugs, backbone, tmp_path, task):
    steady = backbone(hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0)
    flags = {
        **drugs[task],
        "model_name_or_path": steady,
        "num_train_epochs": 2,
        "fusion_learning_rate": 1e-3,
        "max_eval_samples": 33,
        **({"max_seq_length": 10, "pooling": "backbone"} if task == "text-classification" else {}),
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
            *as_flags({**flags, "per_device_train_batch_size": 8, "output_dir": tmp_path / "two"}),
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

    assert load_config_from_file(str(path)).num_processes == yaml.safe_load(path.read_text())["num_processes"]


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
