"""A learning curve: the score by the number of labels, and how many labels the graph was worth."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..files.pages import render
from ..files.wording import counted
from .grid import SIZE

Point = dict[str, Any]  # `labels`, and a mean score for each arm

ARMS = {
    "knowledge": ("with the graph", "#1d4ed8"),
    "names": ("with names alone", "#15803d"),
    "shuffled": ("with a shuffled graph", "#b45309"),
    "none": ("without the graph", "#4b5563"),
}


def _place(labels: float) -> float:
    """Scores grow about as the logarithm of the labels does. The offset gives 0 a place."""
    return math.log(labels + 10)


def labels_needed(score: float, sizes: Sequence[int], scores: Sequence[float]) -> int | None:
    """With how many labels a curve first reaches `score`, by interpolation. None if it never does."""
    reached = next((index for index, each in enumerate(scores) if each >= score), None)
    if not reached:
        return None if reached is None else sizes[0]
    between = slice(reached - 1, reached + 1)
    return round(math.exp(np.interp(score, scores[between], list(map(_place, sizes[between])))) - 10)


def learning_curve(rows: Sequence[Mapping[str, Any]], sign: int) -> list[Point]:
    """`sign` is -1 where a lower score is better."""
    points = [
        {"labels": int(row["options"][SIZE]), **{arm: row[arm]["mean"] for arm in ARMS if arm in row}} for row in rows
    ]
    sizes, plain = [each["labels"] for each in points], [sign * each["none"] for each in points]
    return [
        {
            **each,
            "labels_without_graph": labels_needed(sign * each["knowledge"], sizes, plain),
            "most_labels": sizes[-1],
        }
        for each in points
    ]


def describe_worth(point: Point) -> str:
    labels, needed = point["labels"], point["labels_without_graph"]
    if needed is None:
        worth = (
            f"more than {counted(point['most_labels'] - labels, 'labels')}"
            if labels < point["most_labels"]
            else "more labels than were tried"
        )
    else:
        worth = f"about {counted(needed - labels, 'labels')}" if needed > labels else "no labels"
    return f"At {counted(labels, 'labels')}, the graph was worth {worth}."


def round_ticks(low: float, high: float) -> dict[float, str]:
    """A few round numbers that reach from `low` to `high`, each as it is written on an axis."""
    least = (high - low or 1) / 4
    power = 10 ** math.floor(math.log10(least))
    step = next(power * each for each in (1, 2, 5, 10) if power * each >= least * 0.999)
    digits, first = max(-math.floor(math.log10(step)), 0), math.floor(low / step)
    ticks = (step * each for each in range(first, max(math.ceil(high / step), first + 1) + 1))
    return {tick: f"{tick:,.{digits}f}" for tick in ticks}


def draw_curve(points: Sequence[Point], metric: str) -> str:
    """As SVG, narrow enough to read on a phone. A point may lack some arms."""
    scores = [each[arm] for each in points for arm in ARMS if arm in each]
    ticks = round_ticks(min(scores), max(scores))
    low, high, first, last = min(ticks), max(ticks), _place(points[0]["labels"]), _place(points[-1]["labels"])
    return render(
        "ablation/curve.html",
        points=points,
        metric=metric,
        arms={arm: look for arm, look in ARMS.items() if any(arm in each for each in points)},
        ticks=ticks,
        x=lambda labels: round(60 + 290 * (_place(labels) - first) / (last - first or 1), 1),
        y=lambda score: round(260 - 180 * (score - low) / (high - low), 1),
    )
