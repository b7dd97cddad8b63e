"""What a checkpoint or a pack makes of one text, or of a file."""

import textwrap
from collections.abc import Iterator, Mapping
from itertools import islice
from threading import RLock
from typing import Any

from ..data.sources import Source
from ..data.texts import read_texts
from ..files.records import Table
from ..files.text import suffix_of
from ..inference.links import Linking, as_row, texts_to_link
from ..inference.sharding import BLOCK, Answered, blocks_of
from ..inference.tables import Tabulator
from ..predictor import Predictor, load
from ..runtime.dictionary import find_links
from ..runtime.dictionary_lexicon import Lexicon, Link
from ..runtime.storage_pack import is_stored_pack, open_pack
from ..tasks.mention_tables import DictionaryTables
from ..tasks.text_classification import TextClassification
from .entities import Entities, Labels
from .messages import noting_warnings

_MAX_CHARACTERS = 200_000  # each entity of a text costs a prediction
_ENTITIES_TRIED = 200
_WITHOUT_A_GRAPH = "this", "that"


class Viewer:
    """Shows a graph's links.

    Attributes:
        columns: They name the texts that `view` takes.
        labels: Those that a person may choose from, where the model makes decisions.
        turn: Held while the model is in use.
    """

    subject = "The entities that this graph finds in a text."
    columns: tuple[str, ...] = ("text",)
    labels: Labels | None = None

    def __init__(self, lexicon: Lexicon | None) -> None:
        self.lexicon, self.entities, self.turn = lexicon, Entities(lexicon) if lexicon else None, RLock()

    def view(self, row: Mapping[str, str]) -> dict[str, Any]:
        """The `texts` with their `links`, and any `warnings`; from a model also its `prediction` and `answer`."""
        for column in self.columns:
            if not (row.get(column) or "").strip():
                raise ValueError(f"The {column.replace('_', ' ')} is empty. Fill it in.")
            if len(row[column]) > _MAX_CHARACTERS:
                raise ValueError(f"The {column} has over {_MAX_CHARACTERS:,} characters. Give it as a file instead.")
        warnings: list[str] = []
        with self.turn, noting_warnings(warnings):
            return self._view(row) | {"warnings": warnings}

    def _view(self, row: Mapping[str, str]) -> dict[str, Any]:
        assert self.lexicon is not None
        return {"texts": [self._with_links(row["text"], find_links(self.lexicon, [row["text"]])[0])]}

    def _with_links(self, text: str, links: list[Link]) -> dict[str, Any]:
        described = [
            {"start": start, "end": end, "text": text[start:end], **self.entities.described(row)}
            for start, end, row in links
            if self.entities
        ]
        return {"text": text, "links": described}

    def _likely_rows(self) -> Iterator[int]:
        """Entities that the model has something to say about."""
        return iter(range(len(self.lexicon or ()), 0, -1))

    def example(self) -> dict[str, str]:
        """It is made of the graph's own words, as a checkpoint holds none of its user's texts."""
        lexicon, found = self.lexicon, []
        for row in islice(self._likely_rows(), _ENTITIES_TRIED):
            if lexicon and find_links(lexicon, [lexicon.name(row)])[0]:
                found.append((lexicon.name(row), textwrap.shorten(lexicon.definition(row), 120, placeholder="…")))
        (name, definition), *others = sorted(found, key=lambda each: not each[1]) or [(_WITHOUT_A_GRAPH[0], "")]
        other = next((each for each, _ in others if each not in name and name not in each), _WITHOUT_A_GRAPH[1])
        text = f"{name}: {definition}" if definition else f"A note about {name}."
        if "head" in self.columns:
            return {"text": f"{name} was seen with {other}.", "head": name, "tail": other}
        texts = {"question": f"What is {name}?", "text_pair": f"A note about {other}."}
        return {column: texts.get(column, text) for column in self.columns}

    def rows_of(self, file: str) -> Iterator[dict[str, Any]]:
        """What `knowledge-bert link` or `predict` prints."""
        assert self.lexicon is not None
        is_table = suffix_of(file) in (".csv", ".tsv")
        source = Source(file, {}, needs_labels=False, first_number=None)
        examples = read_texts(source) if is_table else texts_to_link(file, None, "utf-8")
        return (as_row(*each) for each in Linking(self.lexicon).link(list(examples)))

    def answers(self, file: str, columns: Mapping[str, str]) -> tuple[Tabulator, Table | None, Iterator[Answered]]:
        """For a table of the file. `columns` are the flags that name its texts."""
        assert self.lexicon is not None
        linking, opened = Linking(self.lexicon), list[Table]()
        examples = read_texts(Source(file, columns, needs_labels=False, opened=opened))
        linked = (each for block in blocks_of(iter(examples), BLOCK) for each in linking.link(block))
        answers = ((example, {"entities": [each._asdict() for each in found]}) for example, found in linked)
        return DictionaryTables(), opened[-1], answers


class ModelViewer(Viewer):
    def __init__(self, predictor: Predictor) -> None:
        super().__init__(predictor.tokenizer.lexicon)
        self._predictor, task = predictor, predictor.task
        self.columns, self.subject = task.columns, f"A model for {task.name.replace('-', ' ')}."
        if isinstance(task, TextClassification) and task.decides:
            self.labels = Labels(task, predictor.model, self.entities)

    def _view(self, row: Mapping[str, str]) -> dict[str, Any]:
        task = self._predictor.task
        (example,) = task.read(Source("The input", {}, [row], needs_labels=False))
        (prediction,) = self._predictor.predict([row], explain=True)
        texts = [
            self._with_links(text, task.shown_links(example, prediction, at)) for at, text in enumerate(example.texts)
        ]
        task.forget()
        names = {label: task.describe(example, {"label": label}) for label in prediction.get("scores", ())}
        return {"texts": texts, "prediction": prediction, "answer": task.describe(example, prediction), "names": names}

    def _likely_rows(self) -> Iterator[int]:
        prior: Any = getattr(self._predictor.model, "prior", None)
        if hasattr(prior, "key_entities"):
            rows = prior.key_entities
        elif hasattr(prior, "entity_rows"):  # a linker's are its entities, and a tagger's are each entity's type
            rows = prior.entity_rows if self._predictor.task.names_entities else prior.entity_rows.nonzero()[:, 0]
        else:
            return super()._likely_rows()
        return iter(rows[rows > 0].unique().flip(0).tolist())

    def rows_of(self, file: str) -> Iterator[dict[str, Any]]:
        with self.turn:
            return iter(self._predictor.predict(file))

    def answers(self, file: str, columns: Mapping[str, str]) -> tuple[Tabulator, Table | None, Iterator[Answered]]:
        return self._predictor.answers(file, columns)


def open_viewer(name: str, device: str | None = None, dtype: str | None = None) -> Viewer:
    if not is_stored_pack(name):
        return ModelViewer(load(name, device=device, dtype=dtype))
    if device or dtype:
        raise ValueError(f"{name} is a pack, which has no model to run. Give no device or dtype.")
    return Viewer(open_pack(name).lexicon)
