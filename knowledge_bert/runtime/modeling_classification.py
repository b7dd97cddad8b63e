"""The model that classifies a text or a pair."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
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
from .modeling_prior import ClassPrior
from .pipeline_classification import ClassificationPipeline


def _in_float32(device: str) -> AbstractContextManager:
    """A prior multiplies its cosines by 100 or so, and bfloat16 has under three digits."""
    return torch.autocast(device, enabled=False) if torch.is_autocast_enabled(device) else nullcontext()


@dataclass
class ClassifierOutputWithEvidence(SequenceClassifierOutput):
    """`evidence` and `fit` are those of `ClassPrior`. `output_evidence=True` and `output_fit=True` ask for them."""

    evidence: Tensor | None = None
    fit: Tensor | None = None


class KnowledgeBertForSequenceClassification(ModelWithHead):
    """One label, several labels or a number for each input, as `problem_type` or else the labels' type says."""

    _auto_class = "AutoModelForSequenceClassification"
    _stock_class = AutoModelForSequenceClassification
    _prior_class = ClassPrior
    _pipeline_class = ClassificationPipeline
    _pools = True

    def _own_head(self, config: KnowledgeBertConfig) -> dict[str, nn.Module] | None:
        if config.pooling != "mean":
            return None
        return {
            "dropout": nn.Dropout(config.backbone_dropout),
            "classifier": nn.Linear(config.hidden_size, config.num_labels),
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
        labels: Tensor | None = None,
        output_evidence: bool = False,
        output_fit: bool = False,
        **kwargs: Any,
    ) -> SequenceClassifierOutput:
        text = input_ids, attention_mask, token_type_ids, position_ids, inputs_embeds
        knowledge = knowledge_ids, knowledge_embeds, knowledge_signature
        output = self.model(*text, *knowledge, output_backbone_state=True, return_dict=True, **kwargs)
        states = output.last_hidden_state
        mask = states.new_ones(states.shape[:2]) if attention_mask is None else attention_mask
        if self.config.pooling == "mean":
            logits = self._apply_head(("dropout", "classifier"), mean_of_tokens(states, mask))
        else:
            logits = self.model.family.sequence_head(self.head, output, mask)
        evidence = fit = None
        if self.prior is not None:
            with _in_float32(states.device.type):
                pooled, table = self.model.sentence_pooling(output.backbone_state, mask), self.model.entity_table
                vectors = None if table is None or knowledge_ids is None else table(knowledge_ids)
                text, cosines = self.prior.compared(pooled)
                of_prior = self.prior(text, cosines, mask.bool(), input_ids, knowledge_ids, vectors)
                logits = logits.float() + of_prior.to(logits.device)
                if output_evidence:
                    evidence = self.prior.evidence(cosines, logits)
                if output_fit:
                    fit = self.prior.fit(text, cosines, mask.bool(), None if vectors is None else knowledge_ids)
        loss = None if labels is None else self._loss(logits, labels)
        return ClassifierOutputWithEvidence(loss, logits, output.hidden_states, output.attentions, evidence, fit)

    def _loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        if self.config.problem_type is None:
            kind = "multi_label" if labels.is_floating_point() else "single_label"
            self.config.problem_type = "regression" if self.config.num_labels == 1 else f"{kind}_classification"
        if self.config.problem_type == "single_label_classification":
            return functional.cross_entropy(logits, labels.view(-1).to(logits.device))
        logits = logits.float()  # half precision ends at 65,504, and the loss is a square
        targets = labels.to(logits).view_as(logits)
        if self.config.problem_type == "regression":
            return functional.mse_loss(logits, targets)
        return functional.binary_cross_entropy_with_logits(logits, targets)
