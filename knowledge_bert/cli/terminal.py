"""How results look on a terminal, and in a pipe."""

import json
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..files.text import CONTROL_CHARACTER, printable

if TYPE_CHECKING:
    from ..runtime.dictionary_mentions import Mention


def print_json(content: object) -> None:
    line = json.dumps(content, ensure_ascii=False)
    print(CONTROL_CHARACTER.sub(lambda found: f"\\u{ord(found[0]):04x}", line))


class PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def highlighted(text: str, mentions: Sequence["Mention"]) -> str:
    pieces, position = [], 0
    for each in mentions:
        before, found, name = map(printable, (text[position : each.start], each.text, f"{each.entity_id} {each.name}"))
        pieces.append(f"{before}\x1b[1;33m{found}\x1b[0m\x1b[2m [{name}{', negated' if each.negated else ''}]\x1b[0m")
        position = each.end
    return "".join(pieces) + printable(text[position:])
