"""Turn texts into vectors: pooling, batching, the device and the cache."""

import json
import random
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from huggingface_hub import cached_assets_path
from sklearn.preprocessing import normalize
from tqdm.auto import tqdm
from transformers import PreTrainedModel

from ..files.hashing import digest
from ..runtime.batching import plain_ids, plain_inputs, pool_inputs
from ..runtime.modeling_pooling import SentencePooling
from .cache import EncodingCache

_TEXTS_A_FILE = 512
_TEXTS_AT_ONCE = 5_000
_RANDOM_TEXTS = 64
_REAL_TEXTS = (
    "The ferry leaves the harbour at half past six.",
    "stainless steel hinge, pack of twelve",
    "Could you move my appointment to next week?",
    "Kidney function after long-term treatment in older adults",
    "senior accountant for a firm of builders",
    "The server rejected the password three times.",
    "Frost damaged most of this year's apricots.",
    "why does the moon look larger near the horizon",
)
_CROWDED = 0.5  # the cosine of real texts with random words, above which an encoder finds all texts alike
# A head's labels and a checkpoint's name change no vector.
_INCIDENTAL = {"_name_or_path", "transformers_version", "architectures", "id2label", "label2id", "problem_type"}


def _progress(what: str, size: int) -> tqdm:
    """By the texts' length, and not their number: the long ones take most of the time."""
    shape = "{l_bar}{bar}| [{elapsed}<{remaining}]"
    return tqdm(total=int(size), desc=f"Encoding the {what}", bar_format=shape, delay=1, mininterval=1)


class Encoder:
    """`model` is a backbone, or a `KnowledgeBertModel` around one.

    Args:
        model: It runs on the device that it is on.
        tokenizer: The backbone's, or a `KnowledgeBertTokenizer`.
        cache_dir: Where the vectors are kept. By default in Hugging Face's cache.
        in_bf16: Run the model so.
        uses_pooler: Take the pooler's output, in place of a pooling.
        pooling: By default the model's own, and for a backbone the mean of the tokens.
    """

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: Any,
        cache_dir: str | None = None,
        in_bf16: bool = False,
        uses_pooler: bool = False,
        pooling: SentencePooling | None = None,
    ) -> None:
        self._model, self.backbone, self.tokenizer = model, getattr(model, "backbone", model), tokenizer
        self.cache_root = Path(cache_dir or cached_assets_path("knowledge_bert", subfolder="definitions"))
        self.in_bf16, self.entity_table = in_bf16, getattr(model, "entity_table", None)
        hidden_size, self.vocabulary_size = self.backbone.config.hidden_size, self.backbone.config.vocab_size
        pooling = pooling or getattr(model, "sentence_pooling", None) or SentencePooling(hidden_size)
        self.pooling: SentencePooling | None = None if uses_pooler else pooling
        self.width: int = hidden_size if uses_pooler else pooling.width

    @property
    def special_ids(self) -> list[int]:
        """The tokens that say nothing of a text, among them those of its prompt."""
        return sorted({*self.tokenizer.all_special_ids, *self.inputs_of([""])[0]["input_ids"]})

    def inputs_of(self, texts: Sequence[str]) -> list[dict[str, list[int]]]:
        return plain_inputs(self.backbone, self.tokenizer, texts, self.pooling)

    def centred(self) -> Self:
        """Take out what real texts share even with random words, if that is much. It changes the pooling."""
        draw, size = random.Random(0), min(len(self.tokenizer), 30_000)
        common = range(size // 15, size // 3)  # a vocabulary begins with letters, and ends with rare pieces
        words = [self.tokenizer.decode(draw.choices(common, k=draw.randint(1, 6))) for _ in range(_RANDOM_TEXTS)]
        of_words, of_texts = (normalize(self.encode(each)).mean(0) for each in (words, _REAL_TEXTS))
        direction = of_words / np.linalg.norm(of_words)
        if self.pooling and (length := direction @ of_texts) > _CROWDED:
            self.pooling.set_centre(torch.from_numpy(length * direction).to(self.backbone.device))
            del self._cache
        return self

    def with_weights(self, weights: Mapping[str, torch.Tensor]) -> "Encoder":
        """A copy whose backbone has some other weights."""
        model = deepcopy(self._model, {id(each): each for each in self._model.buffers()})  # tables are large
        copy = Encoder(model, self.tokenizer, str(self.cache_root), self.in_bf16, pooling=self.pooling)
        copy.backbone.load_state_dict(weights, strict=False)
        return copy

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
        return self._uncached(self.backbone, self.inputs_of(texts))

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """The backbone's vectors of a graph's texts."""
        return self._cached(texts, lambda rows: self.inputs_of([texts[row] for row in rows]), "graph")

    def _uncached(self, model: PreTrainedModel, inputs: Sequence[Mapping[str, Any]]) -> np.ndarray:
        sizes = np.array([len(each["input_ids"]) for each in inputs])
        with _progress("texts", sizes.sum()) as progress:
            return self._pooled(model, inputs, sizes, progress)

    def _cached(self, keys: Sequence[str], inputs_of: Callable[[list[int]], Sequence[Any]], what: str) -> np.ndarray:
        """Only what the cache lacks is computed, so an interrupted call picks up."""
        vectors, is_missing = np.zeros((len(keys), self.width), np.float32), np.ones(len(keys), bool)
        for found, cached in self._cache.read(keys):
            vectors[found], is_missing[found] = cached, False
        missing = sorted(np.flatnonzero(is_missing).tolist(), key=lambda index: len(keys[index]))
        sizes = np.array([len(keys[index]) for index in missing])
        with _progress(what, sizes.sum()) as progress:
            for start in range(0, len(missing), _TEXTS_A_FILE):
                part, of_part = missing[start : start + _TEXTS_A_FILE], sizes[start : start + _TEXTS_A_FILE]
                pooled = self._pooled(self.backbone, inputs_of(part), of_part, progress).astype(np.float16)
                self._cache.write([keys[index] for index in part], pooled)
                vectors[part] = pooled
        return vectors

    def _pooled(
        self, model: PreTrainedModel, inputs: Sequence[Mapping[str, Any]], sizes: np.ndarray, progress: tqdm
    ) -> np.ndarray:
        def advance(rows: np.ndarray) -> None:
            progress.update(sizes[rows].sum())

        with torch.no_grad(), torch.autocast(model.device.type, torch.bfloat16, enabled=self.in_bf16):
            return pool_inputs(model.eval(), self.tokenizer, inputs, self.pooling, advance).numpy()

    def fingerprint(self) -> str:
        """Of all that decides a text's vector."""
        config = {key: value for key, value in self.backbone.config.to_dict().items() if key not in _INCIDENTAL}
        rules = json.loads(self.tokenizer.backend_tokenizer.to_str()) | {"truncation": None, "padding": None}
        settings = [config, rules, self.tokenizer.truncation_side, not self.pooling, self.in_bf16]
        weights = [each for name, each in self.backbone.named_parameters() if not self.pooling or "pooler" not in name]
        if self.pooling and self.pooling.layout:
            settings, weights = [*settings, self.pooling.layout], [*weights, *self.pooling.buffers()]
        described = np.frombuffer(json.dumps(settings, sort_keys=True, default=str).encode(), np.uint8)
        return digest([described, *(each.detach().float().cpu().numpy() for each in weights)])

    @cached_property
    def _cache(self) -> EncodingCache:
        return EncodingCache(self.cache_root / self.fingerprint())
