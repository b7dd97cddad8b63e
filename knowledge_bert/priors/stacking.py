"""Stacking: weigh some scorers by what labelled rows show."""

from collections.abc import Container
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit, softmax
from torch.nn import functional


class Weights(NamedTuple):
    """Logits are the scorers' weighted sum, less `best` times the row's largest, plus `offset`."""

    scorers: dict[str, float]
    best: float = 0.0
    offset: float = 0.0
    threshold: float = 0.5

    def sum_of(self, scores: dict[str, np.ndarray]) -> np.ndarray:
        return reduce(np.add, (self.scorers.get(name, 0) * each for name, each in scores.items()))


def stack(
    scores: dict[str, np.ndarray],
    targets: np.ndarray,
    start: Weights,
    *,
    stiffness: float,
    signed: Container[str] = (),
    is_multiple: bool = False,
    row_weights: np.ndarray | None = None,
    device: torch.device | str = "cpu",
) -> Weights:
    """The likeliest weights near the `start`. A row's scores must owe nothing to its own label.

    Only the `signed` scorers may count against a label.
    """
    stacked, wanted = torch.from_numpy(np.stack(list(scores.values()), -1, dtype=np.float32)), torch.from_numpy(targets)
    first = torch.tensor([*(start.scorers[name] for name in scores), start.best, start.offset], dtype=torch.float64)
    importance = torch.from_numpy(np.ones(len(wanted)) if row_weights is None else row_weights)
    misfit = functional.binary_cross_entropy_with_logits if is_multiple else functional.cross_entropy

    # The scorers differ in scale, and the search takes far fewer steps if they do not.
    steps = np.append(1 / (stacked[:100].std(1).mean(0).numpy() + 0.02), [1, 1])
    stacked, wanted = stacked.to(device), wanted.to(device)

    def logits_of(weights: torch.Tensor) -> torch.Tensor:
        weights = weights.float().to(device)
        logits = stacked @ weights[:-2]
        return logits - weights[-2] * logits.amax(1, keepdim=True) + weights[-1]

    @torch.enable_grad()
    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights = torch.tensor(values * steps, requires_grad=True)
        losses = misfit(logits_of(weights), wanted, reduction="none").cpu().double().reshape(len(wanted), -1).sum(1)
        loss = (importance * losses).sum() + stiffness * (weights - first).square().sum()
        return loss.item() / len(wanted), torch.autograd.grad(loss, weights)[0].numpy() * steps / len(wanted)

    bounds: list[tuple[int | None, int | None]] = [(None if name in signed else 0, None) for name in scores]
    bounds += [(0, 1), (None, None)] if is_multiple else [(0, 0), (0, 0)]
    options = {"maxiter": 100, "ftol": 1e-6}
    found = steps * minimize(loss_and_gradient, first.numpy() / steps, jac=True, bounds=bounds, options=options).x
    threshold = best_threshold(logits_of(torch.tensor(found)).sigmoid().cpu().numpy(), targets) if is_multiple else 0.5
    return Weights(dict(zip(scores, found.tolist(), strict=False)), float(found[-2]), float(found[-1]), threshold)


def left_out_changes(
    scores: dict[str, np.ndarray],
    targets: np.ndarray,
    fitted: Weights,
    *,
    stiffness: float,
    signed: Container[str],
    is_multiple: bool,
    row_weights: np.ndarray,
) -> np.ndarray:
    """`[rows, labels]`: how each row's logits would differ if `stack` had not seen it.

    That is one Newton step from the fitted weights (Rad and Maleki 2020). A weight at its bound stays there.
    """
    sums, free = fitted.sum_of(scores), [name for name, each in fitted.scorers.items() if each or name in signed]
    logits = sums - fitted.best * sums.max(1, keepdims=True) + fitted.offset
    chances = expit(logits) if is_multiple else softmax(logits, axis=1)

    def slopes_of(row: int) -> np.ndarray:
        """`[labels, weights]`: the derivatives of the row's logits."""
        slopes = np.array([scores[name][row] for name in free], np.float64).reshape(len(free), sums.shape[1]).T
        if not is_multiple:
            return slopes - chances[row] @ slopes
        best, ones = sums[row].argmax(), np.ones((len(slopes), 1))
        of_best = [-sums[row, best] * ones] if 0 < fitted.best < 1 else []
        return np.hstack([slopes - fitted.best * slopes[best], *of_best, ones])

    gradients, hessians = [], []
    for row, weight in enumerate(row_weights):
        slopes, curvatures = slopes_of(row), chances[row] * (1 - chances[row] if is_multiple else 1)
        gradients.append(weight * (chances[row] - targets[row]) @ slopes)
        hessians.append(weight * (curvatures * slopes.T) @ slopes)
    of_all = np.sum(hessians, 0) + 2 * stiffness * np.eye(len(gradients[0]))
    steps = np.einsum("rij,rj->ri", np.linalg.pinv(of_all - np.array(hessians), hermitian=True), gradients)
    return np.array([slopes_of(row) @ step for row, step in enumerate(steps)], np.float32)


def best_threshold(scores: np.ndarray, targets: np.ndarray) -> float:
    """For calibrated scores, the threshold with the best F1 is half of that F1 (Lipton et al. 2014)."""
    order = np.argsort(-scores, axis=None)[: 10 * int(targets.sum()) + 1]
    f1 = 2 * np.cumsum(targets.ravel()[order]) / (np.arange(1, len(order) + 1) + targets.sum())
    return float(f1.max() / 2) or 0.5
