"""The numbers that decide an entity linker's answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

Weights = dict[str, float]  # of a linear model, by the name of the feature. One that is not listed has 0.


def weigh(features: Any, weights: Mapping[str, float]) -> Any:
    """`features` is a dictionary, or an array of records. Saving sorts the weights, which must not change the sum."""
    return sum(weight * features[name] for name, weight in sorted(weights.items()))


def _weights(**weights: float) -> Any:
    return field(default_factory=weights.copy)


@dataclass(frozen=True)
class LinkerSettings:
    """A checkpoint stores them as `prior["settings"]`. One of format 2 does not, so the defaults must never change.

    A new linker starts from those of `priors/linker_weights.py`.
    """

    # A candidate's logit among its rivals; the log odds that a span is a mention; and that a given one has an entity
    ranking: Weights = _weights(
        likeness=100 / 3, generality=100 / 3, named_elsewhere=8 / 3, context=10 / 3, acronym_context=80 / 3
    )
    finding: Weights = _weights(constant=-17.2, nearest=20, unsuited_word=-28, unsuited_acronym=-28)
    fitting: Weights = _weights(constant=-17.2, nearest=20)
    # The graph and the encoder
    is_english: bool = True
    unrelated_names: float = 0  # the cosine of unrelated texts, in the space of the names and of the descriptions
    unrelated_descriptions: float = 0
    # Names
    names_considered: int = 32  # that each of spelling and meaning puts forward
    spelling_share: float = 0.5
    shortfall_cost: float = 0.1
    exact_search_limit: int = 500_000
    lists_searched: int = 32  # by faiss, past that limit
    shortest_typo: int = 7  # a shorter word is one slip away from too many others
    synonym_entities: int = 4  # that must swap two words, and their share of those with the rarer one:
    synonym_share: float = 0.2
    longest_synonym_name: int = 6
    most_synonyms: int = 8
    # Spans
    longest_span: int = 7  # in words, of a span that the dictionary lacks
    least_spelling: float = 0.68  # less alike in spelling, a span is not worth encoding
    spelling_slack: float = 0.2
    lists_nest: bool = False  # where mentions nest, a listed word's span reaches to the words that it shares
    context_characters: int = 150
    # Candidates
    candidates: int = 20
    dictionary_likeness: float = 0.98  # of a form that the dictionary's rules know, such as "S. aureus"
    name_preference: float = 0  # in likeness: what an own or a labelled name gains among its entity's names
    initials_likeness: float = 0.8
    close_contest: float = 5 / 3  # nearer than this in logits, the context decides between two entities
    # Mentions
    least_odds: float = 0  # log odds
    suiting_word: float = 0.25  # with a lower cosine, a sentence speaks against a common word
    suiting_acronym: float = 0.25
    word_worth: float = 1.5  # in log odds, when spans overlap
    gives_none: bool = False
    # The tagger
    mentions_for_half_trust: int = 200
    graph_displaced: float = 0.7  # the share of the graph's say that a fully trusted tagger takes
    least_tagger_odds: float = -4  # for a span to be looked at, once the tagger is fully trusted
    longest_tagged: int = 16
    least_tagged: float = 0.1  # the chance of being in a mention, for a word to begin a span
