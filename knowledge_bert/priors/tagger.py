"""A tagger's prior: each entity's type, and how often each tag stands at each place of the dictionary's mentions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax

from ..knowledge.hierarchy import all_below, marking, parents_matrix
from ..knowledge.indexing import graph_of
from ..runtime.modeling_prior import TagPrior
from .base import Blend, Prior
from .grounding import Grounding, describe_grounding
from .settings import DEFAULTS, FitSettings


class TypedMention(NamedTuple):
    """A link in a labelled text: its entity's position, and the type of the span that it lies in, from 1, or 0."""

    entity: int
    type: int
    is_part: bool
    text: str = ""


def declared_types(grounding: Grounding) -> np.ndarray:
    """Each entity's type, from 1, or 0. One of several types gets a type that it is a root of, or else the first."""
    claims = grounding.members.astype(np.int8) + grounding.roots.astype(np.int8)
    return np.where(claims.getnnz(axis=1), np.asarray(claims.argmax(axis=1)).ravel() + 1, 0)


def learned_types(
    declared: np.ndarray,
    parents: sparse.csr_matrix,
    mentions: Sequence[TypedMention],
    types: int,
    settings: FitSettings,
) -> np.ndarray:
    """Correct the declared types by `mentions`.

    A logistic regression on each entity's ancestors lets a few mentions speak for a whole branch.
    """
    entities, wanted, is_part = np.array([each[:3] for each in mentions]).T
    weights = (np.where(is_part, settings.part_weight, 1) * np.bincount(entities)[entities] ** -settings.repeat_power)[
        :, None
    ]
    branches = all_below(parents.T.tocsr(), marking([entities.tolist()], len(declared))).nonzero()[0]
    within = all_below(parents, marking([[each] for each in branches], len(declared))).astype(np.float64)
    declared_logits = settings.member_odds * np.eye(types + 1)[declared]
    features, targets = within[entities], np.eye(types + 1)[wanted]

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        effects = values.reshape(len(branches), -1)
        likelihoods = log_softmax(declared_logits[entities] + features @ effects, axis=1)
        loss = -(weights * targets * likelihoods).sum() + (effects**2).sum() / 2
        return loss, (features.T @ (weights * (np.exp(likelihoods) - targets)) + effects).ravel()

    effects = minimize(loss_and_gradient, np.zeros(len(branches) * (types + 1)), jac=True, method="L-BFGS-B").x
    return (declared_logits + within @ effects.reshape(len(branches), -1)).argmax(1)


def tagger_weight(types: np.ndarray, mentions: Sequence[TypedMention], spans: Sequence[Sequence[str]]) -> float:
    """The weight of a fine-tuned tagger beside the dictionary's 1. `spans` are the labelled texts of each example.

    The dictionary's errors can be counted. A tagger errs on names that it has not seen, and the share of those in new
    text is that of the spans which only one example has.
    """
    found = [each for each in mentions if types[each.entity]]
    right = sum(each.type == types[each.entity] and not each.is_part for each in found)
    labelled = [text.casefold() for texts in spans for text in texts]
    holders = Counter(text for texts in spans for text in set(map(str.casefold, texts)))
    unseen = (1 + sum(holders[text] == 1 for text in labelled)) / (1 + len(labelled))
    return (1 - 2 * int(right) / (1 + len(found) + len(labelled))) / unseen


class TaggerPrior(Prior):
    """Scores each token's `tags` by the dictionary. The labels of the `grounding` are the types of entity."""

    def __init__(self, grounding: Grounding, tags: Sequence[str], settings: FitSettings = DEFAULTS) -> None:
        self._grounding, self._tags, self._settings = grounding, list(tags), settings

    def fit(
        self,
        mentions: Sequence[TypedMention] = (),
        spans: Sequence[Sequence[str]] = (),
        features: Sequence[Mapping[str, Any]] = (),
    ) -> Self:
        """All three are of the labelled texts: their links, each text's labelled words, and the model's inputs."""
        grounding, settings = self._grounding, self._settings
        self._types = types = declared_types(grounding)
        if mentions and grounding.pack:
            parents = parents_matrix(graph_of(grounding.pack.lexicon))
            self._types = types = learned_types(types, parents, mentions, len(grounding.labels), settings)
        self._tag_weights = self._log_shares(features)
        weight = settings.tagger_weight * tagger_weight(types, mentions, spans)
        self.blend = Blend(head=min(weight, 1), prior=min(1 / weight, 1))
        texts_with = Counter(entity for entity, _ in dict.fromkeys((each.entity, each.text) for each in mentions))
        common = [entity for entity, count in texts_with.most_common() if count >= settings.min_texts]
        favoured = {
            label: [each for each in common if types[each] == at][:3] for at, label in enumerate(grounding.labels, 1)
        }
        self.facts = describe_grounding(grounding, favoured)
        return self

    def _log_shares(self, features: Sequence[Mapping[str, Any]]) -> torch.Tensor:
        """`[types + 1, place, tags]`. What the dictionary says counts as some labelled words."""
        rows, settings = torch.from_numpy(np.append(0, self._types)), self._settings
        numbers = {tag: number for number, tag in enumerate(self._tags)}
        said = torch.full((len(self._grounding.labels) + 1, 3), numbers["O"])
        for row, label in enumerate(self._grounding.labels, 1):
            said[row] = numbers.get(f"I-{label}", numbers["O"])
            said[row, TagPrior.BEGINS] = numbers.get(f"B-{label}", numbers["O"])
        trust = torch.where(said == numbers["O"], settings.trust_outside, settings.trust_inside)[..., None]
        shares = (1 - trust) / len(numbers) + trust * torch.nn.functional.one_hot(said, len(numbers))
        counts = settings.words_of_trust * shares
        for inputs in features:
            entities, tags = torch.tensor([inputs["knowledge_ids"]]), torch.tensor([inputs["labels"]])
            cells = rows[entities], TagPrior.places(entities, rows[entities]), tags
            counts.index_put_([each[tags >= 0] for each in cells], torch.tensor(1.0), accumulate=True)
        return (counts / counts.sum(-1, keepdim=True)).log()

    def scores(self, knowledge_ids: torch.Tensor) -> torch.Tensor:
        """The logits of each token's tags."""
        return self.module()(knowledge_ids)

    def module(self) -> TagPrior:
        rows = torch.from_numpy(np.append(0, self._types)).int()
        return TagPrior.of({"entity_rows": rows, "tag_weights": self._tag_weights}, len(self._tags), {})
