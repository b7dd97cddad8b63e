"""What vectors need from a backbone: its word embeddings, and its encodings of definitions."""

import logging
import os

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from ..runtime.modeling_loading import refuse_random_weights, without_load_report
from .encoder import Encoder

logger = logging.getLogger(__name__)


class Backbone:
    def __init__(self, name: str | os.PathLike, cache_dir: str | None = None) -> None:
        self.name, self.tokenizer = name, AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        with without_load_report():
            self.model, report = AutoModel.from_pretrained(
                name, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
            )
        refuse_random_weights(self.model, report, name)
        self.has_trained_pooler = getattr(self.model, "pooler", None) is not None and not any(
            key.startswith("pooler.") for key in report["missing_keys"]
        )
        self.word_embeddings = self.model.get_input_embeddings().weight.detach().clone()
        self.word_norm = float(self.word_embeddings.norm(dim=1).mean())
        self._encoder = Encoder(self.model, self.tokenizer, cache_dir, uses_pooler=self.has_trained_pooler)

    def embed_names(self, names: list[str]) -> np.ndarray:
        """The mean of each name's subword embeddings."""
        pieces = self._encoder.token_ids(names)
        flat = torch.tensor([piece for name in pieces for piece in name], dtype=torch.long)
        starts = torch.tensor([0, *map(len, pieces[:-1])]).cumsum(0)
        return torch.nn.functional.embedding_bag(flat, self.word_embeddings, starts, mode="mean").numpy()

    def is_one_word(self, names: list[str]) -> np.ndarray:
        pieces = self._encoder.token_ids(names)
        return np.array([len(name) == 1 and name[0] != self.tokenizer.unk_token_id for name in pieces], dtype=bool)

    def encode_definitions(self, texts: list[str]) -> np.ndarray:
        if not self.has_trained_pooler:
            logger.warning("%s has no trained pooler, so a definition is the mean of its tokens.", self.name)
        self.model.to(torch.accelerator.current_accelerator(check_available=True) or "cpu")
        return self._encoder.encode(texts)
