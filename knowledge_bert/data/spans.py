"""Read entity annotations: CoNLL, PubTator, K-BERT's NER files, and rows of tokens and tags."""

import re
from collections.abc import Iterator
from itertools import accumulate, islice
from typing import Any, NamedTuple

from ..files.records import Table, column_key, table_of_records
from ..files.tables import RECORD_SUFFIXES
from ..files.text import read_lines, suffix_of
from .examples import Example
from .pubtator import PASSAGE, read_pubtator
from .sources import Source, structured, text_in

_TOKENS = ("tokens", "words", "text_a", "text", "sentence")
_TAGS = ("ner_tags", "tags", "labels", "label", "entities")
_TAG = re.compile(r"(?i)O|([BIESLUM])[-_](.+)")


class LabelledSpan(NamedTuple):
    start: int
    end: int
    label: str


def entities_of_tags(tags: list[str], spans: list[tuple[int, int]]) -> list[LabelledSpan]:
    """Decode IOB1, IOB2, IOBES, BILOU or BMES. As in the CoNLL scorer, a stray I- begins an entity."""
    entities: list[LabelledSpan] = []
    is_open = False
    for tag, (start, end) in zip(tags, spans, strict=True):
        prefix, label = tag[0].upper(), tag[2:]
        if prefix in "IMEL" and is_open and entities[-1].label == label:
            entities[-1] = entities[-1]._replace(end=end)
        elif prefix != "O":
            entities.append(LabelledSpan(start, end, label))
        is_open = prefix in "BIM"
    return entities


def _conll_rows(source: Source) -> Iterator[tuple[str, dict[str, Any]]]:
    """A token on each line, its tag last, and a blank line after each sentence."""
    sentence: list[list[str]] = []
    place = ""
    for number, line in enumerate([*read_lines(source.name, source.encoding), ""], 1):
        if (cells := line.split()) and cells[0] != "-DOCSTART-":
            if len(cells) < 2 and source.needs_labels:
                raise ValueError(f"{source.name}, line {number} is not a token followed by its tag. Mend or remove it.")
            place = place if sentence else f"{source.name}, the sentence at line {number}"
            sentence.append(cells)
        elif sentence:
            tags = {"tags": [cells[-1] for cells in sentence]} if source.needs_labels else {}
            yield place, {"tokens": [cells[0] for cells in sentence], **tags}
            sentence = []


def _guess_columns(rows: list[list[str]]) -> list[str] | None:
    tagged = len(rows[0]) == 2 and all(map(_TAG.fullmatch, rows[0][1].split()))
    return ["tokens", "tags"] if tagged else ["tokens"] if all(len(row) == 1 for row in rows) else None


def _table(source: Source, first_lines: list[str]) -> Table:
    known = source.known_columns([*_TOKENS, *_TAGS])
    has_header = any(column_key(cell) in known for line in first_lines[:1] for cell in re.split("[\t,;]", line))
    tagged_tokens = [
        len(cells) in range(2, 6) and bool(_TAG.fullmatch(cells[-1])) and not _TAG.fullmatch(cells[-2])
        for cells in map(str.split, first_lines)
    ]
    is_conll = suffix_of(source.name) in (".conll", ".iob", ".bio") or (
        2 * sum(tagged_tokens) > len(first_lines) and not (has_header and not tagged_tokens[0])
    )
    if is_conll:
        return table_of_records(source.name, _conll_rows(source))
    return source.table([*_TOKENS, *_TAGS], _guess_columns)


def _spans(value: Any, text: str, place: str) -> list[LabelledSpan]:
    try:
        entities = [LabelledSpan(int(each["start"]), int(each["end"]), str(each["label"])) for each in value]
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"{place} has malformed entities. Give each a `start`, an `end` and a `label`.") from None
    if outside := [each for each in entities if not 0 <= each.start < each.end <= len(text)]:
        raise ValueError(f"{place}: {outside[0]} does not lie within the text. Mend its offsets.")
    return entities


def read_entities(source: Source) -> list[Example]:
    first_lines = []
    if source.rows is None and suffix_of(source.name) not in RECORD_SUFFIXES:
        first_lines = list(islice(filter(None, map(str.strip, read_lines(source.name, source.encoding))), 20))
    if first_lines and PASSAGE.match(first_lines[0]):
        return [
            Example(each.id, each.place, (each.text,), [LabelledSpan(*mention[:3]) for mention in each.annotations])
            for each in read_pubtator(source.name, source.encoding)
        ]
    table = _table(source, first_lines)
    tokens = source.column(table, "text_column", _TOKENS, required=True) or ""
    label = source.column(table, "label_column", _TAGS, required=True) if source.needs_labels else None

    examples = []
    for number, (place, row) in enumerate(table.rows):
        words, tags, entities = row.get(tokens), row.get(label or ""), None
        if isinstance(tags, str):
            tags = structured(tags, place, label or "") if tags.startswith("[") else tags.split()
        if isinstance(words, str) and words.startswith('["'):
            words = structured(words, place, tokens)
        text = " ".join(map(str, words)) if isinstance(words, list) else text_in(row, tokens, place)
        if label and (tags == [] or (tags and isinstance(tags[0], dict))) and not isinstance(words, list):
            entities = _spans(tags, text, place)
        elif label:
            if isinstance(words, list):
                ends = accumulate(len(str(word)) + 1 for word in words)
                spans = [(end - 1 - len(str(word)), end - 1) for word, end in zip(words, ends, strict=True)]
            else:
                spans = [word.span() for word in re.finditer(r"[^ ]+", text)]
            tags = [str(tag).strip() for tag in tags or []]
            if len(tags) != len(spans):
                raise ValueError(f"{place} has {len(spans)} tokens and {len(tags)} tags. Give one tag for each token.")
            if odd := [tag for tag in tags if not _TAG.fullmatch(tag)]:
                raise ValueError(f"{place} has the tag {odd[0]!r}. Write tags as names: O, B-Disease, I-Disease.")
            entities = entities_of_tags(tags, spans)
        examples.append(source.example(table, place, row, number, (text,), entities))
    return examples
