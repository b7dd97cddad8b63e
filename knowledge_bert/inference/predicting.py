"""Predict on a user's data, or score it."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from tqdm.auto import tqdm

from ..arguments.checking import checked, refuse_unknown
from ..arguments.flags import INFERENCE_ALIASES, InferenceArguments, pick
from ..arguments.recipes import with_recipe
from ..data.examples import Example
from ..data.mentions import with_mentions
from ..data.sources import Source
from ..data.splits import at_most, read_with_usual_columns
from ..files.records import plain_records
from ..tasks import Task
from ..tasks.base import Forward, Notes, Prediction
from .coverage import conclude, count_links, coverage_for, describe_coverage, link_coverage
from .explaining import explain

logger = logging.getLogger(__name__)

_EXAMPLES_AT_ONCE = 1024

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


def read_data(task: Task, data: Data, arguments: InferenceArguments, needs_labels: bool) -> Iterator[Example]:
    """`task` has been made with the `arguments` as its overrides. A file is read as its examples are asked for."""
    if isinstance(data, str | os.PathLike):
        if not os.path.exists(data):
            raise FileNotFoundError(
                f"{data} does not exist in {os.getcwd()}. Check the path; in Python, give texts in a list."
            )
        source = Source(os.fspath(data), task.settings, needs_labels=needs_labels)
    else:
        source = Source("The data", task.settings, plain_records(data, "The data"), needs_labels)
    examples = read_with_usual_columns(task.read, source, named=pick(arguments, InferenceArguments))
    if needs_labels:
        examples = iter(at_most(arguments.max_eval_samples, list(examples), arguments.first_rows))
    examples = islice(examples, arguments.max_eval_samples)
    if arguments.mentions_file:
        return iter(with_mentions(examples, arguments.mentions_file, task.tokenizer.lexicon, arguments.encoding))
    return examples


def score(task: Task, forward: Forward, unread: Iterable[Example], batch_size: int) -> dict[str, float]:
    examples = list(unread)
    if coverage := link_coverage(task, examples, "given"):
        logger.info("Link coverage: %s.", describe_coverage(coverage))
    report_notes(task.review(examples), "given")
    predictions = tqdm(task.predict(forward, examples, batch_size), total=len(examples), desc="Predicting", delay=1)
    metrics = {**task.metrics(list(predictions), examples), "samples": len(examples)}
    return {f"eval_{name}": value for name, value in metrics.items()}


def predictions_of(
    task: Task, forward: Forward, unread: Iterator[Example], batch_size: int, explains: bool
) -> Iterator[Prediction]:
    """Only a part of the examples is ever held. The first part is small, so that its predictions come soon."""
    in_full = type(task)(task.tokenizer, task.config, **{**task.settings, "top_k": 0})
    coverage, notes, size = coverage_for(task), Counter[str](), batch_size
    while examples := list(islice(unread, size)):
        for example, prediction in zip(examples, task.predict(forward, examples, batch_size), strict=True):
            if explains:
                prediction["explanation"] = explain(in_full, forward, example, prediction, batch_size)
                prediction |= task.evidence(forward, example, prediction)
            notes.update(task.notes_on(prediction), **{"empty texts": not example.text.strip()})
            yield {"id": example.id, "text": example.text, **prediction}
        if coverage:
            count_links(coverage, task, examples)
        size = max(batch_size, _EXAMPLES_AT_ONCE)
    if coverage:
        logger.info("Link coverage: %s.", describe_coverage(conclude(coverage, task, "given")))
    report_notes(notes, "given")
