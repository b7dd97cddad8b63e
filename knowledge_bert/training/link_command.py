"""`knowledge-bert link`. It is apart from the other commands so that it need not import the trainer."""

import json
import logging
import re
import sys
from argparse import Namespace
from itertools import islice
from pathlib import Path

from ..knowledge.tables import STANDARD_INPUT, read_lines
from ..lexicon import LEXICON_FILE, Lexicon
from ..linking import Mention, describe_links, find_links
from ..provenance import open_pack
from .coverage import Coverage, describe_coverage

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


def link(flags: Namespace) -> None:
    in_checkpoint = Path(flags.pack, LEXICON_FILE)
    lexicon = Lexicon.open(in_checkpoint) if in_checkpoint.exists() else open_pack(flags.pack).lexicon
    lines, coverage = read_lines(flags.file, flags.encoding), Coverage(lexicon)
    batch_size = 1 if flags.file == STANDARD_INPUT and sys.stdin.isatty() else 1000
    while texts := [line.rstrip("\n") for line in islice(lines, batch_size)]:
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
        logger.info("The most frequent links. List the wrong ones, as words or ids, in a file for --exclude_file:")
    for each in summary["most_frequent"]:
        logger.info("%8d  %s", each["count"], _printable(f"{each['text']} -> {each['entity_id']} {each['name']}"))
