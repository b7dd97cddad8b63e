"""What the priors of all tasks share."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from ..runtime.modeling_prior import PriorModule


class Blend(NamedTuple):
    """How a fine-tuned model and its prior become one model.

    Attributes:
        encoder: The share of fine-tuning's change to the encoder that is kept.
        head: The weight of the head's logits.
        prior: The weight of the prior's.
    """

    encoder: float = 1.0
    head: float = 1.0
    prior: float = 1.0


class Prior(ABC):
    """Each has a `fit` and a `scores` for its own task. The attributes hold once it is fitted.

    Attributes:
        facts: For the log and the card.
        blend: With a fine-tuned model, if there is to be one.
        wants_fine_tuning: Whether the encoder is likely to gain by the labelled rows.
        threshold: Its own, for several labels a text.
    """

    facts: list[tuple[str, object]]
    blend = Blend()
    wants_fine_tuning = True
    threshold: float | None = None

    @abstractmethod
    def module(self) -> PriorModule:
        """What a model takes with `set_prior`, and a checkpoint stores."""


class StoredPrior(Prior):
    """That of a checkpoint which has only a prior, and is now to be fine-tuned."""

    def __init__(self, module: PriorModule, blend: Blend, threshold: float | None) -> None:
        self._module, self.blend, self.threshold, self.facts = module, blend, threshold, []

    def module(self) -> PriorModule:
        return self._module
