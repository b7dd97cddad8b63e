"""An article's windows, and the best span among them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .tokenization_encoding import KnowledgeEncoding
from .tokenization_layout import Segment, Span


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
