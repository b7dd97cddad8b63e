"""Load a model once, and ask it as often as you like."""

import logging
import os
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from tqdm.auto import tqdm

from .checking import checked, refuse_unknown, takes_options
from .data.mentions import with_mentions
from .data.sources import Source
from .data.splits import NO_LABEL, at_most, labelled_only, read_with_usual_columns
from .files.records import Sheet, Table, plain_records
from .files.sheets import check_output, write_sheet
from .inference.checkpoints import fingerprint_of, open_checkpoint
from .inference.coverage import Coverage, describe_coverage
from .inference.explaining import explain
from .inference.journal import Journal, journal_for
from .inference.progress import rows_again, with_progress
from .inference.reporting import Report, report_on
from .inference.sharding import BLOCK, Answered, Ranks, answered, blocks_of, joining
from .inference.suggesting import suggested
from .inference.tables import as_frame, with_predictions
from .options import InferenceOptions, pick
from .runtime.batching import batch_size_for
from .runtime.decoding import Example, Forward, Prediction
from .runtime.tokenization import KnowledgeBertTokenizer
from .tasks.base import Task, report_notes
from .tasks.text_classification import TextClassification

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

Name = str | os.PathLike
Data = Name | Iterable[Any]


class _Reading(NamedTuple):
    """A file is read as its `examples` are asked for. `table` is None for one of another kind, such as PubTator's."""

    task: Task
    options: InferenceOptions
    examples: Iterator[Example]
    table: Table | None
    batch_size: int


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

    def stream(
        self, data: Data, explains: bool, given: Mapping[str, Any], sharded: bool = False, is_quiet: bool = False
    ) -> Iterator[Prediction]:
        reading = self._read(data, given)
        with joining(sharded) as ranks:
            # The first block is small, so that its predictions come soon.
            answers = self._answers(reading, reading.batch_size, ranks, explains)
            table = None if reading.options.max_eval_samples else reading.table
            if not is_quiet and not ranks.rank:
                answers = with_progress(answers, "Predicting", partial(rows_again, table))
            for example, prediction in answers:
                yield {"id": example.id, "text": example.text, **prediction}

    def _answers(
        self, reading: _Reading, first_block: int, ranks: Ranks, explains: bool = False, journal: Journal | None = None
    ) -> Iterator[Answered]:
        task, batch_size = reading.task, reading.batch_size
        in_full = task.but(top_k=0) if explains else task
        coverage, notes = Coverage(task.tokenizer.lexicon), Counter[str]()

        def predict(examples: list[Example]) -> Iterator[Prediction]:
            try:
                for example, prediction in zip(
                    examples, task.predict(self._forward, examples, batch_size), strict=True
                ):
                    if explains:
                        prediction["explanation"] = explain(in_full, self._forward, example, prediction, batch_size)
                        prediction |= task.evidence(self._forward, example, prediction)
                    yield prediction
                coverage.add_examples(task, examples)
            finally:
                task.forget()

        job = fingerprint_of(task, self._forward) if journal or ranks.size > 1 else None
        for example, prediction in answered(blocks_of(reading.examples, first_block), predict, ranks, job, journal):
            notes.update(task.notes_on(prediction), **{"empty texts": not example.text.strip()})
            yield example, prediction
        if summary := coverage.concluded(task, "given"):
            logger.info("Link coverage: %s.", describe_coverage(summary))
        report_notes(notes, "given")

    @takes_options(InferenceOptions)
    def predict_table(self, data: Data, *, per_mention: bool = False, **options: Any) -> "pd.DataFrame":
        """Your rows and columns as they are, with the predictions in new columns beside them.

        Args:
            data: As for `predict`.
            per_mention: For a tagger or a linker: repeat a row for each mention in it.
        """
        frame = as_frame(self._sheet(self._read_table(data, options), per_mention, Ranks()), data)
        return frame if hasattr(data, "iterrows") else frame.reset_index(drop=True)

    @takes_options(InferenceOptions)
    def predict_file(
        self,
        data: Data,
        output: Name,
        *,
        per_mention: bool = False,
        overwrite: bool = False,
        sharded: bool = False,
        **options: Any,
    ) -> None:
        """Write what `predict_table` gives. Codes keep their zeros, and no text becomes a formula.

        If it is stopped, the same call goes on from there.

        Args:
            data: As for `predict`.
            output: A file that ends in .csv, .tsv, .xlsx, .parquet or .jsonl.
            per_mention: As for `predict_table`.
            overwrite: Replace that file if it exists.
            sharded: Share the rows out among a launcher's processes, which must all make this call. The first writes.
        """
        reading = self._read_table(data, options)
        with joining(sharded) as ranks:
            if ranks.rank:
                deque(self._answers(reading, BLOCK, ranks), maxlen=0)
                return
            check_output(output, overwrite)
            with journal_for(Path(output)) as journal:
                write_sheet(self._sheet(reading, per_mention, ranks, journal), output)

    def answers(self, data: Data, given: Mapping[str, Any]) -> tuple[Task, Table | None, Iterator[Answered]]:
        reading = self._read_table(data, given)
        return reading.task, reading.table, self._answers(reading, reading.batch_size, Ranks())

    def _read_table(self, data: Data, given: Mapping[str, Any]) -> _Reading:
        if given.get("max_eval_samples"):
            raise ValueError("A table comes back with all of its rows. Remove --max_eval_samples.")
        return self._read(data, {**given, "top_k": 10})

    def _sheet(self, reading: _Reading, per_mention: bool, ranks: Ranks, journal: Journal | None = None) -> Sheet:
        answers = self._answers(reading, BLOCK, ranks, journal=journal)
        answers = with_progress(answers, "Predicting", partial(rows_again, reading.table))
        return with_predictions(reading.task, reading.table, answers, per_mention)

    @takes_options(InferenceOptions)
    def suggest(
        self, data: Data, count: int = 50, *, output: Name | None = None, overwrite: bool = False, **options: Any
    ) -> "pd.DataFrame":
        """The unlabelled rows whose labels would teach a classifier most, as `predict_table` has them, the best first.

        Args:
            data: As for `predict`. Rows that have a label are passed over.
            count: How many rows.
            output: Write them to this file too, as `predict_file` does.
            overwrite: Replace that file if it exists.
        """
        if output is not None:
            check_output(output, overwrite)
        task, _, examples, table, batch_size = self._read(data, options, unlabelled_rows=True)
        try:
            sheet = suggested(_classifier(task, "suggest"), self._forward, list(examples), table, count, batch_size)
        finally:
            task.forget()
        rows = list(sheet.rows)
        if output is not None:
            write_sheet(sheet._replace(rows=iter(rows)), output)
        return as_frame(sheet._replace(rows=iter(rows)), data)

    @takes_options(InferenceOptions)
    def evaluate(self, data: Data, **options: Any) -> dict[str, float]:
        """The task's metrics, named `eval_…` as in training.

        Args:
            data: Labelled data: a file, a DataFrame, a Dataset or a list of dictionaries.
        """
        return self._scored(self._read(data, options, needs_labels=True))[0]

    @takes_options(InferenceOptions)
    def report(self, data: Data, **options: Any) -> Report:
        """How a classifier does on labelled rows, and where it errs.

        Args:
            data: As for `evaluate`. Rows that the model was trained on make it look better than it is.
        """
        reading = self._read(data, {**options, "top_k": 10}, needs_labels=True)
        return report_on(_classifier(reading.task, "report"), *self._scored(reading))

    def _scored(self, reading: _Reading) -> tuple[dict[str, float], list[Example], list[Prediction]]:
        task, options, rows = reading.task, reading.options, list(reading.examples)
        unlabelled = len(rows) - len(labelled := labelled_only(rows, "given"))
        examples = at_most(options.max_eval_samples, labelled, options.first_rows)
        if summary := Coverage(task.tokenizer.lexicon).add_examples(task, examples).concluded(task, "given"):
            logger.info("Link coverage: %s.", describe_coverage(summary))
        report_notes(task.review(examples) + Counter({NO_LABEL: unlabelled}), "given")
        unread = task.predict(self._forward, examples, reading.batch_size)
        predictions = list(tqdm(unread, total=len(examples), desc="Predicting", delay=1))
        metrics = {**task.metrics(predictions, examples), "samples": len(examples)}
        metrics |= {"unlabelled": unlabelled} if unlabelled else {}
        task.forget()
        return {f"eval_{name}": value for name, value in metrics.items()}, examples, predictions

    def _read(
        self, data: Data, given: Mapping[str, Any], needs_labels: bool = False, unlabelled_rows: bool = False
    ) -> _Reading:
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
        opened: list[Table] = []
        examples = read_with_usual_columns(
            task.read, source._replace(unlabelled_rows=unlabelled_rows, opened=opened), named
        )
        if not needs_labels:
            examples = islice(examples, options.max_eval_samples)
        if options.mentions_file:
            examples = iter(with_mentions(examples, options.mentions_file, task.tokenizer.lexicon, options.encoding))
        batch_size = options.batch_size or batch_size_for(self.model)
        return _Reading(task, options, examples, opened[-1] if opened else None, batch_size)


def _classifier(task: Task, method: str) -> TextClassification:
    if not isinstance(task, TextClassification) or not task.decides:
        raise ValueError(f"`{method}` is for a model that gives classes to whole texts. Use `evaluate` or `predict`.")
    return task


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
        device: Such as "cpu" or "cuda:1". By default any accelerator: under a launcher, the process's own.
        dtype: That of the encoder and the head, such as "bfloat16". The prior stays in float32.
        revision: A branch, a tag or a commit on the Hub.
    """
    return Predictor(*open_checkpoint(os.fspath(checkpoint), device, dtype, revision))


@takes_options(InferenceOptions)
def predict(
    checkpoint: Name,
    data: Data,
    *,
    explain: bool = False,
    revision: str | None = None,
    device: str | None = None,
    dtype: str | None = None,
    **options: Any,
) -> list[Prediction]:
    """`load(checkpoint).predict(data)`.

    Args:
        checkpoint: As for `load`.
        data: A file, a DataFrame, a Dataset, or a list of texts or of dictionaries.
        explain: Add how each prediction moves when an entity is withheld.
        revision: As for `load`.
        device: As for `load`.
        dtype: As for `load`.
    """
    return load(checkpoint, revision=revision, device=device, dtype=dtype).predict(data, explain=explain, **options)


@takes_options(InferenceOptions)
def evaluate(
    checkpoint: Name,
    data: Data,
    *,
    revision: str | None = None,
    device: str | None = None,
    dtype: str | None = None,
    **options: Any,
) -> dict[str, float]:
    """`load(checkpoint).evaluate(data)`.

    Args:
        checkpoint: As for `load`.
        data: Labelled data: a file, a DataFrame, a Dataset or a list of dictionaries.
        revision: As for `load`.
        device: As for `load`.
        dtype: As for `load`.
    """
    return load(checkpoint, revision=revision, device=device, dtype=dtype).evaluate(data, **options)
