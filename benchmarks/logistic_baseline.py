"""The plain way to use an encoder: a logistic regression on its vectors of the labelled rows and the descriptions."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from transformers import AutoModel, AutoTokenizer

from knowledge_bert import KnowledgePack
from knowledge_bert.data.label_entities import read_label_entities
from knowledge_bert.knowledge.encoder import Encoder
from knowledge_bert.knowledge.finding import Finder

Rows = list[dict[str, Any]]
PENALTIES = 100, 10, 1000  # sklearn's C; the first serves where there are no rows to choose on


def logistic_accuracy(backbone: str, pack: Path, table: str | dict, train: Rows, dev: Rows, in_bf16: bool) -> float:
    """Each of a label's entities is one more row, "name: definition". A quarter of the rows chooses the penalty."""
    encoder = Encoder(AutoModel.from_pretrained(backbone), AutoTokenizer.from_pretrained(backbone), in_bf16=in_bf16)
    finder, pairs = Finder(KnowledgePack.from_pretrained(pack).graph), read_label_entities(table, "utf-8")
    described = [
        {"label": pair.label, "text": f"{finder.cell('name', at)}: {finder.cell('definition', at)}".removesuffix(": ")}
        for pair, at in zip(pairs, finder.resolve([(each.place, each.entity) for each in pairs]), strict=True)
    ]

    def arrays(rows: Rows) -> tuple[np.ndarray, list[str]]:
        return normalize(encoder.encode([each["text"] for each in rows])), [each["label"] for each in rows]

    def accuracy(penalty: float, learnt: Rows, scored: Rows) -> float:
        return LogisticRegression(C=penalty, max_iter=300).fit(*arrays(described + learnt)).score(*arrays(scored))

    held = len(train) // 4
    best = max(PENALTIES, key=lambda each: accuracy(each, train[held:], train[:held])) if held else PENALTIES[0]
    return accuracy(best, train, dev)
