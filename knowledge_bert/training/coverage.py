"""How much of some texts the linker finds entities in."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from ..lexicon import Lexicon
from ..linking import Link
from .examples import Example

logger = logging.getLogger(__name__)


class Coverage:
    def __init__(self, lexicon: Lexicon) -> None:
        self.lexicon, self.texts, self.linked = lexicon, 0, 0
        self.links: Counter[tuple[str, int]] = Counter()

    def add(self, parts: Iterable[tuple[str, list[Link]]]) -> None:
        """Count one input, which may have several texts."""
        found = [(text[start:end], row) for text, links in parts for start, end, row in links]
        self.texts += 1
        self.linked += bool(found)
        self.links.update(found)

    def summary(self, most_frequent: int = 10) -> dict[str, Any]:
        return {
            "linked_share": self.linked / max(self.texts, 1),
            "links_per_text": self.links.total() / max(self.texts, 1),
            "entities": len({row for _, row in self.links}),
            "most_frequent": [
                {"text": text, "entity_id": self.lexicon.entity_id(row), "name": self.lexicon.name(row), "count": count}
                for (text, row), count in self.links.most_common(most_frequent)
            ],
        }


def describe_coverage(summary: dict[str, Any]) -> str:
    return (
        f"{summary['linked_share']:.1%} of the texts have a link, {summary['links_per_text']:.1f} links a text, "
        f"{summary['entities']:,} distinct entities"
    )


def link_coverage(task: Any, examples: Sequence[Example], name: str) -> dict[str, Any] | None:
    """Counts the texts that get knowledge. None if the model uses none."""
    options = task.tokenizer.layout_options
    sequences = [sequence for sequence in range(len(examples[0].texts)) if options.applies_to(sequence)]
    if options.fusion == "none":
        return None
    coverage = Coverage(task.tokenizer.lexicon)
    for start in range(0, len(examples), 1024):
        part = examples[start : start + 1024]
        links = {sequence: task.links(part, sequence) for sequence in sequences}
        for index, example in enumerate(part):
            coverage.add((example.texts[sequence], links[sequence][index]) for sequence in sequences)
    summary = coverage.summary()
    logger.info("Link coverage (%s): %s.", name, describe_coverage(summary))
    if not coverage.linked:
        logger.warning(
            "Nothing in the %s data is linked, so the graph cannot help. Check it with `knowledge-bert link`.", name
        )
    return summary
