"""Score and store a split's predictions, and show or explain some."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..linking import describe_links
from .examples import Example
from .output import write_json, write_lines
from .splits import Splits
from .tasks import Task, TextClassification
from .tasks.base import Forward, Prediction
from .trainer import torch_forward

logger = logging.getLogger(__name__)


def report_notes(task: Task, name: str) -> dict[str, int]:
    notes = dict(+task.notes)
    for what, count in notes.items():
        logger.warning("In the %s data: %s %s.", name, f"{count:,}", what)
    return notes


def score_split(
    task: Task,
    name: str,
    predictions: list[Prediction],
    examples: Sequence[Example],
    splits: Splits,
    folder: Path | None,
) -> dict[str, float]:
    """The metrics beside the majority baseline's. Each stored prediction has what `ablate` needs to compare it."""
    guess, notes = task.baseline(splits.train or splits.labelled), task.notes.copy()
    majority = task.metrics([guess] * len(examples), examples) if isinstance(task, TextClassification) else {}
    task.notes = notes
    scores = {**task.metrics(predictions, examples), **{f"majority_{key}": value for key, value in majority.items()}}
    results = {f"{name}_{key}": value for key, value in {**scores, "samples": len(examples)}.items()}
    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
        rows = (
            {
                **prediction,
                "predicted": task.describe(example, prediction),
                "expected": task.describe(example),
                "item_score": task.item_score(prediction, example),
                "majority_item_score": task.item_score(guess, example),
            }
            for prediction, example in zip(predictions, examples, strict=True)
        )
        write_lines(folder / f"{name}_predictions.jsonl", rows)
        # The official scorers of PubMedQA and SQuAD read an object of answers by id.
        if key := next((key for key in ("label", "answer") if key in guess), None):
            write_json(folder / f"{name}_predictions.json", {each["id"]: each[key] for each in predictions})
        write_json(folder / f"{name}_results.json", results)
    return results


def explain(
    task: Task, forward: Forward, example: Example, prediction: Prediction, batch_size: int
) -> list[dict[str, Any]]:
    """Each linked entity, and what the model predicts when that one entity is withheld."""
    tokenizer = task.tokenizer
    sequences = [each for each in range(len(example.texts)) if tokenizer.layout_options.applies_to(each)]
    links = [task.links([example], sequence)[0] if sequences else [] for sequence in range(2)]
    rows = list(
        dict.fromkeys(link[2] for each in sequences for link in links[each] if task.explains(link, each, prediction))
    )

    def without(row: int) -> Example:
        first, second = (
            [(start, end, tokenizer.lexicon.entity_id(other)) for start, end, other in found if other != row]
            for found in links
        )
        return replace(example, mentions=first, pair_mentions=second)

    return [
        {
            "entity_id": tokenizer.lexicon.entity_id(row),
            "name": tokenizer.lexicon.name(row),
            "mentions": [
                {"sequence": each, "start": start, "end": end, "text": example.texts[each][start:end]}
                for each in sequences
                for start, end, other in links[each]
                if other == row
            ],
            "withheld": task.change(prediction, other_prediction),
        }
        for row, other_prediction in zip(rows, task.predict(forward, list(map(without, rows)), batch_size), strict=True)
    ]


def show_predictions(task: Task, model: Any, examples: Sequence[Example]) -> None:
    lexicon = task.tokenizer.lexicon
    for example, prediction, links in zip(
        examples, task.predict(torch_forward(model), examples), task.links(examples), strict=True
    ):
        print(f"\n{example.text}")
        for mention, (_, _, row) in zip(describe_links(lexicon, example.text, links), links, strict=True):
            facts = "".join(f", {relation} {lexicon.name(tail)}" for relation, tail in lexicon.facts(row, 2))
            print(f"  linked:    {mention.text} = {mention.name}{facts}")
        print(f"  predicted: {task.describe(example, prediction)}\n  expected:  {task.describe(example)}")
