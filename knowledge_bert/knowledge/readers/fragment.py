"""What a reader takes and what it gives."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

MAX_ALIAS_LENGTH = 10_000
MAX_ENTITIES = 5_000_000
SYNONYM_SCOPES = ("EXACT", "NARROW", "BROAD", "RELATED")

TEXT = pa.large_string()
ENTITY_SCHEMA = pa.schema(
    {"id": TEXT, "name": TEXT, "aliases": pa.large_list(TEXT), "definition": TEXT, "types": pa.large_list(TEXT)}
)
TRIPLE_SCHEMA = pa.schema({"head": TEXT, "relation": TEXT, "tail": TEXT})


class Entity(NamedTuple):
    id: str
    name: str
    aliases: Sequence[str] = ()
    definition: str = ""
    types: Sequence[str] = ()


@dataclass
class Fragment:
    """The part of a graph that one file holds.

    Attributes:
        unnamed: Entities whose names had to be made up. Another file's name for one comes first.
        loose_triples: These count only if the files have entities with the ids of both ends.
        inferred_triples: These count only for a head that no file states anything of.
        successors: For ids that are no longer used, or are an entity's second, the id in the place of each.
        languages: Those that the file states for the names that were read.
        reading: For a table: its shape, and which column was taken for what.
        skipped: Counts what was left out, by reason.
    """

    entities: pa.Table = field(default_factory=ENTITY_SCHEMA.empty_table)
    triples: pa.Table = field(default_factory=TRIPLE_SCHEMA.empty_table)
    unnamed: pa.Table = field(default_factory=ENTITY_SCHEMA.empty_table)
    loose_triples: pa.Table = field(default_factory=TRIPLE_SCHEMA.empty_table)
    inferred_triples: pa.Table = field(default_factory=TRIPLE_SCHEMA.empty_table)
    source: str | None = None
    version: str | None = None
    license: str | None = None
    restricted: bool = False
    successors: dict[str, str] = field(default_factory=dict)
    languages: Sequence[str] = ()
    reading: str | None = None
    skipped: dict[str, int] = field(default_factory=dict)


def check_entity_count(count: int, what: object) -> None:
    if count > MAX_ENTITIES:
        raise ValueError(f"{what} has over {MAX_ENTITIES:,} entities, which is the limit. Keep a part of the graph.")


def to_table(rows: Iterable[Sequence[Any]], schema: pa.Schema) -> pa.Table:
    """Convert in batches, so that a large file never exists as Python objects."""
    rows, batches = iter(rows), []
    while batch := list(islice(rows, 50_000)):
        batches.append(pa.record_batch(list(zip(*batch, strict=True)), schema=schema))
    return pa.Table.from_batches(batches, schema)
