"""The values in the cells of a graph table, and what kind of value a column holds."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from ...files.literals import written_list
from .fragment import MAX_ALIAS_LENGTH

_CODE = re.compile(r"(?=.*\d)\S+|<?\w+:\S+|[A-Z]{1,3}|[\d .-]+")
DEPTH = re.compile(r"(?i:tier|level|lvl|l)?\s*(\d{1,2})(?:\.0)?")
_EXCLUDES = r"(?:(?:this \w+ (?:also )?)?exclude[sd]?\b|exclusions?:|cross-references?[.:])"
# A paragraph of exclusions runs to the end, or to one of inclusions. Inside a paragraph, it is one sentence.
_EXCLUSION = re.compile(
    rf"(?ims)^[ \t]*{_EXCLUDES}.*?(?=^(?:this \w+ (?:also )?)?includes?\b|\Z)|(?<=\.) +{_EXCLUDES}[^.\n]*\.?"
)


def text_of(value: Any, place: str, what: str | None) -> str:
    if isinstance(value, float) and value.is_integer():  # pandas makes floats of a column of ids with gaps
        value = int(value)
    if value is None or isinstance(value, list | dict) or not (text := " ".join(str(value).split())):
        raise ValueError(f"{place} has no {what} (found {value!r}). Fill it in, or remove the row.")
    if len(text) > MAX_ALIAS_LENGTH:
        raise ValueError(
            f"{place}: the {what} has {len(text):,} characters, over the limit of {MAX_ALIAS_LENGTH:,}. Shorten it."
        )
    return text[1:-1] if text.startswith("<http") and text.endswith(">") else text


def is_filled(value: Any) -> bool:
    return value is not None and value != [] and bool(str(value).strip())


def texts_of(value: Any, place: str, what: str, split: Callable[[str], Sequence[str]]) -> list[str]:
    value = written_list(value)
    values = value if isinstance(value, list) else split(value) if isinstance(value, str) else [value]
    return [text_of(each, place, what) for each in values if is_filled(each)]


def are_codes(cells: Sequence[str]) -> bool:
    """Such as 0110, A01.1, 31-33, a section's letter or an address."""
    return 10 * sum(bool(_CODE.fullmatch(cell)) for cell in cells) >= 9 * len(cells) > 0


def are_words(cells: Sequence[str]) -> bool:
    return 2 * sum(not _CODE.fullmatch(cell) and not DEPTH.fullmatch(cell) for cell in cells) > len(cells)


def without_exclusions(note: str) -> str:
    """What a class excludes would draw exactly the wrong texts to it."""
    return _EXCLUSION.sub("", note).strip()
