"""What `train` returns."""

import os
import re
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..files.results import RUN_REPORT, write_json, write_text
from ..files.wording import counted
from ..hub.cards import Card, derived_card
from ..hub.publishing import push_folder
from ..inference.coverage import describe_coverage
from ..inference.reporting import Report
from ..knowledge.pack import KnowledgePack
from ..knowledge.uploading import Destination
from ..loading import without_weight_bars
from ..predictor import Data, Predictor
from ..runtime.decoding import Forward
from ..runtime.storage_folders import saving
from ..tasks import Task
from .calibrating import describe_decisions
from .card import ONE_CLASS, SPLIT_NAMES
from .folder import is_of_a_model
from .scoring import SCORED_SPLITS, write_results

_OF_THE_RUN = re.compile(r"adapter/|epochs/|train_results|\w+_predictions")


class _RunReport(dict[str, Any]):
    """A run's `report` is both its record and, when it is called, the `report` of any `Predictor`."""

    def __init__(self, record: dict[str, Any], run: Predictor) -> None:
        super().__init__(record)
        self._run = run

    def __call__(self, data: Data, **options: Any) -> Report:
        return Predictor.report(self._run, data, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class TrainingRun(Predictor):
    """A `Predictor` with its results. Printed, it gives a summary.

    Attributes:
        metrics: Those of the validation data (`eval_…`) and the test data (`test_…`); with folds, their means.
            An edit of the model's knowledge empties them.
        report: A dictionary with the link coverage, the share that is accepted, and all that was truncated, repaired
            or skipped. Called with labelled data, it is `Predictor.report`.
        output_dir: The folder that holds the model, if one was given.
        pack: The pack that the run was given or built.
        samples: The predictions that `show_predictions` asked for, as text.
    """

    def __init__(
        self,
        metrics: dict[str, float],
        report: dict[str, Any],
        output_dir: Path | None,
        pack: KnowledgePack | None,
        samples: str = "",
        trained: tuple[Task, Forward, Card] | None = None,
    ) -> None:
        self._metrics, self._record, self.output_dir, self.pack, self.samples = (
            metrics,
            report,
            output_dir,
            pack,
            samples,
        )
        self._has_model = trained is not None
        if trained:
            super().__init__(*trained[:2])
            self._card, self._fingerprint = trained[2], self.tokenizer.fingerprint

    def __getattr__(self, name: str) -> Any:
        if name in ("_task", "_forward") and not vars(self).get("_has_model", True):
            raise ValueError(
                "Cross-validation makes a model for each fold. Give output_dir and open its fold-0, or train without "
                "num_folds."
            )
        raise AttributeError(name)

    @property
    def _is_edited(self) -> bool:
        return self._has_model and self._fingerprint != self.tokenizer.fingerprint

    @property
    def report(self) -> _RunReport:
        return _RunReport(self._record, self)

    @property
    def metrics(self) -> dict[str, float]:
        return {} if self._is_edited else self._metrics

    def __repr__(self) -> str:
        metric, lines = self.report["main_metric"], []
        for split in SCORED_SPLITS:
            if (value := self.metrics.get(f"{split}_{metric}")) is not None:
                count = self.metrics[f"{split}_samples"]
                line = f"{SPLIT_NAMES[split].capitalize()} {metric}: {value:.3g} on {counted(count, 'examples')}"
                majority = self.metrics.get(f"{split}_majority_{metric}")
                lines.append(line if majority is None else f"{line} (majority baseline: {majority:.3g})")
        if self._is_edited:
            return (
                "The model's knowledge was edited, and nobody has checked it since. save_pretrained(folder) keeps it."
            )
        lines = lines or ["Nobody has checked this model's accuracy: there was no validation or test data."]
        lines += [ONE_CLASS.format(SPLIT_NAMES[split]) for split in self.report.get("one_class", ())]
        if self._has_model and self.report["decisions"]:
            lines.append(describe_decisions(self.report["decisions"]))
        if coverage := [each for each in self.report["coverage"].values() if each]:
            lines.append(f"Link coverage: {describe_coverage(coverage[-1])}")
        if not self._has_model:
            kept = f"whose models are in {self.output_dir}" if self.output_dir else "whose models were not kept"
            lines.append(f"The scores are means over the folds, {kept}.")
        else:
            lines.append(
                f"The model is in {self.output_dir}."
                if self.output_dir
                else "The model is in memory: save_pretrained(folder) keeps it."
            )
        return "\n".join(lines)

    def save_pretrained(self, folder: str | os.PathLike) -> None:
        """Write the checkpoint, with its card and its metrics.

        Args:
            folder: It is made if need be. A model of this package that it holds is replaced, and nothing else is.
        """
        path = Path(folder).resolve()
        is_there = self.output_dir is not None and path == self.output_dir.resolve() and not self._is_edited
        with saving(folder, lambda name: is_of_a_model(name) and not (is_there and _OF_THE_RUN.match(name))) as staged:
            self.write_files(staged, path.name)

    def write_files(self, folder: Path, name: str) -> None:
        with without_weight_bars():
            self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
        card, report = self._card, self._record
        if self._is_edited:
            report = {"change": "its knowledge was edited"}
            card = derived_card(self.task, card.base_model or "a training run", report["change"])
            card = replace(card, base_model=self._card.base_model)
        write_results(self.metrics, folder)
        write_json(folder / RUN_REPORT, {**report, "name": name})
        write_text(folder / "README.md", card.render(name))

    def push_to_hub(
        self,
        repo_id: str,
        *,
        private: bool | None = None,
        token: str | None = None,
        allow_restricted: bool = False,
        revision: str | None = None,
    ) -> str:
        """Upload the checkpoint with its card and its metrics, and return the commit's address.

        Args:
            repo_id: The repository, which is made if it does not exist.
            private: A new repository is private unless this is False. True also refuses one that is public.
            token: A Hub token, in place of the stored one.
            allow_restricted: Push a licensed graph's content to a public repository.
            revision: A branch, which is made if it does not exist.
        """
        with tempfile.TemporaryDirectory() as folder:
            self.save_pretrained(folder)
            return push_folder(
                Path(folder),
                Destination(repo_id, private, token, allow_restricted, revision),
                retry="Call push_to_hub again.",
            )
