"""Readers of graph files. Each is one function in `READERS`."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from ...files.tables import TABLE_SUFFIXES
from ...files.text import check_exists, open_file, suffix_of
from ...options import GraphOptions
from .fragment import Fragment
from .mesh import read_mesh
from .obo import read_obo
from .rdf import read_rdf
from .rdf_syntax import SYNTAXES
from .tabular import read_graph_table
from .umls import read_umls


def _read_xml(path: Path, options: GraphOptions) -> Fragment:
    with open_file(path) as file:
        is_rdf = re.search(rb"<(\w+:)?(RDF|Ontology)\s", file.read(10_000))
    return (read_rdf if is_rdf else read_mesh)(path, options)


def _read_json(path: Path, options: GraphOptions) -> Fragment:
    with open_file(path) as file:
        is_rdf = re.search(rb'"@(context|graph|id)"', file.read(10_000))
    return (read_rdf if is_rdf else read_graph_table)(path, options)


READERS: dict[str, Callable[[Path, GraphOptions], Fragment]] = {
    **dict.fromkeys(TABLE_SUFFIXES, read_graph_table),
    ".rrf": read_umls,
    ".json": _read_json,
    ".xml": _read_xml,
    ".obo": read_obo,
    **dict.fromkeys(SYNTAXES, read_rdf),
}


def read_fragment(path: str | os.PathLike, options: GraphOptions) -> Fragment:
    check_exists(path)
    path = Path(path)
    suffix = ".rrf" if path.is_dir() else suffix_of(path)
    if not suffix and path.name.startswith("desc"):  # the NLM publishes desc2025.gz
        suffix = ".xml"
    if suffix not in READERS:
        raise ValueError(
            f"{path} is of no known graph format. Give a UMLS META folder, or a file ending in one of "
            f"{', '.join(READERS)}, gzipped or not."
        )
    return READERS[suffix](path, options)
