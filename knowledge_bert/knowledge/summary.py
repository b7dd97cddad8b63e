"""Say what was understood of a graph, so that a misreading shows at once."""

import logging

import numpy as np
import pyarrow.compute as pc

from ..files.wording import counted
from .graph import KnowledgeGraph
from .hierarchy import hierarchy_of, parents_matrix

logger = logging.getLogger(__name__)

_TOPS, _CHILDREN = 5, 3
_NAME_CHARACTERS = 60
_MOST_FOREIGN_NAMES = 0.1


def warn_of_unstated_language(graph: KnowledgeGraph) -> None:
    if "languages" in graph.info:
        return
    names = graph.entities["name"]
    foreign = names.filter(pc.match_substring_regex(names, r"[À-ÖØ-öø-ɏ\p{Cyrillic}\p{Arabic}\p{Hebrew}]|\p{Greek}{3}"))
    if len(foreign) > _MOST_FOREIGN_NAMES * len(names):
        said = "Names such as %r are linked by the rules of English. Name their language with --languages, such as de."
        logger.warning(said, foreign[0].as_py())


def summary_of(graph: KnowledgeGraph) -> str:
    entities, children = graph.entities, parents_matrix(graph).T.tocsr()
    defined, aliases = (
        pc.sum(pc.not_equal(entities["definition"], "")),
        pc.sum(pc.list_value_length(entities["aliases"])),
    )
    content = f"{counted(defined.as_py() or 0, 'definitions')} and {counted(aliases.as_py() or 0, 'aliases')}"
    lines = [f"{graph!r}, with {content}.", *graph.readings]
    if graph.languages != ("en",):
        lines.append(f"Its names are in: {', '.join(graph.languages)}.")
    if not children.nnz:
        unnamed = (
            ""
            if hierarchy_of(graph) is not None
            else f" Name one of {', '.join(graph.relations[:10])} with --hierarchy."
        )
        return "\n".join(
            [
                *lines,
                f"It has no hierarchy.{unnamed}",
                *(f"  {_named(graph, at)}" for at in range(min(len(graph), _TOPS))),
            ]
        )

    sizes = children.getnnz(axis=1)
    is_reached = children.getnnz(axis=0) == 0
    level = tops = np.flatnonzero(is_reached)
    depth = 0
    while len(level):
        below = np.unique(children[level].indices)
        level, depth = below[~is_reached[below]], depth + 1
        is_reached[level] = True
    relations = ", ".join(hierarchy_of(graph) or ())
    lines.append(f"Its hierarchy ({relations}) is {depth} deep, and has {len(tops):,} at the top:")
    for top in sorted(tops.tolist(), key=lambda each: not sizes[each])[:_TOPS]:
        shown = [_named(graph, each) for each in children[top].indices[:_CHILDREN]]
        shown += [f"{sizes[top] - _CHILDREN:,} more"] * int(sizes[top] > _CHILDREN)
        lines.append(f"  {_named(graph, top)}" + f": {'; '.join(shown)}" * bool(shown))
    return "\n".join(lines)


def _named(graph: KnowledgeGraph, position: int) -> str:
    name, entity_id = (graph.entities[each][position].as_py() for each in ("name", "id"))
    is_telling = name not in entity_id and len(entity_id) < 20
    return f"{entity_id} " * is_telling + name[:_NAME_CHARACTERS]
