"""An ablation's results as JSON, as a Markdown table and as a page."""

from pathlib import Path
from typing import Any

import jinja2

from ..knowledge.cards import as_text, markdown_table
from .coverage import describe_coverage
from .output import write_json


def _interval(difference: dict[str, Any], digits: int) -> str:
    mean, low, high = (None if value is None else f"{value:+.{digits}f}" for value in difference.values())
    return f"{mean}" if low is None else f"{mean} ({low} to {high})"


def _table(results: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    digits = 3 if results["metric"] == "mse" else 1
    header = [
        "Condition",
        results["metric"],
        "none",
        "shuffled",
        "majority",
        "Over none (95%)",
        "Over shuffled (95%)",
        "Verdict",
    ]
    rows = [
        [
            each["name"],
            *(
                f"{value:.{digits}f}"
                for value in (*(each[arm]["mean"] for arm in ("knowledge", "none", "shuffled")), each["majority"])
            ),
            _interval(each["over_none"], digits),
            _interval(each["over_shuffled"], digits),
            each["verdict"],
        ]
        for each in results["conditions"]
    ]
    return header, rows


def results_table(results: dict[str, Any]) -> str:
    return markdown_table(*_table(results))


def _method(results: dict[str, Any]) -> str:
    return (
        f"Means of {len(results['replicates'])} runs on {results['examples']:,} {results['split']} examples, with the "
        f"graph {results['graph']['source']}. The intervals cover the noise of training and of the test examples."
    )


def write_reports(results: dict[str, Any], folder: Path) -> None:
    write_json(folder / "ablation.json", results)
    coverage = [f"- {as_text(each['name'])}: {describe_coverage(each['coverage'])}" for each in results["conditions"]]
    parts = [results_table(results), as_text(_method(results)), "\n".join(coverage), as_text(results["summary"])]
    (folder / "ablation.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")

    ends = [
        value
        for each in results["conditions"]
        for key in ("over_none", "over_shuffled")
        for value in each[key].values()
    ]
    reach = 1.1 * max(abs(value or 0) for value in ends) or 1
    page = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True).get_template(
        "report.html"
    )
    html = page.render(
        results=results, table=_table(results), method=_method(results), reach=reach, coverage=describe_coverage
    )
    (folder / "ablation.html").write_text(html, encoding="utf-8", errors="replace")
