"""What lies below what in a graph."""

import re

import numpy as np
from scipy import sparse

from .graph import KnowledgeGraph

_UPWARD = re.compile(
    r"isa|is|(skos|rdfs?|has)?(broader(transitive|than)?|parent|hypernym|subclassof|type)|(instance|kind|type|child|subcategory)of|是"
)
_DOWNWARD = re.compile(
    r"(skos|has)?(narrower(transitive)?|child|hyponym)|has(subclass|subcategory|instance)|(parent|superclass)of|inverseisa"
)


def parents_matrix(graph: KnowledgeGraph) -> sparse.csr_matrix:
    """True at [child, parent]. In a graph with no relation named like "is a", every one-way triple points up."""
    names = [re.sub(r"[\W_]", "", name).lower() for name in graph.relations]
    heads, relations, tails = graph.edges.T
    up, down = (
        np.isin(relations, [i for i, name in enumerate(names) if kind.fullmatch(name)]) for kind in (_UPWARD, _DOWNWARD)
    )

    def matrix(children: np.ndarray, parents: np.ndarray) -> sparse.csr_matrix:
        return sparse.csr_matrix((np.ones(len(children), bool), (children, parents)), (len(graph), len(graph)))

    if up.any() or down.any():
        return matrix(heads[up], tails[up]) + matrix(tails[down], heads[down])
    return matrix(heads, tails) > matrix(tails, heads)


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


def marking(groups: list[list[int]], entities: int) -> sparse.csr_matrix:
    """A column for each group, true at its entities' positions."""
    columns = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    rows = np.array([position for group in groups for position in group], dtype=np.int64)
    return sparse.csr_matrix((np.ones(len(rows), bool), (rows, columns)), (entities, len(groups)))
