"""Tables in which a row spells out its place: by a column for each level, by a path, or by its indentation."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from ...files.records import Row
from .cells import DEPTH, are_codes, are_words, is_filled, text_of, texts_of, without_exclusions
from .codes import outline_parents
from .columns import Columns
from .fragment import ENTITY_SCHEMA, TRIPLE_SCHEMA, Entity, Fragment, to_table
from .headers import LEVEL, SUBCATEGORY, USUAL_NAMES, field_of, language_of, stem_of

UPWARD = "is_a"
ARROW = re.compile(r"\s(?:-?>+|[»›→])\s")
_PATH_SEPARATORS = ARROW, *map(re.compile, ("[>»›→]", "::", r"\\", r"\s/\s", "/", r"\|"))
_KIND = re.compile(r"_?(code|id|uri|number|no|name|title|label|term|description)$")

Path = tuple[str, ...]


class Level(NamedTuple):
    """The columns of one level. It has at least one of them."""

    code: str | None
    term: str | None


def _level_of(columns: Columns, names: list[str]) -> Level:
    terms = [each for each in names if not are_codes(columns.cells(each)) and not re.search("(code|id|uri)$", each)]
    term = min(terms, key=lambda each: (language_of(each) not in (None, "en"), "desc" in each), default=None)
    return Level(next((each for each in names if each not in terms), None), term)


def _numbered_levels(columns: Columns) -> list[Level]:
    """Level 1, Level 2; or Level 1 code, Level 1 term, and so on."""
    numbered = defaultdict(list)
    for name in columns.table.columns:
        if found := LEVEL.fullmatch(stem_of(name)):
            numbered[int(found[1])].append(name)
    if min(numbered, default=0) == 2 and (top := re.sub(r"_?\d+", "", numbered[2][0])) in columns.table.columns:
        numbered[1] = [top]  # Category, Category 2
    levels = [_level_of(columns, names) for _, names in sorted(numbered.items()) if any(map(columns.cells, names))]
    codes = [each.code for each in levels if each.code]
    if any(each.term for each in levels):
        return [each if each.term else Level(None, each.code) for each in levels] if len(numbered) > 1 else []
    # Numbers in columns called L1 and L2 may be anything, such as lengths.
    return levels if len(levels) > 1 and columns.find("name") and _step_down(columns, codes) else []


def _step_down(columns: Columns, names: list[str]) -> bool:
    """Whether each row ends at a code of its own, and not all of them at one level."""
    filled = [[name for name in names if is_filled(row.get(name))] for row in columns.sample]
    ends = [(each[-1], str(row[each[-1]])) for each, row in zip(filled, columns.sample, strict=True) if each]
    return (
        10 * len(set(ends)) >= 9 * len(filled)
        and len({name for name, _ in ends}) == len(names)
        and filled[0] == names[:1]
    )


def _paired_levels(columns: Columns) -> list[Level]:
    """Segment, Segment Name, Family, Family Name: each code lies below just one of the level before."""
    neighbours = [
        pair for pair in pairwise(columns.table.columns) if not pair[0].startswith(("parent", "child", "broader"))
    ]
    pairs = [
        Level(*each) for each in neighbours if are_codes(columns.cells(each[0])) and are_words(columns.cells(each[1]))
    ]
    alike = [each for each in pairs if _KIND.sub("", each.code or "") == _KIND.sub("", each.term or "") != ""]
    levels = alike + [each for each in pairs[-1:] if alike and each not in alike]

    def is_below(upper: Level, lower: Level) -> bool:
        links = {
            (str(row[lower.code or ""]), str(row.get(upper.code or "")))
            for row in columns.sample
            if is_filled(row.get(lower.code or ""))
        }
        return len(links) <= 1.02 * len(dict(links))

    # Two pairs of which the first has a row each are things and their properties: a product and its supplier.
    is_flat = len(levels) < 2 or len(levels) == 2 and columns.tells_rows_apart(levels[0].code or "")
    return levels if not is_flat and all(is_below(*pair) for pair in pairwise(levels)) else []


def _staggered_levels(columns: Columns) -> list[Level]:
    """Major group, Minor group: columns of codes, of which each row fills one."""
    names = [
        each
        for each in columns.table.columns
        if are_codes(columns.cells(each)) and not columns.is_full(each) and field_of(each) != "parent"
    ]
    is_staggered = len(names) > 1 and sum(len(columns.cells(each)) for each in names) == len(columns.sample)
    return (
        [Level(each, None) for each in names]
        if is_staggered and _step_down(columns, names) and columns.find("name")
        else []
    )


def level_columns(columns: Columns) -> list[Level]:
    names = columns.table.columns
    if (named := columns.named.get("levels")) is not None and set(named) <= set(names):
        return [Level(None, each) for each in named]
    below = sorted(filter(None, map(SUBCATEGORY.fullmatch, names)), key=lambda found: found[1].count("sub"))
    top = columns.table.find([below[0][2], f"main_{below[0][2]}"]) if below else None
    by_name = [Level(None, each) for each in (top, *(found[0] for found in below))] if top else []
    return _numbered_levels(columns) or _paired_levels(columns) or by_name or _staggered_levels(columns)


def last_level(columns: Columns) -> Callable[[Row], Any]:
    """Gives a row's deepest term, if the table has numbered levels."""
    terms = columns.note("levels", [each.term for each in _numbered_levels(columns)])
    return lambda row: next((row[each] for each in reversed(terms) if is_filled(row.get(each))), None)


def read_levels(columns: Columns) -> Fragment:
    levels, names = level_columns(columns), dict[str, str]()
    columns.note("levels", [each for level in levels for each in level])
    columns.table.used.update(each for each in columns.table.columns if field_of(each) == "levels")
    is_whole = all(map(all, levels))  # then each level has its own id, and perhaps its own definition
    stems = {level: _KIND.sub("", level.code or "") for level in levels if is_whole}
    about = {level: columns.table.take([f"{stem}_definition", f"{stem}_description"]) for level, stem in stems.items()}
    columns.table.used.update(filter(None, [columns.find("id")] if is_whole else ()))
    definitions: dict[str, str] = {}

    def step(level: Level, row: Row, place: str) -> str:
        code, term = (text_of(row[each], place, each) if each and is_filled(row.get(each)) else "" for each in level)
        if code and (term or code not in names):
            names[code] = term
        if (column := about.get(level)) and column != level.term and is_filled(row.get(column)):
            definitions[code] = without_exclusions(str(row[column]))
        return code or term

    def paths() -> Iterator[tuple[str, Row, Path]]:
        cells: list[str] = []
        for place, row in columns.rows():
            filled = [step(level, row, place) for level in levels]
            # As in an outline, or under merged cells, a row that begins further right goes on from the one above.
            first = next((index for index, cell in enumerate(filled) if cell), 0)
            cells = [*cells[:first], *[""] * (first - len(cells)), *filled[first:]]
            yield place, row, tuple(filter(None, cells))

    fragment = _of_paths(columns, paths(), names, is_named=any(each.term for each in levels))
    if definitions:
        entities = (Entity(**each) for each in fragment.entities.to_pylist())
        defined = (each._replace(definition=definitions.get(each.id, each.definition)) for each in entities)
        fragment.entities = to_table(defined, ENTITY_SCHEMA)
    return fragment


def _separator(cells: list[str]) -> re.Pattern[str]:
    return next((each for each in _PATH_SEPARATORS if any(map(each.search, cells))), ARROW)


def path_column(columns: Columns) -> str | None:
    """It may be the column of names, unless those only compare numbers: "Age > 65"."""
    column, name = columns.find("path"), columns.find("name")
    if column is None and name and columns.named.get("path") != []:
        paths = [cell for cell in columns.cells(name) if ARROW.search(cell) and not ARROW.split(cell)[-1][:1].isdigit()]
        return name if paths and 2 * len(paths) >= len(columns.sample) else None
    if column is None or name is None or "path" in columns.named or isinstance(columns.sample[0].get(column), list):
        return column
    separator = _separator(columns.cells(column))
    steps = {part.strip() for cell in columns.cells(column) for part in separator.split(cell)}
    is_of_files = separator is not ARROW and steps.isdisjoint(
        [*columns.cells(name), *columns.cells(columns.find("id"))]
    )
    return None if is_of_files else column


def read_paths(columns: Columns) -> Fragment:
    """A path's steps are names, or else ids: 1/4/9."""
    (column,) = columns.note("path", [path_column(columns)])
    separator, ids = _separator(columns.cells(column)), set(columns.cells(columns.find("id")))
    steps = {part.strip() for cell in columns.cells(column) for part in separator.split(cell)}
    names = dict[str, str]()

    def paths() -> Iterator[tuple[str, Row, Path]]:
        are_ids = "name" in columns.taken and not steps.isdisjoint(ids)
        for place, row in columns.rows():
            path = tuple(texts_of(row.get(column), place, "path", separator.split))
            if are_ids and path[-1:] != (own := text_of(row.get(columns.taken["id"][0]), place, "id"),):
                path += (own,)
            names.update({each: "" for each in path if are_ids and each not in names})
            yield place, row, path

    return _of_paths(columns, paths(), names, is_named=steps.isdisjoint(ids))


def _depths(columns: Columns, rows: list[Row], name: str | None, depth: str | None) -> list[int]:
    if depth:
        return [int(found[1]) if (found := DEPTH.fullmatch(str(row.get(depth)).strip())) else 0 for row in rows]
    written = (str(getattr(cell := row.get(name or ""), "whole", cell)).expandtabs(4) for row in rows)
    return [len(each) - len(each.lstrip()) for each in written]


def is_outline(columns: Columns) -> bool:
    """By a column of depths, or by the indentation of the names. A stray space or two is none."""
    name, depth = columns.find("name"), columns.find("depth")
    if not name or not columns.sample or columns.named.get("depth") == []:
        return False
    depths = _depths(columns, columns.sample, name, depth)
    if depth:
        return bool(outline_parents(list(map(str, range(len(depths)))), depths))
    return depths[0] == min(depths) and 4 * sum(each >= depths[0] + 2 for each in depths) >= len(depths)


def read_outline(columns: Columns) -> Fragment:
    depth = columns.take("depth")

    def paths() -> Iterator[tuple[str, Row, Path]]:
        (name,), above = columns.taken["name"], list[tuple[int, str]]()
        for place, row in columns.rows():
            (own,) = _depths(columns, [row], name, depth)
            above = [*(each for each in above if each[0] < own), (own, text_of(row.get(name), place, "name"))]
            yield place, row, tuple(each for _, each in above)

    return _of_paths(columns, paths(), {}, is_named=False, ends_with_name=True)


def _own_name(columns: Columns, is_named: bool) -> str | None:
    """Where the steps are names, only a column that is plainly one of names adds a step: no description does."""
    name = columns.find("name")
    is_plain = name and stem_of(name) in USUAL_NAMES["name"].split() or "name" in columns.named
    return columns.take("name") if is_plain or not is_named else None


def _of_paths(
    columns: Columns,
    rows: Iterable[tuple[str, Row, Path]],
    names: dict[str, str],
    is_named: bool,
    ends_with_name: bool = False,
) -> Fragment:
    """A row describes the end of its path. A step is a name, or a code that reading the rows puts in `names`."""
    id_column, name_column, describe = columns.take("id"), _own_name(columns, is_named), columns.describer()
    described: dict[Path, list[Entity]] = {}
    for place, row, path in rows:
        if name_column and is_filled(row.get(name_column)) and not ends_with_name:
            name = text_of(row[name_column], place, "name")
            if path and names.get(path[-1]) == "":
                names[path[-1]] = name
            elif not path or not any(
                name == last or name.endswith((f"| {last}", f"> {last}")) for last in [names.get(path[-1], path[-1])]
            ):
                path = (*path, name)
        if not path:
            raise ValueError(f"{place} has no name and no path. Fill it in, or remove the row.")
        for depth in range(1, len(path) + 1):
            described.setdefault(path[:depth], [])
        given = text_of(row[id_column], place, "id") if id_column and is_filled(row.get(id_column)) else ""
        described[path].append(
            describe(given or path[-1] * (path[-1] in names), names.get(path[-1]) or path[-1], row, place)
        )
    ids = _ids_of(described, names)
    entities = [
        each._replace(id=ids[path])
        for path, own in described.items()
        for each in own or [Entity("", names.get(path[-1]) or path[-1])]
    ]
    columns.other_ids |= {path[-1]: own for path, own in ids.items() if path[-1] in names}
    triples = [
        (ids[path], UPWARD, ids[path[:-1]]) for path in described if len(path) > 1 and ids[path] != ids[path[:-1]]
    ]
    return Fragment(to_table(entities, ENTITY_SCHEMA), to_table(triples, TRIPLE_SCHEMA))


def _ids_of(described: Mapping[Path, list[Entity]], names: Mapping[str, str]) -> dict[Path, str]:
    """A missing id is the code or the name; or, if others share that, the path. An address is always one entity's."""
    uses = Counter(path[-1] for path in described)
    return {
        path: next((each.id for each in own if each.id and each.id != path[-1]), None)
        or (
            path[-1]
            if uses[path[-1]] == 1 or "://" in path[-1] or any(each.id and path[-1] not in names for each in own)
            else " > ".join(path)
        )
        for path, own in described.items()
    }
