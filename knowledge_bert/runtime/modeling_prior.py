"""The graph's answer, as a part of the model. A prior adds to the head's logits, so a model needs no labels to begin.

It holds buffers and no parameters. `knowledge_bert.priors` computes them; docs/formats.md lists them.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

_EVIDENCE = 10


def description_cosines(text: Tensor, centre: Tensor, keys: Tensor) -> Tensor:
    """`[batch, descriptions]`, for unit vectors of texts."""
    return functional.normalize(text - centre, dim=-1) @ keys.to(text.dtype).T


def description_shares(cosines: Tensor, key_weights: Tensor, temperature: float) -> Tensor:
    """What each description adds to its label."""
    return ((cosines - 1) / temperature).exp() * key_weights


def nearness(shares: Tensor, key_labels: Tensor, labels: int, temperature: float) -> Tensor:
    """A soft maximum of each label's cosines. For a label with one description, it is the cosine."""
    totals = shares.new_zeros(shares.shape[0], labels).scatter_add(1, key_labels.expand_as(shares), shares)
    return 1 + temperature * totals.clamp(min=1e-30).log()


def unit_vectors(keys: Tensor, centre: Tensor) -> Tensor:
    """A key is the direction from the centre to a description's unit vector. This gives that vector."""
    along = (keys * centre).sum(-1)  # an int8 export cannot multiply a matrix by a vector
    return centre + keys * ((along**2 + 1 - (centre**2).sum()).sqrt() - along)[:, None]


def text_fit(
    text: Tensor,
    cosines: Tensor,
    is_linked: Tensor,
    centre: Tensor,
    keys: Tensor,
    gibberish: Tensor,
    clusters: Tensor,
    settings: Mapping[str, Any],
) -> Tensor:
    """`[batch, 2]`: how well each unit vector fits its nearest description, and its nearest cluster of texts."""
    nearest = unit_vectors(keys[cosines.argmax(-1)].to(text.dtype), centre)
    junk = (text * gibberish).sum(-1)
    junk = settings["gibberish_weight"] * junk + (junk - settings["gibberish_limit"]).clamp(min=0)
    described = (text * nearest).sum(-1) - junk + settings["link_fit"] * is_linked
    return torch.stack([described, (text @ clusters.to(text.dtype).T).amax(-1)], -1)


def _first_of_each(ids: Tensor, attended: Tensor) -> Tensor:
    """Ones where an attended id has not stood before: a word or an entity counts once in a text."""
    places = torch.arange(ids.shape[1], device=ids.device)
    repeats = (ids[:, :, None] == ids[:, None, :]) & (places[:, None] > places) & attended[:, None, :]
    return (attended & ~repeats.any(-1)).float()


class PriorModule(nn.Module):
    """`record` is the configuration's `prior`: its head, its `settings`, and its buffers' types and shapes."""

    weight: Tensor  # of its logits, beside the head's
    default_settings: ClassVar[Mapping[str, Any]] = {}  # format 2 stores none, and has these

    def __init__(self, record: Mapping[str, Any]) -> None:
        super().__init__()
        self.record = {**record, "settings": {**self.default_settings, **record.get("settings", {})}}
        for name, (dtype, shape) in record["buffers"].items():
            self.register_buffer(name, torch.zeros(shape, dtype=getattr(torch, dtype)))

    @classmethod
    def of(cls, buffers: Mapping[str, Tensor], labels: int, settings: Mapping[str, Any]) -> Self:
        buffers = {"weight": torch.ones(1), **buffers}
        shapes = {name: [str(each.dtype).removeprefix("torch."), list(each.shape)] for name, each in buffers.items()}
        module = cls({"head": cls.__name__, "labels": labels, "settings": settings, "buffers": shapes})
        module.load_state_dict(buffers)
        return module


class ClassPrior(PriorModule):
    """Scores each label of a text by its nearness to the label's descriptions, and by its words and its entities."""

    centre: Tensor
    keys: Tensor
    key_labels: Tensor
    key_weights: Tensor
    key_entities: Tensor
    nearness_weight: Tensor
    best_weight: Tensor
    offset: Tensor
    text_weights: Tensor
    vector_weights: Tensor
    bias: Tensor
    word_rarity: Tensor
    word_rows: Tensor
    word_labels: Tensor
    word_weights: Tensor
    entity_rows: Tensor
    entity_labels: Tensor
    entity_weights: Tensor
    label_nearness: Tensor  # these three since format 3
    gibberish: Tensor
    clusters: Tensor
    default_settings = {"temperature": 0.06}

    @property
    def temperature(self) -> float:
        """Of the cosine: how much more a label's nearest descriptions count than its others."""
        return self.record["settings"]["temperature"]

    def compared(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        """The texts' unit vectors and their cosines with the descriptions, which the other methods take."""
        text = functional.normalize(pooled.float(), dim=-1)
        return text, description_cosines(text, self.centre, self.keys)

    def forward(
        self,
        text: Tensor,
        cosines: Tensor,
        attended: Tensor,
        input_ids: Tensor | None,
        entities: Tensor | None,
        vectors: Tensor | None,
    ) -> Tensor:
        """`entities` are rows of the entity table at each position, and `vectors` are theirs."""
        shares = description_shares(cosines, self.key_weights, self.temperature)
        weights = self.nearness_weight + getattr(self, "label_nearness", 0)
        logits = weights * nearness(shares, self.key_labels, len(self.bias), self.temperature)
        logits = logits + text @ self.text_weights.float().T + self.bias
        if input_ids is not None:
            strength = functional.normalize(_first_of_each(input_ids, attended) * self.word_rarity[input_ids], dim=-1)
            logits = _vote(logits, self.word_rows[input_ids].long(), self.word_labels, self.word_weights, strength)
        if entities is not None and vectors is not None:
            once = _first_of_each(entities, attended)
            logits = _vote(logits, self.entity_rows[entities].long(), self.entity_labels, self.entity_weights, once)
            summed = functional.normalize((vectors.float() * once[..., None]).sum(1), dim=-1)
            logits = logits + summed @ self.vector_weights.float().T
        return self.weight * (logits - self.best_weight * logits.amax(-1, keepdim=True) + self.offset)

    def fit(self, text: Tensor, cosines: Tensor, attended: Tensor, entities: Tensor | None) -> Tensor:
        is_linked = (
            text[:, 0] * 0 if entities is None else ((self.entity_rows[entities] > 0) & attended).any(-1).float()
        )
        tables = self.centre, self.keys, self.gibberish, self.clusters
        return text_fit(text, cosines, is_linked, *tables, self.record["settings"])

    def evidence(self, cosines: Tensor, logits: Tensor) -> Tensor:
        """`[batch, 10, 3]`: entity, label and cosine of the descriptions that said most for likely labels."""
        shares = description_shares(cosines, self.key_weights, self.temperature)
        labels = self.key_labels.expand_as(shares)
        totals = torch.zeros_like(logits, dtype=shares.dtype).scatter_add(1, labels, shares).clamp(min=1e-30)
        said = shares * (logits.float().softmax(-1) / totals).gather(1, labels)
        best = said.topk(min(_EVIDENCE, len(self.keys))).indices
        entities = self.key_entities[best] * (self.nearness_weight > 0).long()
        return torch.stack([entities.float(), self.key_labels[best].float(), cosines.gather(1, best)], -1)


def _vote(logits: Tensor, rows: Tensor, labels: Tensor, weights: Tensor, strength: Tensor) -> Tensor:
    """Each position has a row of a table, which lists some labels and what it adds to each."""
    votes = weights[rows].float() * strength[..., None]
    return logits.scatter_add(1, labels[rows].flatten(1).long(), votes.flatten(1).to(logits.dtype))


class TagPrior(PriorModule):
    """Scores each token's tags by the dictionary: the type of its entity, and where it stands in the mention."""

    BEGINS: ClassVar[int] = 0
    JOINS: ClassVar[int] = 1  # begins a mention right after one of the same type: "almond" "milk"
    CONTINUES: ClassVar[int] = 2

    entity_rows: Tensor  # each entity's type, counted from 1; 0 for none
    tag_weights: Tensor  # [types + 1, place, tags]

    @classmethod
    def places(cls, entities: Tensor, types: Tensor) -> Tensor:
        before, type_before = (functional.pad(each, (1, 0))[:, :-1] for each in (entities, types))
        inside = (entities == before) & (entities > 0)
        return torch.where(
            inside, cls.CONTINUES, torch.where((types == type_before) & (types > 0), cls.JOINS, cls.BEGINS)
        )

    def forward(self, entities: Tensor) -> Tensor:
        types = self.entity_rows[entities].long()
        return self.weight * self.tag_weights[types, self.places(entities, types)]
