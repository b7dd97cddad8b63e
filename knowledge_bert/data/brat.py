"""brat's standoff files: a text in NAME.txt, and its annotations in NAME.ann."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ..files.text import read_lines, suffix_of
from .documents import Annotation, Document, SpanChecker

_SPAN = re.compile(r"(T\w+)\t(\S+) (\d+ \d+(?:;\d+ \d+)*)(?:\t(.*))?")
_REFERENCE = re.compile(r"N\w+\t\S+ (?:\w+:)?(T\w+) (?:Referent:)?(\S+)")


def is_brat(path: str, encoding: str) -> bool:
    given = Path(path)
    return (
        given.is_dir() or suffix_of(path) == ".ann" or (given.suffix == ".txt" and given.with_suffix(".ann").exists())
    )


def _document(path: Path, encoding: str, checker: SpanChecker) -> Document:
    text = "".join(read_lines(path.with_suffix(".txt"), encoding, newline=""))
    spans, ids = {}, defaultdict(list)
    for number, line in enumerate(read_lines(path, encoding), 1):
        if reference := _REFERENCE.match(line):
            ids[reference[1]].append(reference[2])
        elif line.startswith("T"):
            if not (found := _SPAN.fullmatch(line.rstrip("\n"))):
                raise ValueError(f"{path}, line {number} is not a span, as in `T1<tab>Drug 0 7<tab>aspirin`. Mend it.")
            parts = [(int(start), int(end)) for start, end in map(str.split, found[3].split(";"))]
            if span := checker.span(text, parts, found[4], f"{path}, line {number}"):
                spans[found[1]] = *span, found[2]
    return Document(path.stem, str(path), text, [Annotation(*span, "|".join(ids[key])) for key, span in spans.items()])


def read_brat(path: str, encoding: str) -> Iterator[Document]:
    """One pair of files, or all in a folder. Relations, events and attributes are not read."""
    given, checker = Path(path), SpanChecker(path)
    if not (files := sorted(given.rglob("*.ann")) if given.is_dir() else [given.with_suffix(".ann")]):
        raise FileNotFoundError(f"{path} is a folder without brat's .ann files. Give a file, or a folder of brat.")
    yield from (_document(each, encoding, checker) for each in files)
    checker.report()
