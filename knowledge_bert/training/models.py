"""Make the tokenizer and the model that a run's flags ask for."""

from pathlib import Path
from typing import Any

from torch import nn
from transformers import AutoConfig

from ..auto import KnowledgeBertConfig, KnowledgeBertTokenizer
from ..fusion import LayoutOptions
from ..knowledge.extras import require_extra
from ..knowledge.pack import KnowledgePack
from .arguments import Arguments, pick
from .splits import Splits, task_settings
from .tasks import TASKS

_CONFIG_FLAGS = ("add_pad_embedding", "knowledge_dropout", "mention_dropout", "freeze_entity_table", "pooling")


def load_config(name: str) -> Any:
    try:
        return AutoConfig.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        if Path(name, "config.json").exists():
            raise ValueError(f"{name} cannot be opened: {error}") from error
        raise FileNotFoundError(
            f"{name} is neither a folder with a config.json nor a model that the Hub gave. Check the name and the "
            "network; a private model needs `hf auth login`."
        ) from error


def make_model(arguments: Arguments, start: Any, pack: KnowledgePack | None, splits: Splits) -> tuple[Any, Any]:
    """`start` is the configuration of the checkpoint to start from."""
    flags, task = arguments.model, TASKS[arguments.data.task or ""]
    name, layout = flags.model_name_or_path or "", pick(flags, LayoutOptions)
    goes_on = isinstance(start, KnowledgeBertConfig)
    settings = {**((start.task_settings or {}) if goes_on else {}), **task_settings(arguments.data)}
    has_head = any(
        task.model_class.__name__.removeprefix("KnowledgeBert") in each for each in start.architectures or ()
    )
    labels = task.configure(splits.labelled, settings, [start.id2label[i] for i in range(start.num_labels)] * has_head)
    options = {**labels, **pick(flags, *_CONFIG_FLAGS), "task_settings": settings}
    if not goes_on:
        fusion = layout.pop("fusion", "residual")
        tokenizer = KnowledgeBertTokenizer.from_backbone(name, pack, fusion, **layout)
        return tokenizer, task.model_class.from_backbone(name, pack, fusion, **options)

    if pack is not None or layout.get("fusion", start.fusion) != start.fusion:
        raise ValueError(
            f"{name} already has its knowledge and its fusion ({start.fusion}). Remove --knowledge and --fusion, or "
            "start from a plain backbone."
        )
    if "id2label" in options:
        options["label2id"] = {label: index for index, label in options["id2label"].items()}
    resized = len(options.get("id2label", start.id2label)) != start.num_labels or "num_labels" in options
    model = task.model_class.from_pretrained(name, ignore_mismatched_sizes=resized, **options)
    return KnowledgeBertTokenizer.from_pretrained(name, **layout), model


def prepare_for_training(model: Any, arguments: Arguments) -> tuple[Any, dict[Any, float]]:
    """Freeze what stays, and add any adapters. Returns the model, and the learning rates of its new parameters."""
    flags = arguments.model
    rates = {
        **dict.fromkeys(model.untrained_modules, flags.head_learning_rate),
        **dict.fromkeys(["model.fusion.", ".lora_"], flags.fusion_learning_rate),
    }
    if flags.freeze_word_embeddings:
        model.get_input_embeddings().requires_grad_(False)
    if flags.lora_rank:
        model = _with_adapters(model, flags.lora_rank)
    return model, {
        parameter: rates[part] for name, parameter in model.named_parameters() for part in rates if part in name
    }


def _with_adapters(model: Any, rank: int) -> Any:
    peft = require_extra("peft", "lora", "--lora_rank")
    layers = [name for name, module in model.named_modules() if list(module.parameters(recurse=False))]
    in_backbone = [name for name in layers if name.startswith("model.backbone.") and ".pooler." not in name]
    config = peft.LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules=[name for name in in_backbone if isinstance(model.get_submodule(name), nn.Linear)],
        modules_to_save=[name for name in layers if name not in in_backbone],
    )
    return peft.get_peft_model(model, config)
