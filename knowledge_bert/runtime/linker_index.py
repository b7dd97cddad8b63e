"""All that an entity linker knows: its entities' names, as text and as vectors."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .linker_settings import LinkerSettings
from .linker_spelling import SpellingIndex
from .modeling_prior import PriorModule

_QUERIES_AT_ONCE = 64


class NameIndex(PriorModule):
    """docs/formats.md lists the buffers. What is made from them at the first search is not stored."""

    name_bytes: Tensor
    name_offsets: Tensor
    name_entities: Tensor
    name_vectors: Tensor
    name_bias: Tensor
    centre: Tensor
    projection: Tensor
    entity_rows: Tensor
    entity_vectors: Tensor
    labelled_mentions: Tensor
    default_settings = asdict(LinkerSettings())

    @cached_property
    def settings(self) -> LinkerSettings:
        return LinkerSettings(**self.record["settings"])

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in super().__getstate__().items() if not hasattr(type(self), key)}

    @cached_property
    def names(self) -> list[str]:
        content = self.name_bytes.cpu().numpy().tobytes()
        return [content[start:end].decode() for start, end in pairwise(self.name_offsets.tolist())]

    @cached_property
    def spelling(self) -> SpellingIndex:
        return SpellingIndex(self.names, self.name_entities.tolist(), self.settings)

    @cached_property
    def _vectors(self) -> Tensor:
        return self.name_vectors.float().cpu()

    @cached_property
    def _approximate(self) -> Any:
        """A faiss index, if there are many names and faiss is installed."""
        count, width = self.name_vectors.shape
        if count <= self.settings.exact_search_limit:
            return None
        try:
            import faiss
        except ImportError:
            return None
        lists, vectors = int(count**0.5), self.name_vectors.cpu()
        index: Any = faiss.index_factory(width, f"IVF{lists},SQ8", faiss.METRIC_INNER_PRODUCT)
        index.train(vectors[:: max(lists // 64, 1)].float().numpy())
        for part in vectors.split(100_000):
            index.add(part.float().numpy())
        index.nprobe = self.settings.lists_searched
        return index

    def project(self, encoded: Tensor) -> Tensor:
        """Into the space of `name_vectors`, where synonyms lie close together."""
        centred = functional.normalize(encoded, dim=-1) - self.centre.float().cpu()
        return functional.normalize(centred @ self.projection.float().cpu(), dim=-1).float()

    def search(self, vectors: Tensor, terms: Sequence[Sequence[str]]) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each phrase, the names that are nearest in meaning or in spelling, and their likeness from 0 to 1."""
        count, found = min(self.settings.names_considered, len(self.name_vectors)), []
        for start in range(0, len(terms), _QUERIES_AT_ONCE):
            part = vectors[start : start + _QUERIES_AT_ONCE]
            if self._approximate is None:
                nearest = (part @ self._vectors.T).topk(count).indices.numpy()
            else:
                nearest = self._approximate.search(part.numpy(), count)[1]
            for vector, near, phrase in zip(part, nearest, terms[start:], strict=False):
                spelled = self.spelling.likeness(phrase)
                names = np.union1d(near[near >= 0], torch.from_numpy(spelled).topk(count).indices.numpy())
                meant = (self.name_vectors[names].float().cpu() * vector).sum(-1).clamp(0, 1).numpy()
                likeness = self.settings.spelling_share * spelled[names] + (1 - self.settings.spelling_share) * meant
                short = np.array([self.spelling.shortfall(phrase, name) for name in names.tolist()])
                found.append((names, likeness * (1 - self.settings.shortfall_cost * short)))
        return found
