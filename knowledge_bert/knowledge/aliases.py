"""Index a graph's names and aliases for the linker, and decide which entity an ambiguous one means."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tqdm.auto import tqdm

from ..lexicon import filter_slots
from ..normalization import (
    CASED,
    DIGIT,
    FOLDED,
    GREEK,
    LETTER,
    SIGN,
    STEMMED,
    empty_phrases,
    extend_phrases,
    split_words,
)
from .variants import make_variants

_ALIASES_AT_ONCE = 20_000
# Graphs list these as names (Will, In, As), and texts almost never mean those.
FUNCTION_WORDS = """
a about after all also am an and any are as at be been before being but by can could did do does for from had has have
he her here him his how i if in into is it its may me might more most must my no nor not of off on or our out over
shall she should so some such than that the their them then there these they this those to too under up us was we were
what when where which while who whom why will with would yes you your
""".split()


@dataclass(frozen=True)
class LinkerOptions:
    """Which aliases the linker may match. Entities that it may not match keep their vectors."""

    exclude: Sequence[str] = ()
    no_numbers: bool = False
    unique_acronyms: bool = False
    no_derivations: bool = False
    require_definition: bool = False
    require_vector: bool = False


class Phrases(NamedTuple):
    """One entry for each of some strings."""

    hashes: np.ndarray
    words: np.ndarray
    letters: np.ndarray
    capitals: np.ndarray
    digits: np.ndarray
    signs: np.ndarray


class Traits(NamedTuple):
    """What the index needs to know of the entities. The numpy arrays are indexed by row, so entry 0 is unused."""

    names: pa.Array
    name_in_capitals: np.ndarray
    generality: np.ndarray  # how many triples point to the entity


_Candidates = tuple[np.ndarray, np.ndarray, np.ndarray]  # keys, rows, ranks


class AliasIndex(NamedTuple):
    alias_keys: np.ndarray
    alias_rows: np.ndarray
    prefix_filter: np.ndarray


def hash_phrases(strings: Sequence[str], prefix_filter: np.ndarray | None = None) -> Phrases:
    """Hash each string as the linker would, and mark its prefixes in `prefix_filter`."""
    words = split_words(strings)
    counts = np.bincount(words.text, minlength=len(strings))
    first = np.cumsum(counts) - counts
    hashes = empty_phrases(len(strings))
    for depth in range(counts.max(initial=0)):
        longer = np.flatnonzero(counts > depth)
        hashes[:, longer] = extend_phrases(hashes[:, longer], words.hashes[:, first[longer] + depth])
        if prefix_filter is not None:
            np.bitwise_or.at(prefix_filter, *filter_slots(hashes[STEMMED, longer], len(prefix_filter)))

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(words.text, values, len(strings))

    return Phrases(
        hashes,
        words=counts,
        letters=total(words.length * (words.kind == LETTER)),
        capitals=total(words.capitals),
        digits=total(words.kind == DIGIT),
        signs=total((words.kind == SIGN) | (words.kind == GREEK)),
    )


def _is_acronym(phrases: Phrases, name_in_capitals: np.ndarray) -> np.ndarray:
    mostly_capitals = 2 * phrases.capitals > phrases.letters
    short = (phrases.letters <= 4) & mostly_capitals | (phrases.letters <= 2) & (phrases.capitals > 0)
    # A long word in capitals is an acronym (CHARGE), unless the graph writes the entity's own name so (ASPIRIN).
    return (phrases.signs == 0) & (short | (mostly_capitals & (phrases.words == 1) & ~name_in_capitals))


def index_aliases(
    aliases: pa.ChunkedArray, rows: np.ndarray, traits: Traits, options: LinkerOptions, prefix_filter: np.ndarray
) -> AliasIndex:
    """Index `aliases`, which stand for the entities in `rows`."""
    function_words = hash_phrases(FUNCTION_WORDS).hashes
    listed: list[_Candidates] = []
    guessed: list[_Candidates] = []
    acronyms: list[_Candidates] = []
    for start in tqdm(range(0, max(len(aliases), 1), _ALIASES_AT_ONCE), desc="Indexing aliases", unit="batch", delay=2):
        batch = aliases[start : start + _ALIASES_AT_ONCE].combine_chunks()
        variants, origin = make_variants(batch, derivations=not options.no_derivations)
        for found, strings, index in (
            (listed, batch, start + np.arange(len(batch))),
            (guessed, variants, start + origin),
        ):
            phrases, row = hash_phrases(strings.to_pylist(), prefix_filter), rows[index]
            acronym = _is_acronym(phrases, traits.name_in_capitals[row])
            usable = phrases.letters + phrases.signs + (0 if options.no_numbers else phrases.digits) > 0
            usable &= (acronym & (phrases.capitals > 1)) | ~np.isin(phrases.hashes[FOLDED], function_words[FOLDED])
            keys = np.where(acronym, phrases.hashes[CASED], phrases.hashes[FOLDED])
            inflected = usable & ~acronym & (phrases.hashes[STEMMED] != keys)
            is_name = pc.equal(strings, traits.names.take(row - 1)).to_numpy(zero_copy_only=False)
            rank = (is_name << 28) + traits.generality[row].clip(max=(1 << 28) - 1)
            found.append((keys[usable], row[usable], rank[usable] + (1 << 29 if found is listed else 0)))
            found.append((phrases.hashes[STEMMED, inflected], row[inflected], rank[inflected]))
            acronyms.append((keys[usable & acronym], row[usable & acronym], 0 * rank[usable & acronym]))

    # A function word must not reach an alias through its stem either: "will" is not Wills.
    banned = [hash_phrases(options.exclude).hashes.ravel(), function_words[FOLDED], function_words[STEMMED]]
    if options.unique_acronyms:
        keys, _, tied = _best_of_each(acronyms)
        banned.append(keys[tied])
    # A variant is a guess: it yields to every listed alias, and counts only where one entity outranks the others.
    keys, key_rows, tied = _best_of_each(guessed)
    keys, key_rows, _ = _best_of_each([*listed, (keys[~tied], key_rows[~tied], np.full((~tied).sum(), -1))])
    allowed = ~np.isin(keys, np.concatenate(banned))
    return AliasIndex(keys[allowed], key_rows[allowed], prefix_filter)


def _best_of_each(candidates: list[_Candidates]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sorted keys; for each, the first row of the highest rank; and whether another row has that rank too."""
    keys, rows, ranks = (
        np.concatenate(column, dtype=dtype, casting="unsafe")
        for column, dtype in zip(zip(*candidates, strict=True), (np.uint64, np.int32, np.int32), strict=True)
    )
    order = np.lexsort((rows, -ranks, keys))
    keys, rows, ranks = keys[order], rows[order], ranks[order]
    is_best = np.ones(len(keys), dtype=bool)
    is_best[1:] = keys[1:] != keys[:-1]
    best, group = np.flatnonzero(is_best), np.cumsum(is_best, dtype=np.int32) - 1
    tied = np.zeros(len(best), dtype=bool)
    tied[group[(ranks == ranks[best][group]) & (rows != rows[best][group])]] = True
    return keys[best], rows[best], tied
