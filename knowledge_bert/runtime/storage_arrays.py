"""What every stored pack and checkpoint has in common: a format version, and arrays mapped from disk."""

import json
import os
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from .storage_files import replacing

FORMAT_VERSION = 3

_DTYPES = {"U8": "u1", "I32": "<i4", "I64": "<i8", "U64": "<u8", "F16": "<f2"}


def check_format_version(version: int, what: object) -> None:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{what} is stored in format {version}, and this code reads formats up to {FORMAT_VERSION}. "
            "Upgrade knowledge_bert."
        )


def write_arrays(path: str | os.PathLike, arrays: dict[str, np.ndarray], description: dict[str, Any]) -> None:
    """The old file may be mapped, and stays whole."""
    metadata = json.dumps({"format_version": FORMAT_VERSION, **description}, sort_keys=True)
    with replacing(path) as partial:
        save_file(arrays, partial, metadata={"knowledge_bert": metadata})


def map_arrays(path: str | os.PathLike) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Open what `write_arrays` wrote without reading it, so that processes share its pages."""
    try:
        with safe_open(path, framework="numpy") as file:
            description = json.loads((file.metadata() or {})["knowledge_bert"])
    except (SafetensorError, KeyError) as error:
        raise ValueError(
            f"{path} is cut short, or was not written by knowledge_bert ({error}). Download or build it again."
        ) from error
    check_format_version(description["format_version"], path)
    # The library's numpy reader copies, so take only the positions from the header that it has just validated.
    content = np.asarray(np.memmap(path, mode="r"))
    header_end = 8 + int.from_bytes(content[:8].tobytes(), "little")
    header = json.loads(content[8:header_end].tobytes())
    del header["__metadata__"]
    data = content[header_end:]
    arrays = {
        name: data[slice(*entry["data_offsets"])].view(_DTYPES[entry["dtype"]]).reshape(entry["shape"])
        for name, entry in header.items()
    }
    return arrays, description
