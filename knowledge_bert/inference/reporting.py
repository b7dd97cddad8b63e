"""How a classifier does on labelled rows, and where it errs."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..files.pages import framed, render
from ..files.results import refuse_if_there, write_text
from ..files.text import printable
from ..files.wording import counted
from ..runtime.decisions import ACCEPT, NONE, REVIEW, Decider
from ..runtime.decoding import Example, Prediction
from ..runtime.pipeline_classification import MULTIPLE
from ..tasks.labels import is_negative
from ..tasks.text_classification import TextClassification

Rows = list[dict[str, Any]]

_ROWS_LISTED = 20
_ROWS_PRINTED = 8
_CHARACTERS_LISTED, _CHARACTERS_PRINTED = 300, 50
_POINTS = 100
_BINS = 10
_SECTIONS = {
    "decisions": "Decisions",
    "levels": "By level of the tree",
    "training": "Labels with and without training rows",
    "confusions": "The commonest confusions",
    "suspects": "Labelled rows that are most likely wrong",
    "labels": "Each label",
}
_SHARES = "share", "accuracy", "precision", "recall"


class _Row(NamedTuple):
    """`given` are the labels that count as the answer, which is the best candidate where no label fits."""

    example: Example
    prediction: Prediction
    given: list[str]
    wanted: list[str]

    @property
    def right(self) -> int:
        return len(set(self.given) & set(self.wanted))


def _rate(rows: Sequence[_Row], right: Callable[[_Row], int] = lambda row: row.right) -> dict[str, Any]:
    """The share of the given labels that are right, with Wilson's 95% interval."""
    from scipy.stats import binomtest  # `predict` does not wait for it

    if not (given := sum(len(each.given) for each in rows)):
        return {"rows": len(rows), "accuracy": None, "interval": None}
    test = binomtest(sum(map(right, rows)), given)
    return {
        "rows": len(rows),
        "accuracy": test.statistic,
        "interval": tuple(map(float, test.proportion_ci(0.95, "wilson"))),
    }


def _curve(rows: Sequence[_Row]) -> Rows:
    """The accuracy of the most confident rows, for more and more of them."""
    ranked = sorted((each for each in rows if each.given), key=lambda each: -each.prediction["confidence"])
    right, given = np.cumsum([each.right for each in ranked]), np.cumsum([len(each.given) for each in ranked])
    ends = np.unique(np.linspace(0, len(ranked), _POINTS + 1).astype(int))[1:].tolist()
    return [{"share": end / len(rows), "accuracy": float(right[end - 1] / given[end - 1])} for end in ends]


def calibration_error(confidences: Sequence[float], rightness: Sequence[float]) -> float:
    """The mean gap between confidence and accuracy, over ten bins of equal width."""
    bins = (np.array(confidences) * _BINS).astype(int).clip(max=_BINS - 1)
    return float(np.abs(np.bincount(bins, np.subtract(confidences, rightness))).sum() / len(bins))


def _levels(task: TextClassification, rows: Sequence[_Row]) -> Rows:
    """An answer is right at a level if it lies below the same entity there as the true label does."""
    if task.tree is None:
        return []
    numbers = {label: number for number, label in enumerate(task.labels)}
    used = {label for each in rows for label in (*each.given, *each.wanted)}
    levels = {label: task.tree.levels(numbers[label]) if label in task.names else [{label}] for label in used}

    def at(level: int, label: str) -> set[str]:
        return levels[label][min(level, len(levels[label]) - 1)]

    def right_at(level: int) -> Callable[[_Row], int]:
        return lambda row: sum(any(at(level, a) & at(level, b) for b in row.wanted) for a in row.given)

    depth = max(map(len, levels.values()), default=0)
    return [{"level": level + 1, **_rate(rows, right_at(level))} for level in range(depth if depth > 1 else 0)]


def _by_training(task: TextClassification, rows: Sequence[_Row]) -> Rows:
    if not (seen := set(task.settings.get("labels_with_rows") or ())):
        return []
    groups = {"had training rows": True, "had none": False}
    found = (
        [
            each._replace(given=[label for label in each.wanted if (label in seen) == had], wanted=each.given)
            for each in rows
        ]
        for had in groups.values()
    )
    return [
        {"true labels that": name, **_rate([row for row in each if row.given])}
        for name, each in zip(groups, found, strict=True)
    ]


def _labels(rows: Sequence[_Row], named: Callable[[str], str]) -> Rows:
    wanted, given = (Counter(label for each in rows for label in getattr(each, kind)) for kind in ("wanted", "given"))
    right = Counter(label for each in rows for label in each.given if label in each.wanted)
    return [
        {
            "label": named(label),
            "rows": wanted[label],
            "predicted": given[label],
            "right": right[label],
            "precision": right[label] / given[label] if given[label] else None,
            "recall": right[label] / wanted[label] if wanted[label] else None,
        }
        for label in sorted({*wanted, *given}, key=lambda each: (-wanted[each], -given[each], each))
    ]


def _confusions(rows: Sequence[_Row], named: Callable[[str], str]) -> Rows:
    pairs = Counter(
        (missed, extra)
        for each in rows
        for missed in each.wanted
        for extra in each.given
        if missed not in each.given and extra not in each.wanted
    )
    commonest = pairs.most_common(_ROWS_LISTED)
    return [{"label": named(missed), "taken for": named(extra), "rows": count} for (missed, extra), count in commonest]


def _suspects(rows: Sequence[_Row], named: Callable[[str], str]) -> Rows:
    """The rows whose label the model contradicts with the most confidence."""
    wrong = [each for each in rows if each.given and not each.right and each.prediction["decision"] != NONE]
    return [
        {
            "row": each.example.place.rpartition(", ")[2],
            "text": each.example.text[:_CHARACTERS_LISTED],
            "label": "; ".join(map(named, each.wanted)),
            "predicted": "; ".join(map(named, each.given)),
            "confidence": each.prediction["confidence"],
        }
        for each in sorted(wrong, key=lambda each: -each.prediction["confidence"])[:_ROWS_LISTED]
    ]


def report_on(
    task: TextClassification, metrics: dict[str, float], examples: list[Example], predictions: list[Prediction]
) -> "Report":
    def listed(labels: Any) -> list[str]:
        return labels if task.kind == MULTIPLE else [labels]

    def named(label: str) -> str:
        return label if task.names.get(label, label) == label else f"{task.names[label]} ({label})"

    rows = [
        _Row(each, one, *map(listed, task.judged(one, each))) for each, one in zip(examples, predictions, strict=True)
    ]
    by_decision = {
        name: [each for each in rows if each.prediction["decision"] == name] for name in (ACCEPT, REVIEW, NONE)
    }
    answered = [each for each in rows if each.given and not is_negative(each.given[0], task.settings)]
    confidences, rightness = (
        [each.prediction["confidence"] for each in answered],
        [each.right / len(each.given) for each in answered],
    )
    results = {
        "measure": "precision" if task.kind == MULTIPLE else "accuracy",
        **_rate(rows),
        "target_accuracy": Decider(task.settings).target,
        "calibration_error": calibration_error(confidences, rightness) if answered else None,
        "curve": _curve(rows),
        "decisions": [
            {"decision": name, "share": len(each) / len(rows), **_rate(each)} for name, each in by_decision.items()
        ],
        "levels": _levels(task, rows),
        "training": _by_training(task, rows),
        "confusions": _confusions(rows, named),
        "suspects": _suspects(rows, named),
        "labels": _labels(rows, named),
    }
    return Report(results, metrics)


def _shown(column: str, value: Any) -> str:
    if value is None:
        return "-"
    if column == "interval":
        return f"{value[0]:.1%} to {value[1]:.1%}"
    return f"{value:.1%}" if column in _SHARES else f"{value:.2f}" if isinstance(value, float) else str(value)


@dataclass(frozen=True, repr=False)
class Report:
    """What `Predictor.report` found. Printed, it gives the top of each table; a notebook shows the whole page.

    Attributes:
        results: All of the figures. Each table is a list of dictionaries: `decisions`, `curve`, `levels`, `training`,
            `confusions`, `suspects` and `labels`.
        metrics: Those of `evaluate`.
    """

    results: dict[str, Any]
    metrics: dict[str, float]

    def _summary(self) -> list[str]:
        results, accepted = self.results, self.results["decisions"][0]
        measure, target = results["measure"], f"{100 * results['target_accuracy']:g}%"

        def rate(found: dict[str, Any]) -> str:
            return f"{_shown('accuracy', found['accuracy'])} (95% interval: {_shown('interval', found['interval'])})"

        lines = [f"{measure.capitalize()}: {rate(results)} on {counted(results['rows'], 'labelled rows')}."]
        if accepted["rows"]:
            lines.append(
                f"Accepted: {accepted['share']:.0%} of them, with {measure} {rate(accepted)}. The target is {target}."
            )
        else:
            lines.append(f"No row was accepted for the target of {target}.")
        if results["calibration_error"] is not None:
            lines.append(
                f"On average, the confidence is {100 * results['calibration_error']:.1f} points from the {measure}."
            )
        return lines

    def _tables(self) -> list[tuple[str, list[str], list[list[str]]]]:
        def heading(key: str, column: str) -> str:
            measure = (
                "recall" if key == "training" and self.results["measure"] == "precision" else self.results["measure"]
            )
            return {"accuracy": measure, "interval": "95% interval"}.get(column, column)

        return [
            (
                title,
                [heading(key, column) for column in rows[0]],
                [[_shown(*cell) for cell in row.items()] for row in rows],
            )
            for key, title in _SECTIONS.items()
            if (rows := self.results[key])
        ]

    def __repr__(self) -> str:
        lines = self._summary()
        for title, header, rows in self._tables():
            cells = [
                [" ".join(each.split())[:_CHARACTERS_PRINTED] for each in row]
                for row in (header, *rows[:_ROWS_PRINTED])
            ]
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            lines += ["", title, *("  ".join(map(str.ljust, ["", *row], [0, *widths])).rstrip() for row in cells)]
            lines += [f"  and {len(rows) - _ROWS_PRINTED:,} more"] * (len(rows) > _ROWS_PRINTED)
        return printable("\n".join(lines))

    def to_html(self) -> str:
        """The report, as one page that needs no other file."""
        return printable(
            render("inference/report.html", results=self.results, summary=self._summary(), tables=self._tables())
        )

    def save(self, path: str | os.PathLike, *, overwrite: bool = False) -> None:
        """Write that page. It quotes the texts of the rows that are most likely wrong.

        Args:
            path: A file that ends in .html.
            overwrite: Replace it if it exists.
        """
        check_page(path, overwrite)
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        write_text(Path(path), self.to_html())

    def _repr_html_(self) -> str:
        return framed(self.to_html())


def check_page(path: str | os.PathLike, overwrite: bool) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"A report is a web page. End the name {path} with .html.")
    refuse_if_there(path, overwrite)
