"""Run every fold, and average them."""

import logging
from pathlib import Path
from statistics import fmean
from typing import Any

from . import output
from .arguments import Arguments, as_flags, parse_arguments
from .run import begin, run, shared_pack

logger = logging.getLogger(__name__)


def is_finished(folder: Path) -> bool:
    return (folder / "run_report.json").exists() and not (folder / output.UNFINISHED).exists()


def results_in(folder: Path) -> dict[str, float]:
    paths = [folder / f"{split}_results.json" for split in ("eval", "test")]
    return {key: value for path in paths if path.exists() for key, value in output.load_json(path).items()}


def best_epoch(folders: list[Path]) -> int:
    """The epoch with the best mean validation score. The test set has no say."""
    metric = output.load_json(folders[0] / "run_report.json")["main_metric"]
    epochs = sorted(int(path.name) for path in folders[0].glob("epochs/*"))
    if not epochs:
        raise ValueError("--select_epoch needs at least one whole epoch. Remove --max_steps, or train for longer.")
    means = {
        epoch: fmean(results_in(folder / "epochs" / str(epoch))[f"eval_{metric}"] for folder in folders)
        for epoch in epochs
    }
    return (min if metric == "mse" else max)(epochs, key=means.__getitem__)


def with_pack(arguments: Arguments, pack: Path) -> list[str]:
    """The run's flags with a finished pack in place of all that built it."""
    building = {f"--{name}" for name in vars(arguments.pack)} - {"--encoding"}
    argv, skipping = [], False
    for each in arguments.argv:
        if each.startswith("--"):
            skipping = f"--{each[2:].partition('=')[0].replace('-', '_')}" in building
        if not skipping:
            argv.append(each)
    return [*argv, "--knowledge", str(pack)]


def cross_validate(arguments: Arguments) -> dict[str, Any]:
    training, data, folder = arguments.training, arguments.data, Path(arguments.training.output_dir)
    if training.push_to_hub:
        raise ValueError("Cross-validation makes a model for each fold. Push one of them with `knowledge-bert push`.")
    splits, _ = begin(arguments)
    shared_pack(arguments, splits, folder / "pack")
    argv = with_pack(arguments, folder / "pack") if (folder / "pack").exists() else arguments.argv

    folds = {
        fold: folder / f"fold-{fold}" for fold in (range(data.num_folds or 0) if data.fold is None else [data.fold])
    }
    for fold, place in folds.items():
        if not is_finished(place):
            logger.info("Fold %s of %s.", fold + 1, data.num_folds)
            run(parse_arguments([*argv, *as_flags({"fold": fold, "output_dir": place, "overwrite_output_dir": False})]))
    if not training.should_save:
        return {}

    if arguments.model.overwrite_output_dir:
        output.clear_results(folder)
    epoch = best_epoch(list(folds.values())) if data.select_epoch and training.do_train else None
    scored = {fold: place / "epochs" / str(epoch) if epoch else place for fold, place in folds.items()}
    results = {fold: results_in(place) for fold, place in scored.items()}
    means = {key: fmean(each[key] for each in results.values()) for key in next(iter(results.values()))}
    output.write_json(folder / "fold_results.json", {"best_epoch": epoch, "folds": results})
    for split in "eval", "test":
        if part := {key: value for key, value in means.items() if key.startswith(split)}:
            output.write_json(folder / f"{split}_results.json", part)
    (folder / output.UNFINISHED).unlink()
    return {**means, "best_epoch": epoch} if epoch else means
