"""`build` and `find`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..checking import checked, refuse_unknown, takes_options
from ..files.results import refuse_if_taken
from ..loading import load_config, without_weight_bars
from ..options import BuildOptions, PackOptions
from ..runtime.storage_pack import open_lexicon
from .building import check_pack_inputs, make_pack
from .finding import Finder
from .graph import KnowledgeGraph, as_graph
from .indexing import graph_of
from .pack import KnowledgePack

Name = str | os.PathLike


@takes_options(BuildOptions, PackOptions)
def build(*knowledge: Name | Sequence[Name] | KnowledgeGraph | KnowledgePack, **flags: Any) -> KnowledgePack:
    """Make a graph ready for one backbone. With `output_dir`, the pack is saved too.

    Args:
        knowledge: Graph files, a `KnowledgeGraph`, a DataFrame or a networkx graph; or a pack to cut down or change.
    """
    refuse_unknown(flags, BuildOptions, PackOptions)
    own, arguments = checked(BuildOptions, flags), checked(PackOptions, flags)
    listed = [
        each
        for given in map(as_graph, knowledge)
        for each in (given if isinstance(given, Sequence) and not isinstance(given, str) else [given])
    ]
    sources = [os.fspath(each) if isinstance(each, os.PathLike) else each for each in listed]
    if not sources or not own.backbone:
        raise ValueError(
            'Give the graph and the backbone: build("ontology.obo", backbone="google-bert/bert-base-uncased").'
        )
    check_pack_inputs(sources, arguments)
    if own.output_dir:
        refuse_if_taken(Path(own.output_dir), own.overwrite_output_dir)
    load_config(own.backbone)
    with without_weight_bars():
        pack = make_pack(sources, own.backbone, arguments, own.seed)
    if own.output_dir:
        pack.save_pretrained(own.output_dir)
    return pack


def find(pack: Name | KnowledgePack | KnowledgeGraph, *words: str, top: int = 10) -> list[dict[str, Any]]:
    """Entities that match some words: each with its `entity_id`, `name`, `definition`, `parents` and number `below`.

    Args:
        pack: A pack or a checkpoint, as a folder or a Hub id; a `KnowledgePack`; or a `KnowledgeGraph`.
        words: An id, or words of a name or an alias. Entities with all of them come first.
        top: The most entities to give.
    """
    if isinstance(pack, str | os.PathLike):
        name = os.fspath(pack)
        try:
            pack = KnowledgePack.from_pretrained(name)
        except FileNotFoundError:  # a checkpoint
            pack = graph_of(open_lexicon(name))
    return Finder(pack.graph if isinstance(pack, KnowledgePack) else pack).search(list(words), top)
