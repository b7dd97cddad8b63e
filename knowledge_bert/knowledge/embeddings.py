"""Graph embeddings: read from a file, or trained on the graph's triples with PyKEEN."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from ..files.text import check_exists, read_lines, suffix_of
from .extras import require_extra
from .graph import KnowledgeGraph

logger = logging.getLogger(__name__)

TRAINABLE = ("transe", "distmult", "rotate")
_DIM = 50  # as the homogenization paper's


class GraphEmbeddings(NamedTuple):
    """A row for each of the graph's entities. Rows that are not `known` are zeros."""

    vectors: np.ndarray
    known: np.ndarray


def _read_text(path: Path, encoding: str) -> tuple[list[str], np.ndarray]:
    """An id and its values on each line: with commas (the paper's embeddings.csv), tabs, or spaces (word2vec)."""
    is_table = suffix_of(path) in (".csv", ".tsv")
    ids: list[str] = []
    values, width = bytearray(), 0
    for number, line in enumerate(read_lines(path, encoding), 1):
        line = line.rstrip().rstrip(",;")
        if not line.strip():
            continue
        delimiter = next((each for each in "\t;," if each in line), ",") if is_table else None
        entity, *cells = (cell.strip(' "') for cell in line.split(delimiter))
        # word2vec's counts, pandas' column numbers, or names
        counts = len(cells) == 1 and entity.isdigit() and cells[0].isdigit()
        if not ids and (
            counts or all(cell in (str(index), "") or cell[0].isalpha() for index, cell in enumerate(cells))
        ):
            continue
        try:
            row = np.array(cells, dtype=np.float32)
        except ValueError:
            row = np.zeros(0, dtype=np.float32)
        width = width or len(cells)
        if not len(row) or len(row) != width:
            raise ValueError(f"{path}, line {number} is not an id followed by {width} numbers. Mend or remove it.")
        ids.append(entity)
        values += row.tobytes()
    return ids, np.frombuffer(values, np.float32).reshape(len(ids), width)


def _read_matrix(path: Path, id_file: str | None, encoding: str) -> tuple[list[str], np.ndarray]:
    if id_file is None:
        raise ValueError(f"{path} holds no entity ids. Name a file with one id a line with --graph_embedding_ids.")
    ids = [line.strip() for line in read_lines(id_file, encoding) if line.strip()]
    try:
        if suffix_of(path) == ".npy":
            matrix = np.load(path, mmap_mode="r", allow_pickle=False)
        else:
            (matrix,) = (tensor.float().numpy() for tensor in load_file(path).values())
    except (ValueError, EOFError, SafetensorError) as error:
        raise ValueError(f"{path} does not hold exactly one matrix of numbers ({error}). Save it again.") from None
    if matrix.ndim != 2 or len(matrix) != len(ids):
        raise ValueError(f"{path} has the shape {matrix.shape}, and {id_file} has {len(ids)} ids. Give one id a row.")
    return ids, matrix


def read_embeddings(graph: KnowledgeGraph, path: Path, id_file: str | None, encoding: str) -> GraphEmbeddings:
    check_exists(path)
    is_matrix = suffix_of(path) in (".npy", ".safetensors")
    ids, matrix = _read_matrix(path, id_file, encoding) if is_matrix else _read_text(path, encoding)
    rows = pc.index_in(graph.entities["id"], pa.array(ids, pa.large_string())).fill_null(-1).to_numpy()
    known = rows >= 0
    if not known.any():
        raise ValueError(
            f"None of the ids in {path} ({', '.join(ids[:2])}, ...) is in the graph, whose ids look like "
            f"{graph.entities['id'][0]}. Use embeddings of this graph."
        )
    vectors = np.zeros((len(graph), matrix.shape[1]), dtype=np.float32)
    vectors[known] = matrix[rows[known]]
    if len(broken := np.flatnonzero(~np.isfinite(vectors).all(axis=1))):
        raise ValueError(f"{path}: the embedding of {graph.entities['id'][broken[0]]} has NaN or infinity. Remove it.")
    logger.info("%s has embeddings for %s of the graph's %s entities.", path, known.sum(), len(graph))
    return GraphEmbeddings(vectors, known)


def train_embeddings(graph: KnowledgeGraph, model_name: str, epochs: int, seed: int) -> GraphEmbeddings:
    if not len(graph.edges):
        raise ValueError("The graph has no triples to train embeddings on. Add triples, or use --vectors auto.")
    purpose = "Training graph embeddings"
    models, training, triples = (
        require_extra(f"pykeen.{m}", "kge", purpose) for m in ("models", "training", "triples")
    )
    factory = triples.CoreTriplesFactory.create(
        torch.from_numpy(graph.edges.astype(np.int64)), num_entities=len(graph), num_relations=len(graph.relations)
    )
    # RotatE's values are complex: two numbers each.
    width = _DIM // 2 if model_name == "rotate" else _DIM
    model = models.model_resolver.make(model_name, triples_factory=factory, embedding_dim=width, random_seed=seed)
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    loop = training.SLCWATrainingLoop(
        model=model, triples_factory=factory, optimizer="adam", optimizer_kwargs={"lr": 0.01}
    )
    loop.train(triples_factory=factory, num_epochs=epochs, batch_size=4096, use_tqdm_batch=False, pin_memory=False)
    with torch.no_grad():
        vectors = model.eval().entity_representations[0]().cpu()
    if vectors.is_complex():
        vectors = torch.view_as_real(vectors).flatten(1)
    known = np.bincount(graph.edges[:, ::2].ravel(), minlength=len(graph)) > 0
    return GraphEmbeddings(vectors.detach().numpy() * known[:, None], known)
