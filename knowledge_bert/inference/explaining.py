"""Show which entities moved a prediction."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..runtime.decoding import Example, Forward, Prediction
from ..runtime.dictionary_mentions import describe_links
from ..tasks import Task


def explain(
    task: Task, forward: Forward, example: Example, prediction: Prediction, batch_size: int
) -> list[dict[str, Any]]:
    """Each linked entity, and what the model predicts when that one entity is withheld."""
    lexicon, linked = task.tokenizer.lexicon, task.texts_with_knowledge(example)
    if lexicon is None or not linked:
        return []
    example = task.shortened(example)
    links = [task.links([example], index)[0] for index in range(len(example.texts))]
    rows = list(dict.fromkeys(link[2] for i in linked for link in links[i] if task.explains(link, i, prediction)))

    def without(row: int) -> Example:
        kept = (
            [(start, end, lexicon.entity_id(other)) for start, end, other in found if other != row] for found in links
        )
        return replace(example, mentions=tuple(kept))

    return [
        {
            "entity_id": lexicon.entity_id(row),
            "name": lexicon.name(row),
            "mentions": [
                {"sequence": index, "start": start, "end": end, "text": example.texts[index][start:end]}
                for index in linked
                for start, end, other in links[index]
                if other == row
            ],
            "withheld": task.change(prediction, other_prediction),
        }
        for row, other_prediction in zip(rows, task.predict(forward, list(map(without, rows)), batch_size), strict=True)
    ]


def show_predictions(task: Task, forward: Forward, examples: Sequence[Example]) -> str:
    """Some predictions with their linked entities, for a person to read."""
    lexicon, lines = task.tokenizer.lexicon, []
    for example, prediction, links in zip(examples, task.predict(forward, examples), task.links(examples), strict=True):
        lines += ["", example.text]
        if lexicon is not None:
            for mention, (_, _, row) in zip(describe_links(lexicon, example.text, links), links, strict=True):
                facts = "".join(f", {relation} {lexicon.name(tail)}" for relation, tail in lexicon.facts(row, 2))
                denial = " (negated)" if mention.negated else ""
                lines.append(f"  linked:    {mention.text}{denial} = {mention.name}{facts}")
        lines += [f"  predicted: {task.describe(example, prediction)}", f"  expected:  {task.describe(example)}"]
    return "\n".join(lines)
