"""An ablation's results as JSON, as a Markdown table and as a page."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..files.pages import framed, render
from ..files.results import write_json, write_text
from ..files.wording import counted
from ..inference.coverage import describe_coverage
from ..knowledge.cards import as_text, markdown_table
from ..tasks.metrics import lower_is_better
from ..training.checks import ABLATION_TABLE
from .curve import draw_curve, round_ticks

REPORTS = "ablation.json", ABLATION_TABLE, "ablation.html"


def _interval(difference: dict[str, Any], digits: int) -> str:
    mean, low, high = (None if value is None else f"{value:+.{digits}f}" for value in difference.values())
    return f"{mean}" if low is None else f"{mean} ({low} to {high})"


def _digits(results: dict[str, Any]) -> int:
    return 3 if lower_is_better(results["metric"]) else 1  # errors are not in points


def _table(results: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    digits = _digits(results)
    controls = [name for name in ("none", "shuffled", "names") if any(name in each for each in results["conditions"])]
    header = [
        "Condition",
        results["metric"],
        *controls,
        "majority",
        *(f"Over {name} (95%)" for name in controls),
        "Verdict",
    ]
    rows = [
        [
            each["name"],
            *(f"{each[arm]['mean']:.{digits}f}" if arm in each else "" for arm in ("knowledge", *controls)),
            f"{each['majority']:.{digits}f}",
            *(_interval(each[f"over_{name}"], digits) if name in each else "" for name in controls),
            each["verdict"],
        ]
        for each in results["conditions"]
    ]
    return header, rows


def _method(results: dict[str, Any]) -> str:
    examples = counted(results["examples"], f"{results['split']} examples")
    scored = f"on {examples}, with the graph {results['graph']['source']}"
    if (runs := len(results["replicates"])) == 1:
        return f"One run {scored}. It gives no intervals."
    return f"Means of {runs} runs {scored}. The intervals cover the noise of training and of the test examples."


@dataclass(frozen=True, repr=False)
class Ablation:
    """What `ablate` found. Printed, it gives the table and the verdict; a notebook shows the whole report.

    Attributes:
        results: All of the figures, as in `ablation.json`.
        output_dir: The folder that holds the reports and the runs, if one was given.
    """

    results: dict[str, Any]
    output_dir: Path | None

    @property
    def verdict(self) -> str:
        """One of "helps", "hurts" and "no evidence", for the first condition."""
        return self.results["verdict"]

    def __repr__(self) -> str:
        return f"{markdown_table(*_table(self.results))}\n\n{self.results['summary']}"

    def to_html(self) -> str:
        """The report, as one page that needs no other file."""
        results = self.results
        ends = [
            value or 0
            for each in results["conditions"]
            for key in each.keys() & {"over_none", "over_shuffled", "over_names"}
            for value in each[key].values()
        ]
        curve = results["learning_curve"]
        return render(
            "ablation/report.html",
            results=results,
            digits=_digits(results),
            interval=_interval,
            counted=counted,
            is_error=lower_is_better(results["metric"]),
            curve=draw_curve(curve, results["metric"]) if curve else None,
            method=_method(results),
            ticks=round_ticks(min(0, *ends), max(0, *ends)),
            coverage=describe_coverage,
        )

    def _repr_html_(self) -> str:
        return framed(self.to_html())


def write_reports(ablation: Ablation, folder: Path) -> None:
    results = ablation.results
    write_json(folder / "ablation.json", results)
    coverage = [f"- {as_text(each['name'])}: {describe_coverage(each['coverage'])}" for each in results["conditions"]]
    parts = [
        markdown_table(*_table(results)),
        as_text(_method(results)),
        "\n".join(coverage),
        as_text(results["summary"]),
    ]
    write_text(folder / ABLATION_TABLE, "\n\n".join(parts) + "\n")
    write_text(folder / "ablation.html", ablation.to_html())
