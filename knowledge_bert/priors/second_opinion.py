"""Learn from a second encoder, so that the model need not hold it.

Both encoders score the unlabelled texts. A regression on our own vectors then learns how the other's scores differ. To
learn the joint guesses themselves would gain nothing, as they mostly repeat what ours know.
"""

import numpy as np
from scipy import sparse
from scipy.special import softmax

from .ensemble import Ensemble
from .scorers import SCORES_AT_ONCE
from .texts import Texts

_PROBABILITY_IN_LOGITS = 8  # the change of the logits speaks of all labels, and that of the guess of the likely ones


def correction_by(other: Ensemble, its_texts: Texts, own: Ensemble, texts: Texts) -> np.ndarray:
    """Weights on `own`'s dense features. Both ensembles are fitted anew, on their encodings of the same texts."""
    no_labels = sparse.csr_matrix((0, own.label_count), dtype=np.float32)
    other.fit(its_texts, no_labels)
    own.fit(texts, no_labels)
    size, moments = max(SCORES_AT_ONCE // own.label_count, 1), np.zeros(1, np.float32)
    for its_part, part in zip(its_texts.parts(size), texts.parts(size), strict=True):
        ours, theirs = own.logits(part), other.logits(its_part)
        of_logits = theirs - ours - (theirs - ours).mean(1, keepdims=True)
        change = softmax(ours + theirs, 1) - softmax(2 * ours, 1) + of_logits / _PROBABILITY_IN_LOGITS
        moments = moments + own.graph.dense_features(part).T @ change
    return own.graph.regression(texts, moments)
