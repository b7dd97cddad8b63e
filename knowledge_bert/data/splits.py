"""Read examples, and cut them into samples and folds."""

import random
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from ..files.wording import counted
from ..options import DataOptions
from ..runtime.decoding import Example
from .sources import Source

NO_LABEL = "rows without a label"

Reader = Callable[[Source], Iterable[Example]]


class Splits(NamedTuple):
    """`labelled` is all of the training data, whatever part of it is used: the labels are taken from it."""

    train: list[Example]
    eval: list[Example]
    test: list[Example]
    labelled: list[Example]
    unlabelled: list[Example]
    has_training_data: bool  # without any, `labelled` is the validation or the test data
    without_label: Mapping[str, int] = {}  # how many rows of each split were not labelled

    @property
    def used(self) -> dict[str, list[Example]]:
        return {name: examples for name in ("train", "eval", "test") if (examples := getattr(self, name))}


def _begun(read: Reader, source: Source) -> Iterator[Example]:
    """Reads the first example at once, so that a wrong file or column shows here."""
    examples = iter(read(source))
    if (first := next(examples, None)) is None:
        raise ValueError(f"{source.name} has no examples. Give a file with rows below its header.")
    return chain([first], examples)


def read_examples(read: Reader, *sources: Source) -> list[Example]:
    examples: list[Example] = []
    for source in sources:
        examples += _begun(read, source._replace(first_number=len(examples)))
    return examples


def read_with_usual_columns(read: Reader, source: Source, named: Container[str] = ()) -> Iterator[Example]:
    """The columns of training are only a default, unless `named`: other data often has the usual names, or none."""
    try:
        return _begun(read, source)
    except ValueError:
        usual = {key: value for key, value in source.settings.items() if not key.endswith("_column") or key in named}
        if usual.keys() == source.settings.keys():
            raise
        return _begun(read, source._replace(settings=usual))


def labelled_only(examples: list[Example], name: str) -> list[Example]:
    """For data that is to be scored."""
    labelled = [each for each in examples if each.label is not None]
    if examples and not labelled:
        raise ValueError(f"No row of the {name} data has a label, from {examples[0].place} on. Fill some in.")
    return labelled


def files_of(data: DataOptions) -> dict[str, Sequence[str]]:
    files = {"train": data.train_file, "eval": [data.validation_file], "test": [data.test_file]}
    return {split: list(filter(None, names)) for split, names in files.items()}


def at_most(count: int | None, examples: list[Example], first_rows: bool, seed: int = 0) -> list[Example]:
    """A sample, in the file's order: files are often sorted by label. A larger sample holds each smaller one."""
    order = list(range(len(examples)))
    if not first_rows:
        random.Random(seed).shuffle(order)
    return [examples[index] for index in sorted(order[:count])]


def cut_fold(examples: list[Example], folds: int, fold: int, by_article: bool) -> tuple[list[Example], list[Example]]:
    """Folds of like size and like labels. They do not depend on the seed, so that runs can be compared in pairs."""
    groups = defaultdict(list)
    for index, example in enumerate(examples):
        groups[example.group if by_article else str(index)].append(index)
    if not 2 <= folds <= len(groups) or not 0 <= fold < folds:
        raise ValueError(
            f"The data has {counted(len(groups), 'groups')}. Give --num_folds from 2 to that, and --fold from 0 to one "
            "less."
        )
    members = list(groups.values())
    random.Random(0).shuffle(members)
    members.sort(key=lambda group: (-len(group), label if isinstance(label := examples[group[0]].label, str) else ""))
    dealt: list[list[int]] = [[] for _ in range(folds)]
    for group in members:
        min(dealt, key=len).extend(group)
    held = set(dealt[fold])
    return [each for i, each in enumerate(examples) if i not in held], [
        each for i, each in enumerate(examples) if i in held
    ]
