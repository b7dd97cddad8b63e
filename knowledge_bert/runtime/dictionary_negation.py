"""Tell whether an English text denies what it mentions, by cues and their scopes (after ConText, Harkema et al. 2009).

A cue reaches over a list of short items, up to the next cue of any kind.
"""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

_WORDS_OF_AN_ITEM = 7  # "no [clear radiological evidence of an acute displaced] fracture"


def _any_of(phrases: str) -> str:
    """A pattern for any of some phrases, which commas part."""
    return "(?:" + "|".join(r"\s+".join(each.split()) for each in phrases.split(",")) + ")"


_NOT = r"(?:not|never|no\s+longer|cannot|\w+n['’]t)"
_ADVERB = r"(?:(?:\w+ly|also|all|both|yet|ever|be|been)\s+){0,2}"
# What is not had, shown or caused is absent. What is not reduced or prevented is there.
_HAVING = _any_of(
    """ha(?:ve|s|d|ving), show(?:s|n|ed)?, reveal(?:s|ed)?, demonstrate[sd]?, exhibit(?:s|ed)?, develop(?:s|ed|ing)?,
    experienc(?:e[sd]?|ing), report(?:s|ed)?, complain(?:s|ed|ing)? of, suffer(?:s|ed|ing)?(?: from)?, took,
    tak(?:e[sn]?|ing), us(?:e[sd]?|ing), receiv(?:e[sd]?|ing), given, cause[sd]?, induce[sd]?, produce[sd]?,
    contain(?:s|ed|ing)?, include[sd]?, find, found, detect(?:ed)?, see, observed?, identify, noticed?, feel, felt,
    require[sd]?, need(?:s|ed)?, suggest(?:s|ed)?, indicate[sd]?, (?:associated|consistent|diagnosed|treated) with,
    accompanied by, suggestive of, known to have, positive for"""
)
_FOUND = _any_of(
    "seen, found, present, observed, detected, detectable, identified, noted, reported, evident, demonstrated, shown"
)
_ABSENT = rf"(?:{_any_of('absent, negative, denied, ruled out, excluded, undetectable')}|{_NOT}\s+{_ADVERB}{_FOUND})"
_RULE_OUT = r"(?:rule[sd]?\s+out|exclude[sd]?)"
_PEOPLE = _any_of("one, patients?, subjects?, participants?, cases?, child(?:ren)?, animals?")
_CHANGE = _any_of(
    """changes?, increase[sd]?, decreases?, reductions?, improvements?, worsening, progression, differences?, effects?,
    impact, influence, relief, response, association, correlation, relation(?:ship)?, cure, treatment for, doubt,
    (?:affect|alter|chang|increas|decreas|reduc)ing"""
)
_DEGREE = r"(?:(?:\w+ly|significant|further|interval|apparent|appreciable|major|marked|any)\s+)*"
_DENY = "den(?:y|ies|ied|ying)"
# At one place in a text, the first kind that matches counts.
_KINDS = {
    "pseudo": rf"(?:{_NOT}|unable\s+to|to)\s+{_ADVERB}{_RULE_OUT}|"
    + _any_of(
        rf"""{_NOT} (?:only|just|necessarily|without|deny), with (?:or|and|and/or) without, whether or not,
        (?:no|without) {_DEGREE}{_CHANGE}, no (?:more|less|fewer) than, no matter, no(?=\.?\s*\d+\b(?!-)),
        (?:gram|false|triple)[-\s]negative, presence (?:or|and) (?:the\s+)?absence, no other (?:causes?|reasons?)"""
    ),
    "before": rf"(?:{_NOT}|fail(?:s|ed)?\s+to|no\s+{_PEOPLE}|nobody|none(?:\s+of(?:\s+(?!that|who)\w+){{1,3}}?)?)"
    + rf"\s+{_ADVERB}{_HAVING}(?!\s+(?:in|on|at|by)\b)|"
    + _any_of(
        rf"""(?:(?:is|was|are|were)\s+)?negative for, (?<!-)free (?:of|from), {_DENY} (?:ever\s+)?{_HAVING},
        without {_HAVING}, no(?! longer)(?![-/]), without, w/o, neither, nor, {_DENY}(?=:?\s+\w), absence of, lack of,
        devoid of, rule[sd] out(?=\s+(?!(?:by|on|in|with|and|but)\b)\w)"""
    )
    + r"(?::(?=\s))?",
    "after_list": rf"(?:are|were|have\s+been)\s+{_ADVERB}{_ABSENT}",
    "after": rf"(?:(?:is|was|has\s+been|had\s+been)\s+{_ADVERB}{_ABSENT}|(?:did|does)\s+not\s+(?:occur|develop|appear)"
    + rf"(?!\s+to\b)|{_ABSENT}(?=[^\S\n]*(?:[,.;)\n]|and\b|but\b|$)))",
    "next": rf"{_NOT}(?:\s+(?:an?|any|on|in))?|absent",  # only what follows at once: "not a tumour"
    "end": _any_of(
        r"""but, however, although, though, yet, except, apart from, aside from, other than, besides, whereas, while,
        because, since, due to, secondary to, cause of, reason for, despite, unless, until, if, when, which, who, whose,
        that, so, then, still, now, only, instead, after, before, during, following, with, in, on, at, by, from, among,
        i, we, you, he, she, it, they, there, patients?, is, are, was, were, ha(?:s|ve|d), do(?:es)?, did, will, would,
        can, could, may, might, should, must, positive, reports?, reported, complain(?:s|ed|ing), admits?, endorses?,
        present(?:s|ed|ing), show(?:s|ed), reveal(?:s|ed), develop(?:s|ed), takes, took, receive[sd], started,
        continues?, remain(?:s|ed), underwent, between, than, versus, compared, \w+ed(?=\s+(?:the|an?)\b)"""
    ),
}
_CUE = re.compile(
    # "sugar-free", "HIV-negative", and the answer in a form
    r"(?P<previous>(?<=\w)[-‐‑](?:free|negative)\b|[:?][^\S\n]*(?:no|none|negative|absent|denied|denies)"
    r"(?=[^\S\n]*(?:[,.;\n\r]|$)))"
    + rf"|\b(?=[a-z])(?:{'|'.join(f'(?P<{kind}>{pattern})' for kind, pattern in _KINDS.items())})(?![\w-])"
    # A line break ends a sentence unless the sentence plainly goes on.
    + r"|(?P<stop>[;!?•\u2029]|[.:](?!\S)(?<!e\.g\.)(?<!i\.e\.)|\n[^\S\n]*\n"
    + r"|(?<![,\s])(?<!\bo[fr])(?<!\band)[^\S\n]*\n(?![^\S\n]*(?-i:[a-z])))",
    re.IGNORECASE,
)
_JOINT = re.compile(r",|\b(?:and|or)\b", re.IGNORECASE)
_PREPOSITION = re.compile("without|absence|lack", re.IGNORECASE)
_WORD = re.compile(r"\w[\w'’-]*")
_NON = re.compile(r"(?<![^\W_])non(?:[-‐‑–—−]\s{0,8}|[ \xa0])\Z", re.IGNORECASE)


def follows_non(text: str, start: int) -> bool:
    """Whether "non-" stands right before `start`, so that what begins there is its own opposite."""
    return _NON.search(text, max(start - 12, 0), start) is not None


def _scope_after(text: str, cue: re.Match, limit: int) -> tuple[int, int]:
    """Where the mentions may begin that a cue before them denies."""
    start = item = cue.end()
    if cue.lastgroup == "next":
        return start, min(start + 2, limit)
    joints = list(_JOINT.finditer(text, start, limit))
    # A first comma may begin no list: "no fever, and a cough"; "without insulin, glucose rises"
    if joints and joints[0][0] == ",":
        is_open = all(each[0] == "," for each in joints) and _PREPOSITION.match(cue[0])
        if is_open or text.startswith(", and ", joints[0].start()):
            joints, limit = [], joints[0].start()
    for end in (*(joint.start() for joint in joints), limit):
        if len(words := list(_WORD.finditer(text, item + 1, end))) > _WORDS_OF_AN_ITEM + 1:
            return start, words[_WORDS_OF_AN_ITEM + 1].start()
        item = end
    return start, limit


def _scope_before(text: str, cue: re.Match, limit: int) -> tuple[int, int]:
    """Where the mentions may end that a cue after them denies. Only a verb in the plural has a list as its subject."""
    end = item = cue.start()
    if cue.lastgroup == "previous":
        return end, end + 1
    for start in (*reversed([joint.end() for joint in _JOINT.finditer(text, limit, end)]), limit):
        if len(words := list(_WORD.finditer(text, start, item))) > _WORDS_OF_AN_ITEM:
            return words[-_WORDS_OF_AN_ITEM].start(), end + 1
        if cue.lastgroup == "after":
            return start + 1, end + 1
        item = start
    return limit + 1, end + 1


def _within(scopes: list[tuple[int, int]], position: int) -> bool:
    index = bisect_right(scopes, position, key=lambda scope: scope[0])
    return index > 0 and position < scopes[index - 1][1]


def negated_spans(text: str, spans: Sequence[tuple[int, int]]) -> list[bool]:
    """For each mention's (start, end), whether the text denies it. They may overlap, and be in any order."""
    if not spans:
        return []
    starts, ends = zip(*sorted(spans), strict=True)
    reaches = list(accumulate(ends, max))

    def is_part_of_name(cue: re.Match) -> bool:
        """As in "migraine without aura"; or NO, where that is nitric oxide."""
        index = bisect_right(starts, cue.start()) - 1
        if index < 0 or reaches[index] < cue.end():
            return False
        return (starts[index], reaches[index]) != cue.span() or cue[0].isupper()

    cues = [cue for cue in _CUE.finditer(text) if not is_part_of_name(cue)]
    forward, backward = [], []
    for index, cue in enumerate(cues):
        if cue.lastgroup in ("before", "next"):
            forward.append(_scope_after(text, cue, cues[index + 1].start() if index + 1 < len(cues) else len(text)))
        elif cue.lastgroup in ("after", "after_list", "previous"):
            backward.append(_scope_before(text, cue, cues[index - 1].end() if index else 0))
    return [_within(forward, start) or _within(backward, end) for start, end in spans]
