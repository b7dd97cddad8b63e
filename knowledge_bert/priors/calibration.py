"""Fit a classifier's confidence on held-out rows, and find the confidence from which a row can be accepted.

The chance that a label with log odds x is right is (1 - lapse) * sigmoid(slope * x + shift). The lapse is the share of
errors that no score foresees, such as mistaken labels. The posterior of the three numbers is computed on a grid.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, softmax

from ..runtime.decisions import CURVE_ODDS

_CERTAINTY = 0.95  # that the accepted rows reach their target, by the posterior; a real sheet misses more often
_TARGETS = [*(percent / 100 for percent in range(50, 100)), 0.995, 0.999]
_USUAL_SLOPE, _SLOPE_SPREAD, _USUAL_LAPSE = 0.8, 0.5, 0.02
_LEAST_CONFIDENCE = 0.5  # a row that is more likely wrong than right is never accepted
_DRAWS = 500
_ODDS = np.arange(CURVE_ODDS[0], CURVE_ODDS[-1] + 0.1, 0.25)


class Answer(NamedTuple):
    """The log odds of the labels that a text was given; and for a held-out row, which of them are right."""

    odds: np.ndarray
    are_right: np.ndarray | None = None
    weight: float = 1.0


def rows_needed(target: float) -> float:
    """With fewer held-out rows, even one without a single error could well come from a model below the target."""
    return math.ceil(math.log(1 - _CERTAINTY) / math.log(target)) if target < 1 else math.inf


def _bins(odds: np.ndarray) -> np.ndarray:
    return np.abs(odds[:, None] - _ODDS).argmin(1)


def _posterior_draws(held_out: Sequence[Answer]) -> np.ndarray:
    """`[draws, _ODDS]`: curves that the rows make likely."""
    grid = np.meshgrid(np.exp(np.linspace(-2.5, 1.5, 49)), np.linspace(-6, 6, 97), np.linspace(0.01, 0.7, 16) ** 2)
    slope, shift, lapse = (each.ravel() for each in grid)
    log_prior = -((np.log(slope / _USUAL_SLOPE) / _SLOPE_SPREAD) ** 2 + shift**2) / 2 - lapse / _USUAL_LAPSE
    curves = (1 - lapse[:, None]) * expit(slope[:, None] * _ODDS + shift[:, None])
    right, wrong = np.zeros((2, len(_ODDS)))
    for odds, are_right, weight in held_out:
        np.add.at(right, _bins(odds), weight * np.asarray(are_right))
        np.add.at(wrong, _bins(odds), weight * ~np.asarray(are_right))
    # The grid of lapses is spaced by their roots.
    chances = softmax(np.log(curves) @ right + np.log1p(-curves) @ wrong + log_prior + np.log(lapse) / 2)
    return curves[np.random.default_rng(0).choice(len(curves), _DRAWS, p=chances)]


def fit_calibration(held_out: Sequence[Answer], unlabelled: Sequence[Answer], target: float) -> dict[str, Any]:
    """The `calibration` of a `Decider`. An answer without a label is never accepted.

    Labelled rows may have been picked for being hard or easy, so unlabelled ones show how common each confidence is.
    """
    draws = _posterior_draws(held_out)
    curve = np.interp(CURVE_ODDS, _ODDS, draws.mean(0)).round(4)
    answers = [each for each in (*held_out, *unlabelled) if len(each.odds)]
    confidences = np.array([np.interp(each.odds, CURVE_ODDS, curve).mean() for each in answers])
    ranked = [answers[index] for index in np.argsort(-confidences, kind="stable")]
    confidences, cutoffs = np.sort(confidences)[::-1], {}

    if held_out and ranked:
        # Each of these is about the answers down to a place in the ranking.
        labels = np.cumsum([len(each.odds) for each in ranked])
        expected = np.cumsum([draws[:, _bins(each.odds)].sum(1) for each in ranked], axis=0) / labels[:, None]
        assured = np.quantile(expected, 1 - _CERTAINTY, axis=1)
        known = [(0, 0, 0) if right is None else (1, len(right), right.sum()) for _, right, _ in ranked]
        rows, given, right = np.cumsum(np.array(known) * np.array([[each.weight] for each in ranked]), axis=0).T
        may_end = np.append(confidences[:-1] > confidences[1:], True) & (confidences >= _LEAST_CONFIDENCE)
        for each in sorted({*_TARGETS, target}):
            keeps = may_end & (assured >= each) & (rows >= rows_needed(each)) & (right >= each * given)
            if keeps.any():
                # Where no row was seen, a confidence may still reach the target by itself.
                lowest = draws.mean(0)[np.quantile(draws, 1 - _CERTAINTY, axis=0) >= each].min(
                    initial=confidences[keeps][-1]
                )
                cutoffs[str(each)] = math.floor(lowest * 1e4) / 1e4
    return {"curve": curve.tolist(), "cutoffs": cutoffs, "rows": len(held_out)}
