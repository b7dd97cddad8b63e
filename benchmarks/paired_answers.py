"""One question-answering run's gain over another on the same test file, with a 95% interval over its articles."""

import argparse
from pathlib import Path

import numpy as np
from common import report
from scipy import stats

from knowledge_bert.data.questions import read_questions
from knowledge_bert.data.sources import Source
from knowledge_bert.data.splits import read_examples
from knowledge_bert.files.results import load_lines
from knowledge_bert.runtime.decoding import Example
from knowledge_bert.tasks.metrics import answer_scores


def scores(run: Path, examples: list[Example]) -> np.ndarray:
    """The exact match and F1 of each question."""
    pairs = zip(load_lines(run / "test_predictions.jsonl"), examples, strict=True)
    return 100 * np.array(
        [answer_scores(row["answer"], [each.text for each in example.label]) for row, example in pairs]
    )


def gain(differences: np.ndarray, articles: np.ndarray) -> dict[str, float]:
    def mean(sums: np.ndarray, counts: np.ndarray) -> float:
        return sums.sum() / counts.sum()

    by_article = np.bincount(articles, differences), np.bincount(articles)
    low, high = stats.bootstrap(by_article, mean, paired=True, rng=0).confidence_interval
    return {"gain": mean(*by_article), "low": low, "high": high}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("control", type=Path)
    parser.add_argument("test_file")
    options = parser.parse_args()
    examples = read_examples(read_questions, Source(options.test_file, {}))
    _, articles = np.unique([example.group for example in examples], return_inverse=True)
    exact_match, f1 = (scores(options.run, examples) - scores(options.control, examples)).T
    report({"articles": int(articles.max()) + 1, "f1": gain(f1, articles), "exact_match": gain(exact_match, articles)})
