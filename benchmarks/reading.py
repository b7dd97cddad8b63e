"""The seconds that reading a taxonomy takes, at 30,000 rows and at 300,000, beside those of the csv module alone."""

import csv
import logging
import tempfile
from collections.abc import Callable
from itertools import islice, product
from pathlib import Path

from common import race

from knowledge_bert import KnowledgeGraph
from knowledge_bert.knowledge.cards import markdown_table

SIZES = 30_000, 300_000


def name(code: str) -> str:
    return f"Trade {code}"


def above(code: str) -> list[str]:
    return [name(code[:end]) for end in range(1, len(code) + 1)]


SHAPES: dict[str, tuple[list[str], Callable[[str], list[str]]]] = {
    "Parents": (["id", "name", "parent"], lambda code: [code, name(code), code[:-1]]),
    "Codes": (["code", "title"], lambda code: [code, name(code)]),
    "Levels": ([f"Level {number}" for number in range(1, 7)], above),
    "Paths": (["path"], lambda code: [" > ".join(above(code))]),
    "An outline": (["level", "name"], lambda code: [str(len(code)), name(code)]),
}


def seconds(shape: str, size: int, path: Path) -> dict[str, float]:
    codes = sorted(
        islice(("".join(each) for depth in range(1, 7) for each in product("123456789", repeat=depth)), size)
    )
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([SHAPES[shape][0], *map(SHAPES[shape][1], codes)])
    assert len(KnowledgeGraph.from_files(path).edges) == size - 9
    cases = {
        "ours": lambda: KnowledgeGraph.from_files(path),
        "csv": lambda: list(csv.DictReader(path.open(newline=""))),
    }
    return race(cases, 1, warm_up=False)


if __name__ == "__main__":
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        found = {shape: [seconds(shape, size, Path(folder, "graph.csv")) for size in SIZES] for shape in SHAPES}
    table = [[shape, *(f"{each['ours']:.1f} ({each['csv']:.2f})" for each in sizes)] for shape, sizes in found.items()]
    print(markdown_table(["Shape", *(f"{size:,} rows" for size in SIZES)], table))
