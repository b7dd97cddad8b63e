"""What lies below what in a graph. The dictionary, the vectors and the priors all go by this."""

import re

import numpy as np
from scipy import sparse

from .graph import KnowledgeGraph

_UPWARD = re.compile(
    r"is(an?)?|(is|falls?)?under|belongs?(to|under)|in(category|class|group|branch)|subclass|broadmatch|p279|p31"
    r"|(skos|rdfs?|has)?(broader(transitive|term|concept)?|(direct)?parent(id)?|hypernym|super(class|type|category))"
    r"|(rdfs?|has)?(type|class|category)|narrowerthan|是|是一种|属于|类别"
    r"|(rdfs|isan?|is|an?)?(instance|kind|sort|type|child|hyponym|sub(class|type|category|concept|group|topic))of"
)
_DOWNWARD = re.compile(
    r"(skos|has)?(narrower(transitive|term|concept)?|child|children|hyponym)|has(sub(class|type|category)|instance)"
    r"|(is)?(parent|hypernym|super(class|type|category))of|broaderthan|narrowmatch|inverseisa"
)
# Of a relation that is the graph's only one, or that the user named:
_CONTAINING = re.compile(r"contains?|includes?|comprises?|has(parts?|members?)")
_SYMMETRIC = re.compile(
    r"(skos|rdfs|owl)?(related(match)?|seealso|sameas|similarto|(close|exact)match|synonym(of)?|equivalentclass)"
)


def _matches(pattern: re.Pattern[str], relation: str) -> bool:
    return bool(pattern.fullmatch(re.sub(r"[\W_]", "", relation).lower()))


def hierarchy_of(graph: KnowledgeGraph) -> list[str] | None:
    """The relations that say what lies below what. None if there are several, and nothing tells which."""
    if (named := graph.info.get("hierarchy")) is not None:
        return named
    if known := [each for each in graph.relations if _matches(_UPWARD, each) or _matches(_DOWNWARD, each)]:
        return known
    others = [each for each in graph.relations if not _matches(_SYMMETRIC, each)]
    return others if len(others) < 2 else None


def require_hierarchy(graph: KnowledgeGraph) -> None:
    if hierarchy_of(graph) is None:
        raise ValueError(
            "A label stands for all that lies below its entity, and no relation of this graph is named like is_a. "
            f"Say which leads from an entity to its parent with --hierarchy RELATION, or give --hierarchy none. Its "
            f"relations are: {', '.join(graph.relations[:30])}."
        )


def steps_of(graph: KnowledgeGraph) -> dict[str, list[str]]:
    """The relations that lead `up` to a parent, and those that lead `down` to a child."""
    hierarchy = hierarchy_of(graph) or []
    downward = [each for each in hierarchy if _matches(_DOWNWARD, each) or _matches(_CONTAINING, each)]
    return {"up": [each for each in hierarchy if each not in downward], "down": downward}


def parents_matrix(graph: KnowledgeGraph) -> sparse.csr_matrix:
    """True at [child, parent]."""
    hierarchy = hierarchy_of(graph) or []
    (heads, relations, tails), downward = graph.edges.T, steps_of(graph)["down"]
    is_step, is_down = (np.isin(relations, list(map(graph.relations.index, each))) for each in (hierarchy, downward))
    children, parents = np.where(is_down, np.stack([tails, heads]), np.stack([heads, tails]))[:, is_step]
    steps = sparse.csr_matrix((np.ones(len(children), bool), (children, parents)), (len(graph), len(graph)))
    # An unknown relation that is stated in both directions is no step up.
    return steps if any(_matches(_UPWARD, each) for each in hierarchy) else steps > steps.T.tocsr()


def all_below(
    parents: sparse.csr_matrix, tops: sparse.csr_matrix, stops: np.ndarray | None = None
) -> sparse.csr_matrix:
    """For each column of `tops`, which marks some entities: those and all below them, not entering `stops`."""
    if stops is not None:
        parents = sparse.diags(~stops, dtype=bool, format="csr") @ parents
    reached = frontier = tops
    while frontier.nnz:
        frontier = (parents @ frontier) > reached
        reached = reached + frontier
    return reached.tocsr()


def members_of(parents: sparse.csr_matrix, roots: sparse.csr_matrix) -> sparse.csr_matrix:
    """Each label's roots and all below them. An entity below two labels, one below the other, belongs to the nearer."""
    return all_below(parents, roots, stops=roots.getnnz(axis=1) > 0)


def marking(groups: list[list[int]], entities: int) -> sparse.csr_matrix:
    """A column for each group, true at its entities' positions."""
    columns = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    rows = np.array([position for group in groups for position in group], dtype=np.int64)
    return sparse.csr_matrix((np.ones(len(rows), bool), (rows, columns)), (entities, len(groups)))
