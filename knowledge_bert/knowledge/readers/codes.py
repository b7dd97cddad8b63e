"""Hierarchies that are written in codes: 01, 011, 0111; 31-33; A01.1; 1-2-10; 1000, 1100, 1110."""

import re
from collections import defaultdict
from collections.abc import Sequence

Parents = dict[str, str]

_SEPARATORS = ".-_/: "
_RANGE = re.compile(r"([A-Z]*\d+) ?[-–] ?([A-Z]*\d+)")
_NUMBERED = re.compile(r"(.*?)(\d{1,9})")
_LONGEST_CODE = 100
_DENSE = 0.6
_MOSTLY = 0.8


def _is_dense(numbers: Sequence[int]) -> bool:
    return len(numbers) >= _DENSE * (max(numbers) - min(numbers) + 1)


def _counts_up(codes: Sequence[str]) -> bool:
    """Whether some run goes 9, 10, 11. Then 10 does not lie below 1."""
    runs = defaultdict(list)
    for found in filter(None, map(_NUMBERED.fullmatch, codes)):
        if not found[2].startswith("0"):
            runs[found[1]].append(int(found[2]))
    return any(_is_dense(run) and any(min(run) < 10**power in run for power in (1, 2, 3, 4)) for run in runs.values())


def _ranges(codes: Sequence[str]) -> dict[str, tuple[str, str]]:
    """The narrowest first. 11-12 is a child of 11, if there is such a code."""
    known, found = set(codes), filter(None, map(_RANGE.fullmatch, codes))
    ends = {each[0]: (each[1], each[2]) for each in found if len(each[1]) == len(each[2]) and each[1] <= each[2]}
    ranges = {code: pair for code, pair in ends.items() if pair[0] not in known or pair[1][0].isalpha()}
    return dict(sorted(sorted(ranges.items(), key=lambda each: each[1][1]), key=lambda each: each[1][0], reverse=True))


def _by_prefix(codes: Sequence[str], cuts_numbers: bool) -> Parents:
    ranges = _ranges(codes)
    ranges = ranges if len(ranges) <= 1000 else {}  # so many are no ranges
    known, parents = {code.rstrip(_SEPARATORS): code for code in codes if code not in ranges}, {}
    for code in codes:
        bare = code.rstrip(_SEPARATORS)
        ends = range(len(bare) - 1, 0, -1) if code not in ranges else ()
        cuts = (
            end
            for end in ends
            if bare[end] in _SEPARATORS
            or (bare[end].isdigit() or bare[end - 1].isdigit())
            and (cuts_numbers or not bare[end - 1 : end + 1].isdigit())
        )
        first, last = ranges.get(code, (code, code))
        around = (
            each
            for each, (low, high) in ranges.items()
            if each != code and low <= first[: len(low)] and last[: len(low)] <= high and len(first) >= len(low)
        )
        if parent := next((known[bare[:end]] for end in cuts if bare[:end] in known), None) or next(around, None):
            parents[code] = parent
    return parents


def _explains(codes: Sequence[str], parents: Parents) -> bool:
    """Among numbers that are only serial, some begin with others by chance, and many do not."""
    if not parents:
        return False
    shortest = min(map(len, parents))
    long = [code for code in codes if len(code) >= shortest and not _RANGE.fullmatch(code)]
    if all(code.isdigit() for code in codes):
        lengths = sorted(set(map(len, codes)))
        above = dict(zip(lengths[1:], lengths, strict=False))
        long = [code for code in codes if len(code) in above]
        return sum(len(parents.get(code, "")) == above[len(code)] for code in long) >= _MOSTLY * len(long)
    return sum(code in parents for code in long) >= _MOSTLY * len(long)


def _by_trailing_zeros(codes: Sequence[str]) -> Parents:
    """Codes of one length, perhaps with a check digit."""
    digits = [re.sub(r"\D", "", re.sub(r"(?<=\d{6})-\d$", "", code)) for code in codes]
    shapes, known = {re.sub(r"\d", "0", code) for code in codes}, dict(zip(digits, codes, strict=True))
    if len(shapes) > 1 or re.search(r"[^\W\d]", codes[0]) or len(digits[0]) < 4 or _is_dense(list(map(int, digits))):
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
    if (
        not sample
        or sum(" " in code and not _RANGE.fullmatch(code) and code[0].isalpha() for code in sample) > len(sample) / 10
    ):
        return False
    is_of_one_length = len(set(map(len, sample))) == 1
    return (
        bool(has_depths)
        or not is_of_one_length
        or len(sample) > 10_000
        and sample[0][0].isdigit()
        or bool(_by_trailing_zeros(sample))
    )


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
