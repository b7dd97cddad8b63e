"""A user's own tables of entities or of triples."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...files.records import Table
from ...files.tables import read_table
from ...files.text import suffix_of
from .fragment import ENTITY_SCHEMA, MAX_ALIAS_LENGTH, TRIPLE_SCHEMA, Entity, Fragment, ReadOptions, to_table

_TRIPLE_COLUMNS = {
    "head": ("head", "subject", "source", "head_id"),
    "relation": ("relation", "predicate", "rel", "relationship"),
    "tail": ("tail", "object", "target", "tail_id"),
}
_ENTITY_COLUMNS = {
    "id": ("id", "entity_id", "cui"),
    "name": ("name", "label", "preferred_name"),
    "aliases": ("aliases", "alias", "synonyms", "synonym"),
    "definition": ("definition", "description"),
    "types": ("types", "type", "semantic_types", "semantic_type"),
}
_WRITTEN_LIST = re.compile(r"""\[(["'].*["'])?\]""")  # as pandas writes a list into a cell
_KNOWN = [name for names in (*_TRIPLE_COLUMNS.values(), *_ENTITY_COLUMNS.values()) for name in names]


def _guess_triples(rows: list[list[str]]) -> list[str] | None:
    # Relations repeat. A second column that never does is more likely the names of entities.
    three_wide = all(not any(row[3:]) for row in rows) and len(rows[0]) >= 3
    relations = [row[1] for row in rows if len(row) > 1]
    return list(_TRIPLE_COLUMNS) if three_wide and (len(rows) < 3 or len(set(relations)) < len(relations)) else None


def read_graph_table(path: Path, options: ReadOptions) -> Fragment:
    if suffix_of(path) == ".spo":  # never has a header
        table = read_table(path, (), lambda rows: list(_TRIPLE_COLUMNS), options.encoding)
    else:
        table = read_table(path, _KNOWN, _guess_triples, options.encoding)
    return fragment_of_table(table)


def fragment_of_table(table: Table) -> Fragment:
    triple_columns = [table.find(names) for names in _TRIPLE_COLUMNS.values()]
    if all(triple_columns):
        triples = ([_text(row.get(key or ""), place, key) for key in triple_columns] for place, row in table.rows)
        return Fragment(triples=to_table(triples, TRIPLE_SCHEMA))
    columns = {field: table.find(names) for field, names in _ENTITY_COLUMNS.items()}
    if columns["name"] is None:
        raise ValueError(
            f"{table.name} has the columns {', '.join(name[:30] for name in table.columns)}. Put a header in its first "
            "row: head, relation, tail for triples; name (and any of id, aliases, definition, types) for entities."
        )
    ignored = [name for name in table.columns if name and name not in columns.values()]
    skipped = {f"unknown columns ({', '.join(ignored)})": len(ignored)}
    return Fragment(entities=to_table(_entities(table, columns), ENTITY_SCHEMA), skipped=skipped)


def _entities(table: Table, columns: dict[str, Any]) -> Iterator[Entity]:
    for place, row in table.rows:
        name = _text(row.get(columns["name"]), place, "name")
        yield Entity(
            id=_text(row.get(columns["id"]), place, "id") if columns["id"] else name,
            name=name,
            aliases=_texts(row.get(columns["aliases"]), place, "alias"),
            definition=str(row.get(columns["definition"]) or "").strip(),
            types=_texts(row.get(columns["types"]), place, "type"),
        )


def _text(value: Any, place: str, what: str | None) -> str:
    if value is None or isinstance(value, list | dict) or not (text := " ".join(str(value).split())):
        raise ValueError(f"{place} has no {what} (found {value!r}). Fill it in, or remove the row.")
    if len(text) > MAX_ALIAS_LENGTH:
        raise ValueError(
            f"{place}: the {what} has {len(text):,} characters, over the limit of {MAX_ALIAS_LENGTH:,}. Shorten it."
        )
    return text


def _texts(value: Any, place: str, what: str) -> list[str]:
    if isinstance(value, str) and _WRITTEN_LIST.fullmatch(value):
        with suppress(SyntaxError, ValueError):
            value = ast.literal_eval(value)
    values = value if isinstance(value, list | tuple) else [] if value is None else str(value).split("|")
    return [_text(each, place, what) for each in values if each is not None and str(each).strip()]
