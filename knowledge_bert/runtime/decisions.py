"""From a classifier's logits to a confidence, and to what should be done with the row. See docs/decisions.md."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import torch

ACCEPT, REVIEW, NONE = "accept", "review", "none"
TARGET_ACCURACY = 0.9
CURVE_ODDS = np.arange(-8, 15)  # the log odds at which a stored curve gives the confidence


def log_odds(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Of each row's label against all of the others, where a text has just one."""
    others, places = torch.tensor(logits), (np.arange(len(labels)), labels)
    others[places] = -torch.inf
    return logits[places].astype(np.float64) - others.logsumexp(1).numpy()


class Decider:
    """`settings` are a checkpoint's `task_settings`. Without a `calibration` in them, nothing is accepted."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.target = settings.get("target_accuracy", TARGET_ACCURACY)
        if not isinstance(self.target, Real) or not 0 < float(self.target) <= 1:
            raise ValueError(f"target_accuracy is {self.target!r}. Give a share above 0 and up to 1, such as 0.9.")
        self._scope, self._calibration = settings.get("scope"), settings.get("calibration")
        cutoffs = self._calibration["cutoffs"] if self._calibration else {}
        self.cutoff = min((each for target, each in cutoffs.items() if float(target) >= self.target), default=np.inf)
        self._curve = np.array(self._calibration["curve"]) if self._calibration else None
        self.may_give_none = bool(self._scope and self._scope["gives_none"]) or "negative_label" in settings

    def fit_margin(self, fit: np.ndarray) -> np.ndarray:
        """Below 0 for a text that is unlike all that the model knows. `fit` is `[..., 2]`, from `ClassPrior.fit`."""
        if self._scope is None or not fit.shape[-1]:
            return np.zeros(fit.shape[:-1])
        scope, described, typical = self._scope, fit[..., 0], fit[..., 1]
        if scope["typical"] is None:
            return described - scope["described"]
        return np.maximum(
            described - scope["plain"], typical + scope["described_weight"] * described - scope["typical"]
        )

    def confidence(self, odds: Any, fit_margin: float = 0) -> float:
        """The mean chance that labels with these log odds are right."""
        odds = np.asarray(odds, np.float64)
        chances = sigmoid(odds) if self._curve is None else np.interp(odds, CURVE_ODDS, self._curve)
        fading = min(max(1 + fit_margin / self._scope["fading"], 0), 1) if self._scope else 1
        return float(chances.sum()) / odds.size * fading if odds.size else 0.0

    def decision(self, confidence: float, fits: bool) -> str:
        if not fits:
            return NONE if self.may_give_none else REVIEW
        return ACCEPT if confidence >= self.cutoff else REVIEW


def sigmoid(odds: np.ndarray | float) -> np.ndarray:
    return (1 + np.tanh(odds / 2)) / 2
