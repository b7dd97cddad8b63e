"""The user's texts as a class prior sees them, through the encoder before any fine-tuning."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from sklearn.preprocessing import normalize
from tqdm.auto import tqdm

from ..families import mean_of_tokens
from ..modeling_base import KnowledgeBertPreTrainedModel
from ..tokenization import KnowledgeBertTokenizer
from .descriptions import token_matrix

_TOKENS_A_BATCH = 2048


class Texts(NamedTuple):
    """A row a text: its unit vector, ones at its tokens and its entities, and its entities' summed unit vector."""

    vectors: np.ndarray
    words: sparse.csr_matrix
    entities: sparse.csr_matrix
    entity_vectors: np.ndarray

    def rows(self, which: slice) -> "Texts":
        return Texts(*(each[which] for each in self))

    @property
    def size(self) -> int:
        return len(self.vectors)


@torch.inference_mode()
def _encode(
    model: KnowledgeBertPreTrainedModel, tokenizer: KnowledgeBertTokenizer, inputs: Sequence[dict[str, Any]]
) -> np.ndarray:
    lengths = [len(each["input_ids"]) for each in inputs]
    waiting, vectors = (
        np.argsort(lengths, kind="stable")[::-1],
        np.zeros((len(inputs), model.config.hidden_size), np.float32),
    )
    with tqdm(total=len(inputs), desc="Encoding the texts", unit="text", delay=1, mininterval=1) as progress:
        while len(waiting):
            indices, waiting = np.split(waiting, [max(_TOKENS_A_BATCH // lengths[waiting[0]], 1)])
            batch = tokenizer.pad([inputs[index] for index in indices], return_tensors="pt").to(model.device)
            states = model.eval().base_model(**batch).last_hidden_state
            vectors[indices] = mean_of_tokens(states, batch["attention_mask"]).float().cpu().numpy()
            progress.update(len(indices))
    return vectors


def unit_rows(matrix: Any) -> Any:
    return normalize(matrix) if matrix.shape[0] else matrix


def read_texts(
    model: KnowledgeBertPreTrainedModel,
    tokenizer: KnowledgeBertTokenizer,
    inputs: Sequence[dict[str, Any]],
    with_entities: bool,
) -> Texts:
    table = model.base_model.entity_table
    linked: list[list[int]] = [each["knowledge_ids"] if with_entities and table is not None else [] for each in inputs]
    entities = token_matrix(linked, model.config.num_entities + 1)
    used = np.unique(entities.indices)
    vectors = np.zeros((len(used), 1)) if table is None else table.weight.detach().cpu()[used].float().numpy()
    return Texts(
        unit_rows(_encode(model, tokenizer, inputs)),
        token_matrix([each["input_ids"] for each in inputs], model.config.text_config.vocab_size),
        entities,
        unit_rows(entities[:, used] @ vectors).astype(np.float32),
    )
