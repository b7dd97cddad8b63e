"""Which column of a graph table holds what, by its name and by its cells."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from ...files.literals import written_list
from ...files.records import Row, Table
from ...options import GraphOptions
from .cells import DEPTH, are_codes, are_words, is_filled, text_of, texts_of, without_exclusions
from .fragment import Entity
from .headers import PERHAPS_IDS, USUAL_NAMES, field_of, is_notation, language_of, named_columns
from .languages import language_code

logger = logging.getLogger(__name__)

_SAMPLE_ROWS = 20_000
_LONGEST_ANSWER = 10  # a column such as "batteries included" holds no notes
_SEMICOLON_OR_BREAK = re.compile(r"\n|;(?![^(\[]*[)\]])")  # not the one of t(9;22)
_PHRASE = re.compile(r"[a-z] [a-z]")
_FALSE = {"false", "0", "no", "n", "f", "-", "none", "null", "0.0"}
_GONE = {"obsolete", "deprecated", "retired", "withdrawn", "deleted"}
_GLUED_MARK = re.compile(r"(?<=[a-z)]{2})[A-Z]$")  # a footnote's, where its raised type was lost


class Columns:
    """A table, with the column of each field.

    Attributes:
        taken: The columns that were read for each field.
        obsolete: The ids and the names of the rows that were left out.
        other_ids: For each further code that a row has, the id of its entity.
    """

    def __init__(self, table: Table, options: GraphOptions) -> None:
        self.table, self.options, self.named = table, options, named_columns(options)
        self.sample, self.cells = table.preview(_SAMPLE_ROWS), cache(self._cells)
        self.languages = list(map(language_code, options.languages))
        self.taken: dict[str, list[str]] = {}
        self.obsolete: list[set[str]] = []
        self.other_ids: dict[str, str] = {}

    def _cells(self, column: str | None) -> list[str]:
        """Those of the sample that are filled."""
        return [str(row[column]).strip() for row in self.sample if column and is_filled(row.get(column))]

    def is_full(self, column: str) -> bool:
        return 10 * len(self.cells(column)) >= 9 * len(self.sample)

    def tells_rows_apart(self, column: str) -> bool:
        return len(set(self.cells(column))) == len(self.sample)

    def candidates(self, field: str) -> list[str]:
        """The unused columns with a name for the field: the usual names first, and then by language."""
        if (named := self.named.get(field)) == []:
            return []
        # Several files may share the flag, so a column that it names need not be in this one.
        if given := [each for each in named or () if each in self.table.columns]:
            return given
        others = {column for each, columns in self.named.items() if each != "codes" for column in columns}
        usual, wanted = USUAL_NAMES[field].split(), self.languages or ["en"]
        found = [
            each for each in self.table.columns if field_of(each) == field and each not in self.table.used | others
        ]
        self.table.missed.update(set(usual) - set(self.table.columns))

        def rank(column: str) -> tuple[int, int]:
            languages = [*wanted, None] if self.options.languages else [None, *wanted]
            language = languages.index(language_of(column)) if language_of(column) in languages else len(languages)
            return language, usual.index(column) if column in usual else len(usual)

        return sorted(found, key=rank)

    def _unnamed(self, holds: Callable[[str], bool]) -> list[str]:
        unknown = (
            each
            for each in self.table.columns
            if each and field_of(each) is None and each not in self.table.used and not each.endswith("type")
        )
        return list(filter(holds, unknown))

    def _ids(self) -> list[str]:
        """A column that is only called like an id, such as zip_code, must stand before the names."""
        columns = self.table.columns
        names_at = min(
            (columns.index(each) for each in USUAL_NAMES["name"].split() if each in columns), default=len(columns)
        )

        def may_be_id(column: str) -> bool:
            if column in USUAL_NAMES["id"].split():
                return column not in PERHAPS_IDS or self._tells_entities_apart(column)
            return (
                columns.index(column) < names_at
                and self._tells_entities_apart(column)
                and not any(map(_PHRASE.search, self.cells(column)[:10]))
            )

        def holds_ids(column: str) -> bool:
            return are_codes(self.cells(column)) and self.tells_rows_apart(column) and not column.startswith("unnamed")

        unnamed = self._unnamed(holds_ids)[-1:] if names_at == len(columns) else []
        return list(filter(may_be_id, self.candidates("id"))) or unnamed

    def _tells_entities_apart(self, column: str) -> bool:
        """A published list has the odd row that is repeated, or a note below it."""
        return len(set(self.cells(column))) >= len(self.sample) - len(self.sample) // 50

    def _names(self) -> list[str]:
        """Where no column is called so, a description is the name; or the one column of words beside one of codes."""
        listed = self.candidates("name")
        usual = [each for each in listed if each in USUAL_NAMES["name"].split() and self.cells(each)]
        described = sorted(self.candidates("definition"), key=lambda each: sum(map(len, self.cells(each))))
        wordy = [each for each in listed if are_words(self.cells(each)) and self.is_full(each)]
        varied = [each for each in wordy if 2 * len(set(self.cells(each))) > len(self.sample)]
        # A column called "label" may hold the codes, and one called "category" the same few groups.
        are_numbers = bool(usual) and re.fullmatch(r"[\d\W]+", "".join(self.cells(usual[0])))
        if usual and not (are_numbers and (described or varied)) and not (usual[0] == "category" and varied):
            return usual
        if varied:
            return varied
        unnamed = self._unnamed(lambda each: are_words(self.cells(each)) and self.is_full(each))
        has_codes = (
            self.taken.keys() & {"id", "levels"}
            or self._ids()
            or self._unnamed(lambda each: are_codes(self.cells(each)))
        )
        full = [each for each in described if self.is_full(each) and are_words(self.cells(each))]
        lone = unnamed if has_codes and len(unnamed) == 1 else []
        return full or wordy or usual or lone or [each for each in listed if each == "name"]

    def find(self, field: str) -> str | None:
        found = self.candidates(field)
        if found[:1] == self.named.get(field, [None])[:1] or self.named.get(field) == []:
            return next(iter(found), None)
        if field == "id":
            found = self._ids()
        elif field == "name":
            found = self._names()
        elif field == "definition":  # a full column beats a nearly empty one
            same = [each for each in found if language_of(each) == language_of(found[0])]
            found = [each for each in same if 2 * len(self.cells(each)) >= max(len(self.cells(one)) for one in same)]
        elif field == "depth":
            found = [each for each in found if self.is_full(each) and all(map(DEPTH.fullmatch, self.cells(each)))]
        return next(iter(found), None)

    def note(self, field: str, columns: Sequence[str | None]) -> list[str]:
        """That these are read."""
        if read := list(filter(None, columns)):
            self.table.used.update(read)
            self.taken[field] = read
        return read

    def take(self, field: str) -> str | None:
        return next(iter(self.note(field, [self.find(field)])), None)

    def take_all(self, field: str) -> list[str]:
        """Those in the language of the names, in a language that was asked for, or in none."""
        wanted = {None, *map(language_of, self.taken.get("name", ())), *(self.languages or ["en"])}
        return self.note(field, [each for each in self.candidates(field) if language_of(each) in wanted])

    def _obsolete_test(self) -> Callable[[Row], bool]:
        if self.options.keep_suppressed or self.named.get("obsolete") == []:
            return lambda row: False
        marks = self.take_all("obsolete")
        has_status = not _GONE.isdisjoint(map(str.casefold, self.cells("status")))
        self.note("obsolete", [*marks, "status" if has_status else None])

        def is_obsolete(row: Row) -> bool:
            cells = (str(row[each]).strip().casefold() for each in marks if is_filled(row.get(each)))
            return str(row.get("status")).casefold() in _GONE or any(each not in _FALSE for each in cells)

        return is_obsolete

    def _is_note(self, row: Row) -> bool:
        """A sentence that stands alone in the first column, where that is not the column of names."""
        first = self.table.columns[0]
        is_alone = (
            "id" in self.taken and self.taken.get("name", [first]) != [first] and sum(map(is_filled, row.values())) == 1
        )
        return is_alone and str(row.get(first)).count(" ") > 2

    def rows(self) -> Iterator[tuple[str, Row]]:
        """Without the obsolete ones, and without the notes below the table."""
        is_obsolete, keys = self._obsolete_test(), [*self.taken.get("id", ()), *self.taken.get("name", ())]
        for place, row in self.table.rows:
            if is_obsolete(row):
                self.obsolete.append({text_of(row[key], place, key) for key in keys if is_filled(row.get(key))})
            elif self._is_note(row):
                logger.warning("%s is taken for a note, and left out.", place)
            else:
                yield place, row

    def splitter(self, column: str) -> Callable[[str], Sequence[str]]:
        """`|` parts a list. In a column that has none, so do semicolons and line breaks."""
        cells = [cell for row in self.sample if isinstance(cell := written_list(row.get(column)), str)]
        if self.options.list_separator or any("|" in cell for cell in cells):
            return lambda cell: cell.split(self.options.list_separator or "|")
        if any(map(_SEMICOLON_OR_BREAK.search, cells)):
            said = "%s: ';' and line breaks are taken to part the items of %r. --list_separator names another."
            logger.warning(said, self.table.name, column)
        elif listed := next((cell for cell in cells if ", " in cell), None):
            said = "%s: %r in %r is read as one item. If commas part the items, add --list_separator ','."
            logger.warning(said, self.table.name, listed[:60], column)
        return lambda cell: cell.split("|") if "|" in cell else _SEMICOLON_OR_BREAK.split(cell)

    def _footnote_mark(self) -> str:
        names = self.cells(next(iter(self.taken.get("name", ())), None))
        marks = Counter(found[0] for name in names if " " in name and (found := _GLUED_MARK.search(name)))
        return next((mark for mark, count in marks.items() if count >= max(len(names) / 5, 3)), "")

    def describer(self) -> Callable[[str, str, Row, str], Entity]:
        """Makes the entity of an id and a name, with what a row says of it. Take the ids and the names first."""
        translated = [each for each in self.candidates("name") if language_of(each) in self.languages]
        aliases = {each: self.splitter(each) for each in self.note("aliases", [*self.take_all("aliases"), *translated])}
        types = {each: self.splitter(each) for each in self.note("types", [self.find("types")])}
        definition, mark = self.take("definition"), self._footnote_mark()
        notes = self.note(
            "notes",
            [each for each in self.take_all("notes") if max(map(len, self.cells(each)), default=0) > _LONGEST_ANSWER],
        )
        codes = self.note(
            "other ids", [each for each in self.candidates("id") if "id" not in self.named and self._is_notation(each)]
        )

        def describe(entity_id: str, name: str, row: Row, place: str) -> Entity:
            self.other_ids.update(
                (text_of(row[each], place, each), entity_id) for each in codes if is_filled(row.get(each))
            )
            parts = (
                without_exclusions(str(row[each])) for each in (definition, *notes) if each and is_filled(row.get(each))
            )
            name = name.removeprefix(f"{entity_id} - ")
            return Entity(
                entity_id,
                name[:-1] if mark and name.endswith(mark) and _GLUED_MARK.search(name) else name,
                [
                    each
                    for column, split in aliases.items()
                    for each in texts_of(row.get(column), place, "alias", split)
                ],
                "\n".join(filter(None, parts)),
                [each for column, split in types.items() for each in texts_of(row.get(column), place, "type", split)],
            )

        return describe

    def _is_notation(self, column: str) -> bool:
        cells = self.cells(column)
        return is_notation(column) and len(set(cells)) == len(cells) > 0
