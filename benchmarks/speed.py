"""What knowledge costs, and what the defaults save. Each case is timed beside its baseline."""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import MINILM, bc5cdr, data, mesh, race, report
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from knowledge_bert import KnowledgeBertForSequenceClassification, KnowledgeBertTokenizer, KnowledgePack, train
from knowledge_bert.data.sources import Source
from knowledge_bert.data.splits import read_examples
from knowledge_bert.hub.exporting import export_onnx
from knowledge_bert.inference.checkpoints import open_checkpoint
from knowledge_bert.predictor import Predictor
from knowledge_bert.runtime.decoding import Example, Forward
from knowledge_bert.tasks import Task


def tokenizer(flags: argparse.Namespace) -> dict:
    texts = [document.text for document in bc5cdr()]
    both = {
        "ours": KnowledgeBertTokenizer.from_backbone(MINILM, KnowledgePack.build(mesh(), MINILM)),
        "plain": AutoTokenizer.from_pretrained(MINILM),
    }

    def tokenize(chosen: Any) -> None:
        for start in range(0, len(texts), 100):
            chosen(texts[start : start + 100], verbose=False)

    seconds = race({name: partial(tokenize, each) for name, each in both.items()}, rounds=9)
    megabytes = sum(map(len, texts)) / 1e6
    return {
        **{f"{name}_mb_per_second": megabytes / value for name, value in seconds.items()},
        "ratio": seconds["ours"] / seconds["plain"],
    }


def training_step(model: Any, batch: dict) -> Callable[[], None]:
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def step() -> None:
        model.train()(**batch, labels=torch.zeros(len(batch["input_ids"]), dtype=torch.long)).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def model(flags: argparse.Namespace) -> dict:
    pack, texts = KnowledgePack.build(mesh(), MINILM), [document.text for document in bc5cdr()[:8]]
    options = {"truncation": True, "max_length": 128, "padding": True, "return_tensors": "pt"}
    both = {
        "ours": (
            KnowledgeBertForSequenceClassification.from_backbone(MINILM, pack),
            KnowledgeBertTokenizer.from_backbone(MINILM, pack)(texts, **options),
        ),
        "plain": (
            AutoModelForSequenceClassification.from_pretrained(MINILM),
            AutoTokenizer.from_pretrained(MINILM)(texts, **options),
        ),
    }
    with torch.inference_mode():
        inference = race({name: partial(each.eval(), **batch) for name, (each, batch) in both.items()}, rounds=30)
    training = race({name: training_step(*each) for name, each in both.items()}, rounds=15)
    return {
        name: {**seconds, "ratio": seconds["ours"] / seconds["plain"]}
        for name, seconds in (("inference", inference), ("training", training))
    }


def padding(flags: argparse.Namespace) -> dict:
    """An epoch's batches come in random order, so its first steps are a fair sample of it."""
    settings = {
        "task": "text-classification",
        "model_name_or_path": flags.model or "google-bert/bert-base-chinese",
        "knowledge": data("chinese/HowNet.spo"),
        "train_file": data("chinese/book_review/train.tsv"),
        "save_strategy": "no",
        "include_num_input_tokens_seen": True,
    }
    results: dict[str, Any] = {}
    # Padded steps all cost the same, so few are needed.
    for name, steps in ("default", flags.steps), ("padded", max(flags.steps // 10, 1)):
        with tempfile.TemporaryDirectory() as folder:
            own = {"pad_to_max_length": name == "padded", "max_steps": steps, "output_dir": folder}
            train(**settings, **own)
            trained = json.loads(Path(folder, "train_results.json").read_text())
        results[name] = {
            "seconds_per_step": trained["train_runtime"] / steps,
            "tokens_per_step": trained["num_input_tokens_seen"] / steps,
        }
    return {**results, "speedup": results["padded"]["seconds_per_step"] / results["default"]["seconds_per_step"]}


def opened(folder: str | Path, **settings: Any) -> tuple[Task, Forward]:
    task, forward = open_checkpoint(str(folder), "cpu", None, None)
    return task.but(**settings), forward


def sample(task: Task, flags: argparse.Namespace) -> list[Example]:
    examples = read_examples(task.read, Source(flags.file, task.settings))
    return random.Random(0).sample(examples, min(flags.samples or len(examples), len(examples)))


def evaluation(task: Task, forward: Forward, flags: argparse.Namespace, results: dict) -> Callable[[], None]:
    """Reads the data now. The function that it returns goes from texts to metrics, into `results`."""
    examples = sample(task, flags)

    def counted(batch: Any) -> np.ndarray:
        results["inputs"] += len(batch["input_ids"])
        return forward(batch)

    def evaluate() -> None:
        task.forget()
        results.update(examples=len(examples), inputs=0)
        results.update(task.metrics(list(task.predict(counted, examples, flags.batch_size)), examples))

    return evaluate


def compare(checkpoints: dict[str, tuple[Task, Forward]], flags: argparse.Namespace, rounds: int) -> dict:
    """The first is the baseline."""
    results: dict[str, dict] = {name: {} for name in checkpoints}
    cases = {name: evaluation(*each, flags, results[name]) for name, each in checkpoints.items()}
    seconds = race(cases, rounds, warm_up=rounds > 1)
    baseline = next(iter(seconds.values()))
    return {name: {**results[name], "seconds": value, "speedup": baseline / value} for name, value in seconds.items()}


def windows(flags: argparse.Namespace) -> dict:
    both = {"every_window": opened(flags.model, max_windows=0), "ranked": opened(flags.model)}
    return compare(both, flags, rounds=1)


def onnx(flags: argparse.Namespace) -> dict:
    checkpoints = {"pytorch": opened(flags.model)}
    with tempfile.TemporaryDirectory() as folder:
        for name in "onnx", "int8":
            export_onnx(flags.model, Path(folder, name), int8=name == "int8")
            checkpoints[name] = opened(Path(folder, name))
        return compare(checkpoints, flags, flags.rounds)


def memory(flags: argparse.Namespace) -> dict:
    """The peak of Python's and numpy's memory while every window is read. Zeros stand in for the model's logits."""
    task, _ = opened(flags.model, max_windows=0)
    examples = sample(task, flags)

    def peak(count: int, at_once: int) -> float:
        task.examples_at_once = at_once
        tracemalloc.start()
        list(task.predict(lambda batch: np.zeros((*batch["input_ids"].shape, 2), np.float32), examples[:count]))
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        return megabytes

    return {
        f"{count}_questions": {
            "ours_mb": peak(count, type(task).examples_at_once),
            "all_at_once_mb": peak(count, count),
        }
        for count in (len(examples) // 4, len(examples))
    }


def predict(flags: argparse.Namespace) -> dict:
    """From texts to labels, beside the backbone with its own tokenizer, on batches of like length."""
    task, forward = opened(flags.model)
    texts = [each.text for each in sample(task, flags)]
    backbone = task.config.pack["backbone"]["name"]
    plain_tokenizer = AutoTokenizer.from_pretrained(backbone)
    plain_model = AutoModelForSequenceClassification.from_pretrained(backbone, id2label=task.config.id2label)

    def ours() -> list[str]:
        return [each["label"] for each in Predictor(task, forward).predict(texts, batch_size=flags.batch_size)]

    @torch.inference_mode()
    def plain() -> list[str]:
        ids = plain_tokenizer(texts, truncation=True, max_length=task.max_length)["input_ids"]
        order, labels = np.argsort(list(map(len, ids))), np.zeros(len(ids), int)
        for rows in np.split(order, range(flags.batch_size, len(order), flags.batch_size)):
            batch = plain_tokenizer.pad({"input_ids": [ids[row] for row in rows]}, return_tensors="pt")
            labels[rows] = plain_model(**batch).logits.argmax(-1)
        return [task.config.id2label[each] for each in labels]

    seconds = race({"ours": ours, "plain": plain}, flags.rounds)
    return {"texts": len(texts), **seconds, "ratio": seconds["ours"] / seconds["plain"]}


def startup(flags: argparse.Namespace) -> dict:
    """Whole processes. transformers imports its classes only when they are named, so one baseline names them."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "text.txt")).write_text("Aspirin after a stroke")
        commands = {
            "help": ["-m", "knowledge_bert.cli", "--help"],
            "imports": ["-c", "import torch, transformers"],
            "imports_with_classes": ["-c", "import torch; from transformers import AutoTokenizer, BertModel"],
            "first_prediction": ["-m", "knowledge_bert.cli", "predict", flags.model, file],
        }
        start = partial(subprocess.run, check=True, capture_output=True)
        return race({name: partial(start, [sys.executable, *argv]) for name, argv in commands.items()}, flags.rounds)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (tokenizer, model, padding, windows, memory, onnx, predict, startup)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("--model", help="A checkpoint; for padding, a backbone. tokenizer and model need none.")
    parser.add_argument("--file", help="windows, memory, onnx, predict: labelled data.")
    parser.add_argument("--samples", type=int, help="Use only this many examples, drawn at random.")
    parser.add_argument("--steps", type=int, default=100, help="padding: how many of the epoch's 1,250 steps to time.")
    parser.add_argument("--rounds", type=int, default=3, help="onnx, predict, startup: how often to time each.")
    parser.add_argument("--batch_size", type=int, default=32)
    arguments = parser.parse_args()
    report({"threads": torch.get_num_threads(), **cases[arguments.case](arguments)})
