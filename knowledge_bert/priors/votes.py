"""Vote tables: for each token or entity, a few labels and what it adds to each."""

from collections.abc import Mapping

import numpy as np
import torch
from scipy import sparse

_LABELS_A_ROW = 64


def strongest(weights: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_matrix:
    """The largest of each row's `weights`, which stand at these `rows` and `columns` of a matrix of this `shape`."""
    width = min(_LABELS_A_ROW, weights.shape[1])
    best = np.argpartition(-np.abs(weights), width - 1, axis=1)[:, :width]
    places = rows.repeat(width), columns[best].ravel()
    return sparse.csr_matrix((np.take_along_axis(weights, best, 1).ravel(), places), shape)


def vote_table(name: str, votes: sparse.csr_matrix) -> dict[str, np.ndarray]:
    """A row for each id that has votes, with its strongest labels. Row 0 has none."""
    voters, width = np.flatnonzero(votes.getnnz(axis=1)), min(_LABELS_A_ROW, max(votes.getnnz(axis=1).max(), 1))
    rows = np.zeros(votes.shape[0], np.int32)
    labels, weights = np.zeros((len(voters) + 1, width), np.int32), np.zeros((len(voters) + 1, width), np.float16)
    for row, voter in enumerate(voters, 1):
        span = slice(*votes.indptr[voter : voter + 2])
        kept = np.argsort(-np.abs(votes.data[span]), kind="stable")[:width]
        rows[voter] = row
        labels[row, : len(kept)], weights[row, : len(kept)] = votes.indices[span][kept], votes.data[span][kept]
    return {f"{name}_rows": rows, f"{name}_labels": labels, f"{name}_weights": weights}


def votes_in(buffers: Mapping[str, torch.Tensor], name: str) -> sparse.csr_matrix:
    """The inverse of `vote_table`."""
    labels, weights = buffers[f"{name}_labels"].numpy(), buffers[f"{name}_weights"].float().numpy()
    places = np.arange(len(labels)).repeat(labels.shape[1]), labels.ravel()
    table = sparse.csr_matrix((weights.ravel(), places), (len(labels), len(buffers["bias"])))
    table.eliminate_zeros()
    return table[buffers[f"{name}_rows"].numpy()]
