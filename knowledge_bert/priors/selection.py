"""Tell how the labelled rows were selected. People often label one category first, which is no fair sample."""

from enum import Enum

import numpy as np
from scipy import sparse

_MAX_MISSING_SHARE = 0.1
_SINGLETONS_OF_A_TAIL = 3
_DRAWS = 200
_MAX_SHIFT, _MIN_SHIFT = 0.25, 0.1
_MIN_ROWS = 20
_MOST_EXCESS = 2  # the graph's guesses are too rough to tell a smaller one


class Selection(Enum):
    SAMPLE = "a sample of the texts, so they teach how common each label is"
    UNEVEN = "no sample of the unlabelled texts, so a label with far too many rows is weighed down"
    PARTIAL = "a start on some labels, so they speak only for texts like them"


def covers_labels(counts: np.ndarray) -> bool:
    """Whether few labels lack rows, or a long tail explains those that do.

    A random sample that misses many labels has many others just once (Good 1953). Labelling by category has none.
    """
    return bool((counts == 0).mean() * np.exp(-(counts == 1).sum() / _SINGLETONS_OF_A_TAIL) <= _MAX_MISSING_SHARE)


def _shift(labelled: np.ndarray, unlabelled: np.ndarray) -> tuple[float, float]:
    """The share of the labelled rows that a random sample would not have had, and its standard error.

    It is the total variation between their guessed labels and those of all texts, beyond that of random samples.
    """
    pooled, random = np.append(labelled, unlabelled), np.random.default_rng(0)
    size = pooled.max() + 1

    def variation(guesses: np.ndarray) -> float:
        rows, others = (np.bincount(each, minlength=size) / len(each) for each in np.split(guesses, [len(labelled)]))
        return np.abs(rows - others).sum() / 2

    by_chance = np.array([variation(random.permutation(pooled)) for _ in range(_DRAWS)])
    room = max(1 - by_chance.mean(), 1e-6)
    return (variation(pooled) - by_chance.mean()) / room, by_chance.std() / room


def evening_weights(targets: sparse.csr_matrix, shares: np.ndarray) -> np.ndarray:
    """For each row. Together, a label's rows count for little more than its guessed share of the other texts."""
    of_labels = np.minimum((_MOST_EXCESS * shares * targets.shape[0] + 1) / targets.getnnz(axis=0).clip(1), 1)
    weights = targets.multiply(of_labels).max(1).toarray().ravel()
    return np.where(weights > 0, weights, 1)


def selection_of(counts: np.ndarray, labelled: np.ndarray, unlabelled: np.ndarray) -> Selection:
    """`counts` are each label's rows. The others are the labels that the graph guesses for each text."""
    covers = covers_labels(counts)
    if min(len(labelled), len(unlabelled)) < _MIN_ROWS:
        return Selection.SAMPLE if covers else Selection.PARTIAL
    shift, error = _shift(labelled, unlabelled)
    if covers:  # rows that were picked for being doubtful shift a little, and teach best as they are
        return Selection.UNEVEN if shift > max(_MAX_SHIFT, 3 * error) else Selection.SAMPLE
    is_like = shift <= max(_MIN_SHIFT, 3 * error) and shift + 2 * error <= _MAX_SHIFT
    return Selection.SAMPLE if is_like else Selection.PARTIAL
