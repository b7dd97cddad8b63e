"""Extractive question answering on whole articles."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..data.questions import read_questions
from ..data.sources import Source
from ..runtime.decoding import Example, Features, Prediction
from ..runtime.dictionary_lexicon import Link
from ..runtime.modeling_answering import KnowledgeBertForQuestionAnswering
from ..runtime.pipeline_answering import AnswerDecoder
from ..runtime.reading_articles import Window, context_offsets
from .base import Head, Labels, Notes, Task

_EXPLAINED_CHARACTERS = 200


class QuestionAnswering(AnswerDecoder, Task):
    name = "question-answering"
    model_class = KnowledgeBertForQuestionAnswering
    pipeline_call = 'question="What is this about?", context=text'
    answer_key = "answer"
    usual_settings = {"allow_no_answer": False}

    @classmethod
    def read(cls, source: Source) -> Iterable[Example]:
        return read_questions(source)

    @classmethod
    def configure(cls, examples: Sequence[Example], settings: Mapping[str, Any], known: Labels) -> Head:
        return Head({}, {"allow_no_answer": any(example.label == [] for example in examples), **settings})

    @property
    def columns(self) -> tuple[str, ...]:
        return "question", "context"

    def features(self, examples: Sequence[Example]) -> tuple[list[Features], Notes]:
        """Every window that holds the answer, and the best-ranked ones that do not: the hardest to tell from it."""
        features, cap = [], self.settings.get("max_negative_windows", 2)
        notes: Notes = Counter()
        for example in sorted(examples, key=lambda each: each.texts[1]):
            located = [answer for answer in example.label if answer.start is not None]
            notes["answers whose answer_start was repaired"] += sum(answer.repaired for answer in located)
            if example.label and not located:
                notes["questions skipped, as the context does not hold the answer"] += 1
                continue
            windows, start, end = self.windows(example), 0, 0
            if located:
                text = located[0].text
                start, end = located[0].start + len(text) - len(text.lstrip()), located[0].start + len(text.rstrip())
            holding = [
                each for each in windows if located and each.characters[0] <= start and end <= each.characters[1]
            ]
            if located and not holding:
                notes["questions skipped, as no window holds the whole answer (raise --doc_stride)"] += 1
                continue
            others = [each for each in windows if not any(each is held for held in holding)]
            negatives = others if cap < 0 else others[: max(cap, not holding)]
            notes["windows without the answer left out of training"] += len(others) - len(negatives)
            features += [self._labelled(each, start, end) for each in holding]
            features += [self._labelled(each, 0, 0) for each in negatives]
        return features, notes

    def _labelled(self, window: Window, start: int, end: int) -> Features:
        encoding = self.assemble(window)
        offsets = context_offsets(encoding)
        inside = np.flatnonzero((offsets[:, 1] > start) & (offsets[:, 0] < end)).tolist() or [0]
        return {**self.tokenizer.model_inputs(encoding), "start_positions": inside[0], "end_positions": inside[-1]}

    def metrics(self, predictions: Sequence[Prediction], examples: Sequence[Example]) -> dict[str, float]:
        from .metrics import Squad

        references = [[answer.text for answer in example.label] for example in examples]
        return Squad().compute(predictions=[prediction["answer"] for prediction in predictions], references=references)

    def item_score(self, prediction: Prediction, example: Example) -> tuple[float, float]:
        from .metrics import answer_scores

        return 100 * answer_scores(prediction["answer"], [answer.text for answer in example.label])[1], 1

    def baseline(self, training: Sequence[Example]) -> Prediction:
        return {"answer": ""}

    def describe(self, example: Example, prediction: Prediction | None = None) -> str:
        answer = prediction["answer"] if prediction else next((answer.text for answer in example.label), "")
        return answer or "(no answer)"

    def explains(self, link: Link, index: int, prediction: Prediction) -> bool:
        # An article has hundreds of entities, and each costs a reading.
        near = (
            prediction["start"] - _EXPLAINED_CHARACTERS < link[1]
            and link[0] < prediction["end"] + _EXPLAINED_CHARACTERS
        )
        return index == 0 or near

    def change(self, prediction: Prediction, without: Prediction) -> dict[str, Any]:
        return {"answer": without["answer"], "change": without["score"] - prediction["score"]}
