"""Open the parts of a checkpoint. A wrong name or a damaged file gives one message, which names the mend."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from transformers import AutoConfig, PreTrainedConfig
from transformers.utils import has_file
from transformers.utils.logging import set_tqdm_hook

from .modeling import KnowledgeBertConfig, KnowledgeBertTokenizer
from .runtime.modeling import ModelWithHead
from .runtime.modeling_families import FAMILIES
from .runtime.modeling_loading import unloaded_keys, without_load_report
from .runtime.storage_folders import finish_saving
from .runtime.storage_pack import is_stored_pack


def load_config(name: str, revision: str | None = None) -> PreTrainedConfig:
    finish_saving(Path(name))
    try:
        return AutoConfig.from_pretrained(name, trust_remote_code=False, revision=revision)
    except (OSError, ValueError) as error:
        if "trust_remote_code" in str(error):
            raise ValueError(
                f"{name} needs code from its own repository, which knowledge_bert never runs. Choose a backbone of a "
                f"type that transformers has: {', '.join(FAMILIES)}."
            ) from None
        if Path(name, "config.json").exists():
            raise ValueError(f"{name} cannot be opened: {error}") from error
        if is_stored_pack(name):
            raise ValueError(
                f"{name} is a pack, not a model. Train one with it: knowledge-bert train --knowledge {name} ..."
            ) from None
        raise FileNotFoundError(
            f"{name} is neither a folder with a config.json nor a model that the Hub gave. Check the name, any "
            "revision and the network; a private model needs `hf auth login`."
        ) from error


def load_tokenizer(name: str, config: KnowledgeBertConfig, **layout: Any) -> KnowledgeBertTokenizer:
    if not has_file(name, "tokenizer.json"):
        raise FileNotFoundError(f"{name} has no tokenizer.json. Download it again, or save the tokenizer beside it.")
    try:
        tokenizer = KnowledgeBertTokenizer.from_pretrained(name, **layout)
    except json.JSONDecodeError as error:
        raise ValueError(f"A tokenizer file in {name} is damaged ({error}). Download it again.") from error
    if tokenizer.knowledge_signature != config.knowledge_signature:
        raise ValueError(
            f"The tokenizer and the model in {name} come from different packs or fusions. Download it again."
        )
    return tokenizer


def load_model(model_class: type[ModelWithHead], name: str, new_head: bool = False, **options: Any) -> ModelWithHead:
    """Refuses a checkpoint that lacks weights, except, with `new_head`, those of a head for other labels."""
    damaged = ValueError(f"The weights in {name} are cut short or do not fit its config.json. Download it again.")
    try:
        with without_load_report(), without_weight_bars():
            model, report = model_class.from_pretrained(
                name, output_loading_info=True, ignore_mismatched_sizes=new_head, **options
            )
    except (SafetensorError, RuntimeError) as error:
        raise damaged from error
    fresh = unloaded_keys(report)
    if not all(new_head and key.startswith(("head.", "model.backbone.pooler.")) for key in fresh):
        raise damaged
    return model


@contextmanager
def without_weight_bars() -> Iterator[None]:
    """Reading and writing an encoder takes a moment, and needs no bar. Downloads keep theirs."""

    def hidden(make_bar: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return make_bar(*args, **{**kwargs, "disable": True})

    earlier = set_tqdm_hook(hidden)
    try:
        yield
    finally:
        set_tqdm_hook(earlier)
