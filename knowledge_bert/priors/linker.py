"""A linker's prior: an index of the graph's names, synonyms and definitions, and then of labelled mentions."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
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
from ..knowledge.variants import unbracketed
from ..runtime.linker_candidates import Chooser
from ..runtime.linker_index import NameIndex
from ..runtime.linker_spelling import is_acronym, terms_of
from ..runtime.linker_tags import TAGS
from .base import Prior
from .grounding import Grounding, describe_grounding
from .linker_aliases import weights_from_aliases
from .linker_weights import NEW_SETTINGS
from .settings import DEFAULTS, FitSettings

MAX_NAMES = 3_000_000
_WIDTH = 256
_DEFINITION_CHARACTERS = 120
# Their cosines with a graph's texts show where an encoder's scale begins: near 0 for some, and above 0.7 for others.
_UNRELATED = "on the other hand", "as soon as possible", "They did not say when.", "It is much the same as before."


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


def _distinct_names(entities: list[dict[str, Any]], with_aliases: bool, is_english: bool) -> Iterator[tuple[int, str]]:
    """Each entity's own name, and then its aliases that differ by more than order and inflection."""
    listed = [[each["name"], *(each["aliases"] if with_aliases else ())] for each in entities]
    listed = [[*names, *(each for name in names for each in unbracketed(name))] for names in listed]
    terms = iter(terms_of([name for names in listed for name in names], is_english))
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


def _index_of_graph(grounding: Grounding, encoder: Encoder, settings: FitSettings) -> NameIndex:
    """The "names" prior has only each entity's own name."""
    assert grounding.pack is not None and grounding.finder is not None
    graph, knows_all = grounding.pack.graph, not grounding.names_only
    is_english = grounding.pack.lexicon.is_english
    positions = _entities(grounding.pack, grounding.members.getnnz(axis=1) > 0)
    entities = graph.entities.take(positions).to_pylist()
    places, names = zip(*_distinct_names(entities, knows_all, is_english), strict=True)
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
    projected, descriptions = normalize((vectors - centre) @ projection), normalize(descriptions)
    unrelated = normalize(encoder.encode(_UNRELATED))
    floors = {
        "unrelated_names": normalize((unrelated - centre) @ projection) @ projected.mean(0),
        "unrelated_descriptions": unrelated @ descriptions.mean(0),
    }
    of_encoder = {name: round(float(each.mean().clip(0, 0.95)), 3) for name, each in floors.items()}
    buffers = {
        **_as_bytes(names),
        "name_entities": torch.tensor(owners, dtype=torch.int32),
        "name_vectors": torch.tensor(projected).half(),
        "name_bias": torch.tensor(np.log1p(generality.clip(max=30))[owners]).float(),
        "centre": torch.tensor(centre),
        "projection": torch.tensor(projection),
        "entity_rows": torch.tensor(positions + 1, dtype=torch.int32),
        "entity_vectors": torch.tensor(descriptions).half(),
        "labelled_mentions": torch.zeros(1, dtype=torch.long),
    }
    index = NameIndex.of(buffers, len(TAGS), NEW_SETTINGS | of_encoder | {"is_english": is_english})
    definitions = [entities[place]["definition"] for place in defined]
    index.change_settings(
        **weights_from_aliases(
            index, lambda texts: torch.from_numpy(encoder.encode(texts)), definitions, settings.alias_stiffness
        )
    )
    return index


class LinkerPrior(Prior):
    """Scores the graph's names by their likeness to a phrase. `encoder` is the one that the `index` was made with."""

    def __init__(self, index: NameIndex, encoder: Encoder, settings: FitSettings = DEFAULTS) -> None:
        self.index, self._encoder, self._settings, self.facts = index, encoder, settings, []
        self.had_mentions, self._names_of_texts = bool(index.labelled_mentions), dict[str, list[int]]()

    @classmethod
    def of_graph(cls, grounding: Grounding, encoder: Encoder, settings: FitSettings = DEFAULTS) -> Self:
        index = _index_of_graph(grounding, encoder, settings)
        prior = cls(index, encoder, settings)
        prior.facts = [("Index", f"{len(index.name_entities):,} names of {len(index.entity_rows):,} entities")]
        prior.facts += describe_grounding(grounding, {}) if grounding.roots.nnz else []
        return prior

    def _encode(self, phrases: Sequence[str]) -> Tensor:
        return torch.from_numpy(self._encoder.encode_privately([each.lower() for each in phrases]))

    def fit(self, mentions: Sequence[tuple[str, Sequence[tuple[str, int]]]] = ()) -> Self:
        """Each text's labelled mentions, as a phrase and its entity's row, become names."""
        count = sum(len(of_text) for _, of_text in mentions)
        self.wants_fine_tuning = count >= self._settings.mentions_to_fine_tune
        if not count:
            return self
        index, buffers = self.index, {name: each.cpu() for name, each in self.index.state_dict().items()}
        places = {row: place for place, row in enumerate(buffers["entity_rows"].tolist())}
        texts_with = Counter(each for of_text in dict(mentions).values() for each in dict.fromkeys(of_text))
        numbers = {each: number for number, each in enumerate(texts_with, len(index.names))}
        self._names_of_texts = {
            text: [numbers[each] for each in set(of_text)] for text, of_text in dict(mentions).items()
        }
        phrases, entities = (
            [phrase for phrase, _ in texts_with],
            np.array([places[row] for _, row in texts_with], np.int32),
        )
        owners, bias = buffers["name_entities"].numpy(), buffers["name_bias"].float()
        buffers |= {
            **_as_bytes([*index.names, *phrases]),
            "name_entities": torch.tensor(np.append(owners, entities)),
            "name_vectors": torch.cat(
                [buffers["name_vectors"].half(), index.project(self._encode(phrases)).half().cpu()]
            ),
            "name_bias": torch.cat([bias, bias[np.unique(owners, return_index=True)[1][entities]]]),
            "name_texts": torch.tensor(np.append(index.texts_of_names, list(texts_with.values()))).int(),
            "labelled_mentions": buffers["labelled_mentions"] + count,
        }
        self.index = NameIndex.of(buffers, len(TAGS), index.record["settings"])
        return self

    def names_from(self, texts: Iterable[str]) -> list[int]:
        """The places of the names that some of the fitted texts gave, once for each text."""
        return [name for text in texts for name in self._names_of_texts.get(text, ())]

    def scores(self, phrases: Sequence[str]) -> list[dict[str, float]]:
        """For each phrase, the nearest name of each of its candidates, with its likeness."""
        looked = Chooser(self.index, self._encode).look_up(phrases)
        return [
            {self.index.names[each["name"]]: float(each["likeness"]) for each in looked[phrase]} for phrase in phrases
        ]

    def module(self) -> NameIndex:
        return self.index
