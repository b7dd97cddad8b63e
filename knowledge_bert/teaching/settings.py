"""The defaults of a fit."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FitSettings:
    """How a classifier's prior is fitted. Give one to `train` as `fit_settings`, or a dictionary of some fields.

    `python benchmarks/fit_settings.py` shows how each default compares with its neighbours.

    Attributes:
        descriptions_weight: Before any label is seen, the weight of a text's cosine with a label's descriptions.
        words_weight: The same for the rare tokens that it shares with them.
        links_weight: The same for its linked entities.
        unlabelled_weight: The same for the regression on the graph's guesses for unlabelled texts.
        examples_weight: Where stacking starts for the regression on labelled rows.
        frequency_weight: Where stacking starts for each label's log count.
        stiffness: The loss, in nats over all rows, of moving a weight by 1 from where it starts.
        temperature: Of the soft maximum over a label's descriptions.
        guess_sharpness: What the graph's logits are multiplied by, to make its guesses.
        self_training_scale: Scales all weights of a model that learned from its own guesses, which make it too sure.
        entity_share: What a text's entities count for in the regressions, beside its vector's 1.
        word_share: The same for its tokens.
        guess_penalty: The ridge penalty of the regression on guesses.
        example_penalty: The ridge penalty of the regression on labelled rows.
        partial_weight: The weight of labelled rows that leave many labels out, which cannot be fitted on them.
        partial_threshold: Such rows speak for their label only above this share of their own left-out score.
        below_weight: Of the description of an entity below a label, beside that of the label's own entity.
        size_power: A label's descriptions are divided by their total weight to this power.
        min_texts: A token counts as learned from texts only if this many distinct ones have it.
    """

    descriptions_weight: float = 16.0
    words_weight: float = 6.5
    links_weight: float = 2.0
    unlabelled_weight: float = 10.0
    examples_weight: float = 5.0
    frequency_weight: float = 0.5
    stiffness: float = 0.05
    temperature: float = 0.06
    guess_sharpness: float = 2.5
    self_training_scale: float = 0.7
    entity_share: float = 1.0
    word_share: float = 0.7
    guess_penalty: float = 1.0
    example_penalty: float = 0.7
    partial_weight: float = 8.0
    partial_threshold: float = 0.6
    below_weight: float = 0.4
    size_power: float = 0.4
    min_texts: int = 3

    @property
    def graph_weights(self) -> dict[str, float]:
        """Those of the scorers that need no labelled row."""
        return {name: getattr(self, f"{name}_weight") for name in ("descriptions", "words", "links", "unlabelled")}
