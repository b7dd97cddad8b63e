"""BioC XML: documents of passages, whose offsets count from the start of the document."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from ..files.markup import xml_records
from ..files.text import MAX_ROW_LENGTH, suffix_of
from ..runtime.reading_words import UNNAMED_TYPE
from .documents import Annotation, Document, SpanChecker

_ID_KEYS = ("identifier", "mesh", "concept_id", "id", "omim", "ncbi gene", "umls", "cui")
_ID_KEY = re.compile(r"identifier|(^|[ _-])(id|cui)$|^(ncbi|mesh|omim|umls)")


def is_bioc(path: str, encoding: str) -> bool:
    return suffix_of(path) in (".xml", ".bioc")


def _text_of(document: Element) -> tuple[str, dict[Element, tuple[int, int]]]:
    """With each passage's and sentence's stated offset, and its place in that text. Passages never run together."""
    text, places = "", {}
    for part in (each for each in document.iter() if each.tag in ("passage", "sentence")):
        offset, own = int(part.findtext("offset", "")), part.findtext("text") or ""
        is_repeated = part.tag == "sentence" and own and text[offset : offset + len(own)] == own
        if not is_repeated:
            text = text.ljust(min(offset, MAX_ROW_LENGTH))
            text += "\n" * bool(own and text and not text[-1].isspace())
        places[part] = offset, offset if is_repeated else len(text)
        text += "" if is_repeated else own
    return text, places


def _document(element: Element, place: str, checker: SpanChecker) -> Document:
    (text, places), annotations = _text_of(element), []
    owners = {each: part for part in places for each in part.findall("annotation")}
    for each in element.iter("annotation"):
        infons = {infon.get("key", "").lower(): (infon.text or "").strip() for infon in each.iter("infon")}
        starts = [(int(at.attrib["offset"]), int(at.attrib["length"])) for at in each.iter("location")]
        if infons.get("compositerole") == "IndividualMention":
            checker.counts["parts of a composite mention left out, as the whole is annotated"] += 1
        elif starts:
            before = [pair for pair in places.values() if pair[0] <= starts[0][0]]
            stated, actual = places[owners[each]] if each in owners else before[-1] if before else (0, 0)
            # An offset before its own passage counts from that passage. One that counts bytes is mended by its words.
            shift = actual - stated * (starts[0][0] >= stated)
            parts = [(at + shift, at + shift + size) for at, size in starts]
            if span := checker.span(text, parts, each.findtext("text"), place):
                keys = [*_ID_KEYS, *filter(_ID_KEY.search, infons)]
                annotations.append(
                    Annotation(*span, infons.get("type") or UNNAMED_TYPE, next(filter(None, map(infons.get, keys)), ""))
                )
    return Document(element.findtext("id", "").strip(), place, text, annotations)


def read_bioc(path: str, encoding: str) -> Iterator[Document]:
    checker, number = SpanChecker(path), 0
    for number, element in enumerate(xml_records(path, "document"), 1):
        place = f"{path}, document {number}"
        if not all(each.strip().isdigit() for each in _numbers(element)):
            raise ValueError(f"{place} has an offset or a length that is no number. Mend it.")
        yield _document(element, place, checker)
    if not number:
        raise ValueError(f"{path} has no <document>. The XML that is read is BioC's.")
    checker.report()


def _numbers(document: Element) -> Iterator[str]:
    yield from (each.findtext("offset", "") for tag in ("passage", "sentence") for each in document.iter(tag))
    yield from (each.get(name, "") for each in document.iter("location") for name in ("offset", "length"))
