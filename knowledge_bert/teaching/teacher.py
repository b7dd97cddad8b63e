"""What a task is given to teach a model with, and what it reports back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from torch import Tensor

if TYPE_CHECKING:
    from ..knowledge.finding import Finder
    from ..knowledge.pack import KnowledgePack
    from .meanings import Meanings


class Teacher(NamedTuple):
    """`prior` is "graph" or "names". Without a pack there is no `finder`, and the labels have only their own names."""

    prior: str
    meanings: Meanings
    pack: KnowledgePack | None
    finder: Finder | None
    declares_labels: bool
    cache_dir: str | None
    in_bf16: bool  # whether the encoder runs so


class Blend(NamedTuple):
    """How a fine-tuned model and its prior become one model.

    Attributes:
        encoder: The share of fine-tuning's change to the encoder that is kept.
        head: The weight of the head's logits.
        prior: The weight of the prior's.
    """

    encoder: float
    head: float
    prior: float


class Lesson(NamedTuple):
    """
    Attributes:
        buffers: Those of the model's prior.
        facts: For the log and the card.
        wants_fine_tuning: Whether the encoder is likely to gain by the examples.
        threshold: The prior's own, for several labels a text.
    """

    buffers: Mapping[str, Tensor]
    facts: list[tuple[str, object]]
    blend: Blend
    wants_fine_tuning: bool = True
    threshold: float | None = None
