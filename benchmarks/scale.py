"""Build and load a generated graph of the UMLS's size, beside one of a tenth of that size.

The graph is written as a UMLS META folder. Every step runs in a process of its own, so that its memory is its own.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import MINILM, report

LOAD = """
import json, pickle, sys, time, psutil
from knowledge_bert import KnowledgeBertTokenizer
from transformers import AutoTokenizer
kind, process = {"ours": KnowledgeBertTokenizer, "plain": AutoTokenizer}[sys.argv[1]], psutil.Process()
texts = [line.split("|")[14] for line, _ in zip(open(sys.argv[3]), range(20000))]
before, start = process.memory_info(), time.perf_counter()
tokenizer = kind.from_pretrained(sys.argv[2])
seconds = time.perf_counter() - start
for first in range(0, len(texts), 500):
    tokenizer(texts[first : first + 500])
after = process.memory_info()
print(json.dumps({
    "seconds": seconds,
    "added_mb": (after.rss - before.rss) / 1e6,
    "of_which_shared_mb": (after.shared - before.shared) / 1e6,
    "sent_to_a_worker_mb": len(pickle.dumps(tokenizer)) / 1e6,
}))
"""
SAVE = """
import sys
from knowledge_bert import KnowledgeBertModel, KnowledgeBertTokenizer
from transformers import AutoModel, AutoTokenizer
for kind in KnowledgeBertModel, KnowledgeBertTokenizer:
    kind.from_backbone(sys.argv[1], sys.argv[2] + "/pack").save_pretrained(sys.argv[2] + "/ours")
for kind in AutoModel, AutoTokenizer:
    kind.from_pretrained(sys.argv[1]).save_pretrained(sys.argv[2] + "/plain")
"""


def write_graph(folder: Path, entities: int) -> None:
    """2.5 names of 1 to 7 words an entity, a hierarchy with 1.25 parents each, types, and a tenth with definitions."""
    random = np.random.default_rng(0)
    syllables = [a + b for a in "bcdfglmnprstv" for b in "aeiou"]
    words = np.array(["".join(random.choice(syllables, random.integers(2, 6))) for _ in range(200_000)], dtype=object)

    def phrases(count: int, shortest: int, longest: int) -> list[str]:
        chosen = words[(len(words) ** random.random((count, longest))).astype(int) - 1].tolist()  # Zipf's law
        return [
            " ".join(row[:size])
            for row, size in zip(chosen, random.integers(shortest, longest + 1, count), strict=True)
        ]

    def append(name: str, lines: list[str]) -> None:
        with (folder / f"{name}.RRF").open("a") as file:
            file.writelines(lines)

    for first in range(0, entities, 100_000):
        ids = np.arange(first, min(first + 100_000, entities))
        named = np.sort(np.concatenate([ids, ids, ids[::2]]))
        atoms = zip(named.tolist(), phrases(len(named), 1, 7), strict=True)
        append("MRCONSO", [f"C{i:07}|ENG|P|L|PF|S|Y|A||||SRC|PT|X|{name}|0|N||\n" for i, name in atoms])
        definitions = zip(ids[::10].tolist(), phrases(len(ids[::10]), 10, 40), strict=True)
        append("MRDEF", [f"C{i:07}|A|AT||SRC|{text}|N||\n" for i, text in definitions])
        append("MRSTY", [f"C{i:07}|T{i % 127:03}|A|Type {i % 127}|AT||\n" for i in ids.tolist()])
        children = np.concatenate([ids, ids[::4]])
        steps = list(
            zip(
                children.tolist(),
                (children * random.uniform(0.05, 0.3, len(children))).astype(int).tolist(),
                strict=True,
            )
        )
        append("MRREL", [f"C{parent:07}|A|AUI|CHD|C{child:07}|A|AUI|isa|R||SRC|SRC|||N||\n" for child, parent in steps])
        append(
            "MRREL",
            [f"C{child:07}|A|AUI|PAR|C{parent:07}|A|AUI|inverse_isa|R||SRC|SRC|||N||\n" for child, parent in steps],
        )


def measure(entities: int, folder: Path) -> dict:
    write_graph(folder, entities)
    command = [
        "-m",
        "knowledge_bert.cli",
        "build",
        str(folder),
        "--backbone",
        MINILM,
        "--dim",
        "50",
        "--output_dir",
        f"{folder}/pack",
    ]
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen([sys.executable, *command]).pid, 0)
    if status:
        raise SystemExit("The build failed.")
    results = {
        "entities": entities,
        "build_seconds": time.perf_counter() - start,
        "build_peak_gb": usage.ru_maxrss * 1024 / 1e9,
    }
    subprocess.run([sys.executable, "-c", SAVE, MINILM, folder], check=True)
    for kind in "ours", "plain":
        loaded = subprocess.check_output([sys.executable, "-c", LOAD, kind, folder / kind, folder / "MRCONSO.RRF"])
        results[f"{kind}_tokenizer"] = json.loads(loaded)
    ours, plain = ((folder / kind / "model.safetensors").stat().st_size for kind in ("ours", "plain"))
    return {
        **results,
        "table_mb": (ours - plain) / 1e6,
        "lexicon_mb": (folder / "ours/lexicon.safetensors").stat().st_size / 1e6,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entities", type=int, nargs="+", default=[320_000, 3_200_000])
    for size in parser.parse_args().entities:
        with tempfile.TemporaryDirectory() as scratch:
            report(measure(size, Path(scratch)))
