"""What the KnowledgeBert models share: starting from a backbone's checkpoint, and guarding their inputs."""

import os
import re
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, PreTrainedModel
from transformers import initialization as init

from .configuration import KnowledgeBertConfig
from .fusions import FUSIONS, SilentProjection, check_choice
from .modeling_families import family_of
from .modeling_loading import refuse_random_weights, unloaded_keys, without_load_report
from .modeling_prior import PriorModule
from .storage_hub import GuardedPush
from .storage_pack import HUB_OPTIONS, public_name, resolve_pack

_OWN_WEIGHTS = r"entity_table|fusion\.|sentence_pooling\.|^prior\."
_LABEL_OPTIONS = ("num_labels", "id2label", "label2id", "problem_type")


def require(condition: Tensor, message: str) -> None:
    """Raise unless all of `condition` holds, without making an accelerator wait for the host."""
    if torch.compiler.is_compiling():
        torch._assert_async(condition.all(), message)
        return
    try:
        # Older builds for Apple's GPUs lack this operation.
        torch._assert_async(condition.all().cpu() if condition.is_mps else condition.all(), message)
    except RuntimeError as error:
        raise ValueError(str(error)) from None


class EntityTable(nn.Module):
    """Row 0 is zeros. Frozen, it is a half-precision buffer: no gradient, no optimizer state, half the file."""

    weight: Tensor
    signature: Tensor  # the `knowledge_signature` of the pack that the rows belong to; 0 if it is not known

    def __init__(self, config: KnowledgeBertConfig) -> None:
        super().__init__()
        shape = config.num_entities + 1, config.knowledge_dim
        self.register_buffer("signature", torch.zeros(1, dtype=torch.long))
        if config.freeze_entity_table:
            self.register_buffer("weight", torch.empty(shape, dtype=torch.float16))
        else:
            self.weight = nn.Parameter(torch.empty(shape))

    def forward(self, rows: Tensor) -> Tensor:
        return nn.functional.embedding(rows, self.weight, padding_idx=0)


class KnowledgeBertPreTrainedModel(GuardedPush, PreTrainedModel):
    config: KnowledgeBertConfig
    config_class = KnowledgeBertConfig
    base_model_prefix = "model"
    supports_gradient_checkpointing = True
    _no_split_modules = ["ClassPrior", "TagPrior", "NameIndex"]
    _supports_sdpa = True
    accepts_loss_kwargs = False  # the losses are means, so the Trainer must not scale them as sums
    _keys_to_ignore_on_load_missing = [r"entity_table\.signature"]
    _stock_class: ClassVar[Any] = AutoModel
    _pools: ClassVar[bool] = False  # whether the head gives one output for a whole input
    untrained_modules: tuple[str, ...] = ()  # the head's modules that the checkpoint had no weights for

    @classmethod
    def from_backbone(
        cls, backbone: str | os.PathLike, knowledge: Any = None, fusion: str = "residual", **kwargs: Any
    ) -> Self:
        """Start from a checkpoint of a supported family. Its task head is kept, as far as it fits.

        Args:
            backbone: A Hub id or a folder.
            knowledge: A `KnowledgePack`, its folder or its Hub id. Without one, give `knowledge_dim` and call the
                model with `knowledge_embeds`.
            fusion: The same as the tokenizer's.
            kwargs: Fields of `KnowledgeBertConfig`, and the label settings (`num_labels`, `id2label`,
                `problem_type`). The rest go to the backbone's `from_pretrained`.
        """
        check_choice("fusion", fusion, FUSIONS)
        uses_vectors = FUSIONS[fusion].takes_vectors
        own = {key: kwargs.pop(key) for key in KnowledgeBertConfig.__annotations__ if key in kwargs}
        hub_options = {key: kwargs[key] for key in HUB_OPTIONS if key in kwargs}
        backbone_config = AutoConfig.from_pretrained(backbone, trust_remote_code=False, **hub_options)
        family_of(backbone_config)
        if knowledge is not None:
            knowledge = resolve_pack(knowledge, backbone, backbone_config, hub_options)
            own["pack"] = {key: value for key, value in knowledge.info.items() if key != "files"}
            own["num_relations"] = len(knowledge.lexicon.description["relations"])
            if uses_vectors:
                own["num_entities"], own["knowledge_dim"] = len(knowledge.lexicon), knowledge.vectors.shape[1]
                own.setdefault("vectors_in_word_space", knowledge.info["vectors_in_word_space"])
        elif FUSIONS[fusion].uses_knowledge and not (uses_vectors and "knowledge_dim" in own):
            raise ValueError(
                f"fusion={fusion!r} needs a pack. Pass knowledge= a KnowledgePack, its folder or its Hub id; or, to "
                "bring your own vectors as knowledge_embeds, pass knowledge_dim=."
            )
        if "id2label" in kwargs:
            kwargs.setdefault("label2id", {label: index for index, label in kwargs["id2label"].items()})

        with without_load_report():
            stock, report = cls._stock_class.from_pretrained(
                backbone,
                trust_remote_code=False,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
                **{"dtype": torch.float32, **kwargs},
            )
        refuse_random_weights(stock, report, backbone)
        missing = report["missing_keys"]
        # A head that was never trained has nothing to keep, and the mean of the tokens learns faster from few rows.
        own.setdefault("pooling", "mean" if any(key.startswith("classifier.") for key in missing) else "backbone")
        own.setdefault("knowledge_in_first_token", cls._pools)
        stock.config.name_or_path = public_name(backbone)
        labels = {key: getattr(stock.config, key) for key in _LABEL_OPTIONS[1:]}
        config = KnowledgeBertConfig(
            text_config=stock.config,
            fusion=fusion,
            attn_implementation=kwargs.get("attn_implementation"),
            output_hidden_states=stock.config.output_hidden_states,
            **labels,
            **own,
        )
        model = cls._from_config(config, dtype=stock.dtype)
        model._take_weights(stock)
        fresh = {key.split(".")[0] for key in unloaded_keys(report)}
        if config.pooling == "mean":
            fresh.add("classifier")
        fresh |= {name for name, module in (model._own_head(config) or {}).items() if list(module.parameters())}
        model.untrained_modules = tuple(f"head.{name}." for name in sorted(fresh - {stock.base_model_prefix}))
        if knowledge is not None and uses_vectors:
            model.base_model.entity_table.weight.data.copy_(torch.from_numpy(knowledge.vectors.copy()))
            model.base_model.entity_table.signature.fill_(config.knowledge_signature)
        return model.eval()

    def _own_head(self, config: KnowledgeBertConfig) -> dict[str, nn.Module] | None:
        """The modules of a head that takes the place of the family's."""
        return None

    def _take_weights(self, stock: PreTrainedModel) -> None:
        encoder = self.base_model.backbone
        weights = stock.base_model.state_dict()
        encoder.load_state_dict({key: weights[key] for key in encoder.state_dict()})

    @classmethod
    def from_pretrained(cls, *args: Any, **kwargs: Any) -> Any:
        wants_report = kwargs.pop("output_loading_info", False)
        model, report = super().from_pretrained(*args, output_loading_info=True, **{"use_safetensors": True, **kwargs})
        # transformers would fill a missing table with zeros and carry on.
        if lost := sorted(key for key in unloaded_keys(report) if re.search(_OWN_WEIGHTS, key)):
            raise ValueError(
                f"The checkpoint has no {', '.join(lost)} that fits. Download it again; or, if it is a plain "
                f"backbone, start from it with {cls.__name__}.from_backbone()."
            )
        table, known = model.base_model.entity_table, (0, model.config.knowledge_signature)
        if table is not None and not table.signature.is_meta and table.signature.item() not in known:
            raise ValueError("The weights belong to another pack or fusion than config.json. Download it again.")
        fresh = {key.split(".")[1] for key in unloaded_keys(report) if key.startswith("head.")}
        last_layer = [each for name, each in model.named_parameters() if name.startswith("head.classifier.")]
        if (
            last_layer
            and not last_layer[-1].is_meta
            and model.config.prior
            and not any(map(torch.any, last_layer[-2:]))
        ):
            fresh.add("classifier")  # a model that is only its prior has a silent head
        model.untrained_modules = tuple(f"head.{name}." for name in sorted(fresh))
        return (model, report) if wants_report else model

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, EntityTable | SilentProjection | PriorModule):
            for tensor in module.state_dict(keep_vars=True).values():
                init.zeros_(tensor)
        else:
            super()._init_weights(module)

    @property
    def _ddp_params_and_buffers_to_ignore(self) -> list[str]:
        # DistributedDataParallel would otherwise send the frozen table to every rank before every step.
        return [name for name, _ in self.named_buffers() if name.endswith("entity_table.weight")]

    def prepare_for_fine_tuning(self) -> None:
        """Called before the encoder's weights first change."""

    def graph_info(self) -> dict[str, Any]:
        return (self.config.pack or {}).get("graph", {})
