"""MeSH descriptor XML, as the National Library of Medicine publishes it."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

from ...files.markup import xml_records
from ...options import GraphOptions
from .fragment import ENTITY_SCHEMA, TRIPLE_SCHEMA, Entity, Fragment, to_table


def _texts(record: Element, path: str) -> list[str]:
    return [text for element in record.iterfind(path) if (text := (element.text or "").strip())]


def read_mesh(path: Path, options: GraphOptions) -> Fragment:
    entities, positions, actions = [], {}, []
    for number, record in enumerate(xml_records(path, "DescriptorRecord"), 1):
        ids, names = _texts(record, "DescriptorUI"), _texts(record, "DescriptorName/String")
        if not ids or not names:
            raise ValueError(f"{path}: record {number} has no DescriptorUI or no DescriptorName. Mend or remove it.")
        trees = _texts(record, "TreeNumberList/TreeNumber")
        notes = _texts(record, "ConceptList/Concept[@PreferredConceptYN='Y']/ScopeNote")
        aliases = _texts(record, "ConceptList/Concept/TermList/Term/String")
        entities.append(Entity(ids[0], names[0], aliases, " ".join(notes), sorted({tree[0] for tree in trees})))
        positions.update(dict.fromkeys(trees, ids[0]))
        targets = _texts(record, "PharmacologicalActionList/PharmacologicalAction/DescriptorReferredTo/DescriptorUI")
        actions += [(ids[0], "pharmacological_action", target) for target in targets]
    if not entities:
        raise ValueError(f"{path} has no DescriptorRecord. Give MeSH's descriptor file (desc2025.xml), or RDF/XML.")
    # A tree number's parent is the number without its last part.
    steps = [(child, positions.get(tree.rpartition(".")[0])) for tree, child in positions.items() if "." in tree]
    broader = [(child, "broader", parent) for child, parent in steps if parent]
    year = re.search(r"desc(\d{4})", path.name)
    return Fragment(
        to_table(entities, ENTITY_SCHEMA),
        to_table(broader + actions, TRIPLE_SCHEMA),
        source="Medical Subject Headings (U.S. National Library of Medicine)",
        version=year[1] if year else None,
        license="NLM MeSH terms and conditions",
        skipped={"tree numbers whose parent is not in the file": len(steps) - len(broader)},
    )
