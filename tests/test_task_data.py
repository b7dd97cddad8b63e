import json

import datasets
import pytest
from tiny import write_rows

from knowledge_bert.data.mentions import MENTION_READERS, read_mentions, with_mentions
from knowledge_bert.data.questions import locate_answer
from knowledge_bert.data.sources import Source
from knowledge_bert.data.splits import cut_fold, read_examples
from knowledge_bert.files.records import plain_records
from knowledge_bert.files.wording import counted
from knowledge_bert.runtime.decoding import Example
from knowledge_bert.runtime.reading_words import entities_of_tags
from knowledge_bert.tasks import TASKS, TextClassification
from knowledge_bert.tasks.base import Labels
from knowledge_bert.tasks.metrics import Classes, Sets, Squad

PUBTATOR = "7|t|A heart attack.\n7|a|Take aspirin\n7\t2\t14\theart attack\tDisease\tMESH:D3\n7\t21\t28\taspirin\tDrug\tD1\n7\tCID\tD1\tD3\n\n"


@pytest.fixture
def read(tmp_path):
    def examples(task, name, text, **settings):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_examples(TASKS[task].read, Source(str(tmp_path / name), settings))

    return examples


@pytest.mark.parametrize(
    "name, text",
    [
        ("a.csv", "\ufeffMy data\r\n\r\nText;LABEL\r\nNA;Yes\r\nb; yes \r\nc;Yes\r\nd;007\r\n"),
        ("a.tsv", "label\ttext_a\nYes\tNA\nYES\tb\nYes\tc\n007\td\n"),
        ("no-header.tsv", "NA\tYes\nb\tyes\nc\tYes\nd\t007\n"),
        (
            "a.jsonl",
            "".join(
                f'{{"sentence": "{t}", "label": "{v}"}}\n\n'
                for t, v in zip(["NA", *"bcd"], ["Yes", "yes ", "Yes", "007"], strict=True)
            ),
        ),
    ],
)
def test_labelled_texts_as_people_save_them(read, name, text):
    examples = read("text-classification", name, text)
    assert [each.text for each in examples] == ["NA", "b", "c", "d"]
    assert TextClassification.configure(examples, {}, Labels()).labels["id2label"] == {0: "007", 1: "Yes"}


def test_pairs_without_a_header_as_lcqmc_has_them(read):
    examples = read("text-classification", "train.txt", "甲\t乙\t1\n丙\t丁\t0\n戊\t己\t1\n")
    assert [(each.text, each.texts[1], each.label) for each in examples][:2] == [("甲", "乙", "1"), ("丙", "丁", "0")]


@pytest.mark.parametrize(
    "labels, kind",
    [
        ([1, 0, 1.0, "１", "1E+00"], "single_label_classification"),
        ([0.5, 2, 1], "regression"),
        ([["a"], [], ["a", "b"]], "multi_label_classification"),
    ],
)
def test_the_labels_tell_the_kind_of_problem(read, labels, kind):
    examples = read("text-classification", "a.json", json.dumps([{"text": "x", "label": label} for label in labels]))
    settings = TextClassification.configure(examples, {}, Labels()).labels
    assert settings["problem_type"] == kind and len(settings.get("id2label", "ab")) == 2


def test_a_head_that_knows_the_labels_keeps_their_order():
    examples = [Example("1", "", ("x",), label=label) for label in ("negative", "positive")]
    assert TextClassification.configure(examples, {}, Labels(["POSITIVE", "NEGATIVE"])).labels["id2label"] == {
        0: "POSITIVE",
        1: "NEGATIVE",
    }


def test_pubmedqa_as_published_and_as_on_the_hub(read):
    published = {
        "5": {
            "QUESTION": "Is it?",
            "CONTEXTS": ["One.", "Two."],
            "LABELS": ["AIM", "RESULT"],
            "LONG_ANSWER": "It is.",
            "final_decision": "yes",
        }
    }
    hub = {
        "pubid": 5,
        "question": "Is it?",
        "context": {"contexts": ["One.", "Two."], "labels": ["AIM", "RESULT"]},
        "long_answer": "It is.",
        "final_decision": "yes",
    }
    from_hub = read_examples(
        TASKS["text-classification"].read, Source("hub", {}, plain_records(datasets.Dataset.from_list([hub]), "hub"))
    )
    for (each,) in read("text-classification", "ori_pqal.json", json.dumps(published)), from_hub:
        assert (each.id, each.text, each.texts[1], each.label) == ("5", "Is it?", "One. Two.", "yes")


def test_questions_as_squad_nests_them_and_as_the_hub_lays_them_out(read):
    question = {"id": 3, "question": "What?", "is_impossible": False}
    nested = {
        "data": [
            {
                "paragraphs": [
                    {"context": "a flu b flu", "qas": [{**question, "answers": [{"text": "flu", "answer_start": 7}]}]}
                ]
            }
        ]
    }
    hub = {**question, "document_id": 1, "context": "a flu b flu", "answers": {"text": ["flu"], "answer_start": [7]}}
    for (each,) in (
        read("question-answering", "a.json", json.dumps(nested)),
        read_examples(
            TASKS["question-answering"].read, Source("hub", {}, plain_records(datasets.Dataset.from_list([hub]), "hub"))
        ),
        read("question-answering", "a.csv", "id,question,context,answer,answer_start\n3,What?,a flu b flu,flu,7\n"),
    ):
        assert (each.id, each.label) == ("3", [("flu", 8, True)])
    assert locate_answer("a flu", "cold", 2).start is None and locate_answer("a flu", "flu ", 2) == ("flu", 2, True)


@pytest.mark.parametrize(
    "name, text",
    [
        ("a.conll", "-DOCSTART- -X- O\n\nA DT O\nheart NN B-Disease\nattack NN I-Disease\n"),
        ("a.txt", "A\tO\nheart\tB-Disease\nattack\tE-Disease\n\n"),
        ("a.tsv", "text_a\tlabel\nA heart attack\tO B-Disease I-Disease\n"),
        ("a.jsonl", '{"tokens": ["A", "heart", "attack"], "ner_tags": ["O", "I-Disease", "I-Disease"]}'),
        ("spans.jsonl", '{"text": "A heart attack", "entities": [{"start": 2, "end": 14, "label": "Disease"}]}'),
        ("pubtator.txt", PUBTATOR),
    ],
)
def test_every_layout_of_entities(read, name, text):
    (example,) = read("token-classification", name, text)
    assert example.text.startswith("A heart attack") and example.label[0] == (2, 14, "Disease")


def test_hub_class_numbers_become_names():
    features = datasets.Features(
        tokens=datasets.List(datasets.Value("string")), ner_tags=datasets.List(datasets.ClassLabel(names=["O", "B-X"]))
    )
    dataset = datasets.Dataset.from_list([{"tokens": ["a", "b"], "ner_tags": [0, 1]}], features)
    assert read_examples(TASKS["token-classification"].read, Source("hub", {}, plain_records(dataset, "hub")))[
        0
    ].label == [(2, 3, "X")]


def test_tags_decode_as_the_conll_scorer_reads_them():
    tags = ["B-a", "B-a", "I-a", "I-b", "O", "I-b", "S-b", "I-b"]
    found = entities_of_tags(tags, [(i, i + 1) for i in range(8)])
    assert found == [(0, 1, "a"), (1, 3, "a"), (3, 4, "b"), (5, 6, "b"), (6, 7, "b"), (7, 8, "b")]


@pytest.mark.parametrize(
    "task, name, text, message",
    [
        (
            "text-classification",
            "a.csv",
            "code,label\n1,a\n",
            "no column 'text'. Its columns are: code, label.*--text_column",
        ),
        ("text-classification", "a.csv", "words,kind\nx,a\ny,a\nz,a\nw,a\n", "no column 'text'"),
        ("text-classification", "a.csv", "text,label\nx,a\n,b\n", "a.csv, line 3 has no text"),
        ("text-classification", "a.csv", "text,label\nx, y,a\n", "a.csv, line 2 has 3 cells"),
        ("text-classification", "a.csv", "text,label\n", "has no examples"),
        ("question-answering", "a.json", '{"data": [{"context": "x"}]}', "article 1 is not in SQuAD's format"),
        (
            "question-answering",
            "a.jsonl",
            '{"question": "q", "context": "c", "answers": [3]}',
            "line 1 has malformed answers",
        ),
        ("token-classification", "a.jsonl", '{"tokens": ["a", "b"], "tags": ["O"]}', "2 tokens and 1 tag"),
        ("token-classification", "a.jsonl", '{"tokens": ["a"], "tags": [3]}', "Write tags as names"),
        (
            "token-classification",
            "a.txt",
            PUBTATOR.replace("\t21\t", "\t20\t").replace("\t28\t", "\t27\t"),
            "line 4 says that 'aspirin'",
        ),
    ],
)
def test_bad_task_data_is_refused_with_its_place(read, task, name, text, message):
    with pytest.raises(ValueError, match=message):
        read(task, name, text)


def metamap(text, offset, spans):
    candidates = [
        {"CandidateCUI": cui, "ConceptPIs": [{"StartPos": str(offset + at), "Length": str(length)}]}
        for at, length, cui in spans
    ]
    phrase = {
        "Mappings": [
            {"MappingCandidates": candidates},
            {"MappingCandidates": [{**candidates[0], "CandidateCUI": "D8"}]},
        ]
    }
    return {"PMID": "7", "UttText": text, "UttStartPos": str(offset), "Phrases": [phrase]}


MENTION_FILES = {
    "pubtator": PUBTATOR,
    "predictions": json.dumps(
        {
            "text": "A heart attack. Take aspirin",
            "entities": [
                {"start": s, "end": e, "entity_id": i} for s, e, i in [(8, 14, "D2"), (2, 14, "D3"), (21, 28, "D1")]
            ],
        }
    ),
    "mmi": "7|MMI|9.5|x|D3|[dsyn]|[t]|TI|2/5,8/6|\n7|MMI|1.0|x|D8|[dsyn]|[t]|TI|2/5|\n7|AA|a|b|1|1|1|1|0:1\n"
    "7|MMI|2.0|x|D1|[phsu]|[t]|AB|[21/7],[90/7]|\n7|MMI|2.0|x|C404|[phsu]|[t]|AB|16/4|\n",
    "metamap": json.dumps(
        {
            "AllDocuments": [
                {
                    "Document": {
                        "Utterances": [
                            metamap("A heart attack. ", 0, [(2, 12, "D3")]),
                            metamap("Take aspirin", 16, [(5, 7, "D1")]),
                        ]
                    }
                }
            ]
        }
    ),
}


@pytest.mark.parametrize("kind", MENTION_READERS)
def test_mentions_from_every_other_tool(pack, tmp_path, caplog, kind):
    (tmp_path / "mentions").write_text(MENTION_FILES[kind])
    examples = [Example("7", "", ("A heart attack. Take aspirin",)), Example("8", "", ("fever",))]
    examples = with_mentions(examples, [str(tmp_path / "mentions")], pack().lexicon)
    assert [each.mentions_in(0) for each in examples] == [[(2, 14, "D3"), (21, 28, "D1")], []]
    assert "1 example that the files do not cover" in caplog.text
    with pytest.raises(ValueError, match="cover none"):
        with_mentions(examples[1:], [str(tmp_path / "mentions")], pack().lexicon)


def test_metrics_give_the_values_worked_out_by_hand():
    squad = Squad().compute(
        predictions=["The flu!", "a bad cold", "", "x"], references=[["flu", "y"], ["cold"], [], []]
    )
    assert squad == {"exact_match": 50.0, "f1": pytest.approx(100 * (1 + 2 / 3 + 1) / 4)}
    assert Classes().compute(predictions=list("aaab"), references=list("aabb")) == {
        "accuracy": 0.75,
        "f1": pytest.approx((0.8 + 2 / 3) / 2),
    }
    sets = Sets().compute(predictions=[["a", "b"], []], references=[["a"], ["c", "d"]])
    assert (sets["precision"], sets["recall"], sets["f1"]) == (0.5, 1 / 3, 0.4)


@pytest.mark.parametrize("by_article", [True, False])
def test_folds_hold_out_each_example_once(by_article):
    examples = [Example(str(i), str(i), ("x",), label="ab"[i % 4 == 0], group=f"article {i // 6}") for i in range(60)]
    folds = [cut_fold(examples, 5, fold, by_article) for fold in range(5)]
    assert sorted(int(each.id) for _, held in folds for each in held) == list(range(60))
    for train, held in folds:
        assert len(held) == 12 and {each.group for each in train}.isdisjoint(each.group for each in held) == by_article
        assert by_article or sum(each.label == "b" for each in held) == 3


ARTICLE = "The β-amyloid of IFITM3 and IFITM3, at follow-up. The WHO says who has α cells: α cells."


@pytest.mark.parametrize("layout", ["nested", "rows"])
@pytest.mark.parametrize(
    "question, cleaned",
    [
        ("For  what is it ( really ) ?", "For what is it (really)?"),
        ("Was was it there,or at followup?", "Was it there, or at follow-up?"),
        ("What is ifitm3, and who has β-amyloid?", "What is IFITM3, and who has beta-amyloid?"),
        ("Is it 10⁵ that he had had?", "Is it 10⁵ that he had had?"),
    ],
)
def test_clean_mends_questions_and_keeps_the_answer_in_place(cli, tmp_path, layout, question, cleaned):
    start = ARTICLE.rindex("α") - 2
    if layout == "nested":
        qas = [{"id": 1, "question": question, "answers": [{"text": "α cells", "answer_start": start}]}]
        write_rows(
            tmp_path / "in.json", [{"version": "v", "data": [{"paragraphs": [{"context": ARTICLE, "qas": qas}]}]}]
        )
    else:
        write_rows(
            tmp_path / "in.json",
            [{"question": question, "context": ARTICLE, "answers": {"text": ["α cells"], "answer_start": [start]}}],
        )
    changes = cli("clean", tmp_path / "in.json", output=tmp_path / "out.json").rows
    (example,) = read_examples(TASKS["question-answering"].read, Source(str(tmp_path / "out.json"), {}))
    assert example.text == cleaned and example.label == [("alpha cells", example.texts[1].rindex("alpha"), False)]
    assert [each["after"] for each in changes if each["field"] == "question"][-1:] == [cleaned] * (cleaned != question)
    assert cli("clean", tmp_path / "out.json", output=tmp_path / "again.json").rows == []
    cli("clean", tmp_path / "in.json", output=tmp_path / "out.json", fails="--overwrite")


def test_clean_leaves_none_of_covid_qas_bad_offsets(cli, data, tmp_path):
    changes = cli("clean", data / "covid_qa/200423_covidQA.json", output=tmp_path / "out.json").rows
    answers = [
        answer
        for each in read_examples(TASKS["question-answering"].read, Source(str(tmp_path / "out.json"), {}))
        for answer in each.label
    ]
    assert sum(each["rule"] == "offset" for each in changes) == 234
    assert len(answers) == 1380 and all(answer.start is not None and not answer.repaired for answer in answers)


@pytest.mark.parametrize(
    "task, path, count",
    [
        ("text-classification", "pubmedqa/ori_pqal.json", 1000),
        ("text-classification", "chinese/book_review/train.tsv", 20000),
        ("text-classification", "chinese/chnsenticorp/train.tsv", 9600),
        ("text-classification", "chinese/shopping/dev.tsv", 10000),
        ("token-classification", "bc5cdr/CDR_TrainingSet.PubTator.txt", 500),
        ("token-classification", "chinese/medical_ner/dev.tsv", None),
    ],
)
def test_published_task_data(data, task, path, count):
    rows = count or len((data / path).read_text(encoding="utf-8").splitlines()) - 1
    assert len(read_examples(TASKS[task].read, Source(str(data / path), {}))) == rows


def test_published_metamap_output(data):
    first = read_mentions(str(data / "formats/metamap/metamap2020.json"))[0]
    assert [first.text[start:end] for start, end, _ in sorted(first.spans)] == [
        "main",
        "cause",
        "HIV-1 infection",
        "children",
    ]
    spans = {each.id: each.spans for each in read_mentions(str(data / "formats/metamap/MMI_sample.txt"))}
    assert spans["23074497"] == [(4061, 4086, "C0376387"), (4166, 4191, "C0376387")]


@pytest.mark.parametrize(
    "things, one",
    [
        ("questions skipped, as it says", "question skipped, as it says"),
        ("distinct entities", "distinct entity"),
        ("aliases", "alias"),
        ("classes", "class"),
        ("obsolete terms", "obsolete term"),
        ("missing file (MRDEF.RRF)", "missing file (MRDEF.RRF)"),
    ],
)
def test_one_of_a_kind_is_singular(things, one):
    assert (counted(1, things), counted(1200, things)) == (f"1 {one}", f"1,200 {things}")
