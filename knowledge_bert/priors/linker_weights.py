"""A linker's three linear models: where their weights start, and how they are fitted."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from ..runtime.linker_settings import Weights

# `python benchmarks/linker_weights.py` fits these, on the training files of NCBI Disease and BC5CDR.
RANKING = {
    "likeness": 5.1,
    "same_stems": -0.5,
    "surplus": -0.7,
    "other_number": -5.1,
    "own_name": 0.5,
    "spelling": 1.1,
    "meaning": 5.9,
    "generality": 0.6,
    "named_elsewhere": 0.7,
    "spelled_out": 5.7,
    "context": 7.2,
    "acronym_context": 18.0,
    "linked": 2.0,
    "name_texts": 0.8,
    "entity_texts": 0.4,
}
FINDING = {
    "constant": -7.0,
    "nearest": 4.9,
    "linked": 3.8,
    "within_link": -4.0,
    "breadth": -0.5,
    "after_term": -0.8,
    "next_breadth": -0.3,
    "unsuited_word": -12.4,
    "unsuited_acronym": -10.0,
    "abbreviation": 0.6,
    "many_names": 0.3,
    "restated": 2.1,
    "derived": -0.3,
    "shortened": 0.8,
    "reinflected": 1.0,
    "respelled": -3.9,
}
FITTING = {"constant": -8.0, "nearest": 12.4}

NEW_SETTINGS: dict[str, Any] = {
    "ranking": RANKING,
    "finding": FINDING,
    "fitting": FITTING,
    "names_considered": 16,
    "least_spelling": 0.82,
    "spelling_slack": 0.03,
    "lists_nest": True,
    "name_preference": 0.015,
    "suiting_acronym": 0.5,
    "least_odds": -0.5,
    "word_worth": 0.5,
    "gives_none": True,
}


class Choice(NamedTuple):
    """Some options, as records of features, and which of them are right. At least one is."""

    options: np.ndarray
    are_right: np.ndarray
    weight: float = 1.0


def yes_or_no(features: np.ndarray, is_yes: bool, weight: float = 1.0) -> Choice:
    """`features` is one record. Against an option that has none, its logit is the log odds of a yes."""
    return Choice(np.append(features, np.zeros(1, features.dtype)), np.array([is_yes, not is_yes]), weight)


def records(rows: Sequence[dict[str, float]]) -> np.ndarray:
    return np.array([tuple(row.values()) for row in rows], [(name, float) for name in (rows[0] if rows else ())])


def fit_weights(choices: Iterable[Choice], start: Weights, free: Collection[str], stiffness: float) -> Weights:
    """A softmax regression. Moving a `free` weight by its feature's spread costs `stiffness` nats, and others stay."""
    if not (choices := list(choices)):
        return start
    names = list(dict.fromkeys([*free, *start]))
    sizes = np.array([len(each.options) for each in choices])
    exists = np.arange(sizes.max()) < sizes[:, None]
    options, are_right = np.concatenate([each.options for each in choices]), np.zeros_like(exists)
    are_right[exists] = np.concatenate([each.are_right for each in choices])
    table, counts = np.column_stack([options[name] for name in names]), np.array([each.weight for each in choices])
    first = np.array([start.get(name, 0) for name in names], float)
    # In units of its spread, each feature is as easy to move. One that hardly varies here must not move far.
    scaled = table[:, : len(free)] / (spreads := table[:, : len(free)].std(0).clip(0.1))

    def loss(steps: np.ndarray) -> tuple[float, np.ndarray]:
        logits = np.full(exists.shape, -np.inf)
        logits[exists] = table @ first + scaled @ steps
        right = np.where(are_right, logits, -np.inf)
        of_all, of_right = logsumexp(logits, 1, keepdims=True), logsumexp(right, 1, keepdims=True)
        errors = counts[:, None] * (np.exp(logits - of_all) - np.exp(right - of_right))
        return counts @ (of_all - of_right)[:, 0] + stiffness * steps @ steps, errors[
            exists
        ] @ scaled + 2 * stiffness * steps

    steps = minimize(loss, np.zeros(len(free)), jac=True, method="L-BFGS-B").x
    first[: len(free)] += steps / spreads
    return dict(zip(names, first.round(3).tolist(), strict=True))
