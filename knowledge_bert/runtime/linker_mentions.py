"""Tell which of a text's proposed spans are mentions."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .decisions import sigmoid
from .linker_candidates import RANKING_FEATURES
from .linker_settings import LinkerSettings, Weights, weigh
from .linker_spans import Passage, Span
from .linker_spelling import SpellingIndex, is_acronym, terms_of
from .linker_tags import Tags

_TERMS_OF_A_CONTEXT = 3  # a sentence with fewer says little against a word


@dataclass
class Found:
    span: Span
    candidates: np.ndarray  # of `CANDIDATE`, the best first
    features: dict[str, float]
    log_odds: float = 0  # that the span is a mention or, if it was given, that it has an entity

    @property
    def is_ambiguous(self) -> bool:
        """A common word or an acronym often means something that the graph lacks."""
        return (
            bool(self.features.get("acronym") or self.features.get("common")) and not self.features["named_elsewhere"]
        )

    @property
    def scores(self) -> np.ndarray:
        """For each candidate, the chance that the span is a mention of it."""
        shares = np.exp(self.candidates["logit"] - self.candidates["logit"].max())
        return shares / shares.sum() * sigmoid(self.log_odds)

    @property
    def odds_of_best(self) -> float:
        """The log odds that the span is a mention of its best candidate."""
        score = float(self.scores[0].clip(1e-9, 1 - 1e-9))
        return math.log(score / (1 - score))


def described(
    passage: Passage,
    spans: Sequence[Span],
    ranked: Sequence[np.ndarray],
    tags: Tags | None,
    spelling: SpellingIndex,
    is_common: Callable[[str], bool],
    nests: bool,
) -> list[Found]:
    """A span's features are those of its best candidate, and its own. Where mentions nest, each is judged alone."""
    found, terms = [], terms_of([each.phrase for each in spans], spelling.settings.is_english)
    for span, candidates, of_span in zip(spans, ranked, terms, strict=True):
        before, after = ("", "") if nests else passage.neighbours(span)
        is_word, nearest = " " not in span.phrase, candidates["likeness"].max()
        features = dict(zip(RANKING_FEATURES, candidates[0].item()[-len(RANKING_FEATURES) :], strict=True)) | {
            "constant": 1,
            "nearest": nearest,
            **_of_new_wording(candidates, is_word),
            "respelled": is_word and _differ_in_one_letter(passage.text[span.start : span.end], span.phrase),
            "terms": len(of_span),
            "one_word": is_word,
            "acronym": is_acronym(span.phrase),
            "abbreviation": span[:2] in passage.abbreviations,
            "common": is_word and not is_acronym(span.phrase) and is_common(passage.text[span.start : span.end]),
            "conjunct": span != passage.span(span.start, span.end),
            "breadth": spelling.breadth(of_span),
            "after_term": bool(before),
            "next_breadth": spelling.breadth([after]),
            "tagger": tags.log_odds(span.start, span.end) if tags else 0,
            **dict.fromkeys(("within_link", "unsuited_word", "unsuited_acronym"), 0),
        }
        found.append(Found(span, candidates, features))
    for outer, inner in () if nests else _nested_pairs(found):
        if outer.features["linked"]:
            inner.features["within_link"] = 1
    return found


def _of_new_wording(candidates: np.ndarray, is_word: bool) -> dict[str, float]:
    """How a span that the dictionary does not know differs from its nearest name."""
    best, is_new = candidates[0], not candidates["linked"].any()
    is_restated = (is_new and not is_word) * best["same_stems"]
    return {
        "restated": is_restated,  # "cirrhosis of the liver"
        "reinflected": is_restated * (1 - best["likeness"]),  # what other endings cost it: "abnormal ears"
        "derived": (is_new and is_word) * best["same_stems"],  # "ataxic"
        "shortened": (is_new and not best["surplus"] and not best["same_stems"])
        * (1 - best["shortfall"]),  # "Tay-Sachs"
    }


def _differ_in_one_letter(written: str, mended: str) -> bool:
    """Such a word is more often another word than a typing error: "injections" and "infections"."""
    return len(written) == len(mended) and sum(map(str.__ne__, written.lower(), mended.lower())) == 1


def _nested_pairs(found: list[Found]) -> Iterator[tuple[Found, Found]]:
    ordered = sorted(found, key=lambda each: (each.span.start, -each.span.end))
    for number, outer in enumerate(ordered):
        for inner in ordered[number + 1 : bisect_left(ordered, outer.span.end, key=lambda each: each.span.start)]:
            if inner.span.end <= outer.span.end and inner.span[:2] != outer.span[:2]:
                yield outer, inner


def doubt_in_context(found: Found, passage: Passage, fit: float, settings: LinkerSettings) -> None:
    others = len(passage.terms_in(*passage.context(found.span))) - found.features["terms"]
    name, needed = "unsuited_word", settings.suiting_word
    if found.features["acronym"]:
        name, needed = "unsuited_acronym", settings.suiting_acronym
    found.features[name] = max(needed - fit, 0) * min(others / _TERMS_OF_A_CONTEXT, 1)


def agreeing(found: Sequence[Found], values: np.ndarray) -> np.ndarray:
    """A phrase that is a mention in one place of a text is likelier to be one in another."""
    by_phrase = defaultdict(list)
    for number, each in enumerate(found):
        by_phrase[each.span.phrase].append(number)
    for numbers in by_phrase.values():
        values[numbers] = (values[numbers] + values[numbers].mean(0)) / 2
    return values


def log_odds_of(found: Sequence[Found], weights: Weights) -> list[float]:
    return agreeing(found, np.array([weigh(each.features, weights) for each in found], float)).tolist()


def without_rivals(found: list[Found], nests: bool, word_worth: float) -> list[Found]:
    """Of spans that overlap, the likelier and longer stays. With `nests`, so do those of other entities."""
    kept, covering, taken = [], defaultdict[int, set[int]](set), set()
    for each in sorted(found, key=lambda each: -each.log_odds - word_worth * each.features["terms"]):
        span, entity = each.span, int(each.candidates["entity"][0])
        rivals = set().union(*(covering[place] for place in range(span.start, span.end)))
        if span[:2] not in taken and (entity not in rivals if nests else not rivals):
            kept.append(each)
            taken.add(span[:2])
            for place in range(span.start, span.end):
                covering[place].add(entity)
    return sorted(kept, key=lambda each: (each.span.start, -each.span.end))
