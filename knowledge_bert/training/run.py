"""One training run, from flags to a checkpoint with its results and its card."""

import logging
import sys
from contextlib import redirect_stdout
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from transformers import TrainerCallback, set_seed

from ..auto import KnowledgeBertConfig
from ..knowledge.pack import KnowledgePack
from ..knowledge.tables import check_exists
from ..provenance import PACK_FILE, check_may_publish, resolve_pack
from . import output
from .arguments import Arguments
from .cards import model_card
from .coverage import link_coverage
from .mentions import attach_mentions
from .models import load_config, make_model, prepare_for_training
from .packs import check_pack_inputs, is_pack, make_pack
from .publishing import push_folder
from .scoring import report_notes, score_split, show_predictions
from .splits import Splits, load_splits
from .tasks import TASKS, Task
from .trainer import TaskTrainer, global_batch_size

logger = logging.getLogger(__name__)


def task_texts(splits: Splits) -> list[str]:
    return list(dict.fromkeys(text for split in splits for example in split for text in example.texts))


def shared_pack(arguments: Arguments, splits: Splits, folder: Path) -> KnowledgePack | None:
    """The run's pack. One that has to be computed is made by one process, and kept for the others and for a resume."""
    flags, training = arguments.model, arguments.training
    if not flags.knowledge:
        return None
    with training.main_process_first(local=training.save_on_each_node, desc="building the pack"):
        if not (folder / PACK_FILE).exists():
            pack = make_pack(
                flags.knowledge, flags.model_name_or_path or "", arguments.pack, training.seed, task_texts(splits)
            )
            if is_pack(flags.knowledge) and pack.lexicon._path is not None:
                return pack
            pack.save_pretrained(folder)
    return KnowledgePack.from_pretrained(folder)


def check_inputs(arguments: Arguments) -> tuple[Splits, Any]:
    """Read the data and the model's configuration, so that a mistake shows before anything slow begins."""
    flags = arguments.model
    splits = load_splits(arguments)
    check_pack_inputs(flags.knowledge, arguments.pack)
    for path in (
        *arguments.data.mentions_file,
        *([f"{flags.ablation_dir}/ablation.json"] if flags.ablation_dir else []),
    ):
        check_exists(path)
    start = load_config(flags.model_name_or_path or "")
    if not flags.knowledge and flags.fusion != "none" and not isinstance(start, KnowledgeBertConfig):
        raise ValueError("--knowledge is missing. Give a pack or graph files, or train without any: --fusion none.")
    if arguments.pack.restricted and isinstance(start, KnowledgeBertConfig):
        raise ValueError("--restricted marks graph files, and a checkpoint's knowledge stays as it is. Remove it.")
    if is_pack(flags.knowledge) and not isinstance(start, KnowledgeBertConfig):
        resolve_pack(flags.knowledge[0], flags.model_name_or_path or "", start, {})
    return splits, start


def begin(arguments: Arguments) -> tuple[Splits, Any]:
    """Check the inputs and claim the output folder, which stays untouched if either fails."""
    training, folder = arguments.training, Path(arguments.training.output_dir)
    settings = output.settings_of(arguments)
    starts_afresh = output.check_folder(folder, settings, arguments)
    splits, start = check_inputs(arguments)
    training.distributed_state.wait_for_everyone()
    if training.should_save:
        output.begin_run(folder, settings, starts_afresh)
    training.distributed_state.wait_for_everyone()
    return splits, start


class _ScoreEachEpoch(TrainerCallback):
    def __init__(self, trainer: TaskTrainer, splits: Splits, folder: Path) -> None:
        self.trainer, self.splits, self.folder = trainer, splits, folder

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        # Before the step's checkpoint is written, so that a resumed run never lacks an epoch.
        if abs(state.epoch - round(state.epoch)) < 1e-9:
            _score(self.trainer, self.splits, self.folder / "epochs" / str(round(state.epoch)))


def _score(trainer: TaskTrainer, splits: Splits, folder: Path) -> tuple[dict[str, float], dict[str, Any]]:
    results: dict[str, float] = {}
    notes = {}
    for name in "eval", "test":
        if examples := getattr(splits, name):
            trainer.task.notes.clear()
            predictions = trainer.predict_examples(examples)
            results |= score_split(
                trainer.task, name, predictions, examples, splits, folder if trainer.args.should_save else None
            )
            notes[name] = report_notes(trainer.task, name)
    return results, notes


def _make_trainer(arguments: Arguments, task: Task, model: Any, splits: Splits) -> TaskTrainer:
    training = arguments.training
    features = task.features(splits.train) if training.do_train else None
    if features == []:
        raise ValueError(
            f"No training example is usable: {dict(+task.notes)}. Check the answers against their contexts."
        )
    if not arguments.gives("learning_rate"):
        # Wider models need smaller steps: this is 1.5e-4 for MiniLM, and 3.75e-5 for BERT-base.
        training.learning_rate = 1.5e-4 * min(1, 384 / model.config.hidden_size) ** 2
    if features and not arguments.gives("num_train_epochs"):
        # A new head and projection need some hundreds of steps, however few the rows are.
        training.num_train_epochs = min(max(round(300 * global_batch_size(training) / len(features)), 3), 20)
    model, own_rates = prepare_for_training(model, arguments)
    padding = {"padding": "max_length", "max_length": task.max_length} if arguments.data.pad_to_max_length else {}
    if training.metric_for_best_model == "loss":  # whole examples have scores, and no loss
        training.metric_for_best_model = task.main_metric
    if training.metric_for_best_model and not arguments.gives("greater_is_better"):
        training.greater_is_better = not training.metric_for_best_model.endswith("mse")
    training.remove_unused_columns = False
    training.dataloader_pin_memory &= torch.accelerator.is_available()
    task.tokenizer.padding_side = "right"  # answer positions count from the left
    return TaskTrainer(
        model,
        training,
        data_collator=task.collator_class(task.tokenizer, **padding),
        train_dataset=features,
        eval_dataset=splits.eval or None,
        processing_class=task.tokenizer,
        task=task,
        own_rates=own_rates,
    )


def run(arguments: Arguments, keep_model: bool = True) -> dict[str, float]:
    """Train, score and save. The same command resumes a run that was interrupted."""
    flags, training, folder = arguments.model, arguments.training, Path(arguments.training.output_dir)
    # Pushing is done here, once and behind the licence check, not by the Trainer at every checkpoint.
    repo_id = (training.hub_model_id or folder.resolve().name) if training.push_to_hub else None
    training.push_to_hub = False
    splits, start = begin(arguments)
    pack = shared_pack(arguments, splits, folder / "pack")
    set_seed(training.seed)
    tokenizer, model = make_model(arguments, start, pack, splits)
    if repo_id:
        check_may_publish(
            model._graph_info(), repo_id, training.hub_private_repo, training.hub_token, flags.allow_restricted
        )
    task = TASKS[arguments.data.task or ""](tokenizer, model.config)
    used = {name: examples for name in ("train", "eval", "test") if (examples := getattr(splits, name))}
    attach_mentions([*chain(*used.values())], arguments.data.mentions_file, tokenizer.lexicon, arguments.pack.encoding)
    coverage = {name: link_coverage(task, examples, name) for name, examples in used.items()}

    asks_for_checkpoints = arguments.gives("save_")
    if not asks_for_checkpoints:
        training.save_total_limit = 1
    with redirect_stdout(sys.stderr):  # the Trainer prints its log
        trainer = _make_trainer(arguments, task, model, splits)
        notes = {"train": report_notes(task, "train")}
        if arguments.data.select_epoch:
            trainer.add_callback(_ScoreEachEpoch(trainer, splits, folder))
        if training.should_save and flags.overwrite_output_dir:
            output.clear_results(folder)
        if resumed := output.resume_point(folder, arguments):
            logger.info("Resuming from %s.", resumed)
        trained = trainer.train(resumed).metrics if training.do_train else {}
        if resumed:
            trained.pop("train_loss", None)  # the Trainer divides the loss since the resume by all of the steps
        results, scoring_notes = _score(trainer, splits, folder)
    if not training.should_save:
        return results

    report = {
        "task": task.name,
        "main_metric": task.main_metric,
        "world_size": training.world_size,
        "examples": {name: len(examples) for name, examples in used.items()},
        "coverage": coverage,
        "notes": notes | scoring_notes,
    }
    output.write_json(folder / "run_report.json", report)
    output.write_json(folder / "train_results.json", trained)
    if keep_model:
        _save(trainer, arguments, folder)
        card = model_card(arguments, task, splits, report, results, model)
        (folder / "README.md").write_text(card, encoding="utf-8")
    (folder / output.UNFINISHED).unlink()
    if not asks_for_checkpoints:
        output.remove(output.checkpoints(folder))
    if flags.show_predictions:
        show_predictions(task, trainer.model, (splits.eval or splits.test or splits.train)[: flags.show_predictions])
    if repo_id:
        push_folder(folder, repo_id, training.hub_private_repo, training.hub_token, flags.allow_restricted)
    return results


def _save(trainer: TaskTrainer, arguments: Arguments, folder: Path) -> None:
    model = trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False, keep_torch_compile=False)
    if arguments.model.lora_rank:
        model.save_pretrained(folder / "adapter")
        model = trainer.model = model.merge_and_unload()  # a merged model loads without peft
    model.save_pretrained(folder)
    trainer.task.tokenizer.save_pretrained(folder)
    logger.info("Saved the model in %s.", folder)
