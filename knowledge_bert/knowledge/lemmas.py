"""The inflected forms of a graph's words, from simplemma's tables. A lexicon stores them, and needs no library."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from simplemma.strategies import DefaultDictionaryFactory

from ..runtime.dictionary_languages import WordRules
from ..runtime.dictionary_words import CASED, FOLDED, STEMMED, hash_whole, split_words
from .readers.fragment import TEXT

logger = logging.getLogger(__name__)

_TABLE_NAMES = dict.fromkeys(("bs", "hr", "sr"), "hbs")
_CAPITALIZE_NOUNS = ("de", "lb")
_SHORTEST_HEAD, _SHORTEST_MODIFIER = 4, 3  # of a compound
_WORDS_AT_ONCE = 100_000


def _lowered(words: pa.Array) -> pa.Array:
    """With accents as characters of their own, and without the vowel marks that Hebrew and Arabic mostly leave out."""
    words = pc.utf8_lower(pc.utf8_normalize(words, "NFKD"))
    words = pc.replace_substring(pc.replace_substring(words, "ß", "ss"), "ς", "σ")
    return pc.replace_substring_regex(words, r"[\x{591}-\x{5bd}\x{5bf}-\x{5c7}\x{64b}-\x{65f}\x{670}]", "")


def _unaccented(words: pa.Array) -> pa.Array:
    words = pc.replace_substring(words, "ı", "i")  # which is how a text's capital I is read
    return pc.replace_substring_regex(words, r"[\x{300}-\x{36f}]", "")


@lru_cache(maxsize=4)
def _table(language: str) -> pa.Table:
    """Each `form`, also `bare` of accents, with its `lemma`. Of forms that differ in case, a noun's comes first."""
    try:
        listed = DefaultDictionaryFactory(cache_max_size=0).get_dictionary(_TABLE_NAMES.get(language, language))
    except ValueError:
        logger.warning("There are no lemmas for the language %r, so its names are linked only as written.", language)
        listed = {}
    forms, lemmas = pa.array(list(listed), TEXT), pa.array(list(listed.values()), TEXT)
    del listed
    # A word with forms of its own is not taken for a form of another.
    lemmas = pc.if_else(pc.is_in(forms, pc.unique(lemmas)), forms, lemmas)
    is_second = pc.equal(pc.utf8_is_lower(forms), language in _CAPITALIZE_NOUNS)
    lowered = _lowered(forms)
    table = pa.table({"form": lowered, "bare": _unaccented(lowered), "lemma": lemmas})
    return pa.concat_tables([table.filter(pc.invert(is_second)), table.filter(is_second)])


def _rows(table: pa.Table, column: str, values: pa.Array) -> list[tuple[str, str, str]]:
    found = table.filter(pc.is_in(table[column], values))
    return list(zip(*(each.to_pylist() for each in found.columns), strict=True))


def _look_up(table: pa.Table, words: Iterable[str]) -> dict[str, str]:
    """The lemmas of the forms that differ from some words at most in accents. A form may lack its accents."""
    rows = _rows(table, "bare", _unaccented(pa.array(words, TEXT)))[::-1]
    return {bare: lemma for _, bare, lemma in rows} | {form: lemma for form, _, lemma in rows}


def _lemmas_of_forms(words: list[str], table: pa.Table) -> dict[str, str]:
    """For every form of the words, and for what might be mistaken for one. A compound inflects as its last part."""

    def cuts(word: str) -> range:
        return range(_SHORTEST_MODIFIER, len(word) - _SHORTEST_HEAD + 1)

    known = _look_up(table, words)
    known |= _look_up(table, {word[cut:] for word in words if word not in known for cut in cuts(word)})
    modifiers = defaultdict(list)
    for word in words:
        if (cut := next((cut for cut in (0, *cuts(word)) if word[cut:] in known), None)) is not None:
            modifiers[known[word[cut:]]].append(word[:cut])
    lemmas = {word: word for word in words if word not in known}
    for form, _, lemma in _rows(table, "lemma", pa.array(modifiers, TEXT)):
        lemmas.update((modifier + form, modifier + lemma) for modifier in dict.fromkeys(modifiers[lemma]))
    bare = dict(zip(_unaccented(pa.array(lemmas, TEXT)).to_pylist(), lemmas.values(), strict=True))
    return bare | lemmas | _look_up(table, lemmas) | _look_up(table, words)


def are_words(spellings: pa.Array, languages: Sequence[str]) -> np.ndarray:
    """Whether each is, whatever its case, a word of one of the languages that is no name or acronym."""
    found, lowered = np.zeros(len(spellings), dtype=bool), _lowered(spellings.cast(TEXT))
    for language in languages if len(spellings) else ():
        table = _table(language)
        same = table.filter(pc.is_in(table["form"], lowered))
        is_noun = pc.and_(pc.utf8_is_title(same["lemma"]), language in _CAPITALIZE_NOUNS)
        ordinary = same.filter(pc.or_(pc.utf8_is_lower(same["lemma"]), is_noun))["form"]
        found |= pc.is_in(lowered, ordinary.combine_chunks()).to_numpy(zero_copy_only=False)
    return found


def _hash_forms(forms: list[str], lemmas: list[str], is_english: bool) -> tuple[np.ndarray, np.ndarray]:
    """English words keep their stems, and give them to their forms in other languages."""
    words, named = split_words(forms, english_stems=False), split_words(lemmas, english_stems=is_english)
    hashes = hash_whole(named, len(lemmas))
    identities, kept = hashes[0][CASED] + hashes[1], np.bincount(words.text, minlength=len(forms)) == 1
    if is_english:
        kept &= ~are_words(pa.array(forms), ["en"])
        is_shared = are_words(pa.array(lemmas), ["en"])[named.text]
        identities[named.text[is_shared]] = named.hashes[STEMMED, is_shared]
    return (words.hashes[FOLDED] + words.accents)[kept[words.text]], identities[kept]


def _words(names: pa.Array) -> pa.Array:
    words = pc.unique(pc.list_flatten(pc.split_pattern_regex(_lowered(names), r"[^\pL\pM]+")))
    return words.filter(pc.not_equal(words, ""))


def _adjectives_first(table: pa.Table, names: pa.Array) -> pa.Table:
    """German lists many adjectives as nouns too. They are none where the names have them only before a noun."""
    nouns = _words(pc.replace_substring_regex(names, r"(?:\pL+e[mnrs]? )+(\p{Lu})", r"\1"))
    others = table.filter(pc.and_(pc.utf8_is_lower(table["lemma"]), pc.invert(pc.is_in(table["form"], nouns))))
    adjectives = others["lemma"].filter(pc.is_in(others["form"], _words(names))).combine_chunks()
    return pa.concat_tables([others.filter(pc.is_in(others["lemma"], adjectives)), table])


def with_forms_of(names: pa.Array, rules: WordRules) -> WordRules:
    """The rules with the forms of the words in some names too. A word of several languages goes to the first."""
    table = pa.concat_tables(
        _adjectives_first(_table(each), names) if each in _CAPITALIZE_NOUNS else _table(each)
        for each in rules.languages
        if each != "en"
    )
    found = _lemmas_of_forms(sorted(_words(names).to_pylist()), table)
    forms, lemmas, parts = list(found), list(found.values()), [(rules.form_keys, rules.form_lemmas)]
    for start in range(0, len(forms), _WORDS_AT_ONCE):
        batch = slice(start, start + _WORDS_AT_ONCE)
        parts.append(_hash_forms(forms[batch], lemmas[batch], rules.is_english))
    keys, identities = map(np.concatenate, zip(*parts, strict=True))
    keys, first = np.unique(
        keys, return_index=True
    )  # what a lexicon already has stands, for its aliases were hashed so
    return rules._replace(form_keys=keys, form_lemmas=identities[first])
