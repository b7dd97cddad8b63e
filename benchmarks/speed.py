"""What knowledge costs, and what the defaults save. Each case is timed beside its baseline."""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from common import MINILM, bc5cdr, data, mesh, race, report
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from knowledge_bert import KnowledgeBertForSequenceClassification, KnowledgeBertTokenizer, KnowledgePack
from knowledge_bert.training.arguments import as_flags, parse_arguments
from knowledge_bert.training.checkpoints import Checkpoint, export_onnx
from knowledge_bert.training.examples import Source
from knowledge_bert.training.run import run
from knowledge_bert.training.splits import read_examples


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
    settings = {
        "task": "text-classification",
        "model_name_or_path": flags.model or "google-bert/bert-base-chinese",
        "knowledge": data("chinese/HowNet.spo"),
        "fusion": "k2e",
        "train_file": data("chinese/book_review/train.tsv"),
        "max_train_samples": flags.samples or 20_000,
        "num_train_epochs": 1,
        "save_strategy": "no",
    }
    seconds = {}
    for name, padded in ("default", False), ("padded", True):
        with tempfile.TemporaryDirectory() as folder:
            run(
                parse_arguments(as_flags({**settings, "pad_to_max_length": padded, "output_dir": folder})),
                keep_model=False,
            )
            seconds[name] = json.loads(Path(folder, "train_results.json").read_text())["train_runtime"]
    return {"rows": settings["max_train_samples"], **seconds, "speedup": seconds["padded"] / seconds["default"]}


def timed_evaluation(checkpoint: Checkpoint, flags: argparse.Namespace) -> dict:
    task, forward, inputs = checkpoint.task, checkpoint.load_forward(), []
    examples = read_examples(task.name, Source(flags.file, task.settings))[: flags.samples]
    start = time.perf_counter()
    predictions = list(
        task.predict(lambda batch: inputs.append(len(batch["input_ids"])) or forward(batch), examples, flags.batch_size)
    )
    return {
        "seconds": time.perf_counter() - start,
        "examples": len(examples),
        "inputs": sum(inputs),
        **task.metrics(predictions, examples),
    }


def windows(flags: argparse.Namespace) -> dict:
    ranked, every = (
        timed_evaluation(Checkpoint.open(flags.model, **settings), flags) for settings in ({}, {"max_windows": 0})
    )
    return {"ranked": ranked, "every_window": every, "speedup": every["seconds"] / ranked["seconds"]}


def onnx(flags: argparse.Namespace) -> dict:
    results = {"pytorch": timed_evaluation(Checkpoint.open(flags.model), flags)}
    for name in "onnx", "int8":
        with tempfile.TemporaryDirectory() as folder:
            export_onnx(Checkpoint.open(flags.model), Path(folder), int8=name == "int8")
            results[name] = timed_evaluation(Checkpoint.open(folder), flags)
        results[name]["speedup"] = results["pytorch"]["seconds"] / results[name]["seconds"]
    return results


if __name__ == "__main__":
    cases = {case.__name__: case for case in (tokenizer, model, padding, windows, onnx)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("--model", help="windows, onnx: a checkpoint. padding: a backbone.")
    parser.add_argument("--file", help="windows, onnx: labelled data.")
    parser.add_argument("--samples", type=int, help="Use only the first examples.")
    parser.add_argument("--batch_size", type=int, default=32)
    arguments = parser.parse_args()
    report({"threads": torch.get_num_threads(), **cases[arguments.case](arguments)})
