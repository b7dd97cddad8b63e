"""Task files as annotation tools and pandas write them, and what is said about them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import transformers
from tiny import write_rows

import knowledge_bert as kb
from knowledge_bert.data.annotations import FORMATS
from knowledge_bert.data.mentions import with_mentions
from knowledge_bert.data.sources import Source
from knowledge_bert.data.splits import read_examples
from knowledge_bert.files.results import load_lines
from knowledge_bert.predictor import load
from knowledge_bert.runtime.decoding import Example
from knowledge_bert.tasks import TASKS

CLASSES, TAGS, ANSWERS = "text-classification", "token-classification", "question-answering"
TEXT = "  We\r\ngave aspirin"
SPAN = {"start": 11, "end": 18}
DOCUMENTS = {
    "brat": {"a.txt": TEXT, "a.ann": "T1\tDrug 11 18\taspirin\nN1\tReference T1 D1\taspirin\nA1\tNegated T1\n"},
    "pubtator": {"a.txt": "1|t|We do\n1|a|give aspirin\n1\t11\t18\taspirin\tDrug\tD1\n"},
    "bioc": {
        "a.xml": "<collection><document><id>1</id><passage><offset>0</offset><text>We</text></passage><passage><offset>"
        "6</offset><text>gave aspirin</text><annotation><infon key='type'>Drug</infon><infon key='identifier'>D1"
        "</infon><location offset='9' length='7'/><text>aspirin</text></annotation></passage></document></collection>"
    },
}


@pytest.fixture
def read(tmp_path):
    def examples(task, name, text=None, needs_labels=True, **settings):
        if text is not None:
            (tmp_path / name).write_bytes(text.encode())
        return read_examples(TASKS[task].read, Source(str(tmp_path / name), settings, needs_labels=needs_labels))

    return examples


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_of_documents_serves_tagging_and_linking(read, tmp_path, kind):
    for name, text in DOCUMENTS[kind].items():
        (tmp_path / name).write_bytes(text.encode())
    (tagged,), (linked,) = read(TAGS, name), read("entity-linking", name)
    assert (tagged.label, linked.label, tagged.text[11:]) == ([(11, 18, "Drug")], [(11, 18, ("D1",))], "aspirin")


def studio(*results, key="annotations"):
    return json.dumps(
        [{"id": 1, "data": {"text": TEXT}, key: [{"result": list(results)}]}, {"data": {"text": "Not yet"}}]
    )


@pytest.mark.parametrize(
    "name, text",
    [
        ("studio.json", studio({"type": "labels", "value": {**SPAN, "labels": ["Drug"]}}, {"type": "relation"})),
        (
            "old.json",
            studio({"value": {"start": 12, "end": 19, "text": "aspirin", "labels": ["Drug"]}}, key="completions"),
        ),
        ("doccano.jsonl", json.dumps({"text": TEXT, "label": [[11, 18, "Drug"]]})),
        (
            "relations.jsonl",
            json.dumps({"text": TEXT, "entities": [{"start_offset": 11, "end_offset": 18, "label": "Drug"}]}),
        ),
        ("pandas.csv", pd.DataFrame({"text": [TEXT], "entities": [[{**SPAN, "label": "Drug"}]]}).to_csv()),
    ],
)
def test_spans_keep_their_place_in_an_untrimmed_text(read, name, text):
    (example,) = read(TAGS, name, text)
    assert (example.text, example.label) == (TEXT, [(11, 18, "Drug")])


@pytest.mark.parametrize(
    "name, text, label",
    [
        ("a.conll", "# sent_id = 1\n# text = # 1 high fever\n#\tO\n1\tO\nhigh\tB\nfever\tI\n", "ENTITY"),
        ("a.tsv", "token\ttag\n#\tO\n1\tO\nhigh\tB-X\nfever\tI-X\n\n", "X"),
        ("counted.conll", "1\t#\tO\tO\n2\t1\tO\tO\n3\thigh\tB-X\tO\n4\tfever\tI-X\tB-Y\n", "X"),
        ("spaced.conll", "# global.columns = FORM NER MISC\n#\tO\tO\n1\tO\t_\nhigh fever\tB-X\t_\n", "X"),
        ("2003.txt", "# SYM O O\n1 CD B-NP O\nhigh JJ B-NP B-X\nfever NN I-NP I-X\n", "X"),
        ("a.iob", "id word ner\n1 # O\n2 1 O\n3 high B-X\n4 fever I-X\n", "X"),
        (
            "a.csv",
            pd.DataFrame({"tokens": [np.array("# 1 high fever".split())], "tags": [["O", "O", "B-X", "I-X"]]}).to_csv(),
            "X",
        ),
    ],
)
def test_tokens_with_comments_a_header_or_bare_tags(read, name, text, label):
    (example,) = read(TAGS, name, text)
    assert (example.text, example.label) == ("# 1 high fever", [(4, 14, label)])


@pytest.mark.parametrize(
    "suffix, method", [("csv", "to_csv"), ("json", "to_json"), ("xlsx", "to_excel"), ("parquet", "to_parquet")]
)
@pytest.mark.parametrize(
    "labels, expected",
    [
        ([["a"], ["a", "b"]], [["a"], ["a", "b"]]),
        ([[1, 0, 0], [0, 1, 1]], [["0"], ["1", "2"]]),
        ([1, 2], ["1", "2"]),
    ],
)
def test_what_pandas_writes_by_default(read, tmp_path, caplog, suffix, method, labels, expected):
    frame = pd.DataFrame({"text": ["x, y", "z"], "choices": ["p", "q"], "label": labels}, index=[5, 3])
    getattr(frame, method)(tmp_path / f"a.{suffix}")
    assert [(each.text, each.label) for each in read(CLASSES, f"a.{suffix}")] == list(
        zip(["x, y", "z"], expected, strict=True)
    )
    assert "not used: choices." in caplog.text


@pytest.mark.parametrize(
    "name, text, texts",
    [
        ("a.txt", "Review, then stop.\n One\tor two; three\n", ["Review, then stop.", " One\tor two; three"]),
        ("a.txt", "text,label\nx,a\n", ["x"]),
        ("a.csv", 'text\nx; y, z\n""\n"a ""b"""\n', ["x; y, z", "", 'a "b"']),
        ("a.jsonl", '{"text": ""}\n{"text": NaN}\n', ["", ""]),
    ],
)
def test_texts_without_labels_stay_whole(read, name, text, texts):
    assert [each.text for each in read(CLASSES, name, text, needs_labels=False)] == texts


def test_label_studio_serves_either_task_and_other_data_objects_stay(read):
    results = [
        [{"value": {"choices": ["a"]}}],
        [{"value": {"taxonomy": [["x", "b"]]}}],
        [{"value": {**SPAN, "labels": ["D"]}}],
    ]
    text = json.dumps([{"data": {"text": TEXT}, "annotations": [{"result": each}]} for each in results])
    assert [each.label for each in read(CLASSES, "a.json", text)] == ["a", "b"]
    assert [each.label for each in read(TAGS, "a.json")] == [[], [], [(11, 18, "D")]]
    shortened = json.dumps([{"text": TEXT}, {"text": TEXT, "label": [{**SPAN, "labels": ["D"]}]}])
    assert [each.label for each in read(TAGS, "min.json", shortened)] == [[], [(11, 18, "D")]]
    assert read(CLASSES, "a.jsonl", '{"data": {"from": "web"}, "text": "x", "label": "a"}')[0].label == "a"


def test_an_answer_in_another_case_or_spacing_is_found(read):
    row = {"question": "What?", "context": "A High  fever", "answers": {"text": ["high fever"], "answer_start": [2]}}
    assert read(ANSWERS, "a.csv", pd.DataFrame([row]).to_csv())[0].label == [("High  fever", 2, True)]


@pytest.mark.parametrize(
    "task, name, text, message",
    [
        (CLASSES, "a.jsonl", '{"text": "x", "label": [0.2, 0.8]}', "list of fractions"),
        (CLASSES, "a.jsonl", '{"text": "x", "label": [[0, 1, "X"]]}', "--task token-classification"),
        (TAGS, "a.csv", "sentence,tag,label\nhigh,x,B-X\nfever,x,I-X\n", "one token a row"),
        (TAGS, "a.xml", "<html/>", "no <document>"),
    ],
)
def test_an_ambiguous_file_is_refused(read, task, name, text, message):
    with pytest.raises(ValueError, match=message):
        read(task, name, text)


@pytest.fixture
def train(cli, backbone, tmp_path):
    def run(name, text, task=CLASSES, **flags):
        (tmp_path / name).write_text(text)
        files = {"train_file": tmp_path / name, "validation_file": tmp_path / name, "output_dir": tmp_path / "out"}
        return cli(
            "train",
            "--overwrite_output_dir",
            task=task,
            model_name_or_path=backbone(),
            fusion="none",
            **files,
            **{"max_steps": 1, **flags},
        )

    return run


@pytest.mark.thorough
def test_numbers_as_labels_are_said_to_be_so(train, tmp_path):
    commas, codes = "text;label\na;0,5\nb;1,25\n", "text,label\na,250.00\nb,401.9\nc,250\n"
    train("a.csv", commas, fails="If that comma is a decimal point")
    assert train("a.csv", commas, problem_type="regression").rows[0]["eval_majority_mse"] == 0.375**2
    assert "predicted by regression. --problem_type" in train("a.csv", codes).err
    train("a.csv", codes, problem_type="single_label_classification")
    assert list(transformers.AutoConfig.from_pretrained(tmp_path / "out").label2id) == ["250", "250.00", "401.9"]


def test_clashing_labels_are_named_and_control_characters_reach_nothing(train, tmp_path):
    rows = [{"text": "x", "label": label} for label in ("a\x1b[2J", "b\x9b\u202e")]
    result = train("a.json", json.dumps(rows), prior="names", show_predictions=2)
    assert "same text and different labels" in result.err and "a.json, row 2" in result.err
    assert not set("\x1b\x9b\u202e") & set(result.out + result.err + (tmp_path / "out/README.md").read_text())


def test_spans_off_word_boundaries_are_counted_and_scored_as_they_are_learned(train):
    rows = [
        {"text": "we gave aspirin today", "entities": [{"start": start, "end": 15, "label": "d"}]} for start in (7, 9)
    ]
    result = train("a.json", json.dumps(rows), TAGS, max_steps=20)
    assert "1 span trimmed of spaces" in result.err and "1 span widened to whole words" in result.err
    assert result.rows[0]["eval_f1"] == 1


@pytest.mark.thorough
def test_predict_gives_rows_before_it_has_read_the_file(trained, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "We gave it."}\n' * 500 + "broken\n")
    predictions = load(trained()).stream(tmp_path / "a.jsonl", False, {})
    assert next(predictions)["id"] == "0"
    with pytest.raises(ValueError, match="line 501"):
        list(predictions)


def test_predict_says_when_it_cut_a_text_and_reads_no_more_of_it(cli, trained, tmp_path):
    rows = [{"text": "We gave it. " * count} for count in (1, 200, 1_000_000)]  # the last is past the linker's limit
    result = cli("predict", trained(), write_rows(tmp_path / "a.jsonl", rows), max_windows=2)
    assert [row.get("truncated") for row in result.rows] == [None, True, True] and "2 examples truncated" in result.err
    assert result.rows[1]["scores"] == pytest.approx(result.rows[2]["scores"])


def test_the_cards_entity_pipeline_reads_a_long_text_to_its_end(trained, drugs):
    row = load_lines(Path(drugs[TAGS]["validation_file"]))[0]
    text = " ".join(row["tokens"] * 200)
    pipe = transformers.pipeline(TAGS, model=str(trained(TAGS)), trust_remote_code=True)
    found = eval(f"pipe({TASKS[TAGS].pipeline_call})", {"pipe": pipe, "text": text})
    assert found[-1]["end"] == len(text) - len(" today")
    assert kb.predict(trained(TAGS), [text])[0]["entities"][-1]["end"] == found[-1]["end"]


def test_mmi_offsets_are_checked_against_the_text(pack, tmp_path, caplog):
    line = '7|MMI|9|x|D8|[t]|["Fever"-tx-1-"fever"-noun-0]|TX|{}|\n'
    (tmp_path / "a.mmi").write_text(line.format("2/5;5/5"))
    (example,) = with_mentions([Example("7", "", ("A fever today",))], [str(tmp_path / "a.mmi")], pack().lexicon)
    assert example.mentions == ([(2, 7, "D8")],) and "1 mention whose words are not at the offsets" in caplog.text
    with pytest.raises(ValueError, match="Run MetaMap on exactly"):
        with_mentions([Example("7", "", ("Title. A fever today",))], [str(tmp_path / "a.mmi")], pack().lexicon)


@pytest.mark.parametrize(
    "path, texts, spans",
    [
        ("brat", 2, 152),
        ("bioc/CDR_TrainingSet.first50.BioC.xml", 50, 751),
        ("label_studio/heritage_connector_2020.json", 261, 663),
        ("doccano/admin.jsonl", 32, 61),
    ],
)
def test_published_annotations(data, path, texts, spans):
    examples = read_examples(TASKS[TAGS].read, Source(str(data / "formats" / path), {}))
    assert (len(examples), sum(len(each.label) for each in examples)) == (texts, spans)


@pytest.mark.parametrize(
    "row",
    [
        {"text": "🙂🙂 we gave aspirin today", "label": [[13, 20, "Drug"]], "Comments": []},
        {"text": "🙂 aspirin", "entities": [{"start_offset": 3, "end_offset": 10, "label": "Drug"}]},
        {"text": "🙂🙂 we gave aspirin today", "entities": [[11, 18, "Drug"]]},
    ],
)
def test_offsets_may_count_an_emoji_as_one_or_as_two(read, row):
    (example,) = read(TAGS, "a.jsonl", json.dumps(row))
    assert [example.text[start:end] for start, end, _ in example.label] == ["aspirin"]


def test_doccanos_lists_hold_one_class_and_an_empty_one_is_no_label(read):
    rows = ({"id": at, "text": "it", "label": label, "Comments": []} for at, label in enumerate([["a"], []]))
    assert [each.label for each in read(CLASSES, "a.jsonl", "\n".join(map(json.dumps, rows)))] == ["a", None]


def tasks(*results, **data):
    return json.dumps([{"data": {"text": "aspirin", **data}, "annotations": [{"result": each}]} for each in results])


def test_label_studios_paths_controls_and_texts_stay_apart(read):
    paths = [[{"value": {"taxonomy": [path]}}] for path in (["Boats", "Spares"], ["Cars", "Spares"], ["Cars", "Tyres"])]
    assert [each.label for each in read(CLASSES, "a.json", tasks(*paths))] == [
        "Boats > Spares",
        "Cars > Spares",
        "Tyres",
    ]
    controls = tasks([{"from_name": name, "value": {"choices": [name.upper()]}} for name in ("topic", "mood")])
    assert read(CLASSES, "b.json", controls, label_column="mood")[0].label == "MOOD"
    with pytest.raises(ValueError, match="several controls: mood, topic. Choose one with --label_column"):
        read(CLASSES, "b.json")
    spans = [{"to_name": name, "value": {"start": 0, "end": 3, "labels": [name]}} for name in ("text", "title")]
    texts = tasks([*spans, {"to_name": "title", "value": {"start": 0, "end": 3, "choices": ["x"]}}], title="ASA works")
    (example,) = read(TAGS, "c.json", texts, text_column="title")
    assert (example.text, example.label) == ("ASA works", [(0, 3, "title")])
    with pytest.raises(ValueError, match="several texts: text, title"):
        read(TAGS, "c.json")


@pytest.mark.parametrize("offset, start", [(7, 7), (0, 0), (8, 8), (8, 0)])
def test_biocs_passages_are_parted_and_keep_their_own_spans(read, offset, start):
    infons = "<infon key='NCBI Gene identifier'>1,2</infon>"
    span = f"<annotation>{infons}<location offset='{start}' length='7'/><text>aspirin</text></annotation>"
    passages = f"<passage><offset>0</offset><text>aspirin</text></passage><passage><offset>{offset}</offset><text>aspirin</text>{span}</passage>"
    (example,) = read("entity-linking", "a.xml", f"<collection><document>{passages}</document></collection>")
    assert (example.text.split(), example.label) == (["aspirin"] * 2, [(8, 15, ("1", "2"))])


def test_brats_references_may_name_their_parts(read, tmp_path):
    (tmp_path / "a.txt").write_text("aspirin")
    (example,) = read("entity-linking", "a.ann", "T1\tDrug 0 7\taspirin\nN1\tReference Annotation:T1 Referent:X:1\n")
    assert example.label == [(0, 7, ("X:1",))]


def test_conll_u_has_its_tags_in_the_last_column(read):
    def text(tag):
        rows = [("1-2", "du", "_"), ("1", "de", "_"), ("2", "le", "SpaceAfter=No"), ("3", "Mans", tag)]
        return "# text = du Mans\n" + "".join("\t".join([at, word, *"_" * 7, misc]) + "\n" for at, word, misc in rows)

    (example,) = read(TAGS, "a.conllu", text("SpaceAfter=No|NER=B-LOC"))
    assert (example.text, example.label) == ("de le Mans", [(6, 10, "LOC")])
    with pytest.raises(ValueError, match="CoNLL-U without entities"):
        read(TAGS, "a.conllu", text("_"))


@pytest.mark.parametrize(
    "name, text, rows",
    [
        (
            "a.txt",
            "Review, question, and so on\nWe gave it\n",
            [("0", "Review, question, and so on"), ("1", "We gave it")],
        ),
        ("a.txt", "one\n\nthree\n\n", [("0", "one"), ("1", ""), ("2", "three")]),
        ("a.csv", "n,text\n5,one\n,\n6,three\n", [("0", "one"), ("1", ""), ("2", "three")]),
        ("a.csv", "id,text\n1,one\n,two\n", [("1", "one"), ("row-1", "two")]),
        ("a.csv", "case_id,text\n8,one\n", [("8", "one")]),
    ],
)
def test_no_text_is_dropped_or_renumbered(read, name, text, rows):
    assert [(each.id, each.text) for each in read(CLASSES, name, text, needs_labels=False)] == rows


def test_a_first_row_of_data_is_not_taken_for_the_header_of_prose(read):
    with pytest.raises(ValueError, match="add a header"):
        read(CLASSES, "a.csv", "A7,my rake broke\nA8,the kettle leaks\n", needs_labels=False)
