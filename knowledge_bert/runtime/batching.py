"""Run a model over many short inputs, with little padding."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from transformers import BatchEncoding, PreTrainedModel, TokenizersBackend
from transformers.tokenization_utils_base import TruncationStrategy

from .modeling_families import max_positions
from .modeling_pooling import SentencePooling
from .tokenization_layout import lock_of

_TOKENS_A_BATCH, _TOKENS_ON_AN_ACCELERATOR = 1024, 32_768
_INPUTS_A_BATCH, _INPUTS_ON_AN_ACCELERATOR = 32, 256
_PADDING_A_BATCH = 100


def plain_ids(tokenizer: Any, texts: Sequence[str], max_length: int | None) -> list[list[int]]:
    """By the stock method, as a tokenizer of ours would lay knowledge in. Uncut texts get no special tokens."""
    options: dict[str, Any] = {"add_special_tokens": False, "verbose": False}
    if max_length:
        options = {"truncation_strategy": TruncationStrategy.LONGEST_FIRST, "max_length": max_length}
    with lock_of(tokenizer):
        return TokenizersBackend._encode_plus(tokenizer, list(texts), **options)["input_ids"]


def is_on_accelerator(model: Any) -> bool:
    """An export has no `model`, and runs on the CPU."""
    return model is not None and model.device.type != "cpu"


@contextmanager
def for_varying_lengths() -> Iterator[None]:
    """cuDNN's attention makes a plan for each new shape, which takes far longer than the batch does."""
    was_enabled = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(was_enabled)


def batch_size_for(model: Any) -> int:
    return _INPUTS_ON_AN_ACCELERATOR if is_on_accelerator(model) else _INPUTS_A_BATCH


def padded(tokenizer: Any, inputs: Sequence[Mapping[str, Any]]) -> BatchEncoding:
    """On the right, by whole arrays: `tokenizer.pad` goes row by row."""
    batch = {}
    for name in inputs[0]:
        lengths = np.array([len(each[name]) for each in inputs])
        values = np.full((len(inputs), lengths.max()), tokenizer.pad_token_id if name == "input_ids" else 0, np.int64)
        values[np.arange(lengths.max()) < lengths[:, None]] = [value for each in inputs for value in each[name]]
        batch[name] = torch.from_numpy(values)
    return BatchEncoding(batch)


@for_varying_lengths()
def pool_inputs(
    encoder: PreTrainedModel,
    tokenizer: Any,
    inputs: Sequence[Mapping[str, Any]],
    pooling: SentencePooling | None,
    on_batch: Callable[[np.ndarray], Any] = len,
) -> torch.Tensor:
    """Each input's vector; without a `pooling`, the pooler's output. Inputs of like length run together."""
    vectors = torch.zeros(len(inputs), pooling.width if pooling else encoder.config.hidden_size)
    lengths = np.array([len(each["input_ids"]) for each in inputs])
    waiting = np.argsort(-lengths, kind="stable")
    tokens = _TOKENS_ON_AN_ACCELERATOR if is_on_accelerator(encoder) else _TOKENS_A_BATCH
    while len(waiting):
        rows, waiting = np.split(waiting, [max(tokens // lengths[waiting[0]], 1)])
        masked = [{**inputs[row], "attention_mask": [1] * lengths[row]} for row in rows]
        batch = padded(tokenizer, masked).to(encoder.device)
        output = encoder(**batch)
        pooled = pooling(output.last_hidden_state, batch["attention_mask"]) if pooling else output.pooler_output
        vectors[rows] = pooled.float().cpu()
        on_batch(rows)
    return vectors


def plain_inputs(
    encoder: PreTrainedModel, tokenizer: Any, texts: Sequence[str], pooling: SentencePooling | None
) -> list[dict[str, list[int]]]:
    """Cut to the length that the encoder was made for."""
    most = max_positions(encoder.config)
    most = min(pooling.layout.get("max_seq_length", most), most) if pooling else most
    return [{"input_ids": ids} for ids in plain_ids(tokenizer, texts, most)] if texts else []


def _batches(lengths: Sequence[int], size: int, most_padding: float, most_tokens: float) -> list[list[int]]:
    """Indices by length. A batch ends early where the next input would cost more in padding than a new batch does."""
    batches: list[list[int]] = []
    padding = 0
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batches:
            padding += len(batches[-1]) * (lengths[index] - lengths[batches[-1][-1]])
        is_full = batches and (len(batches[-1]) == size or len(batches[-1]) * lengths[index] >= most_tokens)
        if not batches or is_full or padding > most_padding:
            batches.append([])
            padding = 0
        batches[-1].append(index)
    return batches


def logits_of(
    forward: Any,
    tokenizer: Any,
    groups: Iterable[Sequence[dict[str, Any]]],
    batch_size: int,
    outputs: tuple[str, ...] = ("logits",),
) -> list[np.ndarray]:
    """The outputs of each input, without padding. Those of a group that are of like length run together.

    Nothing is fetched until the end, so an accelerator works on one batch while the next is tokenized and padded.
    """
    # On an accelerator, padding is nearly free, and memory is what runs out.
    limits = (math.inf, _TOKENS_ON_AN_ACCELERATOR) if is_on_accelerator(forward.model) else (_PADDING_A_BATCH, math.inf)
    lengths: list[int] = []
    running = []
    for inputs in groups:
        first = len(lengths)
        lengths += [len(each["input_ids"]) for each in inputs]
        for indices in _batches(lengths[first:], batch_size, *limits):
            running.append((first, indices, forward(padded(tokenizer, [inputs[i] for i in indices]), outputs)))
    rows = {
        first + index: row
        for first, indices, found in running
        for index, row in zip(indices, found.cpu().numpy(), strict=True)
    }
    return [rows[index][:length] if rows[index].ndim > 1 else rows[index] for index, length in enumerate(lengths)]
