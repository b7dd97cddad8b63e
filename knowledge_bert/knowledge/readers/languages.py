"""One code for each language, however a file or a flag names it."""

import re

# The two-letter code, then the UMLS's, then other names.
_NAMES = [
    each.split()
    for each in """ar ara arabic, cs cze ces czech, da dan danish, de ger deu german, el gre ell greek, en eng english,
    es spa spanish, et est estonian, eu baq eus basque, fi fin finnish, fr fre fra french, he heb hebrew,
    hr scr hrv croatian, hu hun hungarian, is isl ice icelandic, it ita italian, ja jpn japanese, ko kor korean,
    lt lit lithuanian, lv lav latvian, nb nor no nob norwegian, nl dut nld dutch, pl pol polish, pt por portuguese,
    ru rus russian, sv swe swedish, tr tur turkish, uk ukr ukrainian, zh chi zho chinese""".split(",")
]
_CODES = {name: names[0] for names in _NAMES for name in names}
_UMLS_CODES = {names[0]: names[1] for names in _NAMES}


def language_code(name: str) -> str:
    """Such as "de", for de-AT, GER or German."""
    primary = re.split("[-_]", name.lower())[0]
    if not re.fullmatch("[a-z]{2,3}", code := _CODES.get(primary, primary)):
        raise ValueError(f"--languages {name} is not known. Give a language's code, such as de or pt-BR.")
    return code


def rdf_tag(name: str) -> str:
    """A tag such as pt-BR stays as it is."""
    return name.lower() if re.match(r"\w\w\w?-|\w\w$", name) else language_code(name)


def umls_code(name: str) -> str:
    return _UMLS_CODES.get(language_code(name), name).upper()
