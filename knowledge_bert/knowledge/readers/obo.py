"""Ontologies in the OBO flat file format."""

import io
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import fastobo

from ...files.text import read_lines
from .fragment import ENTITY_SCHEMA, TRIPLE_SCHEMA, Entity, Fragment, ReadOptions, to_table


def _by_tag(frame: Any) -> dict[str, list[Any]]:
    clauses = defaultdict(list)
    for clause in frame:
        clauses[clause.raw_tag()].append(clause)
    return clauses


def read_obo(path: Path, options: ReadOptions) -> Fragment:
    text = "".join(f"{line.rstrip()}\n" for line in read_lines(path, options.encoding))
    try:
        document = fastobo.load(io.BytesIO(text.encode()), threads=1)
    except SyntaxError as error:
        raise ValueError(f"{path}, line {error.lineno} is not valid OBO ({error.msg}). Mend it.") from None
    scopes = {scope.upper() for scope in options.synonym_scopes}
    other_scopes = f"synonyms that are not {' or '.join(sorted(scopes))} (see --synonym_scopes)"
    entities, triples = [], []
    skipped: Counter[str] = Counter()
    for frame in document:
        if not isinstance(frame, fastobo.term.TermFrame):
            continue
        term, clauses = str(frame.id), _by_tag(frame)
        if not options.keep_suppressed and any(clause.obsolete for clause in clauses["is_obsolete"]):
            skipped["obsolete terms"] += 1
            continue
        synonyms = [clause.synonym.desc for clause in clauses["synonym"] if clause.synonym.scope in scopes]
        skipped[other_scopes] += len(clauses["synonym"]) - len(synonyms)
        name = next((clause.name.strip() for clause in clauses["name"]), term)
        definition = next((clause.definition for clause in clauses["def"]), "")
        entities.append(Entity(term, name, synonyms, definition, [str(c.namespace) for c in clauses["namespace"]]))
        triples += [(term, "is_a", str(clause.term)) for clause in clauses["is_a"]]
        triples += [(term, str(clause.typedef), str(clause.term)) for clause in clauses["relationship"]]
    header = {tag: [clause.raw_value() for clause in clauses] for tag, clauses in _by_tag(document.header).items()}
    properties = [clause.property_value for clause in _by_tag(document.header)["property_value"]]
    licenses = (str(each.value) for each in properties if str(each.relation).endswith("license"))
    return Fragment(
        to_table(entities, ENTITY_SCHEMA),
        to_table(triples, TRIPLE_SCHEMA),
        source=next(iter(header.get("ontology", [])), None),
        version=next(iter(header.get("data-version", [])), None),
        license=next(licenses, None),
        skipped=dict(skipped),
    )
