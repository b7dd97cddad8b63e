"""A classifier's decisions, as the columns of a table and as metrics."""

from collections.abc import Sequence
from typing import Any

from ..runtime.decisions import ACCEPT, NONE, REVIEW, Decider
from ..runtime.decoding import Prediction
from ..runtime.pipeline_classification import MULTIPLE, REGRESSION, SINGLE, ClassDecoder

_RUNNERS_UP = "second", "third"
_SEPARATOR = "|"  # as several labels are read from a cell


def decision_columns(task: ClassDecoder) -> list[str]:
    if task.kind == REGRESSION:
        return ["predicted_label"]
    parts = ["label", "name"] if task.names else ["label"]
    return [
        *(f"predicted_{part}" for part in parts),
        *(["confidence", "decision"] if task.decides else ["predicted_score"]),
        *(["likely_parent"] if task.tree and task.kind == SINGLE else []),
        *(f"{place}_{part}" for place in _RUNNERS_UP for part in (*parts, "score")),
    ]


def decision_cells(task: ClassDecoder, prediction: Prediction) -> dict[str, Any]:
    """The runners-up are the best candidates that were not given. So a row that fits none has its best two there."""
    if task.kind == REGRESSION:
        return {"predicted_label": prediction["label"]}
    given = (
        prediction["label"] if task.kind == MULTIPLE else [each for each in [prediction["label"]] if each is not None]
    )
    cells = {
        "predicted_label": _SEPARATOR.join(given) or None,
        "predicted_name": _SEPARATOR.join(task.names.get(label, label) for label in given) or None,
        "predicted_score": round(prediction.get("score", 0), 4),
        "confidence": round(prediction.get("confidence", 0), 4),
        "decision": prediction.get("decision"),
    }
    others = sorted(prediction["scores"].keys() - given, key=lambda label: (-prediction["scores"][label], label))
    for place, label in zip(_RUNNERS_UP, others, strict=False):
        cells |= {f"{place}_label": label, f"{place}_name": task.names.get(label)}
        cells[f"{place}_score"] = round(prediction["scores"][label], 4)
    if task.kind == SINGLE and cells["decision"] == REVIEW:
        target = Decider(task.settings).target
        for each in [each for each in prediction.get("path", ()) if each["score"] >= target][-1:]:
            cells["likely_parent"] = each["name"] if each["name"] == each["id"] else f"{each['id']} {each['name']}"
    return cells


def decision_metrics(decisions: Sequence[str], found: Sequence[Any], wanted: Sequence[Any]) -> dict[str, float]:
    is_multiple = isinstance(wanted[0], list)
    pairs = [
        (given, right) for decision, given, right in zip(decisions, found, wanted, strict=True) if decision == ACCEPT
    ]
    are_right = (
        [each in right for given, right in pairs for each in given] if is_multiple else [a == b for a, b in pairs]
    )
    scores = {"accepted_share": len(pairs) / len(decisions), "none_share": decisions.count(NONE) / len(decisions)}
    if are_right:
        scores["accepted_precision" if is_multiple else "accepted_accuracy"] = sum(are_right) / len(are_right)
    return scores
