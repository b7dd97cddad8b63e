"""From a text's tokens to its one vector, as the maker of a sentence encoder meant it."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .modeling_families import mean_of_tokens


def _places(mask: Tensor) -> Tensor:
    """Each attended token's number, from 1."""
    return mask.long().cumsum(1) * mask.long()


# By sentence-transformers' names. Each gets the tokens' states, and the `_places` of those that are pooled.
POOLING_MODES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cls": lambda states, places: mean_of_tokens(states, _places(places > 0) == 1),
    "max": lambda states, places: states.masked_fill(places[..., None] == 0, torch.finfo(states.dtype).min).amax(1),
    "mean": lambda states, places: mean_of_tokens(states, places > 0),
    "mean_sqrt_len_tokens": lambda states, places: (
        mean_of_tokens(states, places > 0) * (places > 0).sum(1, keepdim=True).sqrt()
    ),
    "weightedmean": mean_of_tokens,
    "lasttoken": lambda states, places: mean_of_tokens(states, places == places.amax(1, keepdim=True)),
}
ACTIVATIONS = {"Identity": nn.Identity, "Tanh": nn.Tanh, "ReLU": nn.ReLU, "GELU": nn.GELU, "Sigmoid": nn.Sigmoid}


class FrozenDense(nn.Module):
    """Its weights are buffers, as a prior was fitted on what they give."""

    weight: Tensor
    bias: Tensor

    def __init__(self, in_features: int, out_features: int, activation: str, normalizes_input: bool) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(out_features, in_features))
        self.register_buffer("bias", torch.zeros(out_features))
        self.activation, self.normalizes_input = ACTIVATIONS[activation](), normalizes_input

    def forward(self, vectors: Tensor) -> Tensor:
        vectors = functional.normalize(vectors, dim=-1) if self.normalizes_input else vectors
        return self.activation(functional.linear(vectors, self.weight.float(), self.bias.float()))


class SentencePooling(nn.Module):
    """`layout` is the configuration's `sentence_encoder`. Without one, a text's vector is the mean of its tokens.

    Only a vector's direction counts. Where all of an encoder's vectors lie close together, their `centre` is taken
    out, so that a cosine means about the same with every encoder.
    """

    centre: Tensor | None

    def __init__(self, hidden_size: int, layout: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self.layout = layout = dict(layout or {})
        self.modes, dense = layout.get("modes", ["mean"]), layout.get("dense", [])
        self.dense = nn.Sequential(*(FrozenDense(**each) for each in dense))
        self.width = dense[-1]["out_features"] if dense else len(self.modes) * hidden_size
        self.register_buffer("centre", torch.zeros(self.width) if layout.get("is_centred") else None)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        places = _places(mask.to(states.device))
        places = places * (places > self.layout.get("unpooled_tokens", 0))
        vectors = self.dense(torch.cat([POOLING_MODES[mode](states.float(), places) for mode in self.modes], -1))
        return vectors if self.centre is None else functional.normalize(vectors, dim=-1) - self.centre

    def set_centre(self, centre: Tensor) -> None:
        self.centre, self.layout["is_centred"] = centre, True
