"""Fit a linker to its graph, on mentions that the graph itself makes: its aliases, and words of its definitions."""

from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor

from ..runtime.linker_candidates import Chooser
from ..runtime.linker_index import NameIndex
from ..runtime.linker_settings import Weights
from .linker_weights import Choice, fit_weights, records, yes_or_no

_MOST_ALIASES = 600
_ALIASES_TO_ONE_HIDDEN = 5
# Aliases show how far spelling and meaning each tell an entity. In all else they differ from the mentions in texts.
_OF_NAMES = "spelling", "meaning"


def _runs_of_words(definitions: Sequence[str], lengths: Sequence[int], random: np.random.Generator) -> list[str]:
    runs = []
    for definition, length in zip(random.permutation(len(definitions)), lengths, strict=False):
        words = definitions[definition].split()
        first = random.integers(max(len(words) - length, 0) + 1)
        runs.append(" ".join(words[first : first + length]))
    return runs


def weights_from_aliases(
    index: NameIndex, encode: Callable[[Sequence[str]], Tensor], definitions: Sequence[str], stiffness: float
) -> dict[str, Weights]:
    """Some aliases are hidden and looked up. Random words of definitions stand for spans that fit nothing."""
    entities, random, settings = index.name_entities.numpy(), np.random.default_rng(0), index.settings
    aliases = np.flatnonzero((np.diff(entities, prepend=-1) == 0) & ~index.spelling.is_acronym)
    hidden = random.permutation(aliases)[: min(len(aliases) // _ALIASES_TO_ONE_HIDDEN, _MOST_ALIASES)]
    phrases = [index.names[name] for name in hidden]
    others = _runs_of_words(definitions, [len(each.split()) for each in phrases], random)
    looked = Chooser(index, encode, hidden).look_up([*phrases, *others])
    choices = [
        Choice(candidates, candidates["entity"] == entity)
        for candidates, entity in zip((looked[each] for each in phrases), entities[hidden], strict=True)
    ]
    choices = [each for each in choices if each.are_right.any()]
    # Words that are spelled as a name are a mention, wherever they come from.
    unlike = [each for each in (looked[other] for other in others) if not each["same_stems"].any()]
    nearest = [*(each.options for each in choices[: len(unlike)]), *unlike[: len(choices)]]
    rows = records([{"constant": 1, "nearest": each["likeness"].max()} for each in nearest])
    fits = (yes_or_no(row, 2 * number < len(rows)) for number, row in enumerate(rows))
    return {
        "ranking": fit_weights(choices, settings.ranking, _OF_NAMES, stiffness),
        "fitting": fit_weights(fits, settings.fitting, settings.fitting, stiffness),
    }
