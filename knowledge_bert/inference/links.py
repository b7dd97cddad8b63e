"""Link texts with a pack or a checkpoint, without a model."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..data.annotations import FORMATS
from ..data.linked_spans import as_in_graph, count_right, link_scores, read_linked
from ..data.sources import Source
from ..files.records import Table
from ..files.tables import RECORD_SUFFIXES, TABLE_SUFFIXES
from ..files.text import STANDARD_INPUT, read_lines, suffix_of
from ..runtime.decoding import Example
from ..runtime.dictionary import find_links
from ..runtime.dictionary_lexicon import Lexicon
from ..runtime.dictionary_mentions import Mention, describe_links
from .coverage import Coverage
from .progress import rows_again, with_progress

logger = logging.getLogger(__name__)


def texts_to_link(file: str, text_column: str | None, encoding: str, shows_progress: bool = False) -> Iterator[Example]:
    """A text that has no id of its own gets an empty one."""
    opened: list[Table] = []
    is_annotated = file != STANDARD_INPUT and any(each.fits(file, encoding) for each in FORMATS.values())
    has_rows = text_column or is_annotated or suffix_of(file) in (*RECORD_SUFFIXES, ".xlsx")
    if has_rows:
        settings = {"encoding": encoding} | ({"text_column": text_column} if text_column else {})
        source = Source(file, settings, needs_labels=False, first_number=None, opened=opened)
        examples = read_linked(source, takes_any_labels=True)
    else:
        if suffix_of(file) in set(TABLE_SUFFIXES) - {".txt"}:
            logger.warning("%s is read as one text a line. To link one of its columns, add --text_column.", file)
        examples = (Example("", file, (line.rstrip("\n"),)) for line in read_lines(file, encoding))

    def read_again() -> Iterable[object]:
        if has_rows or file == STANDARD_INPUT or not Path(file).is_file():
            return rows_again(opened[-1] if opened else None)
        return read_lines(file, encoding)

    return with_progress(examples, "Linking", read_again) if shows_progress else examples


class Linking:
    """Links texts with the dictionary, and keeps count: of the coverage, and of the labelled mentions that it found."""

    def __init__(self, lexicon: Lexicon) -> None:
        self.coverage, self._lexicon = Coverage(lexicon), lexicon
        self._right = self._found = self._wanted = 0

    def link(self, examples: Sequence[Example]) -> Iterator[tuple[Example, list[Mention]]]:
        for example, links in zip(examples, find_links(self._lexicon, [each.text for each in examples]), strict=True):
            self.coverage.add([(example.text, links)])
            mentions = describe_links(self._lexicon, example.text, links)
            if example.label is not None:
                wanted = as_in_graph(example.label, self._lexicon)
                self._right += count_right([(each.start, each.end, each.entity_id) for each in mentions], wanted)
                self._found, self._wanted = self._found + len(mentions), self._wanted + len(wanted)
            yield example, mentions

    def scores(self) -> dict[str, float] | None:
        """None if no text had a labelled mention."""
        return link_scores(self._right, self._found, self._wanted) if self._wanted else None


def as_row(example: Example, mentions: Sequence[Mention]) -> dict[str, Any]:
    listed = [{key: value for key, value in each._asdict().items() if value not in ((), None)} for each in mentions]
    return {**({"id": example.id} if example.id != "" else {}), "text": example.text, "mentions": listed}
