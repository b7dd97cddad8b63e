"""Change the graph that a checkpoint remembers, with its dictionary and its vectors."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch.nn import functional

from ..runtime.dictionary import find_links
from ..runtime.dictionary_lexicon import Lexicon
from .aliases import AliasIndex, DictionaryOptions
from .graph import KnowledgeGraph
from .hierarchy import all_below, hierarchy_of, marking, parents_matrix
from .indexing import build_lexicon, graph_of, index_graph

logger = logging.getLogger(__name__)


class GraphEdit:
    """The graph `before` and `after` some changes. Entities keep their positions, until `finish` takes some out.

    Attributes:
        changed: The entities that are new, or whose facts changed.
        kept: Once it is finished: for each entity, its position before, counting on through the new ones.
    """

    def __init__(self, lexicon: Lexicon, dictionary: dict[str, Any]) -> None:
        self._lexicon, self._dictionary, self._index = lexicon, DictionaryOptions(**dictionary), AliasIndex.of(lexicon)
        self.before, self.after = graph_of(lexicon), graph_of(lexicon)
        self.changed: set[int] = set()
        self._removed: set[int] = set()

    def _find(self, reference: str) -> int:
        """The position of the entity with this id or, failing that, with this name or alias; or -1."""
        links = find_links(self._lexicon, [reference])[0]
        whole = (row for start, end, row in links if end - start == len(reference))
        return (self._lexicon.row(reference) or next(whole, 0)) - 1

    def _known(self, reference: str) -> int:
        if (position := self._find(reference)) < 0:
            raise ValueError(f"The checkpoint has no entity {reference!r}. `knowledge-bert find` shows those it has.")
        return position

    def remove_fact(self, head: str, relation: str, tail: str) -> None:
        graph, lexicon = self.after, self._lexicon
        number = graph.relations.index(relation) if relation in graph.relations else -1
        edge = [self._find(head), number, self._find(tail)]
        if not (is_fact := (graph.edges == edge).all(axis=1)).any():
            facts = (
                [(name, lexicon.entity_id(row)) for name, row in lexicon.facts(edge[0] + 1, 10)] if edge[0] >= 0 else []
            )
            raise ValueError(
                f"The checkpoint has no fact {head, relation, tail} to remove. Of {head!r} it knows: "
                f"{facts or 'nothing'}."
            )
        graph.edges = graph.edges[~is_fact]
        self.changed.add(edge[0])

    def remove_entity(self, reference: str) -> None:
        """Its facts go with it, as they would from the graph's file."""
        position, graph = self._known(reference), self.after
        self._removed.add(position)
        self.changed.update(graph.edges[graph.edges[:, 2] == position, 0].tolist())
        graph.edges = graph.edges[(graph.edges[:, ::2] != position).all(axis=1)]
        self._unlink(position, self._lexicon.names(position + 1))

    def remove_alias(self, alias: str) -> None:
        """From the entity that it links to."""
        position = self._known(alias)
        (entity,) = self.after.entities.slice(position, 1).to_pylist()
        kept = [each for each in entity["aliases"] if each.casefold() != alias.casefold()]
        is_listed = len(kept) < len(entity["aliases"]) or self._lexicon.version == 1  # which keeps no alias's text
        if alias.casefold() == entity["name"].casefold() or not is_listed:
            raise ValueError(
                f"{alias!r} is no alias of {entity['id']}, whose name is {entity['name']!r}. Its aliases are: "
                f"{entity['aliases'] or 'none'}. Give one of those, or remove the entity with --remove_entities."
            )
        self._set_aliases([position], [kept])
        self._unlink(position, [alias])

    def _unlink(self, position: int, names: list[str]) -> None:
        """Take the spellings of some names from an entity. They go to any other entity that has them."""
        index, graph = self._index, self.after
        alone = KnowledgeGraph.from_records([{"name": name} for name in dict.fromkeys(names)])
        spellings = index_graph(alone, np.ones(len(alone), bool), self._dictionary, index, links_every_alias=True)
        is_lost = np.isin(index.alias_keys, spellings.alias_keys) & (index.alias_rows == position + 1)
        is_shared = np.isin(index.shared_keys, spellings.alias_keys)
        claimants = np.isin(
            np.arange(len(graph)), list({position, *(index.shared_rows[is_shared] - 1)} - self._removed)
        )
        rest = index._replace(
            alias_keys=index.alias_keys[~is_lost],
            alias_rows=index.alias_rows[~is_lost],
            shared_keys=index.shared_keys[~is_shared],
            shared_rows=index.shared_rows[~is_shared],
        )
        again = index_graph(graph, claimants, self._dictionary, beside=index)
        is_due = np.isin(again.alias_keys, index.alias_keys[is_lost])
        self._index = again._replace(alias_keys=again.alias_keys[is_due], alias_rows=again.alias_rows[is_due]).over(
            rest
        )

    def _set_aliases(self, positions: Sequence[int], aliases: list[list[str]]) -> None:
        entities = self.after.entities
        column, order = entities["aliases"], np.arange(len(entities))
        order[positions] = len(entities) + np.arange(len(positions))
        extended = pa.chunked_array([*column.chunks, pa.array(aliases, column.type)])
        self.after.entities = entities.set_column(2, "aliases", extended.take(order))

    def add(self, added: KnowledgeGraph) -> None:
        """The added aliases win over the old ones."""
        graph, described = self.after, added.entities.to_pylist()
        is_bare = np.array([each["id"] == each["name"] for each in described])
        positions = np.array(
            [
                self._find(each["id"]) if bare else self._lexicon.row(each["id"]) - 1
                for each, bare in zip(described, is_bare, strict=True)
            ]
        )
        is_new = (positions < 0) | np.isin(positions, list(self._removed))
        positions[is_new] = len(graph) + np.arange(is_new.sum())
        graph.entities = pa.concat_tables([graph.entities, added.entities.filter(is_new)])
        graph.successors = graph.successors | added.successors
        hierarchy = hierarchy_of(graph)
        graph.relations += [name for name in added.relations if name not in graph.relations]
        if hierarchy and not set(hierarchy) <= set(hierarchy_of(graph) or ()):  # it was the lone relation
            graph.info = {**graph.info, "hierarchy": [*hierarchy, *(hierarchy_of(graph) or ())]}
        for head, relation, tail in added.edges:
            edge = np.array(
                [positions[head], graph.relations.index(added.relations[relation]), positions[tail]], np.int32
            )
            if not (graph.edges == edge).all(axis=1).any():
                graph.edges = np.vstack([graph.edges, edge])
                self.changed.add(int(edge[0]))
        self.changed.update(positions[is_new].tolist())
        if added.info["restricted"]:
            graph.info = {**graph.info, "source": f"{graph.info['source']}, {added.info['source']}", "restricted": True}

        # A triple's bare reference to a known entity is no new name for it.
        is_named = is_new | ~is_bare | [bool(each["aliases"]) for each in described]
        renamed = np.flatnonzero(is_named & ~is_new)
        longer = [
            [each for each in dict.fromkeys([*old["aliases"], new["name"], *new["aliases"]]) if each != old["name"]]
            for old, new in zip(
                graph.entities.take(positions[renamed]).to_pylist(), (described[i] for i in renamed), strict=True
            )
        ]
        self._set_aliases(positions[renamed].tolist(), longer)
        options = DictionaryOptions(**{**vars(self._dictionary), "exclude": ()})
        index = index_graph(added, is_named, options, beside=self._index)
        self._index = index.renumbered(np.append(0, positions + 1)).over(self._index)

    def finish(self) -> Lexicon:
        self._whole, self.changed = self.after, self.changed - self._removed
        self.kept = np.setdiff1d(np.arange(len(self.after)), list(self._removed))
        self.after = self.after.select(self.kept, self.after.edges)
        return build_lexicon(self.after, self._index.renumbered(self.new_rows))

    @property
    def new_rows(self) -> np.ndarray:
        """For each row before, the entity's row after; 0 if it was removed."""
        rows = np.zeros(len(self._whole) + 1, np.int64)
        rows[self.kept + 1] = np.arange(len(self.kept)) + 1
        return rows

    def vectors(self, old: torch.Tensor) -> torch.Tensor:
        """The entity table after. What lies below a changed entity moves with it."""
        graph = self._whole
        before = torch.cat([old, old.new_zeros(len(graph) + 1 - len(old), old.shape[1])]).float()
        moved = sorted(each for each in self.changed if each < len(self.before))
        stops = np.isin(np.arange(len(graph)), list(self.changed))
        below = all_below(parents_matrix(graph), marking([[each] for each in moved], len(graph)), stops).tocoo()
        table = _placed(before, self.before.edges, graph, self.changed, {*self.changed, *below.row.tolist()})
        heirs, tops = below.row[~stops[below.row]] + 1, np.array(moved, np.int64)[below.col[~stops[below.row]]] + 1
        shifted = table.index_add(0, torch.from_numpy(heirs).long(), (table - before)[tops])
        table[heirs] = functional.normalize(shifted[heirs], dim=1) * before[heirs].norm(dim=1, keepdim=True)
        return table[np.append(0, self.kept + 1)].to(old.dtype)


def _placed(
    old: torch.Tensor, known_edges: np.ndarray, graph: KnowledgeGraph, changed: Iterable[int], unsettled: set[int]
) -> torch.Tensor:
    """Each `changed` entity gets the mean vector of those that share its facts, the `unsettled` ones aside.

    One whose facts point to another of them waits for it.
    """
    table = old.clone()
    waiting = {entity: graph.edges[graph.edges[:, 0] == entity] for entity in sorted(changed)}
    while waiting:
        ready = (each for each, facts in waiting.items() if not waiting.keys() & set(facts[:, 2]))
        entity, groups = next(ready, next(iter(waiting))), []
        for _, relation, tail in waiting.pop(entity):
            peers = known_edges[(known_edges[:, 1] == relation) & (known_edges[:, 2] == tail), 0]
            members = table[[row + 1 for row in (tail, *peers) if row == tail or row not in unsettled]]
            if len(members := members[members.any(dim=1)]):
                groups.append(members)
        table[entity + 1] = 0
        if groups:
            direction = functional.normalize(torch.stack([group.mean(0) for group in groups]).sum(0), dim=0)
            table[entity + 1] = direction * torch.cat(groups).norm(dim=1).mean()
        else:
            said = "%s has no fact that points to a known entity, so it has no vector."
            logger.warning(said, graph.entities["id"][entity])
    return table
