"""Import an optional dependency, or say how to install it."""

import importlib
from typing import Any


def require_extra(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'{purpose} needs {module.split(".")[0]}. In the project\'s folder, run: pip install ".[{extra}]"'
        ) from error
