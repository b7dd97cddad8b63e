"""Load a run's training, validation and test examples, and cut folds."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from ..arguments.flags import DataArguments, pick
from ..files.records import plain_records
from ..files.text import read_json
from .examples import Example
from .sources import Source

if TYPE_CHECKING:
    from ..arguments.run import RunArguments

Reader = Callable[[Source], Iterable[Example]]

_HUB_SPLITS = {"train": ["train"], "eval": ["validation", "dev", "valid"], "test": ["test"]}


class Splits(NamedTuple):
    """`labelled` is all of the training data, whatever part of it is used: the labels are taken from it."""

    train: list[Example]
    eval: list[Example]
    test: list[Example]
    labelled: list[Example]
    unlabelled: list[Example]
    has_training_data: bool  # without any, `labelled` is the validation or the test data

    @property
    def used(self) -> dict[str, list[Example]]:
        return {name: examples for name in _HUB_SPLITS if (examples := getattr(self, name))}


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


def files_of(data: DataArguments) -> dict[str, Sequence[str]]:
    files = {"train": data.train_file, "eval": [data.validation_file], "test": [data.test_file]}
    return {split: list(filter(None, names)) for split, names in files.items()}


def _sources(arguments: RunArguments) -> dict[str, list[Source]]:
    data = arguments.data
    settings = {**pick(data, DataArguments), "encoding": arguments.pack.encoding}
    sources = {split: [Source(name, settings) for name in names] for split, names in files_of(data).items()}
    for split in sources:
        if (rows := settings.get(f"{split}_dataset")) is not None:
            sources[split] = [Source(f"{split}_dataset", settings, rows)]
    if data.dataset_name and not sources["train"]:
        from datasets import load_dataset  # slow to import

        dataset = load_dataset(data.dataset_name, data.dataset_config_name)
        for split, names in _HUB_SPLITS.items():
            name = next((name for name in names if name in dataset), None)
            # Test splits on the Hub often hide their labels, so they are scored only on request.
            if name and not sources[split] and (split != "test" or arguments.training.do_predict):
                place = f"{data.dataset_name} ({name})"
                sources[split] = [Source(place, settings, plain_records(dataset[name], place))]
    return sources


def _unlabelled(arguments: RunArguments, read: Reader) -> list[Example]:
    settings = {**pick(arguments.data, DataArguments), "encoding": arguments.pack.encoding}
    sources = [Source(name, settings, needs_labels=False) for name in arguments.teacher.unlabelled_file]
    if (rows := arguments.teacher.unlabelled_dataset) is not None:
        sources.append(Source("unlabelled_dataset", settings, rows, needs_labels=False))
    return [each for source in sources for each in read_with_usual_columns(read, source) if each.text.strip()]


def at_most(count: int | None, examples: list[Example], first_rows: bool, seed: int = 0) -> list[Example]:
    """A sample, in the file's order: files are often sorted by label. A larger sample holds each smaller one."""
    order = list(range(len(examples)))
    if not first_rows:
        random.Random(seed).shuffle(order)
    return [examples[index] for index in sorted(order[:count])]


def load_splits(arguments: RunArguments, read: Reader, knows_labels: bool) -> Splits:
    data = arguments.data
    train, validation, test = (read_examples(read, *sources) for sources in _sources(arguments).values())
    needs_rows = not knows_labels and (arguments.training.do_train or not (validation or test))
    if not train and (needs_rows or data.num_folds):
        raise ValueError(
            "There is no training data. Give --train_file or --dataset_name; or say what the labels are, with "
            "--label_entities or --labels_from_graph; or, to score a model as it is, give "
            "--validation_file with --do_train false."
        )
    labelled, has_training_data = train or validation or test, bool(train)
    if data.test_ids:
        ids = set(map(str, read_json(data.test_ids, arguments.pack.encoding) or ()))
        absent = ids - {example.id for example in train}
        if absent or not ids:
            raise ValueError(
                f"{data.test_ids} must be a JSON list or object of ids from the training data. These are not there: "
                f"{sorted(absent)[:3]}. Give the file that belongs to this data."
            )
        train, test = [each for each in train if each.id not in ids], [each for each in train if each.id in ids]
    if data.num_folds is not None:
        if validation:
            raise ValueError("--num_folds cuts its validation sets from the training data. Remove the validation data.")
        train, validation = cut_fold(train, data.num_folds, data.fold or 0, by_article=data.group_by == "article")
    elif data.fold is not None or data.select_epoch:
        raise ValueError("--fold and --select_epoch need --num_folds.")
    seed = arguments.training.seed if arguments.training.data_seed is None else arguments.training.data_seed
    return Splits(
        at_most(data.max_train_samples, train, data.first_rows, seed),
        at_most(data.max_eval_samples, validation, data.first_rows),
        at_most(data.max_eval_samples, test, data.first_rows),
        labelled,
        _unlabelled(arguments, read),
        has_training_data,
    )


def cut_fold(examples: list[Example], folds: int, fold: int, by_article: bool) -> tuple[list[Example], list[Example]]:
    """Folds of like size and like labels. They do not depend on the seed, so that runs can be compared in pairs."""
    groups = defaultdict(list)
    for index, example in enumerate(examples):
        groups[example.group if by_article else str(index)].append(index)
    if not 2 <= folds <= len(groups) or not 0 <= fold < folds:
        raise ValueError(
            f"The data has {len(groups)} groups. Give --num_folds from 2 to that, and --fold from 0 to one less."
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
