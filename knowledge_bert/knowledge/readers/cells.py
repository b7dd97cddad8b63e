"""The columns of a user's graph table, and the values in its cells."""

import logging
import re
from collections.abc import Callable, Sequence
from typing import Any

from ...files.literals import written_list
from ...files.records import Row, Table, column_key
from ...options import GraphOptions
from .fragment import MAX_ALIAS_LENGTH, Entity

logger = logging.getLogger(__name__)

_PERHAPS_IDS = "unique_id class_id term_id uri concepturi code subcategory_id category_id"  # if no two rows share one
# For each field, the names that its column may have, the likeliest first.
COLUMNS = {
    "head": "head subject source head_id from source_id src",
    "relation": "relation predicate rel relationship edge relation_type edge_type",
    "tail": "tail object target tail_id to target_id dst",
    "id": f"id entity_id cui concept_id child_id {_PERHAPS_IDS}",
    "name": "name label preferred_name canonical_name preferred_label preflabel preferredlabel child child_name term "
    "concept concept_name category_name category title",
    "aliases": "aliases alias synonyms synonym altlabels altlabel alt_labels",
    "definition": "definition description",
    "types": "types type semantic_types semantic_type type_ids",
    "parent": "parent_id parentid parent_ids parent_code parent parents parent_category_id parent_category broader "
    "is_a subclass_of parent_name",
    "path": "path full_path category_path breadcrumb breadcrumbs hierarchy taxonomy",
    "levels": "",
}
LEVEL = re.compile(r"(?:(?:category|cat)_?)?(?:level|lvl|l|tier|category|cat)_?(\d+)(?:_name)?")
SUBCATEGORY = re.compile(r"((?:sub_?)+)(category|class|group|topic)")
_SEMICOLON_OR_BREAK = re.compile(r"\n|;(?![^(\[]*[)\]])")  # not the one of t(9;22)


def named_columns(options: GraphOptions) -> dict[str, list[str]]:
    """What --graph_columns says, as the columns of each field. `path=` says that there is none."""
    named = {}
    for each in options.graph_columns:
        field, _, columns = each.partition("=")
        if field not in COLUMNS or "=" not in each:
            raise ValueError(f"--graph_columns takes FIELD=COLUMN, not {each!r}. The fields are: {', '.join(COLUMNS)}.")
        named[field] = list(map(column_key, filter(None, columns.split(",") if field == "levels" else [columns])))
    return named


def text_of(value: Any, place: str, what: str | None) -> str:
    if isinstance(value, float) and value.is_integer():  # pandas makes floats of a column of ids with gaps
        value = int(value)
    if value is None or isinstance(value, list | dict) or not (text := " ".join(str(value).split())):
        raise ValueError(f"{place} has no {what} (found {value!r}). Fill it in, or remove the row.")
    if len(text) > MAX_ALIAS_LENGTH:
        raise ValueError(
            f"{place}: the {what} has {len(text):,} characters, over the limit of {MAX_ALIAS_LENGTH:,}. Shorten it."
        )
    return text


def is_filled(value: Any) -> bool:
    return value is not None and bool(str(value).strip())


def texts_of(value: Any, place: str, what: str, split: Callable[[str], Sequence[str]]) -> list[str]:
    value = written_list(value)
    values = value if isinstance(value, list) else split(value) if isinstance(value, str) else [value]
    return [text_of(each, place, what) for each in values if is_filled(each)]


class Columns:
    """A table, with the column of each field."""

    def __init__(self, table: Table, options: GraphOptions) -> None:
        self.table, self.options, self.named = table, options, named_columns(options)
        self.preview = table.preview()

    def names_of(self, field: str) -> list[str]:
        """Several files may share the flag, so a column that it names need not be in this one."""
        if self.named.get(field) == []:
            return []
        others = {column for each, columns in self.named.items() if each != field for column in columns}
        return [*self.named.get(field, ()), *(name for name in COLUMNS[field].split() if name not in others)]

    def find(self, field: str) -> str | None:
        names = [name for name in self.names_of(field) if name not in self.table.used]
        doubtful = set(_PERHAPS_IDS.split()) - set(self.named.get(field, ()))
        return self.table.find(name for name in names if name not in doubtful or self.tells_rows_apart(name))

    def cells(self, column: str | None) -> list[str]:
        """Those of the first rows that are filled."""
        return [str(row[column]).strip() for row in self.preview if column and is_filled(row.get(column))]

    def tells_rows_apart(self, column: str) -> bool:
        return len(set(self.cells(column))) == len(self.preview)

    def take(self, field: str) -> str | None:
        return self.table.take([found]) if (found := self.find(field)) else None

    def splitter(self, column: str | None) -> Callable[[str], Sequence[str]]:
        """`|` parts a list. In a column that has none, so do semicolons and line breaks."""
        cells = [cell for row in self.preview if isinstance(cell := written_list(row.get(column or "")), str)]
        if not self.options.list_separator and not any("|" in cell for cell in cells):
            if any(map(_SEMICOLON_OR_BREAK.search, cells)):
                said = "%s: ';' and line breaks are taken to part the items of %r. --list_separator names another."
                logger.warning(said, self.table.name, column)
                return lambda cell: cell.split("|") if "|" in cell else _SEMICOLON_OR_BREAK.split(cell)
            if listed := next((cell for cell in cells if ", " in cell), None):
                said = "%s: %r in %r is read as one item. If commas part the items, add --list_separator ','."
                logger.warning(said, self.table.name, listed[:60], column)
        return lambda cell: cell.split(self.options.list_separator or "|")

    def describer(self) -> Callable[[str, str, Row, str], Entity]:
        """Makes the entity of an id and a name, with what a row says of it."""
        aliases, definition, types = (self.take(field) or "" for field in ("aliases", "definition", "types"))
        split_aliases, split_types = self.splitter(aliases or None), self.splitter(types or None)

        def describe(entity_id: str, name: str, row: Row, place: str) -> Entity:
            return Entity(
                entity_id,
                name,
                texts_of(row.get(aliases), place, "alias", split_aliases) if aliases else [],
                str(row.get(definition) or "").strip() if definition else "",
                texts_of(row.get(types), place, "type", split_types) if types else [],
            )

        return describe
