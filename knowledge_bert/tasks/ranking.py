"""Metrics of a ranking of labels. Each example gives the ranks of its true labels, from 1; None where it has none."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

Ranks = Sequence[int | None]


def found_in_five(ranks: Ranks) -> int:
    return sum(rank is not None and rank <= 5 for rank in ranks)


def r_precision_at_five(ranks: Ranks) -> float:
    return found_in_five(ranks) / min(len(ranks), 5)


def ranking_metrics(examples: Sequence[Ranks], is_multiple: bool) -> dict[str, float]:
    """Means over the examples that have a label."""
    labelled = [ranks for ranks in examples if ranks] or [[None]]
    scores = {
        "recall_at_5": fmean(found_in_five(ranks) / len(ranks) for ranks in labelled),
        "mrr": fmean(max(1 / rank if rank else 0 for rank in ranks) for ranks in labelled),
    }
    return {**scores, "rp_at_5": fmean(map(r_precision_at_five, labelled))} if is_multiple else scores


def rank_of(label: int, logits: np.ndarray, passed_over: int | None) -> int:
    """From 1. Of equals, the earlier label leads."""
    is_ahead = np.append(logits[:label] >= logits[label], logits[label:] > logits[label])
    return 1 + int(is_ahead.sum()) - (passed_over is not None and bool(is_ahead[passed_over]))
