"""Train an encoder on a graph: an entity's names and the sentences of its definition belong together."""

import random
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional
from tqdm.auto import tqdm
from transformers import get_linear_schedule_with_warmup

from ..files.hashing import digest
from ..runtime.batching import plain_ids, pool_inputs
from ..runtime.storage_files import replacing
from .encoder import Encoder
from .graph import KnowledgeGraph
from .hierarchy import parents_matrix

_PAIRS_A_STEP = 96
_FEWEST_ENTITIES = 16
_MOST_EPOCHS = 20  # a small graph would be learnt by heart
_TOKENS = 40
_LEARNING_RATE = 1e-4
_COSINE_SCALE = 20
_SHARE_IN_FOCUS = 0.75
_SHARE_OF_OWN_NAMES = 0.6
_SHORTEST_SENTENCE = 16  # in bytes
_SENTENCE_BREAK = re.compile(r"(?<=[^\W\d_A-Z]{2}[.!?])\s+(?=[A-Z])|;\s|(?<=[。！？；])")

Batch = list[tuple[str, str]]


def _pair(entity: dict[str, Any], draw: random.Random) -> tuple[str, str] | None:
    """One of its names, with another or with a sentence of its definition."""
    names = list({each.casefold(): each for each in (entity["name"], *entity["aliases"])}.values())
    name = names.pop(0 if draw.random() < _SHARE_OF_OWN_NAMES else draw.randrange(len(names)))
    sentences = [
        each for each in _SENTENCE_BREAK.split(entity["definition"]) if len(each.encode()) >= _SHORTEST_SENTENCE
    ]
    kinds = [each for each in (names, sentences) if each and each != [name]]
    return (name, draw.choice(draw.choice(kinds))) if kinds else None


def batches_of(graph: KnowledgeGraph, focus: np.ndarray, steps: int) -> list[Batch]:
    """Most pairs are of the entities at the positions `focus`. Each comes with a sibling, as a hard negative."""
    draw, parents = random.Random(0), parents_matrix(graph).tocsr()
    children, entities = parents.T.tocsr(), graph.entities.select(["name", "aliases", "definition"])
    focus = focus if len(focus) else np.arange(len(graph))

    def drawn() -> Iterator[int]:
        for _ in range(5 * _PAIRS_A_STEP):  # many entities may have only a name
            yield (position := draw.choice(focus) if draw.random() < _SHARE_IN_FOCUS else draw.randrange(len(graph)))
            if len(above := parents[position].indices):
                yield draw.choice(children[draw.choice(above)].indices)

    def batch() -> dict[int, tuple[str, str]]:
        pairs: dict[int, tuple[str, str]] = {}
        texts: set[str] = set()  # a text that two entities share would be its own negative
        for position in drawn():
            pair = position not in pairs and _pair(entities.slice(position, 1).to_pylist()[0], draw)
            if pair and texts.isdisjoint(pair):
                pairs[position] = pair
                texts.update(pair)
            if len(pairs) == _PAIRS_A_STEP:
                break
        return pairs

    batches = [batch() for _ in range(steps)]
    if (count := len(set().union(*batches))) < _FEWEST_ENTITIES:
        raise ValueError(
            f"--adapt_encoder learns from aliases and definitions, and found {count} entities with either. It takes "
            f"{_FEWEST_ENTITIES}. Add some to the graph, or remove the flag."
        )
    return [list(each.values()) for each in batches if len(each) > 1][
        : _MOST_EPOCHS * count // min(count, _PAIRS_A_STEP)
    ]


def _loss(encoder: Encoder, batch: Batch) -> Tensor:
    """InfoNCE in both directions. The batch's other pairs are the negatives."""
    ids = plain_ids(encoder.tokenizer, [text for pair in batch for text in pair], _TOKENS)
    with torch.autocast(encoder.backbone.device.type, torch.bfloat16, enabled=encoder.in_bf16):
        vectors = pool_inputs(
            encoder.backbone, encoder.tokenizer, [{"input_ids": each} for each in ids], encoder.pooling
        )
    vectors = functional.normalize(vectors, dim=-1)
    logits, own = _COSINE_SCALE * vectors[::2] @ vectors[1::2].T, torch.arange(len(batch))
    return functional.cross_entropy(logits, own) + functional.cross_entropy(logits.T, own)


@torch.enable_grad()
def _trained(encoder: Encoder, batches: list[Batch]) -> dict[str, Tensor]:
    """The weights of a copy of its layers. It runs without dropout, which on a CPU takes much of the time."""
    copy = encoder.with_weights({})
    if copy.backbone.device.type == "cpu":  # there, the fused attention's gradient is very slow on short texts
        copy.backbone.set_attn_implementation("eager")
    weights = {
        name: each
        for name, each in copy.backbone.eval().requires_grad_(False).named_parameters()
        if not name.startswith(("embeddings.", "pooler."))
    }
    optimizer = torch.optim.Adam([each.requires_grad_() for each in weights.values()], _LEARNING_RATE, fused=True)
    schedule = get_linear_schedule_with_warmup(optimizer, len(batches) // 15, len(batches))
    for batch in tqdm(batches, desc="Adapting the encoder", unit="step", delay=1, mininterval=1):
        _loss(copy, batch).backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    return {name: each.detach().cpu() for name, each in weights.items()}


def adapted(encoder: Encoder, batches: list[Batch], share: float) -> Encoder:
    """A copy that is moved this `share` of the way to one that is trained on the batches, which is cached."""
    lesson = repr((encoder.fingerprint(), batches, _TOKENS, _LEARNING_RATE, _COSINE_SCALE))
    path = encoder.cache_root / "adapted" / f"{digest([np.frombuffer(lesson.encode(), np.uint8)])}.safetensors"
    try:
        weights = load_file(path)
    except (OSError, SafetensorError):
        weights = _trained(encoder, batches)
        with suppress(OSError, SafetensorError):  # the run needs no cache
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as partial:
                save_file(weights, partial)
    start = encoder.backbone.state_dict()
    return encoder.with_weights({name: start[name].cpu().lerp(each, share) for name, each in weights.items()})
