"""Other ways to write a term, made by rule. They rank below everything that the graph itself lists."""

import re
from collections.abc import Callable
from itertools import permutations
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..runtime.dictionary import EPONYM_MARK
from ..runtime.dictionary_abbreviations import find_definitions
from ..runtime.dictionary_languages import WordRules
from .numerals import MAY_HAVE_NUMERAL, with_other_numerals

_TECHNICAL_NOUN = r"\w{3,}(?:icity|idity|pathy|osis|itis|[aemrsx]ia|spasm|trophy|ification)"
_GENUS = r"([A-Z])[a-z]{2,}(?:us|a|um|[aei]s|er|[ei]x|o|on) ([a-z]{2,}(?:us|a|um|i|ae|is|[ae]ns|[dn]es|ax|[ei]x|ile))"
_ORGANS = [
    ("kidney", "renal"), ("liver", "hepatic"), ("heart", "cardiac"), ("lung", "pulmonary"), ("brain", "cerebral"),
    ("stomach", "gastric"), ("eye", "ocular"), ("skin", "cutaneous"), ("muscle", "muscular"),
]  # fmt: skip
# What texts write for the general noun that ends a heading.
_GENERAL_NOUNS = {
    "diseases?": ("disorder", "damage", "dysfunction"),
    "disorders?": ("disturbance", "deficit", "impairment", "dysfunction"),
    "neoplasms?": ("tumor", "cancer"),
    "abnormalities": ("anomaly", "malformation"),
}
# Short names that graphs leave out, and those symbols of elements that are not words too.
_OTHER_NAMES = {
    "sodium": "Na", "magnesium": "Mg", "chlorine": "Cl", "calcium": "Ca", "manganese": "Mn",
    "iron": "Fe", "nickel": "Ni", "copper": "Cu", "zinc": "Zn", "selenium": "Se", "cadmium": "Cd", "lead": "Pb",
    "kidney diseases?": "nephropathy", "liver diseases?": "hepatopathy", "diabetes mellitus": "diabetes",
}  # fmt: skip
# Each rule is a pattern and its replacement, in RE2's syntax.
SPELLINGS = [
    (r"^([^,()]{3,}), ([^,()]{3,})$", r"\2 \1"),  # Necrosis, Renal Papillary
    (r"^([^,()]{3,}), ([^,()]{3,}), ([^,()]{3,})$", r"\3 \2 \1"),
    (r"^([^,()]{3,}), ((?i:type|grade|stage|class) \w{1,4})$", r"\1 \2"),  # Diabetes Mellitus, Type 2
    (r"([a-z]{2})-([A-Za-z]{3})", r"\1\2"),  # antiarrhythmic
    (rf"^{_GENUS}((?: .*)?)$", r"\1. \2\3"),  # S. aureus
    (rf"^{_GENUS}((?: .*)?)$", r"\1 \2\3"),
]
_BEFORE_VERSION_3 = [(r"^([^()]{4,}) \([A-Za-z ]{4,}\)$", r"\1")]  # Asthma (disorder)
_SINCE_VERSION_3 = [(r"\b([Nn]on)(\pL{4})", r"\1-\2")]  # or "non-" would leave such a name unlinked
ENGLISH_SPELLINGS = [
    # Latin and Greek plurals. An ending that ordinary words have too counts only after some letters.
    (r"(\pL{2}(?:[lc]|mb|ch|ng|cle|ir|am|gm|ter|[aio]d|sc)|\bfoc|\bloc|\bnev)us$", r"\1i"),  # emboli
    (r"(\pL{2}(?:ul|pt|at|ol|ll|[etr]ri|[ei]li|odi)|\b[Oo]v|\b[Ss]er|\b[Aa]tri)um$", r"\1a"),  # diverticula
    (r"(\pL{2}(?:gli|ndri|teri|men|zo))on$", r"\1a"),  # ganglia
    (r"(\pL{2}(?:ul|teri))a$", r"\1um"),  # bacterium
    (r"(\pL{2}(?:ndri|gli))a$", r"\1on"),
    (r"(\pL{2}(?:[ou]l|ll|cc|ng|ch))i$", r"\1us"),  # fungus
    (r"(\pL{2}(?:[dtvpr]))[ei]x$", r"\1ices"),  # cortices
    (r"(\pL{3}(?:[aoy]n))x$", r"\1ges"),  # phalanges
    (r"(\pL{2}oma)$", r"\1ta"),  # condylomata
    (r"(\pL{2}[au]m)en$", r"\1ina"),  # foramina
    (r"^((?:\p{Lu}\pL+[ -])?\p{Lu}\pL{2,})(?:['’]s)? (?i:disease|syndrome)$", rf"\1{EPONYM_MARK}"),
]
DERIVATIONS = [
    (r"^(\w{3,}ten|\w*[Cc]onvul|[Dd]epres|\w+suppres)sion$", r"\1sive"),  # hypertensive
    (r"^(\w{3,}[oe])sis$", r"\1tic"),  # necrotic
    (r"^(\w{3,})psy$", r"\1ptic"),  # epileptic
    (r"^(\w{4,}(?:em|en|ur|ox|ym|hm|eg|lg|er|ax|on|om|ob))ia$", r"\1ic"),  # anemic
    (r"^(\w{3,}(?:path|troph|erg|egal|cephal))y$", r"\1ic"),  # neuropathic
    (r"^(\w{3,})itis$", r"\1itic"),  # arthritic
    (r"^(\w{4,})ism$", r"\1ic"),  # thromboembolic
    (r"([Ee]mbol)ism$", r"\1us"),
    (r"([Ee]mbol)ism$", r"\1i"),
    # A technical noun carries the meaning without the one word beside it: Neurotoxicity Syndromes; Rigidity, Muscle
    (rf"^({_TECHNICAL_NOUN})(?: (?i:syndrome|disorder|disease)s?|, \w+)$", r"\1"),
    (r"^(?i:acute|chronic|primary|idiopathic) (\w{4,} [\w -]{4,})$", r"\1"),  # Acute Renal Injury
    (r"^(\w{3,}toxic)ity(?: (?i:syndrome)s?)?$", r"\1"),  # neurotoxic
    *((rf"(?i)^{one} ([^,]+)$", rf"{other} \1") for pair in _ORGANS for one, other in permutations(pair)),
    *((rf"(?i)^([\w -]+) {general}$", rf"\1 {word}") for general, words in _GENERAL_NOUNS.items() for word in words),
    *((rf"(?i)^{name}$", symbol) for name, symbol in _OTHER_NAMES.items()),
]
# The rules would make these, and texts mean something else by them.
ORDINARY_WORDS = """
academic atomic automatic classic critic diagnosis diagnostic dynamic electric genetic graphic heroic historic
magnetic mechanic organic prognosis prognostic romantic symbolic synthetic tropic
""".split()
# A remark stands apart from the name, as the brackets of "poly(vinyl chloride)" do not. "(III)" and "(1-34)" are none.
_REMARK = re.compile(
    r"(?:(?<=\S)(?<![Pp]oly) [(\[]|(?<=\S) ?（)(?![IVX]+[)\]）])(?=[^()\[\]（）]*[^\W\d_]{2}|[A-Z]\d)"
    r"[^()\[\]（）]+[)\]）](?=$|[ ,])"
    r"|(?<=[a-z]{3})\(e?s\)"
)


class Spellings(NamedTuple):
    """Some strings, and for each the index of the alias that it was made from."""

    strings: pa.Array
    origins: np.ndarray


def unbracketed(name: str) -> list[str]:
    """The further names that one with brackets gives: itself without them, and with any abbreviation that it defines.

    "magnetic resonance (MR) imaging" gives "magnetic resonance imaging" and "MR imaging"; "crane (bird)" gives "crane".
    """
    if not _REMARK.search(name):
        return []
    spellings = [name]
    for short, start, end, position in find_definitions(name):
        if start is not None and position < start:  # the long form is in the brackets
            spellings.append(name[:position] + name[start:end] + name[end + 1 :])
        elif start is not None and (len(short) > 2 or re.search("[ -]", name[start:end])):  # not "Canton (CT)"
            spellings.append(name[:start] + short + name[end:])
    return list(dict.fromkeys(_REMARK.sub("", each) for each in spellings))


def _made_by(make: Callable[[str], list[str]], aliases: pa.Array, pattern: str) -> Spellings:
    """Only those that match `pattern` pass through Python."""
    chosen = np.flatnonzero(pc.match_substring_regex(aliases, pattern).to_numpy(zero_copy_only=False))
    made = list(map(make, aliases.take(chosen).to_pylist()))
    strings = pa.array([each for listed in made for each in listed], aliases.type)
    return Spellings(strings, np.repeat(chosen, np.array(list(map(len, made)), dtype=np.int64)))


def _joined(*parts: Spellings) -> Spellings:
    strings, origins = zip(*parts, strict=True)
    return Spellings(pa.concat_arrays(strings), np.concatenate(origins))


def spell_out(aliases: pa.Array, rules: WordRules, derivations: bool) -> tuple[Spellings, Spellings, Spellings]:
    """The aliases themselves, the names that their brackets give, and the variants of both."""
    listed = Spellings(aliases, np.arange(len(aliases)))
    parts = _made_by(unbracketed, aliases if rules.version > 2 else aliases[:0], r"[(\[（]")
    names, variants = _joined(listed, parts), []
    patterns = SPELLINGS + (_SINCE_VERSION_3 if rules.version > 2 else _BEFORE_VERSION_3)
    if rules.is_english:
        patterns += ENGLISH_SPELLINGS + DERIVATIONS if derivations else ENGLISH_SPELLINGS
    for pattern, replacement in patterns:
        matches = pc.match_substring_regex(names.strings, pattern)
        strings = pc.replace_substring_regex(names.strings.filter(matches), pattern, replacement)
        variants.append(Spellings(strings, names.origins[matches.to_numpy(zero_copy_only=False)]))
    if rules.version > 2:
        so_far = _joined(names, *variants)
        strings, origins = _made_by(with_other_numerals, so_far.strings, MAY_HAVE_NUMERAL)
        variants.append(Spellings(strings, so_far.origins[origins]))
    return listed, parts, _joined(*variants)
