"""Answer questions on whole articles: cut windows, choose which to read, and decode the best span among them."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from .encoding import KnowledgeEncoding
from .layout import Layout, Segment, Span
from .ranking import WindowRanker


@dataclass(frozen=True)
class ReadingOptions:
    max_seq_length: int = 384
    doc_stride: int = 128
    max_windows: int = 4  # 0 reads them all
    max_answer_length: int = 80
    allow_no_answer: bool = False

    def __post_init__(self) -> None:
        if self.max_answer_length < 1 or self.max_windows < 0 or self.doc_stride < 0:
            raise ValueError("max_answer_length must be 1 or more, and max_windows and doc_stride 0 or more.")

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> "ReadingOptions":
        return cls(**{field.name: settings[field.name] for field in fields(cls) if field.name in settings})


class Window(NamedTuple):
    """A window that has not been assembled yet. `characters` is the part of the article that it holds."""

    question: Segment
    article: Segment
    tokens: Span
    room: int
    characters: Span


class Candidate(NamedTuple):
    """A window's best span, in characters, beside the window's score for having no answer."""

    score: float
    no_answer_score: float
    probability: float
    start: int
    end: int


class ArticleReader:
    """Keeps the last article, so that consecutive questions on it are served by one tokenization and one linking."""

    def __init__(self, tokenizer: Any, options: ReadingOptions) -> None:
        self.tokenizer, self.options = tokenizer, options
        self._layout = Layout(tokenizer)
        self._last: tuple[Any, Segment, WindowRanker] | None = None

    def _segment(self, text: str, mentions: Any, sequence: int) -> Segment:
        # The control must owe nothing to the graph, not even its choice of windows.
        links = self.tokenizer.links_in([text], [mentions]) if self.tokenizer.layout_options.uses_knowledge else [[]]
        return self._layout.segments([text], links, sequence)[0]

    def windows(self, question: str, context: str, mentions: Any = None, context_mentions: Any = None) -> list[Window]:
        """All of the article's windows, the most promising first."""
        if self._last is None or self._last[0] != (context, context_mentions):
            article = self._segment(context, context_mentions, 1)
            self._last = (context, context_mentions), article, WindowRanker(context, article.links)
        _, article, ranker = self._last
        if not article.tokens:
            raise ValueError(f"The context of the question {question!r} is empty. Give the text to answer from.")
        asked = self._segment(question, mentions, 0)
        length, stride = min(self.options.max_seq_length, self.tokenizer.model_max_length), self.options.doc_stride
        try:
            room = self._layout.rooms([asked, article], "only_second", length, stride)[1]
        except ValueError as error:
            raise ValueError(f"The question {question[:80]!r}: {error} (max_seq_length, doc_stride)") from None
        spans = article.windows(room, stride)
        ranges = [(article.tokens[first].offsets[0], article.tokens[stop - 1].offsets[1]) for first, stop in spans]
        return [Window(asked, article, spans[i], room, ranges[i]) for i in ranker.rank(question, asked.links, ranges)]

    def assemble(self, window: Window) -> KnowledgeEncoding:
        return self._layout.assemble(
            (window.question, window.question.whole, None), (window.article, window.tokens, window.room)
        )

    def best_windows(self, *question_and_context: Any) -> list[KnowledgeEncoding]:
        return [self.assemble(each) for each in self.windows(*question_and_context)[: self.options.max_windows or None]]


def context_offsets(encoding: KnowledgeEncoding) -> np.ndarray:
    """`[length, 2]`: the characters of each token that can begin or end an answer, and zeros for the others."""
    return np.array(encoding.offsets) * np.array([[sequence == 1] for sequence in encoding.sequence_ids])


def best_span(start_logits: np.ndarray, end_logits: np.ndarray, offsets: np.ndarray, max_length: int) -> Candidate:
    """The logits are those of one window, without its padding. Inserted knowledge does not count as length."""
    usable = np.flatnonzero(offsets[:, 1] > offsets[:, 0])
    no_answer = float(start_logits[0] + end_logits[0])
    if not len(usable):
        return Candidate(-np.inf, no_answer, 0.0, 0, 0)
    ends = np.lib.stride_tricks.sliding_window_view(
        np.append(end_logits[usable], np.full(max_length - 1, -np.inf)), max_length
    )
    scores = start_logits[usable, None] + ends
    first, extent = np.unravel_index(scores.argmax(), scores.shape)
    score = float(scores[first, extent])
    choices = np.append(usable, 0)
    total = np.logaddexp.reduce(start_logits[choices]) + np.logaddexp.reduce(end_logits[choices])
    start, end = int(offsets[usable[first], 0]), int(offsets[usable[first + extent], 1])
    return Candidate(score, no_answer, float(np.exp(score - total)), start, end)


def best_answer(context: str, candidates: Iterable[Candidate], allow_no_answer: bool) -> dict[str, Any]:
    """The best span of all windows. There is no answer only if every window prefers none to that span."""
    candidates = list(candidates)
    best = max(candidates, key=lambda candidate: candidate.score)
    no_answer = min(candidate.no_answer_score for candidate in candidates)
    if allow_no_answer and no_answer > best.score:
        return {"answer": "", "score": float(1 / (1 + np.exp(best.score - no_answer))), "start": 0, "end": 0}
    # SentencePiece offsets take in the space before a word.
    text = context[best.start : best.end]
    start = best.start + len(text) - len(text.lstrip())
    return {"answer": text.strip(), "score": best.probability, "start": start, "end": start + len(text.strip())}
