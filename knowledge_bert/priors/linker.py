"""A linker's prior: an index of the graph's names, synonyms and definitions, and then of labelled mentions."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import pyarrow.compute as pc
import torch
from scipy import sparse
from sklearn.preprocessing import normalize
from torch import Tensor

from ..knowledge.aliases import DictionaryOptions
from ..knowledge.encoder import Encoder
from ..knowledge.indexing import linkable_entities
from ..knowledge.pack import KnowledgePack
from ..knowledge.relinking import cut_off_ids
from ..runtime.linker import TAGS
from ..runtime.linker_index import NameIndex
from ..runtime.linker_spelling import is_acronym, terms_of
from .base import Prior
from .grounding import Grounding, describe_grounding
from .settings import DEFAULTS, FitSettings

MAX_NAMES = 3_000_000
_WIDTH = 256
_DEFINITION_CHARACTERS = 120


def _entities(pack: KnowledgePack, members: np.ndarray) -> np.ndarray:
    wanted = members & linkable_entities(pack.graph, DictionaryOptions(**pack.info["linker"]))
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


def _synonym_metric(vectors: np.ndarray, entities: np.ndarray, shrinkage: float) -> tuple[np.ndarray, np.ndarray]:
    """A centre and a projection that shrink the directions in which synonyms differ, and keep the widest others."""
    sizes, width = np.bincount(entities), vectors.shape[1]
    means = sparse.csr_matrix((1 / sizes[entities], (entities, np.arange(len(entities)))), dtype=np.float32) @ vectors
    differences = (vectors - means[entities]) / np.sqrt(sizes, dtype=np.float32)[entities, None]
    within = differences.T @ differences
    # A graph with few names shows too little to go by.
    belief = (len(entities) - len(sizes)) / (len(entities) - len(sizes) + 4 * width)
    share = (1 - shrinkage) * belief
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


def _index_of_graph(grounding: Grounding, encoder: Encoder, settings: FitSettings) -> dict[str, Tensor]:
    """The buffers of a `NameIndex`. The "names" prior has only each entity's own name."""
    assert grounding.pack is not None and grounding.finder is not None
    graph, knows_all = grounding.pack.graph, not grounding.names_only
    positions = _entities(grounding.pack, grounding.members.getnnz(axis=1) > 0)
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
        parents = grounding.finder.parents[positions][:, positions]
        descriptions = (
            normalize(descriptions) + normalize(parents.astype(np.float32), "l1") @ normalize(descriptions) / 2
        )
    centre, projection = _synonym_metric(vectors, owners, settings.synonym_shrinkage)
    generality = np.bincount(graph.edges[:, 2], minlength=len(graph))[positions] * knows_all
    entity_bias = settings.generality_bonus * np.log1p(generality.clip(max=30)) + settings.many_names_bonus * np.log(
        np.bincount(owners)
    )
    return {
        **_as_bytes(names),
        "name_entities": torch.tensor(owners, dtype=torch.int32),
        "name_vectors": torch.tensor(normalize((vectors - centre) @ projection)).half(),
        "name_bias": torch.tensor(entity_bias[owners] + settings.own_name_bonus * is_own).float(),
        "centre": torch.tensor(centre),
        "projection": torch.tensor(projection),
        "entity_rows": torch.tensor(positions + 1, dtype=torch.int32),
        "entity_vectors": torch.tensor(normalize(descriptions)).half(),
        "labelled_mentions": torch.zeros(1, dtype=torch.long),
    }


class LinkerPrior(Prior):
    """Scores the graph's names by their likeness to a phrase. `encoder` is the one that the `index` was made with."""

    def __init__(self, index: NameIndex, encoder: Encoder, settings: FitSettings = DEFAULTS) -> None:
        self.index, self._encoder, self._settings, self.facts = index, encoder, settings, []

    @classmethod
    def of_graph(cls, grounding: Grounding, encoder: Encoder, settings: FitSettings = DEFAULTS) -> Self:
        index = NameIndex.of(_index_of_graph(grounding, encoder, settings), len(TAGS), {})
        prior = cls(index, encoder, settings)
        prior.facts = [("Index", f"{len(index.name_entities):,} names of {len(index.entity_rows):,} entities")]
        prior.facts += describe_grounding(grounding, {}) if grounding.roots.nnz else []
        return prior

    def _vectors(self, phrases: Sequence[str]) -> Tensor:
        return self.index.project(torch.from_numpy(self._encoder.encode_privately([each.lower() for each in phrases])))

    def fit(self, mentions: Sequence[Sequence[tuple[str, int]]] = ()) -> Self:
        """Each text's labelled mentions, as a phrase and its entity's row, become names."""
        buffers, settings = {name: each.cpu() for name, each in self.index.state_dict().items()}, self._settings
        places = {row: place for place, row in enumerate(buffers["entity_rows"].tolist())}
        texts_with = Counter(each for of_text in mentions for each in dict.fromkeys(of_text))
        phrases, texts = [phrase for phrase, _ in texts_with], np.array(list(texts_with.values()), np.float32)
        entities = np.array([places[row] for _, row in texts_with], np.int32)
        owners, bias = buffers["name_entities"].numpy(), buffers["name_bias"].float().numpy()
        own_names, owners = np.unique(owners, return_index=True)[1], np.append(owners, entities)
        bias = np.append(bias, bias[own_names[entities]] + settings.labelled_name_bonus * np.log1p(texts))
        bias += settings.labelled_entity_bonus * np.log1p(np.bincount(entities, texts, len(places)))[owners]
        buffers |= {
            **_as_bytes([*self.index.names, *phrases]),
            "name_entities": torch.tensor(owners),
            "name_vectors": torch.cat([buffers["name_vectors"].half(), self._vectors(phrases).half()]),
            "name_bias": torch.tensor(bias),
            "labelled_mentions": buffers["labelled_mentions"] + sum(map(len, mentions)),
        }
        self.index = NameIndex.of(buffers, len(TAGS), self.index.record["settings"])
        self.wants_fine_tuning = sum(map(len, mentions)) >= settings.mentions_to_fine_tune
        return self

    def scores(self, phrases: Sequence[str]) -> list[dict[str, float]]:
        """For each phrase, the nearest names with their likeness."""
        found = self.index.search(self._vectors(phrases), terms_of(phrases))
        return [{self.index.names[name]: float(each) for name, each in zip(*row, strict=True)} for row in found]

    def module(self) -> NameIndex:
        return self.index
