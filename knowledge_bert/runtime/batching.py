"""Run a model over many short inputs, with little padding."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel, TokenizersBackend
from transformers.tokenization_utils_base import TruncationStrategy

from .modeling_families import max_positions
from .modeling_pooling import SentencePooling
from .tokenization_layout import lock_of

_TOKENS_A_BATCH, _TOKENS_ON_AN_ACCELERATOR = 1024, 32_768
_PADDING_A_BATCH = 100


def plain_ids(tokenizer: Any, texts: Sequence[str], max_length: int | None) -> list[list[int]]:
    """By the stock method, as a tokenizer of ours would lay knowledge in. Uncut texts get no special tokens."""
    options: dict[str, Any] = {"add_special_tokens": False, "verbose": False}
    if max_length:
        options = {"truncation_strategy": TruncationStrategy.LONGEST_FIRST, "max_length": max_length}
    with lock_of(tokenizer):
        return TokenizersBackend._encode_plus(tokenizer, list(texts), **options)["input_ids"]


def pool_inputs(
    encoder: PreTrainedModel,
    tokenizer: Any,
    inputs: Sequence[Mapping[str, Any]],
    pooling: SentencePooling | None,
    on_batch: Callable[[int], Any] = int,
) -> torch.Tensor:
    """Each input's vector; without a `pooling`, the pooler's output. Inputs of like length run together."""
    vectors = torch.zeros(len(inputs), pooling.width if pooling else encoder.config.hidden_size)
    lengths = np.array([len(each["input_ids"]) for each in inputs])
    waiting = np.argsort(-lengths, kind="stable")
    tokens = _TOKENS_A_BATCH if encoder.device.type == "cpu" else _TOKENS_ON_AN_ACCELERATOR
    while len(waiting):
        longest = lengths[waiting[0]]
        rows, waiting = np.split(waiting, [max(tokens // longest, 1)])
        batch = {"attention_mask": torch.tensor(np.arange(longest) < lengths[rows, None], device=encoder.device).long()}
        for name in inputs[0].keys() - {"attention_mask"}:
            filler = [tokenizer.pad_token_id if name == "input_ids" else 0]
            padded = [inputs[row][name] + filler * (longest - lengths[row]) for row in rows]
            batch[name] = torch.tensor(padded, device=encoder.device)
        output = encoder(**batch)
        pooled = pooling(output.last_hidden_state, batch["attention_mask"]) if pooling else output.pooler_output
        vectors[rows] = pooled.float().cpu()
        on_batch(len(rows))
    return vectors


def plain_inputs(
    encoder: PreTrainedModel, tokenizer: Any, texts: Sequence[str], pooling: SentencePooling | None
) -> list[dict[str, list[int]]]:
    """Cut to the length that the encoder was made for."""
    most = max_positions(encoder.config)
    most = min(pooling.layout.get("max_seq_length", most), most) if pooling else most
    return [{"input_ids": ids} for ids in plain_ids(tokenizer, texts, most)] if texts else []


def _batches(lengths: Sequence[int], size: int, most_padding: float) -> list[list[int]]:
    """Indices by length. A batch ends early where the next input would cost more in padding than a new batch does."""
    batches: list[list[int]] = []
    padding = 0
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batches:
            padding += len(batches[-1]) * (lengths[index] - lengths[batches[-1][-1]])
        if not batches or len(batches[-1]) == size or padding > most_padding:
            batches.append([])
            padding = 0
        batches[-1].append(index)
    return batches


def logits_of(forward: Any, tokenizer: Any, inputs: Sequence[dict[str, Any]], batch_size: int) -> list[np.ndarray]:
    """Each input's logits, without padding. Inputs of like length run together."""
    logits = {}
    # On an accelerator, padding is nearly free and a batch is not.
    most_padding = math.inf if torch.accelerator.is_available() else _PADDING_A_BATCH
    for indices in _batches([len(each["input_ids"]) for each in inputs], batch_size, most_padding):
        batch = tokenizer.pad([inputs[i] for i in indices], padding_side="right", return_tensors="pt")
        for index, row in zip(indices, forward(batch), strict=True):
            logits[index] = row[: len(inputs[index]["input_ids"])] if row.ndim > 1 else row
    return [logits[index] for index in range(len(inputs))]
