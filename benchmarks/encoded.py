"""A classifier's texts, encoded once, to fit its prior on them many times."""

from statistics import fmean
from typing import Any

import numpy as np
from common import MINILM, data
from suite import Setup

import knowledge_bert as kb
from knowledge_bert.data.label_entities import read_label_entities
from knowledge_bert.knowledge.encoder import Encoder
from knowledge_bert.knowledge.finding import Finder
from knowledge_bert.options import PriorOptions
from knowledge_bert.priors.classifier import ClassifierPrior
from knowledge_bert.priors.ensemble import Ensemble
from knowledge_bert.priors.grounding import declared_roots, ground
from knowledge_bert.priors.settings import DEFAULTS, FitSettings
from knowledge_bert.priors.texts import encode_texts, indicator_matrix


class EncodedTask:
    def __init__(self, setup: Setup, rows: list[dict[str, Any]], in_bf16: bool = False) -> None:
        pack = kb.build(data(f"{setup.graph}/entities.tsv"), data(f"{setup.graph}/triples.tsv"), backbone=MINILM)
        tokenizer = kb.KnowledgeBertTokenizer.from_backbone(MINILM, pack)
        self._encoder = Encoder(kb.KnowledgeBertModel.from_backbone(MINILM, pack), tokenizer, in_bf16=in_bf16)
        table = read_label_entities(setup.flags["label_entities"], "utf-8")
        roots = declared_roots(PriorOptions(), table, Finder(pack.graph), set())
        self._grounding, self._ensembles = ground(pack, list(roots), roots), {}
        self.texts = encode_texts(self._encoder, [tokenizer(row["text"], truncation=True) for row in rows], links=True)
        self._answers = np.array([self._grounding.labels.index(row["label"]) for row in rows])

    def fit(self, labelled: np.ndarray, unlabelled: np.ndarray, settings: FitSettings = DEFAULTS) -> Ensemble:
        """The result holds until the next call."""
        if settings not in self._ensembles:
            self._ensembles = {settings: ClassifierPrior(self._grounding, self._encoder, settings=settings).ensemble}
        targets = indicator_matrix(self._answers[labelled, None].tolist(), len(self._grounding.labels))
        return self._ensembles[settings].fit(self.texts.rows(np.append(labelled, unlabelled)), targets)

    def accuracy(self, ensemble: Ensemble, rows: np.ndarray) -> float:
        return 100 * fmean(ensemble.logits(self.texts.rows(rows)).argmax(1) == self._answers[rows])
