"""The shapes of a graph table. Each is one entry in `SHAPES`, and says whether it fits."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from ...files.records import Table
from ...options import GraphOptions
from . import shapes_of_facts, shapes_of_levels, shapes_of_links
from .columns import Columns
from .fragment import Fragment
from .headers import language_of

logger = logging.getLogger(__name__)

_MOST_DISAGREEMENT = 0.2


class Shape(NamedTuple):
    """Of the shapes that fit a table, only those of the lowest `rank` count. Each `flag` says that it does not fit."""

    rank: int
    flag: str
    fits: Callable[[Columns], object]
    read: Callable[[Columns], Fragment]


SHAPES = {
    "triples": Shape(0, "head=", shapes_of_facts.has_triples, shapes_of_facts.read_triples),
    "concepts with a row for each name": Shape(1, "id=", shapes_of_facts.has_name_rows, shapes_of_facts.read_name_rows),
    "a column of parents": Shape(2, "parent=", shapes_of_links.has_parents, shapes_of_links.read_parents),
    "a column of children": Shape(2, "children=", shapes_of_links.has_children, shapes_of_links.read_children),
    "a column for each level": Shape(2, "levels=", shapes_of_levels.level_columns, shapes_of_levels.read_levels),
    "a column of paths": Shape(2, "path=", shapes_of_levels.path_column, shapes_of_levels.read_paths),
    "a hierarchy in codes": Shape(3, "codes=", shapes_of_links.code_column, shapes_of_links.read_codes),
    "an outline": Shape(4, "depth=", shapes_of_levels.is_outline, shapes_of_levels.read_outline),
    "a list of entities": Shape(5, "name=", shapes_of_facts.has_names, shapes_of_facts.read_entities),
}


def _parent_names(fragment: Fragment) -> dict[str, set[str]]:
    names = dict(zip(*(fragment.entities[each].to_pylist() for each in ("id", "name")), strict=True))
    parents: dict[str, set[str]] = {}
    for child, parent in zip(*(fragment.triples[each].to_pylist() for each in ("head", "tail")), strict=True):
        parents.setdefault(names.get(child, child), set()).add(names.get(parent, parent))
    return parents


def _read_one_of(shapes: list[str], table: Table, options: GraphOptions) -> tuple[Fragment, Columns]:
    """A table may state its hierarchy twice over. Then the two must agree."""
    rows = list(table.rows) if len(shapes) > 1 else table.rows

    def read(shape: str) -> tuple[Fragment, Columns]:
        columns = Columns(replace(table, rows=iter(rows), used=set()), options)
        return SHAPES[shape].read(columns), columns

    first, columns = read(shapes[0])
    for other in shapes[1:]:
        ours, theirs = _parent_names(first), {}
        with suppress(ValueError):  # then it did not fit after all
            theirs = _parent_names(read(other)[0])
        names = set(first.entities["name"].to_pylist())  # a parent that is only spelled otherwise does not count
        shared = [name for name in ours if names & theirs.get(name, set())]
        if len(odd := [name for name in shared if not ours[name] & theirs[name]]) > _MOST_DISAGREEMENT * len(shared):
            raise ValueError(
                f"{table.name} has both {shapes[0]} and {other}, and they disagree: {odd[0]!r} is below "
                f"{min(ours[odd[0]])!r} in one, and below {min(theirs[odd[0]])!r} in the other. Leave one out with "
                f"--graph_columns {SHAPES[shapes[0]].flag} or --graph_columns {SHAPES[other].flag}"
            )
    return first, columns


def fragment_of_table(table: Table, options: GraphOptions) -> Fragment:
    columns, fitting = Columns(table, options), list[str]()
    asked = [name for name, each in SHAPES.items() if 2 <= each.rank <= 4 and columns.named.get(each.flag[:-1])]
    for name in (*asked, *SHAPES):
        if (not fitting or fitting[0] not in asked and SHAPES[name].rank == SHAPES[fitting[0]].rank) and SHAPES[
            name
        ].fits(columns):
            fitting.append(name)
    if not fitting:
        raise ValueError(
            f"{table.name} has the columns {', '.join(name[:30] for name in table.columns)}. Put a header in its first "
            "row: name (and any of id, parent, aliases, definition, types) for entities; head, relation, tail for "
            "triples. Or say which column is which: --graph_columns name=COLUMN parent=COLUMN."
        )
    fragment, columns = _read_one_of(fitting, table, options)
    taken = " ".join(f"{field}={','.join(names)}" for field, names in columns.taken.items() if field != "other ids")
    fragment.reading = f"{fitting[0]} ({taken})"
    named = (each for field in ("name", "levels", "path", "aliases") for each in columns.taken.get(field, ()))
    fragment.languages = list(filter(None, map(language_of, named)))
    fragment.successors = columns.other_ids
    fragment.skipped["obsolete rows (see --keep_suppressed)"] = len(columns.obsolete)
    if 2 < SHAPES[fitting[0]].rank < 5 or SHAPES[fitting[0]].flag in ("levels=", "path="):
        said = "%s: it is read as %s. `--graph_columns %s` reads no hierarchy there."
        logger.log(
            logging.INFO if asked else logging.WARNING, said, table.name, fragment.reading, SHAPES[fitting[0]].flag
        )
    if unused := columns.table.unused:
        said = "%s: these columns are not used: %s. --graph_columns FIELD=COLUMN says what one holds."
        logger.warning(said, table.name, ", ".join(unused))
    return fragment
