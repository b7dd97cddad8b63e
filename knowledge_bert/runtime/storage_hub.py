"""Keep a licensed graph's content out of public repositories."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi

from .storage_folders import saving


def check_may_publish(
    graph: dict[str, Any],
    repo_id: str,
    private: bool | None,
    token: str | None,
    allowed: bool,
    repo_type: str | None = None,
) -> None:
    """Refuse a public repository if a private one was asked for, or if the graph's licence needs one.

    With `private=None`, a new repository is private, and one that exists stays as it is.
    """
    is_restricted = graph.get("restricted") and not allowed
    if not is_restricted and not private:
        return
    api = HfApi(token=token)
    try:
        if "/" not in repo_id:
            repo_id = f"{api.whoami()['name']}/{repo_id}"
        # `private=True` does nothing to a repository that already exists.
        stays_private = (
            api.repo_info(repo_id, repo_type=repo_type).private
            if api.repo_exists(repo_id, repo_type=repo_type)
            else private is not False
        )
    except Exception as error:  # the client raises its HTTP library's errors too
        reason = str(error).strip().partition("\n")[0]
        raise ConnectionError(
            f"The Hub did not say whether {repo_id} is private ({reason}), so nothing goes there. Check the network "
            "and `hf auth login`."
        ) from error
    if not stays_private and private:
        raise PermissionError(
            f"{repo_id} already exists and is public, so the push would not be private. Make it private in its "
            "settings, or choose another name."
        )
    if not stays_private:
        raise PermissionError(
            f"The knowledge comes from {graph['source']}, whose licence restricts sharing, and {repo_id} would be "
            "public. Push to a private repository or, if your licence permits this, pass allow_restricted=True "
            "(--allow_restricted)."
        )


class GuardedPush:
    """Puts the checks of this package around transformers' ways to save and to upload."""

    graph_info: Callable[[], dict[str, Any]]

    def push_to_hub(self, repo_id: str, *, allow_restricted: bool = False, **kwargs: Any) -> Any:
        check_may_publish(self.graph_info(), repo_id, kwargs.get("private"), kwargs.get("token"), allow_restricted)
        return super().push_to_hub(repo_id, **{**kwargs, "private": kwargs.get("private") is not False})  # type: ignore[misc]

    def save_pretrained(self, save_directory: Any, *args: Any, allow_restricted: bool = False, **kwargs: Any) -> Any:
        if kwargs.get("push_to_hub"):
            repo_id, private = kwargs.setdefault("repo_id", Path(save_directory).name), kwargs.get("private")
            check_may_publish(self.graph_info(), repo_id, private, kwargs.get("token"), allow_restricted)
            kwargs["private"] = private is not False

        def is_obsolete(name: str) -> bool:
            """Weights in other shards than the new ones."""
            return has_weights and name.startswith("model") and ".safetensors" in name

        with saving(save_directory, is_obsolete) as staged:
            saved = super().save_pretrained(staged, *args, **kwargs)  # type: ignore[misc]
            has_weights = any(staged.glob("model*.safetensors"))
        return saved and tuple(os.path.join(save_directory, os.path.relpath(each, staged)) for each in saved)
