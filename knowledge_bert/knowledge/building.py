"""Turn the flags for a graph into a pack."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from transformers import AutoConfig

from ..files.records import among
from ..files.tables import RECORD_SUFFIXES, read_table
from ..files.text import check_exists, read_lines, suffix_of
from ..options import GraphOptions, PackOptions, VectorOptions, changed, pick
from ..runtime.storage_pack import backbone_differences
from .aliases import DictionaryOptions
from .graph import KnowledgeGraph, read_graph, refuse_numbers_as_names
from .pack import KnowledgePack, read_exclusions
from .readers import READERS
from .relinking import cut_off_ids, relink
from .vectors import parse_vectors

logger = logging.getLogger(__name__)

# Graph files, or one of these: a pack's folder or Hub id, a pack, a graph.
Knowledge = Sequence[str | KnowledgePack | KnowledgeGraph]

# The other options of a graph act on one that has been read too.
_READING_FLAGS = {field.name for field in fields(GraphOptions)} - {
    "encoding",
    "semantic_types",
    "hownet_filter",
    "hierarchy",
    "languages",
}
_VECTOR_FLAGS = {field.name for field in fields(VectorOptions)} - {"encoding", "definition_cache"}


def is_pack(knowledge: Knowledge) -> bool:
    if len(knowledge) != 1 or not isinstance(name := knowledge[0], str):
        return len(knowledge) == 1 and isinstance(knowledge[0], KnowledgePack)
    if os.path.isdir(name):
        return not any(Path(name).glob("MRCONSO.*")) and not Path(name, "META").is_dir()
    return not os.path.isfile(name) and suffix_of(name) not in READERS


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)


def _corpus(paths: Sequence[str], encoding: str) -> Iterator[str]:
    """Every text in some files, whatever their columns."""
    for path in paths:
        if suffix_of(path) in (*RECORD_SUFFIXES, ".xlsx"):
            table = read_table(path, among([]), None, encoding, flatten=lambda document, name: iter([(name, document)]))
            yield from (text for _, row in table.rows for text in _strings(row))
        else:
            yield from read_lines(path, encoding)


def check_pack_inputs(knowledge: Knowledge, arguments: PackOptions) -> None:
    parse_vectors(arguments.vectors or "auto")
    files = [each for each in knowledge if isinstance(each, str)]
    if len(files) < len(knowledge) and not (
        is_pack(knowledge) or len(knowledge) == 1 and isinstance(knowledge[0], KnowledgeGraph)
    ):
        raise ValueError("Give the knowledge as graph files, or as one KnowledgeGraph or one KnowledgePack.")
    if is_pack(knowledge) or len(files) < len(knowledge):
        files = []
        if reading := [name for name in changed(arguments) if name in _READING_FLAGS]:
            kind = "pack" if is_pack(knowledge) else "graph"
            raise ValueError(
                f"--{reading[0]} acts when graph files are read, and {knowledge[0]!r} is a {kind}. Give the files."
            )
    embeddings = arguments.graph_embeddings if suffix_of(arguments.graph_embeddings or "") else None
    for path in filter(
        None, (*files, *arguments.corpus, arguments.exclude_file, arguments.graph_embedding_ids, embeddings)
    ):
        check_exists(path)


def make_pack(knowledge: Knowledge, backbone: str, arguments: PackOptions, seed: int) -> KnowledgePack:
    """Open or build the pack."""
    first = knowledge[0]
    if isinstance(first, str) and is_pack(knowledge):
        first = KnowledgePack.from_pretrained(first)
    if isinstance(first, KnowledgePack):
        return _derive(first, backbone, arguments, seed)
    if isinstance(first, str):
        first = read_graph(list(map(str, knowledge)), arguments)
        refuse_numbers_as_names(first, arguments)
    return _build(first, backbone, arguments, _dictionary(arguments, DictionaryOptions()), seed)


def _dictionary(arguments: PackOptions, earlier: DictionaryOptions) -> DictionaryOptions:
    """The flags add to the `earlier` options."""
    added = read_exclusions(arguments.exclude_file, arguments.encoding) if arguments.exclude_file else []
    switches = {name: True for name, value in pick(arguments, DictionaryOptions).items() if value}
    return DictionaryOptions(
        **{**vars(earlier), **switches, "exclude": list(dict.fromkeys([*earlier.exclude, *added]))}
    )


def _build(
    graph: KnowledgeGraph,
    backbone: str,
    arguments: PackOptions,
    dictionary: DictionaryOptions,
    seed: int,
) -> KnowledgePack:
    if arguments.hownet_filter:
        graph = graph.without_short_or_special_names()
    if arguments.hierarchy:
        graph = graph.with_hierarchy(arguments.hierarchy)
    if arguments.languages:
        graph = graph.with_languages(arguments.languages)
    logger.info("Read %s", graph)
    vectors = arguments.vectors or "auto"
    corpus: Iterable[str] | None = _corpus(arguments.corpus, arguments.encoding) if arguments.corpus else None
    options = {**vars(dictionary), **pick(arguments, VectorOptions), "seed": seed}
    return KnowledgePack.build(graph, backbone, vectors, corpus, arguments.semantic_types, **options)


def _derive(stored: KnowledgePack, backbone: str, arguments: PackOptions, seed: int) -> KnowledgePack:
    """Change what the flags ask for. All else stays as the pack has it."""
    stored_control, stored_source = parse_vectors(stored.info["vectors"])
    control, source = parse_vectors(arguments.vectors or stored.info["vectors"], stored_source)
    earlier = DictionaryOptions(**stored.info["linker"])
    dictionary = _dictionary(arguments, earlier)
    if (
        source != stored_source
        or stored_control not in (None, control)
        or arguments.hownet_filter
        or arguments.hierarchy
        or _VECTOR_FLAGS & set(changed(arguments))
        or backbone_differences(stored.info, AutoConfig.from_pretrained(backbone, trust_remote_code=False))
    ):
        logger.info("Computing the vectors again, from the graph in the pack.")
        dim = arguments.dim or (stored.info["dim"] if source == stored_source else None)
        arguments = replace(arguments, vectors=f"{control}:{source}" if control else source, dim=dim)
        pack = _build(stored.graph, backbone, arguments, dictionary, seed)
        return relink(pack, dictionary, [*cut_off, *cut_off_ids(pack)]) if (cut_off := cut_off_ids(stored)) else pack
    pack = stored
    if arguments.languages:
        pack = KnowledgePack(pack.info, pack.lexicon, pack.vectors, pack.graph.with_languages(arguments.languages))
    if dictionary != earlier or arguments.relink or arguments.languages:
        pack = relink(pack, dictionary, cut_off_ids(stored))
    if arguments.corpus or arguments.semantic_types:
        corpus = _corpus(arguments.corpus, arguments.encoding) if arguments.corpus else None
        pack = pack.subset(corpus, arguments.semantic_types)
    return pack.as_control(control, seed) if control and control != stored_control else pack
