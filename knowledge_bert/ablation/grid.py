"""The runs of an ablation: each condition beside its controls."""

import hashlib
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, NamedTuple

from ..checking import checked
from ..knowledge.vectors import CONTROLS
from ..options import GridOptions, PackOptions
from ..runtime.fusions import FUSIONS, LayoutOptions, check_choice

Options = dict[str, str]  # the flags that set a condition apart

SIZE = "max_train_samples"
PACK_FLAGS = {field.name for field in fields(PackOptions)} | {"knowledge"}
# Without knowledge these change nothing, so one `none` control serves all of their values.
_KNOWLEDGE_FLAGS = PACK_FLAGS | {field.name for field in fields(LayoutOptions)} | {
    "add_pad_embedding", "knowledge_dropout", "mention_dropout", "freeze_entity_table", "fusion_learning_rate",
    "prior", "prompt", "adapt_encoder", "second_opinion",
}  # fmt: skip
_NOT_IN_A_GRID = ("fusion", "vectors", "seed", "fold", "num_folds", "output_dir")


class Run(NamedTuple):
    """`replicate` is its seed and its fold."""

    options: Options
    shuffled: bool
    replicate: dict[str, int]

    @property
    def name(self) -> str:
        control = ["shuffled"] if self.shuffled else []
        return folder_name([*self.options.values(), *control, *(f"{k}{v}" for k, v in self.replicate.items())], self)


def folder_name(words: Sequence[str], identity: object) -> str:
    readable = re.sub(r"[^\w.+-]+", "_", "-".join(words))[:80]
    return f"{readable}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:6]}"


def _split_at_commas(values: object) -> list[str]:
    listed = values if isinstance(values, list | tuple | range) else [values]
    return list(dict.fromkeys(each for value in listed for each in str(value).split(",")))


def grid_arguments(flags: Mapping[str, Any]) -> GridOptions:
    lists = {
        name: _split_at_commas(flags[name])
        for name in ("fusions", "vectors", "seeds", "train_sizes")
        if flags.get(name) is not None
    }
    return checked(GridOptions, {**flags, **lists})


def _varied(grid: tuple[str, ...] | dict) -> dict[str, list[str]]:
    pairs = grid.items() if isinstance(grid, dict) else (each.partition("=")[::2] for each in grid)
    varied = {name.lstrip("-").replace("-", "_"): _split_at_commas(values) for name, values in pairs}
    for name, values in varied.items():
        if not values or not all(values) or name in _NOT_IN_A_GRID:
            raise ValueError(f"--grid {name} is not FLAG=A,B, or has a flag of its own: --fusions, --vectors, --seeds.")
        if re.match(r"(validation|test|eval)_(file|ids|dataset)|max_eval|dataset|task|group_by", name):
            raise ValueError(f"--grid {name} would change the examples that are compared. Run it as another ablation.")
    return varied


def conditions_of(grid: GridOptions) -> list[Options]:
    varied, conditions = _varied(grid.grid), []
    if grid.train_sizes:
        varied[SIZE] = list(map(str, sorted(grid.train_sizes)))
    sources = [name for name in grid.vectors if name != "shuffled"] or [""]  # that control is run anyway
    for fusion, vectors, *values in itertools.product(grid.fusions, sources, *varied.values()):
        check_choice("fusion", fusion, FUSIONS)
        chosen = {"vectors": vectors} if vectors and FUSIONS[fusion].takes_vectors else {}
        condition = {"fusion": fusion, **chosen, **dict(zip(varied, values, strict=True))}
        if FUSIONS[fusion].uses_knowledge and condition not in conditions:
            conditions.append(condition)
    if not conditions:
        raise ValueError("There is nothing to compare with `none`. Give another fusion with --fusions.")
    return conditions


def arms_of(options: Options, replicates: list[dict[str, int]], with_names: bool) -> dict[str, list[Run]]:
    """The runs of a condition, and of each of its controls."""
    plain = {name: value for name, value in options.items() if name not in _KNOWLEDGE_FLAGS}
    # Noise is a control already, and is compared with the shuffled form of the vectors that it imitates.
    real = {**options, "vectors": source} if (source := options.get("vectors", "").partition(":")[2]) else options
    real = {name: value for name, value in real.items() if name != "vectors" or value not in CONTROLS}
    arms = {"knowledge": (options, False), "none": ({"fusion": "none", **plain}, False), "shuffled": (real, True)}
    if with_names:
        arms["names"] = {"fusion": "none", "prior": "names", **plain}, False
    return {name: [Run(*arm, replicate) for replicate in replicates] for name, arm in arms.items()}
