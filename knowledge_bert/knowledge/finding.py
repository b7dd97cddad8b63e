"""Look entities up by id or by name."""

import difflib
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .graph import KnowledgeGraph
from .hierarchy import all_below, marking, parents_matrix

_SUGGESTIONS = 5
_CANDIDATES = 300


class Finder:
    """Entities are given as their positions in the graph."""

    def __init__(self, graph: KnowledgeGraph) -> None:
        self.graph, listed = graph, graph.entities["aliases"]
        # Every name, and then every alias.
        self._spellings = pa.chunked_array(
            graph.entities["name"].chunks + pc.list_flatten(listed).chunks, pa.large_string()
        )
        self._folded = pc.utf8_lower(self._spellings)
        self._owners = np.concatenate([np.arange(len(graph)), pc.list_parent_indices(listed).to_numpy()])

    @cached_property
    def parents(self) -> Any:
        return parents_matrix(self.graph)

    def cell(self, column: str, position: int) -> str:
        return self.graph.entities[column][position].as_py()

    def with_ids(self, ids: list[str]) -> np.ndarray:
        """-1 stands for an id that the graph lacks. A retired id stands for its successor."""
        ids = [self.graph.successors.get(each, each) for each in ids]
        return pc.index_in(pa.array(ids, pa.large_string()), self.graph.entities["id"]).fill_null(-1).to_numpy()

    def named(self, name: str, by_case: bool = False) -> list[int]:
        """The entities with this name or, if there are none, with this alias."""
        equal = pc.equal(self._spellings, name) if by_case else pc.equal(self._folded, pc.utf8_lower(name).as_py())
        found = np.flatnonzero(equal.to_numpy())
        return np.unique(
            self._owners[found[found < len(self.graph)] if (found < len(self.graph)).any() else found]
        ).tolist()

    def nearest(self, name: str) -> list[int]:
        """The entities whose names, aliases or ids are spelled most like `name`."""
        name = name.lower()[:60]
        spellings = pa.chunked_array(self._folded.chunks + pc.utf8_lower(self.graph.entities["id"]).chunks)
        owners = np.append(self._owners, np.arange(len(self.graph)))
        trigrams = {name[start : start + 3] for start in range(max(len(name) - 2, 1))}
        shared = sum(pc.match_substring(spellings, each).to_numpy().astype(np.int32) for each in trigrams)
        likely = np.argsort(-shared / (pc.utf8_length(spellings).to_numpy() + len(name)), kind="stable")[:_CANDIDATES]
        likeness = [difflib.SequenceMatcher(None, name, each).ratio() for each in spellings.take(likely).to_pylist()]
        return list(dict.fromkeys(owners[likely[np.argsort(likeness, kind="stable")[::-1]]].tolist()))[:_SUGGESTIONS]

    def resolve(self, references: list[tuple[str, str]]) -> list[int]:
        """The one entity that each id or name stands for. A reference is its place, for messages, and its text."""
        positions = self.with_ids([text for _, text in references]).tolist()
        for index, (place, text) in enumerate(references):
            found = [positions[index]] if positions[index] >= 0 else self.named(text)
            if len(found) > 1:
                raise ValueError(
                    f"{place}: {len(found)} entities are called {text!r}. Give the id of one: {self._listed(found)}."
                )
            if not found:
                raise ValueError(
                    f"{place}: the graph has no entity {text!r}. The nearest are: {self._listed(self.nearest(text))}. "
                    "`knowledge-bert find` shows more."
                )
            positions[index] = found[0]
        return positions

    def _listed(self, positions: list[int]) -> str:
        def described(position: int) -> str:
            above = [f", under {self.cell('name', each)}" for each in self.parents[position].indices[:1]]
            return f"{self.cell('id', position)} ({''.join([self.cell('name', position), *above])})"

        return "; ".join(map(described, positions[: 2 * _SUGGESTIONS]))

    def _containing(self, words: list[str], limit: int) -> list[int]:
        """Those with this id or name come first, then those with all of the words, the shortest spelling first."""
        phrase = " ".join(words)
        holds = np.logical_and.reduce(
            [pc.match_substring(self._folded, word).to_numpy() for word in phrase.lower().split()]
        )
        found = np.flatnonzero(holds)
        shortest = found[np.argsort(pc.utf8_length(self._folded.take(found)).to_numpy(), kind="stable")]
        exact = [*(each for each in self.with_ids([phrase]).tolist() if each >= 0), *self.named(phrase)]
        return list(dict.fromkeys([*exact, *self._owners[shortest].tolist()]))[:limit]

    def search(self, words: list[str], limit: int) -> list[dict[str, Any]]:
        """Entities that match all of the words; or else each word; or else those spelled most like them."""
        if not (words := [word.strip() for word in words if word.strip()]) or limit < 1:
            raise ValueError("Give a word, a name or an id to look for, and a limit of 1 or more.")
        found = self._containing(words, limit)
        found = found or list(dict.fromkeys(each for word in words for each in self._containing([word], limit)))
        found = found or self.nearest(" ".join(words))[:limit]
        sizes = all_below(self.parents, marking([[each] for each in found], len(self.graph))).getnnz(axis=0)
        return [
            {
                **self._brief(position),
                "parents": list(map(self._brief, self.parents[position].indices.tolist())),
                "below": size - 1,
                "definition": self.cell("definition", position),
            }
            for position, size in zip(found, sizes.tolist(), strict=True)
        ]

    def _brief(self, position: int) -> dict[str, str]:
        return {"entity_id": self.cell("id", position), "name": self.cell("name", position)}
