"""Make the tokenizer and the model that a run's flags ask for."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from torch import nn
from transformers import AutoConfig
from transformers.utils import has_file

from ..auto import KnowledgeBertConfig, KnowledgeBertTokenizer
from ..fusion import LayoutOptions
from ..knowledge.extras import require_extra
from ..knowledge.pack import KnowledgePack
from ..modeling_base import unloaded_keys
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


def load_tokenizer(name: str, config: KnowledgeBertConfig, **layout: Any) -> Any:
    if not has_file(name, "tokenizer.json"):
        raise FileNotFoundError(f"{name} has no tokenizer.json. Download it again, or save the tokenizer beside it.")
    try:
        tokenizer = KnowledgeBertTokenizer.from_pretrained(name, **layout)
    except json.JSONDecodeError as error:
        raise ValueError(f"A tokenizer file in {name} is damaged ({error}). Download it again.") from error
    if tokenizer._signature != config.knowledge_signature:
        raise ValueError(
            f"The tokenizer and the model in {name} come from different packs or fusions. Download it again."
        )
    return tokenizer


def load_model(model_class: Any, name: str, new_head: bool = False, **options: Any) -> Any:
    """Refuses a checkpoint that lacks weights, except, with `new_head`, those of a head for other labels."""
    damaged = ValueError(f"The weights in {name} are cut short or do not fit its config.json. Download it again.")
    try:
        model, report = model_class.from_pretrained(
            name, output_loading_info=True, ignore_mismatched_sizes=new_head, **options
        )
    except (SafetensorError, RuntimeError) as error:
        raise damaged from error
    fresh = unloaded_keys(report)
    if not all(new_head and key.startswith(("head.", "model.backbone.pooler.")) for key in fresh):
        raise damaged
    model.untrained_modules = tuple({f"head.{key.split('.')[1]}." for key in fresh if key.startswith("head.")})
    return model


def _inherited_settings(start: KnowledgeBertConfig, task: str) -> dict[str, Any]:
    """How the checkpoint read its data, less what only says that its data had nothing special."""
    settings = start.task_settings or {}
    usual = {"problem_type": "single_label_classification", "allow_no_answer": False}
    if settings.get("task") != task:
        return {}
    return {key: value for key, value in settings.items() if usual.get(key) != value}


def make_model(arguments: Arguments, start: Any, pack: KnowledgePack | None, splits: Splits) -> tuple[Any, Any]:
    """`start` is the configuration of the checkpoint to start from."""
    flags, task = arguments.model, TASKS[arguments.data.task or ""]
    name, layout = flags.model_name_or_path or "", pick(flags, LayoutOptions)
    goes_on = isinstance(start, KnowledgeBertConfig)
    settings = {**(_inherited_settings(start, task.name) if goes_on else {}), **task_settings(arguments.data)}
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
    return load_tokenizer(name, start, **layout), load_model(task.model_class, name, new_head=True, **options)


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
