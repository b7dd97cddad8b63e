"""Load a model once, and ask it as often as you like."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import torch
from tqdm.auto import tqdm

from .checking import checked, refuse_unknown, takes_options
from .data.mentions import with_mentions
from .data.sources import Source
from .data.splits import at_most, read_with_usual_columns
from .files.records import plain_records
from .inference.checkpoints import open_checkpoint
from .inference.coverage import Coverage, describe_coverage
from .inference.explaining import explain
from .options import InferenceOptions, pick
from .runtime.decoding import Example, Forward, Prediction
from .runtime.tokenization import KnowledgeBertTokenizer
from .tasks.base import Task, report_notes

logger = logging.getLogger(__name__)

_EXAMPLES_AT_ONCE = 1024

Name = str | os.PathLike
Data = Name | Iterable[Any]


class Predictor:
    """A trained model with its tokenizer. `load` makes one."""

    def __init__(self, task: Task, forward: Forward) -> None:
        self._task, self._forward = task, forward

    @property
    def model(self) -> Any:
        """The PyTorch model; None for an export."""
        return self._forward.model

    @property
    def tokenizer(self) -> KnowledgeBertTokenizer:
        """The model's tokenizer."""
        return self._task.tokenizer

    @property
    def task(self) -> Task:
        if self._task.fingerprint != self.tokenizer.fingerprint:  # an edit may have changed the labels
            self._task = self._task.but()
        return self._task

    def __repr__(self) -> str:
        return f"Predictor({self.task.name}, {self.model.device if self.model else 'ONNX'})"

    @takes_options(InferenceOptions)
    def predict(self, data: Data, *, explain: bool = False, **options: Any) -> list[Prediction]:
        """One prediction for each row, in order.

        Args:
            data: A file, a DataFrame, a Dataset, or a list of texts or of dictionaries.
            explain: Add how each prediction moves when an entity is withheld.
        """
        return list(self.stream(data, explain, options))

    def stream(self, data: Data, explains: bool, given: Mapping[str, Any]) -> Iterator[Prediction]:
        task, options, unread = self._read(data, given, needs_labels=False)
        in_full = task.but(top_k=0) if explains else task
        # Only a part of the rows is ever held. The first is small, so that its predictions come soon.
        coverage, notes, size = Coverage(task.tokenizer.lexicon), Counter[str](), options.batch_size
        while examples := list(islice(unread, size)):
            try:
                for example, prediction in zip(
                    examples, task.predict(self._forward, examples, options.batch_size), strict=True
                ):
                    if explains:
                        prediction["explanation"] = explain(
                            in_full, self._forward, example, prediction, options.batch_size
                        )
                        prediction |= task.evidence(self._forward, example, prediction)
                    notes.update(task.notes_on(prediction), **{"empty texts": not example.text.strip()})
                    yield {"id": example.id, "text": example.text, **prediction}
                coverage.add_examples(task, examples)
            finally:
                task.forget()
            size = max(options.batch_size, _EXAMPLES_AT_ONCE)
        if summary := coverage.concluded(task, "given"):
            logger.info("Link coverage: %s.", describe_coverage(summary))
        report_notes(notes, "given")

    @takes_options(InferenceOptions)
    def evaluate(self, data: Data, **options: Any) -> dict[str, float]:
        """The task's metrics, named `eval_…` as in training.

        Args:
            data: Labelled data: a file, a DataFrame, a Dataset or a list of dictionaries.
        """
        task, reading, unread = self._read(data, options, needs_labels=True)
        examples = list(unread)
        if summary := Coverage(task.tokenizer.lexicon).add_examples(task, examples).concluded(task, "given"):
            logger.info("Link coverage: %s.", describe_coverage(summary))
        report_notes(task.review(examples), "given")
        predictions = task.predict(self._forward, examples, reading.batch_size)
        metrics = task.metrics(list(tqdm(predictions, total=len(examples), desc="Predicting", delay=1)), examples)
        task.forget()
        return {f"eval_{name}": value for name, value in {**metrics, "samples": len(examples)}.items()}

    def _read(
        self, data: Data, given: Mapping[str, Any], needs_labels: bool
    ) -> tuple[Task, InferenceOptions, Iterator[Example]]:
        """A file is read as its examples are asked for."""
        if misplaced := sorted(given.keys() & {"device", "dtype"}):
            raise ValueError(f"{misplaced[0]} is an argument of `load`. Give it there, and call the result's method.")
        refuse_unknown(given, InferenceOptions)
        options = checked(InferenceOptions, given)
        named = pick(options, InferenceOptions)
        task = self.task.but(**named) if given else self.task
        if not isinstance(data, str | os.PathLike):
            source = Source("The data", task.settings, plain_records(data, "The data"), needs_labels)
        elif os.path.exists(data):
            source = Source(os.fspath(data), task.settings, needs_labels=needs_labels)
        else:
            raise FileNotFoundError(
                f"{data!s:.200} does not exist in {os.getcwd()}. Check the path; in Python, give texts in a list."
            )
        examples = read_with_usual_columns(task.read, source, named)
        if needs_labels:
            examples = iter(at_most(options.max_eval_samples, list(examples), options.first_rows))
        examples = islice(examples, options.max_eval_samples)
        if options.mentions_file:
            examples = iter(with_mentions(examples, options.mentions_file, task.tokenizer.lexicon, options.encoding))
        return task, options, examples


def load(
    checkpoint: Name,
    *,
    device: str | torch.device | None = None,
    dtype: str | torch.dtype | None = None,
    revision: str | None = None,
) -> Predictor:
    """Open a trained model. It runs the installed code, and none that the checkpoint holds.

    Args:
        checkpoint: A folder or a Hub id, from `train` or `knowledge-bert export`.
        device: Such as "cpu" or "cuda:1". By default an accelerator, if there is one.
        dtype: That of the encoder and the head, such as "bfloat16". The prior stays in float32.
        revision: A branch, a tag or a commit on the Hub.
    """
    return Predictor(*open_checkpoint(os.fspath(checkpoint), device, dtype, revision))


@takes_options(InferenceOptions)
def predict(
    checkpoint: Name, data: Data, *, explain: bool = False, revision: str | None = None, **options: Any
) -> list[Prediction]:
    """`load(checkpoint).predict(data)`.

    Args:
        checkpoint: As for `load`.
        data: A file, a DataFrame, a Dataset, or a list of texts or of dictionaries.
        explain: Add how each prediction moves when an entity is withheld.
        revision: As for `load`.
    """
    return load(checkpoint, revision=revision).predict(data, explain=explain, **options)


@takes_options(InferenceOptions)
def evaluate(checkpoint: Name, data: Data, *, revision: str | None = None, **options: Any) -> dict[str, float]:
    """`load(checkpoint).evaluate(data)`.

    Args:
        checkpoint: As for `load`.
        data: Labelled data: a file, a DataFrame, a Dataset or a list of dictionaries.
        revision: As for `load`.
    """
    return load(checkpoint, revision=revision).evaluate(data, **options)
