"""All that decides a run's results, so that runs with other settings are never mixed."""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..files.hashing import digest
from ..knowledge.graph import KnowledgeGraph
from ..knowledge.pack import KnowledgePack
from ..options import flags_that
from ..runtime.storage_pack import PACK_FILE
from .arguments import RunArguments

Settings = dict[str, Any]

# These change how a run is shown, stored or hosted, and not what it computes.
_INCIDENTAL = re.compile(
    r"output_dir|resume_from_checkpoint|local_rank|run_name|disable_tqdm|report_to|push_to_hub"
    r"|definition_cache|enable_jit_checkpoint|(hub|log|logging|save)_.*"
    r"|dataloader_(?!drop_last).*"
)


def _content(parts: Iterable[bytes]) -> str:
    return f"content {hashlib.sha256(b''.join(parts)).hexdigest()[:16]}"


def _file_digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _rows_digest(rows: object) -> bytes:
    return hashlib.sha256(json.dumps(rows, default=str).encode()).digest()


def _identify(value: object) -> object:
    """A file stands for its content, so that a changed file is a changed setting and a moved one is not."""
    if isinstance(value, tuple):
        return list(map(_identify, value))
    if isinstance(value, KnowledgePack):
        return _content([value.lexicon.fingerprint.encode(), digest([value.vectors]).encode()])
    if isinstance(value, KnowledgeGraph):
        tables = value.entities, value.triples
        return _content(_rows_digest(batch.to_pydict()) for table in tables for batch in table.to_batches(100_000))
    if not isinstance(value, str) or not os.path.exists(value):
        return value
    path = Path(value)
    files = [path] if path.is_file() else list(path.glob(PACK_FILE)) or sorted(path.glob("*.*"))
    return _content(map(_file_digest, filter(Path.is_file, files)))


def settings_of(arguments: RunArguments) -> Settings:
    settings = {
        **arguments.training.to_dict(),
        **vars(arguments.model),
        **vars(arguments.data),
        **vars(arguments.prior),
        **vars(arguments.schedule),
        **vars(arguments.pack),
    }
    settings |= {
        name: _content([_rows_digest(settings[name])]) for name in flags_that("in_python_only") if settings[name]
    }
    settings |= {name: _identify(settings[name]) for name in flags_that("is_path")}
    return json.loads(
        json.dumps({key: value for key, value in settings.items() if not _INCIDENTAL.fullmatch(key)}, default=str)
    )


def differences(stored: Settings, current: Settings) -> str:
    changed = [key for key in current if key in stored and stored[key] != current[key]]
    return "; ".join(f"--{key} was {stored[key]} and is now {current[key]}" for key in changed[:5])
