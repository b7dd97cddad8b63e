"""What differs between the supported families of backbone. The modules themselves are transformers' own."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor
from transformers import PreTrainedConfig

# A head gets the modules that transformers puts on the encoder, the encoder's output and the attention mask.
Head = Callable[[Any, Any, Tensor], Tensor]


def mean_of_tokens(hidden_states: Tensor, mask: Tensor) -> Tensor:
    weights = mask[..., None].to(hidden_states)  # with a device_map, the last layer may lie on another device
    return (hidden_states * weights).sum(1) / weights.sum(1).clamp(min=1)


def _pooler_head(head: Any, output: Any, mask: Tensor) -> Tensor:
    return head.classifier(head.dropout(output.pooler_output))


def _first_token_head(head: Any, output: Any, mask: Tensor) -> Tensor:
    return head.classifier(output.last_hidden_state)


def _distilbert_head(head: Any, output: Any, mask: Tensor) -> Tensor:
    return head.classifier(head.dropout(head.pre_classifier(output.last_hidden_state[:, 0]).relu()))


def _deberta_head(head: Any, output: Any, mask: Tensor) -> Tensor:
    return head.classifier(head.dropout(head.pooler(output.last_hidden_state)))


def _modernbert_head(head: Any, output: Any, mask: Tensor) -> Tensor:
    states = output.last_hidden_state
    pooled = mean_of_tokens(states, mask) if head.head.config.classifier_pooling == "mean" else states[:, 0]
    return head.classifier(head.drop(head.head(pooled)))


class Family(NamedTuple):
    sequence_head: Head
    pool: Callable[[Any, Tensor], Tensor] = lambda encoder, states: encoder.pooler(states)
    token_head: tuple[str, ...] = ("dropout", "classifier")
    span_head: tuple[str, ...] = ("qa_outputs",)
    positions_follow_pad_id: bool = False
    takes_token_types: bool = True
    takes_soft_positions: bool = True
    slides_attention: bool = False


FAMILIES = {
    "bert": Family(_pooler_head),
    "roberta": Family(_first_token_head, positions_follow_pad_id=True),
    "xlm-roberta": Family(_first_token_head, positions_follow_pad_id=True),
    "distilbert": Family(_distilbert_head, span_head=("dropout", "qa_outputs"), takes_token_types=False),
    "mpnet": Family(
        _first_token_head, positions_follow_pad_id=True, takes_token_types=False, takes_soft_positions=False
    ),
    "albert": Family(_pooler_head, lambda encoder, states: encoder.pooler_activation(encoder.pooler(states[:, 0]))),
    "electra": Family(_first_token_head),
    "deberta-v2": Family(_deberta_head, takes_soft_positions=False),
    "modernbert": Family(
        _modernbert_head,
        token_head=("head", "drop", "classifier"),
        span_head=("head", "drop", "classifier"),
        takes_token_types=False,
        slides_attention=True,
    ),
}


def family_of(config: PreTrainedConfig) -> Family:
    return family_named(config.model_type)


def family_named(model_type: str) -> Family:
    if model_type == "knowledge_bert":
        raise ValueError("This is already a knowledge_bert checkpoint. Open it with from_pretrained().")
    if model_type not in FAMILIES:
        raise ValueError(f"A backbone of type {model_type!r} is not supported. Choose one of: {', '.join(FAMILIES)}.")
    return FAMILIES[model_type]


def embedding_size(config: PreTrainedConfig) -> int:
    return getattr(config, "embedding_size", config.hidden_size)


def max_positions(config: PreTrainedConfig) -> int:
    unused = config.pad_token_id + 1 if family_of(config).positions_follow_pad_id else 0
    return config.max_position_embeddings - unused
