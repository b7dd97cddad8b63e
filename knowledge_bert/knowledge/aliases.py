"""Index a graph's names and aliases for the dictionary."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from tqdm.auto import tqdm

from ..options import DictionaryRules
from ..runtime.dictionary_english import FUNCTION_WORDS
from ..runtime.dictionary_languages import NO_KEYS, WordRules
from ..runtime.dictionary_lexicon import Lexicon, filter_slots
from ..runtime.dictionary_words import CASED, DIGIT, FOLDED, GREEK, LETTER, SIGN, STEMMED, hash_whole
from .claims import EXACT, LISTED, OWN_NAME, UNACCENTED, WHOLE, Claims, settle
from .lemmas import are_words, with_forms_of
from .variants import ORDINARY_WORDS, spell_out

_ALIASES_AT_ONCE = 20_000
# A bare number is mostly a quantity. These many digits make it a code; fewer do if it is the entity's own name.
_DIGITS_OF_A_CODE, _DIGITS_OF_A_NAME = 5, 3


@dataclass(frozen=True)
class DictionaryOptions(DictionaryRules):
    """Which aliases the dictionary may match. Entities that it may not match keep their vectors."""

    exclude: Sequence[str] = ()


class Phrases(NamedTuple):
    """One entry for each of some strings."""

    hashes: np.ndarray
    accents: np.ndarray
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
    parents: sparse.csr_matrix


class AliasIndex(NamedTuple):
    """The lexicon's arrays of these names, and the rules that made them."""

    alias_keys: np.ndarray
    alias_rows: np.ndarray
    prefix_filter: np.ndarray
    shared_keys: np.ndarray
    shared_rows: np.ndarray
    word_keys: np.ndarray  # the acronyms that spell an ordinary word
    rules: WordRules

    @classmethod
    def of(cls, lexicon: Lexicon) -> "AliasIndex":
        arrays = {"shared_keys": NO_KEYS, "shared_rows": np.zeros(0, np.int32), "word_keys": NO_KEYS, **lexicon.arrays}
        return cls._make([*(arrays[name] for name in cls._fields[:-1]), WordRules.of(lexicon)])

    def arrays(self) -> dict[str, np.ndarray]:
        """Those that a lexicon of its version has."""
        rules = self.rules
        arrays = {name: getattr(self, name) for name in self._fields[: {1: 3, 2: 5}.get(rules.version, -1)]}
        return arrays | ({"form_keys": rules.form_keys, "form_lemmas": rules.form_lemmas} if rules.has_lemmas else {})

    def renumbered(self, rows: np.ndarray) -> "AliasIndex":
        """`rows` has each entity's new row, or 0 to leave its aliases out."""
        linked, shared = rows[self.alias_rows].astype(np.int32), rows[self.shared_rows].astype(np.int32)
        return self._replace(
            alias_keys=self.alias_keys[linked > 0],
            alias_rows=linked[linked > 0],
            shared_keys=self.shared_keys[shared > 0],
            shared_rows=shared[shared > 0],
        )

    def over(self, other: "AliasIndex") -> "AliasIndex":
        """Both indices, of which this one wins. It must have been made `beside` the other."""
        keys, first = np.unique(np.append(self.alias_keys, other.alias_keys), return_index=True)
        shared = np.append(self.shared_keys, other.shared_keys)
        order = np.argsort(shared, kind="stable")
        return self._replace(
            alias_keys=keys,
            alias_rows=np.append(self.alias_rows, other.alias_rows)[first],
            shared_keys=shared[order],
            shared_rows=np.append(self.shared_rows, other.shared_rows)[order],
            word_keys=np.union1d(self.word_keys, other.word_keys),
        )


def hash_phrases(strings: Sequence[str], rules: WordRules, prefix_filter: np.ndarray | None = None) -> Phrases:
    """Hash each string as the dictionary would, and mark its prefixes in `prefix_filter`."""
    words = rules.split(strings)

    def mark(beginnings: np.ndarray) -> None:
        if prefix_filter is not None:
            np.bitwise_or.at(prefix_filter, *filter_slots(beginnings, len(prefix_filter)))

    def total(values: np.ndarray | None) -> np.ndarray:
        return np.bincount(words.text, values, len(strings))

    return Phrases(
        *hash_whole(words, len(strings), mark),
        words=total(None),
        letters=total(words.length * (words.kind == LETTER)),
        capitals=total(words.capitals),
        digits=total(words.length * (words.kind == DIGIT)),
        signs=total((words.kind == SIGN) | (words.kind == GREEK)),
    )


def _is_acronym(phrases: Phrases, name_in_capitals: np.ndarray) -> np.ndarray:
    mostly_capitals = 2 * phrases.capitals > phrases.letters
    short = (phrases.letters <= 4) & mostly_capitals | (phrases.letters <= 2) & (phrases.capitals > 0)
    # A long word in capitals is an acronym (CHARGE), unless the graph writes the entity's own name so (ASPIRIN).
    return (phrases.signs == 0) & (short | (mostly_capitals & (phrases.words == 1) & ~name_in_capitals))


def _claims(
    phrases: Phrases, rows: np.ndarray, standings: np.ndarray, is_acronym: np.ndarray, usable: np.ndarray
) -> Iterator[Claims]:
    """An acronym claims its cased spelling; any other alias its stem and, unless it is a guess, its folded spelling."""
    is_listed, has_accents = standings & LISTED > 0, phrases.accents != 0
    standings = standings + UNACCENTED * ~has_accents
    for spelling, which, merit in (
        (CASED, is_acronym, EXACT * is_listed),
        (FOLDED, ~is_acronym & is_listed, EXACT),
        (STEMMED, ~is_acronym & (~is_listed | (phrases.hashes[STEMMED] != phrases.hashes[FOLDED])), 0),
    ):
        claims = Claims(phrases.hashes[spelling], rows, (standings + merit).astype(np.int8))
        yield claims.where(usable & which)
        yield claims._replace(keys=claims.keys + phrases.accents).where(usable & which & has_accents)


def _word_keys(acronyms: pa.Array, rules: WordRules) -> np.ndarray:
    words = acronyms.filter(pc.match_substring_regex(acronyms, r"^\p{Lu}{2,}$"))
    return rules.split(words.filter(are_words(words, rules.languages)).to_pylist()).hashes[CASED]


def index_aliases(
    aliases: pa.ChunkedArray,
    rows: np.ndarray,
    traits: Traits,
    options: DictionaryOptions,
    prefix_filter: np.ndarray,
    rules: WordRules,
    links_every_alias: bool,
) -> AliasIndex:
    """Index `aliases`, which stand for the entities in `rows`."""
    starts = range(0, max(len(aliases), 1), _ALIASES_AT_ONCE)
    batches = [aliases[start : start + _ALIASES_AT_ONCE] for start in starts]
    spell = partial(spell_out, rules=rules, derivations=not options.no_derivations)
    if rules.has_lemmas:
        spellings = [each.strings for batch in batches for each in spell(batch.combine_chunks())]
        rules = with_forms_of(pa.concat_arrays(spellings), rules)
    function_words, ordinary = (
        hash_phrases(list(each) if rules.is_english else [], rules).hashes for each in (FUNCTION_WORDS, ORDINARY_WORDS)
    )
    claims: list[Claims] = []
    acronyms: list[Claims] = []
    cased: list[pa.Array] = []
    for start, chunks in zip(tqdm(starts, desc="Indexing aliases", unit="batch", delay=2), batches, strict=True):
        batch, owners = chunks.combine_chunks(), rows[start : start + _ALIASES_AT_ONCE]
        is_name = pc.equal(batch, traits.names.take(owners - 1)).to_numpy(zero_copy_only=False)
        listed, parts, variants = spell(batch)
        # Without its brackets a name is still the entity's name, but an alias is a guess: "Man (Taxonomy)"
        for (strings, index), standing in (
            (listed, LISTED + WHOLE),
            (parts, LISTED * is_name[parts.origins]),
            (variants, 0),
        ):
            phrases, row = hash_phrases(strings.to_pylist(), rules, prefix_filter), owners[index]
            acronym = _is_acronym(phrases, traits.name_in_capitals[row])
            is_code = phrases.digits >= np.where(is_name[index], _DIGITS_OF_A_NAME, _DIGITS_OF_A_CODE)
            usable = (phrases.letters + phrases.signs > 0) | is_code & (not options.no_numbers)
            usable &= (acronym & (phrases.capitals > 1)) | ~np.isin(phrases.hashes[FOLDED], function_words[FOLDED])
            usable &= (standing >= LISTED) | ~np.isin(phrases.hashes[FOLDED], ordinary[FOLDED])
            if index is parts.origins:
                usable &= is_name[index] | acronym | (phrases.signs > 0) | (phrases.letters > 3)
            claims += _claims(phrases, row, standing + OWN_NAME * is_name[index], acronym, usable)
            acronyms.append(Claims(phrases.hashes[CASED], row, np.full(len(row), LISTED)).where(usable & acronym))
            cased.append(strings.filter(usable & acronym))

    # A function word must not reach an alias through its stem either: "will" is not Wills.
    excluded = hash_phrases(options.exclude, rules)
    banned = [excluded.hashes, excluded.hashes + excluded.accents, function_words[FOLDED:]]
    if options.unique_acronyms:
        banned.append(settle(acronyms, traits.parents, traits.generality).shared.keys)
    keys, key_rows, is_arbitrary, shared = settle(claims, traits.parents, traits.generality)
    allowed = ~np.isin(keys, np.concatenate(banned, axis=None)) & (links_every_alias | ~is_arbitrary)
    word_keys = np.unique(_word_keys(pa.concat_arrays(cased), rules)) if rules.version > 2 else NO_KEYS
    return AliasIndex(keys[allowed], key_rows[allowed], prefix_filter, shared.keys, shared.rows, word_keys, rules)
