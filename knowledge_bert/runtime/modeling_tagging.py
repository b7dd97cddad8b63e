"""The models that give each token a tag."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers import AutoModelForTokenClassification
from transformers.modeling_outputs import TokenClassifierOutput
from transformers.utils import can_return_tuple

from .modeling import ModelWithHead
from .modeling_prior import TagPrior
from .pipeline_tagging import TaggingPipeline


class TaggingModel(ModelWithHead):
    _stock_class = AutoModelForTokenClassification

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
        labels: Tensor | None = None,
        **kwargs: Any,
    ) -> TokenClassifierOutput:
        text = input_ids, attention_mask, token_type_ids, position_ids, inputs_embeds
        output = self.model(*text, knowledge_ids, knowledge_embeds, knowledge_signature, return_dict=True, **kwargs)
        logits = self._apply_head(self.model.family.token_head, output.last_hidden_state)
        if isinstance(self.prior, TagPrior):
            entities = logits.new_zeros(logits.shape[:2], dtype=torch.long) if knowledge_ids is None else knowledge_ids
            logits = logits.float() + self.prior(entities).to(logits.device)
        loss = (
            None
            if labels is None
            else functional.cross_entropy(logits.flatten(0, 1), labels.flatten().to(logits.device))
        )
        return TokenClassifierOutput(loss, logits, output.hidden_states, output.attentions)


class KnowledgeBertForTokenClassification(TaggingModel):
    """A label for each token. Positions labelled -100 are left out of the loss."""

    _auto_class = "AutoModelForTokenClassification"
    _prior_class = TagPrior
    _pipeline_class = TaggingPipeline
