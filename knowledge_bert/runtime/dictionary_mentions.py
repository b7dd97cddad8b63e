"""Links as callers see them, and as they give them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from .dictionary_languages import WordRules
from .dictionary_lexicon import Lexicon, Link
from .dictionary_negation import negated_spans
from .dictionary_words import hash_whole


class Mention(NamedTuple):
    """An entity in a text.

    Attributes:
        start: The offset of its first character, in the text as it was given.
        end: The offset after its last character.
        text: The words between them.
        entity_id: The entity's id in the graph.
        name: Its name there.
        candidates: The other entities that go by those words, each with its `entity_id` and `name`.
        negated: Whether the text denies it, as in "no sign of gout". None if the graph is not in English.
    """

    start: int
    end: int
    text: str
    entity_id: str
    name: str
    candidates: tuple[dict[str, str], ...] = ()
    negated: bool | None = False

    def __hash__(self) -> int:
        return hash(self[:5])  # dictionaries have none


def describe_links(lexicon: Lexicon, text: str, links: Sequence[Link]) -> list[Mention]:
    words = [text[start:end] for start, end, _ in links]
    sharers: list[list[int]] = [[] for _ in links]
    if links and len(lexicon.arrays.get("shared_keys", ())):
        sharers = lexicon.sharers(hash_whole(WordRules.of(lexicon).split(words), len(links))[0])
    negated = negated_spans(text, [link[:2] for link in links]) if lexicon.is_english else [None] * len(links)

    def entity(row: int) -> dict[str, Any]:
        return {"entity_id": lexicon.entity_id(row), "name": lexicon.name(row)}

    candidates = (
        tuple(entity(each) for each in rows if each != link[2]) for link, rows in zip(links, sharers, strict=True)
    )
    return [
        Mention(start, end, found, **entity(row), candidates=others, negated=is_negated)
        for (start, end, row), found, others, is_negated in zip(links, words, candidates, negated, strict=True)
    ]


def resolve_mentions(lexicon: Lexicon, text: str, mentions: Iterable[Any]) -> list[Link]:
    """Turn a caller's mentions (`Mention`s, dicts or `(start, end, entity_id)`) into links."""
    links = []
    for mention in _outermost(list(mentions)):
        fields = mention._asdict() if hasattr(mention, "_asdict") else mention
        try:
            start, end, entity_id = (
                (fields["start"], fields["end"], fields["entity_id"]) if isinstance(fields, Mapping) else fields
            )
            inside = 0 <= start < end <= len(text)
        except (KeyError, TypeError, ValueError):
            raise ValueError(
                f"{mention!r} is not a mention. Give (start, end, entity_id), or a dict with those keys; for a batch, "
                "give one list of mentions for each text."
            ) from None
        if not inside:
            raise ValueError(
                f"The mention {mention!r} does not lie within its text of {len(text)} characters. Offsets count "
                "characters from 0, and the end is exclusive."
            )
        if not (row := lexicon.row(str(entity_id))):
            raise ValueError(
                f"The mention {mention!r} names the entity {entity_id!r}, which the pack does not have. Remove the "
                "mention, or build the pack from the graph that the mentions were made with."
            )
        links.append((int(start), int(end), row))
    links.sort()
    for left, right in zip(links, links[1:], strict=False):
        if right[0] < left[1]:
            raise ValueError(f"The mentions at {left[:2]} and {right[:2]} overlap. A token takes one entity: keep one.")
    return links


def _outermost(mentions: list[Any]) -> list[Any]:
    """An entity linker's predictions may nest, and a token takes one entity: that of the longest mention."""
    if not all(isinstance(each, Mapping) and {"start", "end", "score", "candidates"} <= set(each) for each in mentions):
        return mentions
    kept: list[Any] = []
    for each in sorted(mentions, key=lambda each: (each["start"], -each["end"])):
        if each.get("entity_id") is not None and (not kept or kept[-1]["end"] <= each["start"]):
            kept.append(each)
    return kept
