"""One training run, from its arguments to a model with its results and its card."""

import logging
from collections import Counter
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

from transformers import set_seed

from ..arguments.flags import flags_that
from ..arguments.run import RunArguments
from ..data.mentions import with_mentions
from ..data.splits import Splits
from ..files.results import RUN_REPORT, write_json
from ..files.text import printable
from ..hub.publishing import push_folder
from ..inference.checkpoints import TorchForward
from ..inference.coverage import link_coverage
from ..inference.explaining import show_predictions
from ..inference.predicting import report_notes
from ..knowledge.uploading import Destination
from ..modeling_base import KnowledgeBertPreTrainedModel
from ..tasks import Task
from ..tasks.base import Features, Notes
from ..teaching.teacher import Lesson, Teacher
from .blending import Blender, settings_with, stored_lesson, weighted_buffers, without_fine_tuning
from .card import card_of
from .checks import check_going_on, check_head
from .folder import RunFolder
from .inputs import Inputs, check_inputs, shared_pack
from .models import make_model, with_adapters
from .planning import labels_of_head, plan_run
from .preemption import stopping_at_sigterm
from .result import Trained, TrainingRun
from .resuming import SaveByTheClock, resume_point
from .scoring import SCORED_SPLITS, ScoreEachEpoch, one_class_splits, score_splits
from .settings import Settings, settings_of
from .task_trainer import TaskTrainer

logger = logging.getLogger(__name__)

_ASKING_FOR_FINE_TUNING = "num_train_epochs", "max_steps", "lora_rank", "select_epoch", "class_balance", "freeze_layers"


def run(arguments: RunArguments, path: Path, saves_model: bool = True, keeps_pack: bool = True) -> TrainingRun:
    """Train and score. `path` is the `output_dir`, or else a temporary folder. The same call resumes a broken run."""
    settings = settings_of(arguments)
    folder = RunFolder(path, arguments, settings)
    with folder.held():
        return _run(arguments, folder, settings, saves_model, keeps_pack)


def _run(
    arguments: RunArguments, folder: RunFolder, settings: Settings, saves_model: bool, keeps_pack: bool
) -> TrainingRun:
    inputs, destination = check_inputs(arguments), _destination(arguments, folder.path)
    arguments = _with_task_defaults(arguments, inputs)
    training, output = arguments.training, arguments.output
    kept_folder = folder.path if output.output_dir else None
    pack = shared_pack(arguments, folder.work / "pack" if kept_folder and keeps_pack else None)
    if pack and pack.lexicon.path and Path(pack.lexicon.path).is_relative_to(folder.path.absolute()):
        _ = pack.graph  # its files may be gone by the time that it is asked for
    head, pack, teacher = plan_run(arguments, inputs, pack)
    check_head(arguments, inputs.task, head, labels_of_head(inputs))
    set_seed(training.seed)
    tokenizer, model = make_model(arguments, inputs.task, inputs.start, pack, head)
    if destination and folder.writes:
        _check_early(destination, model.graph_info())
    task = inputs.task(tokenizer, model.config)
    splits = _with_mention_files(inputs.splits, arguments, task)
    if splits.has_training_data and arguments.learns:
        task.check_labels(splits.labelled)
    coverage = {name: link_coverage(task, examples, name) for name, examples in splits.used.items()}
    lesson = _teach(task, model, teacher, splits, arguments) if teacher else None
    if not teacher and splits.train and arguments.learns:
        lesson = task.further_lesson(model, splits.train)
        if not lesson and model.prior is not None:
            check_going_on(arguments, task, splits.train)
    features, training_notes = _features(task, splits, arguments, lesson)
    # A checkpoint that is only scored keeps its head and its prior as they are.
    lesson = lesson or (stored_lesson(model) if features else None)
    blend = lesson.blend if lesson and features else without_fine_tuning(model)
    if lesson:
        model.config.task_settings = {**task.settings, **settings_with(lesson, blend)} | (
            {"prior": teacher.prior} if teacher else {}
        )
        task = inputs.task(tokenizer, model.config)
    notes = {"train": training_notes} | {
        name: task.review(each) for name, each in splits.used.items() if name in SCORED_SPLITS
    }
    report = {
        "task": task.name,
        "main_metric": task.main_metric,
        "world_size": training.world_size,
        "examples": {name: len(examples) for name, examples in splits.used.items()},
        "coverage": coverage,
        "prior": {"kind": teacher.prior, "facts": lesson.facts, "blend": blend._asdict()}
        if teacher and lesson
        else None,
        "notes": {name: report_notes(each, name) for name, each in notes.items()},
        "settings": settings,
    }

    folder.begin()
    saves_model &= training.should_save and kept_folder is not None
    if features:
        model.prepare_for_fine_tuning()
    if arguments.model.lora_rank and lesson and saves_model:
        model.set_prior(weighted_buffers(lesson, blend))
        model.save_pretrained(folder.results / "adapter" / "base")  # the adapters need the prior under them
    adapted = with_adapters(model, arguments.model.lora_rank) if arguments.model.lora_rank else model
    blender = Blender(model, lesson, blend) if lesson else None
    trainer = TaskTrainer(adapted, task, arguments, features, splits.eval, folder.path, blender)
    _train(trainer, arguments, splits, folder)
    if blender:
        blender.finish()
    metrics = score_splits(trainer, splits, folder.results)
    report["one_class"] = one_class_splits(inputs.task, [folder.results]) if training.should_save else []
    card = card_of(arguments, trainer, report, metrics)
    model = _plain_model(trainer, arguments, folder.results / "adapter" if saves_model else None)
    shown = (splits.eval or splits.test or splits.train)[: output.show_predictions]
    samples = show_predictions(task, TorchForward(model), shown) if shown else ""
    result = TrainingRun(metrics, report, kept_folder, pack, samples, Trained(model, task, card, tokenizer.fingerprint))
    if training.should_save:
        _finish(result, folder, saves_model, destination)
    return result


def _destination(arguments: RunArguments, folder: Path) -> Destination | None:
    training = arguments.training
    if not training.push_to_hub:
        return None
    repo_id, is_allowed = training.hub_model_id or folder.resolve().name, arguments.output.allow_restricted
    destination = Destination(repo_id, training.hub_private_repo, training.hub_token, is_allowed, training.hub_revision)
    destination.check_name()
    return destination


def _with_task_defaults(arguments: RunArguments, inputs: Inputs) -> RunArguments:
    """A checkpoint goes on reading its data as it did."""
    kept = flags_that("is_remembered") if getattr(inputs.start, "task_settings", None) else []
    defaults = {name: each for name, each in inputs.task.defaults.items() if name not in (*arguments.given, *kept)}
    return arguments.but(**defaults) if defaults else arguments


def _check_early(destination: Destination, graph: dict[str, Any]) -> None:
    """Make the repository, so that a wrong name costs no training. Only a licensed graph needs the Hub to answer."""
    try:
        destination.create([graph])
    except PermissionError:
        raise
    except Exception as error:  # the client raises its HTTP library's errors too
        if graph.get("restricted"):
            raise
        logger.warning("The Hub did not answer (%s). The push is tried after training.", str(error).partition("\n")[0])


def _with_mention_files(splits: Splits, arguments: RunArguments, task: Task) -> Splits:
    together = [example for examples in splits.used.values() for example in examples]
    covered = iter(
        with_mentions(together, arguments.data.mentions_file, task.tokenizer.lexicon, arguments.pack.encoding)
    )
    train, validation, test = (list(islice(covered, len(each))) for each in (splits.train, splits.eval, splits.test))
    return splits._replace(train=train, eval=validation, test=test)


def _teach(
    task: Task, model: KnowledgeBertPreTrainedModel, teacher: Teacher, splits: Splits, arguments: RunArguments
) -> Lesson | None:
    training = arguments.training
    with training.main_process_first(desc="encoding the graph"):
        lesson = task.lesson(
            model.to(training.device), teacher, splits.train if arguments.learns else [], splits.unlabelled
        )
    for name, value in lesson.facts if lesson else []:
        logger.info("%s", printable(f"{name}: {value}"))
    return lesson


def _features(
    task: Task, splits: Splits, arguments: RunArguments, lesson: Lesson | None
) -> tuple[list[Features], Notes]:
    """What to fine-tune on, which may be nothing."""
    if not splits.train or not arguments.training.do_train:
        if arguments.training.do_train and not lesson:
            logger.warning("There are no training examples and no prior, so the model learns nothing.")
        return [], task.review(splits.train) if splits.train and lesson else Counter()
    if lesson and not lesson.wants_fine_tuning and not any(map(arguments.gives, _ASKING_FOR_FINE_TUNING)):
        logger.info(
            "There are few examples for each label, so the encoder stays as it is. --num_train_epochs trains it."
        )
        return [], task.review(splits.train)
    features, notes = task.features(splits.train)
    if not features:
        raise ValueError(f"No training example is usable: {dict(+notes)}. Check the labels against their texts.")
    return features, notes


def _train(trainer: TaskTrainer, arguments: RunArguments, splits: Splits, folder: RunFolder) -> None:
    training = arguments.training
    if arguments.data.select_epoch:
        trainer.add_callback(ScoreEachEpoch(trainer, splits, folder.results))
    # Ranks would not agree on the moment, and the choice of the best checkpoint must not depend on it.
    if not arguments.gives("save_") and training.world_size == 1 and not training.load_best_model_at_end:
        trainer.add_callback(SaveByTheClock())
    if resumed := resume_point(folder.path, training, warns=True):
        logger.info("Resuming from %s.", resumed)
    with stopping_at_sigterm(trainer) if training.enable_jit_checkpoint else nullcontext():
        trained = trainer.train(resumed).metrics if trainer.train_dataset else {}
    if resumed:
        trained.pop("train_loss", None)  # the Trainer divides the loss since the resume by all of the steps
    if training.should_save:
        write_json(folder.results / "train_results.json", trained)


def _plain_model(
    trainer: TaskTrainer, arguments: RunArguments, adapter_folder: Path | None
) -> KnowledgeBertPreTrainedModel:
    model = trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False, keep_torch_compile=False)
    if arguments.model.lora_rank:
        if adapter_folder:
            model.save_pretrained(adapter_folder)
        model = model.merge_and_unload()  # a merged model loads without peft
    if trainer.train_dataset:
        model.untrained_modules = ()
    return model.eval()


def _finish(result: TrainingRun, folder: RunFolder, saves_model: bool, destination: Destination | None) -> None:
    with folder.finishing() as staged:
        write_json(staged / RUN_REPORT, result.report)
        if saves_model:
            result.write_files(staged, folder.path.resolve().name)
    if destination:
        push_folder(folder.path, destination)
