"""Read the table that says which entities each label stands for."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ..files.literals import written_list
from ..files.records import among, numbered, table_of_records
from ..files.tables import read_table
from .texts import label_name

_LABELS = ("label", "labels", "class", "category", "tag", "type")
_ENTITIES = ("entity", "entities", "entity_id", "id", "concept")
NO_ENTITY = "-"


class LabelEntity(NamedTuple):
    place: str
    label: str
    entity: str


def _rows_by_label(pairs: Mapping[Any, Any], name: str) -> Any:
    if {"label", "entity"} <= pairs.keys():  # one line of JSON Lines
        return None
    return ((f"{name}, label {label!r}", {"label": label, "entity": entities}) for label, entities in pairs.items())


def read_label_entities(source: str | Mapping[Any, Any], encoding: str) -> list[LabelEntity]:
    if isinstance(source, str):
        table = read_table(source, among([*_LABELS, *_ENTITIES]), None, encoding, _rows_by_label)
    else:
        rows = ({"label": label, "entity": entities} for label, entities in source.items())
        table = table_of_records("label_entities", numbered("label_entities", rows))
    label_column, entity_column = table.find(_LABELS), table.find(_ENTITIES)
    if not label_column or not entity_column:
        raise ValueError(
            f"{table.name} has the columns {', '.join(name[:30] for name in table.columns)}. Put a header in its first "
            "row: label, entity."
        )
    pairs = []
    for place, row in table.rows:
        label, cell = row.get(label_column), written_list(row.get(entity_column))
        listed = cell if isinstance(cell, list | tuple | set) else [] if cell is None else str(cell).split("|")
        entities = [text for each in listed if (text := " ".join(str(each).split()))]
        if label is None or not label_name(label) or not entities:
            raise ValueError(
                f"{place} needs both a label and an entity. Fill it in, with {NO_ENTITY} if the label has none."
            )
        pairs += [LabelEntity(place, label_name(label), entity) for entity in entities]
    if not pairs:
        raise ValueError(f"{table.name} has no rows. Give each label a row with the entity that it stands for.")
    return pairs
