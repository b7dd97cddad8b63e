"""Run every fold, and average them."""

import logging
from pathlib import Path
from statistics import fmean

from ..files.results import RUN_REPORT, load_json, write_json
from ..tasks.metrics import lower_is_better
from .arguments import RunArguments
from .folder import RunFolder
from .inputs import check_inputs, shared_pack, with_pack
from .planning import plan_run
from .result import TrainingRun
from .run import run
from .scoring import one_class_splits, results_in, write_results

logger = logging.getLogger(__name__)


def best_epoch(folders: list[Path]) -> int:
    """The epoch with the best mean validation score. The test set has no say."""
    metric = load_json(folders[0] / RUN_REPORT)["main_metric"]
    epochs = sorted(int(path.name) for path in folders[0].glob("epochs/*"))
    if not epochs:
        raise ValueError("--select_epoch needs at least one whole epoch. Remove --max_steps, or train for longer.")
    means = {
        epoch: fmean(results_in(folder / "epochs" / str(epoch))[f"eval_{metric}"] for folder in folders)
        for epoch in epochs
    }
    return (min if lower_is_better(metric) else max)(epochs, key=means.__getitem__)


def cross_validate(arguments: RunArguments, path: Path) -> TrainingRun:
    if arguments.training.push_to_hub:
        raise ValueError("Cross-validation makes a model for each fold. Push one of them with `knowledge-bert push`.")
    with RunFolder(path, arguments).held() as folder:
        return _cross_validate(arguments, folder)


def _cross_validate(arguments: RunArguments, folder: RunFolder) -> TrainingRun:
    training, data, inputs = arguments.training, arguments.data, check_inputs(arguments)
    kept_folder, pack = (
        folder.path if arguments.output.output_dir else None,
        shared_pack(arguments, folder.work / "pack"),
    )
    plan_run(arguments, inputs, pack)  # a wrong label shows here, before any fold is replaced
    folder.begin()
    shared = with_pack(arguments, folder.work / "pack") if (folder.work / "pack").exists() else arguments

    numbers = range(data.num_folds or 0) if data.fold is None else [data.fold]
    folds = {fold: folder.path / f"fold-{fold}" for fold in numbers}
    for fold, place in folds.items():
        # A finished fold may be an earlier run's.
        if not (done := folder.work / place.name).exists():
            logger.info("Fold %s of %s.", fold + 1, data.num_folds)
            run(
                shared.but(fold=fold, output_dir=place, overwrite_output_dir=True), place, saves_model=bool(kept_folder)
            )
            if folder.writes:
                done.touch()
    training.distributed_state.wait_for_everyone()
    if not folder.writes:
        return TrainingRun({}, {"main_metric": "", "coverage": {}}, kept_folder, pack)

    epoch = best_epoch(list(folds.values())) if data.select_epoch and training.do_train else None
    scored = {fold: place / "epochs" / str(epoch) if epoch else place for fold, place in folds.items()}
    results = {fold: results_in(place) for fold, place in scored.items()}
    names = dict.fromkeys(key for each in results.values() for key in each)  # a fold may accept no row
    means = {key: fmean(each[key] for each in results.values() if key in each) for key in names}
    with folder.finishing(frozenset(place.name for place in folds.values())) as staged:
        write_json(staged / "fold_results.json", {"best_epoch": epoch, "folds": results})
        write_results(means, staged)
    report = load_json(next(iter(folds.values())) / RUN_REPORT)
    report["one_class"] = one_class_splits(inputs.task, list(scored.values()))
    return TrainingRun(
        {**means, "best_epoch": epoch} if epoch else means, report, kept_folder, pack if kept_folder else None
    )
