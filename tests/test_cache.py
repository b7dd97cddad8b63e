"""The cache of encodings gives what the encoder would, whatever has happened to its files."""

import numpy as np
import pytest
from transformers import AutoModel, AutoTokenizer

from knowledge_bert.knowledge import encoder
from knowledge_bert.knowledge.encoder import Encoder

TEXTS = ["aspirin", "a heart attack", "We gave it today.", "Take this now.", "fever"]


@pytest.fixture
def encode(backbone, tmp_path, monkeypatch):
    """Gives the vectors, and how many had to be computed."""
    computed, pool = [], encoder.pool_inputs
    monkeypatch.setattr(encoder, "_TEXTS_A_FILE", 2)
    monkeypatch.setattr(encoder, "pool_inputs", lambda *given: computed.extend(given[2]) or pool(*given))

    def run(texts, tokenizer=None, **config):
        computed.clear()
        parts = AutoModel.from_pretrained(backbone(), **config), tokenizer or AutoTokenizer.from_pretrained(backbone())
        return Encoder(*parts, tmp_path / "cache").encode(texts), len(computed)

    return run


def test_only_new_texts_are_encoded(encode):
    vectors, _ = encode(TEXTS[:4])
    again, count = encode(TEXTS[::-1])
    assert count == 1 and (again[:0:-1] == vectors).all()


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-9], lambda data: b"", lambda data: data[:-64] + bytes(64), lambda data: bytes(len(data))],
)
def test_a_damaged_file_is_encoded_again(encode, tmp_path, damage):
    vectors, _ = encode(TEXTS[:4])
    path = min((tmp_path / "cache").rglob("*.safetensors"))
    path.write_bytes(damage(path.read_bytes()))
    again, count = encode(TEXTS[:4])
    assert count == 2 and (again == vectors).all() and encode(TEXTS[:4])[1] == 0


def test_the_key_has_the_config_and_the_tokenizer(encode, backbone):
    vectors, _ = encode(TEXTS)
    assert not np.allclose(encode(TEXTS, layer_norm_eps=0.5)[0], vectors)
    tokenizer = AutoTokenizer.from_pretrained(backbone())
    tokenizer.backend_tokenizer.normalizer.lowercase = False
    assert not np.allclose(encode(TEXTS, tokenizer)[0], vectors)
    assert encode(TEXTS, num_labels=7)[1] == 0


def test_a_cache_that_cannot_be_written_stops_nothing(encode, tmp_path):
    (tmp_path / "cache").write_text("a file")
    assert encode(TEXTS)[0].any()
