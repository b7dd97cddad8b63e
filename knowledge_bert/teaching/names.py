"""Make an entity linker's index: from the graph's names, synonyms and definitions, and then from labelled mentions."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc
import torch
from scipy import sparse
from sklearn.preprocessing import normalize
from torch import Tensor

from ..knowledge.aliases import LinkerOptions
from ..knowledge.encoder import Encoder
from ..knowledge.indexing import linkable_entities
from ..knowledge.pack import KnowledgePack
from ..knowledge.relinking import cut_off_ids
from ..name_index import NameIndex
from ..spelling import is_acronym, terms_of
from .teacher import Teacher

MAX_NAMES = 3_000_000
_WIDTH = 256
_SHRINKAGE = 0.4
_DEFINITION_CHARACTERS = 120
# What a name gains beside its likeness.
_OWN_NAME, _GENERALITY, _NAMES_OF_ENTITY = 0.02, 0.015, 0.01
_LABELLED_NAME, _LABELLED_ENTITY = 0.04, 0.02


def _entities(pack: KnowledgePack, members: np.ndarray) -> np.ndarray:
    wanted = members & linkable_entities(pack.graph, LinkerOptions(**pack.info["linker"]))
    wanted[[pack.lexicon.row(each) - 1 for each in cut_off_ids(pack)]] = False
    positions = np.flatnonzero(wanted)
    count = len(positions) + pc.list_value_length(pack.graph.entities["aliases"]).to_numpy()[positions].sum()
    if not 0 < count <= MAX_NAMES:
        raise ValueError(
            f"A linker takes from 1 to {MAX_NAMES:,} names, and these entities have {count:,}. Choose branches with "
            "--labels_under, or types with --semantic_types."
        )
    return positions


def _distinct_names(entities: list[dict[str, Any]], with_aliases: bool) -> Iterator[tuple[int, str]]:
    """Each entity's own name, and then its aliases that differ by more than order and inflection."""
    listed = [[each["name"], *(each["aliases"] if with_aliases else ())] for each in entities]
    terms = iter(terms_of([name for names in listed for name in names]))
    for place, names in enumerate(listed):
        alike: dict[Any, str] = {}
        for name in names:
            key = frozenset(next(terms)), is_acronym(name)
            is_better = key in alike and "," in alike[key] and "," not in name  # an encoder knows no inverted headings
            if not alike or is_better or (key not in alike and key[0] and any(map(str.isalpha, name))):
                alike[key] = name
        yield from ((place, name) for name in alike.values())


def _synonym_metric(vectors: np.ndarray, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A centre and a projection that shrink the directions in which synonyms differ, and keep the widest others."""
    sizes, width = np.bincount(entities), vectors.shape[1]
    means = sparse.csr_matrix((1 / sizes[entities], (entities, np.arange(len(entities)))), dtype=np.float32) @ vectors
    differences = (vectors - means[entities]) / np.sqrt(sizes, dtype=np.float32)[entities, None]
    within = differences.T @ differences
    # A graph with few names shows too little to go by.
    belief = (len(entities) - len(sizes)) / (len(entities) - len(sizes) + 4 * width)
    share = (1 - _SHRINKAGE) * belief
    spread, axes = np.linalg.eigh(share * width * within / max(np.trace(within), 1e-9) + (1 - share) * np.eye(width))
    centre, projection = belief * vectors.mean(axis=0), (axes / np.sqrt(spread)).astype(np.float32)
    if len(vectors) > 10 * width:
        projected = (means - centre) @ projection
        projection = projection @ np.linalg.eigh(projected.T @ projected)[1][:, -_WIDTH:]
    return centre.astype(np.float32), projection


def _as_bytes(names: Sequence[str]) -> dict[str, Tensor]:
    encoded = [name.encode(errors="replace") for name in names]
    return {
        "name_bytes": torch.frombuffer(bytearray(b"".join(encoded)), dtype=torch.uint8),
        "name_offsets": torch.tensor([0, *map(len, encoded)]).cumsum(0),
    }


def index_of_graph(teacher: Teacher, encoder: Encoder) -> dict[str, Tensor]:
    """The buffers of a `NameIndex`. The "names" prior has only each entity's own name."""
    assert teacher.pack is not None and teacher.finder is not None
    graph, knows_all = teacher.pack.graph, teacher.prior == "graph"
    positions = _entities(teacher.pack, teacher.meanings.members.getnnz(axis=1) > 0)
    entities = graph.entities.take(positions).to_pylist()
    places, names = zip(*_distinct_names(entities, knows_all), strict=True)
    owners = np.array(places)
    is_own = np.diff(owners, prepend=-1) > 0
    defined = [place for place, each in enumerate(entities) if each["definition"] and knows_all]
    texts = [name.lower() for name in names]
    texts += [f"{entities[i]['name']}: {entities[i]['definition'][:_DEFINITION_CHARACTERS]}" for i in defined]
    encoded = normalize(encoder.encode(texts))
    vectors = encoded[: len(names)]

    descriptions = vectors[is_own]
    descriptions[defined] += 2 * encoded[len(names) :]
    if knows_all:  # an entity without a definition still has its place in the graph
        parents = teacher.finder.parents[positions][:, positions]
        descriptions = (
            normalize(descriptions) + normalize(parents.astype(np.float32), "l1") @ normalize(descriptions) / 2
        )
    centre, projection = _synonym_metric(vectors, owners)
    generality = np.bincount(graph.edges[:, 2], minlength=len(graph))[positions] * knows_all
    entity_bias = _GENERALITY * np.log1p(generality.clip(max=30)) + _NAMES_OF_ENTITY * np.log(np.bincount(owners))
    return {
        **_as_bytes(names),
        "name_entities": torch.tensor(owners, dtype=torch.int32),
        "name_vectors": torch.tensor(normalize((vectors - centre) @ projection)).half(),
        "name_bias": torch.tensor(entity_bias[owners] + _OWN_NAME * is_own).float(),
        "centre": torch.tensor(centre),
        "projection": torch.tensor(projection),
        "entity_rows": torch.tensor(positions + 1, dtype=torch.int32),
        "entity_vectors": torch.tensor(normalize(descriptions)).half(),
        "labelled_mentions": torch.zeros(1, dtype=torch.long),
    }


def with_labelled(
    index: NameIndex, mentions: Counter[tuple[str, int]], count: int, encode: Callable[[Sequence[str]], Tensor]
) -> dict[str, Tensor]:
    """The buffers, with more names: `mentions` counts the texts in which a phrase stood for an entity's row."""
    buffers = {name: each.cpu() for name, each in index.state_dict().items()}
    places = {row: place for place, row in enumerate(buffers["entity_rows"].tolist())}
    known = [(phrase, places[row], texts) for (phrase, row), texts in mentions.items() if row in places]
    phrases = [phrase for phrase, _, _ in known]
    entities = np.array([place for _, place, _ in known], dtype=np.int32)
    texts = np.array([texts for _, _, texts in known], dtype=np.float32)
    owners, bias = buffers["name_entities"].numpy(), buffers["name_bias"].float().numpy()
    own_names = np.unique(owners, return_index=True)[1]
    owners = np.append(owners, entities)
    bias = np.append(bias, bias[own_names[entities]] + _LABELLED_NAME * np.log1p(texts))
    bias += _LABELLED_ENTITY * np.log1p(np.bincount(entities, texts, len(places)))[owners]
    vectors = index.project(encode([phrase.lower() for phrase in phrases]))
    return buffers | {
        **_as_bytes([*index.names, *phrases]),
        "name_entities": torch.tensor(owners),
        "name_vectors": torch.cat([buffers["name_vectors"].half(), vectors.half()]),
        "name_bias": torch.tensor(bias),
        "labelled_mentions": buffers["labelled_mentions"] + count,
    }
