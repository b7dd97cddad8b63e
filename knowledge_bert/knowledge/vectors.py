"""Where entity vectors come from. A source is one function in `VECTORS`, and a control one in `CONTROLS`."""

import logging
import os
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.preprocessing import normalize

from ..options import VectorOptions
from ..runtime.fusions import check_choice
from . import alignment
from .backbone import Backbone
from .embeddings import TRAINABLE, GraphEmbeddings, read_embeddings, train_embeddings
from .graph import KnowledgeGraph
from .structure import structure_vectors

logger = logging.getLogger(__name__)

_HELD_OUT = 2_000
_MAX_PAIRS = 100_000
_ROWS_AT_ONCE = 50_000


class Ingredients:
    """Loads or trains each thing that a source may need only when one asks for it."""

    def __init__(self, graph: KnowledgeGraph, backbone: str | os.PathLike, options: VectorOptions, seed: int) -> None:
        self.graph, self.options, self._backbone_name, self.seed = graph, options, backbone, seed
        self.report: dict[str, Any] = {}

    @cached_property
    def backbone(self) -> Backbone:
        return Backbone(self._backbone_name, self.options.definition_cache)

    @cached_property
    def embeddings(self) -> GraphEmbeddings:
        options, name = self.options, str(self.options.graph_embeddings)
        if name.lower() in TRAINABLE:
            return train_embeddings(self.graph, name.lower(), options.graph_embedding_epochs, self.seed)
        return read_embeddings(self.graph, Path(name), options.graph_embedding_ids, options.encoding)

    def texts(self, column: str, positions: np.ndarray) -> list[str]:
        return self.graph.entities[column].take(positions).to_pylist()

    def at_scale(self, vectors: np.ndarray) -> np.ndarray:
        return self.backbone.word_norm * normalize(vectors) if self.options.match_scale else vectors


def _structure(ingredients: Ingredients, positions: np.ndarray) -> np.ndarray:
    return structure_vectors(ingredients.graph, positions, ingredients.options.dim, ingredients.seed)


def _aligned(
    align: alignment.Aligner, one_word_names: bool, ingredients: Ingredients, positions: np.ndarray
) -> np.ndarray:
    embeddings, backbone = ingredients.embeddings, ingredients.backbone
    shuffled = np.random.default_rng(ingredients.seed).permutation(np.flatnonzero(embeddings.known))
    held_out, pairs = np.split(shuffled, [min(_HELD_OUT, max(len(shuffled) // 5, 1))])
    if one_word_names:
        parts = np.split(pairs, range(_ROWS_AT_ONCE, len(pairs), _ROWS_AT_ONCE))
        pairs = np.concatenate(
            [part[backbone.is_one_word(ingredients.texts("name", part))] for part in parts if len(part)] or [pairs]
        )
    pairs = pairs[:_MAX_PAIRS]
    if len(pairs) < 2:
        needed = "a graph embedding and a name in the vocabulary" if one_word_names else "a graph embedding"
        raise ValueError(
            f"Only {len(pairs)} entities have {needed}, too few to learn an alignment from. Use --vectors auto."
        )
    mapping = align(embeddings.vectors[pairs], backbone.embed_names(ingredients.texts("name", pairs)))
    names = backbone.embed_names(ingredients.texts("name", held_out))
    ingredients.report["alignment"] = {
        "pairs": len(pairs),
        **alignment.assess(mapping(embeddings.vectors[held_out]), names),
    }
    vectors = np.zeros((len(positions), names.shape[1]), dtype=np.float16)
    for start in range(0, len(positions), _ROWS_AT_ONCE):
        part = positions[start : start + _ROWS_AT_ONCE]
        mapped = ingredients.at_scale(mapping(embeddings.vectors[part]))
        vectors[start : start + len(part)] = mapped * embeddings.known[part, None]
    return vectors


def _definitions(ingredients: Ingredients, positions: np.ndarray) -> np.ndarray:
    texts = ingredients.texts("definition", positions)
    defined = np.flatnonzero(list(map(bool, texts)))
    if not len(defined):
        raise ValueError("No entity has a definition to encode. Add a definition column, or use --vectors auto.")
    encoded = ingredients.backbone.encode_definitions([texts[index] for index in defined])
    vectors = np.zeros((len(positions), encoded.shape[1]), dtype=np.float16)
    vectors[defined] = ingredients.at_scale(encoded)
    return vectors


def _with_definitions(align: alignment.Aligner, ingredients: Ingredients, positions: np.ndarray) -> np.ndarray:
    """The mean of the two; an entity that has only one keeps that one."""
    backbone = ingredients.backbone
    if backbone.word_embeddings.shape[1] != backbone.model.config.hidden_size:
        raise ValueError(
            f"{backbone.name} has word embeddings narrower than its hidden states, so the two vectors have no mean. "
            "Use one of them alone."
        )
    defined, aligned = _definitions(ingredients, positions), _aligned(align, False, ingredients, positions)
    return (aligned + defined) / np.maximum(aligned.any(1).astype(np.float16) + defined.any(1), 1)[:, None]


class VectorSource(NamedTuple):
    compute: Callable[[Ingredients, np.ndarray], np.ndarray]  # vectors for the entities at some sorted positions
    in_word_space: bool = True
    needs_embeddings: bool = True
    needs_definitions: bool = False


VECTORS = {
    "auto": VectorSource(_structure, in_word_space=False, needs_embeddings=False),
    "homogenized": VectorSource(partial(_aligned, alignment.paper_mlp, False)),
    "contrastive": VectorSource(partial(_aligned, alignment.contrastive_mlp, False)),
    "definition": VectorSource(_definitions, needs_embeddings=False, needs_definitions=True),
    "homogenized+definition": VectorSource(partial(_with_definitions, alignment.paper_mlp)),
    "contrastive+definition": VectorSource(partial(_with_definitions, alignment.contrastive_mlp)),
    "ebert": VectorSource(partial(_aligned, alignment.least_squares, True)),
    "ebert-orthogonal": VectorSource(partial(_aligned, alignment.orthogonal, True)),
    "ebert-normalized": VectorSource(partial(_aligned, alignment.iterative_normalization, True)),
}


def _noise(vectors: np.ndarray, random: np.random.Generator) -> np.ndarray:
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float32))
    return (normalize(random.standard_normal(vectors.shape, np.float32)) * lengths.mean()).astype(np.float16)


def _dealt(vectors: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return vectors[derangement(len(vectors), random)]


def derangement(count: int, random: np.random.Generator) -> np.ndarray:
    """A permutation that leaves nothing in its place."""
    order, dealt = random.permutation(count), np.empty(count, dtype=np.int64)
    dealt[order] = np.roll(order, 1)
    return dealt


CONTROLS: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {"random": _noise, "shuffled": _dealt}


def parse_vectors(name: str, default_source: str = "auto") -> tuple[str | None, str]:
    """ "shuffled:ebert" is the control "shuffled" of the source "ebert"."""
    control, _, source = name.partition(":")
    if control not in CONTROLS:
        check_choice("vectors", name, [*VECTORS, *CONTROLS])
        return None, name
    check_choice("vectors", source or default_source, VECTORS)
    return control, source or default_source


def compute_vectors(source: str, ingredients: Ingredients, positions: np.ndarray) -> np.ndarray:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(ingredients.seed)
        vectors = VECTORS[source].compute(ingredients, positions)
    if missing := int((~vectors.any(axis=1)).sum()):
        logger.warning("%s of %s entities have no %s vector, and add no knowledge.", missing, len(vectors), source)
    return vectors
