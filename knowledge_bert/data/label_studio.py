"""Label Studio's JSON export, as a plain table."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from ..files.records import Row, Table, column_key, table_of_records
from ..files.wording import counted

logger = logging.getLogger(__name__)

Task = tuple[str, Row, list[dict[str, Any]] | None]  # its place, its row, and its annotation's results if it has one


def _chosen_results(row: Row, place: str, counts: Counter[str]) -> list[dict[str, Any]] | None:
    try:
        made = [
            each for each in row.get("annotations") or row.get("completions") or () if not each.get("was_cancelled")
        ]
        chosen = max(reversed(made), key=lambda each: bool(each.get("ground_truth")), default=None)
        results = chosen and [{**each, "value": dict(each.get("value") or {})} for each in chosen["result"]]
        row["data"] = dict(row["data"])
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ValueError(f"{place} is not a task of Label Studio. Export the project as JSON again.") from None
    counts["tasks with several annotations: the ground truth, or else the last, is taken"] += len(made) > 1
    return results


def _one_of(found: set[str], named: Sequence[str], name: str, what: str, flag: str) -> str | None:
    """The one that the flag names, or else the only one."""
    if named and (same := [each for each in found if column_key(each) == column_key(named[0])]):
        return same[0]
    if len(found) > 1:
        raise ValueError(f"{name} has {what}: {', '.join(sorted(found))}. Choose one with --{flag}.")
    return None if named and flag == "text_column" else next(iter(found), None)


def _with_spans(tasks: list[Task], name: str, text_columns: Sequence[str]) -> Iterator[tuple[str, Row]]:
    """A span belongs to one of its task's texts. A choice about a span is no span."""

    def spans(results: list[dict[str, Any]] | None) -> list[dict[str, Any]]:
        return [each for each in results or () if "start" in each["value"] and "labels" in each["value"]]

    texts = {
        each.get("to_name", "")
        for _, row, results in tasks
        for each in spans(results)
        if each.get("to_name") in row["data"]
    }
    text = _one_of(texts, text_columns, name, "spans in several texts", "text_column")
    for place, row, results in tasks:
        own = [each["value"] for each in spans(results) if each.get("to_name") not in texts - {text}]
        data = row["data"] | ({"text": row["data"].get(text)} if text and not text_columns else {})
        yield place, data | {"id": row.get("id"), "label": None if results is None else own}


def _with_choices(tasks: list[Task], name: str, label_columns: Sequence[str]) -> Iterator[tuple[str, Row]]:
    """A taxonomy's choice is the end of its path; or the whole path, where two end alike."""

    def whole(results: list[dict[str, Any]] | None) -> list[dict[str, Any]]:
        return [
            each
            for each in results or ()
            if "start" not in each["value"] and each["value"].keys() & {"choices", "taxonomy"}
        ]

    made = [each for _, _, results in tasks for each in whole(results)]
    control = _one_of(
        {each.get("from_name", "") for each in made},
        label_columns,
        name,
        "the choices of several controls",
        "label_column",
    )
    ends = Counter(path[-1] for path in {tuple(path) for each in made for path in each["value"].get("taxonomy", ())})
    for place, row, results in tasks:
        values = [each["value"] for each in whole(results) if each.get("from_name", "") == control]
        choices = [choice for each in values for choice in each.get("choices", ())]
        choices += [
            path[-1] if ends[path[-1]] == 1 else " > ".join(path)
            for each in values
            for path in each.get("taxonomy", ())
        ]
        label = choices[0] if len(choices) == 1 else choices or None
        yield (
            place,
            row["data"]
            | {"id": row.get("id"), "label": label}
            | {each: label for each in label_columns if column_key(each) == column_key(control or "")},
        )


def flattened(
    table: Table, usual: Sequence[str], needs_labels: bool, text_columns: Sequence[str], label_columns: Sequence[str]
) -> Table:
    """A row of each task's data, with a `label`. A table with any other of the `usual` columns stays as it is."""
    is_export = "data" in table.columns and any(isinstance(row.get("data"), dict) for row in table.preview(1))
    if not is_export or table.find(name for name in usual if name not in ("data", "annotations")):
        return table
    counts: Counter[str] = Counter()
    tasks = [(place, row, _chosen_results(row, place, counts)) for place, row in table.rows]
    if not needs_labels:
        return table_of_records(table.name, ((place, row["data"] | {"id": row.get("id")}) for place, row, _ in tasks))
    rows = list(
        _with_spans(tasks, table.name, text_columns)
        if "spans" in usual
        else _with_choices(tasks, table.name, label_columns)
    )
    counts["tasks with no annotation of this kind, left out"] = sum(row["label"] is None for _, row in rows)
    for what, count in (+counts).items():
        logger.warning("%s: %s.", table.name, counted(count, what))
    return table_of_records(table.name, (each for each in rows if each[1]["label"] is not None))
