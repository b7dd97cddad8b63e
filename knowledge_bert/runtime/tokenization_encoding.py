"""A model input that knowledge has been laid into.

`tokenizers.Encoding` is read-only, so `KnowledgeEncoding` stands in for it behind `BatchEncoding`.
"""

from typing import NamedTuple

from tokenizers import Tokenizer


class Token(NamedTuple):
    """A token that is not part of a text (a separator, or inserted knowledge) has no `word` and no `sequence`."""

    id: int
    knowledge: int = 0
    offsets: tuple[int, int] = (0, 0)
    word: int | None = None
    sequence: int | None = None


class KnowledgeEncoding:
    def __init__(self, tokens: list[Token], type_ids: list[int], n_sequences: int, backend: Tokenizer) -> None:
        self.ids = [token.id for token in tokens]
        self.knowledge_ids = [token.knowledge for token in tokens]
        self.offsets = [token.offsets for token in tokens]
        self.word_ids = [token.word for token in tokens]
        self.sequence_ids = [token.sequence for token in tokens]
        self.type_ids = type_ids
        self.attention_mask = [1] * len(tokens)
        self.special_tokens_mask = [int(token.sequence is None) for token in tokens]
        self.n_sequences = n_sequences
        self.overflowing: list[KnowledgeEncoding] = []
        self._backend = backend

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def tokens(self) -> list[str | None]:
        return [self._backend.id_to_token(token_id) for token_id in self.ids]

    def pad(self, length: int, direction: str, pad_id: int, pad_type_id: int) -> None:
        fillers = {
            "ids": pad_id,
            "knowledge_ids": 0,
            "offsets": (0, 0),
            "word_ids": None,
            "sequence_ids": None,
            "type_ids": pad_type_id,
            "attention_mask": 0,
            "special_tokens_mask": 1,
        }
        missing = length - len(self)
        for name, filler in fillers.items():
            values, padding = getattr(self, name), [filler] * missing
            setattr(self, name, padding + values if direction == "left" else values + padding)

    def _is_text(self, token_index: int) -> bool:
        return token_index < len(self) and self.sequence_ids[token_index] is not None

    def token_to_sequence(self, token_index: int) -> int | None:
        return self.sequence_ids[token_index] if self._is_text(token_index) else None

    def token_to_word(self, token_index: int) -> int | None:
        return self.word_ids[token_index] if self._is_text(token_index) else None

    def token_to_chars(self, token_index: int) -> tuple[int, int] | None:
        return self.offsets[token_index] if self._is_text(token_index) else None

    def word_to_tokens(self, word_index: int, sequence_index: int = 0) -> tuple[int, int] | None:
        places = zip(self.word_ids, self.sequence_ids, strict=True)
        found = [index for index, place in enumerate(places) if place == (word_index, sequence_index)]
        return (found[0], found[-1] + 1) if found else None

    def word_to_chars(self, word_index: int, sequence_index: int = 0) -> tuple[int, int] | None:
        span = self.word_to_tokens(word_index, sequence_index)
        return None if span is None else (self.offsets[span[0]][0], self.offsets[span[1] - 1][1])

    def char_to_token(self, char_pos: int, sequence_index: int = 0) -> int | None:
        for index, (start, end) in enumerate(self.offsets):
            if start <= char_pos < end and self.sequence_ids[index] == sequence_index:
                return index
        return None

    def char_to_word(self, char_pos: int, sequence_index: int = 0) -> int | None:
        index = self.char_to_token(char_pos, sequence_index)
        return None if index is None else self.word_ids[index]
