"""One label for a pair of spans in a text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..data.sources import Source, structured
from ..data.texts import as_whole_number, label_name
from ..files.records import Row, Table
from ..runtime.configuration import KnowledgeBertConfig
from ..runtime.decoding import Example, Features, Forward, Prediction, naming
from ..runtime.modeling_relations import KnowledgeBertForRelationClassification
from ..runtime.pipeline_classification import SINGLE
from ..runtime.pipeline_relations import ROLES, RelationDecoder
from ..runtime.reading_pairs import cuts_a_word, entity_of, in_words, span_in
from ..runtime.tokenization import KnowledgeBertTokenizer
from .base import Head, Labels, Notes
from .text_classification import TextClassification

_TEXTS, _LABELS = ("text", "sentence"), ("label", "relation")
_CUT_WORDS = "spans starting or ending inside a word (offsets count from 0, and the end is exclusive)"
_SOUNDS_NEGATIVE = re.compile(r"none|no.?rel\w*|n/?a|other|false|negative", re.IGNORECASE)


def _span_columns(source: Source, table: Table, role: str) -> dict[str, str]:
    """One column with the span, or two with its offsets; beside those, the first holds its words."""
    names = {"start": f"{role}_start", "end": f"{role}_end", "text": role}
    columns = {part: column for part, name in names.items() if (column := table.take([name]))}
    if "text" in columns or len(columns) == 2:
        return columns
    raise ValueError(
        f"{source.name} has no column {role!r}. Give each row a `head` and a `tail`, each with `start` and `end`; or "
        f"the columns {role}_start and {role}_end."
    )


def _span(row: Row, columns: dict[str, str], text: str, role: str, place: str) -> tuple[int, int]:
    cells = {part: row.get(column) for part, column in columns.items()}
    given: Any = cells if "start" in cells and "end" in cells else cells["text"]
    if isinstance(given, str) and given not in text and given.lstrip().startswith(("{", "[", "(")):
        given = structured(given, place, role)
    with naming(place):
        return span_in(text, given, role)


class RelationClassification(RelationDecoder, TextClassification):
    name = "relation-classification"
    hub_task = "text-classification"
    model_class = KnowledgeBertForRelationClassification
    priors = ()
    own_flags = ("negative_label",)
    # Most pairs have no relation, the words around the spans say most, and entities' vectors help only to memorize.
    defaults = {"class_balance": 0.5, "max_seq_length": 64}
    learns_from_vectors = False

    def __init__(self, tokenizer: KnowledgeBertTokenizer, config: KnowledgeBertConfig, **overrides: Any) -> None:
        super().__init__(tokenizer, config, **overrides)
        self.main_metric, self.pipeline_call = "f1", "text, head=text.split()[0], tail=text.split()[-1]"

    @classmethod
    def read(cls, source: Source) -> Iterator[Example]:
        table = source.table([*_TEXTS, *ROLES, *_LABELS], keeps_blank_rows=False)
        texts = source.column(table, "text_column", _TEXTS, required=True) or ""
        labels = source.column(table, "label_column", _LABELS, required=True) if source.needs_labels else None
        columns = {role: _span_columns(source, table, role) for role in ROLES}
        source.announce(table, text_column=texts, label_column=labels)
        for number, (place, row) in enumerate(table.rows):
            text, label = source.text(row, texts, place), row.get(labels) if labels else None
            if labels and (label is None or isinstance(label, list | dict) or not (label := label_name(label))):
                raise ValueError(f"{place} needs one label in the column {labels!r}. Fill it in, or remove the row.")
            # The pairs of one text are not independent of each other.
            example = source.example(table, place, row, number, (text,), label, group=text)
            yield replace(example, spans=tuple(_span(row, columns[role], text, role, place) for role in ROLES))

    @classmethod
    def configure(cls, examples: Sequence[Example], settings: Mapping[str, Any], known: Labels) -> Head:
        if settings.get("problem_type", SINGLE) != SINGLE:
            raise ValueError("A pair has one relation. Remove --problem_type.")
        head = super().configure(examples, {**settings, "problem_type": SINGLE}, known)
        labels = {label.casefold(): label for label in head.classes}
        evident = list(filter(_SOUNDS_NEGATIVE.fullmatch, head.classes))
        if not (given := settings.get("negative_label", evident[0] if len(evident) == 1 else None)):
            if evident and given is None:
                raise ValueError(f"{' and '.join(evident)} may each mean no relation. Name one with --negative_label.")
            return Head(head.labels, head.settings)
        if (negative := labels.get(as_whole_number(label_name(given)).casefold())) is None:
            raise ValueError(f"--negative_label {given} is not a label. Choose from: {', '.join(head.classes)}.")
        return Head(head.labels, {**head.settings, "negative_label": negative})

    @property
    def columns(self) -> tuple[str, ...]:
        return "text", *ROLES

    def _notes(self, examples: Sequence[Example], truncated: int) -> Notes:
        notes = super()._notes(examples, truncated)
        # Some corpora label parts of words, so this is no error. But it is the only sign of shifted offsets.
        notes[_CUT_WORDS] = sum(cuts_a_word(each.text, span) for each in examples for span in each.spans)
        return notes

    def card_facts(self) -> list[tuple[str, object]]:
        negative = self.settings.get("negative_label")
        return [*super().card_facts(), *([("Left out of F1", negative)] if negative else [])]

    def sample_inputs(self) -> list[Features]:
        return [self.reader.inputs(text, [(0, 3), (4, 7)], [])[0] for text in ("one two three four", "one two")]

    def _relations(self, label: str) -> list[str]:
        return [] if label == self.settings.get("negative_label") else [label]

    def metrics(self, predictions: Sequence[Prediction], examples: Sequence[Example]) -> dict[str, float]:
        from .metrics import Sets

        scores = Sets().compute(
            predictions=[self._relations(each["label"]) for each in predictions],
            references=[self._relations(self._wanted(each)) for each in examples],
        )
        scores["accuracy"] = scores.pop("exact_sets")
        return scores

    def item_score(self, prediction: Prediction, example: Example) -> tuple[float, float]:
        found, wanted = self._relations(prediction["label"]), self._relations(self._wanted(example))
        return 200 * len(set(found) & set(wanted)), len(found) + len(wanted)

    def evidence(self, forward: Forward, example: Example, prediction: Prediction) -> dict[str, Any]:
        (links,), lexicon = self.links([example]), self.tokenizer.lexicon
        rows = [entity_of(span, links) for span in example.spans]
        stated = self.reader.statements(example.spans, links)
        return {"graph_states": [in_words(lexicon, each, *rows) for each in stated] if lexicon else []}
