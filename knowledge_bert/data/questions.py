"""Read questions: SQuAD's nested JSON, and rows as the Hub lays SQuAD and COVID-QA out."""

import hashlib
import logging
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..runtime.decoding import Example
from .documents import nearest_occurrence
from .sources import Source, structured

logger = logging.getLogger(__name__)


class Answer(NamedTuple):
    """`start` is None if the context does not hold the text. `repaired` if it was not where the file said."""

    text: str
    start: int | None
    repaired: bool = False


def locate_answer(context: str, text: str, start: int | None) -> Answer:
    """The occurrence of `text` nearest to `start`. The first is not good enough: short answers recur."""
    if start is not None and start >= 0 and context.startswith(text, start):
        return Answer(text, start)
    if span := nearest_occurrence(context, text, start or 0):
        return Answer(context[slice(*span)], span[0], repaired=True)
    return Answer(text, None)


def squad_paragraphs(document: Any, name: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each paragraph of a SQuAD file, with the number of its article."""
    for number, article in enumerate(document["data"], 1):
        paragraphs = article.get("paragraphs") if isinstance(article, dict) else None
        if not isinstance(paragraphs, list) or not all(
            isinstance(each, dict) and {"context", "qas"} <= each.keys() for each in paragraphs
        ):
            raise ValueError(
                f"{name}, article {number} is not in SQuAD's format: paragraphs, each with context and qas."
            )
        yield from ((number, paragraph) for paragraph in paragraphs)


def _squad_rows(document: dict[str, Any], name: str) -> Iterator[tuple[str, Any]] | None:
    if "data" not in document:
        return None
    return (
        (
            f"{name}, article {article}, question {row.get('id', number)}",
            {**row, "context": paragraph["context"], "document_id": f"{name} {article}"},
        )
        for article, paragraph in squad_paragraphs(document, name)
        for number, row in enumerate(paragraph["qas"], 1)
    )


def stated_answers(value: Any, start: Any, place: str) -> list[tuple[str, int | None]]:
    """Answers as a list of objects, as an object of lists, or as plain text beside an `answer_start` column."""
    if isinstance(value, str) and re.match(r'\[\]|\[\s*\{|\{\s*["\']', value):
        value = structured(value, place, "answers")
    try:
        if isinstance(value, dict):
            texts, starts = value["text"], value["answer_start"]
            pairs = [(texts, starts)] if isinstance(texts, str) else list(zip(texts, starts, strict=True))
        elif isinstance(value, list):
            pairs = [(answer["text"], answer.get("answer_start")) for answer in value]
        else:
            pairs = [] if value is None else [(str(value), start)]
        return [(text, None if at in (None, "") else int(float(at))) for text, at in pairs if text.strip()]
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
        raise ValueError(
            f"{place} has malformed answers. Give each a `text` and a whole number `answer_start`."
        ) from None


def read_questions(source: Source) -> Iterator[Example]:
    table = source.table(["question", "context", "answers", "answer"], flatten=_squad_rows, keeps_blank_rows=False)
    question = source.column(table, "text_column", ["question"], required=True)
    context = source.column(table, "text_pair_column", ["context"], required=True)
    label = source.column(table, "label_column", ["answers", "answer", "answer_text"], required=source.needs_labels)
    table.used.update(["document_id", "title", "is_impossible", "answer_start"])
    source.announce(table, text_column=question, text_pair_column=context, label_column=label)
    repaired = 0
    for number, (place, row) in enumerate(table.rows):
        article, answers = source.text(row, context or "", place), None
        if label:
            impossible = str(row.get("is_impossible")).lower() in ("true", "1")
            stated = [] if impossible else stated_answers(row.get(label), row.get("answer_start"), place)
            answers = [locate_answer(article, *answer) for answer in stated]
            # An answer that came without an offset was found, and not repaired.
            answers = [
                each._replace(repaired=False) if at is None else each
                for each, (_, at) in zip(answers, stated, strict=True)
            ]
            repaired += sum(answer.repaired for answer in answers)
        group = row.get("document_id") or row.get("title") or hashlib.sha256(ascii(article).encode()).hexdigest()[:16]
        asked = source.text(row, question or "", place, has_offsets=any(source.mention_columns(table)))
        yield source.example(table, place, row, number, (asked, article), answers, str(group))
    if repaired:
        logger.warning("%s: repaired %s wrong answer_start values to the nearest occurrence.", source.name, repaired)
