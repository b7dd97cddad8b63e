"""Stacking: weigh some scorers by what labelled rows show."""

from collections.abc import Container
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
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


def best_threshold(scores: np.ndarray, targets: np.ndarray) -> float:
    """For calibrated scores, the threshold with the best F1 is half of that F1 (Lipton et al. 2014)."""
    order = np.argsort(-scores, axis=None)[: 10 * int(targets.sum()) + 1]
    f1 = 2 * np.cumsum(targets.ravel()[order]) / (np.arange(1, len(order) + 1) + targets.sum())
    return float(f1.max() / 2) or 0.5
