"""Run an ablation's grid. Several processes may be given the same call: they share the runs out between them."""

import logging
import os
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..checking import takes_options
from ..files.results import load_json, refuse_if_taken, write_json
from ..knowledge.building import make_pack
from ..knowledge.pack import KnowledgePack
from ..loading import without_weight_bars
from ..options import TRAINING_GROUPS, GridOptions
from ..recipes import with_recipe
from ..runtime.fusions import FUSIONS, LayoutOptions
from ..runtime.storage_folders import saving
from ..runtime.storage_ownership import refuse_to_replace
from ..runtime.storage_pack import PACK_FILE
from ..training.api import with_graph, working_folder
from ..training.arguments import RunArguments
from ..training.checks import ABLATION_SETTINGS
from ..training.folder import clear, is_finished
from ..training.inputs import check_inputs, with_pack
from ..training.planning import plan_run
from ..training.run import run
from ..training.settings import differences, settings_of
from .analysis import Condition, analyse
from .grid import PACK_FLAGS, Options, Run, arms_of, conditions_of, folder_name, grid_arguments
from .reports import REPORTS, Ablation, write_reports

logger = logging.getLogger(__name__)

_ONLY_FOR_A_PRIOR = "unlabelled_file", "unlabelled_dataset", "second_opinion", "prompt"


def _claim(folder: Path, arguments: RunArguments) -> None:
    """The grid may grow between calls. Nothing else may change."""
    settings, stored, overwrite = (
        settings_of(arguments),
        folder / ABLATION_SETTINGS,
        arguments.output.overwrite_output_dir,
    )
    if not stored.exists():
        refuse_if_taken(folder, overwrite)
        refuse_to_replace(folder, ["runs", "packs", *REPORTS])
    elif overwrite:
        refuse_to_replace(folder, [ABLATION_SETTINGS, *REPORTS])
        for place in filter(Path.is_dir, [*folder.glob("runs/*"), *folder.glob("packs/*")]):
            clear(place)
    elif changed := differences(load_json(stored), settings):
        raise FileExistsError(
            f"{folder} holds results from other settings ({changed}), which must not be mixed. Choose another "
            "--output_dir, or add --overwrite_output_dir to start again."
        )
    with saving(folder) as staged:
        write_json(staged / ABLATION_SETTINGS, settings)
    for name in "runs", "packs":
        (folder / name).mkdir(exist_ok=True)


def _pack_for(options: Options, base: RunArguments, folder: Path) -> Path:
    """Each distinct pack is built once, whichever process comes first."""
    own = {name: value for name, value in options.items() if name in PACK_FLAGS or name == "model_name_or_path"}
    place = folder / "packs" / folder_name(["pack", *own.values()], own)
    with FileLock(f"{place}.lock"):
        if not (place / PACK_FILE).exists():
            arguments = base.but(**own)
            make_pack(arguments.model.knowledge, arguments.backbone, arguments.pack, 0).save_pretrained(place)
    return place


def _has_names_control(options: Options, base: RunArguments, folder: Path) -> bool:
    """It is run where the graph is the prior, and the labels' names could be one."""
    arguments, pack = base.but(**options), KnowledgePack.from_pretrained(_pack_for(options, base, folder))
    inputs = check_inputs(arguments)
    grounding = plan_run(arguments, inputs, pack).grounding if "names" in inputs.task.priors else None
    return grounding is not None and grounding.kind == "graph"


def _execute(each: Run, base: RunArguments, folder: Path, saves_model: bool) -> None:
    place = folder / "runs" / each.name
    arguments = base.but(
        **each.options, **each.replicate, output_dir=place, overwrite_output_dir=False, show_predictions=0
    )
    if not saves_model:  # the scores do not depend on what is accepted
        arguments = arguments.but(calibrate=False)
    needs_pack = FUSIONS[each.options["fusion"]].uses_knowledge or "prior" in each.options
    if not needs_pack:
        arguments = arguments.but(prior="none", **dict.fromkeys(_ONLY_FOR_A_PRIOR))
    if not needs_pack or each.shuffled or arguments.prior.prior == "names":  # a control learns nothing of the graph
        arguments = arguments.but(adapt_encoder=None)
    pack = _pack_for(each.options, base, folder) if needs_pack or base.prior.declares_labels else None
    run(with_pack(arguments, pack, vectors="shuffled" if each.shuffled else None), place, saves_model, keeps_pack=False)


def _execute_all(runs: Iterable[Run], base: RunArguments, folder: Path, saves_models: bool) -> None:
    planned = {each.name: each for each in runs}
    for timeout in 0, -1:  # first the runs that no other process has, then wait for the rest
        for number, (name, each) in enumerate(planned.items(), 1):
            try:
                with FileLock(folder / "runs" / f"{name}.lock", timeout=timeout):
                    if not is_finished(folder / "runs" / name):
                        logger.info("Run %s of %s: %s", number, len(planned), name)
                        _execute(each, base, folder, saves_models)
            except Timeout:
                continue


def _run_ablation(grid: GridOptions, base: RunArguments, folder: Path) -> Ablation:
    """`folder` is the `output_dir`, or else a temporary one."""
    conditions, data = conditions_of(grid), base.data
    first, *_ = [base.but(**condition) for condition in conditions]
    if base.training.push_to_hub or base.training.world_size > 1:
        raise ValueError("`ablate` runs on one device and pushes nothing. Start it once for each device instead.")
    task, splits, *_ = check_inputs(first.but(max_train_samples=None) if grid.train_sizes else first)
    if task.names_entities:
        raise ValueError(
            f"{task.name} has no control without the graph. Compare `train` with `train --prior names`, and with the "
            "dictionary: `knowledge-bert link`."
        )
    if max(grid.train_sizes, default=0) > len(splits.train):
        raise ValueError(f"There are {len(splits.train):,} training examples. Give --train_sizes up to that.")
    if not splits.eval and not splits.test:
        raise ValueError("There is nothing to score on. Give --validation_file, --test_file or --num_folds.")
    _claim(folder, base)

    folds = [{"fold": i} for i in range(data.num_folds) if data.fold in (None, i)] if data.num_folds else [{}]
    seeds = grid.seeds or ((0,) if len(folds) > 1 else (0, 1, 2))
    replicates = [{"seed": seed, **fold} for seed in seeds for fold in folds]
    arms = [arms_of(options, replicates, _has_names_control(options, base, folder)) for options in conditions]
    in_order = (each for arm in arms for by_seed in zip(*arm.values(), strict=True) for each in by_seed)
    _execute_all(in_order, base, folder, grid.keep_models)

    compared = [
        Condition(
            options,
            KnowledgePack.from_pretrained(_pack_for(options, base, folder)),
            {name: [folder / "runs" / each.name for each in runs] for name, runs in arm.items()},
        )
        for options, arm in zip(conditions, arms, strict=True)
    ]
    by_fold = [check_inputs(first.but(**fold)).splits if fold else splits for fold in folds]
    ablation = Ablation(
        analyse(compared, by_fold * len(seeds), replicates, base, len(set(grid.train_sizes))),
        folder if base.output.output_dir else None,
    )
    with saving(folder) as staged:
        write_reports(ablation, staged)
    return ablation


@takes_options(GridOptions, *TRAINING_GROUPS)
def ablate(recipe: str | os.PathLike | None = None, **flags: Any) -> Ablation:
    """Train beside the controls, and say whether the graph helps. With `output_dir`, the same call resumes.

    Args:
        recipe: As for `train`, whose other arguments apply too.
    """
    given, own = with_recipe(recipe, with_graph(flags)), [field.name for field in fields(GridOptions)]
    for one in "fusion", "seed":  # a flag overrides the recipe's list too
        if flags.get(one) is not None and flags.get(f"{one}s") is None:
            given.pop(f"{one}s", None)
    grid = grid_arguments(
        {
            "fusions": given.pop("fusion", None) or LayoutOptions.fusion,
            "seeds": given.pop("seed", None),
            **{name: each for name, each in given.items() if each is not None},
        }
    )
    base = RunArguments.of({name: value for name, value in given.items() if name not in own})
    with working_folder(base) as folder, without_weight_bars():
        return _run_ablation(grid, base, folder)
