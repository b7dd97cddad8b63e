"""CoNLL files: a token on each line with its tag, and a blank line after each sentence."""

import logging
import re
from collections.abc import Iterator
from itertools import chain, islice, pairwise
from typing import Any

from ..files.records import column_key
from ..files.tables import DELIMITED_SUFFIXES
from ..files.text import read_lines, suffix_of
from .sources import Source

logger = logging.getLogger(__name__)

TAG = re.compile(r"(?i:O|([BIESLUM])[-_](.+))|[BIES]")
_LINES_LOOKED_AT = 50
_CHUNKS = ("NP", "VP", "PP")
_SUFFIXES = (".conll", ".conllu", ".conllup", ".iob", ".iob2", ".bio")
_UNIVERSAL_COLUMNS = 10
_TAG_IN_MISC = re.compile(r"(?i)(?:^|\|)(?:ner|ne|name|named_?entity)=([^|]+)")
_TOKEN_NAMES = ("token", "tokens", "word", "words", "form", "text")
_TAG_NAMES = ("ner_tag", "ner_tags", "ner", "ne", "tag", "tags", "label", "labels", "iob", "bio", "entity")


def _cells(line: str) -> list[str]:
    """Between tabs, a token may hold a space."""
    return [cell.strip() for cell in line.strip().split("\t")] if "\t" in line.strip() else line.split()


def _is_tag(cell: str) -> bool:
    return " " not in cell and bool(TAG.fullmatch(cell))


def _is_comment(cells: list[str]) -> bool:
    is_hash_token = len(cells) > 1 and _is_tag(cells[-1]) and "=" not in cells and len(cells) <= 5
    return cells[0] == "-DOCSTART-" or (cells[0].startswith("#") and not is_hash_token)


def _header(cells: list[str]) -> tuple[int, int] | None:
    """The places of the token and of the tag, if the line names them."""
    keys = [column_key(cell).rpartition(":")[2] for cell in cells]
    token, tag = (
        next((keys.index(name) for name in names if name in keys), None) for names in (_TOKEN_NAMES, _TAG_NAMES)
    )
    return None if token is None or tag is None else (token, tag)


def _first_lines(source: Source) -> list[list[str]]:
    return list(islice(filter(None, map(_cells, read_lines(source.name, source.encoding))), _LINES_LOOKED_AT))


def _is_universal(rows: list[list[str]]) -> bool:
    """CoNLL-U has ten columns: a number, the token, and in the last any tag, as NER=B-PER."""
    return (
        bool(rows)
        and all(len(cells) == _UNIVERSAL_COLUMNS and cells[0][0].isdigit() and not _is_tag(cells[-1]) for cells in rows)
        and any("_" in cells for cells in rows)
    )


def is_conll(source: Source) -> bool:
    if source.rows is not None or suffix_of(source.name) not in (*DELIMITED_SUFFIXES, ""):
        return source.rows is None and suffix_of(source.name) in _SUFFIXES
    first = [cells for cells in _first_lines(source) if not _is_comment(cells)]
    rows = first[1:] if first and _header(first[0]) else first
    is_even = len(set(map(len, rows))) == 1  # then a tag before the last is a column, such as the chunks of CoNLL-2003
    tagged = sum(2 <= len(cells) <= 5 and _is_tag(cells[-1]) and (is_even or not _is_tag(cells[-2])) for cells in rows)
    return 2 * tagged > len(rows) or _is_universal(first)


def _columns(source: Source) -> tuple[int, int]:
    """The places of the token and of the tag: as a header says, or the first that is no count and the last."""
    lines = _first_lines(source)
    declared = [" ".join(cells).partition("global.columns =")[2].split() for cells in lines]
    rows = [cells for cells in lines if not _is_comment(cells)]
    if named := next(filter(None, map(_header, [*declared, *rows[:1]])), None):
        return named
    counts = [int(cells[0]) if cells[0].isdecimal() and len(cells) > 2 else -9 for cells in rows]
    if not rows or counts[0] not in (0, 1) or any(now not in (counts[0], last + 1) for last, now in pairwise(counts)):
        return 0, -1
    # GermEval has the outer entities' tags first, and then those of the inner ones.
    tag = 2 if all(len(cells) == 4 and _is_tag(cells[2]) and cells[2][2:] not in _CHUNKS for cells in rows) else -1
    logger.info("%s: the first column counts the tokens, so they are read from the second.", source.name)
    return 1, tag


def conll_rows(source: Source) -> Iterator[tuple[str, dict[str, Any]]]:
    sentence: list[tuple[str, str]] = []
    (token, tag), place = _columns(source), ""
    is_universal, has_tags = _is_universal([each for each in _first_lines(source) if not _is_comment(each)]), False
    for number, line in enumerate(chain(read_lines(source.name, source.encoding), [""]), 1):
        if not (cells := _cells(line)) or cells[0].startswith("-DOCSTART-"):
            if sentence:
                tokens, tags = map(list, zip(*sentence, strict=True))
                yield place, {"tokens": tokens, **({"tags": tags} if source.needs_labels else {})}
            sentence = []
        elif is_universal:
            if cells[0].isdigit() and len(cells) > 1:  # 1-2 and 1.1 are no tokens of their own
                found = _TAG_IN_MISC.search(cells[-1])
                place, has_tags = (
                    place if sentence else f"{source.name}, the sentence at line {number}",
                    has_tags or bool(found),
                )
                sentence.append((cells[1], found[1] if found else "O"))
        elif sentence or not (_is_comment(cells) or _header(cells)):
            if len(cells) <= max(token + source.needs_labels, tag):
                raise ValueError(f"{source.name}, line {number} is not a token followed by its tag. Mend or remove it.")
            place = place if sentence else f"{source.name}, the sentence at line {number}"
            sentence.append((cells[token], cells[tag]))
    if is_universal and source.needs_labels and not has_tags:
        raise ValueError(f"{source.name} is CoNLL-U without entities. Give each tag in the last column, as NER=B-PER.")
