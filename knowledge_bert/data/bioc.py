"""BioC XML: documents of passages, whose offsets count from the start of the document."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from ..files.markup import xml_records
from ..files.text import MAX_ROW_LENGTH, suffix_of
from ..runtime.reading_words import UNNAMED_TYPE
from .documents import Annotation, Document, SpanChecker

_ID_KEYS = ("identifier", "mesh", "concept_id", "id", "omim", "ncbi gene", "umls", "cui")


def is_bioc(path: str, encoding: str) -> bool:
    return suffix_of(path) in (".xml", ".bioc")


def _document(element: Element, place: str, checker: SpanChecker) -> Document:
    text, annotations = "", []
    for part in (each for each in element.iter() if each.tag in ("passage", "sentence") and each.findtext("text")):
        # Offsets that count bytes, or restart in each passage, show as spans whose words are elsewhere.
        text = text.ljust(min(int(part.findtext("offset", "")), MAX_ROW_LENGTH)) + part.findtext("text", "")
    for each in element.iter("annotation"):
        infons = {infon.get("key", "").lower(): (infon.text or "").strip() for infon in each.iter("infon")}
        starts = [(int(at.attrib["offset"]), int(at.attrib["length"])) for at in each.iter("location")]
        if infons.get("compositerole") == "IndividualMention":
            checker.counts["parts of a composite mention are left out, as the whole is annotated"] += 1
        elif starts and (
            span := checker.span(text, [(at, at + size) for at, size in starts], each.findtext("text"), place)
        ):
            entity_id = next(filter(None, map(infons.get, _ID_KEYS)), "")
            annotations.append(Annotation(*span, infons.get("type") or UNNAMED_TYPE, entity_id))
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
