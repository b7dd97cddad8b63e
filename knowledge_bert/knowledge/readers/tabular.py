"""A user's own tables. Each layout is one function in `LAYOUTS`."""

import logging
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import pyarrow.compute as pc

from ...files.records import PREVIEW_ROWS, ColumnGuesser, Known, Table, column_key, table_of_records
from ...files.tables import DELIMITED_SUFFIXES, read_table
from ...files.text import open_file, read_lines, suffix_of
from ...options import GraphOptions
from .cells import COLUMNS, LEVEL, SUBCATEGORY, Columns, is_filled, named_columns, text_of
from .fragment import ENTITY_SCHEMA, TRIPLE_SCHEMA, Entity, Fragment, check_entity_count, to_table
from .taxonomy import ARROW, with_level_columns, with_parent_column, with_paths

logger = logging.getLogger(__name__)

_TRIPLE = ["head", "relation", "tail"]
_UNNAMED_RELATION = "related_to"
_NUMBERED_PATH = re.compile(r"(?:(\d+) - )?(.*)")


def _triples(columns: Columns) -> Fragment | None:
    """Gephi's edge tables name the relation in `label` or `type`, or not at all."""
    if not columns.find("head") or not columns.find("tail"):
        return None
    table, is_gephi = columns.table, all(row.get("type") in ("Directed", "Undirected") for row in columns.preview)
    begins_with_entity = table.columns[0] in ("id", "label") and "label" in table.columns and not is_gephi
    if not columns.find("relation") and (columns.find("parent") or table.find(["name"]) or begins_with_entity):
        return None  # entities, with columns that happen to be called so
    head, tail = columns.take("head") or "", columns.take("tail") or ""
    named = [name for name in ("label", "kind", "interaction", "type") if any(row.get(name) for row in columns.preview)]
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
            triples = triples.select(_TRIPLE[::-1]).rename_columns(_TRIPLE)
        logger.warning(
            "%s names no relation, so each %s is taken to be the more general. --graph_columns parent=COLUMN "
            "name=COLUMN says otherwise.",
            table.name,
            head if points_down else tail,
        )
    return Fragment(triples=triples)


def _medcat(columns: Columns) -> Fragment | None:
    """A concept has many rows, each with one name or several. The status P marks the preferred one."""
    table = columns.table
    if not table.find(["cui"]) or not table.find(["name_status", "ontologies", "type_ids"]) or not table.find(["name"]):
        return None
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


def _entities(columns: Columns) -> Fragment | None:
    if not columns.find("name"):
        return None
    id_column, name_column, describe = columns.take("id"), columns.take("name") or "", columns.describer()
    keys = [str(row.get(id_column or name_column)) for row in columns.preview]
    if len(set(keys)) == PREVIEW_ROWS and not any(
        "\n" in str(cell) for row in columns.preview for cell in row.values()
    ):
        check_entity_count(_lines_in(Path(columns.table.name)) - 1, columns.table.name)  # before reading them all

    def rows() -> Iterator[Entity]:
        for place, row in columns.table.rows:
            name = text_of(row.get(name_column), place, "name")
            yield describe(text_of(row.get(id_column), place, "id") if id_column else name, name, row, place)

    return Fragment(to_table(rows(), ENTITY_SCHEMA))


def _lines_in(path: Path) -> int:
    if suffix_of(path) not in (*DELIMITED_SUFFIXES, ".jsonl", ".ndjson"):
        return 0
    with open_file(path) as file:
        return sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 24), b""))


# The first that fits the table's columns reads it.
LAYOUTS: list[Callable[[Columns], Fragment | None]] = [
    _triples,
    _medcat,
    with_parent_column,
    with_level_columns,
    with_paths,
    _entities,
]


def _guess_triples(rows: list[list[str]]) -> list[str] | None:
    # Relations repeat. A second column that never does is more likely the names of entities.
    three_wide = all(not any(row[3:]) for row in rows) and len(rows[0]) >= 3
    relations = [row[1] for row in rows if len(row) > 1]
    return list(_TRIPLE) if three_wide and (len(rows) < 3 or len(set(relations)) < len(relations)) else None


def _list_of_paths(path: Path, encoding: str) -> Table | None:
    """A text file with one path a line, and perhaps a number before each, as Google's product taxonomy has."""

    def lines() -> Iterator[tuple[str, str]]:
        numbered = enumerate(map(str.strip, read_lines(path, encoding)), 1)
        return ((f"{path}, line {number}", line) for number, line in numbered if line and not line.startswith("#"))

    first = [line for _, line in islice(lines(), PREVIEW_ROWS)] if suffix_of(path) == ".txt" else []
    if 2 * sum(bool(ARROW.search(line)) for line in first) < max(len(first), 1) or "\t" in first[0]:
        return None
    rows = (
        (place, dict(zip(("id", "path"), _NUMBERED_PATH.findall(line)[0], strict=True)))
        for place, line in lines()
        if line.lower() not in COLUMNS["path"].split()
    )
    return table_of_records(str(path), rows)


def _begins_with_a_triple(columns: Columns, is_known: Known) -> bool:
    """A relation may be called as a column is, as in "Ann, child, Bob" and "fever, is_a, sign"."""
    if len(names := columns.table.columns) != 3 or not names[0] or (is_known(names[0]) and is_known(names[2])):
        return False
    recurs = names[1] in map(column_key, columns.cells(names[1]))
    return recurs or not (columns.find("name") or is_known(names[0]) or is_known(names[2]))


def read_graph_table(path: Path, options: GraphOptions) -> Fragment:
    known = {*" ".join(COLUMNS.values()).split(), *(name for each in named_columns(options).values() for name in each)}

    def is_known(name: str) -> bool:
        return name in known or bool(LEVEL.fullmatch(name) or SUBCATEGORY.fullmatch(name))

    def without_header(guess: ColumnGuesser) -> Table:
        return read_table(path, lambda name: False, guess, options.encoding)

    if suffix_of(path) == ".spo":  # never has a header
        return fragment_of_table(without_header(lambda rows: list(_TRIPLE)), options)
    table = _list_of_paths(path, options.encoding) or read_table(path, is_known, _guess_triples, options.encoding)
    if table.has_header and _begins_with_a_triple(Columns(table, options), is_known):
        table = without_header(_guess_triples)
    if not table.has_header:
        logger.warning(
            "%s has no header that is known, so its first row is taken for a triple like the rest. If it is a header, "
            "name its columns: --graph_columns head=COLUMN relation=COLUMN tail=COLUMN.",
            path,
        )
    return fragment_of_table(table, options)


def fragment_of_table(table: Table, options: GraphOptions) -> Fragment:
    columns = Columns(table, options)
    if not (fragment := next(filter(None, (layout(columns) for layout in LAYOUTS)), None)):
        raise ValueError(
            f"{table.name} has the columns {', '.join(name[:30] for name in table.columns)}. Put a header in its first "
            "row: name (and any of id, parent, aliases, definition, types) for entities; head, relation, tail for "
            "triples. Or say which column is which: --graph_columns name=COLUMN parent=COLUMN."
        )
    if table.unused:
        said = "%s: these columns are not used: %s. --graph_columns FIELD=COLUMN says what one holds."
        logger.warning(said, table.name, ", ".join(table.unused))
    return fragment
