"""How much of some texts the dictionary finds entities in."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any, Self

from ..files.wording import counted
from ..runtime.decoding import Example
from ..runtime.dictionary_lexicon import Link

if TYPE_CHECKING:  # `knowledge-bert link` should not wait for the models to be imported
    from ..tasks import Task

logger = logging.getLogger(__name__)


class Coverage:
    def __init__(self, lexicon: Any) -> None:
        self.lexicon, self.texts, self.linked = lexicon, 0, 0
        self.links: Counter[tuple[str, int]] = Counter()

    def add(self, parts: Iterable[tuple[str, list[Link]]]) -> None:
        """Count one input, which may have several texts."""
        found = [(text[start:end], row) for text, links in parts for start, end, row in links]
        self.texts += 1
        self.linked += bool(found)
        self.links.update(found)

    def add_examples(self, task: "Task", examples: Sequence[Example]) -> Self:
        """Count the texts that get knowledge."""
        for _, alike in groupby(map(task.shortened, examples), key=lambda example: len(example.texts)):
            part = list(alike)
            links = {index: task.links(part, index) for index in task.texts_with_knowledge(part[0])}
            for number, example in enumerate(part):
                self.add((example.texts[index], found[number]) for index, found in links.items())
        return self

    def concluded(self, task: "Task", name: str) -> dict[str, Any] | None:
        """The summary; None if the model uses no knowledge."""
        if self.lexicon is None or not task.tokenizer.layout_options.uses_knowledge:
            return None
        if not self.linked and not task.config.prior:  # a prior can do without
            said = "Nothing in the %s data is linked, so the fusion adds nothing. Check it with `knowledge-bert link`."
            logger.warning(said, name)
        return self.summary()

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
        f"{counted(summary['entities'], 'distinct entities')}"
    )
