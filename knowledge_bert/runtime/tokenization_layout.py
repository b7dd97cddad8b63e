"""Lay knowledge into tokenized texts, and cut them into windows that hold the knowledge too.

With no knowledge this gives what `tokenizers` gives. It is done here because that library cannot insert tokens, and
because some of its releases lose overflow windows.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import itemgetter
from threading import RLock
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from .dictionary_lexicon import Link
from .fusions import FUSIONS, LayoutOptions, Materials, Rewrite
from .tokenization_encoding import KnowledgeEncoding, Token

Span = tuple[int, int]
Text = str | Sequence[str]  # a string, or its words

_START, _END = itemgetter(0), itemgetter(1)


def joined(text: Text) -> str:
    return text if isinstance(text, str) else " ".join(text)


def offsets_in_joined(text: Text, offsets: list[Span], word_ids: Sequence[Any]) -> list[Span]:
    """Offsets of pre-split input count from the start of each word; links count from the start of the text."""
    starts = [0, *accumulate(len(word) + 1 for word in text)]
    return [(starts[word] + start, starts[word] + end) for (start, end), word in zip(offsets, word_ids, strict=True)]


_LOCKS: WeakKeyDictionary[Any, RLock] = WeakKeyDictionary()  # not on the tokenizers, which are pickled


def lock_of(tokenizer: Any) -> RLock:
    """A backend holds the settings of the call that it serves, so threads must take turns."""
    return _LOCKS.setdefault(tokenizer, RLock())


def token_spans(offsets: list[Span], links: list[Link], max_length: int | None) -> Iterator[tuple[int, int, int]]:
    """For each link, the range of tokens that overlap it, and its row. A token that two share goes to the first."""
    first, count = 0, len(offsets)
    for start, end, row in links:
        while first < count and offsets[first][1] <= start:
            first += 1
        stop = first
        while stop < count and offsets[stop][0] < end:
            stop += 1
        if first < stop and (max_length is None or stop - first <= max_length):
            yield first, stop, row
            first = stop


class Insertion(NamedTuple):
    first: int
    stop: int
    row: int
    rewrite: Rewrite

    @property
    def extra(self) -> int:
        return len(self.rewrite.inline) + len(self.rewrite.appended) - (self.stop - self.first)


class Segment:
    """One text's tokens, and the knowledge that a window must make room for if it holds the whole mention."""

    def __init__(self, tokens: list[Token], insertions: list[Insertion], links: list[Link]) -> None:
        self.tokens, self.insertions, self.links = tokens, insertions, links
        costs = [1] * len(tokens)
        for insertion in insertions:
            costs[insertion.stop - 1] += insertion.extra
        self.cost_before = [0, *accumulate(costs)]
        self.separator_cost = int(any(insertion.rewrite.appended for insertion in insertions))

    def __len__(self) -> int:
        return self.cost_before[-1] + self.separator_cost

    @property
    def whole(self) -> Span:
        return 0, len(self.tokens)

    def windows(self, room: int, stride: int = 0, from_end: bool = False, within: Span | None = None) -> list[Span]:
        """Token ranges that cover the text, each taking at most `room` positions and overlapping by `stride`."""
        first, stop = within or self.whole
        before = self.cost_before[first : stop + 1]
        if before[-1] - before[0] + self.separator_cost <= room:
            return [(first, stop)]
        if from_end:
            before = [-cost for cost in reversed(before)]
        spans, start, count = [], 0, stop - first
        while True:
            end = max(bisect_right(before, before[start] + room - self.separator_cost) - 1, start + 1)
            spans.append((stop - end, stop - start) if from_end else (first + start, first + end))
            if end >= count:
                return spans
            start = max(bisect_left(before, before[end] - stride), start + 1)

    def render(self, span: Span, room: int | None, separator: Token, once: bool) -> list[Token]:
        position, stop = span
        if room is not None and self.cost_before[stop] - self.cost_before[position] + self.separator_cost > room:
            return self.tokens[position:stop]  # a single token whose knowledge is longer than a window
        inline: list[Token] = []
        appended: dict[int, tuple[Token, ...]] = {}
        first, last = bisect_left(self.insertions, position, key=_START), bisect_right(self.insertions, stop, key=_END)
        for insertion in self.insertions[first:last]:
            inline += self.tokens[position : insertion.first] + insertion.rewrite.inline
            appended[insertion.row if once else insertion.first] = insertion.rewrite.appended
            position = insertion.stop
        tail = [token for tokens in appended.values() for token in tokens]
        return inline + self.tokens[position:stop] + ([separator, *tail] if tail else [])


class Layout:
    """Builds the inputs of one tokenizer, with or without its special tokens."""

    def __init__(self, tokenizer: Any, add_special_tokens: bool = True) -> None:
        self._backend, self._lock = tokenizer.backend_tokenizer, lock_of(tokenizer)
        self._options: LayoutOptions = tokenizer.layout_options
        self._fusion = FUSIONS[self._options.fusion]
        self._separator = self._plain(Token(tokenizer.sep_token_id))
        self._spelled: dict[str, list[int]] = {}
        placeholder = tokenizer.mask_token_id if tokenizer.unk_token_id is None else tokenizer.unk_token_id
        self._materials = Materials(tokenizer.lexicon, self._options, self._spell, placeholder, tokenizer.pad_token_id)
        self._templates = {len(probe): self._template(probe, add_special_tokens) for probe in (("a",), ("a", "a"))}

    def _plain(self, token: Token) -> Token:
        return self._fusion.outside_mentions(token, self._options)

    def _encode(self, inputs: list[Any], **kwargs: Any) -> list[Any]:
        # The backend keeps the settings of the last call.
        with self._lock:
            if self._backend.truncation or self._backend.padding:
                self._backend.no_truncation()
                self._backend.no_padding()
            return self._backend.encode_batch(inputs, **kwargs)

    def _spell(self, words: str) -> list[int]:
        if words not in self._spelled:
            self._spelled[words] = self._encode([f" {words}"], add_special_tokens=False)[0].ids
        return self._spelled[words]

    def _template(self, probe: tuple[str, ...], add_special_tokens: bool) -> list[tuple[Token | int, int]]:
        """Special tokens and the numbers of the texts, in order, each with its type id."""
        encoding = self._encode([probe if len(probe) > 1 else probe[0]], add_special_tokens=add_special_tokens)[0]
        template: list[tuple[Token | int, int]] = []
        for token_id, sequence, type_id in zip(encoding.ids, encoding.sequence_ids, encoding.type_ids, strict=True):
            if sequence is None:
                template.append((self._plain(Token(token_id)), type_id))
            elif (sequence, type_id) not in template:
                template.append((sequence, type_id))
        return template

    def special_count(self, texts: int) -> int:
        return len(self._templates[texts]) - texts

    def segments(self, texts: Sequence[Text], links: Sequence[list[Link]], sequence: int) -> list[Segment]:
        """Tokenize `texts` as the first (0) or second (1) text of an input."""
        presplit = any(not isinstance(text, str) for text in texts)
        encodings = self._encode(list(texts), add_special_tokens=False, is_pretokenized=presplit)
        return [self._segment(*each, sequence) for each in zip(texts, encodings, links, strict=True)]

    def _segment(self, text: Text, encoding: Any, links: list[Link], sequence: int) -> Segment:
        offsets, word_ids = encoding.offsets, encoding.word_ids
        tokens = [
            self._plain(Token(token_id, 0, span, word, sequence))
            for token_id, span, word in zip(encoding.ids, offsets, word_ids, strict=True)
        ]
        insertions = []
        if self._options.applies_to(sequence):
            offsets = offsets if isinstance(text, str) else offsets_in_joined(text, offsets, word_ids)
            for first, stop, row in token_spans(offsets, links, self._options.max_entity_length):
                insertion = Insertion(first, stop, row, self._fusion.rewrite(tokens[first:stop], row, self._materials))
                if insertion.extra:
                    insertions.append(insertion)
                else:
                    tokens[first:stop] = insertion.rewrite.inline
        return Segment(tokens, insertions, links)

    def assemble(self, *parts: tuple[Segment, Span, int | None]) -> KnowledgeEncoding:
        """One input from a (segment, window, room) for each of its texts."""
        tokens: list[Token] = []
        type_ids: list[int] = []
        for slot, type_id in self._templates[len(parts)]:
            if isinstance(slot, int):
                segment, span, room = parts[slot]
                tokens += segment.render(span, room, self._separator, self._fusion.appends_each_entity_once)
            else:
                tokens.append(slot)
            type_ids += [type_id] * (len(tokens) - len(type_ids))
        return KnowledgeEncoding(tokens, type_ids, len(parts), self._backend)

    def rooms(self, segments: Sequence[Segment], strategy: str, max_length: int, stride: int) -> list[int]:
        """How many positions each text may take."""
        lengths = [len(segment) for segment in segments]
        total = max_length - self.special_count(len(segments))
        if sum(lengths) <= total:
            return lengths
        if len(segments) == 1:
            if strategy == "only_second":
                raise ValueError("truncation='only_second' needs a second text. Use truncation=True.")
            rooms = [total]
        elif strategy == "longest_first":
            shorter = min(*lengths, total // 2)
            rooms = [shorter, total - shorter] if lengths[0] <= lengths[1] else [total - shorter, shorter]
        else:
            rooms = [total - lengths[1], lengths[1]] if strategy == "only_first" else [lengths[0], total - lengths[0]]
        for index, (room, length) in enumerate(zip(rooms, lengths, strict=True)):
            if room < length and room <= stride:
                raise ValueError(
                    f"A maximum length of {max_length} leaves {max(room, 0)} tokens for the "
                    f"{('first', 'second')[index]} text, beside the special tokens, the other text and its knowledge. "
                    f"That must be more than the stride ({stride}). Raise the maximum length, or lower the stride."
                )
        return rooms

    def truncate(
        self, segments: Sequence[Segment], strategy: str, max_length: int | None, stride: int, from_end: bool
    ) -> Iterator[KnowledgeEncoding]:
        """The truncated input and then its overflow windows, in the order that `tokenizers` gives them."""
        if strategy == "do_not_truncate" or max_length is None:
            yield self.assemble(*((segment, segment.whole, None) for segment in segments))
            return
        first, *others = (
            [(segment, span, room) for span in segment.windows(room, stride, from_end)]
            for segment, room in zip(segments, self.rooms(segments, strategy, max_length, stride), strict=True)
        )
        if not others:
            yield from map(self.assemble, first)
            return
        second = others[0]
        yield self.assemble(first[0], second[0])
        yield from (self.assemble(left, right) for left in first[1:] for right in second)
        yield from (self.assemble(first[0], right) for right in second[1:])
