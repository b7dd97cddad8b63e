"""Change what a pack links, and keep its vectors and facts."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .aliases import LinkerOptions
from .indexing import index_graph, linkable_entities, seal
from .pack import KnowledgePack


def cut_off_ids(pack: KnowledgePack) -> list[str]:
    """The entities that a cut-down pack keeps only as names: its linker's options alone would link them."""
    graph, linker = pack.graph, LinkerOptions(**pack.info["linker"])
    uncut = index_graph(graph, linkable_entities(graph, linker), linker)
    return graph.entities["id"].take(np.setdiff1d(uncut.alias_rows, pack.lexicon.arrays["alias_rows"]) - 1).to_pylist()


def relink(pack: KnowledgePack, linker: LinkerOptions, unlinked_ids: Sequence[str]) -> KnowledgePack:
    graph = pack.graph
    linkable = linkable_entities(graph, linker)
    linkable &= ~pc.is_in(graph.entities["id"], pa.array(unlinked_ids, pa.large_string())).to_numpy()
    if linker.require_vector:
        linkable &= pack.vectors[1:].any(axis=1)
    index = index_graph(graph, linkable, linker)
    if not len(index.alias_keys):
        raise ValueError("No entity of this pack could be linked any more. Loosen the linker's options.")
    description = pack.lexicon.description
    lexicon = seal({**pack.lexicon.arrays, **index._asdict()}, description["relations"], description["graph"])
    info = {**pack.info, "linker": {**asdict(linker), "exclude": list(linker.exclude)}}
    return KnowledgePack(info, lexicon, pack.vectors, graph)
