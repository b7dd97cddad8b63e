"""How a classifier's prior scores when one default of `FitSettings` is halved or doubled.

It reads only training files, so that the development files stay fit to report on. A default should change only if a
neighbour gains on all of the data sets.
"""

import random
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from encoded import EncodedTask
from suite import setup_of

from knowledge_bert.knowledge.cards import markdown_table
from knowledge_bert.priors.settings import DEFAULTS, FitSettings

TASKS, LABELLED, TEXTS = ("ohsumed", "attack_tram", "clinc"), (0, 200), 1000
VARIED = """descriptions_weight words_weight links_weight unlabelled_weight examples_weight stiffness temperature
guess_sharpness entity_share word_share guess_penalty example_penalty below_weight size_power
centroids_weight branches_weight description_texts ancestors_weight clauses_weight""".split()


def accuracy_of(task: str) -> Callable[[FitSettings, int], float]:
    """Encodes the texts once. The function that it returns fits on some of them, and scores the others."""
    setup = setup_of(task)
    # From the two ends of the file, as neighbouring rows may come from one document.
    rows = random.Random(0).sample(setup.train[:-TEXTS], TEXTS) + setup.train[-TEXTS:]
    encoded, (learnt, scored) = EncodedTask(setup, rows), np.split(np.arange(2 * TEXTS), 2)

    def accuracy(settings: FitSettings, labelled: int) -> float:
        return encoded.accuracy(encoded.fit(learnt[:labelled], learnt[labelled:], settings), scored)

    return accuracy


if __name__ == "__main__":
    neighbours = {"The defaults": DEFAULTS} | {
        f"{name} × {factor}": replace(DEFAULTS, **{name: factor * getattr(DEFAULTS, name)})
        for name in VARIED
        for factor in (0.5, 2)
    }
    columns = {
        f"{task}, {labelled} labels": [f"{accuracy(each, labelled):.1f}" for each in neighbours.values()]
        for task, accuracy in zip(TASKS, map(accuracy_of, TASKS), strict=True)
        for labelled in LABELLED
    }
    print(markdown_table(["", *columns], list(zip(neighbours, *columns.values(), strict=True))))
