"""The user's texts as a class prior sees them, through the encoder before any fine-tuning."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from ..knowledge.encoder import Encoder

Input = Mapping[str, Any]  # as the model's tokenizer gives it


class Texts(NamedTuple):
    """A row a text: its unit vector, ones at its tokens and its entities, and its entities' summed unit vector."""

    vectors: np.ndarray
    words: sparse.csr_matrix
    entities: sparse.csr_matrix
    entity_vectors: np.ndarray

    def rows(self, which: slice | np.ndarray) -> "Texts":
        return Texts(*(each[which] for each in self))

    def parts(self, size: int) -> Iterator["Texts"]:
        return (self.rows(slice(start, start + size)) for start in range(0, self.size, size))

    @property
    def size(self) -> int:
        return len(self.vectors)

    @property
    def distinct(self) -> np.ndarray:
        """One row for each set of tokens: a text that was pasted twice is still one text."""
        starts, tokens = self.words.indptr, self.words.indices
        rows = {frozenset(tokens[starts[row] : starts[row + 1]].tolist()): row for row in range(self.size)}
        return np.fromiter(rows.values(), np.int64)

    def holders(self, least: int) -> np.ndarray:
        """For each token, how many distinct texts have it; 0 if fewer than `least` do, as it would give those away."""
        counts = self.words[self.distinct].getnnz(axis=0)
        return np.where(counts >= least, counts, 0)


def indicator_matrix(ids: Sequence[Sequence[int]], size: int) -> sparse.csr_matrix:
    """Ones at the distinct ids of each row."""
    rows = np.repeat(np.arange(len(ids)), list(map(len, ids)))
    columns = np.fromiter((each for row in ids for each in row), np.int64)
    return sparse.csr_matrix((np.ones(len(rows), bool), (rows, columns)), (len(ids), size)).astype(np.float32)


def unit_rows(matrix: Any) -> Any:
    return normalize(matrix) if matrix.shape[0] else matrix


def encode_texts(encoder: Encoder, texts: Sequence[Input | Sequence[Input]], links: bool) -> Texts:
    """A long text is a list of windows. Without `links`, or without an entity table, the texts have no entities."""
    windows = [[each] if isinstance(each, Mapping) else each for each in texts]
    inputs, table = [window for each in windows for window in each], encoder.entity_table

    def joined(name: str) -> list[list[int]]:
        return [[value for window in each for value in window[name]] for each in windows]

    linked = joined("knowledge_ids") if links and table is not None else [[] for _ in texts]
    entities = indicator_matrix(linked, 1 if table is None else len(table.weight))
    used = np.unique(entities.indices)
    vectors = np.zeros((len(used), 1)) if table is None else table.weight.detach().cpu()[used].float().numpy()
    # A prediction weighs the windows' logits by their length, so their unit vectors are weighed in the same way.
    owners, lengths = np.arange(len(texts)).repeat(list(map(len, windows))), [len(each["input_ids"]) for each in inputs]
    totals = np.bincount(owners, lengths)
    shares = sparse.csr_matrix((lengths / totals[owners], (owners, np.arange(len(inputs)))), (len(texts), len(inputs)))
    return Texts(
        (shares @ unit_rows(encoder.encode_inputs(inputs))).astype(np.float32),
        indicator_matrix(joined("input_ids"), encoder.vocabulary_size),
        entities,
        unit_rows(entities[:, used] @ vectors).astype(np.float32),
    )
