"""Abstracts a second of MEDIC's linker, beside that of another version. Each makes its own, and they take turns."""

import argparse
import os
import statistics
import subprocess
import sys
from pathlib import Path

from common import MINILM, data, report

# It runs under both versions. Each round has a new process, as a linker remembers the phrases that it has looked up.
TIMED = """
import json, sys, time
import knowledge_bert as kb
backbone, texts, *graph = sys.argv[1:]
run = kb.train(task="entity-linking", model_name_or_path=backbone, knowledge=graph)
texts = [json.loads(line)["text"] for line in open(texts)]
run.predict(["The first text makes the index of spellings, such as that of gout."])
start = time.perf_counter()
run.predict(texts)
print(len(texts) / (time.perf_counter() - start))
"""


def speed(source: Path) -> float:
    files = map(data, ["ncbi_disease/dev.jsonl", "medic/entities.tsv", "medic/triples.tsv"])
    command = [sys.executable, "-P", "-c", TIMED, MINILM, *files]
    return float(subprocess.check_output(command, env={**os.environ, "PYTHONPATH": str(source)}).split()[-1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", type=Path, help="A checkout of the other version.")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    rounds = [(speed(options.baseline), speed(Path(__file__).parent.parent)) for _ in range(options.rounds)]
    baseline, ours = map(statistics.median, zip(*rounds, strict=True))
    report({"baseline": baseline, "ours": ours, "ratio": ours / baseline})
