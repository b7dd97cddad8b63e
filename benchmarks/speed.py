"""What knowledge costs, and what the defaults save. Each case is timed beside its baseline."""

import argparse
import json
import os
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
from transformers import AutoModelForSequenceClassification, AutoTokenizer, BertConfig, BertModel

from knowledge_bert import KnowledgeBertForSequenceClassification, KnowledgeBertTokenizer, KnowledgePack, load, train
from knowledge_bert.data.sources import Source
from knowledge_bert.data.splits import read_examples
from knowledge_bert.files.sheets import WRITERS
from knowledge_bert.hub.exporting import export_onnx
from knowledge_bert.inference.checkpoints import open_checkpoint
from knowledge_bert.runtime.decoding import Example, Forward
from knowledge_bert.tasks import Task

COMMAND = "import sys; from knowledge_bert.cli import main; sys.exit(main(sys.argv[1:]))"
# A child's ru_maxrss starts at its parent's size, and this does not.
WITH_PEAK = """import re, sys; from knowledge_bert.cli import main; assert not main(sys.argv[1:])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])"""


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

    def counted(batch: Any, outputs: tuple[str, ...]) -> torch.Tensor:
        results["inputs"] += len(batch["input_ids"])
        return forward(batch, outputs)

    counted.model = forward.model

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

    def zeros(batch: Any, outputs: tuple[str, ...]) -> torch.Tensor:
        return torch.from_numpy(np.zeros((*batch["input_ids"].shape, 2), np.float32))

    zeros.model = None

    def peak(count: int, at_once: int) -> float:
        task.examples_at_once = at_once
        tracemalloc.start()
        list(task.predict(zeros, examples[:count]))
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
    """From texts to decisions, beside sentence-transformers' vectors of the same texts, in batches of the same size."""
    from sentence_transformers import SentenceTransformer

    model = load(flags.model, device=flags.device)
    texts = [each.text for each in sample(model.task, flags)]
    plain = SentenceTransformer(model.task.config.pack["backbone"]["name"], device=flags.device)
    cases = {"ours": model.predict, "plain": plain.encode}
    seconds = race(
        {name: partial(each, texts, batch_size=flags.batch_size) for name, each in cases.items()}, flags.rounds
    )
    return {
        "texts": len(texts),
        "labels": len(model.task.labels),
        **seconds,
        "ratio": seconds["ours"] / seconds["plain"],
    }


def cold(flags: argparse.Namespace) -> dict:
    """A first model with no labels, from the graph's files and an empty cache, beside that of another version."""
    tasks = {
        "mesh": ["--label_entities", data("ohsumed/label_entities.tsv")],
        "esco_jobtitles": ["--labels_from_graph"],
    }

    def first_model(source: Path, graph: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            argv = ["--task", "text-classification", "--model_name_or_path", MINILM, "--output_dir", f"{folder}/model"]
            argv += ["--knowledge", data(f"{graph}/entities.tsv"), data(f"{graph}/triples.tsv"), *tasks[graph]]
            env = {**os.environ, "PYTHONPATH": str(source), "HF_ASSETS_CACHE": f"{folder}/cache"}
            subprocess.run(
                [sys.executable, "-P", "-c", COMMAND, "train", *argv], env=env, check=True, capture_output=True
            )

    sources, results = {"ours": Path(__file__).parent.parent, "baseline": flags.baseline}, {}
    for graph in tasks:
        seconds = race({name: partial(first_model, each, graph) for name, each in sources.items()}, 1, warm_up=False)
        results[graph] = {**seconds, "ratio": seconds["ours"] / seconds["baseline"]}
    return results


def streaming(flags: argparse.Namespace) -> dict:
    """The peak memory of `predict --output`, in MB. The encoder is tiny, so that the rows' share of it shows."""
    with tempfile.TemporaryDirectory() as folder:
        backbone, classifier, rows_file = (Path(folder, name) for name in ("backbone", "classifier", "rows.csv"))
        shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
        for each in BertModel(BertConfig(**shape)), AutoTokenizer.from_pretrained(MINILM):
            each.save_pretrained(backbone)
        train("quickstart", model_name_or_path=backbone, num_train_epochs=0, output_dir=classifier)

        def peak(rows: int, suffix: str) -> float:
            rows_file.write_text("".join(["id,text\n", *(f"{row},morphine {row}\n" for row in range(rows))]))
            argv = ["predict", classifier, rows_file, "--output", f"{folder}/{rows}{suffix}", "--batch_size", "256"]
            return int(subprocess.check_output([sys.executable, "-c", WITH_PEAK, *argv])) / 1000

        return {suffix: {rows: peak(rows, suffix) for rows in (50_000, 500_000)} for suffix in flags.formats}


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
    every_case = tokenizer, model, padding, windows, memory, onnx, predict, cold, streaming, startup
    cases = {case.__name__: case for case in every_case}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("--model", help="A checkpoint; for padding, a backbone. tokenizer and model need none.")
    parser.add_argument("--file", help="windows, memory, onnx, predict: labelled data.")
    parser.add_argument("--samples", type=int, help="Use only this many examples, drawn at random.")
    parser.add_argument("--steps", type=int, default=100, help="padding: how many of the epoch's 1,250 steps to time.")
    parser.add_argument("--rounds", type=int, default=3, help="onnx, predict, startup: how often to time each.")
    parser.add_argument("--baseline", type=Path, help="cold: a checkout of the other version.")
    parser.add_argument(
        "--formats",
        nargs="+",
        default=[each for each in WRITERS if each != ".tsv"],
        help="streaming: those of the output.",
    )
    parser.add_argument("--device", default="cpu", help="predict: where the model runs.")
    parser.add_argument("--batch_size", type=int, default=32)
    arguments = parser.parse_args()
    report({"threads": torch.get_num_threads(), **cases[arguments.case](arguments)})
