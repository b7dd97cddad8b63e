"""Hierarchies that are written in codes: 01, 011, 0111; 31-33; A01.1; 1-2-10; 1000, 1100, 1110."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

Parents = dict[str, str]

_SEPARATORS = ".-_/: "
_RANGE = re.compile(r"([A-Z]*\d+) ?[-–] ?([A-Z]*\d+)")
_NUMBERED = re.compile(r"(.*?)(\d{1,9})")
_LONGEST_CODE, _MOST_RANGES = 100, 1000
_DENSE = 0.6
_MOSTLY, _NEARLY_ALL = 0.8, 0.9


def _is_dense(numbers: Sequence[int]) -> bool:
    return len(numbers) >= _DENSE * (max(numbers) - min(numbers) + 1)


def _counts_up(codes: Sequence[str]) -> bool:
    """Whether some run goes 9, 10, 11. Then 10 does not lie below 1. In an address, numbers always count."""
    runs = defaultdict(list)
    for found in filter(None, map(_NUMBERED.fullmatch, codes)):
        if not found[2].startswith("0"):
            runs[found[1]].append(int(found[2]))
    around = ((run, 10**power) for run in runs.values() for power in range(1, 7) if min(run) < 10**power <= max(run))
    return "://" in codes[0] or any(
        ten in run and _is_dense([each for each in run if each < 2 * ten]) for run, ten in around
    )


def _ranges(codes: Sequence[str]) -> dict[str, tuple[str, str]]:
    """The narrowest first. 11-12 is a child of 11, if there is such a code."""
    known, found = set(codes), filter(None, map(_RANGE.fullmatch, codes))
    ends = {each[0]: (each[1], each[2]) for each in found if len(each[1]) == len(each[2]) and each[1] <= each[2]}
    ranges = {code: pair for code, pair in ends.items() if pair[0] not in known or pair[1][0].isalpha()}
    return dict(sorted(sorted(ranges.items(), key=lambda each: each[1][1]), key=lambda each: each[1][0], reverse=True))


def _prefixes(code: str, cuts_numbers: bool) -> Iterator[str]:
    """The longest first. A word is never cut."""
    for end in range(len(code) - 1, 0, -1):
        digits = code[end - 1].isdigit() + code[end].isdigit()
        if code[end] in _SEPARATORS or digits == 1 or (digits == 2 and cuts_numbers):
            yield code[:end]


def _by_prefix(codes: Sequence[str], cuts_numbers: bool) -> Parents:
    ranges = _ranges(codes)
    ranges = ranges if len(ranges) <= _MOST_RANGES else {}
    known, parents = {code.rstrip(_SEPARATORS): code for code in codes if code not in ranges}, {}
    for code in codes:
        first, last = ranges.get(code, (code, code))
        around = (
            each
            for each, (low, high) in ranges.items()
            if each != code and low <= first[: len(low)] and last[: len(low)] <= high and len(first) >= len(low)
        )
        prefixes = () if code in ranges else _prefixes(code.rstrip(_SEPARATORS), cuts_numbers)
        if parent := next((known[each] for each in prefixes if each in known), None) or next(around, None):
            parents[code] = parent
    return parents


def _explains(codes: Sequence[str], parents: Parents) -> bool:
    """Among numbers that are only serial, some begin with others by chance, and many do not."""
    if not parents:
        return False
    numbered = [found for found in map(_NUMBERED.fullmatch, codes) if found]
    if len(numbered) < len(codes) or len({each[1] for each in numbered}) > 1:
        shortest = min(map(len, parents))
        long = [code for code in codes if len(code) >= shortest and not _RANGE.fullmatch(code)]
        return sum(code in parents for code in long) >= _MOSTLY * len(long)
    # Serial numbers stand in order, and a first child's code ends in 0 or 1.
    numbers, firsts = (
        [int(each[2]) for each in numbered],
        {parents[code]: code for code in sorted(parents, reverse=True)},
    )
    if numbers == sorted(numbers) and 2 * sum(code[-1] in "01" for code in firsts.values()) <= len(firsts):
        return False
    lengths = sorted(set(map(len, codes)))
    above = dict(zip(lengths[1:], lengths, strict=False))
    long = [code for code in codes if len(code) in above]
    return sum(len(parents.get(code, "")) == above[len(code)] for code in long) >= _NEARLY_ALL * len(long)


def _by_trailing_zeros(codes: Sequence[str]) -> Parents:
    """Codes of one length, perhaps with a check digit."""
    digits = [re.sub(r"\D", "", re.sub(r"(?<=\d{6})-\d$", "", code)) for code in codes]
    shapes, known = {re.sub(r"\d", "0", code) for code in codes}, dict(zip(digits, codes, strict=True))
    if len(shapes) > 1 or re.search(r"[^\W\d]", codes[0]) or len(digits[0]) < 4:
        return {}
    unit = math.gcd(*map(int, digits), 10**9)
    if _is_dense([int(each) // unit for each in digits]):  # 1000, 1010, 1020 only count
        return {}
    # Where a level goes on from 09 to 10, each has two digits.
    width, parents = len(digits[0]), {}
    step = 2 if width % 2 == 0 and any(each.endswith("09") and f"{each[:-2]}10" in known for each in digits) else 1
    for own, code in known.items():
        above = (own[:end].ljust(width, "0") for end in range(width - step, 0, -step))
        if parent := next((known[each] for each in above if each != own and each in known), None):
            parents[code] = parent
    tops = sum(len(own.rstrip("0")) <= 2 and code not in parents for own, code in known.items())
    return parents if len(parents) >= max(_MOSTLY * (len(codes) - tops), 3) else {}


def _by_order(codes: Sequence[str], depths: Sequence[int]) -> Parents:
    """As in an outline, each lies below the last one before it that is less deep."""
    parents, open_rows = {}, list[tuple[int, str]]()
    for code, depth in zip(codes, depths, strict=True):
        while open_rows and open_rows[-1][0] >= depth:
            open_rows.pop()
        if open_rows:
            parents[code] = open_rows[-1][1]
        open_rows.append((depth, code))
    return parents


def outline_parents(codes: Sequence[str], depths: Sequence[int]) -> Parents:
    """Nothing, unless the rows are in an outline's order: from the top, and never two levels down at once."""
    ranks = {depth: rank for rank, depth in enumerate(sorted(set(depths)))}
    steps = [ranks[after] - ranks[before] for before, after in zip(depths, depths[1:], strict=False)]
    is_sorted = min(steps, default=0) >= 0 and depths.count(depths[0]) > 1
    return {} if ranks[depths[0]] or is_sorted or max(steps, default=0) > 1 else _by_order(codes, depths)


def may_be_nested(sample: Sequence[str], has_depths: object) -> bool:
    """A quick look, which spares reading a long list whole."""
    if 2 * sum(any(map(str.isdigit, code)) and code.count(" ") < 3 for code in sample) <= len(sample):
        return False
    return bool(has_depths or len(set(map(len, sample))) > 1 or _by_trailing_zeros(sample))


def code_parents(codes: Sequence[str], depths: Sequence[int] | None = None, is_known: bool = False) -> Parents:
    """Each code's parent; nothing if the codes show no hierarchy, unless it `is_known` that they have one."""
    if not codes or max(map(len, codes)) > _LONGEST_CODE:
        return {}
    parents = _by_prefix(codes, cuts_numbers=not _counts_up(codes))
    if depths and len(set(depths)) > 1:
        depth = dict(zip(codes, depths, strict=True))
        if any(depth[parent] >= depth[code] for code, parent in parents.items()):
            parents = {code: parent for code, parent in _by_prefix(codes, False).items() if depth[parent] < depth[code]}
        by_order = outline_parents(codes, depths)
        return by_order | parents if _explains(codes, parents) else _by_trailing_zeros(codes) or by_order or parents
    if not (_explains(codes, parents) or is_known and parents):
        return _by_trailing_zeros(codes)
    # Sections have letters, and the numbers below one follow it.
    sections = outline_parents(codes, [int(not code.isalpha()) for code in codes])
    return {code: parent for code, parent in sections.items() if code[0].isdigit()} | parents
