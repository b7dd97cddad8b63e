"""PubTator files: abstracts with mentions, for entity recognition or in place of the dictionary."""

import re
from collections.abc import Iterator

from ..files.tables import RECORD_SUFFIXES
from ..files.text import first_line, read_lines, suffix_of
from .documents import Annotation, Document

PASSAGE = re.compile(r"([^|\t]+)\|([ta])\|(.*)")


def is_pubtator(path: str, encoding: str) -> bool:
    if suffix_of(path) in (*RECORD_SUFFIXES, ".xlsx"):
        return False
    return bool(PASSAGE.match(first_line(path, encoding)))


def read_pubtator(path: str, encoding: str) -> Iterator[Document]:
    """Offsets count into the title, one space, and the abstract."""
    document = None
    for number, line in enumerate(read_lines(path, encoding), 1):
        place, cells = f"{path}, line {number}", line.strip().split("\t")
        passage = PASSAGE.fullmatch(line.rstrip("\n"))
        if passage and passage[2] == "t":
            if document:
                yield document
            document = Document(passage[1], place, passage[3], [])
        elif not line.strip():
            continue
        elif document is None or (passage[1] if passage else cells[0]) != document.id:
            raise ValueError(f"{place} does not follow a title line with its id, such as `123|t|Title`. Mend it.")
        elif passage:
            document = document._replace(text=f"{document.text} {passage[3]}")
        elif len(cells) >= 5 and cells[1].isdigit() and cells[2].isdigit():
            start, end = int(cells[1]), int(cells[2])
            # Some corpora write a space in the mention where the text has a quote.
            if document.text[start:end].replace('"', " ").split() != cells[3].replace('"', " ").split() or start >= end:
                raise ValueError(
                    f"{place} says that {cells[3]!r} stands at {start}-{end}, where the text has "
                    f"{document.text[start:end]!r}. Mend the offsets; they count into title + space + abstract."
                )
            document.annotations.append(Annotation(start, end, cells[4], cells[5] if len(cells) > 5 else ""))
        elif len(cells) < 4 or cells[1].isdigit():  # other lines state relations
            raise ValueError(f"{place} is not a mention: id, start, end, text, type and entity, between tabs. Mend it.")
    if document:
        yield document
