"""A learning curve: the score by the number of labels, and how many labels the graph was worth."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..files.pages import render
from .grid import SIZE

Point = dict[str, Any]  # `labels`, and a mean score for each arm

ARMS = {
    "knowledge": ("with the graph", "#1d4ed8"),
    "names": ("the labels' names", "#15803d"),
    "shuffled": ("shuffled knowledge", "#b45309"),
    "none": ("no knowledge", "#4b5563"),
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
            f"more than {point['most_labels'] - labels:,} labels"
            if labels < point["most_labels"]
            else "more labels than were tried"
        )
    else:
        worth = f"about {needed - labels:,} labels" if needed > labels else "no labels"
    return f"At {labels:,} labels, the graph was worth {worth}."


def draw_curve(points: Sequence[Point], metric: str) -> str:
    """As SVG. A point may lack some arms."""
    scores = [each[arm] for each in points for arm in ARMS if arm in each]
    low, high = min(scores), max(scores)
    first, last = _place(points[0]["labels"]), _place(points[-1]["labels"])
    return render(
        "ablation/curve.html",
        points=points,
        metric=metric,
        arms={arm: look for arm, look in ARMS.items() if any(arm in each for each in points)},
        levels=np.linspace(low, high, 5).tolist(),
        x=lambda labels: round(70 + 470 * (_place(labels) - first) / (last - first or 1), 1),
        y=lambda score: round(270 - 240 * (score - low) / (high - low or 1), 1),
    )
