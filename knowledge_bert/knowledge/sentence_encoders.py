"""Read how a sentence encoder is meant to be used, from the files that sentence-transformers saves beside it."""

import re
from pathlib import Path
from typing import Any

import torch
from tokenizers import normalizers, pre_tokenizers, processors
from transformers import PreTrainedConfig
from transformers.modeling_utils import load_state_dict
from transformers.utils import cached_file

from ..files.text import read_json
from ..runtime.modeling_pooling import ACTIVATIONS, POOLING_MODES, SentencePooling

# Older files have a switch for each mode, and join the modes in this order.
_MODE_SWITCHES = dict(
    zip(
        "cls_token max_tokens mean_tokens mean_sqrt_len_tokens weightedmean_tokens lasttoken".split(),
        POOLING_MODES,
        strict=True,
    )
)
_E5 = re.compile(r"(?i)\be5-(small|base|large)(?!.*instruct)")  # only these models' cards say that they need a prompt
_LANGUAGE_MODEL = re.compile(r"For(MaskedLM|PreTraining)$")


def _file(name: str, path: str) -> str | None:
    return cached_file(name, path, _raise_exceptions_for_missing_entries=False)


def _settings(name: str, path: str) -> Any:
    return read_json(found, "utf-8") if (found := _file(name, path)) else {}


def is_only_language_model(name: str, config: PreTrainedConfig) -> bool:
    """Whether it was trained to fill in words, and never to tell which texts are alike."""
    return any(map(_LANGUAGE_MODEL.search, config.architectures or ())) and not _file(name, "modules.json")


def default_prompt(name: str) -> str:
    """One prompt serves texts and descriptions. That of queries does only if no text goes without a prompt."""
    settings = _settings(name, "config_sentence_transformers.json")
    prompts = {key.lower(): each for key, each in (settings.get("prompts") or {}).items() if each}
    keys = [(settings.get("default_prompt_name") or "").lower(), "classification"]
    keys += ["query"] if prompts.keys() & {"document", "passage"} else []
    return next((prompts[key] for key in keys if key in prompts), "query: " if _E5.search(name) else "")


def _unreadable(name: str, what: str) -> ValueError:
    return ValueError(
        f"{name} has {what}, which knowledge_bert cannot run. Choose an encoder of a transformer, a Pooling, and any "
        "Dense and Normalize modules."
    )


def _modes(name: str, settings: dict[str, Any]) -> list[str]:
    switched = [mode for switch, mode in _MODE_SWITCHES.items() if settings.get(f"pooling_mode_{switch}")]
    modes = settings.get("pooling_mode") or switched or "mean"
    modes = [modes] if isinstance(modes, str) else modes
    if unknown := set(modes) - POOLING_MODES.keys():
        raise _unreadable(name, f"the pooling mode {min(unknown)}")
    return modes


def _dense(name: str, folder: str, settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
    activation = settings.get("activation_function", "Tanh").rpartition(".")[2]
    if activation not in ACTIVATIONS or settings.get("use_residual"):
        raise _unreadable(name, f"a Dense module with {'a residual' if activation in ACTIVATIONS else activation}")
    if not (path := _file(name, f"{folder}/model.safetensors") or _file(name, f"{folder}/pytorch_model.bin")):
        raise FileNotFoundError(f"{name} has no weights in {folder}. Download it again.")
    weights = {key.removeprefix("linear."): each for key, each in load_state_dict(path).items()}
    out_features, in_features = weights["weight"].shape
    shape = {"in_features": in_features, "out_features": out_features, "activation": activation}
    return shape, {"bias": torch.zeros(out_features), **weights}


def read_sentence_encoder(name: str, hidden_size: int, tokenizer: Any, prompt: str | None = None) -> SentencePooling:
    """The pooling of the encoder `name`. Its prompt, or else the given one, goes into the `tokenizer`."""
    prompt, reading = default_prompt(name) if prompt is None else prompt, _settings(name, "sentence_bert_config.json")
    if reading.get("do_lower_case"):
        backend = tokenizer.backend_tokenizer
        backend.normalizer = normalizers.Sequence([normalizers.Lowercase(), *filter(None, [backend.normalizer])])
    before_text = _add_prompt(tokenizer, prompt) if prompt.strip() else 0
    modules, weights, kind = _settings(name, "modules.json"), [], None
    length = reading.get("max_seq_length", tokenizer.model_max_length) if modules else None
    layout: dict[str, Any] = {"prompt": prompt, "max_seq_length": length, "dense": []}
    for module in modules:
        kind, before = module["type"].rpartition(".")[2], kind
        if kind in ("Pooling", "Dense"):
            if not (settings := _settings(name, str(Path(module["path"], "config.json")))):
                raise FileNotFoundError(f"{name} has no {module['path']}/config.json. Download it again, whole.")
            if kind == "Pooling":
                layout["modes"] = _modes(name, settings)
                layout["unpooled_tokens"] = 0 if settings.get("include_prompt", True) else before_text
            else:
                shape, of_layer = _dense(name, module["path"], settings)
                layout["dense"].append(shape | {"normalizes_input": before == "Normalize"})
                weights.append(of_layer)
        elif kind not in ("Transformer", "Normalize", "Dropout"):
            raise _unreadable(name, f"a module of the type {module['type']}")
    pooling = SentencePooling(hidden_size, {key: each for key, each in layout.items() if each and each != ["mean"]})
    for layer, of_layer in zip(pooling.dense, weights, strict=True):
        layer.load_state_dict(of_layer)
    return pooling


def _add_prompt(tokenizer: Any, prompt: str) -> int:
    """The prompt joins the special tokens, so offsets stay the text's own. Returns how many stand before the text."""
    backend = tokenizer.backend_tokenizer
    backend.no_truncation()
    backend.no_padding()
    words = backend.encode(prompt.rstrip(), add_special_tokens=False)
    special = {"prompt": {"id": "prompt", "ids": words.ids, "tokens": words.tokens}}

    def template(*probe: str) -> list[str]:
        encoding, pieces = backend.encode(*probe), list[str]()
        for token_id, sequence, type_id in zip(encoding.ids, encoding.sequence_ids, encoding.type_ids, strict=True):
            if sequence is None:
                key = f"token{token_id}"
                special[key] = {"id": key, "ids": [token_id], "tokens": [backend.id_to_token(token_id)]}
                pieces.append(f"{key}:{type_id}")
            elif (text := f"${'AB'[sequence]}:{type_id}") not in pieces:
                pieces += [text] if sequence else [f"prompt:{type_id}", text]
        return pieces

    single, pair = template("a"), template("a", "a")
    steps: list[Any] = [processors.TemplateProcessing(single, pair, list(special.values()))]
    if isinstance(backend.pre_tokenizer, pre_tokenizers.ByteLevel):  # the prompt's last space belongs to the next word
        backend.pre_tokenizer.add_prefix_space = tokenizer.init_kwargs["add_prefix_space"] = True
        tokenizer.add_prefix_space = True
        steps.insert(0, processors.ByteLevel(trim_offsets=True))
    backend.post_processor = processors.Sequence(steps)
    return backend.encode("a").sequence_ids.index(0)
