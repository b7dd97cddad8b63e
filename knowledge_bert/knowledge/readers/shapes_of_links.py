"""Tables in which a row says what lies above or below it: by its parents, its children or its code."""

import logging
from collections import defaultdict
from collections.abc import Iterable

from ...files.records import Row
from .cells import DEPTH, is_filled, text_of, texts_of
from .codes import code_parents, may_be_nested
from .columns import Columns
from .fragment import ENTITY_SCHEMA, MAX_ENTITIES, TRIPLE_SCHEMA, Entity, Fragment, to_table
from .headers import is_notation
from .shapes_of_levels import ARROW, UPWARD, last_level

logger = logging.getLogger(__name__)

_NO_PARENT = {"0", "-1", "-", "#", "null", "none", "nan", "na", "n/a", "root"}


def _id_column(columns: Columns, parent: str) -> str | None:
    """The usual one, unless the parents are the values of another."""
    parents = {part for cell in columns.cells(parent) for part in cell.split("|")}
    usual, name = columns.find("id"), columns.find("name")
    if not usual and not name:  # pairs of ids, in which a child with two parents stands twice
        return columns.note("id", columns.candidates("id")[:1])[0]
    others = [each for each in columns.table.columns if each and each != parent and columns.tells_rows_apart(each)]
    best = max(filter(None, [usual, name, *others]), key=lambda each: len(parents.intersection(columns.cells(each))))
    return columns.take("id") if best == name or "id" in columns.named else columns.note("id", [best])[0]


def _listed(columns: Columns, row: Row, column: str, place: str) -> list[str]:
    return texts_of(row.get(column), place, column, lambda cell: cell.split(columns.options.list_separator or "|"))


def _entity_rows(columns: Columns, id_column: str | None) -> list[tuple[str, Row, Entity]]:
    """Where levels stand beside the links, a name that is missing or is itself a path is the last level's."""
    of_levels, name_column, describe = last_level(columns), columns.take("name"), columns.describer()
    rows = []
    for place, row in columns.rows():
        name, last = row.get(name_column or id_column or ""), of_levels(row)
        is_path = last and (
            not name_column or not is_filled(name) or any(f"{mark} {last}" in str(name) for mark in "|>")
        )
        name = text_of(last if is_path else name, place, "name")
        rows.append(
            (place, row, describe(text_of(row.get(id_column), place, "id") if id_column else name, name, row, place))
        )
    return rows


def _distinct(entities: Iterable[Entity]) -> dict[Entity, None]:
    return dict.fromkeys(each._replace(aliases=tuple(each.aliases), types=tuple(each.types)) for each in entities)


def _with_namesakes_apart(
    columns: Columns, rows: list[tuple[str, Row, Entity]], parent: str
) -> list[tuple[str, Row, Entity]]:
    """In a table without ids that has a row for each entity, a name that is repeated is another entity's."""
    above = defaultdict(set)
    for _, row, entity in rows:
        above[entity.name].add(" ".join(str(row.get(parent) or "").split()))
    parents = {ARROW.split(each)[-1] for listed in above.values() for each in listed}
    repeated = {name for name, listed in above.items() if len(listed - {""}) > 1}
    if "" not in parents or not repeated:  # without rows for its roots, it is a list of pairs
        return rows
    mend = "If it is one entity, give it one row with its parents as A|B"
    if unclear := [place for place, row, _ in rows if str(row.get(parent)) in repeated]:
        raise ValueError(
            f"{unclear[0]}: several rows have the name of this row's parent. {mend}. If not, add a column of ids."
        )
    logger.warning(
        "%s: %r and each other name under several parents stands for several entities. %s.",
        columns.table.name,
        min(repeated),
        mend,
    )
    return [
        (
            place,
            row,
            each._replace(id=f"{text_of(row[parent], place, parent)} > {each.name}")
            if each.name in repeated and is_filled(row.get(parent))
            else each,
        )
        for place, row, each in rows
    ]


def has_parents(columns: Columns) -> bool:
    return bool(columns.find("parent") and (columns.find("name") or columns.candidates("id")))


def read_parents(columns: Columns) -> Fragment:
    """Each row names its parent, by id or by name. Pairs of a child and a parent are such a table too."""
    parent = columns.take("parent") or ""
    parent_name = columns.table.take(["parent_name"]) if parent != "parent_name" else None
    rows = _entity_rows(columns, id_column := _id_column(columns, parent))
    rows = rows if id_column else _with_namesakes_apart(columns, rows, parent)
    entities, obsolete = _distinct(entity for _, _, entity in rows), set[str]().union(*columns.obsolete)
    links = [
        (place, entity.id, each, row.get(parent_name or "") if parent_name else None)
        for place, row, entity in rows
        for each in _listed(columns, row, parent, place)
    ]

    ids, by_name = {each.id for each in entities}, defaultdict[str, dict[str, None]](dict)
    for each in entities:
        for spelling in each.name, each.name.casefold():
            by_name[spelling][each.id] = None

    def known(text: str, place: str) -> list[str]:
        if as_id := [each for each in (text, text.removesuffix(".0"), columns.other_ids.get(text, "")) if each in ids]:
            return as_id[:1]
        if len(named := list(by_name[text] or by_name[text.casefold()])) > 1:
            raise ValueError(f"{place}: {len(named)} entities are called {text!r}. Give the parent's id: {named[:5]}.")
        return named

    triples = []
    unlisted: dict[str, str] = {}
    for place, child, cell, given_name in links:
        parts = [each.strip() for each in cell.split(";")]
        if all(known(each.strip(), place) for each in cell.split(",")):
            parts = [each.strip() for each in cell.split(",")]
        for text in [cell] if known(cell, place) or is_filled(given_name) else filter(None, parts):
            parents = known(text, place) or known(ARROW.split(text)[-1], place)  # it may be written as its path
            if not parents and text not in obsolete and text.casefold().removesuffix(".0") not in _NO_PARENT:
                parents = [text]
                if is_filled(given_name) or not id_column:  # such a table need not have a row for a parent
                    name = text_of(given_name, place, "parent") if is_filled(given_name) else text
                    entities[Entity(text, name, (), "", ())] = None
                    unlisted.setdefault(text, place)
            triples += [(child, UPWARD, each) for each in parents if each != child]
    if unlisted and len(links) < len(ids):  # it has rows for its roots, so one for each parent was to be expected
        text, place = next(iter(unlisted.items()))
        logger.warning("%s: the parent %r has no row, and is made an entity (%s such).", place, text, len(unlisted))
    return Fragment(to_table(entities, ENTITY_SCHEMA), to_table(triples, TRIPLE_SCHEMA))


def has_children(columns: Columns) -> bool:
    """A column called so may only count them."""
    if not (column := columns.find("children")) or any("{" in cell for cell in columns.cells(column)):
        return False
    listed = {each for row in columns.sample for each in _listed(columns, row, column, columns.table.name)}
    own = {*columns.cells(columns.find("id")), *columns.cells(columns.find("name"))}
    are_lists = any("|" in cell or cell.startswith("[") for cell in columns.cells(column))
    return bool(own and listed) and (are_lists or listed <= own and not all(map(str.isdigit, listed)))


def read_children(columns: Columns) -> Fragment:
    column = columns.take("children") or ""
    rows = _entity_rows(columns, columns.take("id"))
    obsolete = set[str]().union(*columns.obsolete)
    triples = [
        (child, UPWARD, entity.id)
        for place, row, entity in rows
        for child in _listed(columns, row, column, place)
        if child not in obsolete
    ]
    return Fragment(to_table((each for _, _, each in rows), ENTITY_SCHEMA), to_table(triples, TRIPLE_SCHEMA))


def _code_parents(columns: Columns, rows: Iterable[Row], column: str, depth: str | None) -> dict[str, str]:
    coded = {text_of(row[column], "", column): row for row in rows if is_filled(row.get(column))}
    depths = [DEPTH.fullmatch(str(row.get(depth)).strip()) for row in coded.values()] if depth else [None]
    known = [int(each[1]) for each in depths if each] if all(depths) else None
    return code_parents(list(coded), known, is_known="codes" in columns.named)


def code_column(columns: Columns) -> str | None:
    """The ids, or another column of codes, that show a hierarchy."""
    if not columns.find("name") or columns.named.get("codes") == []:
        return None
    names = [*columns.candidates("codes")] or [columns.find("id") or "", *filter(is_notation, columns.candidates("id"))]
    coded = [
        each for each in dict.fromkeys(names) if each and may_be_nested(columns.cells(each), columns.find("depth"))
    ]
    rows = columns.table.preview(MAX_ENTITIES) if coded else []  # a parent may stand anywhere
    return next((each for each in coded if _code_parents(columns, rows, each, columns.find("depth"))), None)


def read_codes(columns: Columns) -> Fragment:
    (column,), depth = columns.note("codes", [code_column(columns)]), columns.take("depth")
    columns.table.used.discard(column)  # it may be the ids
    rows = _entity_rows(columns, columns.take("id") or column)
    columns.table.used.add(column)
    ids = {text_of(row[column], place, column): entity.id for place, row, entity in rows if is_filled(row.get(column))}
    parents = _code_parents(columns, (row for _, row, _ in rows), column, depth)
    triples = to_table(((ids[code], UPWARD, ids[parent]) for code, parent in parents.items()), TRIPLE_SCHEMA)
    return Fragment(to_table((each for _, _, each in rows), ENTITY_SCHEMA), inferred_triples=triples)
