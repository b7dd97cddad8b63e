"""A model gives one answer, by whichever route it is asked."""

import inspect
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
import transformers
from datasets import Dataset
from huggingface_hub import ModelCard

import knowledge_bert as kb
from knowledge_bert.files.results import load_json, load_lines
from knowledge_bert.runtime.tokenization import KnowledgeBertTokenizer
from knowledge_bert.tasks import TASKS

CLASSES, TAGS, QUESTIONS = "text-classification", "token-classification", "question-answering"
KINDS = {
    **{task: (task, "bert", {}) for task in TASKS},
    "several labels": (CLASSES, "bert", {"problem_type": "multi_label_classification"}),
    "entities as labels": (CLASSES, "bert", {"labels_from_graph": True, "max_seq_length": 24}),
    "RoBERTa's words": (TAGS, "roberta", {}),
}


def rows_of(flags):
    """A short row, and one that is far longer than any input."""
    rows = load_lines(Path(flags["validation_file"]))
    texts = [row.get("text") or row.get("context") or " ".join(row["tokens"]) + "." for row in rows]
    key = "context" if flags["task"] == QUESTIONS else "text"
    others = {name: rows[0][name] for name in ("question", "head", "tail") if name in rows[0]}
    return [{key: text, **others} for text in (texts[0], " ".join(texts * 3))]


def assert_same(found, expected):
    if isinstance(expected, dict):
        for key in expected.keys() - {"id"}:
            assert_same(found[key], expected[key])
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        assert found == pytest.approx(expected, abs=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_every_route_gives_one_answer(cli, drugs, backbone, bare_python, tmp_path, kind):
    (task, family, more), folder = KINDS[kind], tmp_path / "model"
    flags = {**drugs[task], "model_name_or_path": backbone(family), "num_train_epochs": 2, **more}
    run, rows = kb.train(**flags, output_dir=folder), rows_of(flags)
    expected = run.predict(rows)
    assert_same(kb.load(folder).predict(rows), expected)
    if task == TAGS:
        assert len(expected[1]["entities"]) == 168
    if task != "entity-linking":
        cli("export", folder, output_dir=tmp_path / "onnx")
        assert_same(kb.load(tmp_path / "onnx").predict(rows), expected)

    code = """
import transformers
tasks, rows = json.loads(sys.argv[1])
print(json.dumps([transformers.pipeline(task, model="model", trust_remote_code=True)(rows) for task in tasks]))
"""
    names = [task, ModelCard.load(folder / "README.md").data.pipeline_tag]
    for piped in bare_python(code, json.dumps([names, rows])):
        answers = [{"entities": each} for each in piped] if task == TAGS else piped
        assert_same(answers, [{key: each[key] for key in each if key != "text"} for each in expected])


def test_a_pipeline_takes_the_arguments_of_transformers_own(trained):
    classify, tag = (
        transformers.pipeline(task, str(trained(task)), trust_remote_code=True) for task in (CLASSES, TAGS)
    )
    text = "We gave it."
    (best,), ranked = classify(text, truncation=True), classify(text, top_k=None)
    assert ranked[0] == {"label": best["label"], "score": best["score"]} and len(ranked) == 2
    assert classify([text], top_k=1) == [ranked[:1]] and list(classify(iter([text]))) == [best]
    text = f"We gave {tag.tokenizer.lexicon.name(1)} today."
    (entity,) = tag(text, aggregation_strategy="first", stride=8)
    assert (entity["word"], entity["entity_group"]) == (text[8:14], "calming")
    with pytest.raises(ValueError, match="does not take function_to_apply"):
        classify(text, function_to_apply="none")


def test_frames_and_columns_are_read_as_their_rows(trained):
    pipe = transformers.pipeline("sentiment-analysis", str(trained()), trust_remote_code=True)
    texts, model = ["We gave it.", "We gave it today. " * 200], kb.load(trained())
    assert pipe(pd.DataFrame({"text": texts})) == pipe(texts) and pipe(texts, max_windows=1)[1]["truncated"]
    assert model.predict(Dataset.from_dict({"text": texts})["text"]) == model.predict(texts)


@pytest.mark.parametrize(
    "task, inputs, arguments, message",
    [
        (CLASSES, ["a", {"text": "a", "text_pair": "b"}], {}, "Input 2: the model was trained on single texts"),
        (CLASSES, ["a", None], {}, "Input 2 has no text"),
        (CLASSES, "a", {"text_pair": ["b"]}, "no text_pair as a string"),
        (CLASSES, "a", {"top_k": -1}, "top_k is -1"),
        (CLASSES, "a", {"max_length": "8"}, "max_seq_length is '8'"),
        (TAGS, "a", {"stride": -5}, "doc_stride is -5"),
    ],
)
def test_a_pipeline_names_a_wrong_input(trained, task, inputs, arguments, message):
    with pytest.raises(ValueError, match=message):
        transformers.pipeline(task, str(trained(task)), trust_remote_code=True)(inputs, **arguments)


@pytest.mark.parametrize("task", TASKS)
def test_a_loaded_model_needs_its_folder_no_more_and_runs_in_half_precision(drugs, trained, tmp_path, task):
    folder, file = shutil.copytree(trained(task), tmp_path / "model"), drugs[task]["validation_file"]
    full, half = kb.load(folder), kb.load(folder, device="cpu", dtype="bfloat16")
    expected = load_json(folder / "eval_results.json")
    shutil.rmtree(folder)
    assert half.model.base_model.backbone.dtype == torch.bfloat16
    for model in full, full, half:
        metric = f"eval_{model.task.main_metric}"
        assert model.evaluate(file)[metric] == pytest.approx(expected[metric], rel=0.05 * (model is half))


@pytest.mark.parametrize(
    "arguments, message",
    [({"device": "abacus"}, "The device"), ({"dtype": "int8"}, "Choose from"), ({"revision": "v1"}, "is a folder")],
)
def test_load_names_a_wrong_argument(trained, arguments, message):
    with pytest.raises(ValueError, match=message):
        kb.load(trained(), **arguments)


@pytest.mark.slow
def test_a_revision_is_loaded_and_a_token_is_sent(hub, python, drugs):
    code = """
import contextlib, io, knowledge_bert as kb
from knowledge_bert.cli import main
flags = {**json.loads(sys.argv[1]), "push_to_hub": True, "hub_model_id": "me/model", "hub_token": "hf_other"}
runs = [kb.train(**flags, output_dir="a"), kb.train(**flags, output_dir="b", hub_revision="next", prior="none")]
loaded = [kb.load("me/model"), kb.load("me/model", revision="next")]
with contextlib.redirect_stdout(io.StringIO()) as out:
    main(["predict", "me/model", flags["validation_file"], "--revision", "next"])
scores = [each.predict(flags["validation_file"])[0]["score"] for each in runs + loaded]
print(json.dumps([*scores, json.loads(out.getvalue().splitlines()[0])["score"]]))
"""
    first, second, *loaded = python(code, json.dumps(drugs[CLASSES], default=str), env=hub.env)
    assert first != pytest.approx(second) and loaded == pytest.approx([first, second, second])
    assert hub.committers == {"Bearer hf_other"}


@pytest.mark.parametrize("task", TASKS)
def test_a_text_is_linked_once(drugs, monkeypatch, task):
    linked, find = [], KnowledgeBertTokenizer.links_in

    def counted(tokenizer, texts, given=None):
        is_of_phrases = inspect.currentframe().f_back.f_globals["__name__"].endswith(".linker")
        linked.extend(texts if given is None and not is_of_phrases else ())
        return find(tokenizer, texts, given)

    monkeypatch.setattr(KnowledgeBertTokenizer, "links_in", counted)
    run = kb.train(**{**drugs[task], "num_train_epochs": 1})
    for _ in "training", "predicting":
        assert len(linked) >= 28 and len(linked) == len(set(linked))
        linked.clear()
        run.predict(drugs[task]["validation_file"], batch_size=64)


@pytest.mark.parametrize(
    "task, change",
    [
        (CLASSES, lambda config: config.update(output_gain=1)),
        (CLASSES, lambda config: config["prior"]["settings"].update(temperature=1)),
        ("entity-linking", lambda config: config["prior"]["settings"].update(spelling_share=0.1)),
        (QUESTIONS, lambda config: config["task_settings"].update(max_answer_length=1)),
    ],
)
def test_the_numbers_of_an_answer_are_in_the_config(drugs, trained, tmp_path, task, change):
    folder, rows = shutil.copytree(trained(task), tmp_path / "model"), rows_of(drugs[task])[:1]
    config = load_json(folder / "config.json")
    assert config["knowledge_bert_version"] == kb.__version__
    assert config["task_settings"].keys() >= TASKS[task].default_settings.keys()
    change(config)
    (folder / "config.json").write_text(json.dumps(config))
    assert kb.predict(folder, rows) != kb.predict(trained(task), rows)


def test_a_checkpoint_ships_only_its_own_tasks_code(trained):
    shipped = {path.stem for path in trained().glob("*.py")}
    assert "pipeline_classification" in shipped
    assert not [name for name in shipped if name.endswith(("answering", "articles", "tagging")) or "linker" in name]
