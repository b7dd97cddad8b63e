"""Lay a text of any length out for a tagger, and gather the tagger's answer word by word."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import regex
import torch

from .dictionary_lexicon import Link
from .tokenization_encoding import KnowledgeEncoding
from .tokenization_layout import Layout

SENTENCE_BREAK = regex.compile(r"(?<=[\p{Ll}\p{N})%]{2}[.?!]|\p{Lu}{2}[.?!])\s+(?=\p{Lu})|[。！？]\s*")
# Words are the same for every backbone: runs of letters and digits, and single other characters.
_WORD = regex.compile(r"[\p{L}\p{N}\p{M}--\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]+|\S", regex.V1)
_BETWEEN_ITEMS = regex.compile(r"\s*[\t\n\r\v\f\x85\u2028\u2029]\s*")
UNNAMED_TYPE = "ENTITY"
_IGNORED = -100
_LONGEST_WORD = 100


class LabelledSpan(NamedTuple):
    start: int
    end: int
    label: str


def entities_of_tags(tags: list[str], spans: list[tuple[int, int]]) -> list[LabelledSpan]:
    """Decode IOB1, IOB2, IOBES, BILOU or BMES. As in the CoNLL scorer, a stray I- begins an entity."""
    entities: list[LabelledSpan] = []
    is_open = False
    for tag, (start, end) in zip(tags, spans, strict=True):
        prefix, label = tag[0].upper(), tag[2:] or UNNAMED_TYPE
        if prefix in "IMEL" and is_open and entities[-1].label == label:
            entities[-1] = entities[-1]._replace(end=end)
        elif prefix != "O":
            entities.append(LabelledSpan(start, end, label))
        is_open = prefix in "BIM"
    return entities


class TaggerInput(NamedTuple):
    """A text's words, and its windows: the model's inputs, with (position, word) for each word's first token.

    `list_items` are the words that begin a link on another line or in another cell than the link just before it. The
    model cannot see that break.
    """

    words: list[tuple[int, int]]
    windows: list[tuple[dict[str, list[int]], list[tuple[int, int]]]]
    list_items: set[int]

    def words_in(self, start: int, end: int) -> range:
        """Those that overlap a span."""
        return range(bisect_left(self.words, start + 1, key=lambda word: word[1]), bisect_left(self.words, (end,)))

    def labelled(self, tags: Sequence[int]) -> Iterator[dict[str, list[int]]]:
        """The windows to train on, given each word's tag."""
        for inputs, starts in self.windows:
            labels = [_IGNORED] * len(inputs["input_ids"])
            for position, word in starts:
                labels[position] = tags[word]
            if starts:
                yield {**inputs, "labels": labels}

    def probabilities(self, logits: Iterator[np.ndarray], tags: int) -> np.ndarray:
        """Takes each window's logits. A word in two windows gets the mean of both, and one without a token zeros."""
        totals, counts = np.zeros((len(self.words), tags)), np.zeros(len(self.words))
        for _, starts in self.windows:
            positions, indices = np.array(starts, dtype=int).reshape(-1, 2).T
            totals[indices] += torch.from_numpy(next(logits)[positions]).softmax(-1).numpy()
            counts[indices] += 1
        return totals / counts.clip(1)[:, None]


def as_whole_words(text: str, start: int, end: int) -> tuple[int, int]:
    """A span as a tagger can give it: without spaces at its edges, and widened to the words that it cuts."""
    first = max(start - _LONGEST_WORD, 0)
    words = [word.span() for word in _WORD.finditer(text, first, end + _LONGEST_WORD)]
    inside = [word for word in words if word[0] < end and start < word[1]]
    return (inside[0][0], inside[-1][1]) if inside else (start, start)


def _word_starts(
    encoding: KnowledgeEncoding, words: list[tuple[int, int]], ends: list[int]
) -> Iterator[tuple[int, int]]:
    seen = -1
    for position, ((start, end), sequence) in enumerate(zip(encoding.offsets, encoding.sequence_ids, strict=True)):
        word = bisect_left(ends, start + 1)
        if sequence is not None and seen < word < len(words) and start <= words[word][0] < end:
            seen = word
            yield position, word


def tagger_inputs(
    tokenizer: Any, texts: list[str], links: list[list[Link]], max_length: int, stride: int | None
) -> Iterator[TaggerInput]:
    """A text is linked whole, and read by sentence."""
    layout = Layout(tokenizer)
    room = max_length - layout.special_count(1)
    stride = room // 3 if stride is None else stride
    for text, segment in zip(texts, layout.segments(texts, links, 0), strict=True):
        layout.rooms([segment], "longest_first", max_length, stride)
        words = [word.span() for word in _WORD.finditer(text)]
        word_ends, token_ends = [end for _, end in words], [token.offsets[1] for token in segment.tokens]
        breaks = (bisect_left(token_ends, each.end() + 1) for each in SENTENCE_BREAK.finditer(text))
        encodings = (
            layout.assemble((segment, span, room))
            for sentence in pairwise(sorted({0, *breaks, len(token_ends)}))
            for span in segment.windows(room, stride, within=sentence)
        )
        items = {
            bisect_left(word_ends, start + 1)
            for (_, end, _), (start, _, _) in pairwise(segment.links)
            if _BETWEEN_ITEMS.fullmatch(text, end, start)
        }
        yield TaggerInput(
            words,
            [(tokenizer.model_inputs(each), list(_word_starts(each, words, word_ends))) for each in encodings],
            items,
        )
