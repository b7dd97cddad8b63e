"""Readers of graph files. Each is one function in `READERS`."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from ...files.tables import TABLE_SUFFIXES, pandas_rows
from ...files.text import check_exists, open_file, read_json, suffix_of
from ...options import GraphOptions
from .fragment import Fragment
from .headers import field_of
from .mesh import read_mesh
from .nested import is_nested, read_yaml, table_of_tree
from .obo import read_obo
from .obo_graphs import is_obo_graph, read_obo_graph
from .rdf import read_rdf
from .rdf_syntax import SYNTAXES
from .shapes import fragment_of_table
from .tabular import read_graph_table
from .umls import read_umls


def _read_xml(path: Path, options: GraphOptions) -> Fragment:
    with open_file(path) as file:
        is_rdf = re.search(rb"<(\w+:)?(RDF|Ontology)\s", file.read(10_000))
    return (read_rdf if is_rdf else read_mesh)(path, options)


def _read_json(path: Path, options: GraphOptions) -> Fragment:
    with open_file(path) as file:
        is_rdf = re.search(rb'"@(context|graph|id)"', file.read(10_000))
    if is_rdf:
        return read_rdf(path, options)
    if is_obo_graph(document := read_json(path, options.encoding)):
        return read_obo_graph(document, path, options)
    is_flat = isinstance(document, list) and not any(map(is_nested, document))
    if (
        not document
        or is_flat
        or isinstance(document, dict)
        and pandas_rows(document, lambda name: bool(field_of(name)))
    ):
        return read_graph_table(path, options)
    return fragment_of_table(table_of_tree(document, str(path)), options)


def _read_yaml(path: Path, options: GraphOptions) -> Fragment:
    if not isinstance(document := read_yaml(path, options.encoding), list | dict):
        raise ValueError(f"{path} holds no list and no mapping. Give a tree of names, or a list of entities.")
    return fragment_of_table(table_of_tree(document, str(path)), options)


READERS: dict[str, Callable[[Path, GraphOptions], Fragment]] = {
    **dict.fromkeys((*TABLE_SUFFIXES, ".md"), read_graph_table),
    **dict.fromkeys((".yaml", ".yml"), _read_yaml),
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
