"""Every command of docs/papers.md runs as it is written, on a few rows and on tiny backbones of the same names."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
import transformers
from conftest import ROOT
from pages import blocks, commands
from tiny import ENTITIES, PAIR, TEXT, TRIPLES, save_backbone, write_rows

SCRIPTS = [text for language, _, text in blocks(ROOT / "docs/papers.md") if language == "bash"]
NLI = {"id2label": dict(enumerate(["contradiction", "entailment", "neutral"])), "num_hidden_layers": 4}
BACKBONES = {
    "deepset/roberta-base-squad2": ("roberta", transformers.AutoModelForQuestionAnswering, {"num_hidden_layers": 6}),
    "distilbert/distilbert-base-cased-distilled-squad": ("distilbert", transformers.AutoModel, {"n_layers": 3}),
    "cross-encoder/nli-deberta-v3-xsmall": ("deberta-v2", transformers.AutoModelForSequenceClassification, NLI),
    "google-bert/bert-base-uncased": ("bert", transformers.AutoModel, {}),
    "google-bert/bert-base-chinese": ("bert", transformers.AutoModel, {}),
}


def write_files():
    questions = [{"question": TEXT, "answers": [{"text": "fever", "answer_start": 11}]}]
    squad = {"data": [{"paragraphs": [{"context": f"{PAIR} {at}", "qas": questions}]} for at in range(5)]}
    abstracts = {
        str(at): {"QUESTION": TEXT, "CONTEXTS": [PAIR, str(at)], "final_decision": label}
        for at, label in enumerate(["yes", "no", "maybe"] * 4)
    }
    reviews = "label\ttext_a\n1\t我爱北京\n0\t北京是城市\n"
    # E-BERT is fitted on the names that are one token.
    words = "fever aspirin stroke pain a is of it in the b c d f h p r t".split()
    vectors = np.random.default_rng(0).normal(size=(len(words), 4))
    contents = {
        "COVID-QA.json covid_qa/train.json covid_qa/test.json": json.dumps(squad),
        "ori_pqal.json pubmedqa/ori_pqal.json": json.dumps(abstracts),
        "test_ground_truth.json pubmedqa/test_ground_truth.json": '{"0": "yes", "1": "no"}',
        "HowNet.spo chinese/HowNet.spo": "北京\t是\t中国首都\n城市\t是\t广场\n",
        "train.tsv dev.tsv test.tsv chinese/book_review/train.tsv chinese/book_review/dev.tsv": reviews,
        "mesh/entities.tsv": "id\tname\tdefinition\n"
        + "".join(f"{each['id']}\t{each['name']}\t{each.get('definition', '')}\n" for each in ENTITIES),
        "mesh/triples.tsv": "head\trelation\ttail\n" + "".join("\t".join(each) + "\n" for each in TRIPLES),
        "META/MRCONSO.RRF": "".join(
            f"C{at}|ENG|P|L|PF|S|Y|A{at}||||MSH|MH|D|{word}|0|N||\n" for at, word in enumerate(words)
        ),
        "META/MRDEF.RRF": "".join(f"C{at}|A{at}|AT1||MSH|It is {word}.|N||\n" for at, word in enumerate(words)),
        "embeddings.csv": "".join(f"C{at},{','.join(map(str, row))}\n" for at, row in enumerate(vectors)),
    }
    for names, content in contents.items():
        for path in map(Path, names.split()):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content)


@pytest.mark.slow
@pytest.mark.parametrize("script", SCRIPTS, ids=range(len(SCRIPTS)))
def test_the_commands_run(cli, tmp_path, monkeypatch, script):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KNOWLEDGE_BERT_DATA", ".")
    monkeypatch.setenv("PYSTOW_HOME", str(tmp_path))
    write_files()
    for name, (family, auto_class, settings) in BACKBONES.items():
        save_backbone(name, family, auto_class, **settings)
    for command in commands(script):
        # One replicate of each condition shows as much as all would.
        fewer = ["--seeds", 0, "--num_train_epochs", 1] if command[0] == "ablate" else []
        fewer += ["--fold", 0] if command[1] in ("covid-qa", "pubmedqa") else []
        printed = cli(*command, *fewer).out
        if command[0] == "clean":
            assert json.loads(Path(command[command.index("--output") + 1]).read_text())["data"]
        else:
            assert {"ablate": "Verdict", "train": '_samples"'}[command[0]] in printed
    assert list(tmp_path.glob("runs/**/*_results.json"))


def test_a_gain_is_a_mean_over_questions_with_an_interval_over_articles(tmp_path, monkeypatch, capsys):
    question = {"question": TEXT, "answers": [{"text": "fever", "answer_start": 11}]}
    sizes = [30, *[2] * 5]
    squad = [{"paragraphs": [{"context": f"{PAIR} {at}", "qas": [question] * size}]} for at, size in enumerate(sizes)]
    (tmp_path / "test.json").write_text(json.dumps({"data": squad}))
    # The run is the better on the first article alone.
    for name, answers in {"run": ["fever"] * 40, "control": ["high fever"] * 30 + ["fever"] * 10}.items():
        (tmp_path / name).mkdir()
        write_rows(tmp_path / name / "test_predictions.jsonl", [{"answer": each} for each in answers])
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    monkeypatch.setattr("sys.argv", ["paired_answers.py", "run", "control", "test.json"])
    runpy.run_module("paired_answers", run_name="__main__")
    found = json.loads(capsys.readouterr().out)
    assert (found["articles"], found["exact_match"]["gain"], found["f1"]["gain"]) == (6, 75, 25)
    # A third of all draws lack that article. An interval over questions would start above 50.
    assert found["exact_match"]["low"] == 0 and 75 < found["exact_match"]["high"] < 100
