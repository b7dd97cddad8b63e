"""From a text to its mentions, each with its entity."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from .decisions import NONE, Decider
from .decoding import Decoder, Example, Forward, Prediction, naming
from .dictionary_lexicon import Link
from .dictionary_negation import negated_spans
from .linker import EntityLinker
from .linker_mentions import Found
from .pipeline_base import DecodingPipeline


class LinkDecoder(Decoder):
    default_settings = {"max_seq_length": 256, "top_k": 5}
    examples_at_once = 64
    _linker: EntityLinker | None = None

    def links(self, examples: Sequence[Example], index: int = 0) -> list[list[Link]]:
        """Always the dictionary's: here, an example's own mentions are the spans to name."""
        return self.find_links([example.text for example in examples])

    def spans_to_name(self, example: Example) -> list[tuple[int, int]] | None:
        with naming(example.place):
            return None if (given := example.mentions_in(0)) is None else given_spans(example.text, given)

    def linker_of(self, forward: Forward) -> EntityLinker:
        model, linker = forward.model.eval(), self._linker
        if linker is None or linker.index is not model.prior or linker.settings is not model.prior.settings:
            linker = self._linker = EntityLinker(model, self.tokenizer, self.find_links)
        return linker

    def mentions(self, forward: Forward, examples: Sequence[Example]) -> list[list[Found]]:
        """For each example, its own spans or, if it gives none, those that are found."""
        linker, rows = self.linker_of(forward), [(each.text, self.spans_to_name(each)) for each in examples]
        given = [(text, spans) for text, spans in rows if spans is not None]
        named = iter(linker.name([text for text, _ in given], [spans for _, spans in given]))
        found = iter(linker.find([text for text, spans in rows if spans is None], self.settings))
        return [next(found if spans is None else named) for _, spans in rows]

    def decider(self, are_given: bool) -> Decider:
        """A span that is found may be no mention at all, so the two kinds are calibrated apart."""
        calibration = self.settings.get("calibration_of_given" if are_given else "calibration")
        return Decider({**self.settings, "calibration": calibration})

    def entity(self, row: int) -> dict[str, Any]:
        return {"entity_id": self.tokenizer.lexicon.entity_id(row), "name": self.tokenizer.lexicon.name(row)}

    def predict_part(self, forward: Forward, examples: Sequence[Example], batch_size: int) -> list[Prediction]:
        index, predictions = self.linker_of(forward).index, []
        rows, deciders = index.entity_rows.cpu().numpy(), [self.decider(False), self.decider(True)]
        for example, found in zip(examples, self.mentions(forward, examples), strict=True):
            text, spans, entities = example.text, [each.span[:2] for each in found], []
            is_given = example.mentions_in(0) is not None
            negations = negated_spans(text, spans) if index.settings.is_english else [None] * len(spans)
            for (start, end), each, negated in zip(spans, found, negations, strict=True):
                shown = zip(rows[each.candidates["entity"]].tolist(), each.scores.tolist(), strict=True)
                listed = [
                    {**self.entity(row), "score": score} for row, score in islice(shown, self.settings["top_k"] or None)
                ]
                confidence = deciders[is_given].confidence(each.odds_of_best)
                answer = {
                    **listed[0],
                    "confidence": confidence,
                    "decision": deciders[is_given].decision(confidence, True),
                }
                if is_given and each.log_odds < 0 and index.settings.gives_none:
                    answer |= {"entity_id": None, "name": None, "decision": NONE}
                entities.append(
                    {
                        "start": start,
                        "end": end,
                        "text": text[start:end],
                        **answer,
                        "negated": negated,
                        "candidates": listed,
                    }
                )
            predictions.append({"entities": entities})
        return predictions


class LinkingPipeline(DecodingPipeline):
    """`pipe(text)` gives `entities`. With `mentions=[{"start": 0, "end": 5}]`, it names just those spans."""

    decoder_class, task_names = LinkDecoder, ("entity-linking", "token-classification")
    setting_keys = "nested_mentions", "top_k", "target_accuracy"


def given_spans(text: str, mentions: Iterable[Any]) -> list[tuple[int, int]]:
    """The offsets of a caller's mentions: dictionaries with `start` and `end`, or tuples that begin with them."""
    spans = []
    for each in mentions:
        try:
            start, end = (each["start"], each["end"]) if isinstance(each, Mapping) else each[:2]
            is_inside = 0 <= start < end <= len(text) and (start, end) == (int(start), int(end))
        except (KeyError, TypeError, ValueError):
            raise ValueError(f"{each!r} is not a mention. Give each a `start` and an `end`, as numbers.") from None
        if not is_inside:
            raise ValueError(
                f"The mention {each!r} does not lie within its text of {len(text)} characters. Offsets count "
                "characters from 0, and the end is exclusive."
            )
        spans.append((int(start), int(end)))
    return spans
