"""The model that finds the answer to a question."""

from typing import Any

from torch import Tensor
from torch.nn import functional
from transformers import AutoModelForQuestionAnswering
from transformers.modeling_outputs import QuestionAnsweringModelOutput
from transformers.utils import can_return_tuple

from .modeling import ModelWithHead
from .pipeline_answering import AnsweringPipeline


class KnowledgeBertForQuestionAnswering(ModelWithHead):
    """Scores for each token as the start and the end of the answer."""

    _auto_class = "AutoModelForQuestionAnswering"
    _stock_class = AutoModelForQuestionAnswering
    _pipeline_class = AnsweringPipeline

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
        start_positions: Tensor | None = None,
        end_positions: Tensor | None = None,
        **kwargs: Any,
    ) -> QuestionAnsweringModelOutput:
        text = input_ids, attention_mask, token_type_ids, position_ids, inputs_embeds
        output = self.model(*text, knowledge_ids, knowledge_embeds, knowledge_signature, return_dict=True, **kwargs)
        logits = self._apply_head(self.model.family.span_head, output.last_hidden_state)
        starts, ends = logits[..., 0].contiguous(), logits[..., 1].contiguous()
        loss = None
        if start_positions is not None and end_positions is not None:
            length = starts.shape[1]  # a position past the input is ignored
            loss = (
                functional.cross_entropy(starts, start_positions.view(-1).clamp(0, length), ignore_index=length)
                + functional.cross_entropy(ends, end_positions.view(-1).clamp(0, length), ignore_index=length)
            ) / 2
        return QuestionAnsweringModelOutput(loss, starts, ends, output.hidden_states, output.attentions)
