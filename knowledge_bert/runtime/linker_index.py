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

    def change_settings(self, **changes: Any) -> None:
        """The record is the configuration's too, so a checkpoint stores them."""
        self.record["settings"].update(changes)
        vars(self).pop("settings", None)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in super().__getstate__().items() if not hasattr(type(self), key)}

    @cached_property
    def names(self) -> list[str]:
        content = self.name_bytes.cpu().numpy().tobytes()
        return [content[start:end].decode() for start, end in pairwise(self.name_offsets.tolist())]

    @cached_property
    def texts_of_names(self) -> np.ndarray:
        """In how many texts each name was labelled; 0 for the graph's own. Format 2 has that in `name_bias`."""
        stored = getattr(self, "name_texts", None)
        return np.zeros(len(self.name_entities)) if stored is None else stored.double().cpu().numpy()

    @cached_property
    def spelling(self) -> SpellingIndex:
        return SpellingIndex(self.names, self.name_entities.tolist(), self.settings)

    @cached_property
    def _vectors(self) -> Tensor:
        return self.name_vectors.float()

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
        centred = functional.normalize(encoded.to(self.centre.device), dim=-1) - self.centre.float()
        return functional.normalize(centred @ self.projection.float(), dim=-1).float()

    def nearest(self, vectors: Tensor) -> np.ndarray:
        """For each vector, the nearest names. An approximate search fills up with -1."""
        count = min(self.settings.names_considered, len(self.name_vectors))
        if self._approximate is not None:
            return self._approximate.search(vectors.cpu().numpy(), count)[1]
        parts = [
            (part @ self._vectors.to(part.device).T).topk(count).indices for part in vectors.split(_QUERIES_AT_ONCE)
        ]
        return torch.cat(parts).cpu().numpy()

    @staticmethod
    def cosines(table: Tensor, rows: Sequence[np.ndarray], vectors: Tensor, floor: float) -> list[np.ndarray]:
        """Of each vector with its rows of a table, on a scale where unrelated texts, whose cosine is `floor`, get 0."""
        sizes = torch.tensor(list(map(len, rows)), device=table.device)
        chosen = table[torch.from_numpy(np.concatenate(rows)).to(table.device)].float()
        cosines = (chosen * vectors.to(table.device).repeat_interleave(sizes, dim=0)).sum(-1).cpu().numpy()
        return np.split((cosines - floor) / (1 - floor), sizes.cumsum(0)[:-1].tolist())
