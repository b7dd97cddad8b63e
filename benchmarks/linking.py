"""How many of BC5CDR's gold mentions the linker finds with MeSH, beside a plain longest-match dictionary."""

import re
from collections.abc import Callable

import numpy as np
from common import bc5cdr, mesh, report

from knowledge_bert import KnowledgeGraph
from knowledge_bert.knowledge.aliases import DictionaryOptions
from knowledge_bert.knowledge.indexing import build_lexicon, index_graph
from knowledge_bert.runtime.dictionary import find_links

Linker = Callable[[str], dict[tuple[int, int], str]]
WORD = re.compile(r"\w+|[^\w\s]")


def plain_dictionary(graph: KnowledgeGraph) -> Linker:
    entities = graph.entities.to_pylist()
    names = [(each["name"], each["id"]) for each in entities] + [
        (alias, each["id"]) for each in entities for alias in each["aliases"]
    ]
    known = {tuple(WORD.findall(name.lower())): entity for name, entity in reversed(names)}

    def link(text: str) -> dict[tuple[int, int], str]:
        words, found, start = list(WORD.finditer(text)), {}, 0
        keys = tuple(word[0].lower() for word in words)
        while start < len(words):
            end = next((end for end in range(min(start + 12, len(words)), start, -1) if keys[start:end] in known), None)
            if end:
                found[words[start].start(), words[end - 1].end()] = known[keys[start:end]]
            start = end or start + 1
        return found

    return link


def our_linker(graph: KnowledgeGraph) -> Linker:
    lexicon = build_lexicon(graph, index_graph(graph, np.ones(len(graph), bool), DictionaryOptions()))
    return lambda text: {(start, end): lexicon.entity_id(row) for start, end, row in find_links(lexicon, [text])[0]}


def score(link: Linker, ids: set[str]) -> dict[str, float]:
    pairs = [
        (found.get((gold.start, gold.end)), gold.entity_id)
        for document in bc5cdr()
        for found in [link(document.text)]
        for gold in document.annotations
        if gold.entity_id in ids
    ]
    right, spans = sum(found == gold for found, gold in pairs), sum(found is not None for found, _ in pairs)
    return {"gold": len(pairs), "recall": right / len(pairs), "right_id": right / spans}


if __name__ == "__main__":
    graph = mesh()
    ids = set(graph.entities["id"].to_pylist())
    report({"dictionary": score(plain_dictionary(graph), ids), "knowledge_bert": score(our_linker(graph), ids)})
