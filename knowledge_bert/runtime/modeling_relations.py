"""The model that says how two spans of a text are related."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModelForSequenceClassification
from transformers.modeling_outputs import SequenceClassifierOutput
from transformers.utils import can_return_tuple

from .configuration import KnowledgeBertConfig
from .modeling import ModelWithHead
from .modeling_families import mean_of_tokens
from .pipeline_relations import RelationPipeline
from .reading_pairs import statement_count


class KnowledgeBertForRelationClassification(ModelWithHead):
    """One label for a pair of spans. Its `relation-classification` pipeline makes its inputs from a text.

    Beside the inputs of `KnowledgeBertModel`, `forward` takes:

    - `spans`, `[batch, 4]`: the head's first token and the one after its last, and the same for the tail. Padding
      is not counted.
    - `statements`, `[batch, 8]`: what the graph states between their entities; 0 means nothing.
    """

    _auto_class = "AutoModelForNextSentencePrediction"  # transformers has no class for this task
    _stock_class = AutoModelForSequenceClassification
    _pipeline_class = RelationPipeline

    def _own_head(self, config: KnowledgeBertConfig) -> dict[str, nn.Module]:
        return {
            "dropout": nn.Dropout(config.backbone_dropout),
            "classifier": nn.Linear(3 * config.hidden_size, config.num_labels),
            "statements": nn.Embedding(statement_count(config.num_relations), config.num_labels, padding_idx=0),
        }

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
        spans: Tensor | None = None,
        statements: Tensor | None = None,
        labels: Tensor | None = None,
        **kwargs: Any,
    ) -> SequenceClassifierOutput:
        if spans is None:
            raise ValueError("`spans` is missing. The relation-classification pipeline makes this model's inputs.")
        text = input_ids, attention_mask, token_type_ids, position_ids, inputs_embeds
        output = self.model(*text, knowledge_ids, knowledge_embeds, knowledge_signature, return_dict=True, **kwargs)
        states = output.last_hidden_state
        mask = spans.new_ones(states.shape[:2]) if attention_mask is None else attention_mask
        places = mask.long().cumsum(1) - 1
        inside = [mask.bool() & (spans[:, at, None] <= places) & (places < spans[:, at + 1, None]) for at in (0, 2)]
        means = torch.cat([mean_of_tokens(states, each) for each in (mask, *inside)], -1)
        logits = self._apply_head(("dropout", "classifier"), means)
        if statements is not None:
            logits = logits + self.head["statements"](statements).sum(1)
        loss = None if labels is None else functional.cross_entropy(logits, labels.view(-1).to(logits.device))
        return SequenceClassifierOutput(loss, logits, output.hidden_states, output.attentions)
