"""Make the tokenizer and the model that a run's flags ask for."""

import math
from typing import Any

from torch import nn
from transformers import PreTrainedConfig, PreTrainedModel

from ..knowledge.extras import require_extra
from ..knowledge.pack import KnowledgePack
from ..knowledge.sentence_encoders import read_sentence_encoder
from ..loading import load_model, load_tokenizer
from ..modeling import KnowledgeBertConfig, KnowledgeBertTokenizer
from ..options import pick
from ..runtime.fusions import LayoutOptions
from ..runtime.modeling import ModelWithHead
from ..tasks import Task
from ..tasks.base import Head
from .arguments import RunArguments

_CONFIG_FLAGS = ("add_pad_embedding", "knowledge_dropout", "mention_dropout", "freeze_entity_table", "pooling")


def make_model(
    arguments: RunArguments,
    task: type[Task],
    start: PreTrainedConfig,
    pack: KnowledgePack | None,
    head: Head,
    as_sentence_encoder: bool,
) -> tuple[ModelWithHead, Task]:
    name, layout = arguments.backbone, pick(arguments.model, LayoutOptions)
    options: dict[str, Any] = {
        key: value for key in _CONFIG_FLAGS if (value := getattr(arguments.model, key)) is not None
    }
    options |= {**head.labels, "task_settings": head.settings}
    if isinstance(start, KnowledgeBertConfig):
        if "id2label" in options:
            options["label2id"] = {label: index for index, label in options["id2label"].items()}
        if head.labels.get("id2label") != start.id2label:
            options["prior"] = None
        if arguments.training.do_train:
            options["knowledge_in_first_token"] = True
        tokenizer = load_tokenizer(name, start, **layout)
        if tokenizer.lexicon is not None and not start.num_relations:  # format 1 did not record it
            options["num_relations"] = len(tokenizer.lexicon.description["relations"])
        model = load_model(task.model_class, name, new_head=True, **options)
    else:
        fusion = layout.pop("fusion", LayoutOptions.fusion)
        tokenizer = KnowledgeBertTokenizer.from_backbone(name, pack, fusion, **layout)
        model = task.model_class.from_backbone(name, pack, fusion, **options)
        if as_sentence_encoder:
            pooling = read_sentence_encoder(name, start.hidden_size, tokenizer, arguments.prior.prompt)
            model.base_model.set_sentence_pooling(pooling)
            if pooling.layout.get("max_seq_length", math.inf) < task.default_settings["max_seq_length"]:
                model.config.task_settings = {"max_seq_length": pooling.layout["max_seq_length"], **head.settings}
    if (
        not task.learns_from_vectors
        and model.config.fusion == "residual"
        and arguments.model.fusion_learning_rate is None
    ):
        model.base_model.fusion.requires_grad_(False)
        model.base_model.fusion.dropout.p = 0
        model.config.mention_dropout = options.get("mention_dropout", 0.0)
    tokenizer.padding_side = "right"  # answer positions count from the left
    if side := arguments.data.truncation_side:
        tokenizer.truncation_side = tokenizer.init_kwargs["truncation_side"] = side
    if arguments.model.freeze_layers:
        _freeze_lower_layers(model.base_model.backbone, arguments.model.freeze_layers)
    made = task(tokenizer, model.config)
    model.config.task_settings = made.settings  # with the defaults, so that the checkpoint holds every number
    return model, made


def _freeze_lower_layers(backbone: PreTrainedModel, count: int) -> None:
    depth = backbone.config.num_hidden_layers
    stacks = [each for each in backbone.modules() if isinstance(each, nn.ModuleList) and len(each) == depth]
    if not stacks:
        raise ValueError(f"The layers of {backbone.config.model_type} share their weights. Remove --freeze_layers.")
    if count > depth:
        raise ValueError(f"--freeze_layers {count} is more than the backbone has. Give at most {depth}.")
    # What all layers share, such as relative positions, would draw gradients through the lower ones.
    upper = set(stacks[0][count:].parameters())
    for name, parameter in backbone.named_parameters():
        parameter.requires_grad_(parameter in upper or name.startswith(("pooler.", "final_norm.")))
    for module in stacks[0][:count].modules():
        if isinstance(module, nn.Dropout):
            module.p = 0  # these layers learn nothing from it, and on a CPU it takes much of their time


def _is_trained_linear(module: nn.Module) -> bool:
    return isinstance(module, nn.Linear) and module.weight.requires_grad


def with_adapters(model: nn.Module, rank: int) -> nn.Module:
    peft = require_extra("peft", "lora", "--lora_rank")
    layers = [name for name, module in model.named_modules() if list(module.parameters(recurse=False))]
    in_backbone = [name for name in layers if name.startswith("model.backbone.") and ".pooler." not in name]
    config = peft.LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules=[name for name in in_backbone if _is_trained_linear(model.get_submodule(name))],
        modules_to_save=[
            name
            for name in layers
            if name not in in_backbone and any(each.requires_grad for each in model.get_submodule(name).parameters())
        ],
    )
    return peft.get_peft_model(model, config)
