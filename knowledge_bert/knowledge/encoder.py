"""Turn texts into vectors: pooling, batching, the device and the cache."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import cached_assets_path
from tqdm.auto import tqdm
from transformers import PreTrainedModel

from ..runtime.batching import plain_ids, plain_inputs, pool_inputs
from .cache import EncodingCache
from .indexing import digest

_TEXTS_A_FILE = 512
_TEXTS_AT_ONCE = 5_000
# A head's labels and a checkpoint's name change no vector.
_INCIDENTAL = {"_name_or_path", "transformers_version", "architectures", "id2label", "label2id", "problem_type"}


class Encoder:
    """`model` is a backbone, or a `KnowledgeBertModel` around one. A vector is the mean of a text's tokens.

    Args:
        model: It runs on the device that it is on.
        tokenizer: The backbone's, or a `KnowledgeBertTokenizer`.
        cache_dir: Where the vectors are kept. By default in Hugging Face's cache.
        in_bf16: Run the model so.
        uses_pooler: Take the pooler's output, in place of the mean.
    """

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: Any,
        cache_dir: str | None = None,
        in_bf16: bool = False,
        uses_pooler: bool = False,
    ) -> None:
        self._model, self._backbone, self.tokenizer = model, getattr(model, "backbone", model), tokenizer
        self._cache_dir, self._in_bf16, self._uses_pooler = cache_dir, in_bf16, uses_pooler
        self.entity_table = getattr(model, "entity_table", None)
        self.width, self.vocabulary_size = self._backbone.config.hidden_size, self._backbone.config.vocab_size

    def token_ids(self, texts: Sequence[str]) -> list[list[int]]:
        """As the texts would stand inside a sentence."""
        parts = (texts[start : start + _TEXTS_AT_ONCE] for start in range(0, len(texts), _TEXTS_AT_ONCE))
        return [ids for part in parts for ids in plain_ids(self.tokenizer, [f" {text}" for text in part], None)]

    def encode_inputs(self, inputs: Sequence[Mapping[str, Any]]) -> np.ndarray:
        """The vectors of tokenized texts. They are cached, unless knowledge changes what the backbone is given."""
        fusion = getattr(self._model, "fusion", None)
        if fusion is not None and not fusion.starts_silent:
            return self._uncached(self._model, inputs)
        plain = [{name: each[name] for name in ("input_ids", "token_type_ids") if name in each} for each in inputs]
        return self._cached(list(map(json.dumps, plain)), lambda rows: [plain[row] for row in rows], "texts")

    def encode_privately(self, texts: Sequence[str]) -> np.ndarray:
        """The backbone's vectors, of which nothing stays on disk."""
        return self._uncached(self._backbone, plain_inputs(self._backbone, self.tokenizer, texts))

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """The backbone's vectors of a graph's texts."""
        return self._cached(
            texts, lambda rows: plain_inputs(self._backbone, self.tokenizer, [texts[row] for row in rows]), "graph"
        )

    def _uncached(self, model: PreTrainedModel, inputs: Sequence[Mapping[str, Any]]) -> np.ndarray:
        with tqdm(total=len(inputs), desc="Encoding the texts", unit="text", delay=1, mininterval=1) as progress:
            return self._pooled(model, inputs, progress)

    def _cached(self, keys: Sequence[str], inputs_of: Callable[[list[int]], Sequence[Any]], what: str) -> np.ndarray:
        """Only what the cache lacks is computed, so an interrupted call picks up."""
        vectors, is_missing = np.zeros((len(keys), self.width), np.float32), np.ones(len(keys), bool)
        for found, cached in self._cache.read(keys):
            vectors[found], is_missing[found] = cached, False
        missing = sorted(np.flatnonzero(is_missing).tolist(), key=lambda index: len(keys[index]))
        with tqdm(total=len(missing), desc=f"Encoding the {what}", unit="text", delay=0.5, mininterval=1) as progress:
            for start in range(0, len(missing), _TEXTS_A_FILE):
                part = missing[start : start + _TEXTS_A_FILE]
                pooled = self._pooled(self._backbone, inputs_of(part), progress).astype(np.float16)
                self._cache.write([keys[index] for index in part], pooled)
                vectors[part] = pooled
        return vectors

    def _pooled(self, model: PreTrainedModel, inputs: Sequence[Mapping[str, Any]], progress: tqdm) -> np.ndarray:
        with torch.autocast(model.device.type, torch.bfloat16, enabled=self._in_bf16):
            return pool_inputs(model.eval(), self.tokenizer, inputs, self._uses_pooler, progress.update).numpy()

    @cached_property
    def _cache(self) -> EncodingCache:
        """Its folder is named by all that decides a text's vector."""
        config = {key: value for key, value in self._backbone.config.to_dict().items() if key not in _INCIDENTAL}
        rules = json.loads(self.tokenizer.backend_tokenizer.to_str()) | {"truncation": None, "padding": None}
        settings = [config, rules, self.tokenizer.truncation_side, self._uses_pooler, self._in_bf16]
        described = np.frombuffer(json.dumps(settings, sort_keys=True, default=str).encode(), np.uint8)
        named = self._backbone.named_parameters()
        weights = (
            each.detach().float().cpu().numpy() for name, each in named if self._uses_pooler or "pooler" not in name
        )
        root = self._cache_dir or cached_assets_path("knowledge_bert", subfolder="definitions")
        return EncodingCache(Path(root, digest([described, *weights])))
