"""A recipe is a YAML file of flags."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from ..files.text import open_file
from ..options import flags_that

RECIPES = Path(__file__).parent
IN_MEMORY = {
    "train_dataset": "train_file",
    "eval_dataset": "validation_file",
    "test_dataset": "test_file",
    "unlabelled_dataset": "unlabelled_file",
}


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.yaml"))


def read_recipe(name: str | os.PathLike) -> dict[str, Any]:
    path = Path(name) if Path(name).is_file() else RECIPES / f"{name}.yaml"
    if not path.is_file():
        raise FileNotFoundError(
            f"{name} is neither a YAML file nor a recipe. The recipes are: {', '.join(recipe_names())}."
        )
    try:
        with open_file(path, "utf-8") as file:
            recipe = yaml.safe_load(file)
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(recipe, dict):
        raise ValueError(f"{path} is no recipe. Write one flag a line, such as `learning_rate: 2e-5`.")

    def beside_recipe(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(beside_recipe, value))
        return str(path.parent / value) if isinstance(value, str) and (path.parent / value).exists() else value

    flags, paths = {str(key).replace("-", "_"): value for key, value in recipe.items()}, flags_that("is_path")
    return {key: beside_recipe(value) if key in paths else value for key, value in flags.items()}


def with_recipe(recipe: str | os.PathLike | None, flags: Mapping[str, Any]) -> dict[str, Any]:
    """`flags` override the recipe's. Data in memory replaces its files; other knowledge, all it says of its graph."""
    stored = {} if recipe is None else read_recipe(recipe)
    for dataset, file in IN_MEMORY.items():
        if flags.get(dataset) is not None:
            stored.pop(file, None)
    if "knowledge" in flags and "knowledge" in stored:
        stored = {
            key: value
            for key, value in stored.items()
            if key not in ("graph_source", "graph_version", "graph_license", "label_entities")
        }
    return {**stored, **flags}
