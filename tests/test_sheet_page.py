"""The demo's tab for a sheet, driven as its script drives it."""

import base64
import html
import io
import json
import re
import shutil
import uuid
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import knowledge_bert as kb
from knowledge_bert.data.sources import Source
from knowledge_bert.data.texts import read_texts
from knowledge_bert.showing.sheet_page import SheetPage
from knowledge_bert.showing.viewer import open_viewer
from knowledge_bert.tasks import TASKS

THINGS = "kettle", "frying pan", "lawn mower", "rake"
ORDERS = pd.DataFrame(
    {
        "PO": [f"{number:03}" for number in range(60)],
        "Description": [
            f"a {THINGS[number % 4]} for room {number % 56}" if number != 7 else "" for number in range(60)
        ],
        "Notes": "call us before you come",
    }
)


class Visitor:
    def __init__(self, page, folder):
        self.page, self.folder, self.place = page, folder, {}

    def act(self, action, **request):
        self.reply = self.page.act({**self.place, "action": action, **request})
        self.place = {key: self.reply.get(key) for key in ("token", "row")}
        self.text = " ".join(html.unescape(re.sub(r"<[^>]*>", " ", self.reply["html"])).split())
        return self

    def open(self, file, saved=None, **columns):
        (place := self.folder / uuid.uuid4().hex).mkdir(parents=True)
        self.act("open", path=shutil.copy(file, place))
        if columns:
            self.act("start", columns=columns)
        while self.reply.get("is_reading"):
            self.act("step", saved=saved)
        return self

    def download(self, kind="csv"):
        content = io.BytesIO(base64.b64decode(self.act("download", format=kind).reply["file"]["content"]))
        return (pd.read_csv if kind == "csv" else pd.read_excel)(content, dtype=str, keep_default_na=False)


@pytest.fixture
def visit(tmp_path, monkeypatch, coder):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "server"))
    pages = {}

    def visitor(folder=coder.folder):
        return Visitor(
            pages.get(folder) or pages.setdefault(folder, SheetPage(open_viewer(str(folder)))), tmp_path / "server"
        )

    return visitor


def written(frame, path):
    frame.to_excel(path, index=False) if path.suffix == ".xlsx" else frame.to_csv(path, index=False)
    return path


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_the_choices_come_back_in_the_sheet_and_train_a_model(visit, coder, tmp_path, kind):
    me = visit().open(written(ORDERS, tmp_path / f"orders.{kind}"))
    assert "Which column has the text?" in me.text and "Notes call us" in me.text
    me.act("start", columns={"text_column": "description"}).act("step")
    assert "All 60 To review 59 None fits 1 Accepted 0 Labelled 0" in me.text and "Rows 1 to 25 of 60" in me.text
    assert "Rows 51 to 60 of 60" in me.act("list", page=2).text and " 059 " in me.text

    assert "and 1 more with the same text" in me.act("go", row=0).text and "→ kitchen A kettle" in me.text
    assert me.act("pick", label="0120").place["row"] not in (0, 56, None)
    me.act("none", row=5).act("pick", row=6, label="0210").act("pick", row=9, label="0220").act("clear", row=9)
    assert "not one of the model's labels" in me.act("pick", label="99").text and "Labelled 4" in me.text
    sheet = me.download(kind)
    assert sheet[list(ORDERS)].equals(ORDERS.astype(sheet.dtypes.iloc[0]))
    assert dict(sheet["label"][sheet["label"] != ""]) == {0: "0120", 56: "0120", 5: "(none fits)", 6: "0210"}

    file = written(sheet, tmp_path / f"coded.{kind}")
    run = kb.train(**coder.flags, train_file=file, text_column="Description")
    assert run.report["examples"]["train"] == 4 and run.task.labels[run.task.negative] == "(none fits)"
    again = visit().open(file, text_column="description")
    assert "Labelled 4" in again.text and again.act("pick", row=6, label="0220").download(kind)["label"][6] == "0220"


def test_a_choice_changes_one_row_of_a_merged_label(visit, tmp_path):
    workbook = openpyxl.load_workbook(file := written(ORDERS[:3].assign(label="0110"), tmp_path / "a.xlsx"))
    workbook.active.merge_cells("D2:D4")
    workbook.save(file)
    me = visit().open(file, text_column="description").act("pick", row=1, label="0120")
    assert list(me.download("xlsx")["label"]) == list(me.download("xlsx")["label"]) == ["0110", "0120", "0110"]


def test_every_text_to_review_comes_once_and_a_skipped_one_again(visit, tmp_path):
    me = visit().open(written(ORDERS, tmp_path / "a.csv"), text_column="description")
    skipped, seen = me.place["row"], []
    me.act("next")
    while (row := me.place["row"]) is not None:
        seen.append(row)
        me.act("pick", label="0110")
    assert seen[-1] == skipped and sorted(seen) == [each for each in range(56) if each != 7]
    assert "Nothing is left to review" in me.text


@pytest.mark.parametrize(
    "query, found", [("RAKE", "0220"), ("012", "0120"), ("samovar", "0110"), ("lawn mowr", "0210")]
)
def test_a_search_finds_a_label_by_its_name_its_code_or_what_lies_below(visit, tmp_path, query, found):
    me = visit().open(written(ORDERS[:2], tmp_path / "a.csv"), text_column="description")
    assert re.search(r'data-label="(\w+)"', me.act("search", query=query).reply["html"])[1] == found


def test_several_labels_are_picked_one_by_one(visit, coder, tmp_path):
    kb.train(**coder.flags, problem_type="multi_label_classification", output_dir=tmp_path / "model")
    me = visit(tmp_path / "model").open(written(ORDERS[:3], tmp_path / "a.csv"), text_column="description")
    for label in "0110", "0220", "0120", "0220":
        assert me.act("pick", row=1, label=label).place["row"] == 1
    assert list((sheet := me.download())["label"]) == ["", "0110|0120", ""]
    me.open(written(sheet, tmp_path / "b.csv"), text_column="description").act("pick", row=1, label="0220")
    assert me.download()["label"][1] == "0110|0120|0220"


def test_visitors_keep_apart_and_a_dropped_sheet_gets_its_choices_back(visit, tmp_path, monkeypatch):
    monkeypatch.setattr("knowledge_bert.showing.sheet_page.MAX_SHEETS", 2)
    file = written(ORDERS, tmp_path / "a.csv")
    me, other = (visit().open(file, text_column="description") for _ in range(2))
    saved = me.act("pick", row=4, label="0220").reply["choices"]
    assert "Labelled 0" in other.act("show").text and "room" not in visit().act("show", token="guess").text
    assert not [each for each in (tmp_path / "server").rglob("*") if each.is_file()]
    assert "did not arrive" in visit().act("open", path=str(file)).text and file.exists()
    visit().open(file)
    assert "no longer has your sheet" in me.act("show").text
    assert me.open(file, saved | {"5": ["gone"]}, text_column="description").reply["choices"] == {"4": ["0220"]}
    token, digest = me.place["token"], me.reply["digest"]
    assert other.open(file, text_column="notes").reply["digest"] != digest  # under which a browser keeps its choices
    assert "room" not in me.act("close").act("show", token=token).text


@pytest.mark.parametrize(
    "name, content, said",
    [
        ("a.csv", "text\ncafé\n".encode("cp1252"), "a.csv is not utf-8 text. Save it as UTF-8."),
        ("a.xlsx", b"no workbook", "a.xlsx is not a whole Excel workbook"),
        ("a.csv", b"", "a.csv has no rows"),
        ("a.csv", b"text\n" + b"kettle\n" * 71, "over 70 rows"),
        ("a.pdf", b"%PDF", "of no known format"),
    ],
)
def test_a_bad_file_gets_advice_without_flags(visit, tmp_path, monkeypatch, name, content, said):
    monkeypatch.setattr("knowledge_bert.showing.uploads.MAX_ROWS", 70)
    me = visit()
    (tmp_path / name).write_bytes(content)
    assert (
        said in me.open(tmp_path / name).text
        and "--" not in me.text
        and "/tmp" not in me.text
        and "Choose a file" in me.text
    )


@pytest.mark.parametrize(
    "content, column",
    [
        ("Nr,,Town\n1,a kettle,Ely\n2,a rake,Wem\n", "unnamed:_1"),
        ("Report,\n,\nActivity,Town\na kettle,Ely\n,\n,\n,\na rake,Wem\n", "activity"),
        ("Description,Context\na kettle,home\na rake,yard\n", "description"),
        ("id,Decision\n1,a kettle\n2,a rake\n", "decision"),
        ("text,Class\na kettle,\n" + "a rake,\n" * 200 + "a pan,Premium\n", "text"),
    ],
    ids=["an empty header cell", "a title and blank rows", "context", "one of our names", "a late class"],
)
def test_a_sheet_as_people_save_it_is_coded_and_read_again(visit, tmp_path, content, column):
    pd.DataFrame(line.split(",") for line in content.splitlines()).to_excel(
        tmp_path / "a.xlsx", header=False, index=False
    )
    me = visit().open(tmp_path / "a.xlsx")
    assert f'value="{column}"' in me.reply["html"]
    me.open(tmp_path / "a.xlsx", text_column=column).act("pick", row=0, label="0120").act("download", format="xlsx")
    (tmp_path / "b.xlsx").write_bytes(base64.b64decode(me.reply["file"]["content"]))
    source = Source(str(tmp_path / "b.xlsx"), {"text_column": column, "has_pairs": False}, unlabelled_rows=True)
    assert [(each.text, each.label) for each in read_texts(source) if each.label] == [("a kettle", "0120")]


@pytest.mark.parametrize(
    "content, column", [("id,Label\n1,a kettle\n", "label"), ("text,Label\na kettle,fragile\n", "text")]
)
def test_a_column_called_label_that_holds_other_things_is_not_written_to(visit, tmp_path, content, column):
    (tmp_path / "a.csv").write_text(content)
    assert "Rename that column" in visit().open(tmp_path / "a.csv", text_column=column).text


@pytest.mark.parametrize("task", TASKS)
def test_every_task_gives_the_table_that_predict_does(visit, drugs, trained, tmp_path, task):
    file = Path(drugs[task]["validation_file"])
    if task == "token-classification":
        file = written(ORDERS.rename(columns={"Description": "text"}), tmp_path / "a.csv")
    columns = {"que": {"text_column": "question", "text_pair_column": "context"}, "rel": {}}
    me = visit(trained(task)).open(file, **columns.get(task[:3], {"text_column": "text"}))
    kb.load(trained(task)).predict_file(file, tmp_path / "out.csv")
    assert me.download().equals(pd.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False))


def test_the_columns_of_questions_are_chosen_unless_the_file_is_squads(visit, trained, tmp_path):
    folder, context = trained("question-answering"), "We gave it today."
    expected = [kb.load(folder).predict([{"question": "What is it?", "context": context}])[0]["answer"]]
    me = visit(folder).open(written(pd.DataFrame({"Report": [context], "Ask": ["What is it?"]}), tmp_path / "a.csv"))
    assert "Which column has the question?" in me.text and "Which column has the context?" in me.text
    me.open(tmp_path / "a.csv", text_column="ask", text_pair_column="report")
    assert list(me.download()["predicted_answer"]) == expected
    squad = {"data": [{"paragraphs": [{"context": context, "qas": [{"id": "1", "question": "What is it?"}]}]}]}
    (tmp_path / "a.json").write_text(json.dumps(squad))
    assert list(me.open(tmp_path / "a.json").download()["predicted_answer"]) == expected


def test_a_pack_reads_a_table_as_a_table(visit, odd_pack, tmp_path):
    (tmp_path / "a.csv").write_text("id,Complaint\n007,too much aspirin\n008,\n")
    sheet = visit(odd_pack).open(tmp_path / "a.csv", text_column="complaint").download()
    assert sheet[["id", "predicted_mentions"]].to_numpy().tolist() == [["007", "aspirin (aspirin)"], ["008", ""]]
