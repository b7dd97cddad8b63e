"""The defaults of a fit."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from math import inf
from numbers import Real
from typing import Any

_POSITIVE = "temperature guess_penalty example_penalty description_texts tagger_weight words_of_trust min_texts".split()
_SHARES = "trust_inside", "trust_outside", "synonym_shrinkage", "partial_threshold", "atypical_share"


@dataclass(frozen=True)
class FitSettings:
    """How a prior is fitted. Give one to `train` as `fit_settings`, or a dictionary of some fields.

    `python benchmarks/fit_settings.py` shows how a classifier's defaults compare with their neighbours.

    Attributes:
        descriptions_weight: Before any label is seen, the weight of a text's cosine with a label's descriptions.
        words_weight: The same for the rare tokens that it shares with them.
        links_weight: The same for its linked entities.
        unlabelled_weight: The same for the regression on the graph's guesses for unlabelled texts.
        centroids_weight: The same for its cosine with the label's centroid, where the graph has only names.
        branches_weight: The same for how common the label's branches are among those guesses.
        second_opinion_weight: The same for the regression on how a second encoder's scores differ.
        examples_weight: Where stacking starts for the regression on labelled rows.
        frequency_weight: Where stacking starts for each label's log count.
        stiffness: The loss, in nats over all rows, of moving a weight by 1 from where it starts.
        single_row_weight: In stacking, of a label's only row. Left out, it stands for the labels that have none.
        temperature: Of the soft maximum over a label's descriptions.
        guess_sharpness: What the graph's logits are multiplied by, to make its guesses.
        self_training_scale: Scales all weights of a model that learned from its own guesses, which make it too sure.
        description_texts: In a label's centroid, its descriptions count as this many texts.
        entity_share: What a text's entities count for in the regressions, beside its vector's 1.
        word_share: The same for its tokens.
        guess_penalty: The ridge penalty of the regression on guesses.
        example_penalty: The ridge penalty of the regression on labelled rows.
        partial_weight: The weight of labelled rows that leave many labels out, which cannot be fitted on them.
        partial_threshold: Such rows speak for their label only above this share of their own left-out score.
        below_weight: Of the description of an entity below a label, beside that of the label's own entity.
        ancestors_weight: In the description of a label's own entity, of its ancestors' names.
        clauses_weight: Of the clauses of its definition, each of which is compared with a text too.
        size_power: A label's descriptions are divided by their total weight to this power.
        characters_to_encode: Where the descriptions have more, shorter ones are encoded. All words still count.
        min_texts: A token counts as learned from texts only if this many distinct ones have it.
        gibberish_weight: How much a text's cosine with random letters takes from its fit.
        gibberish_limit: Few real texts have a higher cosine with those. Any excess is taken from the fit too.
        link_fit: What a link to one of the labels' entities adds to it.
        least_fit: A text fits no label below this. It grows with the number of descriptions.
        plain_fit: From here a text fits, however unlike all of the texts it is.
        atypical_share: Of the texts that fit, the share that is taken to be too unlike the rest.
        adaptation_steps: With `adapt_encoder`: the batches of the graph's texts that the encoder is trained on.
        adaptation_share: Of that change to a sentence encoder, the share that is kept.
        rows_to_fine_tune: With fewer labelled rows a label, fine-tuning does not improve on a graph that knows them.
        blend_with_graph: Where the graph does most of the work: the share of fine-tuning's change to the encoder that
            is kept, the weight of the head's logits, and that of the prior's.
        blend_without_graph: The same where it does none.
        blend_going_on: The same where a checkpoint that has only a prior is fine-tuned.
        trust_inside: Tagger: the chance that the dictionary's tag for a mention is right, before any label is seen.
        trust_outside: Tagger: the same for a word outside any mention.
        words_of_trust: Tagger: that trust counts as this many labelled words.
        member_odds: Tagger: in logits, how much it says of an entity's type that a label stands for it.
        repeat_power: Tagger: each mention of an entity counts as their number to the power of minus this.
        part_weight: Tagger: of a link that is only a part of a labelled span.
        tagger_weight: Tagger: scales the weight of the fine-tuned head beside the dictionary.
        synonym_shrinkage: Linker: the share of the encoder's own metric in the one that draws synonyms together.
        alias_stiffness: Linker: the loss, in nats, of moving a weight by its feature's spread to suit the aliases.
        linker_stiffness: Linker: the same for labelled mentions.
        mentions_to_fine_tune: Linker: from this many labelled mentions, a tagger learns where mentions are.
    """

    descriptions_weight: float = 16.0
    words_weight: float = 7.5
    links_weight: float = 2.0
    unlabelled_weight: float = 6.0
    centroids_weight: float = 35.0
    branches_weight: float = 1.0
    second_opinion_weight: float = 6.0
    examples_weight: float = 5.0
    frequency_weight: float = 0.5
    stiffness: float = 0.03
    single_row_weight: float = 2.0
    temperature: float = 0.06
    guess_sharpness: float = 2.0
    self_training_scale: float = 0.7
    description_texts: float = 3.0
    entity_share: float = 1.0
    word_share: float = 0.7
    guess_penalty: float = 1.0
    example_penalty: float = 0.7
    partial_weight: float = 8.0
    partial_threshold: float = 0.6
    below_weight: float = 0.4
    ancestors_weight: float = 0.45
    clauses_weight: float = 0.7
    size_power: float = 0.4
    characters_to_encode: int = 800_000
    min_texts: int = 3
    gibberish_weight: float = 0.5
    gibberish_limit: float = 0.33
    link_fit: float = 0.2
    least_fit: float = 0.12
    plain_fit: float = 0.45
    atypical_share: float = 0.04
    adaptation_steps: int = 150
    adaptation_share: float = 0.5
    rows_to_fine_tune: int = 10
    blend_with_graph: tuple[float, float, float] = (0.45, 0.15, 0.85)
    blend_without_graph: tuple[float, float, float] = (0.85, 0.67, 0.33)
    blend_going_on: tuple[float, float, float] = (0.4, 0.2, 1.0)
    trust_inside: float = 0.9
    trust_outside: float = 0.97
    words_of_trust: float = 20
    member_odds: float = 2.0
    repeat_power: float = 0.25
    part_weight: float = 0.3
    tagger_weight: float = 1.5
    synonym_shrinkage: float = 0.4
    alias_stiffness: float = 20.0
    linker_stiffness: float = 3.0
    mentions_to_fine_tune: int = 100

    def __post_init__(self) -> None:
        for field in fields(self):
            name, value, is_blend = field.name, getattr(self, field.name), isinstance(field.default, tuple)
            numbers, highest = (
                value if isinstance(value, tuple) else (value,),
                1 if name in _SHARES or is_blend else inf,
            )
            are_within = all(isinstance(each, Real) and 0 <= float(each) <= highest and each != inf for each in numbers)
            if not are_within or len(numbers) != (3 if is_blend else 1) or (name in _POSITIVE and value == 0):
                bounds = "from 0 to 1" if highest == 1 else "above 0" if name in _POSITIVE else "of 0 or more"
                raise ValueError(
                    f"The fit setting {name} is {value!r}. Give {'three numbers' if is_blend else 'a number'} {bounds}."
                )

    @classmethod
    def of(cls, given: Mapping[str, Any] | Sequence[str]) -> "FitSettings":
        """From a dictionary, or from texts such as "temperature=0.1" and "blend_with_graph=0.5,0.2,0.8"."""
        if not isinstance(given, Mapping):
            given = dict(each.partition("=")[::2] for each in given)
        if unknown := sorted(given.keys() - asdict(DEFAULTS).keys()):
            raise ValueError(f"{unknown[0]} is no fit setting. Choose from: {', '.join(asdict(DEFAULTS))}.")
        return cls(**{name: _as_numbers(value) for name, value in given.items()})

    @property
    def graph_weights(self) -> dict[str, float]:
        """Those of the scorers that need no text."""
        return {name: getattr(self, f"{name}_weight") for name in ("descriptions", "words", "links")}


def _as_numbers(value: Any) -> Any:
    if isinstance(value, str):
        with suppress(ValueError):  # `FitSettings` says what is wanted
            value = [float(each) for each in value.split(",")] if "," in value else float(value)
    return tuple(value) if isinstance(value, list) else value


DEFAULTS = FitSettings()
