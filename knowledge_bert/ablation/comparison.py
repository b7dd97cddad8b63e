"""Whether one condition beats another, given noise from both training and the choice of test examples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

_RESAMPLES = 2000


class Scores(NamedTuple):
    """One run's examples: the group of each, and its numerator and denominator."""

    groups: Sequence[str]
    items: np.ndarray

    @property
    def value(self) -> float:
        numerator, denominator = self.items.sum(0)
        return float(numerator / denominator) if denominator else 0.0


class Difference(NamedTuple):
    """`low` and `high` are None after a single run, which says nothing of training's noise."""

    mean: float
    low: float | None
    high: float | None


def paired_difference(treated: Sequence[Scores], control: Sequence[Scores]) -> Difference:
    """The mean difference between paired runs, with a 95% interval.

    Its variance is that of the mean over runs, plus that of a bootstrap over groups of examples. A few runs give a poor
    estimate of the first, so the interval is Student's, with Satterthwaite's degrees of freedom.
    """
    differences = np.array([a.value - b.value for a, b in zip(treated, control, strict=True)])
    mean, runs = float(differences.mean()), len(differences)
    if runs < 2:
        return Difference(mean, None, None)
    index = {group: i for i, group in enumerate(dict.fromkeys(group for run in treated for group in run.groups))}
    totals = np.zeros((len(index), 2 * runs, 2))
    for column, run in enumerate([*treated, *control]):
        np.add.at(totals[:, column], [index[group] for group in run.groups], run.items)

    random, resampled = np.random.default_rng(0), np.empty(_RESAMPLES)
    for draw in range(_RESAMPLES):
        weights = np.bincount(random.integers(len(index), size=len(index)), minlength=len(index))
        sums = np.tensordot(weights, totals, 1)
        values = sums[:, 0] / np.maximum(sums[:, 1], 1e-12)
        resampled[draw] = (values[:runs] - values[runs:]).mean()

    parts = np.array([differences.var(ddof=1) / runs, resampled.var() * len(index) / max(len(index) - 1, 1)])
    freedom = np.array([runs - 1, max(len(index) - 1, 1)])
    if sum(len(set(run.groups)) for run in treated) == len(index):
        # Folds share no examples, so their spread already holds both kinds of noise.
        parts[parts.argmin()] = 0
    if not parts.sum():
        return Difference(mean, mean, mean)
    margin = stats.t.ppf(0.975, parts.sum() ** 2 / (parts**2 / freedom).sum()) * np.sqrt(parts.sum())
    return Difference(mean, mean - float(margin), mean + float(margin))


def verdict(over_none: Difference, over_shuffled: Difference, lower_is_better: bool = False) -> str:
    """Knowledge helps only if it beats having none, and beats the same links with the wrong knowledge."""

    def sign(difference: Difference) -> int:
        if difference.low is None or difference.high is None:
            return 0
        return ((difference.low > 0) - (difference.high < 0)) * (-1 if lower_is_better else 1)

    if sign(over_none) < 0:
        return "hurts"
    return "helps" if sign(over_none) > 0 and sign(over_shuffled) > 0 else "no evidence"
