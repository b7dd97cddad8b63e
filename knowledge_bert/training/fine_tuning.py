"""Decide whether the encoder is trained, and train it."""

import logging
from contextlib import nullcontext

from ..data.splits import Splits
from ..files.results import write_json
from ..priors.base import Prior
from ..runtime.decoding import Features
from ..runtime.modeling import ModelWithHead
from ..tasks import Task
from .arguments import RunArguments
from .blending import Blender
from .folder import RunFolder
from .models import with_adapters
from .preemption import stopping_at_sigterm
from .resuming import SaveByTheClock, resume_point
from .scoring import ScoreEachEpoch
from .task_trainer import TaskTrainer

logger = logging.getLogger(__name__)


def should_fine_tune(arguments: RunArguments, splits: Splits, prior: Prior | None) -> bool:
    options, schedule = arguments.model, arguments.schedule
    if not splits.train or not arguments.training.do_train:
        if options.fine_tune is True:
            raise ValueError("--fine_tune true needs training data and at least one step. Give both, or remove it.")
        if schedule.do_train and not prior:
            logger.warning("There is no prior and no fine-tuning, so the model learns nothing.")
        return False
    has_length = schedule.num_train_epochs or schedule.max_steps > 0 or arguments.data.select_epoch
    has_method = options.lora_rank or options.freeze_layers or options.class_balance
    if prior is None or prior.wants_fine_tuning or has_length or has_method or options.fine_tune is True:
        return True
    logger.info("There are few examples for each label, so the encoder stays as it is. --fine_tune true trains it.")
    return False


def fine_tune(
    model: ModelWithHead,
    task: Task,
    features: list[Features],
    blender: Blender | None,
    arguments: RunArguments,
    splits: Splits,
    folder: RunFolder,
) -> TaskTrainer:
    """Without `features`, nothing is trained. The model ends blended, and with any adapters still apart."""
    training, rank = arguments.training, arguments.model.lora_rank if features else 0
    if features:
        model.prepare_for_fine_tuning()
    if blender and rank and folder.writes:
        model.set_prior(blender.prior)
        model.save_pretrained(folder.results / "adapter" / "base")  # the adapters need the prior under them
    adapted = with_adapters(model, rank) if rank else model
    if blender:
        blender.begin()
    trainer = TaskTrainer(adapted, task, arguments, features, splits.eval, folder.path, blender)
    if arguments.data.select_epoch:
        trainer.add_callback(ScoreEachEpoch(trainer, splits, folder.results))
    # Ranks would not agree on the moment, and the choice of the best checkpoint must not depend on it.
    if not arguments.gives("save_") and training.world_size == 1 and not training.load_best_model_at_end:
        trainer.add_callback(SaveByTheClock())
    if resumed := resume_point(folder.path, training, begins=True):
        logger.info("Resuming from %s.", resumed)
    with stopping_at_sigterm(trainer) if training.enable_jit_checkpoint else nullcontext():
        results = trainer.train(resumed).metrics if features else {}
    if resumed:
        results.pop("train_loss", None)  # the Trainer divides the loss since the resume by all of the steps
    if folder.writes:
        write_json(folder.results / "train_results.json", results)
    if blender:
        blender.finish()
    return trainer


def plain_model(trainer: TaskTrainer, folder: RunFolder) -> ModelWithHead:
    """With any adapters saved, and then merged in, so that it loads without peft."""
    model = trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False, keep_torch_compile=False)
    if hasattr(model, "merge_and_unload"):
        if folder.writes:
            model.save_pretrained(folder.results / "adapter")
        model = model.merge_and_unload()
    if trainer.train_dataset:
        model.untrained_modules = ()
    return model.eval()
