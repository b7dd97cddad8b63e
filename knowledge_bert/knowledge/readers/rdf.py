"""RDF as N-Triples or Turtle, with RDFS and SKOS labels."""

import re
from collections import Counter, defaultdict
from pathlib import Path
from urllib.parse import unquote

from ...files.text import read_lines, suffix_of
from ..extras import require_extra
from .fragment import ENTITY_SCHEMA, TRIPLE_SCHEMA, Entity, Fragment, ReadOptions, to_table

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_RDFS = "http://www.w3.org/2000/01/rdf-schema#"
_SKOS = "http://www.w3.org/2004/02/skos/core#"
_OWL = "http://www.w3.org/2002/07/owl#"
# In order of preference.
_NAMES = (f"{_SKOS}prefLabel", f"{_RDFS}label")
_ALIASES = (f"{_SKOS}altLabel", f"{_SKOS}hiddenLabel", "http://www.geneontology.org/formats/oboInOwl#hasExactSynonym")
_DEFINITIONS = (
    f"{_SKOS}definition",
    "http://purl.obolibrary.org/obo/IAO_0000115",
    f"{_SKOS}scopeNote",
    f"{_RDFS}comment",
)


def _local_name(iri: str) -> str:
    return unquote(re.split(r"[#/]", iri.rstrip("#/"))[-1]) or iri


def read_rdf(path: Path, options: ReadOptions) -> Fragment:
    rdflib = require_extra("rdflib", "rdf", f"Reading {path}")
    text = "".join(read_lines(path, options.encoding))
    try:
        # A fixed base keeps the file's own location out of relative IRIs.
        graph = rdflib.Graph().parse(data=text, format=suffix_of(path)[1:], publicID="file:///")
    except (SyntaxError, IndexError, AssertionError, rdflib.exceptions.Error) as error:
        raise ValueError(f"{path} is not valid RDF: {' '.join(str(error).split())[:300]}. Mend it.") from None

    languages = [language.lower() for language in options.languages or ["en"]] + [""]
    literals: dict[str, dict[str, list[tuple[int, str]]]] = defaultdict(lambda: defaultdict(list))
    triples = set()
    skipped: Counter[str] = Counter()
    for head, relation, tail in graph:
        relation = str(relation)
        if isinstance(head, rdflib.BNode) or isinstance(tail, rdflib.BNode):
            skipped["statements with blank nodes"] += 1
        elif not isinstance(tail, rdflib.Literal):
            if relation == f"{_SKOS}narrower":
                triples.add((str(tail), "broader", str(head)))
            elif not (relation == f"{_RDF}type" and str(tail).startswith((_RDF, _RDFS, _SKOS, _OWL))):
                triples.add((str(head), _local_name(relation), str(tail)))
        elif relation not in _NAMES + _ALIASES + _DEFINITIONS:
            skipped["literals that are no label or definition"] += 1
        elif ranks := [
            i for i, each in enumerate(languages) if f"{tail.language or ''}-".lower().startswith(f"{each}-")
        ]:
            literals[str(head)][relation].append((ranks[0], str(tail).strip()))
        else:
            skipped["labels in other languages"] += 1
    if skipped["labels in other languages"] and not literals:
        raise ValueError(f"{path} has no labels in {languages[0]!r}. Name its language with --languages, such as 'de'.")

    def values(iri: str, relations: tuple[str, ...]) -> list[str]:
        found = sorted(
            (rank, i, text) for i, relation in enumerate(relations) for rank, text in literals[iri][relation]
        )
        return [text for _, _, text in found if text]

    # RDF statements have no order, so sort them.
    entities = []
    for iri in sorted({*literals, *(head for head, _, _ in triples), *(tail for _, _, tail in triples)}):
        name, *other_names = values(iri, _NAMES) or [_local_name(iri)]
        entities.append(
            Entity(iri, name, other_names + values(iri, _ALIASES), next(iter(values(iri, _DEFINITIONS)), ""))
        )
    return Fragment(to_table(entities, ENTITY_SCHEMA), to_table(sorted(triples), TRIPLE_SCHEMA), skipped=dict(skipped))
