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
import json, os, sys, time
import knowledge_bert as kb
folder, backbone, texts, *graph = sys.argv[1:]
if not os.path.exists(folder):
    kb.train(task="entity-linking", model_name_or_path=backbone, knowledge=graph, output_dir=folder)
texts = [json.loads(line)["text"] for line in open(texts)]
start = time.perf_counter()
kb.predict(folder, texts)
print(len(texts) / (time.perf_counter() - start))
"""


def speed(source: Path, linker: Path) -> float:
    files = map(data, ["ncbi_disease/dev.jsonl", "medic/entities.tsv", "medic/triples.tsv"])
    command = [sys.executable, "-P", "-c", TIMED, linker, MINILM, *files]
    return float(subprocess.check_output(command, env={**os.environ, "PYTHONPATH": str(source)}).split()[-1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", type=Path, help="A checkout of the other version.")
    parser.add_argument("--output_dir", type=Path, default=Path("runs/linker_speed"))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    sources = {"baseline": options.baseline, "ours": Path(__file__).parent.parent}
    rounds = [[speed(each, options.output_dir / name) for name, each in sources.items()] for _ in range(options.rounds)]
    baseline, ours = map(statistics.median, zip(*rounds, strict=True))
    report({"baseline": baseline, "ours": ours, "ratio": ours / baseline})
