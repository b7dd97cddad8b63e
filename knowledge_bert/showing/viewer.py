"""What a checkpoint or a pack makes of one text, or of a file."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..data.sources import Source
from ..inference.links import Linking, as_row, texts_to_link
from ..knowledge.hierarchy import parents_matrix
from ..knowledge.indexing import graph_of
from ..predictor import Predictor, load
from ..runtime.dictionary import find_links
from ..runtime.dictionary_lexicon import Lexicon, Link
from ..runtime.storage_pack import is_stored_pack, open_pack

_MAX_CHARACTERS = 200_000  # each entity of a text costs a prediction


class Viewer:
    """Shows a graph's links. `columns` name the texts that `view` takes."""

    subject = "The entities that this graph finds in a text."
    columns: tuple[str, ...] = ("text",)

    def __init__(self, lexicon: Lexicon | None) -> None:
        self.lexicon = lexicon
        self._parents: Any = parents_matrix(graph_of(lexicon)) if lexicon else None

    def view(self, row: Mapping[str, str]) -> dict[str, Any]:
        """The `texts`, each with its `links`; from a model also the `prediction`, `answer` and labels' `names`."""
        for column in self.columns:
            if not (row.get(column) or "").strip():
                raise ValueError(f"The {column} is empty. Fill it in.")
            if len(row[column]) > _MAX_CHARACTERS:
                raise ValueError(f"The {column} has over {_MAX_CHARACTERS:,} characters. Give it as a file instead.")
        return self._view(row)

    def _view(self, row: Mapping[str, str]) -> dict[str, Any]:
        assert self.lexicon is not None
        return {"texts": [self._with_links(row["text"], find_links(self.lexicon, [row["text"]])[0])]}

    def rows_of(self, file: str) -> Iterator[dict[str, Any]]:
        """What `knowledge-bert link` or `predict` prints."""
        assert self.lexicon is not None
        return (as_row(*each) for each in Linking(self.lexicon).link(list(texts_to_link(file, None, "utf-8"))))

    def _with_links(self, text: str, links: list[Link]) -> dict[str, Any]:
        described = [
            {"start": start, "end": end, "text": text[start:end], **self._entity(row)} for start, end, row in links
        ]
        return {"text": text, "links": described}

    def _entity(self, row: int) -> dict[str, Any]:
        lexicon, path = self.lexicon, [row]
        assert lexicon is not None
        while above := [each for each in (self._parents[path[-1] - 1].indices + 1).tolist() if each not in path]:
            path.append(above[0])
        return {
            "entity_id": lexicon.entity_id(row),
            "name": lexicon.name(row),
            "definition": lexicon.definition(row),
            "path": list(map(lexicon.name, path[1:])),
        }


class ModelViewer(Viewer):
    def __init__(self, predictor: Predictor) -> None:
        super().__init__(predictor.tokenizer.lexicon)
        self._predictor, self.columns = predictor, predictor.task.columns
        self.subject = f"A model for {predictor.task.name.replace('-', ' ')}."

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

    def rows_of(self, file: str) -> Iterator[dict[str, Any]]:
        return iter(self._predictor.predict(file))


def open_viewer(name: str, device: str | None = None, dtype: str | None = None) -> Viewer:
    if not is_stored_pack(name):
        return ModelViewer(load(name, device=device, dtype=dtype))
    if device or dtype:
        raise ValueError(f"{name} is a pack, which has no model to run. Give no device or dtype.")
    return Viewer(open_pack(name).lexicon)
