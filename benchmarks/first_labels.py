"""What a start on some labels does to the accuracy on all, on CLINC's intents. Prints the table of docs/results.md."""

import argparse
import random
from pathlib import Path
from statistics import fmean
from typing import Any

from common import MINILM, data

import knowledge_bert as kb
from knowledge_bert.files.results import load_lines
from knowledge_bert.knowledge.cards import markdown_table

STARTS = {15: [(1, 5), (3, 10), (7, 10)], 130: [(1, 5), (3, 8), (65, 8)]}  # how many labels, and rows of each
DRAWS, TEXTS = 3, 600

Rows = list[dict[str, Any]]


def accuracies(size: int, draw: int, bf16: bool) -> dict[str, list[float]]:
    """For each kind of file, without and with unlabelled texts."""
    generator = random.Random(draw)
    train, dev = (load_lines(Path(data(f"clinc/{part}.jsonl"))) for part in ("train", "dev"))
    labels = generator.sample(sorted({row["label"] for row in train}), size)
    train, dev = ([row for row in generator.sample(rows, len(rows)) if row["label"] in labels] for rows in (train, dev))
    pack = kb.build(data("clinc/entities.tsv"), data("clinc/triples.tsv"), backbone=MINILM)

    def scores(rows: Rows, unlabelled: Rows, scored: Rows) -> list[float]:
        flags = {"task": "text-classification", "model_name_or_path": MINILM, "knowledge": pack, "bf16": bf16}
        flags |= {"label_entities": dict(zip(labels, labels, strict=True)), "use_cpu": bf16}
        flags |= {"train_dataset": rows or None, "eval_dataset": scored[:TEXTS]}
        runs = (kb.train(**flags, unlabelled_dataset=each) for each in (None, unlabelled[:TEXTS]))
        return [100 * run.metrics["eval_accuracy"] for run in runs]

    found = {"No rows": scores([], train, dev)}
    for count, each in STARTS[size]:
        rows = [row for label in labels[:count] for row in [row for row in train if row["label"] == label][:each]]
        found[f"{each} rows each of {count}"] = scores(rows, train, dev)

    def skewed(rows: Rows) -> Rows:
        """The k-th label is 1/k as common as the first."""
        return generator.choices(rows, [1 / (labels.index(row["label"]) + 1) for row in rows], k=TEXTS)

    train, dev = skewed(train), skewed(dev)
    return found | {
        "Skewed texts, no rows": scores([], train, dev),
        "100 rows of those": scores(train[:100], train, dev),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bf16", action="store_true", help="Faster on a CPU that has bfloat16 instructions.")
    options, table = parser.parse_args(), []
    for size in STARTS:
        draws = [accuracies(size, draw, options.bf16) for draw in range(DRAWS)]
        table += [
            [size, name, *(f"{fmean(each[name][at] for each in draws):.1f}" for at in (0, 1))] for name in draws[0]
        ]
    print(markdown_table(["Intents", "Labelled rows", "Alone", "With unlabelled texts"], table))


if __name__ == "__main__":
    main()
