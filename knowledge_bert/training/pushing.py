"""Where a run pushes its model."""

import logging
from pathlib import Path
from typing import Any

from ..knowledge.uploading import Destination
from .arguments import RunArguments

logger = logging.getLogger(__name__)


def destination_of(arguments: RunArguments, folder: Path) -> Destination | None:
    training = arguments.training
    if not training.push_to_hub:
        return None
    repo_id, is_allowed = training.hub_model_id or folder.resolve().name, arguments.output.allow_restricted
    destination = Destination(repo_id, training.hub_private_repo, training.hub_token, is_allowed, training.hub_revision)
    destination.check_name()
    return destination


def claim_repository(destination: Destination, graph: dict[str, Any]) -> None:
    """Make it now, so that a wrong name costs no training. Only a licensed graph needs the Hub to answer."""
    try:
        destination.create([graph])
    except Exception as error:  # the client raises its HTTP library's errors too
        if isinstance(error, PermissionError) or graph.get("restricted"):
            raise
        logger.warning("The Hub did not answer (%s). The push is tried after training.", str(error).partition("\n")[0])
