"""Upload a saved checkpoint or pack."""

import logging
from pathlib import Path

from huggingface_hub import HfApi

from ..knowledge.pack import KnowledgePack
from ..provenance import PACK_FILE, check_may_publish
from .output import load_json

logger = logging.getLogger(__name__)

# Only these go up: the folder also holds optimizer pickles, and predictions that quote the user's data.
_PUBLISHED = [
    "README.md", "config.json", "tokenizer.json", "tokenizer_config.json", "*.py", "lexicon.safetensors",
    "model*.safetensors", "model.safetensors.index.json", "model.onnx*", "eval_results.json", "test_results.json",
]  # fmt: skip


def push_folder(folder: Path, repo_id: str, private: bool | None, token: str | None, allow_restricted: bool) -> None:
    is_pack = (folder / PACK_FILE).exists()
    if not is_pack and not (folder / "config.json").exists():
        raise FileNotFoundError(
            f"{folder} is neither a checkpoint nor a pack. Give the --output_dir of train or build."
        )
    try:
        if is_pack:
            pack = KnowledgePack.from_pretrained(folder)
            pack.push_to_hub(repo_id, private=private, token=token, allow_restricted=allow_restricted)
        else:
            graph = (load_json(folder / "config.json").get("pack") or {}).get("graph", {})
            check_may_publish(graph, repo_id, private, token, allow_restricted)
            api = HfApi(token=token)
            full_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
            api.upload_folder(repo_id=full_id, folder_path=folder, allow_patterns=_PUBLISHED, ignore_patterns="*/*")
    except PermissionError:
        raise
    except Exception as error:  # the client raises its HTTP library's errors too
        retry = (
            f"knowledge-bert push {folder} {repo_id}"
            + " --private" * bool(private)
            + " --allow_restricted" * allow_restricted
        )
        reason = str(error).strip().partition("\n")[0]
        raise OSError(f"The push failed ({reason}). Everything is still in {folder}. To try again: {retry}") from error
    logger.info("Pushed %s to %s.", folder, repo_id)
