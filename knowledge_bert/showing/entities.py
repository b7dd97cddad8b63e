"""Entities and labels as a person needs them: with a definition, and a path up the graph."""

from typing import Any

from ..knowledge.finding import Finder
from ..knowledge.indexing import graph_of
from ..runtime.dictionary_lexicon import Lexicon

_ENTITIES_SEARCHED = 200


class Entities:
    def __init__(self, lexicon: Lexicon) -> None:
        self.lexicon, self.finder = lexicon, Finder(graph_of(lexicon))

    def path(self, row: int) -> list[int]:
        """One way up, from the entity itself."""
        path, parents = [row], self.finder.parents
        while above := [each for each in (parents[path[-1] - 1].indices + 1).tolist() if each not in path]:
            path.append(above[0])
        return path

    def described(self, row: int) -> dict[str, Any]:
        name, *above = dict.fromkeys(map(self.lexicon.name, self.path(row)))  # an only child often has its parent's
        return {
            "entity_id": self.lexicon.entity_id(row),
            "name": name,
            "definition": self.lexicon.definition(row),
            "path": above,
        }


class Labels:
    """A classifier's `labels`, without its negative one. `model` is None for an export."""

    def __init__(self, task: Any, model: Any, entities: Entities | None) -> None:
        self.labels = [label for number, label in enumerate(task.labels) if number != task.negative]
        self._names, self._entities = task.names, entities
        # For each label, the row of the first entity that it stands for; and for each described entity, its label.
        self._rows = {label: task.tokenizer.lexicon.row(label) for label in task.names}
        self._owners: dict[int, str] = {}
        if entities and model is not None and model.prior is not None:
            pairs = zip(model.prior.key_labels.tolist(), model.prior.key_entities.tolist(), strict=True)
            for number, row in (pair for pair in pairs if pair[1] and pair[0] != task.negative):
                self._rows.setdefault(task.labels[number], row)
                self._owners.setdefault(row, task.labels[number])
        self._owners |= {row: label for label, row in self._rows.items()}

    def name(self, label: str) -> str:
        return self._names.get(label, label)

    def described(self, label: str) -> dict[str, Any]:
        if not self._entities or label not in self._rows:
            return {"label": label, "name": label, "definition": "", "path": []}
        entity = self._entities.described(self._rows[label])
        stands_for = [] if entity["name"] == self.name(label) else [entity["name"]]
        return {**entity, "label": label, "name": self.name(label), "path": stands_for + entity["path"]}

    def search(self, query: str, limit: int) -> list[str]:
        """By the labels' own names, and by those of the entities below them."""
        words = query.casefold().split()
        named = [each for each in self.labels if all(word in f"{each} {self.name(each)}".casefold() for word in words)]
        named.sort(key=lambda label: (label.casefold() != query.casefold().strip(), len(self.name(label))))
        if self._entities and words and len(named) < limit:
            for each in self._entities.finder.search(words, _ENTITIES_SEARCHED):
                path = self._entities.path(self._entities.lexicon.row(each["entity_id"]))
                named += [self._owners[row] for row in path if row in self._owners][:1]
        return list(dict.fromkeys(named))[:limit]
