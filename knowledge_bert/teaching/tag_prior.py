"""Fit a `TagPrior`: each entity's type, and how often each tag stands at each place of the dictionary's mentions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax

from ..knowledge.hierarchy import all_below, marking
from ..prior import TagPrior
from .meanings import Meanings

_TRUST = 0.9  # in the dictionary's tag, before any label has been seen
_TRUST_OUTSIDE = 0.97
_WORDS_OF_TRUST = 20  # that trust counts as this many labelled words
_MEMBER_ODDS = 2.0  # in logits: how much it says of an entity's type that a label stands for it
_REPEAT_POWER = 0.25  # an entity that is mentioned often counts for more, but not in proportion
_PART_WEIGHT = 0.3  # of a mention that is only a part of a labelled span


class TypedMention(NamedTuple):
    """A link in a labelled text: its entity's position, and the type of the span that it lies in, from 1, or 0."""

    entity: int
    type: int
    is_part: bool


def declared_types(meanings: Meanings) -> np.ndarray:
    """Each entity's type, from 1, or 0. One of several types gets a type that it is a root of, or else the first."""
    claims = meanings.members.astype(np.int8) + meanings.roots.astype(np.int8)
    return np.where(claims.getnnz(axis=1), np.asarray(claims.argmax(axis=1)).ravel() + 1, 0)


def learned_types(
    declared: np.ndarray, parents: sparse.csr_matrix, mentions: Sequence[TypedMention], types: int
) -> np.ndarray:
    """Correct the declared types by `mentions`.

    A logistic regression on each entity's ancestors lets a few mentions speak for a whole branch.
    """
    entities, wanted, is_part = np.array(mentions).T
    weights = (np.where(is_part, _PART_WEIGHT, 1) * np.bincount(entities)[entities] ** -_REPEAT_POWER)[:, None]
    branches = all_below(parents.T.tocsr(), marking([entities.tolist()], len(declared))).nonzero()[0]
    within = all_below(parents, marking([[each] for each in branches], len(declared))).astype(np.float64)
    usual = _MEMBER_ODDS * np.eye(types + 1)[declared]
    features, targets = within[entities], np.eye(types + 1)[wanted]

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        effects = values.reshape(len(branches), -1)
        likelihoods = log_softmax(usual[entities] + features @ effects, axis=1)
        loss = -(weights * targets * likelihoods).sum() + (effects**2).sum() / 2
        return loss, (features.T @ (weights * (np.exp(likelihoods) - targets)) + effects).ravel()

    effects = minimize(loss_and_gradient, np.zeros(len(branches) * (types + 1)), jac=True, method="L-BFGS-B").x
    return (usual + within @ effects.reshape(len(branches), -1)).argmax(1)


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
    return 1.5 * (1 - 2 * int(right) / (1 + len(found) + len(labelled))) / unseen


def fit_tag_prior(
    types: np.ndarray, labels: Sequence[str], numbers: Mapping[str, int], features: Sequence[Mapping[str, Any]]
) -> dict[str, torch.Tensor]:
    """`types` are the entities', and `numbers` are the tags'."""
    rows = torch.from_numpy(np.append(0, types))
    said = torch.full((len(labels) + 1, 3), numbers["O"])
    for row, label in enumerate(labels, 1):
        said[row] = numbers.get(f"I-{label}", numbers["O"])
        said[row, TagPrior.BEGINS] = numbers.get(f"B-{label}", numbers["O"])
    trust = torch.where(said == numbers["O"], _TRUST_OUTSIDE, _TRUST)[..., None]
    counts = _WORDS_OF_TRUST * ((1 - trust) / len(numbers) + trust * torch.nn.functional.one_hot(said, len(numbers)))
    for inputs in features:
        entities, tags = torch.tensor([inputs["knowledge_ids"]]), torch.tensor([inputs["labels"]])
        cells = rows[entities], TagPrior.places(entities, rows[entities]), tags
        counts.index_put_([each[tags >= 0] for each in cells], torch.tensor(1.0), accumulate=True)
    return {"entity_rows": rows.int(), "tag_weights": (counts / counts.sum(-1, keepdim=True)).log()}
