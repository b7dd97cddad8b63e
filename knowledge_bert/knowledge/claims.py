"""Decide which entity a spelling means, where several have a claim to it."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

# A claim's standing is the sum of those of these that hold. A listed name is not whole without its brackets.
UNACCENTED, OWN_NAME, WHOLE, LISTED, EXACT = 1, 2, 4, 8, 16
_MANY = 3
_CANDIDATES_KEPT = 10


class Claims(NamedTuple):
    keys: np.ndarray
    rows: np.ndarray
    standings: np.ndarray

    def where(self, which: np.ndarray) -> "Claims":
        return Claims(*(column[which] for column in self))


class Verdicts(NamedTuple):
    """`keys` are sorted. `shared` has the claims to each key that the graph lists for several entities, best first."""

    keys: np.ndarray
    rows: np.ndarray
    is_arbitrary: np.ndarray
    shared: Claims


def _runs(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In sorted columns: where each run of equal entries begins, and each entry's run."""
    begins = np.ones(len(columns[0]), dtype=bool)
    begins[1:] = np.logical_or.reduce([each[1:] != each[:-1] for each in columns])
    return np.flatnonzero(begins), np.cumsum(begins, dtype=np.int32) - 1


def settle(parts: list[Claims], parents: sparse.csr_matrix, generality: np.ndarray) -> Verdicts:
    """The highest standing wins; then the parent of most of the rivals; then the most general; then the first."""
    claims = Claims(*map(np.concatenate, zip(*parts, strict=True)))
    claims = claims.where(np.lexsort((-claims.standings, claims.rows, claims.keys)))
    claims = claims.where(_runs(claims.keys, claims.rows)[0])
    firsts, runs = _runs(claims.keys)
    rows, is_arbitrary = claims.rows[firsts], np.zeros(len(firsts), dtype=bool)
    is_contested = np.bincount(runs, minlength=len(firsts)) > 1

    rivals = claims.where(is_contested[runs])
    starts, contests = _runs(rivals.keys)
    members = sparse.csr_matrix(
        (np.ones(len(contests), np.int32), (contests, rivals.rows - 1)), (len(starts), parents.shape[0])
    )
    children = np.asarray((members @ parents)[contests, rivals.rows - 1]).ravel() if len(starts) else contests
    merits = np.stack([rivals.standings, children, generality[rivals.rows]])
    order = np.lexsort((*-merits[::-1], contests))
    rivals, merits = rivals.where(order), merits[:, order]
    is_level = np.logical_and.accumulate(merits == merits[:, starts][:, contests])
    peers, equals = (np.bincount(contests, is_level[tests], len(starts)) for tests in (0, -1))
    best, best_children = merits[:2, starts]
    is_named = best & (WHOLE + OWN_NAME) == WHOLE + OWN_NAME
    # Among many, a claim needs a good reason: the entity's own name, or that half of the others are kinds of it.
    has_no_reason = (equals > 1) | (peers >= _MANY) & ~is_named & (2 * best_children < peers - 1)
    rows[is_contested] = rivals.rows[starts]
    is_arbitrary[is_contested] = has_no_reason & ((peers >= _MANY) | (best & LISTED == 0))
    is_shown = (rivals.standings & LISTED > 0) & (np.arange(len(contests)) - starts[contests] < _CANDIDATES_KEPT)
    is_shown &= (np.bincount(contests, is_shown, len(starts)) > 1)[contests]
    return Verdicts(claims.keys[firsts], rows, is_arbitrary, rivals.where(is_shown))
