"""From a question and a whole article to the answer: cut windows, choose which to read, and take the best span."""

from collections.abc import Iterator, Sequence
from typing import Any

from .decoding import Decoder, Example, Forward, Prediction, naming
from .pipeline_base import DecodingPipeline
from .reading_articles import Candidate, Window, best_answer, best_span, context_offsets
from .reading_windows import WindowRanker
from .tokenization_encoding import KnowledgeEncoding
from .tokenization_layout import Layout, Segment


class AnswerDecoder(Decoder):
    """It keeps the last article, so that consecutive questions on it are served by one tokenization."""

    default_settings = {
        "max_seq_length": 384,
        "doc_stride": 128,
        "max_windows": 4,
        "max_answer_length": 80,
        "allow_no_answer": False,
        "bm25_k1": 1.2,
        "bm25_b": 0.75,
    }
    examples_at_once = 16

    def __init__(self, tokenizer: Any, config: Any, **overrides: Any) -> None:
        super().__init__(tokenizer, config, **overrides)
        self._layout = Layout(tokenizer)
        self._last: tuple[Any, Segment, WindowRanker] | None = None

    def forget(self) -> None:
        super().forget()
        self._last = None

    def _segment(self, example: Example, index: int) -> Segment:
        # The control must owe nothing to the graph, not even its choice of windows.
        links = self.links([example], index) if self.tokenizer.layout_options.uses_knowledge else [[]]
        return self._layout.segments([example.texts[index]], links, index)[0]

    def windows(self, example: Example) -> list[Window]:
        """All of the article's windows, the most promising first."""
        (question, context), settings = example.texts, self.settings
        if self._last is None or self._last[0] != (context, example.mentions_in(1)):
            article = self._segment(example, 1)
            ranker = WindowRanker(context, article.links, settings["bm25_k1"], settings["bm25_b"])
            self._last = (context, example.mentions_in(1)), article, ranker
        (_, article, ranker), asked = self._last, self._segment(example, 0)
        if not article.tokens:
            raise ValueError(f"{example.place}: The context of {question!r} is empty. Give the text to answer from.")
        with naming(f"{example.place}: The question {question[:80]!r} (see max_seq_length and doc_stride)"):
            room = self._layout.rooms([asked, article], "only_second", self.max_length, settings["doc_stride"])[1]
        spans = article.windows(room, settings["doc_stride"])
        ranges = [(article.tokens[first].offsets[0], article.tokens[stop - 1].offsets[1]) for first, stop in spans]
        return [Window(asked, article, spans[i], room, ranges[i]) for i in ranker.rank(question, asked.links, ranges)]

    def assemble(self, window: Window) -> KnowledgeEncoding:
        question = window.question, window.question.whole, None
        return self._layout.assemble(question, (window.article, window.tokens, window.room))

    def predict(self, forward: Forward, examples: Sequence[Example], batch_size: int = 32) -> Iterator[Prediction]:
        # Questions on one article go together, so that it is tokenized and linked once.
        first_seen: dict[str, int] = {}
        order = sorted(range(len(examples)), key=lambda i: first_seen.setdefault(examples[i].texts[1], i))
        waiting, due = {}, 0
        for index, prediction in zip(
            order, super().predict(forward, [examples[i] for i in order], batch_size), strict=True
        ):
            waiting[index] = prediction
            while due in waiting:
                yield waiting.pop(due)
                due += 1

    def predict_part(self, forward: Forward, examples: Sequence[Example], batch_size: int) -> list[Prediction]:
        windows = [
            (index, self.assemble(window))
            for index, example in enumerate(examples)
            for window in self.windows(example)[: self.settings["max_windows"] or None]
        ]
        logits = self.logits(forward, [self.tokenizer.model_inputs(encoding) for _, encoding in windows], batch_size)
        candidates: list[list[Candidate]] = [[] for _ in examples]
        for (index, encoding), scores in zip(windows, logits, strict=True):
            candidates[index].append(
                best_span(scores[:, 0], scores[:, 1], context_offsets(encoding), self.settings["max_answer_length"])
            )
        return [
            best_answer(example.texts[1], found, self.settings["allow_no_answer"])
            for example, found in zip(examples, candidates, strict=True)
        ]


class AnsweringPipeline(DecodingPipeline):
    """`pipe(question=..., context=...)` gives `answer`, `score`, `start` and `end`. Either may be a list."""

    decoder_class, task_names = AnswerDecoder, ("question-answering",)
    text_keys, setting_keys = ("question", "context"), tuple(AnswerDecoder.default_settings)

    def __call__(self, inputs: Any = None, **kwargs: Any) -> Any:
        if inputs is None and isinstance(kwargs.get("question"), list):
            questions, context = kwargs.pop("question"), kwargs.pop("context", None)
            contexts = context if isinstance(context, list) else [context] * len(questions)
            inputs = [{"question": asked, "context": text} for asked, text in zip(questions, contexts, strict=True)]
        return super().__call__(inputs, **kwargs)
