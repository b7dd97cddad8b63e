"""Turn an ablation's finished runs into its results."""

from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from ..data.splits import Splits
from ..files.results import RUN_REPORT, load_json, load_lines
from ..knowledge.pack import KnowledgePack
from ..runtime.decoding import Example
from ..tasks import TASKS
from ..tasks.metrics import lower_is_better
from ..training.arguments import RunArguments
from ..training.cross_validation import best_epoch
from ..training.scoring import one_class_splits, results_in
from .comparison import Scores, paired_difference, verdict
from .curve import ARMS, describe_worth, learning_curve

_EXAMPLES_SHOWN = 5
_CHARACTERS_SHOWN = 700
_VERDICTS = {
    "helps": "it beats both no knowledge and shuffled knowledge",
    "hurts": "it does worse than no knowledge",
    "no evidence": "it is not clearly better than both no knowledge and shuffled knowledge",
}


class Condition(NamedTuple):
    """Each arm is the folders of its runs, in the order of the replicates."""

    options: dict[str, str]
    pack: KnowledgePack
    arms: dict[str, list[Path]]


class _Arm:
    def __init__(self, folders: list[Path], examples: list[list[Example]], split: str, select_epoch: bool) -> None:
        self.epoch = best_epoch(folders) if select_epoch else None
        places = [folder / "epochs" / str(self.epoch) if self.epoch else folder for folder in folders]
        self.rows = [load_lines(place / f"{split}_predictions.jsonl") for place in places]
        self.places = places
        self.results, self._examples = list(map(results_in, places)), examples

    def scores(self, key: str = "item_score") -> list[Scores]:
        return [
            Scores([example.group for example in examples], np.array([row[key] for row in rows], dtype=float))
            for rows, examples in zip(self.rows, self._examples, strict=True)
        ]

    def summary(self) -> dict[str, Any]:
        values = [each.value for each in self.scores()]
        metrics = {key: fmean(each[key] for each in self.results) for key in self.results[0]}
        return {"mean": fmean(values), "runs": values, "metrics": metrics, "best_epoch": self.epoch}


def _segments(example: Example, pack: KnowledgePack) -> list[dict[str, Any]]:
    """The start of the example's text, cut into pieces with and without an entity."""
    text, pieces, position = example.text[:_CHARACTERS_SHOWN], [], 0
    for mention in pack.link(text) if example.mentions_in(0) is None else []:
        pieces += [{"text": text[position : mention.start]}, {"text": mention.text, "entity": mention.name}]
        position = mention.end
    return [*pieces, {"text": text[position:] if text == example.text else f"{text[position:]}…"}]


def _moved(treated: _Arm, none: _Arm, examples: list[list[Example]], pack: KnowledgePack, sign: int) -> dict[str, Any]:
    """The examples whose score knowledge changed most, summed over runs, each with the run that shows it best."""
    moves: dict[str, list[tuple[float, Example, Any, Any]]] = {}
    for run in zip(examples, treated.rows, none.rows, strict=True):
        for example, row, plain in zip(*run, strict=True):
            scores = [
                numerator / denominator if denominator else 100
                for numerator, denominator in (row["item_score"], plain["item_score"])
            ]
            moves.setdefault(example.place, []).append((sign * (scores[0] - scores[1]), example, row, plain))
    totals = {place: sum(move[0] for move in found) for place, found in moves.items()}
    moved = {}
    for name, direction in ("mended", 1), ("broken", -1):
        places = sorted(
            (place for place in totals if direction * totals[place] > 0), key=lambda place: -direction * totals[place]
        )
        shown = [max(moves[place], key=lambda move: direction * move[0]) for place in places[:_EXAMPLES_SHOWN]]
        moved[name] = {
            "count": len(places),
            "examples": [
                {
                    "text": _segments(example, pack),
                    "expected": row["expected"],
                    "with": row["predicted"],
                    "without": plain["predicted"],
                }
                for _, example, row, plain in shown
            ],
        }
    return moved


def analyse(
    conditions: list[Condition], splits: list[Splits], replicates: list[dict[str, int]], base: RunArguments, sizes: int
) -> dict[str, Any]:
    """The first `sizes` conditions differ only in their number of training examples, and make a learning curve."""
    split = "test" if splits[0].test else "eval"
    examples = [getattr(each, split) for each in splits]
    metric = load_json(conditions[0].arms["knowledge"][0] / RUN_REPORT)["main_metric"]
    sign, rows = -1 if lower_is_better(metric) else 1, []
    task = TASKS[str(base.model.task)]
    for condition in conditions:
        arms = {
            name: _Arm(folders, examples, split, base.data.select_epoch) for name, folders in condition.arms.items()
        }
        treated = arms["knowledge"]
        over = {
            name: paired_difference(treated.scores(), arm.scores()) for name, arm in arms.items() if arm is not treated
        }
        rows.append(
            {
                "name": ", ".join(
                    value if key in ("fusion", "vectors") else f"{key}={value}"
                    for key, value in condition.options.items()
                ),
                "options": condition.options,
                **{name: arm.summary() for name, arm in arms.items()},
                "majority": fmean(each.value for each in treated.scores("majority_item_score")),
                **{f"over_{name}": difference._asdict() for name, difference in over.items()},
                "one_class": [name for name, arm in arms.items() if split in one_class_splits(task, arm.places)],
                "verdict": verdict(over["none"], over["shuffled"], lower_is_better(metric)),
                "coverage": load_json(condition.arms["knowledge"][0] / RUN_REPORT)["coverage"][split],
                **_moved(treated, arms["none"], examples, condition.pack, sign),
            }
        )

    # Naming the best of many conditions would flatter it, so the verdict is on the first, with the most labels.
    first, curve = rows[max(sizes - 1, 0)], learning_curve(rows[:sizes], sign)
    summary = f"Verdict: {first['verdict']}. With {first['name']}, {_VERDICTS[first['verdict']]}."
    if "over_names" in first and not (first["over_names"]["low"] or 0) > 0:
        summary += " It is not clearly better than the labels' own names."
    if len(replicates) < 2:
        summary += " One run cannot show how much training varies: give at least two seeds or folds."
    if (first["knowledge"]["mean"] - first["majority"]) * sign <= 0:
        summary += " The model does no better than the majority baseline."
    if first["one_class"]:
        summary += f" A run predicts a single class: {'; '.join(ARMS[each][0] for each in first['one_class'])}."
    summary = " ".join([summary, *map(describe_worth, curve)])
    if len(rows) > 1:
        summary += f" There are {len(rows)} conditions, and the intervals are not corrected for that."
    return {
        "task": base.model.task,
        "metric": metric,
        "split": "test" if split == "test" else "validation",
        "examples": len({example.place for each in examples for example in each}),
        "replicates": replicates,
        "graph": conditions[0].pack.info["graph"],
        "conditions": rows,
        "learning_curve": curve,
        "verdict": first["verdict"],
        "summary": summary,
    }
