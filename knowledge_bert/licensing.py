"""Keep a licensed graph's content out of public repositories."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi


def check_may_publish(
    graph: dict[str, Any], repo_id: str, private: bool | None, token: str | None, allowed: bool
) -> None:
    """Refuse to put a licensed graph's content into a public repository, unless the user has allowed it."""
    if allowed or not graph.get("restricted"):
        return
    api = HfApi(token=token)
    try:
        if "/" not in repo_id:
            repo_id = f"{api.whoami()['name']}/{repo_id}"
        # `private=True` does nothing to a repository that already exists.
        stays_private = api.model_info(repo_id).private if api.repo_exists(repo_id) else private
    except Exception as error:  # the client raises its HTTP library's errors too
        reason = str(error).strip().partition("\n")[0]
        raise ConnectionError(
            f"The graph's licence restricts sharing, and the Hub did not say whether {repo_id} is private ({reason}). "
            "Check the network and `hf auth login`."
        ) from error
    if not stays_private:
        raise PermissionError(
            f"The knowledge comes from {graph['source']}, whose licence restricts sharing, and {repo_id} would be "
            "public. Push to a private repository or, if your licence permits this, pass allow_restricted=True "
            "(--allow_restricted)."
        )


class GuardedPush:
    """Puts the licence check before both of transformers' ways to upload."""

    graph_info: Callable[[], dict[str, Any]]

    def push_to_hub(self, repo_id: str, *, allow_restricted: bool = False, **kwargs: Any) -> Any:
        check_may_publish(self.graph_info(), repo_id, kwargs.get("private"), kwargs.get("token"), allow_restricted)
        return super().push_to_hub(repo_id, **kwargs)  # type: ignore[misc]

    def save_pretrained(self, save_directory: Any, *args: Any, allow_restricted: bool = False, **kwargs: Any) -> Any:
        if kwargs.get("push_to_hub"):
            repo_id = kwargs.get("repo_id", Path(save_directory).name)
            check_may_publish(self.graph_info(), repo_id, kwargs.get("private"), kwargs.get("token"), allow_restricted)
        return super().save_pretrained(save_directory, *args, **kwargs)  # type: ignore[misc]
