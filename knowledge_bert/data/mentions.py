"""Mentions that another tool made (MetaMap, PubTator, an entity linker), in place of the dictionary's."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..files.tables import json_lines
from ..files.text import first_line, read_json, read_lines
from ..files.wording import counted
from ..runtime.decoding import Example
from ..runtime.dictionary_lexicon import Lexicon
from .pubtator import PASSAGE, read_pubtator

logger = logging.getLogger(__name__)

Span = tuple[int, int, str]

_TRIGGER = re.compile(r'"-\w+-\d+-"(.*?)"-')
_WORD = re.compile(r"[^\W_]+")
_ELSEWHERE = "mentions whose words are not at the offsets"


class Annotated(NamedTuple):
    """A text's mentions, the preferred one first. They belong to the example with this text, or else this id."""

    id: str | None
    text: str | None
    spans: list[Span]
    wordings: Mapping[Span, list[str]] = {}  # what the file says stands at a span, if it has no text


def _read_metamap_json(path: str, encoding: str) -> Iterator[Annotated]:
    try:
        for entry in read_json(path, encoding)["AllDocuments"]:
            utterances, text, spans = entry["Document"]["Utterances"], "", []
            origin = int(utterances[0]["UttStartPos"]) if utterances else 0
            for utterance in utterances:
                offset = int(utterance["UttStartPos"])
                # A phrase's mappings are alternatives, the best first.
                best = [
                    c for phrase in utterance["Phrases"] for m in phrase["Mappings"][:1] for c in m["MappingCandidates"]
                ]
                found = [
                    _covering(
                        [(int(part["StartPos"]), int(part["Length"])) for part in candidate["ConceptPIs"]],
                        candidate["CandidateCUI"],
                    )
                    for candidate in best
                ]
                found.sort(key=lambda span: span[1] - span[0])
                yield Annotated(None, utterance["UttText"], _shifted(found, -offset))
                text = text.ljust(offset - origin)[: offset - origin] + utterance["UttText"]
                spans += _shifted(found, -origin)
            if utterances:
                yield Annotated(utterances[0]["PMID"], text, spans)
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is not MetaMap's JSON (at {error}). Run MetaMap with --JSONf 2 or --JSONn.") from None


def _read_mmi(path: str, encoding: str) -> Iterator[Annotated]:
    scored, wordings = defaultdict(list), defaultdict[str, dict[Span, list[str]]](dict)
    for number, line in enumerate(read_lines(path, encoding), 1):
        cells = line.strip().split("|")
        if not line.strip() or cells[1:2] in (["AA"], ["UA"]):  # abbreviations name no concept
            continue
        if len(cells) < 10 or cells[1] != "MMI" or not re.fullmatch(r"[\d.]+", cells[2]) or "/" not in cells[-2]:
            raise ValueError(f"{path}, line {number} is not MMI output: ten fields between '|'. Run MetaMap with -N.")
        # Occurrences stand between semicolons or in brackets; commas join the parts of one occurrence.
        for occurrence in re.split(r";|\],\[", cells[-2]):
            if parts := [(int(start), int(length)) for start, length in re.findall(r"(\d+)/(\d+)", occurrence)]:
                document, span = cells[0].strip("'"), _covering(parts, cells[4])
                scored[document].append((-float(cells[2]), span))
                wordings[document][span] = _TRIGGER.findall(line)
    for document, spans in scored.items():
        yield Annotated(document, None, [span for _, span in sorted(spans)], wordings[document])


def _read_pubtator(path: str, encoding: str) -> Iterator[Annotated]:
    for document in read_pubtator(path, encoding):
        longest_first = sorted(document.annotations, key=lambda each: each.start - each.end)
        spans = [(each.start, each.end, re.split(r"[|+;]", each.entity_id)[0]) for each in longest_first]
        yield Annotated(document.id, document.text, spans)


def _read_predictions(path: str, encoding: str) -> Iterator[Annotated]:
    """What an entity linker's `predict` wrote, or `link`."""
    for place, row in json_lines(path, encoding):
        try:
            named = [each for each in row.get("entities", row.get("mentions")) if each["entity_id"] is not None]
            spans = [(each["start"], each["end"], each["entity_id"]) for each in named]
            yield Annotated(None, row["text"], sorted(spans, key=lambda span: span[0] - span[1]))
        except (AttributeError, KeyError, TypeError):
            raise ValueError(f"{place} is no linked text. Give the output of `predict` or of `link`.") from None


def _covering(parts: list[tuple[int, int]], entity_id: str) -> Span:
    return min(start for start, _ in parts), max(start + length for start, length in parts), entity_id


def _shifted(spans: list[Span], by: int) -> list[Span]:
    return [(start + by, end + by, entity_id) for start, end, entity_id in spans]


MENTION_READERS: dict[str, Callable[[str, str], Iterator[Annotated]]] = {
    "metamap": _read_metamap_json,
    "mmi": _read_mmi,
    "pubtator": _read_pubtator,
    "predictions": _read_predictions,
}


def read_mentions(path: str, encoding: str = "utf-8") -> list[Annotated]:
    first = first_line(path, encoding)
    if first.startswith("{"):
        kind = "predictions" if '"text"' in first and '"AllDocuments"' not in first else "metamap"
    else:
        kind = "pubtator" if PASSAGE.match(first) else "mmi"
    return list(MENTION_READERS[kind](path, encoding))


def _stands_at(text: str, span: Span, wordings: list[str]) -> bool:
    """MetaMap reports an abbreviation by its long form, so a whole word in capitals passes too."""
    start, end, _ = span
    if not wordings:
        return True
    is_whole = not text[start - 1 : start].isalnum() and not text[end : end + 1].isalnum()
    words = set(_WORD.findall(text[start:end].lower()))
    return is_whole and (
        text[start:end].isupper() or any(set(_WORD.findall(each.lower())) <= words for each in wordings)
    )


class MentionFiles:
    """Gives examples the mentions that the files have for each text, and none where they have none."""

    def __init__(self, paths: Sequence[str], lexicon: Lexicon, encoding: str) -> None:
        annotated = [each for path in paths for each in read_mentions(path, encoding)]
        self._by_text = {
            each.text.strip(): _shifted(each.spans, len(each.text.lstrip()) - len(each.text))
            for each in annotated
            if each.text
        }
        self._by_id = {each.id: each for each in annotated if each.text is None}
        self._lexicon, self._left_out = lexicon, Counter[str]()
        self._covered = self._kept = 0

    def _usable(self, text: str, spans: list[Span]) -> list[Span]:
        kept: list[Span] = []
        for start, end, given in spans:
            # PubTator Central writes MESH:D001241.
            entity_id = given if self._lexicon.row(given) else given.partition(":")[2]
            if not 0 <= start < end <= len(text):
                self._left_out["mentions outside the text"] += 1
            elif not self._lexicon.row(entity_id):
                self._left_out["mentions of entities that the pack does not have"] += 1
            elif any(start < other[1] and other[0] < end for other in kept):
                self._left_out["mentions overlapping a preferred one"] += 1
            else:
                kept.append((start, end, entity_id))
        self._kept += len(kept)
        return sorted(kept)

    def _by_content(self, text: str) -> list[Span] | None:
        spans = self._by_text.get(text.strip())
        return None if spans is None else _shifted(spans, len(text) - len(text.lstrip()))

    def add_to(self, example: Example) -> Example:
        found = list(map(self._by_content, example.texts))
        if found[0] is None and (known := self._by_id.get(example.id)):
            found[0] = checked = [each for each in known.spans if _stands_at(example.text, each, known.wordings[each])]
            self._left_out[_ELSEWHERE] += len(known.spans) - len(checked)
        is_covered = any(spans is not None for spans in found)
        self._covered += is_covered
        self._left_out["examples that the files do not cover"] += not is_covered
        mentions = tuple(self._usable(text, spans or []) for text, spans in zip(example.texts, found, strict=True))
        return replace(example, mentions=mentions)

    def finish(self) -> None:
        if not self._covered:
            raise ValueError(
                "The mention files cover none of these examples. MMI is matched by the examples' id column, and the "
                "other formats by their text."
            )
        if self._left_out[_ELSEWHERE] and not self._kept:
            raise ValueError("No mention's words stand at its offsets. Run MetaMap on exactly the texts of this data.")
        for reason, count in (+self._left_out).items():
            logger.warning("Mention files: no knowledge comes from %s.", counted(count, reason))


def with_mentions(
    examples: Iterable[Example], paths: Sequence[str] | None, lexicon: Lexicon | None, encoding: str = "utf-8"
) -> list[Example]:
    if not paths or lexicon is None:
        return list(examples)
    files = MentionFiles(paths, lexicon, encoding)
    covered = list(map(files.add_to, examples))
    files.finish()
    return covered
