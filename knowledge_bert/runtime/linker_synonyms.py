"""What an entity's several names show about single words: which can stand for another, and which can be left out."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from .linker_settings import LinkerSettings


class WordStatistics(NamedTuple):
    """
    Attributes:
        canonical: For a term, the commoner one that names have in its place: "kidney" for "renal".
        optional: For a term, the share of the entities with it that have a name without it too: "mellitus".
    """

    canonical: dict[str, str]
    optional: dict[str, float]


def word_statistics(
    names: Sequence[Sequence[str]], entities: Sequence[int], settings: LinkerSettings
) -> WordStatistics:
    """`names` are lists of terms. A frame is a name with one term taken out."""
    named = {(entity, frozenset(terms)) for entity, terms in zip(entities, names, strict=True)}
    fillers: dict[tuple[int, frozenset[str]], set[str]] = defaultdict(set)
    frames: dict[str, set[frozenset[str]]] = defaultdict(set)
    for entity, terms in named:
        for term in terms if 1 < len(terms) <= settings.longest_synonym_name else ():
            fillers[entity, terms - {term}].add(term)
            frames[term].add(terms - {term})

    users = Counter(term for _, term in {(entity, term) for entity, terms in named for term in terms})
    droppers = Counter(
        term for _, term in {(key[0], term) for key, terms in fillers.items() if key in named for term in terms}
    )
    swaps = [
        (pair, entity)
        for (entity, _), terms in fillers.items()
        if len(terms) <= settings.most_synonyms
        for pair in combinations(sorted(terms, key=lambda term: (-users[term], term)), 2)
    ]
    agreeing, heads = Counter(pair for pair, _ in swaps), set()
    canonical: dict[str, str] = {}
    for (common, rare), count in sorted(
        Counter(pair for pair, _ in set(swaps)).items(), key=lambda item: (-item[1], item[0])
    ):
        # "left" and "right" fill the same frames too, but mostly of different entities.
        is_alike = 3 * agreeing[common, rare] > 2 * len(frames[common] & frames[rare])
        is_attested = count >= max(settings.synonym_entities, settings.synonym_share * users[rare])
        if (
            is_alike
            and is_attested
            and len(rare) > 2
            and canonical.keys().isdisjoint((common, rare))
            and rare not in heads
        ):
            canonical[rare] = common
            heads.add(common)
    return WordStatistics(canonical, {term: count / users[term] for term, count in droppers.items()})
