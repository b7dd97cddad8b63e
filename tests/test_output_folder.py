"""What a run leaves in its folder, and what it may do to an earlier model."""

import os
import shutil
from pathlib import Path

import pytest
from tiny import write_rows

import knowledge_bert as kb
from knowledge_bert import KnowledgeBertTokenizer
from knowledge_bert.files.results import load_json, load_lines

CLASSES, QUESTIONS = "text-classification", "question-answering"


@pytest.fixture
def earlier(trained, tmp_path):
    return shutil.copytree(trained(), tmp_path / "earlier")


def contents(folder):
    return {name: (folder / name).read_bytes() for name in ("model.safetensors", "eval_results.json", "README.md")}


@pytest.mark.parametrize(
    "value, message", [("true", "already holds files"), ("false", "already holds files"), ("typo", "does not exist")]
)
def test_asking_to_resume_is_no_leave_to_overwrite(cli, drugs, trained, earlier, value, message):
    cli("train", **drugs[CLASSES], resume_from_checkpoint=value, output_dir=earlier, fails=message)
    assert contents(earlier) == contents(trained()) and not (earlier / "unfinished_run.json").exists()


def test_a_bad_graph_does_not_cost_the_model_that_was_to_be_replaced(cli, drugs, trained, earlier, tmp_path):
    (tmp_path / "bad.obo").write_text("garbage")
    (earlier / "fold-0").mkdir()
    before = sorted(earlier.rglob("*"))
    flags = {**drugs[CLASSES], "output_dir": earlier, "overwrite_output_dir": True}
    cli("train", **{**flags, "knowledge": tmp_path / "bad.obo"}, fails="no entities")
    cli("train", **{**flags, "validation_file": None}, num_folds=2, labels_under="absent", fails="no entity")
    assert contents(earlier) == contents(trained()) and sorted(earlier.rglob("*")) == before
    cli("train", **{**flags, "validation_file": None}, max_steps=1)
    assert not (earlier / "eval_results.json").exists()


def test_an_edited_model_gets_its_own_card_and_no_results(cli, earlier, tmp_path):
    (tmp_path / "new.spo").write_text("newdrug\tis_a\tcalming\n")
    cli("edit", earlier, "--overwrite_output_dir", add=tmp_path / "new.spo", output_dir=earlier)
    card = (earlier / "README.md").read_text()
    assert (
        "1 triple added, 0 removed" in card
        and "nothing was measured" in card
        and not (earlier / "eval_results.json").exists()
    )
    assert cli("link", earlier, tmp_path / "new.spo").rows[0]["mentions"][0]["name"] == "newdrug"


@pytest.mark.parametrize("start", [CLASSES, QUESTIONS])
@pytest.mark.thorough
def test_going_on_with_numbers_is_regression_and_keeps_the_lowest_error(cli, drugs, trained, tmp_path, start):
    rows = [{**row, "label": 0.01 + i / 64} for i, row in enumerate(load_lines(Path(drugs[CLASSES]["train_file"])))]
    file, folder = write_rows(tmp_path / "numbers.jsonl", rows), tmp_path / "out"
    flags = {"knowledge": None, "model_name_or_path": trained(start), "train_file": file, "validation_file": file}
    best = {"eval_strategy": "epoch", "save_strategy": "epoch", "metric_for_best_model": "mse", "num_train_epochs": 3}
    (results,) = cli("train", **drugs[CLASSES] | flags | best, load_best_model_at_end=True, output_dir=folder).rows
    config = load_json(folder / "config.json")
    assert config["problem_type"] == "regression" and "question-answering" not in config["custom_pipelines"]
    history = max((load_json(path)["log_history"] for path in folder.glob("*/trainer_state.json")), key=len)
    assert results["eval_mse"] == pytest.approx(min(each["eval_mse"] for each in history if "eval_mse" in each))
    assert "the new head" in (folder / "README.md").read_text()


def test_a_flag_that_would_do_nothing_about_a_push_is_refused(cli, drugs, trained, tmp_path):
    flags = {**drugs[CLASSES], "knowledge": None, "model_name_or_path": trained(), "restricted": True}
    cli("train", **flags, output_dir=tmp_path / "out", fails="--restricted")


def test_a_stray_label_is_reported_but_stays_out_of_the_card(cli, drugs, tmp_path):
    file = write_rows(tmp_path / "dev.jsonl", [{"text": "We gave it", "label": "Jane Doe"}])
    done = cli("train", **{**drugs[CLASSES], "validation_file": file}, max_steps=1, output_dir=tmp_path / "out")
    card = (tmp_path / "out/README.md").read_text()
    assert done.err.count("Jane Doe") == 1 and "Jane" not in card and "1 label that the model does not have" in card


def test_the_card_of_a_model_without_a_graph_has_no_limits_of_one(drugs, trained, tmp_path):
    kb.train(**{**drugs[CLASSES], "knowledge": None}, fusion="none", max_steps=1, output_dir=tmp_path)
    plain, with_graph = ((folder / "README.md").read_text() for folder in (tmp_path, trained()))
    assert "made without a graph" in plain and "made without a graph" not in with_graph
    for limit in "to the lexicon", "found by their names":
        assert limit in with_graph and limit not in plain


def test_an_unknown_metric_or_embedding_file_is_one_message(cli, drugs, tmp_path):
    flags = {**drugs[CLASSES], "output_dir": tmp_path, "eval_strategy": "epoch"}
    cli("train", **flags, graph_embeddings="absent.csv", fails="absent.csv does not exist")
    cli("train", **flags, metric_for_best_model="bleu", fails="Choose from: accuracy, f1")


def test_an_ablation_of_another_task_is_refused(cli, drugs, tmp_path):
    (tmp_path / "ablation.md").write_text("A table")
    (tmp_path / "ablation_settings.json").write_text('{"task": "question-answering"}')
    cli("train", **drugs[CLASSES], ablation_dir=tmp_path, output_dir=tmp_path / "out", fails="ablation of question")


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux's list of mapped files")
@pytest.mark.thorough
def test_no_mapped_file_is_replaced_or_removed(cli, drugs, earlier, tmp_path, monkeypatch):
    """Windows refuses both."""
    touched = []

    def watch(name, place):
        real = getattr(os, name)

        def watched(*paths, **options):
            folder = os.readlink(f"/proc/self/fd/{options['dir_fd']}") if options.get("dir_fd") else ""
            path = os.path.abspath(os.path.join(folder, paths[place]))
            touched.extend([path] * (f" {path}\n" in Path("/proc/self/maps").read_text() and "lexicon" in path))
            return real(*paths, **options)

        monkeypatch.setattr(os, name, watched)

    watch("replace", 1), watch("unlink", 0)
    cli("ablate", **drugs[CLASSES], max_steps=1, seeds=0, prior="none", output_dir=tmp_path / "ablation")
    KnowledgeBertTokenizer.from_pretrained(earlier).save_pretrained(earlier)
    assert touched == []
