"""This package's own flags that no other file has a use for. test_stock_flags.py has those of transformers."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import ROOT
from tiny import ENTITIES, write_rows

import knowledge_bert as kb
from knowledge_bert.files.results import load_lines
from knowledge_bert.training.stock_flags import REFUSED
from knowledge_bert.training.task_trainer import TaskTrainer

CLASSES, ANSWERS = "text-classification", "question-answering"


@pytest.fixture(scope="module")
def train(drugs):
    return lambda task=CLASSES, **flags: kb.train(**{**drugs[task], "max_steps": 2, **flags})


def test_every_flag_in_the_manual_is_in_a_test():
    documented = set(re.findall(r"`--(\w+)", "".join(path.read_text() for path in ROOT.glob("docs/*.md"))))
    tested = set(re.findall(r"\w+", "".join(path.read_text() for path in ROOT.glob("tests/test_*.py"))))
    assert len(documented) > 100 and documented - tested - set(REFUSED) == set()


def test_a_test_file_is_scored_apart(train, drugs, tmp_path):
    file = write_rows(tmp_path / "test.jsonl", load_lines(Path(drugs[CLASSES]["validation_file"]))[:7])
    run = train(test_file=file)
    assert run.metrics["test_samples"] == 7 < run.metrics["eval_samples"]
    assert run.metrics["test_accuracy"] == run.evaluate(file)["eval_accuracy"]


def test_a_data_sets_configuration_is_chosen(train, drugs, tmp_path):
    shutil.copy(drugs[CLASSES]["train_file"], tmp_path / "all.jsonl")
    write_rows(tmp_path / "few.jsonl", load_lines(tmp_path / "all.jsonl")[:9])
    configs = "".join(f"- config_name: {name}\n  data_files: {name}.jsonl\n" for name in ("all", "few"))
    (tmp_path / "README.md").write_text(f"---\nconfigs:\n{configs}---\n")
    run = train(train_file=None, dataset_name=tmp_path, dataset_config_name="few")
    assert run.report["examples"]["train"] == 9


def test_an_unlabelled_file_teaches_as_its_texts_do(train, drugs):
    file, flags = drugs[CLASSES]["validation_file"], {"fine_tune": False, "max_steps": None, "num_train_epochs": None}
    texts = [each["text"] for each in load_lines(Path(file))]
    expected = train(**flags, unlabelled_dataset=texts).predict(file)
    assert train(**flags, unlabelled_file=file).predict(file) == expected != train(**flags).predict(file)


@pytest.mark.parametrize("group_by, held_out", [("article", 3), ("question", 2)])
def test_a_fold_keeps_together_what_it_is_told_to(train, drugs, group_by, held_out):
    first, second = load_lines(Path(drugs[ANSWERS]["train_file"]))[:4:2]
    rows = [*({**first, "question": f"What is {each}?"} for each in "abc"), second]
    run = train(
        ANSWERS, train_file=None, validation_file=None, train_dataset=rows, num_folds=2, fold=0, group_by=group_by
    )
    assert run.report["examples"]["eval"] == held_out


def test_a_reader_declines_only_if_it_is_allowed_to(train, drugs):
    rows = [
        {**each, "answers": {"text": [], "answer_start": []}} for each in load_lines(Path(drugs[ANSWERS]["train_file"]))
    ]
    flags = {"train_file": None, "validation_file": None, "train_dataset": rows, "max_steps": 10}
    for allowed in None, False:
        (found,) = train(ANSWERS, **flags, allow_no_answer=allowed).predict(rows[:1])
        assert bool(found["answer"]) == (allowed is False)


def test_training_inputs_are_padded_to_the_longest_allowed(train, monkeypatch):
    widths, step = set(), TaskTrainer.training_step

    def noted(self, model, inputs, *others):
        widths.update(inputs[name].shape[1] for name in ("input_ids", "knowledge_ids"))
        return step(self, model, inputs, *others)

    monkeypatch.setattr(TaskTrainer, "training_step", noted)
    train(pad_to_max_length=True, max_seq_length=47)
    assert widths == {47}


def test_dropout_on_the_entity_vectors_changes_what_is_learnt(train):
    first, again, dropped = (train(prior="none", knowledge_dropout=each).model.state_dict() for each in (0, 0, 0.9))
    assert all(torch.equal(first[name], again[name]) for name in first)
    assert not all(torch.equal(first[name], dropped[name]) for name in first if "fusion" in name)


@pytest.mark.parametrize("fusion", ["kbert", "text"])
def test_a_mention_brings_as_many_facts_as_are_asked_for(train, graph, fusion):
    for max_facts in 1, 2:
        tokenizer = train(knowledge=graph, fusion=fusion, max_facts=max_facts, prior="none").tokenizer
        text = tokenizer.decode(tokenizer("aspirin")["input_ids"])
        assert ("pain reliever" in text) + ("stroke" in text) == max_facts


def test_mentions_are_read_from_the_columns_that_are_named(train, graph):
    given = {"mine": [{"start": 0, "end": 2, "entity_id": "D1"}], "yours": [{"start": 0, "end": 4, "entity_id": "D8"}]}
    rows = [{"text": "We gave it", "text_pair": "Take this", "label": label, **given} for label in "ab"]
    columns = {"mentions_column": "mine", "pair_mentions_column": "yours"}
    run = train(knowledge=graph, train_file=None, validation_file=None, train_dataset=rows, **columns)
    (found,) = run.predict(rows[:1], explain=True, **columns)
    assert {each["entity_id"] for each in found["explanation"]} == {"D1", "D8"}


def test_a_matrix_gets_its_ids_from_another_file(graph, backbone, tmp_path):
    ids, matrix = [each["id"] for each in ENTITIES], np.random.default_rng(0).integers(1, 9, (len(ENTITIES), 4))
    np.save(tmp_path / "vectors.npy", matrix[::-1].astype(np.float32))
    (tmp_path / "ids.txt").write_text("\n".join(ids[::-1]))
    np.savetxt(tmp_path / "vectors.csv", np.column_stack([ids, matrix]), "%s", ",")

    def vectors(name, **more):
        file = str(tmp_path / name)
        return kb.KnowledgePack.build(graph, backbone(), "homogenized", graph_embeddings=file, **more).vectors

    assert np.array_equal(vectors("vectors.npy", graph_embedding_ids=str(tmp_path / "ids.txt")), vectors("vectors.csv"))


def test_the_graphs_version_is_on_the_card(train, tmp_path):
    train(graph_version="2031b", output_dir=tmp_path)
    assert "2031b" in (tmp_path / "README.md").read_text()


@pytest.mark.thorough
@pytest.mark.parametrize("keep_models", [False, True])
def test_an_ablation_keeps_its_models_if_asked(cli, drugs, tmp_path, keep_models):
    cli("ablate", **drugs[CLASSES], max_steps=1, seeds=1, keep_models=keep_models, output_dir=tmp_path)
    runs = [each for each in (tmp_path / "runs").iterdir() if each.is_dir()]
    assert {(each / "model.safetensors").exists() for each in runs} == {keep_models}
