"""How often the best-ranked windows of a COVID-QA article hold the answer: by words alone, and with MeSH."""

from common import data, mesh, report

from knowledge_bert import KnowledgeBertConfig, KnowledgeBertTokenizer, KnowledgePack
from knowledge_bert.data.questions import read_questions
from knowledge_bert.data.sources import Source
from knowledge_bert.data.splits import read_examples
from knowledge_bert.runtime.pipeline_answering import AnswerDecoder

BACKBONE = "distilbert/distilbert-base-cased-distilled-squad"

if __name__ == "__main__":
    examples = read_examples(read_questions, Source(data("covid_qa/200423_covidQA.json"), {}))
    pack, results = KnowledgePack.build(mesh(), BACKBONE, dim=8), {}
    for name, fusion in ("words", "none"), ("words_and_entities", "residual"):
        decoder = AnswerDecoder(KnowledgeBertTokenizer.from_backbone(BACKBONE, pack, fusion), KnowledgeBertConfig())
        ranks = []
        for example in examples:
            text, start, _ = example.label[0]
            start, end = start + len(text) - len(text.lstrip()), start + len(text.rstrip())
            ranges = [window.characters for window in decoder.windows(example)]
            ranks.append(
                next((rank for rank, (first, last) in enumerate(ranges) if first <= start and end <= last), 10**6)
            )
        results[name] = {f"best_{k}": sum(rank < k for rank in ranks) / len(ranks) for k in (1, 2, 3, 4, 5)}
    report({"questions": len(examples), **results})
