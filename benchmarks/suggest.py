"""Rows that `suggest` picks, in rounds, against as many random ones. Prints the table of docs/results.md.

The texts are encoded once, and each round fits the prior as `train` does.
"""

import argparse
from statistics import fmean

import numpy as np
from encoded import EncodedTask
from suite import setup_of

from knowledge_bert.inference.suggesting import doubts_of, most_useful
from knowledge_bert.knowledge.cards import markdown_table

TASKS, DRAWS, ROUNDS, ROWS_A_ROUND, POOL = ("attack_tram", "clinc", "naics"), 5, 10, 20, 2000


def accuracies(task: str, in_bf16: bool) -> list[float]:
    """With no labels, with random rows and with suggested ones. Each draw has its own pool of training texts."""
    setup = setup_of(task)
    encoded = EncodedTask(setup, setup.train + [row for row in setup.dev if row["label"]], in_bf16)
    dev, found = np.arange(len(setup.train), encoded.texts.size), []
    for draw in range(DRAWS):
        pool = np.random.default_rng(draw).permutation(len(setup.train))[: min(POOL, 9 * len(setup.train) // 10)]
        picked = pool[:0]
        for _ in range(ROUNDS):
            rest = pool[~np.isin(pool, picked)]
            logits = encoded.fit(picked, rest).logits(encoded.texts.rows(rest))
            picked = np.append(picked, rest[most_useful(*doubts_of(logits), ROWS_A_ROUND)])
        choices = pool[:0], pool[: len(picked)], picked
        found.append([encoded.accuracy(encoded.fit(rows, np.setdiff1d(pool, rows)), dev) for rows in choices])
    return list(map(fmean, zip(*found, strict=True)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bf16", action="store_true", help="Faster on a CPU that has bfloat16 instructions.")
    options = parser.parse_args()
    table = [[task, *(f"{each:.1f}" for each in accuracies(task, options.bf16))] for task in TASKS]
    print(markdown_table(["Task", "No labels", "200 random rows", "200 suggested rows"], table))
