"""The library under the command line."""

import copy
import json
import logging
import os
from itertools import cycle
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from safetensors.torch import load_file
from tiny import ENTITIES, PAIR, TEXT, TRIPLES, write_rows

import knowledge_bert as kb
from knowledge_bert.files.results import load_json, load_lines
from knowledge_bert.tasks import TASKS
from knowledge_bert.training.arguments import RunArguments

CLASSES, ENTITY_TASK = "text-classification", "token-classification"
CONTAINERS = {"list": list, "frame": pd.DataFrame, "dataset": datasets.Dataset.from_list}


def in_memory(flags, container=list):
    rows = {
        name: container(load_lines(Path(flags[file])))
        for name, file in (("train_dataset", "train_file"), ("eval_dataset", "validation_file"))
    }
    return {**flags, **rows, "train_file": None, "validation_file": None}


@pytest.mark.parametrize("task, container", [*zip(TASKS, cycle(CONTAINERS.values()))])
@pytest.mark.thorough
def test_both_roads_give_the_same_weights_and_python_leaves_no_trace(
    cli, drugs, trained, tmp_path, monkeypatch, capsys, task, container
):
    folder, flags = trained(task), in_memory(drugs[task], container)
    monkeypatch.chdir(tmp_path)
    run = kb.train(**flags)
    torch.testing.assert_close(run.model.state_dict(), load_file(folder / "model.safetensors"), atol=0, rtol=0)
    assert run.metrics == load_json(folder / "eval_results.json") and "in memory" in repr(run)
    printed = cli("predict", folder, drugs[task]["validation_file"], "--explain", max_eval_samples=3).rows
    assert run.predict(flags["eval_dataset"], explain=True, max_eval_samples=3) == printed
    assert kb.predict(folder, flags["eval_dataset"], explain=True, max_eval_samples=3) == printed
    scores = kb.evaluate(folder, flags["eval_dataset"])
    assert scores == run.evaluate(flags["eval_dataset"]) and scores.items() <= run.metrics.items()
    assert not os.listdir() and not capsys.readouterr().out

    run.save_pretrained("kept")
    assert kb.evaluate("kept", flags["eval_dataset"]) == scores and 'model="kept"' in Path("kept/README.md").read_text()


@pytest.mark.thorough
def test_predicting_imports_nothing_that_only_training_needs(trained, python):
    code = """
from transformers import AutoTokenizer, BertModel
before = set(sys.modules)
import knowledge_bert
knowledge_bert.predict(sys.argv[1], ["We gave it."])
print(json.dumps(list(set(sys.modules) - before)))
"""
    imported = set(python(code, trained()))
    assert "knowledge_bert.tasks" in imported and not imported & {
        "sklearn",
        "pandas",
        "datasets",
        "evaluate",
        "pyarrow",
    }


@pytest.mark.thorough
def test_a_graph_or_a_pack_in_memory_serves_as_knowledge(drugs, trained, tmp_path):
    flags = drugs[CLASSES]
    graph = kb.KnowledgeGraph.from_files(flags["knowledge"])
    pack = kb.build(graph, backbone=flags["model_name_or_path"], seed=42)
    for knowledge, folder in (graph, None), (pack, tmp_path):
        run = kb.train(**{**flags, "knowledge": knowledge}, output_dir=folder)
        torch.testing.assert_close(run.model.state_dict(), load_file(trained() / "model.safetensors"), atol=0, rtol=0)
    assert [each["text"] for each in run.predict(pd.Series(["One, two", "three"], index=[7, 9]))] == [
        "One, two",
        "three",
    ]


def test_a_recipe_is_overridden_by_data_in_memory_and_unset_by_none(drugs):
    flags = {key: value for key, value in in_memory(drugs[CLASSES]).items() if value is not None}
    run = kb.train("quickstart", **flags, output_dir=None, max_steps=1)
    assert run.output_dir is None and run.report["examples"] == {"train": 64, "eval": 56}
    assert run.model.config.pack["graph"]["source"] == "drugs.spo" and run.samples.count("predicted:") == 3


@pytest.mark.thorough
def test_folds_and_an_ablation_need_no_folder(drugs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = {**in_memory(drugs[CLASSES], pd.DataFrame), "max_steps": 1}
    folds = kb.train(**{**flags, "eval_dataset": None}, num_folds=2)
    assert folds.metrics["eval_samples"] == 32 and "means over the folds" in repr(folds)
    with pytest.raises(ValueError, match="a model for each fold"):
        folds.predict(["a"])
    ablation = kb.ablate(**flags, seeds=[0], grid={"mention_dropout": [0, 0.5]})
    assert ablation.verdict == "no evidence" and len(ablation.results["conditions"]) == 2 and not os.listdir()
    assert "Verdict: no evidence" in repr(ablation) and "&lt;h1&gt;Does the graph help?" in ablation._repr_html_()


ROWS = [{"text": "a", "label": "x"}, {"text": "b", "label": "y"}]


@pytest.mark.parametrize(
    "flags, message",
    [
        ({"train_dataset": pd.DataFrame([{"text": "c", "label": np.nan}])}, "no labelled training data"),
        ({"train_dataset": pd.DataFrame([*ROWS, {"label": "x"}]).convert_dtypes()}, "row 3 has no text"),
        ({"eval_dataset": [{"text": "c", "label": np.nan}]}, "No row of the validation data has a label"),
        ({"train_dataset": pd.DataFrame([["a", "x", "y"]], columns=["text", "label", "label"])}, "two columns named"),
        ({"train_dataset": datasets.DatasetDict(train=datasets.Dataset.from_list(ROWS))}, "Give one split"),
        ({"train_dataset": []}, "has no rows"),
        ({"train_dataset": "train.csv"}, "_file argument"),
        ({"train_dataset": None, "train_file": pd.DataFrame(ROWS)}, "in memory as train_dataset"),
        ({"train_file": "train.csv"}, "Both train_dataset and train_file"),
        ({"max_steps": 1.5}, "--max_steps takes a whole number"),
        ({"bf16": "perhaps"}, "--bf16 takes true or false"),
        ({"save_strategy": "often"}, "Choose from: no, steps"),
        ({"epochs": 1}, "--epochs is not a flag"),
        ({"encoding": "utf9"}, "'utf9' is no text encoding"),
        ({"push_to_hub": True}, "Give output_dir"),
    ],
)
def test_a_mistake_in_python_is_named(drugs, flags, message):
    with pytest.raises(ValueError, match=message):
        kb.train(**{**in_memory(drugs[CLASSES]), **flags})


def test_arrays_in_a_frame_are_lists(drugs):
    frame = pd.DataFrame({"Text": ["a", "b"], "Labels": [np.array(["x", "y"]), np.array([], dtype=str)]})
    config = kb.train(
        **{**in_memory(drugs[CLASSES]), "train_dataset": frame, "eval_dataset": None}, max_steps=1
    ).model.config
    assert (config.problem_type, config.id2label) == ("multi_label_classification", {0: "x", 1: "y"})


def test_the_trainer_gives_the_weights_of_train_and_leaves_its_arguments_alone(drugs, backbone, trained, tmp_path):
    flags, pack = in_memory(drugs[CLASSES]), trained() / "pack"
    expected = kb.train(**{**flags, "learning_rate": None, "fusion_learning_rate": None}, prior="none")
    transformers.set_seed(42)
    tokenizer = kb.KnowledgeBertTokenizer.from_backbone(backbone(), pack)
    model = kb.KnowledgeBertForSequenceClassification.from_backbone(backbone(), pack, num_labels=2)
    rows = datasets.Dataset.from_list(flags["train_dataset"])
    rows = rows.map(lambda row: {**tokenizer(row["text"]), "label": int(row["label"] == "rousing")})
    args = transformers.TrainingArguments(tmp_path, per_device_train_batch_size=16, num_train_epochs=8, use_cpu=True)
    before = copy.copy(args)
    kb.KnowledgeBertTrainer(model, args, train_dataset=rows, processing_class=tokenizer).train()
    torch.testing.assert_close(model.state_dict(), expected.model.state_dict(), atol=0, rtol=0)
    assert args == before

    args = transformers.TrainingArguments(tmp_path, learning_rate=5e-5, use_cpu=True)
    groups = kb.KnowledgeBertTrainer(model, args, head_learning_rate=0.5).create_optimizer().param_groups
    assert {group["lr"] for group in groups} == {5e-5, 2e-3, 0.5}


@pytest.mark.thorough
def test_a_run_is_quiet_and_ends_with_a_summary(cli, drugs, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    done = cli("train", **drugs[CLASSES], output_dir=tmp_path / "a")
    assert not [
        noise for noise in ("LOAD REPORT", "{'loss'", "Loading weights", "Step ") if noise in done.err + caplog.text
    ]
    assert "Training: 100%" in done.err and len(done.out.splitlines()) == 1
    score, decisions, coverage, place = done.err.splitlines()[-4:]
    assert decisions.startswith("No row is accepted")
    assert score == f"Validation accuracy: {done.rows[0]['eval_accuracy']:.3g} on 56 examples (majority baseline: 0.5)"
    assert coverage.startswith("Link coverage: 100.0%") and place == f"The model is in {tmp_path / 'a'}."
    assert (
        "Step 2 of 3: loss "
        in cli("train", **drugs[CLASSES], max_steps=3, logging_steps=2, output_dir=tmp_path / "b").err
    )


def test_a_backbone_without_some_of_its_weights_is_refused(backbone, tmp_path):
    model = transformers.AutoModel.from_pretrained(backbone())
    model.save_pretrained(
        tmp_path, state_dict={key: value for key, value in model.state_dict().items() if "layer.1." not in key}
    )
    with pytest.raises(ValueError, match="has no weights that fit 16"):
        kb.KnowledgeBertForSequenceClassification.from_backbone(tmp_path, fusion="none")


def linked(pack):
    return [each.entity_id for each in pack.link(f"{TEXT} {PAIR} A pain reliever.")]


@pytest.mark.parametrize("vectors", [None, "definition"])
def test_building_from_a_pack_adds_to_its_settings(graph, backbone, tmp_path, vectors):
    for name, word in ("first", "fever"), ("second", "D2"):
        (tmp_path / name).write_text(word)
    flags = {"backbone": backbone(), "definition_cache": tmp_path}
    first = kb.build(
        graph,
        **flags,
        exclude_file=tmp_path / "first",
        no_numbers=True,
        dim=5,
        corpus=write_rows(tmp_path / "c.jsonl", [{"a": TEXT + " " + PAIR}]),
    )
    second = kb.build(first, **flags, exclude_file=tmp_path / "second", vectors=vectors)
    assert linked(first) == ["D1", "D3", "D2", "D1"] and linked(second) == ["D1", "D3", "D1"]
    assert second.info["linker"]["exclude"] == ["fever", "D2"] and second.info["linker"]["no_numbers"]
    assert np.array_equal(first.vectors, second.vectors) == (vectors is None)


def test_a_pack_is_rebuilt_for_another_backbone(pack, backbone):
    assert kb.build(pack(), backbone=backbone("roberta")).info["backbone"]["model_type"] == "roberta"


def test_from_files_takes_the_flags_of_reading(tmp_path):
    files = (
        write_rows(tmp_path / "e.jsonl", ENTITIES),
        write_rows(
            tmp_path / "t.jsonl", [dict(zip(("head", "relation", "tail"), each, strict=True)) for each in TRIPLES]
        ),
    )
    graph = kb.KnowledgeGraph.from_files(
        *files, semantic_types=["Drug", "disease"], graph_source="mine", hownet_filter=True
    )
    assert graph.entities["id"].to_pylist() == ["D1", "D2", "D3", "D8"] and graph.info["source"] == "mine"
    assert graph.triples.to_pylist() == [{"head": "D1", "relation": "prevents", "tail": "D2"}]
    with pytest.raises(ValueError, match="No entity has the type 'gene'"):
        kb.KnowledgeGraph.from_files(*files, semantic_types="gene")
    with pytest.raises(ValueError, match="no text encoding"):
        kb.KnowledgeGraph.from_files(*files, encoding="utf9")


@pytest.mark.thorough
def test_rows_without_ids_are_numbered_across_files_and_shared_ids_overwrite_nothing(drugs, tmp_path, caplog):
    flags = {**drugs[CLASSES], "max_steps": 1}
    both = {"train_file": [flags["train_file"], flags["validation_file"]], "validation_file": None}
    kb.train(**flags | both, num_folds=2, output_dir=tmp_path / "a")
    ids = [key for fold in (0, 1) for key in load_json(tmp_path / f"a/fold-{fold}/eval_predictions.json")]
    assert sorted(map(int, ids)) == list(range(120))
    kb.train(
        **flags | {"validation_file": None}, eval_dataset=[{**row, "id": 1} for row in ROWS], output_dir=tmp_path / "b"
    )
    assert "share an id" in caplog.text and not (tmp_path / "b/eval_predictions.json").exists()


def test_entity_labels_match_a_kept_head_whatever_their_case(drugs, trained):
    rows = load_lines(Path(drugs[ENTITY_TASK]["validation_file"]))
    shouted = [{**row, "ner_tags": [tag.upper() for tag in row["ner_tags"]]} for row in rows]
    run = kb.train(
        task=ENTITY_TASK,
        model_name_or_path=trained(ENTITY_TASK),
        train_dataset=shouted,
        eval_dataset=shouted,
        max_steps=1,
    )
    assert run.metrics["eval_f1"] > 0.9 and kb.evaluate(trained(ENTITY_TASK), shouted) == kb.evaluate(
        trained(ENTITY_TASK), rows
    )


@pytest.mark.parametrize("folder", ["same", "other"])
@pytest.mark.thorough
def test_resuming_by_name_checks_the_settings_but_may_go_on_for_longer(drugs, tmp_path, folder):
    flags = {**drugs[CLASSES], "max_steps": 2, "save_steps": 2}
    kb.train(**flags, output_dir=tmp_path / "same")
    flags |= {"resume_from_checkpoint": tmp_path / "same/checkpoint-2", "output_dir": tmp_path / folder, "max_steps": 4}
    with pytest.raises(ValueError, match="--seed was 42 and is now 1"):
        kb.train(**flags, seed=1)
    assert (kb.train(**flags).output_dir / "checkpoint-4").exists()


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_a_pack_or_an_unknown_backbone_in_place_of_a_model_is_named(cli, drugs, trained, tmp_path, command):
    file, config = drugs[CLASSES]["validation_file"], load_json(trained() / "config.json")
    cli(command, trained() / "pack", file, fails="is a pack, not a model")
    cli(command, trained(), file, encoding="utf9", fails="no text encoding")
    cli("link", trained(), file, encoding="utf9", fails="no text encoding")
    (tmp_path / "config.json").write_text(json.dumps({**config, "text_config": {"model_type": "newt"}}))
    cli(command, tmp_path, file, fails="A backbone of type 'newt' is not supported")


def test_values_are_taken_as_people_write_them(drugs):
    flags = drugs["text-classification"]
    taken = RunArguments.of(
        flags | {"resume_from_checkpoint": True, "negative_label": np.int64(0), "labels_under": np.array([1, 2])}
    )
    assert (taken.training.resume_from_checkpoint, taken.data.negative_label) == ("True", "0")
    assert taken.prior.labels_under == ("1", "2")
    for name in "learning_rate", "seed":
        with pytest.raises(ValueError, match=f"--{name} takes a"):
            RunArguments.of(flags | {name: True})


@pytest.mark.thorough
def test_a_flag_overrides_a_recipes_lists(drugs, tmp_path):
    (tmp_path / "recipe.yaml").write_text("seeds: [3, 4]\nfusions: [dekcor]\nmax_steps: 1\n")
    kb.ablate(
        tmp_path / "recipe.yaml", **drugs["text-classification"], seed=7, fusion="residual", output_dir=tmp_path / "out"
    )
    runs = [path.name for path in (tmp_path / "out/runs").iterdir()]
    assert runs and all("seed7" in name and "dekcor" not in name for name in runs)


@pytest.mark.parametrize("task", TASKS)
def test_a_task_that_a_graph_can_teach_has_a_default_backbone(task):
    if task in ("question-answering", "relation-classification"):
        with pytest.raises(ValueError, match="--model_name_or_path is missing"):
            RunArguments.of({"task": task})
    else:
        assert RunArguments.of({"task": task}).backbone == "sentence-transformers/all-MiniLM-L6-v2"
