"""Clean a SQuAD-style file by rule, as section 3.2 of the homogenization paper did by hand."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any

from ..files.results import write_lines
from ..files.text import read_json, read_lines
from ..knowledge.aliases import FUNCTION_WORDS
from ..runtime.dictionary_words import greek_name
from .questions import locate_answer, squad_paragraphs, stated_answers

Change = dict[str, Any]
_WORD = re.compile(r"[A-Za-z][A-Za-z0-9]*")
_PUNCTUATION = dict(zip("‘’′“”‐‑‒–—−×", "'''\"\"------x", strict=True))
_MAY_REPEAT = {"had", "that"}


@cache
def _in_ascii(character: str) -> str:
    """A character that has no plain spelling stays as it is."""
    parts = [part for part in unicodedata.normalize("NFKD", character) if not unicodedata.combining(part)]
    spelled = "".join(greek_name(part) or _PUNCTUATION.get(part, part) for part in parts)
    # 10⁵ is not 105.
    is_script = unicodedata.decomposition(character).startswith(("<super>", "<sub>"))
    return spelled if spelled and spelled.isascii() and not is_script else character


def _spacing(question: str) -> str:
    question = re.sub(r" (?=[?!,;:)]|\.(?!\w))|(?<=\() ", "", " ".join(question.split()))
    return re.sub(r"(?<=[A-Za-z]{2}[,;?])(?=[A-Za-z]{2})", " ", question)


def _repeated_words(question: str) -> str:
    pattern = r"(?<![\w-])([A-Za-z]{2,})(?: \1)+(?![\w-])"
    return re.sub(
        pattern, lambda match: match[0] if match[1].lower() in _MAY_REPEAT else match[1], question, flags=re.I
    )


class _Article:
    """The article is the authority on how its terms are written."""

    def __init__(self, text: str) -> None:
        self._spellings: dict[str, Counter[str]] = defaultdict(Counter)
        for word in _WORD.findall(re.sub(r"\S*(?:://|www\.|@)\S*", " ", text)):
            self._spellings[word.lower()][word] += 1
        pairs = re.findall(r"\b(?=([a-z]{2,}[- ][a-z]{2,})\b)", text.lower())
        self._apart = {re.sub("[- ]", "", pair): pair for pair in pairs if not set(pair.split()) <= set(FUNCTION_WORDS)}
        self._counts = Counter(pairs)

    def acronym(self, match: re.Match[str]) -> str:
        word, spellings = match[0], self._spellings.get(match[0].lower())
        if not spellings or word in spellings or word.lower() in spellings or word.lower() in FUNCTION_WORDS:
            return word
        usual, count = spellings.most_common(1)[0]
        # A long word in capitals that stands once is more likely a heading.
        is_acronym = sum(map(str.isupper, usual)) > 1 and (count > 1 or len(usual) <= 4 or not usual.isalpha())
        return usual if is_acronym and word[1:] == word[1:].lower() else word

    def missing_space(self, match: re.Match[str]) -> str:
        apart = self._apart.get(match[0], "")
        is_evident = "-" in apart or (self._counts[apart] > 1 and not set(apart.split()) & set(FUNCTION_WORDS))
        return apart if is_evident and match[0] not in self._spellings else match[0]


def _clean_paragraph(paragraph: dict[str, Any], questions: list[dict[str, Any]], place: str) -> Iterator[Change]:
    """Change the paragraph and its questions in place."""
    original = paragraph["context"]
    pieces = list(map(_in_ascii, original))
    context = paragraph["context"] = "".join(pieces)
    moved = [0, *accumulate(map(len, pieces))]
    for (old, new), count in Counter(pair for pair in zip(original, pieces, strict=True) if pair[0] != pair[1]).items():
        yield {"place": place, "field": "context", "rule": "unicode", "before": old, "after": new, "count": count}

    article = _Article(context)
    rules: dict[str, Callable[[str], str]] = {
        "unicode": lambda question: "".join(map(_in_ascii, question)),
        "spacing": lambda question: _WORD.sub(article.missing_space, _spacing(question)),
        "repeated word": _repeated_words,
        "acronym": lambda question: _WORD.sub(article.acronym, question),
    }
    for row in questions:
        where = {"place": place, "id": row.get("id")}
        if not isinstance(row.get("question"), str):
            raise ValueError(f"{place} has an entry without a question. Mend or remove it.")
        for rule, apply in rules.items():
            if (cleaned := apply(row["question"])) != row["question"]:
                yield {**where, "field": "question", "rule": rule, "before": row["question"], "after": cleaned}
                row["question"] = cleaned
        for key in row.keys() & {"answers", "plausible_answers"}:
            stated_answers(row[key], None, place)
            by_column = isinstance(row[key], dict)
            answers = (
                [dict(zip(row[key], each, strict=True)) for each in zip(*row[key].values(), strict=True)]
                if by_column
                else row[key]
            )
            for answer in answers:
                given = answer["text"], answer.get("answer_start")
                text, start, repaired = locate_answer(original, given[0], None if given[1] is None else int(given[1]))
                if start is None:
                    yield {
                        **where,
                        "field": "answer",
                        "rule": "not in the context; left as it is",
                        "before": given,
                        "after": given,
                    }
                    continue
                cleaned_answer = context[moved[start] : moved[start + len(text)]], moved[start]
                answer["text"], answer["answer_start"] = cleaned_answer
                if cleaned_answer != given:
                    yield {
                        **where,
                        "field": "answer",
                        "rule": "offset" if repaired else "unicode",
                        "before": given,
                        "after": cleaned_answer,
                    }
            if by_column:
                row[key] = {column: [answer[column] for answer in answers] for column in row[key]}


def clean_file(path: str, destination: Path, encoding: str, overwrite: bool) -> list[Change]:
    """Write the cleaned file in the format that it came in: SQuAD's JSON, or rows as JSON or JSON Lines."""
    document = read_json(path, encoding)
    if destination.exists() and not overwrite:
        raise FileExistsError(f"{destination} exists. Choose another --output, or add --overwrite.")
    if isinstance(document, dict) and "data" in document:
        parts = [(each, each["qas"], f"article {number}") for number, each in squad_paragraphs(document, path)]
    else:
        rows = (
            document
            if isinstance(document, list)
            else [json.loads(line) for line in read_lines(path, encoding) if line.strip()]
        )
        if not all(isinstance(row, dict) and isinstance(row.get("context"), str) for row in rows):
            raise ValueError(f"{path} is neither SQuAD's JSON nor rows with a question, a context and answers.")
        parts = [(row, [row], f"row {number}") for number, row in enumerate(rows, 1)]
    changes = [change for part in parts for change in _clean_paragraph(*part)]
    is_lines = document is None or (isinstance(document, dict) and "data" not in document)
    write_lines(destination, rows if is_lines else [document])
    return changes
