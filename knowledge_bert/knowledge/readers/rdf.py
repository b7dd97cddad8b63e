"""Ontologies and thesauri in RDF: OWL, RDFS, SKOS and SKOS-XL."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ...files.wording import counted
from ...options import GraphOptions
from .fragment import ENTITY_SCHEMA, SYNONYM_SCOPES, TRIPLE_SCHEMA, Entity, Fragment, to_table
from .languages import rdf_tag
from .obo_graphs import short_id
from .rdf_syntax import parse_rdf

logger = logging.getLogger(__name__)

_NAMESPACES = {
    "http://www.w3.org/1999/02/22-rdf-syntax-ns#": "rdf",
    "http://www.w3.org/2000/01/rdf-schema#": "rdfs",
    "http://www.w3.org/2001/XMLSchema#": "xsd",
    "http://www.w3.org/2002/07/owl#": "owl",
    "http://www.w3.org/2004/02/skos/core#": "skos",
    "http://www.w3.org/2008/05/skos-xl#": "xl",
    "http://www.geneontology.org/formats/oboInOwl#": "obo",
    "http://purl.obolibrary.org/obo/IAO_": "iao",
    "http://purl.org/dc/elements/1.1/": "dc",
    "http://purl.org/dc/terms/": "dc",
    "http://www.loc.gov/mads/rdf/v1#": "mads",
}
_VOCABULARY = re.compile(f"({'|'.join(map(re.escape, _NAMESPACES))})(.*)")
_IN_VOCABULARY = tuple(f"{prefix}:" for prefix in _NAMESPACES.values())
# In order of preference.
_NAMES = ("skos:prefLabel", "xl:prefLabel", "rdfs:label", "mads:authoritativeLabel")
_ALIASES = ("skos:altLabel", "xl:altLabel", "skos:hiddenLabel", "xl:hiddenLabel", "iao:0000118")
_DEFINITIONS = ("skos:definition", "iao:0000115", "skos:scopeNote", "dc:description", "rdfs:comment")
# The standard vocabularies' other relations keep the books, and state no facts.
_FACTS = {
    "rdfs:subClassOf": "subClassOf", "rdf:type": "type", "skos:broader": "broader", "skos:related": "related",
    "skos:broaderTransitive": "broaderTransitive", "dc:isPartOf": "isPartOf", "dc:hasPart": "hasPart",
    "skos:broadMatch": "broadMatch", "owl:equivalentClass": "equivalentClass",
}  # fmt: skip
_REPLACED_BY = "http://purl.obolibrary.org/obo/IAO_0100001"
_INVERSES = {
    "skos:narrower": "skos:broader",
    "skos:narrowerTransitive": "skos:broaderTransitive",
    "skos:narrowMatch": "skos:broadMatch",
}
_MAPPINGS = "skos:exactMatch", "skos:closeMatch", "skos:relatedMatch", "owl:sameAs"
_NOT_THINGS = re.compile(
    r"(owl|rdf):\w*Property|owl:(Ontology|Axiom|Restriction|All\w+)|rdfs:Datatype|xl:Label"
    r"|skos:(ConceptScheme|\w*Collection)|obo:(Subset|SynonymType|Synonym|Definition|DbXref)"
)
_WORD_BREAK = re.compile(r"_+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


def _local_name(iri: str) -> str:
    return unquote(re.split(r"[#/]", iri.rstrip("#/"))[-1]) or iri


def _short(node: Any) -> Any:
    """An IRI as text, with a prefix if it is of a standard vocabulary. Literals and blank nodes stay rdflib's."""
    if type(node).__name__ != "URIRef":
        return node
    found = _VOCABULARY.fullmatch(iri := str(node))
    is_term = found and (_NAMESPACES[found[1]] != "iao" or found[2].startswith("00001"))  # IAO has classes too
    return f"{_NAMESPACES[found[1]]}:{found[2]}" if found and is_term else iri


def _is_iri(node: Any) -> bool:
    return type(node) is str and not node.startswith(_IN_VOCABULARY)


class _Statements:
    def __init__(self, statements: Iterable[tuple[Any, ...]], languages: Sequence[str]) -> None:
        self.about: dict[Any, dict[str, list[Any]]] = defaultdict(dict)
        for head, relation, tail in statements:
            self.about[_short(head)].setdefault(_short(relation), []).append(_short(tail))
        self.languages = [*(map(rdf_tag, languages) if languages else [self._only_language() or "en"]), ""]

    def _only_language(self) -> str | None:
        """That of all of the things' names, if they state the same."""
        named = (
            each for each in self.about if not any(map(_NOT_THINGS.fullmatch, map(str, self.values(each, "rdf:type"))))
        )
        labels = (label for each in named for label in self.values(each, *_NAMES, "xl:literalForm"))
        tags = {(each.language or "").lower().partition("-")[0] for each in labels if hasattr(each, "language")}
        return tags.pop() if len(tags) == 1 else None

    def values(self, node: Any, *relations: str) -> list[Any]:
        return [each for relation in relations for each in self.about.get(node, {}).get(relation, ())]

    def texts(self, node: Any, *relations: str) -> list[str]:
        """Those in the wanted languages, the most wanted first. A label may be a node that holds the text."""
        found = []
        for place, relation in enumerate(relations):
            for value in self.values(node, relation):
                for text in (
                    [value]
                    if hasattr(value, "language")
                    else self.values(value, "xl:literalForm", "rdf:value", "rdfs:label")
                ):
                    tag = f"{getattr(text, 'language', None) or ''}-".lower()
                    ranks = [rank for rank, each in enumerate(self.languages) if tag.startswith(f"{each}-")]
                    found += [(ranks[0], place, len(tag), " ".join(text.split()))] if ranks and text.strip() else []
        return list(dict.fromkeys(text for *_, text in sorted(found)))

    def any_name(self, iri: str) -> str:
        """A label in another language, or else the words of the address: SaltMarsh is Salt Marsh."""
        labels = sorted(str(each).strip() for each in self.values(iri, *_NAMES) if hasattr(each, "language"))
        return next(filter(None, labels), " ".join(_WORD_BREAK.sub(" ", _local_name(iri)).split()) or iri)

    def is_deprecated(self, node: Any) -> bool:
        marks = {str(each).lower() for each in self.values(node, "owl:deprecated", "rdf:type", "rdfs:subClassOf")}
        return not marks.isdisjoint(("true", "1", "owl:deprecatedclass", "obo:obsoleteclass"))

    def _members(self, cell: Any) -> Iterator[Any]:
        seen = set()
        while cell in self.about and cell not in seen:
            seen.add(cell)
            yield from self.values(cell, "rdf:first")
            cell = next(iter(self.values(cell, "rdf:rest")), None)

    def _implied(self, expression: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
        """What a class expression says of each of its members: its classes, and its existential restrictions."""
        for relation in self.values(expression, "owl:onProperty"):
            least = self.values(expression, "owl:minQualifiedCardinality", "owl:qualifiedCardinality")
            counted = ["owl:onClass"] if any(str(each) != "0" for each in least) else []
            yield from (
                (relation, each) for each in self.values(expression, "owl:someValuesFrom", "owl:hasValue", *counted)
            )
        for first in self.values(expression, "owl:intersectionOf") if depth < 5 else ():
            for member in self._members(first):
                yield from [("rdfs:subClassOf", member)] if _is_iri(member) else self._implied(member, depth + 1)

    def facts(self, node: str) -> Iterator[tuple[str, str, Any]]:
        yield from ((node, *each) for each in self._implied(node))
        for relation, tails in self.about[node].items():
            for tail in tails:
                if relation in ("rdfs:subClassOf", "owl:equivalentClass") and not _is_iri(tail):
                    yield from ((node, *each) for each in self._implied(tail))
                else:
                    yield (tail, _INVERSES[relation], node) if relation in _INVERSES else (node, relation, tail)


def _entity(iri: str, rdf: _Statements, synonyms: list[str]) -> Entity:
    """Its name is empty if it has no label."""
    name, *aliases = rdf.texts(iri, *_NAMES) or [""]
    aliases = [each for each in dict.fromkeys([*aliases, *rdf.texts(iri, *_ALIASES, *synonyms)]) if each != name]
    return Entity(
        iri, name, aliases, next(iter(rdf.texts(iri, *_DEFINITIONS)), ""), rdf.texts(iri, "obo:hasOBONamespace")
    )


def _successors(rdf: _Statements, things: list[str], deprecated: set[str]) -> dict[str, str]:
    short = {
        (str(other), each)
        for each in things
        for other in (short_id(each), *rdf.values(each, "obo:id", "skos:notation"))
    }
    uses = Counter(other for other, _ in short)
    successors = {other: each for other, each in short if uses[other] == 1 and other != each}
    successors |= {short_id(each): each for each in deprecated}
    successors |= {str(old): each for each in things for old in rdf.values(each, "obo:hasAlternativeId", "dc:replaces")}
    replacements = {each: rdf.values(each, _REPLACED_BY, "dc:isReplacedBy") for each in deprecated}
    return successors | {old: str(new[0]) for old, new in replacements.items() if len(new) == 1}


def _with_equivalents(triples: set[tuple[str, str, str]]) -> set[tuple[str, str, str]]:
    """A class lies below the parents of those that it is equivalent to."""
    groups: dict[str, set[str]] = {}
    for head, tail in [(head, tail) for head, relation, tail in triples if relation == "equivalentClass"]:
        joined = groups.get(head, {head}) | groups.get(tail, {tail})
        groups |= dict.fromkeys(joined, joined)
    steps = ((groups.get(head, ()), tail) for head, relation, tail in triples if relation == "subClassOf")
    return triples | {(each, "subClassOf", tail) for group, tail in steps for each in group if tail not in group}


def read_rdf(path: Path, options: GraphOptions) -> Fragment:
    rdf = _Statements(parse_rdf(path, options.encoding), options.languages)
    languages = rdf.languages[:-1]
    scopes = {scope: f"obo:has{scope.title()}Synonym" for scope in SYNONYM_SCOPES}
    synonyms = [scopes.pop(scope) for scope in dict.fromkeys(map(str.upper, options.synonym_scopes))]
    subjects = sorted(filter(_is_iri, rdf.about))  # RDF statements have no order
    others = {
        each for each in subjects if any(_NOT_THINGS.fullmatch(str(kind)) for kind in rdf.values(each, "rdf:type"))
    }
    others |= {relation for said in rdf.about.values() for relation in said}
    others |= {
        label for each in subjects for label in rdf.values(each, *_NAMES, *_ALIASES, *_DEFINITIONS) if _is_iri(label)
    }
    kinds = [rdf.values(each, "rdf:type") for each in subjects]
    # These are kinds of concept, and not of thing, unless they are concepts themselves.
    of_concepts = {kind for listed in kinds if "skos:Concept" in listed for kind in listed}
    others |= {kind for kind in of_concepts if "skos:Concept" not in rdf.values(kind, "rdf:type")}
    deprecated = {
        each for each in subjects if each not in others and not options.keep_suppressed and rdf.is_deprecated(each)
    }
    things = [each for each in subjects if each not in others and each not in deprecated]

    triples = {
        (head, _FACTS.get(relation) or next(iter(rdf.texts(relation, *_NAMES)), _local_name(relation)), tail)
        for each in things
        for head, relation, tail in rdf.facts(each)
        if (relation in _FACTS or _is_iri(relation))
        and all(_is_iri(end) and end not in others and end not in deprecated for end in (head, tail))
        and head != tail
    }
    triples = _with_equivalents(triples)
    ends = {end for head, _, tail in triples for end in (head, tail)}
    entities = [_entity(each, rdf, synonyms) for each in things]
    named = [each for each in entities if each.name]
    skipped = Counter({"deprecated entities (see --keep_suppressed)": len(deprecated)})
    if foreign := sum(not each.name and bool(rdf.values(each.id, *_NAMES)) for each in entities):
        logger.warning("%s: no label in %r for %s (see --languages).", path, languages[0], counted(foreign, "entities"))
    skipped["synonyms of other scopes (see --synonym_scopes)"] = sum(
        len(rdf.values(each, *scopes.values())) for each in things
    )
    skipped["mappings to other vocabularies"] = sum(len(rdf.values(each, *_MAPPINGS)) for each in things)
    if not named and any(rdf.values(each, *_NAMES) for each in things):
        raise ValueError(f"{path} has no labels in {languages[0]!r}. Name its language with --languages, such as 'de'.")
    # What lies outside the file counts if its address is a name, and not a number; or if the file has no labels at all.
    outside = [
        Entity(each, "") for each in sorted(ends - set(things)) if not named or not re.search(r"\d", _local_name(each))
    ]
    is_typed = {each for each in things if rdf.values(each, "rdf:type")}
    unnamed = [
        each._replace(name=rdf.any_name(each.id))
        for each in (*entities, *outside)
        if not each.name and (each.id in ends or each.id in is_typed or each.aliases)
    ]
    headers = [
        each
        for each in rdf.about
        if {"owl:Ontology", "skos:ConceptScheme"} & set(map(str, rdf.values(each, "rdf:type")))
    ]

    def stated(*relations: str) -> str | None:
        return min((str(value) for each in headers for value in rdf.values(each, *relations)), default=None)

    return Fragment(
        to_table(named, ENTITY_SCHEMA),
        unnamed=to_table(unnamed, ENTITY_SCHEMA),
        loose_triples=to_table(sorted(triples), TRIPLE_SCHEMA),
        version=stated("owl:versionInfo") or stated("owl:versionIRI"),
        license=stated("dc:license"),
        successors=_successors(rdf, things, deprecated),
        languages=[] if languages == ["en"] else languages,
        skipped=dict(skipped),
    )
