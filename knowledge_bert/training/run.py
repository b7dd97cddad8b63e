"""One training run, from its arguments to a model with its results and its card."""

from collections import Counter
from pathlib import Path
from typing import Any

from transformers import set_seed

from ..data.splits import NO_LABEL, Splits
from ..files.results import RUN_REPORT, write_json
from ..hub.publishing import push_folder
from ..inference.coverage import Coverage
from ..inference.explaining import show_predictions
from ..priors.base import Prior
from ..priors.grounding import Grounding
from ..priors.linker import LinkerPrior
from ..runtime.batching import for_varying_lengths
from ..runtime.decoding import Features, TorchForward
from ..tasks.base import Notes, Task, report_notes
from ..tasks.entity_linking import EntityLinking
from ..tasks.text_classification import TextClassification
from .arguments import RunArguments
from .blending import Blender, blender_for
from .calibrating import Calibrator
from .calibrating_links import LinkCalibrator
from .card import card_of
from .checks import check_head
from .fine_tuning import fine_tune, plain_model, should_fine_tune
from .folder import RunFolder
from .inputs import check_inputs, shared_pack, with_mention_files, with_task_defaults
from .models import make_model
from .planning import labels_of_head, plan_run
from .prior_fitting import check_encoders, compares_texts, fit_prior
from .pushing import claim_repository, destination_of
from .result import TrainingRun
from .scoring import SCORED_SPLITS, one_class_splits, score_splits


@for_varying_lengths()
def run(arguments: RunArguments, path: Path, saves_model: bool = True, keeps_pack: bool = True) -> TrainingRun:
    """Train and score. `path` is the `output_dir`, or else a temporary folder. The same call resumes a broken run."""
    kept_folder = path if arguments.output.output_dir else None
    with RunFolder(path, arguments).held() as folder:
        # Read, and build the pack.
        inputs, destination = check_inputs(arguments), destination_of(arguments, path)
        arguments = with_task_defaults(arguments, inputs)
        pack = shared_pack(arguments, folder.work / "pack" if kept_folder and keeps_pack else None)

        # Make the model.
        head, pack, grounding = plan_run(arguments, inputs, pack)
        check_head(arguments, inputs.task, head, labels_of_head(inputs))
        check_encoders(arguments, inputs.task, inputs.start, grounding, inputs.splits)
        set_seed(arguments.training.seed)
        model, task = make_model(
            arguments, inputs.task, inputs.start, pack, head, compares_texts(inputs.task, grounding)
        )
        splits = with_mention_files(inputs.splits, arguments, task)
        if splits.has_training_data and arguments.schedule.do_train:
            task.check_labels(splits.labelled)
        if destination and folder.writes:
            claim_repository(destination, model.graph_info())

        # Fit the prior, and fine-tune if that is wanted.
        prior = fit_prior(model, task, grounding, splits, arguments)
        fine_tunes = should_fine_tune(arguments, splits, prior)
        calibrator = _calibrator(task, prior, fine_tunes, splits, arguments)
        features, notes = _training_features(task, splits, prior, fine_tunes)
        blender = blender_for(model, task, prior, bool(features), arguments.fit_settings)
        report = _report(task, splits, notes) | {
            "prior": _describe_prior(grounding, prior, blender),
            "world_size": arguments.training.world_size,
            "settings": folder.settings,
        }
        folder.begin()
        if isinstance(calibrator, Calibrator) and features:
            calibrator.rehearse(model, blender, len(features), folder)
        trainer = fine_tune(model, task, features, blender, arguments, splits, folder)

        # Calibrate, score and save.
        with trainer.accelerator.autocast():
            report["decisions"] = calibrator.finish(model, blender, bool(features)) if calibrator else None
        metrics = score_splits(trainer, splits, folder.results)
        report["one_class"] = one_class_splits(inputs.task, [folder.results]) if folder.writes else []
        card, forward = card_of(arguments, trainer, report, metrics), TorchForward(plain_model(trainer, folder))
        shown = (splits.eval or splits.test or splits.train)[: arguments.output.show_predictions]
        result = TrainingRun(
            metrics, report, kept_folder, pack, show_predictions(task, forward, shown), (task, forward, card)
        )
        task.forget()
        if folder.writes:
            with folder.finishing() as staged:
                write_json(staged / RUN_REPORT, report)
                if saves_model and kept_folder:
                    result.write_files(staged, path.resolve().name)
            if destination:
                push_folder(path, destination)
    return result


def _calibrator(
    task: Task, prior: Prior | None, fine_tunes: bool, splits: Splits, arguments: RunArguments
) -> Calibrator | LinkCalibrator | None:
    """None where the model makes no decisions, or stays as it was."""
    splits = splits if arguments.schedule.do_train else splits._replace(train=[])
    if isinstance(task, EntityLinking) and isinstance(prior, LinkerPrior):
        return LinkCalibrator(task, prior, splits.train, fine_tunes, arguments)
    if not isinstance(task, TextClassification) or not task.decides or not (prior or fine_tunes):
        return None
    return Calibrator(task, prior, splits, arguments)


def _training_features(
    task: Task, splits: Splits, prior: Prior | None, fine_tunes: bool
) -> tuple[list[Features], Notes]:
    """The inputs to fine-tune on, if any, and what is amiss in the rows that were learnt from."""
    if not fine_tunes:
        return [], task.review(splits.train) if prior and splits.train else Counter()
    features, notes = task.features(splits.train)
    if not features:
        raise ValueError(f"No training example is usable: {dict(+notes)}. Check the labels against their texts.")
    return features, notes


def _describe_prior(grounding: Grounding | None, prior: Prior | None, blender: Blender | None) -> dict[str, Any] | None:
    if grounding is None or prior is None or blender is None:
        return None
    return {"kind": grounding.kind, "facts": prior.facts, "blend": blender.blend._asdict()}


def _report(task: Task, splits: Splits, training_notes: Notes) -> dict[str, Any]:
    used = splits.used.items()
    notes = {"train": training_notes} | {name: task.review(each) for name, each in used if name in SCORED_SPLITS}
    for name, count in splits.without_label.items():
        notes.setdefault(name, Counter())[NO_LABEL] = count
    return {
        "task": task.name,
        "main_metric": task.main_metric,
        "examples": {name: len(each) for name, each in used},
        "coverage": {
            name: Coverage(task.tokenizer.lexicon).add_examples(task, each).concluded(task, name) for name, each in used
        },
        "notes": {name: report_notes(each, name) for name, each in notes.items()},
    }
