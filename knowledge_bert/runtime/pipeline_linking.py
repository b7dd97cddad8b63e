"""From a text to its mentions, each with its entity."""

from collections.abc import Sequence

from .decoding import Decoder, Example, Forward, Prediction, naming
from .dictionary_lexicon import Link
from .linker import EntityLinker, given_spans
from .pipeline_base import DecodingPipeline


class LinkDecoder(Decoder):
    default_settings = {"max_seq_length": 256, "top_k": 5}
    examples_at_once = 1
    _linker: EntityLinker | None = None

    def links(self, examples: Sequence[Example], index: int = 0) -> list[list[Link]]:
        """Always the dictionary's: here, an example's own mentions are the spans to name."""
        return self.find_links([example.text for example in examples])

    def spans_to_name(self, example: Example) -> list[tuple[int, int]] | None:
        with naming(example.place):
            return None if (given := example.mentions_in(0)) is None else given_spans(example.text, given)

    def linker_of(self, forward: Forward) -> EntityLinker:
        model = forward.model.eval()
        if self._linker is None or self._linker.index is not model.prior:
            self._linker = EntityLinker(model, self.tokenizer, self.find_links)
        return self._linker

    def predict_part(self, forward: Forward, examples: Sequence[Example], batch_size: int) -> list[Prediction]:
        return [
            self.linker_of(forward).predict(each.text, self.spans_to_name(each), self.settings) for each in examples
        ]


class LinkingPipeline(DecodingPipeline):
    """`pipe(text)` gives `entities`. With `mentions=[{"start": 0, "end": 5}]`, it names just those spans."""

    decoder_class, task_names = LinkDecoder, ("entity-linking", "token-classification")
    setting_keys = "nested_mentions", "top_k"
