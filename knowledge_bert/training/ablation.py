"""Run a grid of conditions beside their controls."""

import argparse
import hashlib
import itertools
import logging
import re
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from ..fusion import FUSIONS, LayoutOptions, check_choice
from ..knowledge.pack import KnowledgePack
from ..knowledge.vectors import CONTROLS
from ..provenance import PACK_FILE
from . import output
from .analysis import Condition, analyse
from .arguments import Arguments, PackArguments, as_flags, expand_recipe, parse_arguments
from .cross_validation import is_finished, with_pack
from .packs import make_pack
from .reports import write_reports
from .run import check_inputs, run, task_texts
from .splits import Splits

logger = logging.getLogger(__name__)

_SETTINGS_FILE = "ablation_settings.json"
_PACK_FLAGS = {field.name for field in fields(PackArguments)} | {"knowledge"}
# Without knowledge these change nothing, so one `none` control serves all of their values.
_KNOWLEDGE_FLAGS = _PACK_FLAGS | {field.name for field in fields(LayoutOptions)} | {
    "add_pad_embedding", "knowledge_dropout", "mention_dropout", "freeze_entity_table", "fusion_learning_rate",
}  # fmt: skip


class Run(NamedTuple):
    """`options` are the flags that set a condition apart; `replicate` is its seed and its fold."""

    options: dict[str, str]
    shuffled: bool
    replicate: dict[str, int]

    @property
    def name(self) -> str:
        words = [*self.options.values(), *["shuffled"] * self.shuffled, *(f"{k}{v}" for k, v in self.replicate.items())]
        return _folder_name(words, self)


def _folder_name(words: Sequence[str], identity: Any) -> str:
    readable = re.sub(r"[^\w.+-]+", "_", "-".join(words))[:80]
    return f"{readable}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:6]}"


def _parse_grid(argv: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        prog="knowledge-bert ablate",
        usage="%(prog)s [RECIPE] [--flags]",
        description="Train each condition beside the `none` and `shuffled` controls, and say whether the graph helps.",
        epilog="Every flag of `knowledge-bert train` applies too. With --num_folds, each fold is one run.",
        allow_abbrev=False,
    )
    parser.add_argument("--fusions", "--fusion", nargs="+", default=["residual"], help="The fusions to try.")
    parser.add_argument("--vectors", nargs="+", default=[], help="The vectors to try (the pack's own, or auto).")
    parser.add_argument("--seeds", "--seed", nargs="+", default=[], help="0 1 2 by default, or 0 with folds.")
    parser.add_argument(
        "--grid", action="append", default=[], metavar="FLAG=A,B", help="Another flag to vary. Repeatable."
    )
    parser.add_argument("--keep_models", action="store_true", help="Save each run's model too.")
    grid, rest = parser.parse_known_args(expand_recipe(argv))
    for name in "fusions", "vectors", "seeds":
        setattr(grid, name, list(dict.fromkeys(each for value in getattr(grid, name) for each in value.split(","))))
    for fusion in grid.fusions:
        check_choice("fusion", fusion, FUSIONS)
    if not all(map(str.isdigit, grid.seeds)):
        raise ValueError(f"--seeds takes whole numbers, not {' '.join(grid.seeds)}.")
    for each in grid.grid:
        if "=" not in each or each.partition("=")[0] in (
            "fusion",
            "vectors",
            "seed",
            "fold",
            "num_folds",
            "output_dir",
        ):
            raise ValueError(f"--grid {each} is not FLAG=A,B, or has a flag of its own: --fusions, --vectors, --seeds.")
    grid.grid = {name.lstrip("-"): values.split(",") for name, _, values in (each.partition("=") for each in grid.grid)}
    if changing := [name for name in grid.grid if re.match(r"(validation|test)_|max_eval|dataset|task|group_by", name)]:
        raise ValueError(
            f"--grid {changing[0]} would change the examples that are compared. Run it as another ablation."
        )
    return grid, rest


def _conditions(grid: argparse.Namespace) -> list[dict[str, str]]:
    conditions = []
    # `none` and `shuffled` are run anyway.
    sources = [name for name in grid.vectors if name != "shuffled"] or [""]
    for fusion, vectors, *values in itertools.product(grid.fusions, sources, *grid.grid.values()):
        chosen = {"vectors": vectors} if vectors and FUSIONS[fusion].ids_are == "entities" else {}
        condition = {"fusion": fusion, **chosen, **dict(zip(grid.grid, values, strict=True))}
        if fusion != "none" and condition not in conditions:
            conditions.append(condition)
    if not conditions:
        raise ValueError("There is nothing to compare with `none`. Give another fusion with --fusions.")
    return conditions


def _claim(folder: Path, arguments: Arguments) -> None:
    """The grid may grow between calls. Nothing else may change."""
    settings = output.settings_of(arguments)
    stored = folder / _SETTINGS_FILE
    if stored.exists() and arguments.model.overwrite_output_dir:
        output.remove(path for path in (folder / "runs", folder / "packs") if path.exists())
    elif not stored.exists():
        output.refuse_if_taken(folder, arguments.model.overwrite_output_dir, lambda path: path.suffix == ".partial")
    elif changed := output.differences(output.load_json(stored), settings):
        raise FileExistsError(
            f"{folder} holds results from other settings ({changed}), which must not be mixed. Choose another "
            "--output_dir, or add --overwrite_output_dir to start again."
        )
    folder.mkdir(parents=True, exist_ok=True)
    output.write_json(stored, settings)
    for name in "runs", "packs":
        (folder / name).mkdir(exist_ok=True)


def _pack_for(options: dict[str, str], argv: list[str], splits: Splits, folder: Path) -> Path:
    """Each distinct pack is built once, whichever process comes first."""
    own = {name: value for name, value in options.items() if name in _PACK_FLAGS or name == "model_name_or_path"}
    place = folder / "packs" / _folder_name(["pack", *own.values()], own)
    with FileLock(f"{place}.lock"):
        if not (place / PACK_FILE).exists():
            arguments = parse_arguments([*argv, *as_flags(own)])
            flags = arguments.model
            make_pack(
                flags.knowledge, flags.model_name_or_path or "", arguments.pack, 0, task_texts(splits)
            ).save_pretrained(place)
    return place


def _execute(each: Run, argv: list[str], splits: Splits, folder: Path, keep_model: bool) -> None:
    place = folder / "runs" / each.name
    flags = {
        **each.options,
        **each.replicate,
        "output_dir": place,
        "overwrite_output_dir": False,
        "show_predictions": 0,
    }
    arguments = parse_arguments([*argv, *as_flags(flags)])
    if each.options["fusion"] == "none":
        arguments.model.knowledge = []
    else:
        pack = _pack_for(each.options, argv, splits, folder)
        arguments = parse_arguments([*with_pack(arguments, pack), *["--vectors", "shuffled"] * each.shuffled])
    run(arguments, keep_model)
    output.remove(place.glob("pack"))


def ablate(argv: Sequence[str]) -> dict[str, Any]:
    """Several processes may be given the same command: they share the runs out between them."""
    grid, argv = _parse_grid(argv)
    conditions = _conditions(grid)
    for condition in conditions:
        parse_arguments([*argv, *as_flags(condition)])
    base = parse_arguments(argv)
    if base.training.push_to_hub or base.training.world_size > 1:
        raise ValueError("`ablate` runs on one device and pushes nothing. Start it once for each device instead.")
    splits, _ = check_inputs(parse_arguments([*argv, *as_flags(conditions[0])]))
    if not splits.eval and not splits.test:
        raise ValueError("There is nothing to score on. Give --validation_file, --test_file or --num_folds.")
    folder, data = Path(base.training.output_dir), base.data
    _claim(folder, base)

    folds = [{}] if not data.num_folds else [{"fold": i} for i in range(data.num_folds) if data.fold in (None, i)]
    seeds = grid.seeds or ([0] if len(folds) > 1 else [0, 1, 2])
    replicates = [{"seed": int(seed), **fold} for seed in seeds for fold in folds]

    def runs_of(options: dict[str, str]) -> list[list[Run]]:
        plain = {name: value for name, value in options.items() if name not in _KNOWLEDGE_FLAGS}
        # Noise is a control already, and is compared with the shuffled form of the vectors that it imitates.
        real = {**options, "vectors": source} if (source := options.get("vectors", "").partition(":")[2]) else options
        real = {name: value for name, value in real.items() if name != "vectors" or value not in CONTROLS}
        arms = (options, False), ({"fusion": "none", **plain}, False), (real, True)
        return [[Run(*arm, replicate) for replicate in replicates] for arm in arms]

    planned = {
        each.name: each for options in conditions for by_seed in zip(*runs_of(options), strict=True) for each in by_seed
    }
    for timeout in 0, -1:  # first the runs that no other process has, then wait for the rest
        for number, (name, each) in enumerate(planned.items(), 1):
            try:
                with FileLock(folder / "runs" / f"{name}.lock", timeout=timeout):
                    if not is_finished(folder / "runs" / name):
                        logger.info("Run %s of %s: %s", number, len(planned), name)
                        _execute(each, argv, splits, folder, grid.keep_models)
            except Timeout:
                continue

    compared = [
        Condition(
            options,
            KnowledgePack.from_pretrained(_pack_for(options, argv, splits, folder)),
            *([folder / "runs" / each.name for each in arm] for arm in runs_of(options)),
        )
        for options in conditions
    ]
    by_fold = [
        check_inputs(parse_arguments([*argv, *as_flags(conditions[0] | fold)]))[0] if fold else splits for fold in folds
    ]
    results = analyse(compared, by_fold * len(seeds), replicates, base)
    write_reports(results, folder)
    return results
