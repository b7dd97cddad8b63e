"""What a classifier's examples say of its head: one label, several or a number, and which is the negative label."""

import logging
import re
from collections.abc import Sequence
from typing import Any

from ..runtime.decoding import Example
from ..runtime.pipeline_classification import MULTIPLE, REGRESSION, SINGLE
from .labels import as_number, is_negative

logger = logging.getLogger(__name__)


def listed(label: Any) -> list[str]:
    return label if isinstance(label, list) else [label]


def evident_kind(examples: Sequence[Example], has_classes: bool) -> str:
    labels = [example.label for example in examples]
    numbers = [number for number in map(as_number, labels) if number is not None]
    with_commas = [each for each in examples if re.fullmatch(r"-?\d+,\d+", str(each.label))]
    if any(isinstance(label, list) for label in labels):
        kind, reason = MULTIPLE, "lists, so a text may have several"
    elif has_classes:
        return SINGLE
    elif with_commas and 2 * (len(with_commas) + len(numbers)) > len(labels):
        raise ValueError(
            f"{with_commas[0].place} has the label {with_commas[0].label!r}. If that comma is a decimal point, add "
            f"--problem_type {REGRESSION}; if the labels are classes, --problem_type {SINGLE}."
        )
    elif 2 * len(numbers) > len(labels) and any(number % 1 for number in numbers):
        kind, reason = REGRESSION, "numbers with fractions, so they are predicted by regression"
    else:
        kind, reason = SINGLE, "classes, one for each text"
    # Classes are the usual case, unless they look like something else.
    is_plain = kind == SINGLE and not any("|" in label for label in labels) and len(set(numbers)) < 10
    said = "The labels are taken for %s. --problem_type says otherwise: %s."
    others = " or ".join(each for each in (SINGLE, MULTIPLE, REGRESSION) if each != kind)
    logger.log(logging.INFO if is_plain else logging.WARNING, said, reason, others)
    return kind


def with_negative(classes: list[str], used: list[str], settings: dict[str, Any]) -> tuple[list[str], dict[str, Any]]:
    """The negative label is a class where a row has it. Among several labels, it stands for an empty list."""
    found = [each for each in (*classes, *used) if is_negative(each, settings)]
    if not found:
        if "negative_label" in settings and used:
            logger.warning("No training row has the negative label %r.", settings["negative_label"])
        return classes, settings
    others = [each for each in classes if not is_negative(each, settings)]
    classes = (
        others if settings["problem_type"] == MULTIPLE else classes if found[0] in classes else [*others, found[0]]
    )
    return classes, settings | {"negative_label": found[0]}
