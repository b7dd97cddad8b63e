"""Fit the weights that a new linker starts from, and score each corpus with weights that were fitted without it.

It reads training files only. Its first line is what `priors/linker_weights.py` holds.
"""

from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from common import MINILM, bc5cdr, data, report

import knowledge_bert as kb
from knowledge_bert.data.linked_spans import read_linked
from knowledge_bert.data.sources import Source
from knowledge_bert.files.results import load_lines
from knowledge_bert.priors.linker_weights import FINDING, RANKING, fit_weights
from knowledge_bert.runtime.linker import EntityLinker
from knowledge_bert.runtime.linker_settings import LinkerSettings, Weights, weigh
from knowledge_bert.training.calibrating_links import ReadText, read_texts

TEXTS = 300
STIFFNESS = 0.5
CHEMICALS = ["D007287", "D009930", "D006571", "D011083", "D000596"]


class Corpus(NamedTuple):
    linker: EntityLinker
    given: list[ReadText]
    proposed: list[ReadText]


def read(graph: str, rows: list[dict[str, Any]], **flags: Any) -> Corpus:
    files = [data(f"{graph}/entities.tsv"), data(f"{graph}/triples.tsv")]
    run = kb.train(task="entity-linking", model_name_or_path=MINILM, knowledge=files, **flags)
    linker = EntityLinker(run.model, run.tokenizer, run.task.find_links)
    examples = list(read_linked(Source(graph, {}, rows[:TEXTS], needs_labels=True)))
    return Corpus(linker, *read_texts(linker, run.task, examples))


def of_bc5cdr(kind: str) -> list[dict[str, Any]]:
    return [
        {
            "text": document.text,
            "entities": [
                {**each._asdict(), "ids": each.entity_id} for each in document.annotations if each.label == kind
            ],
        }
        for document in bc5cdr("Training")
    ]


def fitted(corpora: list[Corpus]) -> tuple[Weights, Weights]:
    rankings = (each for corpus in corpora for text in corpus.given for each in text.rankings())
    findings = (each for corpus in corpora for text in corpus.proposed for each in text.findings())
    # The dictionary's link is to stand unless much speaks against it, and no name is labelled here.
    start = {name: RANKING[name] for name in ("linked", "name_texts", "entity_texts")}
    free = [name for name in RANKING if name not in start]
    # Few acronyms here are not spelled out, and likeness is nearly the mean of two other features.
    start |= {name: LinkerSettings().ranking[name] for name in ("acronym_context", "likeness")}
    return fit_weights(rankings, start, free, STIFFNESS), fit_weights(findings, {}, FINDING, STIFFNESS)


def scores(corpus: Corpus, ranking: Weights, finding: Weights) -> dict[str, float]:
    named = [
        text.are_right(each)[weigh(each.candidates, ranking).argmax()] for text in corpus.given for each in text.spans
    ]
    found = [
        text.are_right(each)[0] for text in corpus.proposed for each in corpus.linker.select(text.spans, finding, {})
    ]
    return {"accuracy": fmean(named), "f1": 2 * int(sum(found)) / (len(found) + len(named))}


if __name__ == "__main__":
    corpora = {
        "NCBI Disease": read("medic", load_lines(Path(data("ncbi_disease/train.jsonl")))[::2]),
        "BC5CDR diseases": read("medic", of_bc5cdr("Disease")),
        "BC5CDR chemicals": read("mesh", of_bc5cdr("Chemical"), labels_under=CHEMICALS),
    }
    ranking, finding = fitted(list(corpora.values()))
    report({"ranking": ranking, "finding": finding})
    for name, corpus in corpora.items():
        others = fitted([each for each in corpora.values() if each is not corpus])
        report({"corpus": name, "with it": scores(corpus, ranking, finding), "without it": scores(corpus, *others)})
