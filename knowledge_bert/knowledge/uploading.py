"""Put the files of a pack, a checkpoint or a Space on the Hub, in one commit."""

import json
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.utils import validate_repo_id

from ..runtime.storage_hub import check_may_publish
from ..runtime.storage_pack import PACK_FILE

PACK_FILES = PACK_FILE, "lexicon-*.safetensors", "vectors-*.safetensors", "entities-*.parquet"

Files = Mapping[str, Path | bytes]


class Destination(NamedTuple):
    """A new repository is private unless `private` is False. True also refuses one that is public."""

    repo_id: str
    private: bool | None = None
    token: str | None = None
    allow_restricted: bool = False
    revision: str | None = None

    def check_name(self) -> None:
        try:
            validate_repo_id(self.repo_id)
        except HFValidationError as error:
            raise ValueError(f"{error} Name the repository as your-name/your-model.") from None

    def create(self, graphs: Sequence[dict[str, Any]], is_space: bool = False) -> str:
        """Make the repository if need be, and return its full id. `graphs` are those whose content is to go up."""
        self.check_name()
        kind: dict[str, Any] = {"repo_type": "space", "space_sdk": "gradio"} if is_space else {}
        for graph in graphs:
            check_may_publish(
                graph, self.repo_id, self.private, self.token, self.allow_restricted, kind.get("repo_type")
            )
        try:
            api = HfApi(token=self.token)
            return api.create_repo(self.repo_id, private=self.private is not False, exist_ok=True, **kind).repo_id
        except HfHubHTTPError as error:
            if error.response.status_code not in range(400, 405):
                raise
            if error.response.status_code == 402 and is_space:
                raise PermissionError(
                    f"The Hub makes a Gradio Space such as {self.repo_id} only with a paid plan: PRO for a person, and "
                    "Team or Enterprise for an organization. Get one, or serve it yourself with `knowledge-bert demo`."
                ) from error
            mend = (
                "Check the name before its slash, and the token's rights."
                if self.token or get_token()
                else "Run `hf auth login`."
            )
            reason = error.server_message or error.response.status_code
            raise PermissionError(f"The Hub does not let you write to {self.repo_id} ({reason}). {mend}") from error

    def refuse_to_replace_app(self, repo_id: str, there: Sequence[str]) -> None:
        """A Space of ours takes the place of an empty one, or of another of ours."""
        apps = [name for name in there if name in ("app.py", "Dockerfile", "index.html")]
        if apps and not any(name.startswith("knowledge_bert/") for name in there):
            raise PermissionError(
                f"{repo_id} holds another app ({apps[0]}), which this would replace. Choose another Space."
            )

    def refuse_to_replace(self, repo_id: str, there: Sequence[str], added: Sequence[str]) -> None:
        """A model takes the place of a pack, an export or a model of ours. All else would lose what is there."""

        def content(name: str) -> bytes:
            api = HfApi(token=self.token)
            return Path(str(api.hf_hub_download(repo_id, name, revision=self.revision))).read_bytes()

        weights = [name for name in there if fnmatch(name, "model*.safetensors")]
        if weights and not any(fnmatch(name, "model*.safetensors") for name in added):
            raise PermissionError(
                f"{repo_id} holds a model ({weights[0]}), which this would replace. Give it a repository of its own, "
                f"such as {repo_id}-{'pack' if PACK_FILE in added else 'onnx'}."
            )
        if "config.json" in there and json.loads(content("config.json")).get("model_type") != "knowledge_bert":
            foreign = sorted({"config.json", *weights, *set(there) & set(added)})
        elif {"config.json", PACK_FILE}.isdisjoint(there) and "README.md" in there:
            foreign = ["README.md"] if content("README.md").rpartition(b"---")[2].strip() else []
        else:
            foreign = []
        if foreign:
            raise PermissionError(
                f"{repo_id} holds files that would be replaced, and that knowledge_bert did not write: "
                f"{', '.join(foreign)}. Remove them there, or choose another repository."
            )


def upload(
    target: Destination,
    graphs: Sequence[dict[str, Any]],
    files: Callable[[str], Files],
    replaces: Sequence[str],
    is_space: bool = False,
) -> str:
    """Returns the commit's address.

    Args:
        target: The repository.
        graphs: The records of the graphs whose content goes up.
        files: Gives the files by name, given the repository's full id.
        replaces: Patterns for the files that an earlier push may have left, and that must not stay beside these.
        is_space: The repository is a Space.
    """
    api, repo_id, kind = HfApi(token=target.token), target.create(graphs, is_space), "space" if is_space else None
    if target.revision and not target.revision.startswith("refs/"):
        api.create_branch(repo_id, branch=target.revision, exist_ok=True, repo_type=kind)
    added, there = files(repo_id), api.list_repo_files(repo_id, revision=target.revision, repo_type=kind)
    if is_space:
        target.refuse_to_replace_app(repo_id, there)
    else:
        target.refuse_to_replace(repo_id, there, list(added))
    stale = [
        name
        for name in there
        if name not in added and any(fnmatch(name, each) and ("/" in name) == ("/" in each) for each in replaces)
    ]
    operations: list[Any] = [
        *map(CommitOperationDelete, stale),
        *(CommitOperationAdd(*each) for each in sorted(added.items())),
    ]
    return api.create_commit(
        repo_id, operations, commit_message="Upload", revision=target.revision, repo_type=kind
    ).commit_url
