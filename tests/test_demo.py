"""The demo: its page in a real browser, its HTTP API, and its Space."""

import socket
from pathlib import Path

import gradio
import httpx
import pytest
from fastapi import FastAPI
from gradio_client import Client, handle_file
from huggingface_hub import SpaceCard
from selenium.webdriver.support.ui import WebDriverWait
from serving import serving
from tiny import write_rows

import knowledge_bert as kb
from knowledge_bert.files.results import load_lines
from knowledge_bert.showing.app import render
from knowledge_bert.showing.viewer import open_viewer
from knowledge_bert.tasks import TASKS


def first_row(drugs, task):
    row = load_lines(Path(drugs[task]["validation_file"]))[0]
    row.setdefault("text", " ".join(row.get("tokens", ())))
    return row | {role: row["text"][row[role]["start"] : row[role]["end"]] for role in ("head", "tail") if role in row}


@pytest.mark.parametrize("task", TASKS)
def test_every_task_shows_its_links_its_prediction_and_what_moved_it(drugs, trained, task):
    viewer = open_viewer(str(trained(task)))
    row = {column: first_row(drugs, task)[column] for column in viewer.columns}
    view = viewer.view(row)
    assert [view["prediction"]] == kb.predict(trained(task), [row], explain=True)
    link = view["texts"][-1]["links"][0]
    assert link["path"] in (["calming"], ["rousing"])
    page = render(**view)
    assert f">{link['text']}</mark>" in page and "+0.00" not in page and "-0.00" not in page
    assert task != "entity-linking" or page.count('class="score"') == len(
        view["prediction"]["entities"][0]["candidates"]
    )
    assert (
        task == "relation-classification" or link["name"] in page.partition("What moved it")[2].partition("Entities")[0]
    )
    assert viewer.view(viewer.example())["texts"][-1]["links"]
    with pytest.raises(ValueError, match="is empty"):
        viewer.view({**row, viewer.columns[-1]: " "})


@pytest.mark.parametrize("labels", [{"calming": ["a", "b"], "rousing": ["c"]}, {"calming": 0.5, "rousing": -0.5}])
def test_several_labels_and_numbers_are_shown(drugs, tmp_path, labels):
    flags = {**drugs["text-classification"], "validation_file": None}
    rows = [{**row, "label": labels[row["label"]]} for row in load_lines(Path(flags.pop("train_file")))]
    kb.train(**flags, train_dataset=rows, output_dir=tmp_path)
    view = open_viewer(str(tmp_path)).view(rows[0])
    assert 'class="score' in render(**view).partition("What moved it")[2]


def test_a_text_that_fits_no_label_gets_no_reasons_and_a_cut_one_a_warning(coder, tmp_path):
    kb.train(**coder.flags, max_windows=1, max_seq_length=16, output_dir=tmp_path)
    viewer = open_viewer(str(tmp_path))
    page = render(**viewer.view({"text": "?!"}))
    assert "No label fits" in page and "What moved it" not in page and 'class="score' not in page
    assert "1 example truncated to 16 tokens" in render(**viewer.view({"text": "we gave it today " * 9}))


def test_the_http_api_predicts_texts_and_files(drugs, trained, tmp_path):
    task = "question-answering"
    app, row = kb.demo(trained(task)), first_row(drugs, task)
    assert not app.analytics_enabled
    try:
        client = Client(app.launch(prevent_thread_lock=True, quiet=True)[1], verbose=False, download_files=tmp_path)
        found = client.predict(question=row["question"], context=row["context"], api_name="/predict")
        assert found["answer"] == row["answers"]["text"][0]
        file, _ = client.predict(handle_file(drugs[task]["validation_file"]), api_name="/predict_file")
        assert load_lines(Path(file)) == kb.predict(trained(task), drugs[task]["validation_file"])
        file, said = client.predict(
            handle_file(write_rows(tmp_path / "a.jsonl", [{"<b>": 1}])), api_name="/predict_file"
        )
        assert file is None and ">a.jsonl has no column" in said and "&lt;b&gt;" in said
    finally:
        app.close()


@pytest.mark.thorough
def test_the_server_keeps_nothing_beyond_a_visit_and_has_bounds(odd_pack, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "server"))
    monkeypatch.setattr("knowledge_bert.showing.visits.MAX_UPLOAD_BYTES", 1000)
    (tmp_path / "texts.txt").write_text("aspirin for Margaret")

    def kept():
        return [
            path for path in (tmp_path / "server").rglob("*") if path.is_file() and b"Margaret" in path.read_bytes()
        ]

    app = kb.demo(odd_pack)
    try:
        address = app.launch(prevent_thread_lock=True, quiet=True)[1]
        client = Client(address, verbose=False, download_files=tmp_path / "client")
        client.predict(handle_file(tmp_path / "texts.txt"), api_name="/predict_file")
        assert len(kept()) >= 2 and not client.config["run_history"] and app._queue.max_size
        assert httpx.post(f"{address}gradio_api/upload", files={"files": bytes(1001)}).status_code == 413
        client.close()
        WebDriverWait(None, 60).until(lambda _: not kept())
    finally:
        app.close()
    mounted = kb.demo(odd_pack)
    gradio.mount_gradio_app(FastAPI(), mounted, "/demo")
    assert (mounted.max_file_size, mounted.run_history) == (1000, False)


def test_a_packs_api_reads_a_table_by_its_column(odd_pack, tmp_path):
    (tmp_path / "a.csv").write_text("id,Description\n007,some aspirin please\n")
    (row,) = open_viewer(str(odd_pack)).rows_of(str(tmp_path / "a.csv"))
    assert (row["id"], row["text"], len(row["mentions"])) == ("007", "some aspirin please", 1)


def test_a_port_that_is_taken_gives_one_message(cli, odd_pack):
    with socket.create_server(("127.0.0.1", 0)) as server:
        cli("demo", odd_pack, port=server.getsockname()[1], fails="Give a free --port")


@pytest.mark.slow
def test_a_space_runs_by_itself_and_holds_none_of_the_users_texts(cli, drugs, trained, tmp_path):
    cli("demo", trained(), output_dir=tmp_path)
    assert SpaceCard.load(tmp_path / "README.md").data.sdk == "gradio"
    assert "transformers" in (tmp_path / "requirements.txt").read_text() and not list(tmp_path.rglob("*predictions*"))
    row = first_row(drugs, "text-classification")
    with serving("app.py", cwd=tmp_path) as address:
        assert Client(address, verbose=False).predict(row["text"], api_name="/predict")["answer"] == row["label"]


def test_a_space_needs_its_own_folder_and_leave_to_show_a_licensed_graph(cli, drugs, backbone, tmp_path):
    kb.build(drugs["entity-linking"]["knowledge"], backbone=backbone(), restricted=True, output_dir=tmp_path / "model")
    cli("demo", tmp_path / "model", output_dir=tmp_path / "space", fails="--allow_restricted")
    assert not (tmp_path / "space").exists()
    cli("demo", tmp_path / "model", "--overwrite_output_dir", output_dir=tmp_path, fails="--output_dir of its own")
    cli("demo", tmp_path / "model", "--allow_restricted", output_dir=tmp_path / "space")
    again = "demo", tmp_path / "model", "--allow_restricted", "--overwrite_output_dir"
    cli(*again, output_dir=tmp_path / "space")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/app.py").write_text("mine")
    cli(*again, output_dir=tmp_path / "mine", fails="did not write as they are now: app.py")
    assert kb.find(tmp_path / "space/model", "calming")[0]["below"] == 60
