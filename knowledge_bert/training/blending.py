"""Join a fine-tuned model with its prior.

The model is fine-tuned without the prior: beside one that has already fitted the examples, it would learn little. Its
encoder is then moved part of the way back to where it began, which the prior was fitted on. That gains about as much as
running both encoders would (Wortsman et al. 2022, Robust fine-tuning of zero-shot models).
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from scipy.special import expit, logit

from ..priors.base import Blend, Prior, StoredPrior
from ..priors.settings import FitSettings
from ..runtime.modeling import ModelWithHead
from ..tasks import Task

_LAST_LAYER = re.compile(r"head\.classifier\.(?!dense)")


class Blender:
    def __init__(self, model: ModelWithHead, prior: Prior, blend: Blend) -> None:
        self._model, self.prior, self.blend, self._is_final = model, prior.module(), blend, False
        self.prior.weight *= blend.prior

    def begin(self) -> None:
        """Call it before fine-tuning, once any adapters have been added."""
        trained = {name: each for name, each in self._model.named_parameters() if each.requires_grad}
        self._last_layer = [each for name, each in trained.items() if _LAST_LAYER.match(name)]
        # What the fusion adds after the last layer reaches only the head.
        moved = [each for name, each in trained.items() if not re.search(r"^head\.|output_projection", name)]
        self._starts = {each: each.detach().clone() for each in moved if self.blend.encoder != 1}
        self._model.set_prior(None)

    @torch.no_grad()
    def _apply(self) -> None:
        for parameter, start in self._starts.items():
            parameter.lerp_(start, 1 - self.blend.encoder)
        for parameter in self._last_layer:
            parameter.mul_(self.blend.head)
        self._model.set_prior(self.prior)

    def finish(self) -> None:
        self._apply()
        self._starts, self._is_final = {}, True

    @contextmanager
    def for_now(self) -> Iterator[None]:
        """The model as it would be if fine-tuning ended here."""
        if self._is_final:
            yield
            return
        tuned = {each: each.detach().clone() for each in (*self._starts, *self._last_layer)}
        self._apply()
        try:
            yield
        finally:
            self._model.set_prior(None)
            with torch.no_grad():
                for parameter, values in tuned.items():
                    parameter.copy_(values)


def blender_for(
    model: ModelWithHead, task: Task, prior: Prior | None, fine_tunes: bool, settings: FitSettings
) -> Blender | None:
    """None where the model has no prior, or keeps its head and its prior as they are. It sets the threshold too."""
    # A checkpoint with a trained head is balanced, and trains on as it is.
    if prior is None and fine_tunes and model.prior is not None and model.untrained_modules:
        prior = StoredPrior(model.prior, Blend(*settings.blend_going_on), task.settings.get("threshold"))
    if prior is None:
        return None
    # A new head that is not trained is silenced, so that the model gives the prior's answer.
    blend = prior.blend if fine_tunes else Blend(head=0.0 if model.untrained_modules else 1.0)
    if prior.threshold is not None:  # the head's is a logit of 0
        task.settings["threshold"] = float(expit(blend.prior * logit(prior.threshold)))
    return Blender(model, prior, blend)
