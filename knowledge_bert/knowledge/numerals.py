"""Write the numerals in a name the other way: "factor VIII" as "factor 8", and "type 2a" as "type IIa"."""

import re

_UNITS = ["", *"I II III IV V VI VII VIII IX".split()]
_ROMAN = {str(number): "X" * (number // 10) + _UNITS[number % 10] for number in range(1, 40)}
_ARABIC = {roman: arabic for arabic, roman in _ROMAN.items()}

MAY_HAVE_NUMERAL = r"\pL\pL(?:[ -]| ?\()(?i:[ivx]+|\d\d?)[a-dA-D]?(?:$|[ ,)])"  # in RE2's syntax
# It follows the word that it numbers, as the 5 of 5-HT and the 1 of "butane-1,4-diol" do not.
_NUMERAL = re.compile(r"\b([^\W\d_]{2,})([ -]| ?\()([ivx]+|\d\d?)(?=[a-d]?(?:$|[ )]|, ))", re.IGNORECASE)
# V and X are mostly letters (trisomy X is not trisomy 10), unless they follow one of these.
_COUNTED = re.compile(
    r"typ[eo]?|tipo|factor|faktor|facteur|grade?|stage|class|phase|group|level|complex|nerve|part|chapter|schedule",
    re.IGNORECASE,
)


def with_other_numerals(name: str) -> list[str]:
    """The name with all of its numerals in Arabic, and with all in Roman, where those differ from it."""

    def written(numerals: dict[str, str]) -> str:
        def replace(found: re.Match) -> str:
            word, gap, numeral = found.groups()
            is_letter = numeral.upper() in ("V", "X", "5", "10") and not _COUNTED.fullmatch(word)
            return found[0] if is_letter else word + gap + numerals.get(numeral.upper(), numeral)

        return _NUMERAL.sub(replace, name)

    return [each for each in (written(_ARABIC), written(_ROMAN)) if each != name]
