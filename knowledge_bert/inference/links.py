"""Link texts with a pack or a checkpoint, without a model."""

import logging
from collections.abc import Iterator
from contextlib import suppress

from ..data.sources import Source, text_in
from ..files.tables import TABLE_SUFFIXES
from ..files.text import read_lines, suffix_of
from ..lexicon import LEXICON_FILE, Lexicon
from ..stored_pack import open_pack, pack_file

logger = logging.getLogger(__name__)


def open_lexicon(name: str) -> Lexicon:
    with suppress(FileNotFoundError):
        return Lexicon.open(pack_file(name, LEXICON_FILE))  # a checkpoint
    return open_pack(name).lexicon


def texts_to_link(file: str, text_column: str | None, encoding: str) -> Iterator[str]:
    if text_column:
        source = Source(file, {"text_column": text_column, "encoding": encoding})
        table = source.table([text_column])
        column = source.column(table, "text_column", (), required=True)
        return (text_in(row, column, place) for place, row in table.rows)
    if suffix_of(file) in set(TABLE_SUFFIXES) - {".txt"}:
        logger.warning("%s is read as one text a line. To link one of its columns, add --text_column.", file)
    return (line.rstrip("\n") for line in read_lines(file, encoding))
