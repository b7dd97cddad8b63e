"""The columns that a tagger or a linker adds to a table."""

from collections.abc import Mapping
from typing import Any, ClassVar

from ..runtime.decoding import Example, Prediction

_OF_A_SPAN = {"text": "predicted_mention", "start": "predicted_start", "end": "predicted_end"}


class MentionTables:
    mention_keys: ClassVar[Mapping[str, str]]  # for each key that says what a mention is, its column
    judgement_keys: ClassVar[tuple[str, ...]] = ()  # their columns have the same names

    @property
    def _columns(self) -> dict[str, str]:
        return {**_OF_A_SPAN, **self.mention_keys, "score": "predicted_score"} | {
            key: key for key in self.judgement_keys
        }

    def table_columns(self, per_mention: bool) -> list[str]:
        return list(self._columns.values()) if per_mention else ["predicted_mentions", "predicted_entities"]

    def table_cells(self, example: Example, prediction: Prediction, per_mention: bool) -> list[dict[str, Any]]:
        found = [
            {key: round(each[key], 4) if isinstance(each[key], float) else each[key] for key in self._columns}
            for each in prediction["entities"]
        ]
        if per_mention:
            return [{self._columns[key]: value for key, value in each.items()} for each in found]
        *_, shown = self.mention_keys
        listed = "; ".join(dict.fromkeys(f"{each['text']} ({each[shown]})" for each in found))
        return [{"predicted_mentions": listed, "predicted_entities": found}]


class DictionaryTables(MentionTables):
    """Those of the dictionary's links, which have no score."""

    mention_keys, columns = {"entity_id": "predicted_entity_id", "name": "predicted_name"}, ("text",)
    cells_of_a_blank_row: ClassVar[dict[str, Any]] = {}

    @property
    def _columns(self) -> dict[str, str]:
        return {**_OF_A_SPAN, **self.mention_keys}

    def columns_to_fill(self, table: object) -> list[str]:
        return []
