"""The time and the memory of each step of coding a sheet, at the usual size and at ten times its rows and labels.

The usual size is NAICS. The large one has ESCO's 14,534 skills as labels, and their aliases as labelled rows. Each size
runs in a process of its own with an empty cache, and the times leave the imports out.
"""

import csv
import multiprocessing
import random
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd
from common import data
from suite import setup_of

from knowledge_bert import load, train
from knowledge_bert.knowledge.cards import markdown_table

Rows = list[dict[str, Any]]


def rows_of(graph: str) -> tuple[Rows, Rows, dict[str, Any]]:
    """Those to train on, those to code, and the flags that name the labels."""
    naics = setup_of("naics")
    if graph == "naics":
        return naics.train, naics.dev, naics.flags
    entities = pd.read_csv(data(f"{graph}/entities.tsv"), sep="\t", quoting=csv.QUOTE_NONE).dropna(subset="aliases")
    aliases = [{"text": alias, "label": each.id} for each in entities.itertuples() for alias in each.aliases.split("|")]
    rows, first = random.Random(0).sample(aliases, 10 * len(naics.train + naics.dev)), 10 * len(naics.train)
    return rows[:first], rows[first:], setup_of(graph).flags


def measure(graph: str) -> dict[str, str]:
    labelled, sheet, flags = rows_of(graph)
    with tempfile.TemporaryDirectory() as scratch:
        model, files = Path(scratch, "model"), [data(f"{graph}/{name}.tsv") for name in ("entities", "triples")]
        flags |= {"knowledge": files, "definition_cache": scratch, "output_dir": model, "overwrite_output_dir": True}
        texts = [{"text": row["text"]} for row in sheet]
        steps = {
            "The first `train`": lambda: train(**flags, train_dataset=labelled[20:]),
            "`train` with 20 more rows": lambda: train(**flags, train_dataset=labelled),
            "`predict` to a workbook": lambda: load(model).predict_file(texts, Path(scratch, "coded.xlsx")),
            "`suggest`": lambda: load(model).suggest(texts),
            "`report`": lambda: load(model).report(sheet).to_html(),
        }
        found = {"Rows to train on; to code": f"{len(labelled):,}; {len(sheet):,}"}
        for name, step in steps.items():
            start = time.perf_counter()
            step()
            found[name] = f"{time.perf_counter() - start:.1f} s"
    return found | {"Peak memory": f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.1f} GB"}


if __name__ == "__main__":
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        usual, large = pool.map(measure, ["naics", "esco_skills"])
    print(markdown_table(["", "1,057 labels", "14,534 labels"], [[name, usual[name], large[name]] for name in usual]))
