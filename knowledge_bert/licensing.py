"""Keep a licensed graph's content out of public repositories."""

import os
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi

from .saving import saving

ALLOW_RESTRICTED = "KNOWLEDGE_BERT_ALLOW_RESTRICTED"  # for the stock classes, whose methods take no such argument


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
            f"(--allow_restricted; for the stock Trainer and pipelines, set {ALLOW_RESTRICTED}=1)."
        )


def _stock_push() -> tuple[str, str | None] | None:
    """The repository and the token, if a Trainer or a stock pipeline is saving in order to upload.

    Neither tells the model so, or offers it a hook. The only sign is who has called.
    """
    for frame, _ in traceback.walk_stack(None):
        if not frame.f_globals.get("__name__", "").startswith("transformers."):
            continue
        caller: Any = frame.f_locals.get("self")
        is_pushing = frame.f_code.co_name == "push_to_hub"
        if getattr(caller, "hub_model_id", None) and (is_pushing or caller.args.push_to_hub):
            return caller.hub_model_id, frame.f_locals.get("token") or caller.args.hub_token
        if is_pushing and "repo_id" in frame.f_locals:
            return None if isinstance(caller, GuardedPush) else (frame.f_locals["repo_id"], frame.f_locals["token"])
    return None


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
        # After saving, so that a refusal loses no training.
        if self.graph_info().get("restricted") and (push := _stock_push()):
            check_may_publish(self.graph_info(), push[0], None, push[1], os.environ.get(ALLOW_RESTRICTED) == "1")
        return saved and tuple(os.path.join(save_directory, os.path.relpath(each, staged)) for each in saved)
