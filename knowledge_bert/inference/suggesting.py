"""Pick the rows that are most worth labelling: doubtful ones that stand for many other doubtful ones."""

import random
from collections import Counter
from collections.abc import Sequence
from numbers import Integral

import numpy as np
from tqdm.auto import tqdm

from ..files.records import Sheet, Table
from ..runtime.decisions import Decider
from ..runtime.decoding import Example, Forward, Prediction
from ..runtime.pipeline_classification import MULTIPLE
from ..tasks.text_classification import TextClassification
from .tables import with_predictions

_MAX_SCORED, _MAX_COMPARED = 20_000, 2_000
_LABELS_COMPARED = 300
_PICKED_APART, _LEAST_SCORE = 100, 1e-7
_LIKENESS_POWER = 4  # a row teaches much only about those that are very like it


def doubts_of(logits: np.ndarray, threshold: float | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Each row's doubt, from 0 to 1, and its labels' chances. There is a `threshold` for several labels a text."""
    from scipy.special import expit, logit, softmax  # `predict` does not wait for it

    if threshold is not None:
        chances = expit(logits - logit(threshold))
        return 1 - np.abs(2 * chances - 1).min(1), chances
    chances = softmax(logits, axis=1)
    second, best = np.partition(chances, -2, axis=1)[:, -2:].T
    return 1 - (best - second), chances


def most_useful(doubts: np.ndarray, chances: np.ndarray, count: int) -> list[int]:
    """From the doubtful half, each pick covers the most doubt that the earlier picks left.

    Two rows are alike if the model hesitates between the same labels for both.
    """
    order = np.argsort(-doubts, kind="stable")
    rows = order[: max(min(len(order) // 2, _MAX_COMPARED), min(2 * count, _MAX_COMPARED))]
    points = np.sqrt(chances[rows][:, np.argsort(-chances[rows].sum(0))[:_LABELS_COMPARED]])
    points /= np.linalg.norm(points, axis=1, keepdims=True).clip(1e-9)
    likeness, covered = (points @ points.T) ** _LIKENESS_POWER, np.zeros(len(rows), np.float32)
    picks: list[int] = []
    for _ in range(min(count, len(rows) // 2)):
        gains = (likeness - covered).clip(0) @ doubts[rows] * doubts[rows] ** 2
        gains[picks] = -1
        picks.append(int(gains.argmax()))
        covered = np.maximum(covered, likeness[picks[-1]])
    return list(dict.fromkeys([*rows[picks].tolist(), *order.tolist()]))[:count]


def in_order_of_use(task: TextClassification, predictions: Sequence[Prediction], uses: Sequence[int]) -> list[int]:
    """As `suggest` would pick them, by their best labels' scores alone. `uses` are the rows that each stands on."""
    from scipy.special import logit

    if not predictions:
        return []
    doubts, threshold = [], task.settings.get("threshold", 0.5) if task.kind == MULTIPLE else None
    for scores in (
        np.array([[*each["scores"].values(), 0]]).clip(_LEAST_SCORE, 1 - _LEAST_SCORE) for each in predictions
    ):
        doubts.append(doubts_of(np.log(scores) if threshold is None else logit(scores), threshold)[0][0])
    worth = np.array(doubts) * uses
    order = np.argsort(-worth, kind="stable")
    compared = [predictions[row]["scores"] for row in order[: 2 * _MAX_COMPARED]]
    labels = [label for label, _ in Counter(label for each in compared for label in each).most_common(_LABELS_COMPARED)]
    chances = np.array([[each.get(label, 0) for label in labels] for each in compared], np.float32)
    first = order[most_useful(worth[order[: len(compared)]], chances, _PICKED_APART)]
    return list(dict.fromkeys([*first.tolist(), *order.tolist()]))


def suggested(
    task: TextClassification,
    forward: Forward,
    examples: list[Example],
    table: Table | None,
    count: int,
    batch_size: int,
) -> Sheet:
    """The rows of `with_predictions` that are picked. A text comes once, and those that fit no label come last."""
    if not isinstance(count, Integral) or count < 1:
        raise ValueError(f"count is {count!r}. Give a whole number, 1 or more.")
    labelled = {task.wording(each) for each in examples if each.label is not None and task.knows(each.label)}
    distinct = {task.wording(each): each for each in reversed(examples) if each.text.strip()}
    open_rows = [each for wording, each in reversed(distinct.items()) if wording not in labelled]
    if not open_rows:
        raise ValueError("Every text already has a label. Give rows whose label is empty, or that have no such column.")
    pool = open_rows if len(open_rows) <= _MAX_SCORED else random.Random(0).sample(open_rows, _MAX_SCORED)

    doubts, chances = [], []
    for part in tqdm(list(task.parts(pool)), "Scoring", unit="block", delay=2):
        logits, fits, _ = task.scored(forward, part, batch_size)
        of_part, likely = doubts_of(logits, task.settings.get("threshold", 0.5) if task.kind == MULTIPLE else None)
        doubts.append(of_part * (Decider(task.settings).fit_margin(fits) >= 0))
        chances.append(likely.astype(np.float32))
    # A text that stands on many rows is worth as much as all of them.
    uses = Counter(map(task.wording, examples))
    worth = np.concatenate(doubts) * [uses[task.wording(each)] for each in pool]
    picks = [pool[row] for row in most_useful(worth, np.vstack(chances), count)]

    ranks = {each.place: rank for rank, each in enumerate(picks)}
    in_order = [each for each in examples if each.place in ranks]
    answers = zip(in_order, task.but(top_k=10).predict(forward, in_order, batch_size), strict=True)
    sheet = with_predictions(task, table, answers, only_answered=True)
    ranked = sorted(zip(in_order, sheet.rows, strict=True), key=lambda each: ranks[each[0].place])
    return sheet._replace(rows=(row for _, row in ranked), titles=())
