"""`knowledge-bert link`. It is apart from the other commands so that it need not import the trainer."""

import json
import logging
import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from ..knowledge.tables import STANDARD_INPUT, TABLE_SUFFIXES, read_lines, read_table, suffix_of
from ..lexicon import LEXICON_FILE, Lexicon
from ..linking import Mention, describe_links, find_links
from ..provenance import open_pack, pack_file
from .coverage import Coverage, describe_coverage
from .examples import Source, text_in

logger = logging.getLogger(__name__)


def _printable(text: str) -> str:
    """Keep a text's control characters from steering the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


def _highlighted(text: str, mentions: list[Mention]) -> str:
    pieces, position = [], 0
    for each in mentions:
        before, found, name = map(_printable, (text[position : each.start], each.text, f"{each.entity_id} {each.name}"))
        pieces.append(f"{before}\x1b[1;33m{found}\x1b[0m\x1b[2m [{name}]\x1b[0m")
        position = each.end
    return "".join(pieces) + _printable(text[position:])


def _open_lexicon(name: str) -> Lexicon:
    with suppress(FileNotFoundError):
        return Lexicon.open(pack_file(name, LEXICON_FILE))  # a checkpoint
    return open_pack(name).lexicon


def _texts(flags: Namespace) -> Iterator[str]:
    if flags.text_column:
        source = Source(flags.file, {"text_column": flags.text_column})
        table = read_table(flags.file, source.known_columns(), None, flags.encoding)
        column = source.column(table, "text_column", (), required=True)
        return (text_in(row, column, place) for place, row in table.rows)
    if suffix_of(flags.file) in set(TABLE_SUFFIXES) - {".txt"}:
        logger.warning("%s is read as one text a line. To link one of its columns, add --text_column.", flags.file)
    return (line.rstrip("\n") for line in read_lines(flags.file, flags.encoding))


def link(flags: Namespace) -> None:
    lexicon = _open_lexicon(flags.pack)
    unread, coverage = _texts(flags), Coverage(lexicon)
    batch_size = 1 if flags.file == STANDARD_INPUT and sys.stdin.isatty() else 1000
    while texts := list(islice(unread, batch_size)):
        for text, links in zip(texts, find_links(lexicon, texts), strict=True):
            coverage.add([(text, links)])
            mentions = describe_links(lexicon, text, links)
            if sys.stdout.isatty() and not flags.json:
                print(_highlighted(text, mentions))
            else:
                print(json.dumps({"text": text, "mentions": [each._asdict() for each in mentions]}, ensure_ascii=False))
    summary = coverage.summary(flags.top)
    logger.info("Link coverage: %s.", describe_coverage(summary))
    if summary["most_frequent"]:
        logger.info("The most frequent links. List wrong ones, as words or ids, in a file for `build --exclude_file`:")
    for each in summary["most_frequent"]:
        logger.info("%8d  %s", each["count"], _printable(f"{each['text']} -> {each['entity_id']} {each['name']}"))
