"""Open a stored pack, and hold it to the backbone that it was built for."""

import json
import os
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from transformers import PreTrainedConfig
from transformers.utils import cached_file

from .dictionary_lexicon import LEXICON_FILE, Lexicon
from .modeling_families import embedding_size, family_of
from .storage_arrays import check_format_version, map_arrays
from .storage_folders import finish_saving

PACK_FILE = "knowledge_pack.json"
HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "revision", "subfolder", "token")


class StoredPack(NamedTuple):
    info: dict[str, Any]
    lexicon: Lexicon
    vectors: np.ndarray


def pack_file(name: str | os.PathLike, file: str, **hub_options: Any) -> str:
    if Path(name).is_file() or (str(name).startswith((".", os.sep)) and not Path(name).exists()):
        raise FileNotFoundError(f"{name} is not a pack's folder. `knowledge-bert build` makes one from graph files.")
    finish_saving(Path(name))
    try:
        return str(cached_file(name, file, **hub_options))
    except (OSError, ValueError) as error:
        raise FileNotFoundError(
            f"{name} is neither a folder nor a reachable Hub repository that holds {file}. Check the name and the "
            "network; `knowledge-bert build` makes a pack."
        ) from error


def is_stored_pack(name: str | os.PathLike) -> bool:
    """Where a model lies beside a pack, the model counts."""

    def holds(file: str) -> bool:
        try:
            return Path(pack_file(name, file)).is_file()
        except FileNotFoundError:
            return False

    return holds(PACK_FILE) and not holds("config.json")


def open_pack(name: str | os.PathLike, **hub_options: Any) -> StoredPack:
    path = pack_file(name, PACK_FILE, **hub_options)
    try:
        info = json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged ({error}). Download or build the pack again.") from error
    check_format_version(info["format_version"], f"The pack {name}")
    lexicon = Lexicon.open(pack_file(name, info["files"]["lexicon"], **hub_options))
    arrays, description = map_arrays(pack_file(name, info["files"]["vectors"], **hub_options))
    if {lexicon.fingerprint, description["fingerprint"]} != {info["fingerprint"]} or (
        description["vectors"] != info["vectors"]
    ):
        raise ValueError(f"The files in {name} come from different packs. Download or build the pack again.")
    return StoredPack(info, lexicon, arrays["vectors"])


def open_lexicon(name: str) -> Lexicon:
    with suppress(FileNotFoundError):
        return Lexicon.open(pack_file(name, LEXICON_FILE))  # a checkpoint
    return open_pack(name).lexicon


def public_name(name: str | os.PathLike) -> str:
    """A Hub id, or the last part of a local path: the rest would only publish the layout of someone's disk."""
    return Path(name).resolve().name if Path(name).exists() else str(name)


def describe_backbone(name: str | os.PathLike, config: PreTrainedConfig) -> dict[str, Any]:
    family_of(config)
    return {
        "name": public_name(name),
        "model_type": config.model_type,
        "vocab_size": config.vocab_size,
        "embedding_size": embedding_size(config),
        "num_hidden_layers": config.num_hidden_layers,
    }


def backbone_differences(pack_info: dict[str, Any], config: PreTrainedConfig) -> list[str]:
    built_for, given = pack_info["backbone"], describe_backbone("", config)
    return [
        f"{key} {built_for[key]}, not {given[key]}" for key in given if key != "name" and built_for[key] != given[key]
    ]


def resolve_pack(
    knowledge: Any, backbone: str | os.PathLike, config: PreTrainedConfig, hub_options: dict[str, Any]
) -> StoredPack:
    """`knowledge` is a pack, a folder or a Hub id. Refuses one that was built for another backbone."""
    if isinstance(knowledge, str | os.PathLike):
        knowledge = open_pack(knowledge, **{k: v for k, v in hub_options.items() if k not in ("revision", "subfolder")})
    built_name, given_name = knowledge.info["backbone"]["name"], public_name(backbone)
    if differences := backbone_differences(knowledge.info, config):
        raise ValueError(
            f"This pack was built for the backbone {built_name} ({'; '.join(differences)}). Use that backbone, or "
            f"build the pack again with --backbone {backbone}."
        )
    if knowledge.info["vectors_in_word_space"] and built_name.split("/")[-1] != given_name.split("/")[-1]:
        warnings.warn(
            f"This pack's vectors lie in the embedding space of {built_name}. Unless {given_name} was fine-tuned from "
            f"that model, build the pack again with --backbone {backbone}.",
            stacklevel=3,
        )
    return knowledge
