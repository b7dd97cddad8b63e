"""Load the training, validation and test examples that a run's arguments name."""

from ..data.sources import Source
from ..data.splits import (
    Reader,
    Splits,
    at_most,
    cut_fold,
    files_of,
    labelled_only,
    read_examples,
    read_with_usual_columns,
)
from ..files.records import plain_records
from ..files.text import read_json
from ..options import DataOptions, pick
from ..runtime.decoding import Example
from .arguments import RunArguments

_HUB_SPLITS = {"train": ["train"], "eval": ["validation", "dev", "valid"], "test": ["test"]}


def _sources(arguments: RunArguments) -> dict[str, list[Source]]:
    data = arguments.data
    settings = {**pick(data, DataOptions), "encoding": arguments.pack.encoding}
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
    settings = {**pick(arguments.data, DataOptions), "encoding": arguments.pack.encoding}
    sources = [Source(name, settings, needs_labels=False) for name in arguments.prior.unlabelled_file]
    if (rows := arguments.prior.unlabelled_dataset) is not None:
        sources.append(Source("unlabelled_dataset", settings, rows, needs_labels=False))
    return [each for source in sources for each in read_with_usual_columns(read, source) if each.text.strip()]


def load_splits(arguments: RunArguments, read: Reader, knows_labels: bool) -> Splits:
    data = arguments.data
    sources = _sources(arguments)
    # Where the graph has the labels, a sheet may be all that there is: it need not have a column of labels yet.
    sources["train"] = [each._replace(unlabelled_rows=knows_labels) for each in sources["train"]]
    rows = {split: read_examples(read, *each) for split, each in sources.items()}
    train = [each for each in rows["train"] if each.label is not None]
    validation, test = labelled_only(rows["eval"], "validation"), labelled_only(rows["test"], "test")
    without_label = {split: sum(each.label is None for each in examples) for split, examples in rows.items()}
    needs_rows = not knows_labels and (arguments.training.do_train or not (validation or test))
    if not train and (needs_rows or data.num_folds):
        raise ValueError(
            f"There is no {'labelled ' * bool(rows['train'])}training data. Give --train_file or --dataset_name; or "
            "say what the labels are, with --label_entities or --labels_from_graph; or, to score a model as it is, "
            "give --validation_file with --do_train false."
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
        [each for each in rows["train"] if each.label is None and each.text.strip()] + _unlabelled(arguments, read),
        has_training_data,
        {split: count for split, count in without_label.items() if count},
    )
