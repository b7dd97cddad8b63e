"""The same tests on the CPU and, marked `gpu`, on CUDA. They need no download and no data."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from conftest import ROOT
from tiny import as_flags

import knowledge_bert as kb
from knowledge_bert.files.results import load_json, load_lines
from knowledge_bert.runtime.decoding import Example, TorchForward
from knowledge_bert.runtime.fusions import FUSIONS
from knowledge_bert.tasks import TASKS

CLASSES = "text-classification"
ON_CUDA = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no CUDA device")]
# For each dtype: the flag that trains in it, and how far a logit or a score may be from that in float32 on the CPU.
DTYPES = {"float32": ({}, 2e-3), "bfloat16": ({"bf16": True}, 0.1), "float16": ({"fp16": True}, 0.03)}


@pytest.fixture(params=[pytest.param("cpu", marks=pytest.mark.slow), pytest.param("cuda", marks=ON_CUDA)])
def device(request):
    return request.param


def logits_of(model, batch):
    with torch.inference_mode():
        output = model(**{name: each.to(model.device) for name, each in batch.items()})
    return torch.cat([each.float().cpu().flatten() for name, each in output.items() if name.endswith("logits")])


@pytest.mark.parametrize("fusion", FUSIONS)
@pytest.mark.parametrize("task", TASKS)
def test_a_model_trains_saves_loads_and_agrees_with_the_cpu(drugs, tmp_path, device, task, fusion):
    """On the CPU, each task and each fusion meets every dtype, but not every pair of them does."""
    turn = (list(TASKS).index(task) + list(FUSIONS).index(fusion)) % len(DTYPES)
    for dtype in DTYPES if device == "cuda" else [list(DTYPES)[turn]]:
        flags, tolerance = DTYPES[dtype]
        flags = {**drugs[task], **flags, "fusion": fusion, "use_cpu": device == "cpu", "max_steps": 2}
        run = kb.train(**flags, max_eval_samples=4, output_dir=tmp_path / dtype)
        assert run.model.device.type == device and all(each.isfinite().all() for each in run.model.parameters())
        here, there = kb.load(run.output_dir, device="cpu"), kb.load(run.output_dir, device=device, dtype=dtype)
        batch = here.tokenizer.pad(here.task.sample_inputs(), return_tensors="pt")
        assert there.model.dtype == getattr(torch, dtype) and there.model.device.type == device
        expected = logits_of(here.model, batch)
        torch.testing.assert_close(logits_of(there.model, batch), expected, atol=tolerance, rtol=tolerance)
        assert len(there.predict(drugs[task]["validation_file"], max_eval_samples=3)) == 3


def answer_of(prediction):
    prediction = prediction[0] if isinstance(prediction, list) and "label" in prediction[0] else prediction
    found = prediction if isinstance(prediction, list) else prediction.get("entities", [prediction])
    keys = "label", "answer", "entity_group", "entity_id", "start", "end"
    return [[each.get(key) for key in keys] for each in found], [each["score"] for each in found]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("task", TASKS)
def test_a_pipeline_agrees_with_the_cpu(drugs, trained, device, task, dtype):
    row = load_lines(Path(drugs[task]["validation_file"]))[0]
    given = {key: row[key] for key in ("text", "head", "tail", "question", "context") if key in row}
    given = given if len(given) > 1 else row.get("text") or " ".join(row["tokens"])
    (expected, scores), (found, theirs) = (
        answer_of(transformers.pipeline(task, str(trained(task)), trust_remote_code=True, **options)(given))
        for options in ({"device": "cpu"}, {"device": 0 if device == "cuda" else device, "dtype": dtype})
    )
    assert expected and found == expected and theirs == pytest.approx(scores, abs=DTYPES[dtype][1])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_a_prior_stays_in_float32(drugs, tmp_path, device, dtype):
    """With the encoder's states held fixed, half precision must change next to nothing."""
    flags = {**drugs[CLASSES], "num_train_epochs": None, "fine_tune": False, "use_cpu": device == "cpu"}
    run = kb.train(**flags, output_dir=tmp_path)
    batch = run.tokenizer.pad(run.task.sample_inputs(), return_tensors="pt").to(device)
    states = torch.randn(*batch["input_ids"].shape, run.model.config.hidden_size).to(device, dtype)

    def logits(model, autocasts=False):
        fixed = transformers.modeling_outputs.BaseModelOutput(states.to(model.dtype))
        model.base_model.backbone.register_forward_hook(lambda *_: fixed)
        with torch.autocast(device, dtype, enabled=autocasts):
            return logits_of(model.eval(), batch)

    stock = kb.KnowledgeBertForSequenceClassification.from_pretrained(tmp_path, dtype=dtype).to(device)
    expected = logits(run.model)
    assert expected.std() > 0.1
    torch.testing.assert_close(logits(run.model, autocasts=True), expected, atol=1e-4, rtol=0)
    for model in kb.load(tmp_path, device=device, dtype=dtype).model, stock:
        assert model.prior.bias.dtype == torch.float32
        torch.testing.assert_close(logits(model), expected, atol=1e-2, rtol=0)


@pytest.mark.parametrize("command", ["predict", "evaluate", "suggest"])
def test_a_command_runs_where_and_as_it_is_told(cli, trained, tmp_path, monkeypatch, device, command):
    seen, forward = set(), TorchForward.__call__

    def noted(self, *arguments, **options):
        seen.add((self.model.device.type, self.model.dtype))
        return forward(self, *arguments, **options)

    folder, label = trained(), "calming" * (command == "evaluate")
    monkeypatch.setattr(TorchForward, "__call__", noted)
    (file := tmp_path / "rows.csv").write_text(f"text,label\nWe gave it today.,{label}\n")
    cli(command, folder, file, device=device, dtype="bfloat16")
    assert seen == {(device, torch.bfloat16)}
    cli(command, folder, file, device="abacus", fails="The device 'abacus' cannot be used")


def test_an_accelerator_gets_each_batch_before_the_next_is_tokenized(drugs, trained, monkeypatch):
    texts = [each["text"] * (1 + at % 3) for at, each in enumerate(load_lines(Path(drugs[CLASSES]["validation_file"])))]
    model, events = kb.load(trained(), device="cpu"), []
    expected = list(
        model.task.predict(TorchForward(model.model), examples := [Example("", "", (each,)) for each in texts[:12]])
    )

    def noting(owner, name):
        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: events.append(name) or method(*given))

    noting(type(model.task), "windows")
    noting(TorchForward, "__call__")
    for module in "batching", "pipeline_classification":
        monkeypatch.setattr(f"knowledge_bert.runtime.{module}.is_on_accelerator", lambda model: True)
    found = list(model.task.predict(TorchForward(model.model), examples, 4))
    assert events == ["windows", "__call__"] * 3
    assert [each["scores"] for each in found] == [pytest.approx(each["scores"], abs=1e-5) for each in expected]


def launch(device, processes, *command):
    """Accelerate starts several processes on a CPU only if it takes them for those of GPUs."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        options = ["--main_process_ip", "127.0.0.1", "--main_process_port", free.getsockname()[1]]
    options += ["--num_processes", processes, *["--multi_gpu"] * (processes > 1)]
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}
    done = subprocess.run(
        list(map(str, [sys.executable, "-m", "accelerate.commands.launch", *options, *command])),
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo", **hidden},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return done


def test_a_launched_run_learns_on_every_gpu(drugs, tmp_path, device):
    processes = torch.cuda.device_count() if device == "cuda" else 1
    flags = {**drugs[CLASSES], "use_cpu": device == "cpu", "bf16": True, "output_dir": tmp_path}
    launch(device, processes, ROOT / "train.py", *as_flags(flags))
    assert load_json(tmp_path / "run_report.json")["world_size"] == processes
    assert kb.load(tmp_path, device="cpu").evaluate(drugs[CLASSES]["validation_file"])["eval_accuracy"] > 0.9


def test_two_ranks_predict_what_one_does_in_the_same_order(cli, drugs, trained, tmp_path, device):
    texts = [each["text"] for each in load_lines(Path(drugs[CLASSES]["validation_file"]))]
    rows = [f"{number:05},{texts[number % len(texts)] * (number % 500 > 0)}" for number in range(2200)]
    (file := tmp_path / "rows.csv").write_text("\n".join(["code,text", *rows]))
    predict = "predict", trained(), file
    cli(*predict, output=tmp_path / "one.csv", device=device)
    launch(device, 2, "-m", "knowledge_bert.cli", *predict, "--output", tmp_path / "two.csv")
    assert (tmp_path / "two.csv").read_text() == (tmp_path / "one.csv").read_text()
    assert sorted(each.name for each in tmp_path.iterdir()) == ["one.csv", "rows.csv", "two.csv"]
    printed = launch(device, 2, "-m", "knowledge_bert.cli", *predict).stdout.splitlines()
    assert list(map(json.loads, printed)) == cli(*predict, device=device).rows
