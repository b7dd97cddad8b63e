"""Read transformers' loading report, and say only what a user must know of it."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from transformers import PreTrainedModel


@contextmanager
def without_load_report() -> Iterator[None]:
    """For callers that read the report themselves: its table alarms users whose head is meant to be new."""
    logger = logging.getLogger("transformers.modeling_utils")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled


def unloaded_keys(report: dict[str, Any]) -> list[str]:
    """The weights that a loading report lists as missing, or as of another shape."""
    return [*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]


def refuse_random_weights(model: PreTrainedModel, report: dict[str, Any], name: str | os.PathLike) -> None:
    """A head or a pooler may be new. The rest of the encoder must come from the checkpoint."""
    prefix = "" if model.base_model is model else f"{model.base_model_prefix}."
    if lost := sorted(key for key in unloaded_keys(report) if key.startswith(prefix) and "pooler." not in key):
        raise ValueError(
            f"{name} has no weights that fit {len(lost)} of its encoder's parameters, such as {lost[0]}. Download it "
            "again, or choose another backbone."
        )
