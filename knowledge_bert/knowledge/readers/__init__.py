"""Readers of graph files. Each is one function in `READERS`."""

import os
from collections.abc import Callable
from pathlib import Path

from ...files.tables import TABLE_SUFFIXES
from ...files.text import check_exists, suffix_of
from .fragment import Fragment, ReadOptions
from .mesh import read_mesh
from .obo import read_obo
from .rdf import read_rdf
from .tabular import read_graph_table
from .umls import read_umls

READERS: dict[str, Callable[[Path, ReadOptions], Fragment]] = {
    **dict.fromkeys(TABLE_SUFFIXES, read_graph_table),
    ".rrf": read_umls,
    ".xml": read_mesh,
    ".obo": read_obo,
    ".nt": read_rdf,
    ".ttl": read_rdf,
}


def read_fragment(path: str | os.PathLike, options: ReadOptions) -> Fragment:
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
