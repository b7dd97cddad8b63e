"""The encoder: a backbone's own transformers module, with knowledge fused into its input. Heads build on it."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from transformers import AutoModel, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutputWithPooling
from transformers.utils import can_return_tuple

from .configuration import KnowledgeBertConfig
from .fusions import FUSIONS
from .modeling_base import EntityTable, KnowledgeBertPreTrainedModel, require
from .modeling_families import family_of, mean_of_tokens
from .modeling_pooling import SentencePooling
from .modeling_prior import PriorModule


@dataclass
class EncoderOutput(BaseModelOutputWithPooling):
    """`backbone_state` is the last hidden state before the fusion adds to it, if `output_backbone_state=True`."""

    backbone_state: Tensor | None = None


class KnowledgeBertModel(KnowledgeBertPreTrainedModel):
    """The encoder without a head.

    Beside the backbone's inputs, `forward` takes one of:

    - `knowledge_ids`, `[batch, length]`, from the tokenizer; 0 means none.
    - `knowledge_embeds`, `[batch, length, knowledge_dim]`; a row of zeros means none.

    With neither, the model equals its backbone.
    """

    _auto_class = "AutoModel"
    _keys_to_ignore_on_load_unexpected = [r"^head\.", r"^prior\.", r"^frozen_encoder\."]

    def __init__(self, config: KnowledgeBertConfig, backbone: PreTrainedModel | None = None) -> None:
        super().__init__(config)
        self.family = family_of(config.text_config)
        self.backbone = (
            AutoModel.from_config(config.text_config, dtype=torch.get_default_dtype()) if backbone is None else backbone
        )
        if not config.has_pooler and hasattr(self.backbone, "pooler"):
            self.backbone.pooler = None
        self.fusion = FUSIONS[config.fusion](config)
        self.entity_table = EntityTable(config) if self.fusion.takes_vectors else None
        self.sentence_pooling = SentencePooling(config.hidden_size, config.sentence_encoder)
        self.post_init()

    def set_sentence_pooling(self, pooling: SentencePooling) -> None:
        self.sentence_pooling, self.config.sentence_encoder = pooling.to(self.device), pooling.layout

    def get_input_embeddings(self) -> nn.Module:
        return self.backbone.get_input_embeddings()

    def set_input_embeddings(self, value: nn.Module) -> None:
        self.backbone.set_input_embeddings(value)

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        knowledge_ids: Tensor | None = None,
        knowledge_embeds: Tensor | None = None,
        knowledge_signature: Tensor | None = None,
        output_backbone_state: bool = False,
        **kwargs: Any,
    ) -> EncoderOutput:
        if (input_ids is None) == (inputs_embeds is None):
            raise ValueError("Give exactly one of input_ids and inputs_embeds.")
        word_embeddings = self.get_input_embeddings()
        words = word_embeddings(input_ids) if inputs_embeds is None else inputs_embeds
        knowledge = self._knowledge(words, knowledge_ids, knowledge_embeds, knowledge_signature)
        attended = (
            words.new_ones(words.shape[:2], dtype=torch.bool) if attention_mask is None else attention_mask.bool()
        )

        mask: Any = attention_mask
        positions = None
        if knowledge is not None:
            words = self.fusion(words, knowledge, word_embeddings)
            if structure := self.fusion.structure(knowledge, attended):
                positions, mask = structure[0], self._visibility_mask(*structure, words.dtype)
        if self.family.positions_follow_pad_id:
            # RoBERTa skips padding when it numbers `input_ids`, and cannot when it is given embeddings.
            pad_id = self.config.text_config.pad_token_id
            counted = attended
            if input_ids is not None and (knowledge is None or not self.fusion.inserts_padding):
                counted = input_ids != pad_id
            positions = (counted.long().cumsum(1) if positions is None else positions + 1) * counted + pad_id
        elif positions is not None:
            # These families give positions to padding on the left too.
            positions = positions + (attended.long().cumsum(1) == 0).sum(1, keepdim=True) * attended

        if self.family.takes_token_types:
            kwargs["token_type_ids"] = token_type_ids
        for name in "output_hidden_states", "output_attentions":
            if kwargs.get(name) is None:
                kwargs[name] = getattr(self.config, name)
        output = self.backbone(
            inputs_embeds=words,
            attention_mask=mask,
            position_ids=positions if position_ids is None else position_ids,
            **{**kwargs, "return_dict": True},
        )
        states, pooled = output.last_hidden_state, getattr(output, "pooler_output", None)
        if knowledge is not None:
            states = self.fusion.finish(states, knowledge.to(states.device))
            if self.config.knowledge_in_first_token:
                added = mean_of_tokens(states - output.last_hidden_state, attended)
                states = torch.cat([states[:, :1] + added[:, None], states[:, 1:]], dim=1)
                pooled = None if pooled is None else self.family.pool(self.backbone, states)
        return EncoderOutput(
            backbone_state=output.last_hidden_state if output_backbone_state else None,
            last_hidden_state=states,
            pooler_output=pooled,
            hidden_states=output.hidden_states,
            attentions=output.attentions,
        )

    def _knowledge(
        self, words: Tensor, ids: Tensor | None, embeds: Tensor | None, signature: Tensor | None
    ) -> Tensor | None:
        """Check the knowledge that was given, and look up its vectors if the fusion takes vectors."""
        config = self.config
        if ids is not None and embeds is not None:
            raise ValueError("Both knowledge_ids and knowledge_embeds were given. Remove one of them.")
        if embeds is not None:
            if self.entity_table is None:
                takers = ", ".join(name for name, fusion in FUSIONS.items() if fusion.takes_vectors)
                raise ValueError(f"fusion={config.fusion!r} takes no knowledge_embeds. These do: {takers}.")
            _check_shape("knowledge_embeds", embeds, (*words.shape[:2], config.knowledge_dim))
        elif ids is None:
            return None
        else:
            _check_shape("knowledge_ids", ids, words.shape[:2])
            if signature is not None:
                require(
                    (signature == 0) | (signature == config.knowledge_signature),
                    f"The tokenizer has another pack or fusion than this model (fusion={config.fusion!r}). Make "
                    "both from the same knowledge= and fusion=, or load both from the same checkpoint.",
                )
            if not self.fusion.reads_ids:
                return None
            highest = self.fusion.highest_id
            require(
                (ids >= 0) & (ids <= highest),
                f"knowledge_ids has an id outside this model's table, which goes from 0 to {highest}. Use the "
                "tokenizer that was made with this model's pack.",
            )
            if self.entity_table is None:
                return ids
            embeds = self.entity_table(ids)
        return embeds.to(words)

    def _visibility_mask(self, positions: Tensor, visible: Tensor, dtype: torch.dtype) -> Tensor | dict[str, Tensor]:
        def additive(allowed: Tensor) -> Tensor:
            return (~allowed[:, None]).to(dtype) * torch.finfo(dtype).min

        if not self.family.slides_attention:
            return additive(visible)
        near = (positions[:, :, None] - positions[:, None, :]).abs() <= self.config.text_config.local_attention // 2
        return {"full_attention": additive(visible), "sliding_attention": additive(visible & near)}


def _check_shape(name: str, tensor: Tensor, shape: tuple[int, ...]) -> None:
    if tensor.shape != shape:
        raise ValueError(
            f"{name} has the shape {list(tensor.shape)}, and these inputs need {list(shape)}: one entry for each "
            "position of input_ids. Pad it as input_ids is padded."
        )


class ModelWithHead(KnowledgeBertPreTrainedModel):
    """Builds transformers' own task model, and takes it apart into the encoder and the head's modules."""

    _prior_class: ClassVar[type[PriorModule]] = PriorModule
    _pipeline_class: ClassVar[Any]
    _keys_to_ignore_on_load_unexpected = [r"^prior\.", r"^frozen_encoder\."]

    def __init__(self, config: KnowledgeBertConfig) -> None:
        super().__init__(config)
        config.__dict__.pop("custom_pipelines", None)  # with it, `pipeline` refuses a model that is given as an object
        config.knowledge_in_first_token &= self._pools and config.pooling == "backbone"
        config.text_config.id2label, config.text_config.label2id = config.id2label, config.label2id
        stock = self._stock_class.from_config(config.text_config, dtype=torch.get_default_dtype())
        own_head = self._own_head(config)
        config.has_pooler = own_head is None and getattr(stock.base_model, "pooler", None) is not None
        self.model = KnowledgeBertModel(config, stock.base_model)
        self.head = nn.ModuleDict(own_head or _head_modules(stock))
        if config.prior and (config.prior["head"], config.prior["labels"]) != (
            self._prior_class.__name__,
            config.num_labels,
        ):
            config.prior = None  # of the task or the labels that the checkpoint had before
        self.prior: Any = self._prior_class(config.prior) if config.prior else None
        config.prior = self.prior.record if self.prior else None
        self.post_init()

    def set_prior(self, prior: PriorModule | None) -> None:
        self.prior, self.config.prior = (prior.to(self.device), prior.record) if prior else (None, None)

    def save_pretrained(self, *args: Any, **kwargs: Any) -> Any:
        # A classifier or a tagger from the user's own loop may have labels of any kind, and keeps the stock pipeline.
        if self.config.task_settings or not self._pipeline_class.stock_keys:
            module, name = self._pipeline_class.__module__.rpartition(".")[2], self._pipeline_class.__name__
            implementation = {"impl": f"{module}.{name}", "pt": [self._auto_class]}
            self.config.custom_pipelines = dict.fromkeys(self._pipeline_class.task_names, implementation)
        try:
            return super().save_pretrained(*args, **kwargs)
        finally:
            self.config.__dict__.pop("custom_pipelines", None)

    def _take_weights(self, stock: PreTrainedModel) -> None:
        super()._take_weights(stock)
        if self._own_head(self.config) is None:
            self.head.load_state_dict(nn.ModuleDict(_head_modules(stock)).state_dict())

    def _apply_head(self, names: tuple[str, ...], states: Tensor) -> Tensor:
        for name in names:
            states = self.head[name](states)
        return states


def _head_modules(stock: PreTrainedModel) -> dict[str, nn.Module]:
    return {name: module for name, module in stock.named_children() if module is not stock.base_model}
