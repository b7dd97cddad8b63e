"""`evaluate` metrics that need no network."""

import re
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any

import evaluate
import numpy as np
from datasets import Features, List, Value
from sklearn.metrics import f1_score

_TEXT, _NUMBER = Value("string"), Value("float64")
_HAN = re.compile(r"([\u3400-\u9fff])")


def lower_is_better(metric: str) -> bool:
    return metric.endswith(("mse", "loss"))


def _answer_words(answer: str) -> list[str]:
    """SQuAD's normalization. Chinese has no spaces, so each of its characters counts as a word."""
    plain = answer.lower().translate(str.maketrans("", "", string.punctuation))
    return _HAN.sub(r" \1 ", re.sub(r"\b(a|an|the)\b", " ", plain)).split()


def answer_scores(prediction: str, references: Sequence[str]) -> tuple[float, float]:
    """Exact match and F1, each against the reference that suits it best. No references means unanswerable."""
    predicted = _answer_words(prediction)
    wanted = [words for words in map(_answer_words, references) if words] or [[]]

    def f1(words: list[str]) -> float:
        shared = (Counter(words) & Counter(predicted)).total()
        return 2 * shared / (len(words) + len(predicted)) if words or predicted else 1.0

    return float(predicted in wanted), max(map(f1, wanted))


class _Metric(evaluate.Metric):
    kinds: tuple[Any, Any]

    def __init__(self) -> None:
        super().__init__(keep_in_memory=True)

    def _info(self) -> evaluate.MetricInfo:
        features = Features(dict(zip(("predictions", "references"), self.kinds, strict=True)))
        return evaluate.MetricInfo(description=self.__doc__, citation="", features=features)


class Squad(_Metric):
    """SQuAD's exact match and F1, from 0 to 100."""

    kinds = _TEXT, List(_TEXT)

    def _compute(self, predictions: Any, references: Any) -> dict[str, float]:
        exact, f1 = np.mean([answer_scores(*pair) for pair in zip(predictions, references, strict=True)], axis=0)
        return {"exact_match": 100 * float(exact), "f1": 100 * float(f1)}


class Classes(_Metric):
    """Accuracy and macro-F1."""

    kinds = _TEXT, _TEXT

    def _compute(self, predictions: Any, references: Any) -> dict[str, float]:
        predicted, wanted = np.array(predictions), np.array(references)
        return {
            "accuracy": float((predicted == wanted).mean()),
            "f1": float(f1_score(wanted, predicted, average="macro")),
        }


class Sets(_Metric):
    """Micro-averaged precision, recall and F1 of sets of labels or entities, and the share of sets that are exact."""

    kinds = List(_TEXT), List(_TEXT)

    def _compute(self, predictions: Any, references: Any) -> dict[str, float]:
        pairs = [(set(found), set(wanted)) for found, wanted in zip(predictions, references, strict=True)]
        right, found, wanted = np.sum([(len(a & b), len(a), len(b)) for a, b in pairs], axis=0).tolist()
        return {
            "precision": right / max(found, 1),
            "recall": right / max(wanted, 1),
            "f1": 2 * right / max(found + wanted, 1),
            "exact_sets": sum(a == b for a, b in pairs) / len(pairs),
        }


class Numbers(_Metric):
    """Mean squared error and Pearson's correlation."""

    kinds = _NUMBER, _NUMBER

    def _compute(self, predictions: Any, references: Any) -> dict[str, float]:
        predicted, wanted = np.array(predictions), np.array(references)
        pearson = np.corrcoef(predicted, wanted)[0, 1] if predicted.std() and wanted.std() else 0.0
        return {"mse": float(((predicted - wanted) ** 2).mean()), "pearson": float(pearson)}
