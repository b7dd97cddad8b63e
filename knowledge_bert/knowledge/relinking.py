"""Change what a pack links, and keep its vectors and facts."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..runtime.dictionary import find_links
from .aliases import AliasIndex, DictionaryOptions, hash_phrases
from .indexing import build_lexicon, graph_of, index_graph, linkable_entities
from .pack import KnowledgePack
from .variants import spell_out

_NAMES_AT_ONCE = 200_000


def cut_off_ids(pack: KnowledgePack) -> list[str]:
    """The entities that a cut-down pack keeps only as names: its dictionary's options alone would link them."""
    graph, dictionary, stored = pack.graph, DictionaryOptions(**pack.info["linker"]), AliasIndex.of(pack.lexicon)
    uncut = index_graph(graph, linkable_entities(graph, dictionary), dictionary, beside=stored)
    # An entity whose every spelling went to another was outranked, not cut off.
    missed = uncut.alias_rows[~np.isin(uncut.alias_keys, stored.alias_keys)]
    return graph.entities["id"].take(np.setdiff1d(missed, stored.alias_rows) - 1).to_pylist()


def relink(pack: KnowledgePack, dictionary: DictionaryOptions, unlinked_ids: Sequence[str]) -> KnowledgePack:
    """Index the pack's names again, by the rules of this release."""
    graph = pack.graph
    linkable = linkable_entities(graph, dictionary)
    linkable &= ~pc.is_in(graph.entities["id"], pa.array(unlinked_ids, pa.large_string())).to_numpy()
    if dictionary.require_vector:
        linkable &= pack.vectors[1:].any(axis=1)
    index = index_graph(graph, linkable, dictionary)
    if not len(index.alias_keys):
        raise ValueError("No entity of this pack could be linked any more. Loosen the dictionary's options.")
    return _with_index(
        pack, index, {**pack.info, "linker": {**asdict(dictionary), "exclude": list(dictionary.exclude)}}
    )


def _with_index(pack: KnowledgePack, index: AliasIndex, info: dict[str, Any]) -> KnowledgePack:
    remembered = graph_of(pack.lexicon)  # a control's facts and definitions are not its graph's
    remembered.entities = remembered.entities.set_column(2, "aliases", pack.graph.entities["aliases"])
    remembered.info = pack.graph.info
    return KnowledgePack({**info, "graph": remembered.info}, build_lexicon(remembered, index), pack.vectors, pack.graph)


def prefer(pack: KnowledgePack, preferred: np.ndarray) -> KnowledgePack:
    """Link the entities of the mask `preferred` as if they were the whole graph, and the others where they leave room.

    So they win every shared name, and "pain" is found in "pain measurement".
    """
    graph, dictionary, stored = pack.graph, DictionaryOptions(**pack.info["linker"]), AliasIndex.of(pack.lexicon)
    own = index_graph(
        graph, preferred & linkable_entities(graph, dictionary), dictionary, stored, links_every_alias=True
    )
    own_lexicon, others = _with_index(pack, own, pack.info).lexicon, graph.entities.filter(~preferred)
    names = pa.chunked_array(others["name"].chunks + pc.list_flatten(others["aliases"]).chunks, pa.large_string())
    kept = np.ones(len(stored.alias_keys), dtype=bool)
    for start in range(0, len(names), _NAMES_AT_ONCE):
        batch = names[start : start + _NAMES_AT_ONCE].combine_chunks()
        parts = spell_out(batch, stored.rules, not dictionary.no_derivations)
        spellings = [each for part in parts for each in part.strings.to_pylist()]
        covering = list(compress(spellings, find_links(own_lexicon, spellings)))
        kept &= ~np.isin(stored.alias_keys, hash_phrases(covering, stored.rules).hashes)
    rest = stored._replace(alias_keys=stored.alias_keys[kept], alias_rows=stored.alias_rows[kept])
    return _with_index(pack, own.over(rest), pack.info)
