"""Gather what a run did and measured, for its model card."""

from pathlib import Path
from typing import Any

from ..data.splits import files_of
from ..files.wording import counted
from ..hub.cards import Card, Score
from ..inference.coverage import describe_coverage
from ..knowledge.cards import pack_facts
from ..runtime.dictionary import find_links
from ..runtime.dictionary_lexicon import Lexicon
from ..runtime.storage_pack import public_name
from .arguments import RunArguments
from .calibrating import describe_decisions
from .checks import ABLATION_TABLE
from .task_trainer import TaskTrainer
from .trainer import global_batch_size

SPLIT_NAMES = {"train": "training", "eval": "validation", "test": "test"}
_UNCHECKED = "Nobody has checked this model's accuracy. Label some texts, and run `knowledge-bert evaluate` on them."
ONE_CLASS = "The model predicts a single class for all of the {} data, so it has not learned the task."
_BLEND = "the head × {head:.2f} + the prior × {prior:.2f}, with {encoder:.0%} of the change to the encoder"
_ONE_RUN = "The results are those of one run, on data like the training data."
_GRAPH_LICENCE = "The graph's licence applies to the lexicon and the vectors, and the backbone's to the weights."
_BACKBONE_LICENCE = "The backbone's licence applies to the weights."
_NO_GRAPH = "This model was made without a graph."


def _hub_id(name: str | None) -> str | None:
    return name if name and not Path(name).exists() else None


def _data_name(arguments: RunArguments, split: str) -> str:
    data = arguments.data
    for each in split, "train":  # folds and test ids are cut from the training data
        if files := files_of(data)[each]:
            return ", ".join(Path(file).name for file in files)
        if getattr(data, f"{each}_dataset"):
            return "data in memory"
    return public_name(data.dataset_name or "")


def _training_summary(arguments: RunArguments, trainer: TaskTrainer) -> str:
    flags, args = arguments.model, trainer.args
    if not trainer.train_dataset:
        return "the encoder was not fine-tuned" if trainer.task.config.prior else "none: the model was only evaluated"
    count, unit = (args.max_steps, "step") if args.max_steps > 0 else (args.num_train_epochs, "epoch")
    own_rates = [
        f"{part} {rate:g}"
        for part, rate, is_there in (
            ("the new head", flags.head_learning_rate, trainer.model.untrained_modules),
            (
                "the fusion",
                trainer.fusion_learning_rate,
                any("model.fusion." in name and each.requires_grad for name, each in trainer.model.named_parameters()),
            ),
            (f"LoRA adapters of rank {flags.lora_rank}", trainer.fusion_learning_rate, flags.lora_rank),
        )
        if is_there
    ]
    rates = f"{args.learning_rate:g} ({', '.join(own_rates)})" if own_rates else f"{args.learning_rate:g}"
    length = f"1 {unit}" if count == 1 else f"{count:g} {unit}s"
    return f"{length}, batch {global_batch_size(args)}, learning rate {rates}, seed {args.seed}"


def _example_term(lexicon: Lexicon) -> str | None:
    names = [lexicon.name(row) for row in range(1, min(len(lexicon), 100) + 1)]
    return next((name for name, links in zip(names, find_links(lexicon, names), strict=True) if links), None)


def card_of(arguments: RunArguments, trainer: TaskTrainer, report: dict[str, Any], results: dict[str, float]) -> Card:
    task, data = trainer.task, arguments.data
    lexicon = task.tokenizer.lexicon if task.tokenizer.layout_options.uses_knowledge else None
    facts: list[tuple[str, object]] = [
        ("Backbone", public_name(arguments.backbone)),
        *task.card_facts(),
        ("Fusion", task.config.fusion),
        *([("Prior", report["prior"]["kind"]), *report["prior"]["facts"]] if report["prior"] else []),
        *(pack_facts(task.config.pack) if task.config.pack and (lexicon or report["prior"]) else []),
        *(
            (f"{SPLIT_NAMES[split].capitalize()} data", f"{_data_name(arguments, split)}: {counted(count, 'examples')}")
            for split, count in report["examples"].items()
        ),
        *(
            (f"Link coverage, {SPLIT_NAMES[split]}", describe_coverage(each))
            for split, each in report["coverage"].items()
            if each
        ),
        *([("Decisions", describe_decisions(report["decisions"]))] if report["decisions"] else []),
        ("Training", _training_summary(arguments, trainer)),
        *([("Blend", _BLEND.format(**report["prior"]["blend"]))] if report["prior"] and trainer.train_dataset else []),
    ]
    scores = [
        Score(SPLIT_NAMES[split], _data_name(arguments, split), metric, value)
        for key, value in results.items()
        for split, metric in [key.split("_", 1)]
        if metric != "samples"
    ]
    notes = [
        f"In the {SPLIT_NAMES[split]} data: {counted(count, what)}."
        for split, each in report["notes"].items()
        for what, count in each.items()
    ]
    one_class = [ONE_CLASS.format(SPLIT_NAMES[split]) for split in report["one_class"]]
    has_graph = task.tokenizer.lexicon is not None
    limits = [_GRAPH_LICENCE, task.limit] if has_graph else [_BACKBONE_LICENCE]
    ablation = None if has_graph else _NO_GRAPH
    if folder := arguments.output.ablation_dir:
        ablation = Path(folder, ABLATION_TABLE).read_text("utf-8").strip()
    return Card(
        task=task.name,
        hub_task=task.hub_task or task.name,
        pipeline_call=task.pipeline_call,
        example_term=_example_term(lexicon) if lexicon else None,
        base_model=_hub_id(arguments.backbone),
        dataset=None if data.train_file or data.train_dataset else _hub_id(data.dataset_name),
        facts=facts,
        scores=scores,
        ablation=ablation,
        limits=[*([] if scores else [_UNCHECKED]), *one_class, _ONE_RUN, *limits, *notes],
    )
