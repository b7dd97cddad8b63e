"""What the dictionary knows of English. Lexicons store hashes of stems, so `stem` is part of the stored format."""

import re

# Graphs list these as names (Will, In, As), and texts almost never mean those.
FUNCTION_WORDS = frozenset(
    """
    a about after all also am an and any are as at be been before being but by can could did do does for from had has
    have he her here him his how i if in into is it its may me might more most must my no nor not of off on or our out
    over shall she should so some such than that the their them then there these they this those to too under up us was
    we were what when where which while who whom why will with would yes you your
    """.split()
)
# Without its s, each of these is another word.
_NO_PLURALS = frozenset(
    """
    acoustics aesthetics aids athletics belongings bends blinds blues briefs classics commons customs dynamics
    economics electronics ethics genetics glasses goods graphics greens hives humanities linguistics manners mars
    means mechanics news odds optics physics piles politics premises rapids remains rights savings series shingles
    shorts slacks species spectacles spokes sweets systematics thanks tights tropics
    """.split()
)
# Both spellings of a word become one, which need not be either of them.
_SPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=...)oea|^(?=.{6})[ao]e", lambda found: found[0][1:]),  # diarrhoea, oedema
        (r"(?<=.)[ao](?=e...)|(?<=..)[ao](?=e[^s].)", ""),  # haemorrhage, leukaemia
        (r"(?<=..)our|(?<=m)oul", lambda found: found[0].replace("u", "")),  # tumour, mould
        (r"(?<=..[iy])z(?=[aei])", "s"),  # immunization, dialyze
        (r"(?<=..[bt])re(?=s?$)", "er"),  # fibre, goitre
        (r"(?<=..og)ue(?=s?$)|(?<=gram)me(?=s?$)|(?<=...l)l(?=ing|ed|er|or|ment)|(?<=alumin)i(?=um)", ""),
        (r"(?<=...en)c(?=es?$)", "s"),  # defence
        (r"sulph", "sulf"),
        (r"leuc(?=[ao])", "leuk"),
        (r"^grey", "gray"),
    )
]
_PLURALS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=...s)is$|(?<=..[^siu])s$", ""),  # metastasis, as metastases will be
        (r"(?<=..)ie$", "y"),
        (r"(?:(?<=...[asxz])|(?<=..[cs]h))e$", ""),  # viruses, vertebrae
    )
]


def stem(word: str) -> str:
    """What a lower-case word shares with its plural, and with its British or American spelling."""
    if word in _NO_PLURALS:
        return word
    for pattern, replacement in *_SPELLINGS, *_PLURALS:
        word = pattern.sub(replacement, word)
    return word
