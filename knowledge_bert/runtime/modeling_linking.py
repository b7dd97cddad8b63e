"""The model of an entity linker."""

from copy import deepcopy

import torch
from transformers import AutoModel, PreTrainedModel

from .configuration import KnowledgeBertConfig
from .linker_index import NameIndex
from .modeling_tagging import TaggingModel
from .pipeline_linking import LinkingPipeline


class KnowledgeBertForEntityLinking(TaggingModel):
    """An index of a graph's names, the encoder that it was made with, and a tagger of mentions.

    `train(task="entity-linking")` makes one, and its `entity-linking` pipeline runs it. `forward` is the tagger: it
    gives each token's logits for lying outside a mention, beginning one, and going on with one.
    """

    _auto_class = "AutoModelForTextEncoding"  # transformers has no class for this task
    _prior_class = NameIndex
    _pipeline_class = LinkingPipeline

    def __init__(self, config: KnowledgeBertConfig) -> None:
        super().__init__(config)
        self.frozen_encoder = None
        if config.has_tagger:
            self.frozen_encoder = AutoModel.from_config(config.text_config, dtype=torch.get_default_dtype())
            self.frozen_encoder.pooler = None
        self.post_init()

    @property
    def name_encoder(self) -> PreTrainedModel:
        return (self.frozen_encoder or self.model.backbone).eval()

    def prepare_for_fine_tuning(self) -> None:
        # Tagging would draw all names together, so the index keeps the encoder as it was.
        self.frozen_encoder = (self.frozen_encoder or deepcopy(self.model.backbone)).requires_grad_(False)
        self.config.has_tagger = True
