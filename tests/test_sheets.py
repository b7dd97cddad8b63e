"""The user's table comes back as it was, with the predictions beside it, and is then a training file."""

import csv
import datetime
import re
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.styles import Font, PatternFill
from openpyxl.worksheet.table import Table

import knowledge_bert as kb
from knowledge_bert.files.records import Sheet
from knowledge_bert.files.results import load_lines
from knowledge_bert.files.sheets import WRITERS, write_sheet
from knowledge_bert.tasks import TASKS

CLASSES = "text-classification"
HEADER = ["Order No", "What Was Said", "Amount"]
READERS = {
    ".csv": lambda path: pd.read_csv(path, dtype=str, skip_blank_lines=False),
    ".tsv": lambda path: pd.read_csv(path, dtype=str, sep="\t"),
    ".xlsx": lambda path: pd.read_excel(path, dtype=str),
    ".parquet": pd.read_parquet,
    ".jsonl": lambda path: pd.DataFrame(load_lines(path)),
}


@pytest.fixture(scope="module")
def model(trained):
    return kb.load(trained())


@pytest.fixture(scope="module")
def rows(drugs):
    return load_lines(Path(drugs[CLASSES]["validation_file"]))


def write_csv(path, rows, **options):
    with path.open("w", newline="", encoding=options.pop("encoding", "utf-8")) as file:
        csv.writer(file, **options).writerows(rows)
    return path


def values(frame):
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_row_and_value_comes_back_and_trains(cli, trained, drugs, rows, tmp_path, suffix):
    cells = [
        ["0110", rows[0]["text"], "5.50"],
        [None] * 3,
        ["1E5", f" {rows[1]['text']}\nnow", "=1+1"],
        ["004", None, "9"],
    ]
    source, output = write_csv(tmp_path / "orders.csv", [HEADER, *cells]), tmp_path / f"coded{suffix}"
    cli("predict", trained(), source, output=output)
    frame = READERS[suffix](output)
    assert (
        list(frame.columns[:6]) == [*HEADER, "label", "predicted_label", "predicted_name"]
        and values(frame[HEADER]) == cells
    )
    assert values(frame[["predicted_label", "decision"]]) == [
        ["calming", "review"],
        [None, "none"],
        ["rousing", "review"],
        [None, "none"],
    ]
    assert values(frame[["second_label"]])[0] == ["rousing"]
    cli("predict", trained(), source, output=output, fails="already exists")

    flags = {name: drugs[CLASSES][name] for name in ("task", "model_name_or_path", "knowledge")}
    run = kb.train(**flags, labels_from_graph=True, train_file=output)
    assert run.report["notes"]["train"]["rows without a label"] >= 3


@settings(max_examples=25)
@given(st.lists(st.lists(st.text('a0 ,;"\n=é', max_size=5), min_size=2, max_size=2), min_size=1, max_size=5))
def test_a_csv_files_cells_are_written_as_they_were_read(model, tmp_path_factory, cells):
    folder, rows = (
        tmp_path_factory.mktemp("csv"),
        [["note", "code", "text"], *([*each, "We gave it."] for each in cells)],
    )
    model.predict_file(write_csv(folder / "in.csv", rows), folder / "out.csv")
    assert [row[:3] for row in csv.reader((folder / "out.csv").open(newline=""))] == rows


def test_a_workbook_keeps_its_title_its_types_and_its_formats(model, rows, tmp_path):
    workbook, day = openpyxl.Workbook(), datetime.datetime(2024, 5, 6)
    for row in ["Orders"], [], ["Code", "Day", "Description"], [110, day, rows[0]["text"]], [], [7, day, "=We gave it"]:
        workbook.active.append(row)
    workbook.active["A4"].number_format, workbook.active["C6"].data_type = "0000", "s"
    workbook.save(source := tmp_path / "in.xlsx")
    for suffix in ".xlsx", ".csv":
        model.predict_file(source, tmp_path / f"out{suffix}")
    page = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [page[each].value for each in ("A1", "E3", "A4", "B4", "E4", "C6")] == [
        "Orders",
        "predicted_label",
        110,
        day,
        "calming",
        "=We gave it",
    ]
    assert (page["A4"].number_format, page["C6"].data_type) == ("0000", "s")
    lines = (tmp_path / "out.csv").read_text("utf-8-sig").splitlines()
    assert lines[3].startswith("0110,2024-05-06,") and lines[5].startswith("7,2024-05-06,'=We gave it,")


@pytest.mark.parametrize("has_table", [False, True])
def test_a_workbook_keeps_its_looks_and_its_other_sheets(model, rows, tmp_path, has_table):
    workbook = openpyxl.Workbook()
    page, totals = workbook.active, workbook.create_sheet("Totals")
    for row in ["Amount", "Shop", "Description"], [5, "North", rows[0]["text"]], [7, None, rows[1]["text"]]:
        page.append(row)
    page.title, totals["A1"] = "Orders", "=SUM(Orders!A2:A3)"
    page["C1"].font, page["A2"].fill = Font(bold=True), PatternFill("solid", "FFFFEE00")
    page.column_dimensions["C"].width = 60
    page.column_dimensions.group("D", "XFD", hidden=True)
    if has_table:
        page.add_table(Table(displayName="Orders", ref="A1:C3"))
    else:
        page.auto_filter.ref = "A1:C3"
        page.merge_cells("B2:B3")
    workbook.save(tmp_path / "in.xlsx")
    model.predict_file(tmp_path / "in.xlsx", tmp_path / "out.xlsx")

    page, totals = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert (page.title, totals["A1"].value) == ("Orders", "=SUM(Orders!A2:A3)")
    assert [cell.value for cell in page["E"]] == ["predicted_label", "calming", "rousing"]
    assert page["A2"].fill.fgColor.rgb == "FFFFEE00" and page["E1"].font.bold
    assert {name: (each.width, each.hidden) for name, each in page.column_dimensions.items()} == {"C": (60, False)}
    if has_table:
        table = page.tables["Orders"]
        assert table.ref == table.autoFilter.ref == page.dimensions
        assert table.column_names == [cell.value for cell in page[1]]
    else:
        assert page.auto_filter.ref == page.dimensions and str(page.merged_cells) == "B2:B3"


def test_a_formula_in_the_table_comes_back_as_its_value(model, tmp_path):
    pd.DataFrame({"text": ['="=We gave it"'], "sum": ["=1+1"]}).to_excel(tmp_path / "bare.xlsx", index=False)
    with zipfile.ZipFile(tmp_path / "bare.xlsx") as bare, zipfile.ZipFile(tmp_path / "in.xlsx", "w") as computed:
        for name in bare.namelist():
            cell = b'<c r="A2" t="str"><f>"=We gave it"</f><v>=We gave it</v></c>'
            computed.writestr(name, re.sub(rb'<c r="A2".*?</c>', cell, bare.read(name)))
    model.predict_file(tmp_path / "in.xlsx", tmp_path / "out.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active[2][:2]
    assert [(each.value, each.data_type) for each in cells] == [("=We gave it", "s"), ("=1+1", "f")]


def test_a_files_delimiter_and_byte_order_mark_are_kept(model, tmp_path):
    model.predict_file(
        write_csv(tmp_path / "in.csv", [["n", "text"], ["1,5", "é it"]], delimiter=";", encoding="utf-8-sig"),
        tmp_path / "out.csv",
    )
    assert (tmp_path / "out.csv").read_text().startswith("\ufeffn;text;label;predicted_label")


def test_a_frame_keeps_its_index_its_types_and_its_own_columns(model, rows):
    frame = pd.DataFrame(
        {"text": [rows[0]["text"], None], "Confidence": pd.array([1, None], "Int64"), "category": "calming"}, [7, 7]
    )
    coded = model.predict_table(frame)
    pd.testing.assert_frame_equal(coded[frame.columns], frame)
    assert coded["decision_2"].tolist() == ["review", "none"] and "label" not in coded
    assert coded["confidence_2"].iloc[0] == round(model.predict(rows[:1])[0]["confidence"], 4)


def test_a_column_of_other_categories_is_not_taken_for_labels(model, rows):
    frame = pd.DataFrame({"text": [row["text"] for row in rows[:3]], "Category": "Capex"})
    assert model.predict_table(frame)["label"].isna().all() and len(model.suggest(frame)) == 3


def test_a_lone_column_of_prose_is_found_and_several_are_joined(cli, model, trained, rows, tmp_path):
    frame = pd.DataFrame({"Unit": ["kg"], "Head": ["Take this now."], "Rest": [rows[0]["text"]]})
    assert model.predict(frame.drop(columns="Head"))[0]["text"] == rows[0]["text"]
    with pytest.raises(ValueError, match="Several hold prose: head, rest. Name the right one with --text_column"):
        model.predict(frame)
    frame.to_csv(tmp_path / "in.csv", index=False)
    (joined,) = cli("predict", trained(), tmp_path / "in.csv", text_column=["Head", "Rest"]).rows
    assert joined["text"] == f"Take this now.\n{rows[0]['text']}"


@pytest.mark.parametrize("task", TASKS)
def test_each_task_gives_its_table_back(drugs, trained, task):
    model, frame = kb.load(trained(task)), pd.read_json(drugs[task]["validation_file"], lines=True)[:3]
    coded = model.predict_table(frame)
    pd.testing.assert_frame_equal(coded[frame.columns], frame)
    assert coded.filter(like="predicted_").notna().all(axis=None) and len(coded.columns) > len(frame.columns)


@pytest.mark.parametrize("task", ["token-classification", "entity-linking"])
def test_a_row_is_repeated_for_each_mention(trained, rows, task):
    first, second = (row["text"].split()[2] for row in rows[:2])
    frame = pd.DataFrame({"n": [1, 2], "text": [f"We gave {first} today. We gave {second} today.", "We"]})
    coded = kb.load(trained(task)).predict_table(frame, per_mention=True)
    assert values(coded[["n", "predicted_mention", "predicted_start"]]) == [
        [1, first, 8],
        [1, second, 30],
        [2, None, None],
    ]


@pytest.mark.parametrize(
    "name, text, flags, message",
    [
        ("out.pdf", "it", {}, "End its name with one of .csv"),
        ("out.csv", "it", {"per_mention": True}, "finds no mentions"),
        ("out.xlsx", "it" + " " * 40_000, {}, "Excel cannot hold"),
    ],
)
def test_a_table_that_cannot_be_written_leaves_no_file(model, tmp_path, name, text, flags, message):
    with pytest.raises(ValueError, match=message):
        model.predict_file([text], tmp_path / name, **flags)
    assert not list(tmp_path.iterdir())


def test_rows_with_an_empty_label_are_learnt_as_unlabelled_texts(drugs, rows):
    flags = {name: drugs[CLASSES][name] for name in ("task", "model_name_or_path", "knowledge")} | {"fine_tune": False}
    mixed = [*rows[:20], *({"text": row["text"], "label": " "} for row in rows[20:]), {"text": "", "label": None}]
    apart = kb.train(**flags, train_dataset=rows[:20], unlabelled_dataset=[row["text"] for row in rows[20:]])
    assert (
        kb.train(**flags, train_dataset=mixed).predict(rows)
        == apart.predict(rows)
        != kb.train(**flags, train_dataset=rows[:20]).predict(rows)
    )
    with pytest.raises(ValueError, match="no labelled training data"):
        kb.train(**flags, train_dataset=mixed[20:])
    with pytest.raises(ValueError, match="No row of the given data has a label"):
        apart.evaluate(mixed[20:])


def test_suggest_passes_over_labelled_blank_and_repeated_rows(cli, model, trained, rows, tmp_path):
    texts = [row["text"] for row in rows[:4]]
    frame = pd.DataFrame(
        {"text": [*texts, texts[0].upper(), texts[1], None], "label": ["calming", *[None] * 6]}, list("abcdefg")
    )
    assert sorted(model.suggest(frame, count=50).index) == ["b", "c", "d"]
    frame.to_csv(tmp_path / "in.csv", index=False)
    cli("suggest", trained(), tmp_path / "in.csv", count=2, output=tmp_path / "out.xlsx")
    assert pd.read_excel(tmp_path / "out.xlsx")["text"].tolist() == model.suggest(frame, count=2)["text"].tolist()
    with pytest.raises(ValueError, match="already has a label"):
        model.suggest(frame[:1])


@pytest.mark.parametrize(
    "cells, expected",
    [
        ([None, None, 1, 2], [None, None, 1, 2]),
        ([1, 2, 0.5, None], [1.0, 2.0, 0.5, None]),
        ([1, None, "007", "x"], ["1", None, "007", "x"]),
        ([2**60 + 1, 2, 0.5, 1.5], [str(2**60 + 1), "2", "0.5", "1.5"]),
        ([True, False, 1, 2], ["True", "False", "1", "2"]),
        ([[], [], ["a"], None], [[], [], ["a"], None]),
        ([1.5, True], ["1.5", "True"]),
        ([{}, {}, "\ud800"], ["{}", "{}", "?"]),
        ([{}], ["{}"]),
        ([], []),
    ],
)
def test_a_parquet_column_has_the_type_of_all_its_rows(tmp_path, monkeypatch, cells, expected):
    monkeypatch.setattr("knowledge_bert.files.parquet._ROWS_A_GROUP", 2)
    write_sheet(Sheet(["a"], enumerate([each] for each in cells)), tmp_path / "out.parquet")
    assert repr(pq.read_table(tmp_path / "out.parquet")["a"].to_pylist()) == repr(expected)
