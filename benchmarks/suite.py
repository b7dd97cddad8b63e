"""What the graph teaches, on ten data sets, beside the controls. Prints the tables of docs/results.md.

Each finished run is kept, so the same command resumes, and several processes with it share the runs out.
"""

import argparse
import json
import re
import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from common import MINILM, bc5cdr, data
from filelock import FileLock, Timeout
from logistic_baseline import logistic_accuracy

import knowledge_bert as kb
from knowledge_bert.ablation.curve import draw_curve
from knowledge_bert.files.results import load_json, load_lines, write_json, write_text
from knowledge_bert.knowledge.cards import markdown_table
from knowledge_bert.runtime.decisions import TARGET_ACCURACY

CLASSES, TAGS = "text-classification", "token-classification"
ARMS = {
    "graph": {},
    "names": {"fusion": "none", "prior": "names"},
    "none": {"fusion": "none"},
    "logistic": {},
    "setfit": {},
}
ALL = 10**9
TAGGED = "bc5cdr", "foodbase"


class Row(NamedTuple):
    """`decides` adds the decisions, and the baselines that need one label a text and a table of their entities."""

    task: str
    labels: int
    decides: bool = False

    def seeds(self, most: int) -> int:
        """Each labels other rows."""
        return most if 0 < self.labels < ALL else 1

    @property
    def arms(self) -> list[str]:
        has_no_use = {
            "names": self.task in TAGGED,  # a tagger's prior is its dictionary
            "none": not self.labels,
            "logistic": not self.decides,
            "setfit": (self.task, self.labels) not in (("ohsumed", 115), ("attack_tram", 250)),
        }
        return [arm for arm in ARMS if not has_no_use.get(arm)]


class Setup(NamedTuple):
    graph: str
    metric: str
    train: list[dict[str, Any]]
    dev: list[dict[str, Any]]
    flags: dict[str, Any]


ROWS = [
    *(Row("naics", labels, decides=True) for labels in (0, 100, 250, ALL)),
    *(Row("clinc", labels, decides=True) for labels in (0, 100, 750)),
    *(Row("ohsumed", labels, decides=True) for labels in (0, 115, 1000)),
    *(Row("attack_tram", labels, decides=True) for labels in (0, 100, 250, 700)),
    *(Row("esco_jobtitles", labels) for labels in (0, 250)),
    Row("uat_astro", 0),
    Row("esco_skills", 0),
    Row("bc5cdr", 0),
    Row("bc5cdr", 50),
    Row("foodbase", 0),
    Row("trec", 500),
]


def setup_of(task: str) -> Setup:
    if task == "bc5cdr":
        train, dev = (
            [
                {"text": each.text, "entities": [mention._asdict() for mention in each.annotations]}
                for each in bc5cdr(part)
            ]
            for part in ("Training", "Development")
        )
        return Setup(
            "mesh", "f1", train, dev[:200], {"task": TAGS, "label_entities": data("bc5cdr/label_entities.tsv")}
        )
    train, dev = (
        [{"text": row.get("title"), **row} for row in load_lines(Path(data(f"{task}/{part}.jsonl")))]
        for part in ("train", "dev")
    )
    from_graph = {"labels_from_graph": True}
    graph, metric, flags = {
        **{
            name: (name, "accuracy", {"label_entities": data(f"{name}/label_entities.tsv")})
            for name in ("naics", "clinc")
        },
        "ohsumed": ("mesh", "accuracy", {"label_entities": data("ohsumed/label_entities.tsv")}),
        "attack_tram": (task, "accuracy", {"label_entities": {row.get("label"): row.get("label") for row in train}}),
        "esco_jobtitles": (task, "accuracy", from_graph),
        "uat_astro": (task, "rp_at_5", from_graph),
        "esco_skills": (task, "rp_at_5", from_graph),
        "foodbase": ("wordnet", "f1", {"task": TAGS, "label_entities": {"FOOD": ["n00021265", "n07555863"]}}),
        "trec": ("wordnet", "accuracy", {}),
    }[task]
    return Setup(graph, metric, train, dev, {"task": CLASSES, **flags})


def pack_of(graph: str, options: argparse.Namespace) -> Path:
    folder = options.output_dir
    with FileLock(folder / f"{graph}.lock"):
        if not (folder / graph / "knowledge_pack.json").exists():
            kb.build(
                data(f"{graph}/entities.tsv"),
                data(f"{graph}/triples.tsv"),
                backbone=options.backbone,
                output_dir=folder / graph,
            )
    return folder / graph


def decisions_of(run: kb.TrainingRun, dev: list[dict[str, Any]]) -> dict[str, float | None]:
    results = run.report([each for each in dev if each["label"]]).results
    (accepted, _, none), outside = results["decisions"], [each["text"] for each in dev if not each["label"]]
    return {
        "score": results["accuracy"],
        "accepted": accepted["share"],
        "estimated": run.report["decisions"]["accepted_share"],
        "accepted_right": accepted["accuracy"],
        "calibration_error": results["calibration_error"],
        "none": none["share"],
        "none_outside": fmean(each["decision"] == "none" for each in run.predict(outside)) if outside else None,
        "labels_without_rows": results["training"][1]["accuracy"] if results["training"] else None,
    }


def score(row: Row, arm: str, seed: int, options: argparse.Namespace) -> dict[str, Any]:
    setup = setup_of(row.task)
    start = seed * row.labels % max(len(setup.train), 1)
    train = setup.train[start:] + setup.train[:start]
    if arm == "setfit":
        job = {"model": options.backbone, "seed": seed, "bf16": options.bf16}
        job |= {
            name: [{key: each[key] for key in ("text", "label")} for each in rows]
            for name, rows in (("train", train[: row.labels]), ("dev", setup.dev))
        }
        script = Path(__file__).with_name("setfit_baseline.py")
        done = subprocess.run(
            [options.setfit_python, script], input=json.dumps(job), stdout=subprocess.PIPE, text=True, check=True
        )
        return {"score": json.loads(done.stdout.splitlines()[-1])["eval_accuracy"]}
    pack = pack_of(setup.graph, options)
    if arm == "logistic":
        dev, table = [each for each in setup.dev if each["label"]], setup.flags["label_entities"]
        return {"score": logistic_accuracy(options.backbone, pack, table, train[: row.labels], dev, options.bf16)}
    flags = {**setup.flags, **ARMS[arm], "seed": seed, "bf16": options.bf16, "use_cpu": options.bf16}
    if row.labels:
        flags |= {"train_dataset": train, "max_train_samples": row.labels, "first_rows": True}
    is_declared = "label_entities" in flags or "labels_from_graph" in flags
    # The other training texts are the unlabelled ones, where the graph says what the labels are.
    if arm != "none" and flags["task"] == CLASSES and is_declared and row.labels < len(train):
        flags["unlabelled_dataset"] = [each["text"] for each in train]
    if arm == "graph" and flags["task"] == CLASSES:
        flags["adapt_encoder"] = options.adapt_encoder
        flags["second_opinion"] = options.second_opinion if flags.get("unlabelled_dataset") else None
    decides = arm == "graph" and row.decides
    # A row's decisions take two more fine-tunings, which the controls have no use for.
    flags |= {"calibrate": decides, "eval_dataset": None if decides else setup.dev}
    run = kb.train(model_name_or_path=options.backbone, knowledge=pack, **flags)
    return decisions_of(run, setup.dev) if decides else {"score": run.metrics[f"eval_{setup.metric}"]}


def runs(options: argparse.Namespace) -> Iterator[tuple[Row, str, int, Path]]:
    """Every first seed comes before any second one."""
    for seed in range(options.seeds):
        for row in ROWS:
            for arm in row.arms:
                if seed < (1 if arm == "setfit" else row.seeds(options.seeds)):
                    yield row, arm, seed, options.output_dir / f"{row.task}-{row.labels}-{arm}-{seed}.json"


def summarize(options: argparse.Namespace) -> str:
    scores: dict[tuple[Row, str], list[float]] = {}
    for row, arm, _, path in runs(options):
        if path.exists():
            scores.setdefault((row, arm), []).append(100 * load_json(path)["score"])
    means = {key: fmean(values) for key, values in scores.items()}
    lines = {"graph": "knowledge", "names": "names", "none": "none"}
    curve = [
        {"labels": row.labels, **{line: means[row, arm] for arm, line in lines.items() if (row, arm) in means}}
        for row in ROWS
        if row.task == "ohsumed"
    ]
    if all(len(point) > 1 for point in curve):
        write_text(options.output_dir / "learning-curve.svg", draw_curve(curve, "Accuracy on Ohsumed titles"))

    def cell(row: Row, arm: str) -> str:
        if arm not in row.arms:
            return "–"
        return f"{means[row, arm]:.1f}" if len(scores.get((row, arm), ())) == row.seeds(options.seeds) else "unfinished"

    columns = [arm for arm in ARMS if arm != "setfit"]
    table = [
        [row.task, "all" if row.labels == ALL else f"{row.labels:,}", *(cell(row, arm) for arm in columns)]
        for row in ROWS
    ]
    setfit = [f"SetFit on {row.task}, first seed: {mean:.1f}" for (row, arm), mean in means.items() if arm == "setfit"]
    return "\n\n".join([markdown_table(["Task", "Labels", *columns], table), *setfit])


def summarize_decisions(options: argparse.Namespace) -> str:
    columns = {
        "score": "Accuracy",
        "accepted": "Accepted",
        "estimated": "Its own estimate",
        "accepted_right": "Accepted and right",
        "calibration_error": "Calibration error",
        "none": "None",
        "none_outside": "None, where no label fits",
        "labels_without_rows": "Accuracy on labels without rows",
    }
    found: dict[Row, list[dict[str, Any]]] = {}
    for row, arm, _, path in runs(options):
        if arm == "graph" and row.decides and path.exists():
            found.setdefault(row, []).append(load_json(path))

    def mean(results: list[dict[str, Any]], key: str) -> str:
        values = [each[key] for each in results if each[key] is not None]
        return f"{100 * fmean(values):.1f}" if values else "–"

    def misses(results: list[dict[str, Any]]) -> list[str]:
        right = [each["accepted_right"] for each in results if each["accepted_right"] is not None]
        missed = sum(each < TARGET_ACCURACY for each in right)
        return [f"{missed} of {len(right)}", f"{100 * min(right):.1f}"] if right else ["–", "–"]

    table = [
        [row.task, "all" if row.labels == ALL else f"{row.labels:,}", len(results)]
        + [*(mean(results, key) for key in columns), *misses(results)]
        for row, results in found.items()
    ]
    return markdown_table(["Task", "Labels", "Runs", *columns.values(), "Runs that miss", "The worst"], table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output_dir", type=Path, default=Path("runs/suite"))
    parser.add_argument("--backbone", default=MINILM, help="Give each backbone an output_dir of its own.")
    parser.add_argument(
        "--adapt_encoder", action="store_true", help="For the graph's classifiers; in an output_dir too."
    )
    parser.add_argument("--second_opinion", help="The same, where they have unlabelled texts.")
    parser.add_argument("--seeds", type=int, default=1, help="How many draws of the labelled rows to average.")
    parser.add_argument("--only", default="", help="A pattern for the runs' names, which are TASK-LABELS-ARM-SEED.")
    parser.add_argument("--bf16", action="store_true", help="On the CPU, if it has bfloat16 instructions.")
    parser.add_argument(
        "--setfit_python", help="The Python of an environment with setfit. Without it, SetFit is not run."
    )
    options = parser.parse_args()
    options.output_dir.mkdir(parents=True, exist_ok=True)
    for row, arm, seed, path in runs(options):
        if not re.search(options.only, path.stem) or (arm == "setfit" and not options.setfit_python):
            continue
        try:
            with FileLock(path.with_suffix(".lock"), timeout=0):
                if not path.exists():
                    start = time.monotonic()
                    result = {**score(row, arm, seed, options), "seconds": time.monotonic() - start}
                    # The peak is the process's so far: for one run's own, make that run alone with --only.
                    result["peak_gb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
                    write_json(path, result)
                    print(path.stem, result, file=sys.stderr)
        except Timeout:
            continue
    print(summarize(options), summarize_decisions(options), sep="\n\n")


if __name__ == "__main__":
    main()
