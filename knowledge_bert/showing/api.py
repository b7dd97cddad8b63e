"""`demo`."""

import os
from typing import Any

from ..knowledge.extras import require_extra


def demo(checkpoint: str | os.PathLike, *, device: str | None = None, dtype: str | None = None) -> Any:
    """A Gradio app that shows a text's links, the prediction, and what moved it. Its `launch()` serves it.

    Args:
        checkpoint: A checkpoint or a pack, as a folder or a Hub id.
        device: As for `load`.
        dtype: As for `load`.
    """
    require_extra("gradio", "demo", "The demo")
    from .app import make_app

    return make_app(os.fspath(checkpoint), device, dtype)
