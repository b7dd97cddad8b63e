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

from ..modeling_base import KnowledgeBertPreTrainedModel
from ..teaching.teacher import Blend, Lesson

_GOING_ON = Blend(encoder=0.4, head=0.2, prior=1.0)
_LAST_LAYER = re.compile(r"head\.classifier\.(?!dense)")


def stored_lesson(model: KnowledgeBertPreTrainedModel) -> Lesson | None:
    """The prior of a checkpoint that has only that. One with a trained head is balanced, and trains on as it is."""
    if model.prior is None or not model.untrained_modules:
        return None
    return Lesson(
        model.prior.state_dict(), [], _GOING_ON, threshold=(model.config.task_settings or {}).get("threshold")
    )


def without_fine_tuning(model: KnowledgeBertPreTrainedModel) -> Blend:
    """A new head is silenced, so that the model gives the prior's answer."""
    return Blend(encoder=1.0, head=0.0 if model.untrained_modules else 1.0, prior=1.0)


def settings_with(lesson: Lesson, blend: Blend) -> dict[str, float]:
    """The head's threshold is a logit of 0, so the blend's is the prior's, weighed."""
    return {} if lesson.threshold is None else {"threshold": float(expit(blend.prior * logit(lesson.threshold)))}


def weighted_buffers(lesson: Lesson, blend: Blend) -> dict[str, torch.Tensor]:
    return {**lesson.buffers, "weight": blend.prior * lesson.buffers.get("weight", torch.ones(1))}


class Blender:
    """Make it before fine-tuning, once any adapters have been added."""

    def __init__(self, model: KnowledgeBertPreTrainedModel, lesson: Lesson, blend: Blend) -> None:
        self._model, self._blend, self._is_final = model, blend, False
        self._buffers = weighted_buffers(lesson, blend)
        trained = {name: each for name, each in model.named_parameters() if each.requires_grad}
        self._last_layer = [each for name, each in trained.items() if _LAST_LAYER.match(name)]
        # What the fusion adds after the last layer reaches only the head.
        moved = [each for name, each in trained.items() if not re.search(r"^head\.|output_projection", name)]
        self._starts = {each: each.detach().clone() for each in moved if blend.encoder != 1}
        model.set_prior(None)

    @torch.no_grad()
    def _apply(self) -> None:
        for parameter, start in self._starts.items():
            parameter.lerp_(start, 1 - self._blend.encoder)
        for parameter in self._last_layer:
            parameter.mul_(self._blend.head)
        self._model.set_prior(self._buffers)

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
