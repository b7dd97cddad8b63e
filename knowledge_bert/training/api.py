"""`train`."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..checking import takes_options
from ..knowledge.graph import as_graph
from ..loading import without_weight_bars
from ..options import TRAINING_GROUPS
from ..recipes import with_recipe
from .arguments import RunArguments
from .cross_validation import cross_validate
from .result import TrainingRun
from .run import run


def with_graph(flags: Mapping[str, Any]) -> dict[str, Any]:
    return {name: as_graph(value) if name == "knowledge" else value for name, value in flags.items()}


@contextmanager
def working_folder(arguments: RunArguments) -> Iterator[Path]:
    if arguments.output.output_dir:
        yield Path(arguments.training.output_dir)
        return
    if arguments.training.world_size > 1 or arguments.training.push_to_hub:
        raise ValueError("A run that pushes, or has several processes, needs a folder. Give output_dir.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@takes_options(*TRAINING_GROUPS)
def train(recipe: str | os.PathLike | None = None, **flags: Any) -> TrainingRun:
    """Make a model. Without `output_dir`, nothing stays on disk until `save_pretrained` is called on the result.

    Beside the arguments below, it takes those of `transformers.TrainingArguments`.

    Args:
        recipe: A YAML file of flags, or the name of a shipped one. The other arguments override it; None unsets.
    """
    arguments = RunArguments.of(with_recipe(recipe, with_graph(flags)))
    with working_folder(arguments) as folder, without_weight_bars():
        return cross_validate(arguments, folder) if arguments.data.num_folds else run(arguments, folder)
