"""Turn the flags for a graph into a pack."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..knowledge.aliases import LinkerOptions
from ..knowledge.graph import KnowledgeGraph
from ..knowledge.pack import KnowledgePack
from ..knowledge.readers import READERS
from ..knowledge.readers.fragment import ReadOptions
from ..knowledge.tables import check_exists, read_json, read_lines, read_table, suffix_of
from ..knowledge.vectors import VectorOptions, parse_vectors
from .arguments import PackArguments, pick

logger = logging.getLogger(__name__)

_GRAPH_FLAGS = ("languages", "sources", "keep_suppressed", "synonym_scopes")


def is_pack(names: Sequence[str]) -> bool:
    """Whether `names` is one pack, as a folder or a Hub id, rather than graph files."""
    if len(names) != 1 or os.path.isfile(names[0]):
        return False
    if os.path.isdir(names[0]):
        return not any(Path(names[0]).glob("MRCONSO.*")) and not Path(names[0], "META").is_dir()
    return suffix_of(names[0]) not in READERS


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)


def _corpus(paths: Sequence[str], encoding: str) -> Iterator[str]:
    """Every text in some files, whatever their columns."""
    for path in paths:
        if suffix_of(path) == ".json" and (document := read_json(path, encoding)) is not None:
            yield from _strings(document)
        elif suffix_of(path) in (".json", ".jsonl", ".ndjson", ".parquet"):
            yield from (text for _, row in read_table(path, (), None, encoding).rows for text in _strings(row))
        else:
            yield from read_lines(path, encoding)


def check_pack_inputs(names: Sequence[str], arguments: PackArguments) -> None:
    parse_vectors(arguments.vectors or "auto")
    for path in (
        *(() if is_pack(names) else names),
        *arguments.corpus,
        arguments.exclude_file,
        arguments.graph_embedding_ids,
        suffix_of(arguments.graph_embeddings or "") and arguments.graph_embeddings,
    ):
        if path:
            check_exists(path)


def make_pack(
    names: Sequence[str], backbone: str, arguments: PackArguments, seed: int, task_texts: Iterable[str] | None = None
) -> KnowledgePack:
    """Open or build the pack. Costly vectors are computed only for what `task_texts` mention, if they are given."""
    check_pack_inputs(names, arguments)
    corpus: Iterable[str] | None = _corpus(arguments.corpus, arguments.encoding) if arguments.corpus else None
    options = pick(arguments, LinkerOptions, VectorOptions)
    if arguments.exclude_file:
        options["exclude"] = list(filter(None, map(str.strip, read_lines(arguments.exclude_file, arguments.encoding))))

    if is_pack(names):
        stored = KnowledgePack.from_pretrained(names[0])
        stored_control, stored_source = parse_vectors(stored.info["vectors"])
        control, source = parse_vectors(arguments.vectors or stored.info["vectors"], stored_source)
        defaults = asdict(PackArguments())
        changed = {key: value for key, value in asdict(arguments).items() if value != defaults[key]}
        if reading := [
            name
            for name in changed
            if name in _GRAPH_FLAGS or name.startswith(("graph_s", "graph_v", "graph_l", "restr"))
        ]:
            raise ValueError(
                f"--{reading[0]} acts when graph files are read, and {names[0]} is a pack. Give the files."
            )
        linker = stored.info["linker"]
        rebuilds = [
            key
            for key in changed
            if key not in ("vectors", "encoding", "corpus", "semantic_types") and not linker.get(key)
        ]
        if source == stored_source and not rebuilds and stored_control in (None, control):
            if corpus is not None or arguments.semantic_types:
                stored = stored.subset(corpus, arguments.semantic_types)
            return stored.as_control(control, seed) if control != stored_control and control else stored
        logger.info("Building the pack again from the graph in %s, with the flags that were given.", names[0])
        graph, vectors = stored.graph, f"{control}:{source}" if control else source
        options |= {key: value for key, value in linker.items() if value and not options.get(key)}
    else:
        vectors = arguments.vectors or "auto"
        described = {name: getattr(arguments, f"graph_{name}") for name in ("source", "version", "license")}
        graph = KnowledgeGraph.from_files(*names, **pick(arguments, ReadOptions, "restricted"), **described)
    if arguments.hownet_filter:
        graph = graph.without_short_or_special_names()
    logger.info("Read %s.", graph)
    if corpus is None and task_texts is not None and "definition" in parse_vectors(vectors)[1]:
        logger.warning("Only the entities that the task's data mentions get vectors. `knowledge-bert build` does all.")
        corpus = task_texts
    return KnowledgePack.build(graph, backbone, vectors, corpus, arguments.semantic_types, seed=seed, **options)
