"""Map graph embeddings into a backbone's word-embedding space, and measure whether the map kept them apart."""

import logging
from collections.abc import Callable, Iterator

import numpy as np
import torch
from sklearn.preprocessing import normalize
from torch import Tensor, nn
from torch.nn import functional

logger = logging.getLogger(__name__)

Mapping = Callable[[np.ndarray], np.ndarray]
Aligner = Callable[[np.ndarray, np.ndarray], Mapping]  # learns from embeddings and their names' vectors

_COLLAPSED_COSINE = 0.98


def _network(sources: np.ndarray, targets: np.ndarray, dropout: float) -> nn.Module:
    """Section 3.4 of the homogenization paper."""
    return nn.Sequential(
        nn.Dropout(dropout),
        nn.Linear(sources.shape[1], 300),
        nn.LayerNorm(300),
        nn.Tanh(),
        nn.Linear(300, targets.shape[1]),
    )


def _fit(
    network: nn.Module,
    optimizer: torch.optim.Optimizer,
    loss: Callable[[Tensor, Tensor], Tensor],
    sources: np.ndarray,
    targets: np.ndarray,
) -> Mapping:
    def batches() -> Iterator[Tensor]:
        for _ in range(30):
            yield from torch.randperm(len(sources)).split(256)

    inputs, outputs = torch.tensor(sources), torch.tensor(targets)
    for batch in batches():
        optimizer.zero_grad()
        loss(network(inputs[batch]), outputs[batch]).backward()
        optimizer.step()
    network.eval().requires_grad_(False)
    return lambda vectors: network(torch.tensor(vectors)).numpy()


def paper_mlp(sources: np.ndarray, targets: np.ndarray) -> Mapping:
    """The paper's recipe, with Adam's usual learning rate, since it gives none. Its L2 term outweighs its loss."""
    network = _network(sources, targets, dropout=0.25)
    optimizer = torch.optim.Adam(network.parameters(), lr=1e-3, weight_decay=1e-3)
    return _fit(network, optimizer, functional.mse_loss, sources[:10_000], targets[:10_000])


def contrastive_mlp(sources: np.ndarray, targets: np.ndarray) -> Mapping:
    """The same network, taught to pick each entity's name out of the batch: a constant output cannot do that."""

    def loss(predicted: Tensor, wanted: Tensor) -> Tensor:
        similarity = functional.normalize(predicted) @ functional.normalize(wanted).T
        return functional.cross_entropy(similarity / 0.1, torch.arange(len(predicted)))

    centre, spread, length = sources.mean(0), sources.std(0) + 1e-6, np.linalg.norm(targets, axis=1).mean()
    network = _network(sources, targets, dropout=0.0)
    mapping = _fit(
        network, torch.optim.AdamW(network.parameters(), lr=3e-3), loss, (sources - centre) / spread, targets
    )
    return lambda vectors: length * normalize(mapping((vectors - centre) / spread))


def least_squares(sources: np.ndarray, targets: np.ndarray) -> Mapping:
    """Mikolov et al. (2013), as E-BERT uses it."""
    matrix = np.linalg.lstsq(sources, targets, rcond=None)[0]
    return lambda vectors: vectors @ matrix


def orthogonal(sources: np.ndarray, targets: np.ndarray) -> Mapping:
    """Xing et al. (2015): unit vectors and a rotation. Between unequal widths, the map has orthonormal rows."""
    left, _, right = np.linalg.svd(normalize(sources).T @ normalize(targets), full_matrices=False)
    length = np.linalg.norm(targets, axis=1).mean()
    return lambda vectors: length * normalize(vectors) @ (left @ right)


def iterative_normalization(sources: np.ndarray, targets: np.ndarray) -> Mapping:
    """Zhang et al. (2019): make both sides unit-length and zero-mean by turns, then rotate."""

    def whiten(fitted: np.ndarray) -> Mapping:
        centres = []
        for _ in range(5):
            fitted = normalize(fitted)
            centres.append(fitted.mean(0))
            fitted = fitted - centres[-1]

        def apply(vectors: np.ndarray) -> np.ndarray:
            for centre in centres:
                vectors = normalize(vectors) - centre
            return vectors

        return apply

    prepare, length = whiten(sources), np.linalg.norm(targets, axis=1).mean()
    rotate = orthogonal(prepare(sources), normalize(whiten(targets)(targets)))
    return lambda vectors: length * rotate(prepare(vectors))


def assess(predicted: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    """On held-out entities: how often one's own name is among its 10 nearest, and how alike all the vectors are."""
    count, unit = len(predicted), normalize(predicted.astype(np.float64))
    similarity = unit @ normalize(targets).T
    rank = (similarity >= similarity.diagonal()[:, None]).sum(1)
    report = {
        "held_out": count,
        "hits_at_10": float((rank <= 10).mean()),
        "chance": min(10 / count, 1.0),
        "mean_cosine": float(((unit @ unit.T).sum() - (unit * unit).sum()) / max(count * (count - 1), 1)),
    }
    logger.info(
        "Alignment on %(held_out)s held-out entities: hits@10 %(hits_at_10).3f (chance %(chance).3f), "
        "mean pairwise cosine %(mean_cosine).4f.",
        report,
    )
    if report["mean_cosine"] > _COLLAPSED_COSINE:
        logger.warning(
            "The alignment has collapsed: all entities get nearly the same vector (mean pairwise cosine %.4f). "
            "--vectors contrastive and --vectors auto do not.",
            report["mean_cosine"],
        )
    return report
