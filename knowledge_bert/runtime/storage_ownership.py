"""Tell which of a folder's files this package wrote. It replaces and deletes no others."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from transformers.dynamic_module_utils import get_relative_import_files

STATE = ".knowledge_bert"  # a folder for the lock and for unfinished work
MANIFEST = f"{STATE}.json"
CREDIT = "made with `knowledge_bert`"

_BYTES_HASHED = 1 << 24


def signature(path: Path) -> str:
    """It survives a copy, and shows an edit."""
    with path.open("rb") as file:
        return f"{path.stat().st_size}-{hashlib.sha256(file.read(_BYTES_HASHED)).hexdigest()[:16]}"


def files_in(folder: Path) -> list[str]:
    """At any depth, relative to the folder."""
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _record(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        if isinstance(content := json.loads(path.read_bytes()), dict):
            return content
    return {}


def code_files(folder: Path) -> set[str]:
    """A checkpoint's own code, and not the user's scripts beside it."""
    places = list(_record(folder / "config.json").get("auto_map", {}).values())
    entries = (folder / f"{Path(place.partition('.')[0]).name}.py" for place in ["tokenization", *places])
    paths = {path for entry in entries if entry.exists() for path in (entry, *get_relative_import_files(entry))}
    return {Path(path).name for path in paths}


def _recognized(folder: Path) -> set[str]:
    """The files of a checkpoint or a pack that no manifest lists, as after a download."""
    names = (
        {"knowledge_pack.json", *files.values()}
        if (files := _record(folder / "knowledge_pack.json").get("files"))
        else set()
    )
    has_tokenizer = "KnowledgeBertTokenizer" in _record(folder / "tokenizer_config.json").get("tokenizer_class", "")
    if has_tokenizer:
        names |= {"tokenizer_config.json", "tokenizer.json", "lexicon.safetensors"}
    if _record(folder / "config.json").get("model_type") == "knowledge_bert":
        weights = [*folder.glob("model*.safetensors*")] or folder.glob("model.onnx*")
        with suppress(OSError):
            names |= {"config.json", *(path.name for path in weights)}
            names |= code_files(folder)
            names |= {"README.md"} if CREDIT.encode() in (folder / "README.md").read_bytes() else set()
        if not (folder / MANIFEST).exists():
            names |= _results(folder)
    return names


def _results(folder: Path) -> set[str]:
    """Those that a run's report accounts for."""
    report = _record(folder / "run_report.json")
    splits = [split for split in ("eval", "test") if split in report.get("examples", ())]
    names = {f"{split}_results.json" for split in splits} | ({"run_report.json"} if "name" in report else set())
    if "train_runtime" in (trained := _record(folder / "train_results.json")) or report and not trained:
        names |= {"train_results.json", *(f"{split}_predictions.json{end}" for split in splits for end in ("", "l"))}
    if report.get("settings", {}).get("lora_rank"):
        names |= {f"adapter/{name}" for name in files_in(folder / "adapter")}
    return names | {f"pack/{name}" for name in _recognized(folder / "pack") if report}


def manifest_of(folder: Path) -> dict[str, str]:
    """Each file that was written here, with its signature then."""
    unlisted = (name for name in _recognized(folder) if (folder / name).is_file())
    listed = {name: signature(folder / name) for name in unlisted} | _record(folder / MANIFEST)
    # A manifest may come from anywhere, and must not lead out of its folder.
    return {
        name: each for name, each in listed.items() if not Path(name).is_absolute() and ".." not in Path(name).parts
    }


def own_files(folder: Path) -> set[str]:
    """Those that were written here, and have not changed since."""
    return {
        name
        for name, each in manifest_of(folder).items()
        if (folder / name).is_file() and signature(folder / name) == each
    }


def refuse_to_replace(folder: Path, names: Iterable[str]) -> None:
    """Raise if any of the files or folders with these names is there, and is not all ours."""
    there = {name for name in names if (folder / name).exists()}
    there |= {f"{name}/{each}" for name in there for each in files_in(folder / name)}
    there |= {above.as_posix() for name in names for above in Path(name).parents if (folder / above).is_file()}
    if foreign := sorted(name for name in there - own_files(folder) if (folder / name).is_file() and STATE not in name):
        shown = ", ".join(foreign[:10]) + (f" and {len(foreign) - 10:,} more" if len(foreign) > 10 else "")
        raise FileExistsError(
            f"{folder} holds files that would be replaced, and that knowledge_bert did not write as they are now: "
            f"{shown}. Move them away, or choose another folder."
        )
