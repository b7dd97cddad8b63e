"""Numbers of things, in words."""

import re

_PLURAL = re.compile(r"\b([a-z]+?)(ies|(?<=ss)es|(?<=alias)es|s)\b")


def counted(count: float, things: str) -> str:
    """As in "1 row" and "1,200 rows". The first plural in `things` is their noun, and no verb may depend on it."""
    if count == 1:
        things = _PLURAL.sub(lambda found: found[1] + "y" * (found[2] == "ies"), things, count=1)
    return f"{count:,.0f} {things}"
