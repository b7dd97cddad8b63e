"""The part of a graph that a tokenizer needs: hashed aliases, and each entity's id, names, definition and facts."""

import os
from bisect import bisect_left
from typing import Any

import numpy as np

from .storage_arrays import map_arrays, write_arrays

LEXICON_FILE = "lexicon.safetensors"

Link = tuple[int, int, int]  # start, end, entity row


def filter_slots(phrases: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The byte and the bit that stand for each phrase hash in a prefix filter of `size` bytes."""
    return ((phrases >> np.uint64(3)) % np.uint64(size)).astype(np.int64), 1 << (phrases.astype(np.uint8) & 7)


class Lexicon:
    """Entities are numbered from 1, as in `knowledge_ids` and the entity table. See docs/formats.md for the arrays."""

    def __init__(self, arrays: dict[str, np.ndarray], description: dict[str, Any], path: str | None = None) -> None:
        self.arrays = arrays
        self.description = description
        self.path = path
        self._file_identity = self._identify_file()
        # Indexing a memoryview is several times faster than indexing an array.
        self._views = {name: array.data for name, array in arrays.items()}

    @classmethod
    def open(cls, path: str | os.PathLike) -> "Lexicon":
        return cls(*map_arrays(path), path=os.path.abspath(path))

    def save(self, path: str | os.PathLike) -> None:
        write_arrays(path, self.arrays, self.description)

    def _identify_file(self) -> tuple[int, int] | None:
        if self.path is None or not os.path.exists(self.path):
            return None
        status = os.stat(self.path)
        return status.st_ino, status.st_mtime_ns

    def __reduce__(self) -> tuple[Any, ...]:
        # A data worker maps the same file, unless it has changed. The description keeps cache fingerprints honest.
        if self._file_identity is not None and self._file_identity == self._identify_file():
            return type(self).open, (self.path,), {"description": self.description}
        return type(self), (self.arrays, self.description)

    def __deepcopy__(self, memo: dict) -> "Lexicon":
        return self

    def __len__(self) -> int:
        return len(self.arrays["id_order"])

    @property
    def fingerprint(self) -> str:
        """A hash of all that the lexicon holds."""
        return self.description["fingerprint"]

    @property
    def version(self) -> int:
        """That of the rules by which the aliases were hashed. Formats 1 and 2 each had their own."""
        return self.description.get("rules_version", self.description["format_version"])

    @property
    def languages(self) -> tuple[str, ...]:
        """The codes of the languages whose rules it links by. Before version 3, those were always English's."""
        return tuple(self.description.get("languages", ["en"]))

    @property
    def is_english(self) -> bool:
        """Whether English is among its languages."""
        return "en" in self.languages

    @property
    def successors(self) -> dict[str, str]:
        """For each id that the graph has retired, the id in its place."""
        return self.description.get("successors", {})

    def _string(self, column: str, row: int) -> str:
        offsets = self._views[f"{column}_offsets"]
        return str(self._views[f"{column}_bytes"][offsets[row - 1] : offsets[row]], "utf-8")

    def entity_id(self, row: int) -> str:
        return self._string("id", row)

    def name(self, row: int) -> str:
        return self._string("name", row)

    def names(self, row: int) -> list[str]:
        """The entity's name and its aliases, whose text format 1 does not keep."""
        first, stop = self._views["entity_alias_offsets"][row - 1 : row + 1] if self.version > 1 else (0, 0)
        return [self.name(row), *(self._string("alias", number + 1) for number in range(first, stop))]

    def definition(self, row: int) -> str:
        return self._string("definition", row)

    def facts(self, row: int, limit: int | None = None) -> list[tuple[str, int]]:
        """An entity's (relation, tail row) pairs, in the order of the graph's files."""
        span = slice(*self._views["fact_offsets"][row - 1 : row + 1])
        relations, tails = self._views["fact_relations"][span][:limit], self._views["fact_tails"][span][:limit]
        return [(self.description["relations"][index], tail) for index, tail in zip(relations, tails, strict=True)]

    def row(self, entity_id: str) -> int:
        """The number of the entity with this id, or of its successor, or 0 if there is none."""
        order, entity_id = self._views["id_order"], self.successors.get(entity_id, entity_id)
        index = bisect_left(order, entity_id, key=self.entity_id)
        return order[index] if index < len(order) and self.entity_id(order[index]) == entity_id else 0

    def may_begin_alias(self, stemmed_phrases: np.ndarray) -> np.ndarray:
        """False where no alias begins with the phrase. A stray True only costs time."""
        byte, bit = filter_slots(stemmed_phrases, len(self.arrays["prefix_filter"]))
        return (self.arrays["prefix_filter"][byte] & bit) != 0

    def look_up(self, phrases: np.ndarray) -> np.ndarray:
        """The entity of each phrase hash, or 0."""
        keys = self.arrays["alias_keys"]
        if not len(keys):
            return np.zeros(phrases.shape, dtype=np.int32)
        # Texts repeat their words, and sorted searches stay in the processor's cache.
        distinct, which = np.unique(phrases, return_inverse=True)
        index = np.minimum(np.searchsorted(keys, distinct), len(keys) - 1)
        return np.where(keys[index] == distinct, self.arrays["alias_rows"][index], 0)[which].reshape(phrases.shape)

    def sharers(self, phrases: np.ndarray) -> list[list[int]]:
        """For each column of phrase hashes, the entities that have that alias, if several do."""
        keys, rows = self.arrays["shared_keys"], self._views["shared_rows"]
        firsts, stops = (np.searchsorted(keys, phrases, side).T.tolist() for side in ("left", "right"))
        return [
            list(dict.fromkeys(row for first, stop in zip(*bounds, strict=True) for row in rows[first:stop]))
            for bounds in zip(firsts, stops, strict=True)
        ]
