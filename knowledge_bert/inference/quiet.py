"""Keep transformers' own progress bars out of a run's output."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from transformers.utils.logging import set_tqdm_hook


@contextmanager
def without_weight_bars() -> Iterator[None]:
    """Reading and writing an encoder takes a moment, and needs no bar. Downloads keep theirs."""

    def hidden(make_bar: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return make_bar(*args, **{**kwargs, "disable": True})

    earlier = set_tqdm_hook(hidden)
    try:
        yield
    finally:
        set_tqdm_hook(earlier)
