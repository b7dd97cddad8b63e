"""The ancestors of labels that are entities."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .dictionary_lexicon import Lexicon


class LabelTree:
    """`steps` has the relations that lead `up` to a parent, and those that lead `down` to a child."""

    def __init__(self, lexicon: Lexicon, labels: Sequence[str], steps: Mapping[str, Sequence[str]]) -> None:
        self._lexicon, arrays, relations = lexicon, lexicon.arrays, lexicon.description["relations"]
        up, down = (
            np.flatnonzero(np.isin(arrays["fact_relations"], [relations.index(each) for each in steps[way]]))
            for way in ("up", "down")
        )
        heads, tails = np.searchsorted(arrays["fact_offsets"], np.append(up, down), "right"), arrays["fact_tails"]
        children, parents = np.append(heads[: len(up)], tails[down]), np.append(tails[up], heads[len(up) :])
        order = np.argsort(children, kind="stable")
        self._children, self._parents = children[order], parents[order]

        self._rows = list(map(lexicon.row, labels))
        self._ancestors = list(map(self._above, self._rows))
        below = defaultdict(list)
        for label, row in enumerate(self._rows):
            for each in row, *self._ancestors[label]:
                below[each].append(label)
        self._below = {row: np.array(each) for row, each in below.items()}

    def _parents_of(self, row: int) -> list[int]:
        return list(dict.fromkeys(self._parents[slice(*np.searchsorted(self._children, [row, row + 1]))].tolist()))

    def _above(self, row: int) -> list[int]:
        """The farthest first."""
        found = [row]
        for each in found:
            found += [parent for parent in self._parents_of(each) if parent not in found]
        return found[:0:-1]

    def levels(self, label: int) -> list[set[Any]]:
        """The rows of the label's ancestors at each depth from the top, and then its own."""
        left, own = set(self._ancestors[label]), self._rows[label]
        levels: list[set[Any]] = []
        while left:
            levels.append({row for row in left if left.isdisjoint(self._parents_of(row))} or left)
            left = left - levels[-1]
        return [*levels, {own}]

    def path(self, label: int, scores: np.ndarray) -> list[dict[str, Any]]:
        """The label's ancestors, each with the summed score of the labels below it."""
        return [
            {
                "id": self._lexicon.entity_id(row),
                "name": self._lexicon.name(row),
                "score": min(float(scores[self._below[row]].sum()), 1.0),
            }
            for row in self._ancestors[label]
        ]
