"""Trees in JSON or YAML, as a table with a row for each node."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ...files.records import Table, column_key, table_of_records
from ...files.text import open_file
from .cells import is_filled
from .headers import field_of

_BELOW = "children subcategories sub_categories narrower subclasses subtopics".split()
_PERHAPS_BELOW = "categories", "items", "nodes"  # as bare names, these may be what a node belongs to
_DEEPEST = 200


def read_yaml(path: Path, encoding: str) -> Any:
    """Every value is text, so that 010 and `no` stay as they are."""
    with open_file(path, encoding) as file:
        try:
            return yaml.load(file, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        except yaml.YAMLError as error:
            raise ValueError(f"{path} is not valid YAML ({' '.join(str(error).split())}). Mend it.") from None


def _value(node: dict[str, Any], field: str) -> Any:
    scalars = (
        value
        for key, value in node.items()
        if field_of(column_key(key)) == field and not isinstance(value, list | dict)
    )
    return next(filter(is_filled, scalars), None)


def _is_record(node: Any) -> bool:
    return isinstance(node, dict) and any(_value(node, field) is not None for field in ("name", "id", "head", "path"))


def _below(node: dict[str, Any]) -> str | None:
    """The key that holds a node's children. A list of bare ids refers to other nodes, and is a column."""
    for key, value in node.items():
        if isinstance(value, list | dict) and value and column_key(key) in (*_BELOW, *_PERHAPS_BELOW):
            are_records = isinstance(value, dict) or isinstance(value[0], dict)
            if are_records or (column_key(key) in _BELOW and _value(node, "id") is None):
                return key
    return None


def is_nested(node: Any) -> bool:
    return (
        bool(_below(node))
        if _is_record(node)
        else isinstance(node, dict) and any(isinstance(each, list | dict) for each in node.values())
    )


def _nodes(value: Any) -> Iterator[dict[str, Any]]:
    """A node is a record, a bare name, or a key with what lies below it."""
    for each in value if isinstance(value, list) else [value]:
        if _is_record(each):
            yield each
        elif isinstance(each, dict):
            for key, below in each.items():
                if _is_record(below) or isinstance(below, dict) and (_below(below) or _value(below, "definition")):
                    yield {"id" if _value(below, "name") and _value(below, "id") is None else "name": key} | below
                else:
                    yield {"name": key, "children" if isinstance(below, list | dict) else "definition": below}
        elif is_filled(each):
            yield {"name": each}


def _unwrapped(document: Any) -> Any:
    """Without what stands around the list: {"version": 2, "results": [...]}."""
    if not isinstance(document, dict) or _is_record(document) and _below(document):
        return document
    lists = [each for each in document.values() if isinstance(each, list) and each and _is_record(each[0])]
    others = [each for each in document.values() if isinstance(each, list | dict) and each]
    return lists[0] if len(lists) == 1 and (len(others) == 1 or len(document) > len(others)) else document


class _Node(NamedTuple):
    """`above` is its parent's id, or else its parent's path."""

    cells: dict[str, Any]
    path: list[str]
    above: Any = None


def _states_parent(cells: dict[str, Any]) -> bool:
    return any(field_of(column_key(key)) == "parent" for key in cells)


def _walk(document: Any, name: str) -> Iterator[_Node]:
    """Each node without its children. One that has no id, and only groups nodes that state their parents, is none."""
    waiting, seen = [_Node(each, []) for each in _nodes(_unwrapped(document))][::-1], set()
    while waiting:
        cells, path, above = waiting.pop()
        key, own = _below(cells), _value(cells, "id")
        path, children = [*path, str(_value(cells, "name") or own)], list(_nodes(cells[key])) if key else []
        if key and (id(cells[key]) in seen or len(path) > _DEEPEST):
            raise ValueError(
                f"{name} nests {path[-1]!r} too deeply, or refers twice to what lies below it. Give ids and parents."
            )
        seen.update([id(cells[key])] if key else [])
        waiting += [_Node(each, path, own or " > ".join(path)) for each in reversed(children)]
        if own or not children or not all(map(_states_parent, children)):
            yield _Node(
                {each: value for each, value in cells.items() if each != key and value not in ([], {})}, path, above
            )


def table_of_tree(document: Any, name: str) -> Table:
    if isinstance(document, dict) and "nodes" in document and document.keys() & {"links", "edges"}:
        raise ValueError(f"{name} has nodes and links. Save each as a table, or give networkx's graph of it in Python.")
    nodes = list(_walk(document, name))
    if not any(each.above for each in nodes):
        rows = [each.cells for each in nodes]
    elif all(_value(each.cells, "id") for each in nodes):
        # A node may stand in full in one place, and by its id and its name in others.
        in_full = {_value(each.cells, "id") for each in nodes if _states_parent(each.cells)}
        nodes = [each for each in nodes if _states_parent(each.cells) or _value(each.cells, "id") not in in_full]
        rows = [each.cells if _states_parent(each.cells) else each.cells | {"parent": each.above} for each in nodes]
    else:
        rows = [each.cells | {"path": each.path} for each in nodes]
    columns = dict.fromkeys(column for row in rows for column in row)
    places = (
        f"{name}, {' > '.join(each.path)}" if each.path != ["None"] else f"{name}, row {at}"
        for at, each in enumerate(nodes, 1)
    )
    return table_of_records(name, zip(places, (columns | row for row in rows), strict=True))
