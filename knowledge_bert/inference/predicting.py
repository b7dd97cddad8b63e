"""Predict on a user's data, or score it."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tqdm.auto import tqdm

from ..arguments.checking import checked, refuse_unknown
from ..arguments.flags import INFERENCE_ALIASES, InferenceArguments, pick
from ..arguments.recipes import with_recipe
from ..data.examples import Example
from ..data.mentions import with_mentions
from ..data.sources import Source
from ..data.splits import read_with_usual_columns
from ..files.records import plain_records
from ..tasks import Task
from ..tasks.base import Forward, Notes, Prediction
from .coverage import describe_coverage, link_coverage
from .explaining import explain

logger = logging.getLogger(__name__)

# A file; or a DataFrame, a Dataset, or a list of dictionaries or of texts.
Data = str | os.PathLike | Iterable[Any]


def report_notes(notes: Notes, name: str) -> dict[str, int]:
    for what, count in (+notes).items():
        logger.warning("In the %s data: %s %s.", name, f"{count:,}", what)
    return dict(+notes)


def inference_arguments(flags: Mapping[str, Any]) -> InferenceArguments:
    given = with_recipe(None, flags, INFERENCE_ALIASES)
    refuse_unknown(given, InferenceArguments)
    return checked(InferenceArguments, given)


def read_data(task: Task, data: Data, arguments: InferenceArguments, needs_labels: bool) -> list[Example]:
    """`task` has been made with the `arguments` as its overrides."""
    if isinstance(data, str | os.PathLike):
        if not os.path.exists(data):
            raise FileNotFoundError(
                f"{data} does not exist in {os.getcwd()}. Check the path; in Python, give texts in a list."
            )
        source = Source(os.fspath(data), task.settings, needs_labels=needs_labels)
    else:
        source = Source("The data", task.settings, plain_records(data, "The data"), needs_labels)
    examples = read_with_usual_columns(task.read, source, named=pick(arguments, InferenceArguments))
    examples = examples[: arguments.max_eval_samples]
    examples = with_mentions(examples, arguments.mentions_file, task.tokenizer.lexicon, arguments.encoding)
    if coverage := link_coverage(task, examples, "given"):
        logger.info("Link coverage: %s.", describe_coverage(coverage))
    report_notes(task.review(examples), "given")
    return examples


def score(task: Task, forward: Forward, examples: list[Example], batch_size: int) -> dict[str, float]:
    predictions = tqdm(task.predict(forward, examples, batch_size), total=len(examples), desc="Predicting", delay=1)
    metrics = {**task.metrics(list(predictions), examples), "samples": len(examples)}
    return {f"eval_{name}": value for name, value in metrics.items()}


def predictions_of(
    task: Task, forward: Forward, examples: list[Example], batch_size: int, explains: bool
) -> Iterator[Prediction]:
    in_full = type(task)(task.tokenizer, task.config, **{**task.settings, "top_k": 0})
    for example, prediction in zip(examples, task.predict(forward, examples, batch_size), strict=True):
        if explains:
            prediction["explanation"] = explain(in_full, forward, example, prediction, batch_size)
            prediction |= task.evidence(forward, example, prediction)
        yield {"id": example.id, "text": example.text, **prediction}
