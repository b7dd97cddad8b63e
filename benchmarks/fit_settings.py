"""How a classifier's prior scores when one default of `FitSettings` is halved or doubled.

It reads only training files, so that the development files stay fit to report on. A default should change only if a
neighbour gains on all of the data sets.
"""

import random
from collections.abc import Callable
from dataclasses import replace
from statistics import fmean

from common import MINILM, data
from suite import setup_of

import knowledge_bert as kb
from knowledge_bert.data.label_entities import read_label_entities
from knowledge_bert.knowledge.cards import markdown_table
from knowledge_bert.knowledge.encoder import Encoder
from knowledge_bert.knowledge.finding import Finder
from knowledge_bert.options import PriorOptions
from knowledge_bert.priors.descriptions import describe, pairs_of, wordings_of
from knowledge_bert.priors.ensemble import Ensemble
from knowledge_bert.priors.grounding import declared_roots, ground
from knowledge_bert.priors.settings import DEFAULTS, FitSettings
from knowledge_bert.priors.texts import encode_texts, indicator_matrix

TASKS, LABELLED, TEXTS = ("ohsumed", "attack_tram"), (0, 200), 1000
VARIED = """descriptions_weight words_weight links_weight unlabelled_weight examples_weight stiffness temperature
guess_sharpness entity_share word_share guess_penalty example_penalty below_weight size_power""".split()


def accuracy_of(task: str) -> Callable[[FitSettings, int], float]:
    """Encodes the texts once. The function that it returns fits on some of them, and scores the others."""
    setup = setup_of(task)
    pack = kb.build(data(f"{setup.graph}/entities.tsv"), data(f"{setup.graph}/triples.tsv"), backbone=MINILM)
    tokenizer = kb.KnowledgeBertTokenizer.from_backbone(MINILM, pack)
    encoder = Encoder(kb.KnowledgeBertModel.from_backbone(MINILM, pack), tokenizer)
    table = read_label_entities(setup.flags["label_entities"], "utf-8")
    roots = declared_roots(PriorOptions(), table, Finder(pack.graph), set())
    grounding = ground(pack, list(roots), roots)
    # From the two ends of the file, as neighbouring rows may come from one document.
    rows = random.Random(0).sample(setup.train[:-TEXTS], TEXTS) + setup.train[-TEXTS:]
    texts = encode_texts(encoder, [tokenizer(row["text"], truncation=True) for row in rows], links=True)
    answers = [grounding.labels.index(row["label"]) for row in rows]

    def accuracy(settings: FitSettings, labelled: int) -> float:
        pairs = pairs_of(grounding, settings)
        descriptions = describe(pairs, wordings_of(pairs, grounding.labels, pack.graph, False), encoder)
        targets = indicator_matrix([[each] for each in answers[:labelled]], len(roots))
        ensemble = Ensemble(descriptions, grounding.members, tokenizer.all_special_ids, False, settings)
        logits = ensemble.fit(texts.rows(slice(TEXTS)), targets).logits(texts.rows(slice(TEXTS, None)))
        return 100 * fmean(logits.argmax(1) == answers[TEXTS:])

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
