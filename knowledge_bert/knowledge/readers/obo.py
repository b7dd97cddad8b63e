"""Ontologies in the OBO flat file format."""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import fastobo

from ...files.text import read_lines
from ...options import GraphOptions
from .fragment import ENTITY_SCHEMA, SYNONYM_SCOPES, TRIPLE_SCHEMA, Entity, Fragment, to_table

_QUOTED = r'("(?:[^"\\]|\\.)*")'
_STANZAS = ("[Term]", "[Typedef]")
# The parts of a line that are used. Published files have flaws in the rest, which a strict parser would refuse.
_USED = [
    (re.compile(pattern), template)
    for pattern, template in (
        (r"(id|alt_id|replaced_by|is_a|namespace|is_obsolete):\s*((?:[^\s!{\\]|\\.)+)", r"\1: \2"),
        (r"relationship:\s*(\S+)\s+((?:[^\s!{\\]|\\.)+)", r"relationship: \1 \2"),
        (rf"def:\s*{_QUOTED}", r"def: \1 []"),
        (rf"synonym:\s*{_QUOTED}\s*({'|'.join(SYNONYM_SCOPES)})", r"synonym: \1 \2 []"),
        (rf"exact_synonym:\s*{_QUOTED}", r"synonym: \1 EXACT []"),
        (rf"(?:\w+_)?synonym:\s*{_QUOTED}", r"synonym: \1 RELATED []"),
        (r"(?:name|def|synonym|relationship):\s*\S.*", r"\g<0>"),
    )
]
_IN_HEADER = re.compile(
    r'(ontology|data-version|default-namespace|property_value:\s*\S*license):?\s+(?:"([^"]*)"|(\S+))'
)


def _used_lines(path: Path, encoding: str, header: dict[str, str]) -> Iterator[tuple[int, str]]:
    """The stanzas of terms and relations, with their lines' numbers. Fills in what the `header` says of the file."""
    stanza = None
    for number, line in enumerate(map(str.strip, read_lines(path, encoding)), 1):
        if line.startswith("["):
            stanza = line[: line.find("]") + 1]
            yield from [(number, stanza)] if stanza in _STANZAS else ()
        elif stanza is None and (found := _IN_HEADER.match(line)):
            header.setdefault("license" if found[1].endswith("license") else found[1], found[2] or found[3])
        elif stanza == "[Term]" or stanza == "[Typedef]" and line.startswith(("id:", "name:")):
            if line.startswith("name:"):  # only a closing list of key="value" is no part of a name
                line = re.sub(r"(?<!\\)([{}])", r"\\\1", re.sub(r'\s\{[\w:]+=".*\}\s*(!.*)?$', "", line))
            used = (found.expand(template) for pattern, template in _USED if (found := pattern.match(line)))
            yield from ((number, each) for each in islice(used, 1))


def _by_tag(frame: Any) -> dict[str, list[Any]]:
    clauses = defaultdict(list)
    for clause in frame:
        clauses[clause.raw_tag()].append(clause)
    return clauses


def read_obo(path: Path, options: GraphOptions) -> Fragment:
    header: dict[str, str] = {}
    lines = list(_used_lines(path, options.encoding, header))
    text = "".join(f"{line}\n" for _, line in lines)
    try:
        document = fastobo.load(io.BytesIO(text.encode()), threads=1)
    except SyntaxError as error:
        number = lines[min(error.lineno or 1, len(lines)) - 1][0]
        raise ValueError(f"{path}, line {number} is not valid OBO ({error.msg}). Mend it.") from None
    scopes = {scope.upper() for scope in options.synonym_scopes}
    other_scopes = f"synonyms that are not {' or '.join(sorted(scopes))} (see --synonym_scopes)"
    relations = {
        str(frame.id): clause.name.strip()
        for frame in document
        if isinstance(frame, fastobo.typedef.TypedefFrame)
        for clause in _by_tag(frame)["name"]
    }
    entities, triples, successors = [], [], dict[str, str]()
    skipped: Counter[str] = Counter()
    for frame in document:
        if not isinstance(frame, fastobo.term.TermFrame):
            continue
        term, clauses = str(frame.id), _by_tag(frame)
        successors |= {str(clause.alt_id): term for clause in clauses["alt_id"]}
        if len(clauses["replaced_by"]) == 1:  # of several, only the user can choose
            successors[term] = str(clauses["replaced_by"][0].term)
        if not options.keep_suppressed and any(clause.obsolete for clause in clauses["is_obsolete"]):
            skipped["obsolete terms"] += 1
            continue
        synonyms = [clause.synonym.desc for clause in clauses["synonym"] if clause.synonym.scope in scopes]
        skipped[other_scopes] += len(clauses["synonym"]) - len(synonyms)
        name = next((clause.name.strip() for clause in clauses["name"]), term)
        definition = next((clause.definition for clause in clauses["def"]), "")
        types = [str(each.namespace) for each in clauses["namespace"]] or list(
            filter(None, [header.get("default-namespace")])
        )
        entities.append(Entity(term, name, synonyms, definition, types))
        triples += [(term, "is_a", str(clause.term)) for clause in clauses["is_a"]]
        stated = [(str(clause.typedef), str(clause.term)) for clause in clauses["relationship"]]
        triples += [(term, relations.get(relation, relation), tail) for relation, tail in stated]
    return Fragment(
        to_table(entities, ENTITY_SCHEMA),
        to_table(triples, TRIPLE_SCHEMA),
        source=header.get("ontology"),
        version=header.get("data-version"),
        license=header.get("license"),
        successors=successors,
        skipped=dict(skipped),
    )
