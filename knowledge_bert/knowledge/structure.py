"""The default vectors: what an entity reaches in the graph and the words that describe it, reduced by SVD."""

import numpy as np
import pyarrow.compute as pc
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd
from tqdm.auto import tqdm

from ..runtime.dictionary_words import PUNCTUATION, STEMMED, split_words
from .graph import KnowledgeGraph
from .hierarchy import parents_matrix

_DIM = 256
_TABLE_BYTES = 390_000_000  # the default width shrinks so that the half-precision table stays below this
_SAMPLE = 60_000  # the entities that the SVD is fitted on
_ENTITIES_AT_ONCE = 10_000
_MAX_FACTS = 32
_MAX_REACH = 128
_WORD_BUCKETS = 1 << 20
_DEFINITION_CHARACTERS = 600
_TEXT_WEIGHT = 0.7
# A feature that only one entity has lets a model memorize, and teaches it nothing about other entities.
_UNSHARED_WEIGHT = 0.25


class _Features:
    def __init__(self, graph: KnowledgeGraph) -> None:
        self._entities, count = graph.entities, len(graph)
        heads, _, tails = graph.edges[np.argsort(graph.edges[:, 0], kind="stable")].T
        early = np.arange(len(heads)) - np.searchsorted(heads, heads) < _MAX_FACTS
        self._neighbours = sparse.csr_matrix((np.ones(early.sum(), bool), (heads[early], tails[early])), (count, count))
        self._upward = parents_matrix(graph)
        types = pc.list_flatten(graph.entities["types"]).combine_chunks().dictionary_encode()
        owners = pc.list_parent_indices(graph.entities["types"]).to_numpy()
        self._types = sparse.csr_matrix(
            (np.ones(len(owners), bool), (owners, types.indices.to_numpy())), (count, len(types.dictionary))
        )

    def structure(self, positions: np.ndarray) -> sparse.csr_matrix:
        """Ones for the entity itself, its neighbours, its ancestors and its types."""
        count = len(positions)
        itself = sparse.csr_matrix(
            (np.ones(count, bool), positions, np.arange(count + 1)), (count, self._upward.shape[1])
        )
        frontier = self._upward[positions]
        reached = itself + frontier
        while frontier.nnz:
            frontier = (frontier @ self._upward) > reached
            has_room = reached.getnnz(axis=1) + frontier.getnnz(axis=1) <= _MAX_REACH
            frontier = sparse.diags(has_room, dtype=bool, format="csr") @ frontier
            reached = reached + frontier
        return sparse.hstack(
            [reached + self._neighbours[positions], self._types[positions]], format="csr", dtype=np.float32
        )

    def words(self, positions: np.ndarray) -> sparse.csr_matrix:
        """Ones for the words of the name and the definition."""
        first = positions[0]  # slicing first spares Arrow from joining all of the table's chunks
        rows = (
            self._entities.select(["name", "definition"])
            .slice(first, positions[-1] - first + 1)
            .take(positions - first)
        )
        words = split_words([f"{row['name']} {row['definition'][:_DEFINITION_CHARACTERS]}" for row in rows.to_pylist()])
        kept = words.kind != PUNCTUATION
        buckets = (words.hashes[STEMMED, kept] >> np.uint64(32)).astype(np.int64) % _WORD_BUCKETS
        found = sparse.csr_matrix(
            (np.ones(len(buckets), bool), (words.text[kept], buckets)), (len(positions), _WORD_BUCKETS)
        )
        return found.astype(np.float32)

    def batch(self, positions: np.ndarray) -> list[sparse.csr_matrix]:
        return [self.structure(positions), self.words(positions)]


def _batches(positions: np.ndarray) -> list[np.ndarray]:
    return np.split(positions, range(_ENTITIES_AT_ONCE, len(positions), _ENTITIES_AT_ONCE))


def structure_vectors(graph: KnowledgeGraph, positions: np.ndarray, dim: int | None, seed: int) -> np.ndarray:
    """Unit vectors for the entities at `positions`, which are sorted. Nothing is trained, and no backbone is run."""
    features = _Features(graph)
    sample = np.sort(np.random.default_rng(seed).permutation(len(graph))[:_SAMPLE])
    with tqdm(total=len(sample) + len(positions), desc="Computing vectors", unit="entity", delay=0.5) as progress:
        fitted = [
            sparse.vstack(parts, format="csr") for parts in zip(*map(features.batch, _batches(sample)), strict=True)
        ]
        holders = [part.getnnz(axis=0) for part in fitted]
        weights = [np.where(count > 1, 1, _UNSHARED_WEIGHT).astype(np.float32) for count in holders]
        weights[1] *= np.log((len(sample) + 1) / np.maximum(holders[1], 1))  # common words say little
        used = np.flatnonzero(np.concatenate(holders))

        def combine(parts: list[sparse.csr_matrix]) -> sparse.csr_matrix:
            structure, words = (
                normalize(part @ sparse.diags(weight)) for part, weight in zip(parts, weights, strict=True)
            )
            return sparse.hstack([structure, _TEXT_WEIGHT * words], format="csr", dtype=np.float32)[:, used]

        dim = dim or min(_DIM, len(graph), max(_TABLE_BYTES // (2 * len(positions)), 16))
        axes = randomized_svd(combine(fitted), min(dim, len(sample)), n_iter=3, random_state=seed)[2].T.copy()
        progress.update(len(sample))
        vectors = np.zeros((len(positions), dim), dtype=np.float16)
        for index, batch in enumerate(_batches(positions)):
            start = index * _ENTITIES_AT_ONCE
            vectors[start : start + len(batch), : axes.shape[1]] = normalize(combine(features.batch(batch)) @ axes)
            progress.update(len(batch))
    return vectors
