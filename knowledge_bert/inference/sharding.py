"""Share blocks of examples out among a launcher's processes, and give their predictions to the first, in order."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, NamedTuple

from torch import distributed

from ..runtime.decoding import Example, Prediction
from .journal import Journal, key_of

Answered = tuple[Example, Prediction]

BLOCK = 1024  # the examples that a process holds at once, whatever the number of processes


class Ranks(NamedTuple):
    """This process's number, among `size`. Predictions are plain objects, so they go by Gloo on any device."""

    rank: int = 0
    size: int = 1
    group: Any = None

    def of_first(self, value: Any) -> Any:
        values = [value]
        if self.size > 1:
            distributed.broadcast_object_list(values, 0, self.group)
        return values[0]

    def gathered(self, key: bytes, predictions: Iterable[Prediction]) -> list[tuple[bytes, Iterable[Prediction]]]:
        """Those of all ranks for the first, and none for the others. One that is alone need not wait for all."""
        if self.size == 1:
            return [(key, predictions)]
        found: list[Any] = [] if self.rank else [None] * self.size
        distributed.gather_object((key, list(predictions)), found or None, 0, self.group)
        return found


@contextmanager
def joining(is_sharded: bool) -> Iterator[Ranks]:
    # A launcher sets both. A cluster may set the size alone, for jobs of its own.
    if not is_sharded or "LOCAL_RANK" not in os.environ or int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Ranks()
        return
    group = distributed.new_group(backend="gloo") if distributed.is_initialized() else None
    if group is None:
        distributed.init_process_group("gloo")
    try:
        yield Ranks(distributed.get_rank(), distributed.get_world_size(), group)
    finally:
        distributed.destroy_process_group(group)


def blocks_of(examples: Iterator[Example], first: int) -> Iterator[list[Example]]:
    size = first
    while block := list(islice(examples, size)):
        yield block
        size = max(first, BLOCK)


def answered(
    blocks: Iterator[list[Example]],
    predict: Callable[[list[Example]], Iterable[Prediction]],
    ranks: Ranks,
    job: str | None,
    journal: Journal | None,
) -> Iterator[Answered]:
    """Every rank reads all of the blocks. Only the first has a `journal`, and yields.

    `job` names the model. It is None where there is nothing to compare: no journal and no other rank.
    """

    def key_for(block: list[Example]) -> bytes:
        return b"" if job is None else key_of(job, block)

    for block in blocks:
        kept = journal.read(key_for(block)) if journal else None
        if ranks.of_first(kept is None):
            blocks = chain([block], blocks)
            break
        yield from zip(block, kept or (), strict=False)
    while turn := list(islice(blocks, ranks.size)):
        own = turn[ranks.rank] if ranks.rank < len(turn) else []
        for rank, (key, predictions) in enumerate(ranks.gathered(key_for(own), predict(own) if own else ())):
            block, done = turn[rank] if rank < len(turn) else [], []
            if rank and key != key_for(block):
                raise ValueError(f"Process {rank} has other rows or another model. Give each machine the same files.")
            for example, prediction in zip(block, predictions, strict=True):
                done.append(prediction)
                yield example, prediction
            if journal and len(block) == BLOCK:
                journal.add(key, done)
