"""Upload a saved checkpoint or pack."""

import logging
import shlex
from functools import partial
from pathlib import Path
from typing import Any

from huggingface_hub import get_token
from safetensors import SafetensorError, safe_open

from ..files.results import RUN_REPORT, UNFINISHED, load_json
from ..files.wording import counted
from ..knowledge.pack import KnowledgePack
from ..knowledge.uploading import PACK_FILES, Destination, upload
from ..runtime.dictionary_lexicon import LEXICON_FILE, Lexicon
from ..runtime.storage_folders import finish_saving
from ..runtime.storage_ownership import code_files, manifest_of
from ..runtime.storage_pack import PACK_FILE
from ..tasks.entity_linking import KEPT_MENTIONS
from .cards import renamed

logger = logging.getLogger(__name__)

_LABELLED = "prior.labelled_mentions"
SPACE_APP, SPACE_MODEL = "app.py", "model"
# Only these go up: the folder also holds optimizer pickles, and predictions that quote the user's data.
_PUBLISHED = [
    "config.json", "tokenizer.json", "tokenizer_config.json", "lexicon.safetensors", "model.safetensors",
    "model-*-of-*.safetensors", "model.safetensors.index.json", "model.onnx*", "eval_results.json", "test_results.json",
]  # fmt: skip
# An earlier model's, which a loader could prefer to the new files or mix with them.
_REPLACED = [
    *_PUBLISHED, "pytorch_model*.bin*", "adapter_config.json", "adapter_model.*", "added_tokens.json",
    "special_tokens_map.json", "vocab.txt", "vocab.json", "merges.txt", *PACK_FILES,
]  # fmt: skip


def published_files(folder: Path, repo_id: str) -> dict[str, Path | bytes]:
    paths = {path for pattern in _PUBLISHED for path in folder.glob(pattern)}
    if (folder / "model.safetensors").exists():  # an export beside the weights is of an earlier model
        paths -= set(folder.glob("model.onnx*"))
    files: dict[str, Path | bytes] = {
        name: folder / name for name in {path.name for path in paths} | code_files(folder)
    }
    if (card := folder / "README.md").exists():
        report = load_json(folder / RUN_REPORT) if (folder / RUN_REPORT).exists() else {}
        files[card.name] = renamed(card.read_text("utf-8"), report.get("name", folder.resolve().name), repo_id).encode()
    return files


def _graphs_in(folder: Path) -> list[dict[str, Any]]:
    """The records of the graphs in a checkpoint or a pack. Opening its files shows that they are whole."""
    if not (folder / "config.json").exists():
        return [load_json(folder / PACK_FILE)["graph"]] if (folder / PACK_FILE).exists() else []
    for path in folder.glob("model*.safetensors"):
        try:
            weights = safe_open(path, framework="numpy")
        except SafetensorError as error:
            raise ValueError(f"{path} is cut short ({error}). Save or download the model again.") from error
        if _LABELLED in weights.keys() and (count := weights.get_tensor(_LABELLED).item()):  # noqa: SIM118
            count = load_json(folder / "config.json")["task_settings"].get(KEPT_MENTIONS, count)
            logger.warning(
                "This linker keeps %s word for word, which the push uploads.", counted(count, "labelled mentions")
            )
    graphs = [(load_json(folder / "config.json").get("pack") or {}).get("graph", {})]
    return graphs + (
        [Lexicon.open(folder / LEXICON_FILE).description["graph"]] if (folder / LEXICON_FILE).exists() else []
    )


def push_folder(folder: Path, target: Destination, retry: str | None = None) -> str:
    """Returns the commit's address. `retry` says how to try again, if not with `knowledge-bert push`."""
    finish_saving(folder)
    target.check_name()
    is_model, is_space = (folder / "config.json").exists(), SPACE_APP in manifest_of(folder)
    if not (is_model or is_space or (folder / PACK_FILE).exists()):
        raise FileNotFoundError(
            f"{folder} is neither a checkpoint nor a pack. Give the --output_dir of train, build or demo."
        )
    if (folder / UNFINISHED).exists():
        raise ValueError(f"The run in {folder} has not finished. Repeat its command to resume it, and push then.")
    graphs = _graphs_in(folder / SPACE_MODEL if is_space else folder)
    try:
        if is_space:
            files = {name: folder / name for name in manifest_of(folder) if (folder / name).exists()}
            commit = upload(
                target, graphs or [{}], lambda _: files, [f"{SPACE_MODEL}/*", "knowledge_bert/*"], is_space=True
            )
        elif is_model:
            commit = upload(target, graphs, partial(published_files, folder), _REPLACED)
        else:
            options = target._asdict()
            commit = KnowledgePack.from_pretrained(folder).push_to_hub(options.pop("repo_id"), **options)
    except PermissionError:
        raise
    except Exception as error:  # the client raises its HTTP library's errors too
        flags = [] if target.private is None else ["--private" if target.private else "--public"]
        flags += ["--allow_restricted"] if target.allow_restricted else []
        flags += ["--revision", target.revision] if target.revision else []
        command = shlex.join(["knowledge-bert", "push", str(folder), target.repo_id, *flags])
        retry = retry or f"Everything is still in {folder}. To try again: {command}"
        reason = str(error).strip().partition("\n")[0]
        login = "" if target.token or get_token() else " You are not logged in: run `hf auth login`."
        raise OSError(f"The push failed ({reason}).{login} {retry}") from error
    logger.info("Pushed: %s", commit)
    return commit
