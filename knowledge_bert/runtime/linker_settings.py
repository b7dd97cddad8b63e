"""The numbers that decide an entity linker's answers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LinkerSettings:
    """A checkpoint stores them as `prior["settings"]`. One of format 2 does not, so the defaults must never change."""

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
    context_characters: int = 150
    # Candidates
    candidates: int = 20
    dictionary_likeness: float = 0.98  # of a form that the dictionary's rules know, such as "S. aureus"
    initials_likeness: float = 0.8
    named_elsewhere: float = 0.08
    close_contest: float = 0.05  # nearer than this, the context decides between two entities
    context_weight: float = 0.1
    acronym_context_weight: float = 0.8
    temperature: float = 0.03  # of the candidates' merits
    # Mentions
    even_odds: float = 0.86  # the likeness at which, without labels, a span is a mention as often as not
    steepness: float = 20
    fit_needed: float = 0.15  # of its sentence, for a common word or an acronym
    fit_weight: float = 30
    word_worth: float = 1.5  # in log-odds, when spans overlap
    least_log_odds: float = -2  # for a span to be looked at
    # The tagger
    mentions_for_half_trust: int = 200
    graph_displaced: float = 0.7  # the share of the graph's say that a fully trusted tagger takes
    longest_tagged: int = 16
    least_tagged: float = 0.1  # the chance of being in a mention, for a word to begin a span
