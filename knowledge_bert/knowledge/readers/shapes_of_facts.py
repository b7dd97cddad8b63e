"""Tables that state no hierarchy of their own: triples, and lists of entities."""

import logging
from collections.abc import Iterator
from pathlib import Path

import pyarrow.compute as pc

from ...files.tables import DELIMITED_SUFFIXES
from ...files.text import open_file, suffix_of
from .cells import DEPTH, is_filled, text_of
from .columns import Columns
from .fragment import ENTITY_SCHEMA, TRIPLE_SCHEMA, Entity, Fragment, check_entity_count, to_table

logger = logging.getLogger(__name__)

TRIPLE = ["head", "relation", "tail"]
_UNNAMED_RELATION = "related_to"
_ROWS_TO_TRUST = 200  # if these are distinct, each line is taken for an entity


def _is_of_gephi(columns: Columns) -> bool:
    return all(row.get("type") in ("Directed", "Undirected") for row in columns.sample)


def has_triples(columns: Columns) -> bool:
    """Entities may have columns that happen to be called source and target."""
    table = columns.table
    begins_with_entity = table.columns[0] in ("id", "label") and "label" in table.columns and not _is_of_gephi(columns)
    are_entities = columns.find("parent") or table.find(["name"]) or begins_with_entity
    return bool(columns.find("head") and columns.find("tail") and (columns.find("relation") or not are_entities))


def read_triples(columns: Columns) -> Fragment:
    """Gephi's edge tables name the relation in `label` or `type`, or not at all."""
    table, is_gephi = columns.table, _is_of_gephi(columns)
    cells = [] if "relation" in columns.named else columns.cells(columns.find("relation"))
    if cells and all(DEPTH.fullmatch(cell) and not cell.isdigit() for cell in cells):
        raise ValueError(
            f"{table.name} was taken for triples, but its relations have names such as {cells[0]!r}. Give it a "
            "header, and say which column is which: --graph_columns id=COLUMN depth=COLUMN name=COLUMN."
        )
    head, tail = columns.take("head") or "", columns.take("tail") or ""
    named = [name for name in ("label", "kind", "interaction", "type") if any(row.get(name) for row in columns.sample)]
    stated = columns.take("relation")
    relation = stated or table.take(name for name in named if name != "type" or not is_gephi)
    table.used.update(["id", "label", "type", "timeset"] if is_gephi else [])

    def rows() -> Iterator[tuple[str, str, str]]:
        for place, row in table.rows:
            first, second = text_of(row.get(head), place, head), text_of(row.get(tail), place, tail)
            value = row.get(relation) if relation else None
            name = text_of(value, place, relation) if stated or is_filled(value) else _UNNAMED_RELATION
            yield first, name, second
            if is_gephi and row.get("type") == "Undirected":
                yield second, name, first

    triples = to_table(rows(), TRIPLE_SCHEMA)
    if not relation:
        heads, tails = (pc.count_distinct(triples[end]).as_py() for end in ("head", "tail"))
        points_down = heads < tails == len(triples)  # as in a tree, nothing has two sources
        if points_down:
            triples = triples.select(TRIPLE[::-1]).rename_columns(TRIPLE)
        logger.warning(
            "%s names no relation, so each %s is taken to be the more general. --graph_columns parent=COLUMN "
            "name=COLUMN says otherwise.",
            table.name,
            head if points_down else tail,
        )
    return Fragment(triples=triples)


def has_name_rows(columns: Columns) -> bool:
    return all(map(columns.table.find, (["cui"], ["name_status", "ontologies", "type_ids"], ["name"])))


def read_name_rows(columns: Columns) -> Fragment:
    """As MedCAT's: a concept has many rows, each with one name or several. The status P marks the preferred one."""
    table = columns.table
    table.used.update(["cui", "name", "name_status", "ontologies"])
    describe = columns.describer()
    concepts: dict[str, Entity] = {}
    for place, row in table.rows:
        names = [each.strip() for each in text_of(row.get("name"), place, "name").split("|") if each.strip()]
        new = describe(text_of(row.get("cui"), place, "cui"), names[0], row, place)
        old = concepts.get(new.id, new)
        name = new.name if row.get("name_status") == "P" else old.name
        aliases = [each for each in dict.fromkeys([old.name, *old.aliases, *names]) if each != name]
        types = list(dict.fromkeys([*old.types, *new.types]))
        concepts[new.id] = Entity(new.id, name, aliases, old.definition or new.definition, types)
    return Fragment(to_table(concepts.values(), ENTITY_SCHEMA))


def has_names(columns: Columns) -> bool:
    return bool(columns.find("name"))


def read_entities(columns: Columns) -> Fragment:
    id_column, name_column, describe = columns.take("id"), columns.take("name") or "", columns.describer()
    has_breaks = any("\n" in str(cell) for row in columns.sample for cell in row.values())
    if len(set(columns.cells(id_column or name_column)[:_ROWS_TO_TRUST])) == _ROWS_TO_TRUST and not has_breaks:
        check_entity_count(_lines_in(Path(columns.table.name)) - 1, columns.table.name)  # before reading them all

    def rows() -> Iterator[Entity]:
        for place, row in columns.rows():
            name = text_of(row.get(name_column), place, "name")
            yield describe(text_of(row.get(id_column), place, "id") if id_column else name, name, row, place)

    return Fragment(to_table(rows(), ENTITY_SCHEMA))


def _lines_in(path: Path) -> int:
    if suffix_of(path) not in (*DELIMITED_SUFFIXES, ".jsonl", ".ndjson"):
        return 0
    with open_file(path) as file:
        return sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 24), b""))
