"""The configuration of a KnowledgeBert model."""

import re
from typing import Any, Literal, get_args

from transformers import CONFIG_MAPPING, AutoConfig, PreTrainedConfig

from .fusions import FUSIONS, check_choice, knowledge_signature
from .modeling_families import embedding_size, family_named, family_of
from .storage_arrays import FORMAT_VERSION, check_format_version
from .version import __version__

Pooling = Literal["backbone", "mean"]

# transformers records only the class that is saved, and `AutoModel` must open a task checkpoint too.
_AUTO_MAP = {"AutoConfig": "configuration.KnowledgeBertConfig", "AutoModel": "modeling.KnowledgeBertModel"}


class KnowledgeBertConfig(PreTrainedConfig):
    """The settings of a KnowledgeBert model. `from_backbone` fills them in.

    Args:
        text_config: The backbone's own configuration.
        fusion: How knowledge enters the model.
        num_entities: Rows of the entity table, not counting row 0, which means no entity.
        knowledge_dim: The width of the entity table, and of `knowledge_embeds`.
        vectors_in_word_space: The vectors can stand in for word embeddings, so `dekcor` and `bertram` learn no
            projection.
        knowledge_dropout: Dropout on the entity vectors.
        mention_dropout: With `residual`, the share of mentions whose words are hidden in training, so that the model
            learns to rely on their vectors. Both dropouts are off by default if the backbone's own is set to 0.
        freeze_entity_table: Keep the table in half precision, out of the optimizer.
        add_pad_embedding: With `k2e`, add the `[PAD]` embedding wherever there is no knowledge, as the paper does.
        pooling: For sequence classification: the head of the backbone's family, or a linear layer on the tokens' mean.
        knowledge_in_first_token: Give the first token the mean of what the fusion adds after the last layer. A head
            that reads only that token would otherwise never see it.
        has_pooler: Whether the checkpoint holds the backbone's pooler, if its family has one.
        has_tagger: For entity linking: whether the encoder was fine-tuned to find mentions.
        num_relations: How many kinds of triple the graph had when the model was made.
        prior: The record of the head's prior, if it has one, with its `settings`.
        sentence_encoder: How the prior makes a text's vector, if not as the mean of its tokens: the backbone's
            pooling `modes`, `dense` layers, `prompt` and `max_seq_length`.
        pack: What the pack recorded: its graph's source and licence, its backbone and its fingerprint.
        task_settings: How training read its inputs, so that evaluation and the pipeline do the same.
        output_gain: With `residual`, what is added after the last layer is multiplied by this. Hidden states are far
            longer than word embeddings, and the gain lets one learning rate suit both projections.
        knowledge_bert_version: The version that wrote the checkpoint.
    """

    model_type = "knowledge_bert"
    sub_configs = {"text_config": AutoConfig}
    _auto_class = "AutoConfig"

    text_config: Any = None
    fusion: str = "residual"
    num_entities: int = 0
    knowledge_dim: int = 256
    vectors_in_word_space: bool = False
    knowledge_dropout: float | None = None
    mention_dropout: float | None = None
    freeze_entity_table: bool = True
    add_pad_embedding: bool = False
    pooling: Pooling = "backbone"
    knowledge_in_first_token: bool = False
    has_pooler: bool = True
    has_tagger: bool = False
    num_relations: int = 0
    prior: dict[str, Any] | None = None
    sentence_encoder: dict[str, Any] | None = None
    pack: dict[str, Any] | None = None
    task_settings: dict[str, Any] | None = None
    output_gain: float = 5.0  # formats 1 and 2 store none, and have this
    format_version: int = FORMAT_VERSION
    knowledge_bert_version: str | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        check_format_version(self.format_version, "This checkpoint")
        self.format_version = FORMAT_VERSION
        check_choice("fusion", self.fusion, FUSIONS)
        check_choice("pooling", self.pooling, get_args(Pooling))
        if not isinstance(self.text_config, PreTrainedConfig):
            # Only transformers' own classes are built here, so a stored configuration can never bring code.
            stored = {"model_type": "bert", **(self.text_config or {})}
            family_named(stored["model_type"])
            self.text_config = CONFIG_MAPPING[stored["model_type"]](**stored)
        if not family_of(self.text_config).takes_soft_positions and FUSIONS[self.fusion].needs_soft_positions:
            raise ValueError(
                f"fusion={self.fusion!r} needs soft positions, and a {self.text_config.model_type} backbone's "
                "attention ignores position_ids. Choose another fusion or backbone."
            )
        for name in "knowledge_dropout", "mention_dropout":
            if getattr(self, name) is None:
                setattr(
                    self, name, FUSIONS[self.fusion].default_dropouts.get(name, 0.0) if self.backbone_dropout else 0.0
                )
            if not 0 <= getattr(self, name) < 1:
                raise ValueError(f"{name}={getattr(self, name)} is no share. Give a value from 0 to below 1.")
        if self.vectors_in_word_space and self.knowledge_dim != self.embedding_size:
            raise ValueError(
                f"Vectors of width {self.knowledge_dim} cannot stand in for word embeddings of width "
                f"{self.embedding_size}. Set vectors_in_word_space=False."
            )
        kwargs.pop("transformers_weights", None)  # it could name a pickle as the file to load
        # A checkpoint has only its own task's code.
        own = {
            auto_class: place
            for auto_class, place in (kwargs.get("auto_map") or {}).items()
            if (found := re.fullmatch(r"modeling_\w+\.(\w+)", str(place))) and found[1] in (self.architectures or ())
        }
        super().__post_init__(**{**kwargs, "auto_map": own | _AUTO_MAP})

    def save_pretrained(self, *args: Any, **kwargs: Any) -> None:
        self.knowledge_bert_version = __version__
        super().save_pretrained(*args, **kwargs)

    @property
    def embedding_size(self) -> int:
        return embedding_size(self.text_config)

    @property
    def backbone_dropout(self) -> float:
        return getattr(self.text_config, "hidden_dropout_prob", getattr(self.text_config, "dropout", 0.1))

    @property
    def hidden_size(self) -> int:
        return self.text_config.hidden_size

    @property
    def knowledge_signature(self) -> int:
        return knowledge_signature(self.fusion, (self.pack or {}).get("fingerprint"))
