import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
import transformers
from accelerate import Accelerator
from datasets import load_dataset
from peft import PeftModel
from tiny import PAIR, VOCABULARIES, wake, write_rows

from knowledge_bert import KnowledgeBertForSequenceClassification, KnowledgeBertTokenizer
from knowledge_bert.data.questions import locate_answer
from knowledge_bert.files.results import load_json, load_lines
from knowledge_bert.inference.checkpoints import open_checkpoint
from knowledge_bert.recipes import read_recipe, recipe_names
from knowledge_bert.runtime.decoding import Example
from knowledge_bert.runtime.fusions import FUSIONS
from knowledge_bert.runtime.reading_articles import Candidate, best_answer, best_span
from knowledge_bert.runtime.reading_windows import WindowRanker
from knowledge_bert.runtime.reading_words import LabelledSpan
from knowledge_bert.tasks import TASKS, QuestionAnswering, TokenClassification

LABELLING_TASKS = [name for name, task in TASKS.items() if not task.names_entities]
CLASSES = "text-classification"
FILLER = "We gave it today. Take this now. " * 6


def as_forward(logits_of):
    def forward(batch, outputs):
        return torch.from_numpy(logits_of(batch))

    forward.model = None
    return forward


ARTICLE = f"{FILLER}{PAIR} {FILLER}In children a heart attack is the main cause. {FILLER}"


def main_score(results, task):
    score = results["eval_accuracy" if task == CLASSES else "eval_f1"]
    return score if task == "question-answering" else 100 * score


@pytest.fixture
def make_task(backbone, pack):
    def make(kind, fusion="residual", family="bert", labels=None, **settings):
        tokenizer = KnowledgeBertTokenizer.from_backbone(
            backbone(family), pack(family), fusion, knowledge_on="both", max_knowledge_length=4
        )
        return kind(tokenizer, transformers.PreTrainedConfig(task_settings=settings, id2label=labels))

    return make


@pytest.mark.parametrize("task", LABELLING_TASKS)
def test_a_task_that_only_the_graph_can_solve_needs_the_real_graph(cli, drugs, trained, tmp_path, task):
    real = load_json(trained(task) / "eval_results.json")
    shuffled = cli("train", **drugs[task], vectors="shuffled", output_dir=tmp_path).rows[0]
    assert main_score(real, task) > 95 and main_score(shuffled, task) < 75
    again = cli("evaluate", trained(task), drugs[task]["validation_file"]).rows[0]
    assert again == {key: real[key] for key in again}
    assert load_json(trained(task) / "run_report.json")["coverage"]["eval"]["linked_share"] == 1


@pytest.mark.parametrize("fusion", FUSIONS)
@pytest.mark.parametrize("task", TASKS)
def test_every_fusion_trains_and_its_pipeline_agrees_with_predict(cli, drugs, tmp_path, task, fusion):
    flags = {**drugs[task], "fusion": fusion, "knowledge_on": "both", "max_steps": 2, "max_eval_samples": 4}
    flags["first_rows"] = True
    cli("train", **flags, output_dir=tmp_path)
    rows = load_lines(tmp_path / "eval_predictions.jsonl")
    examples = load_dataset("json", data_files=flags["validation_file"], cache_dir=tmp_path / "cache")[
        "train"
    ].to_list()[:4]
    pipe = transformers.pipeline(task, model=str(tmp_path), trust_remote_code=True, batch_size=3)
    if task == "entity-linking":
        assert pipe([each["text"] for each in examples]) == [{"entities": row["entities"]} for row in rows]
        assert [len(row["entities"]) for row in rows] == [1] * 4
    elif task == "token-classification":
        outputs = pipe([" ".join(each["tokens"]) for each in examples], aggregation_strategy="first")
        words = [
            [(each["start"], each["end"]) for each in found] for found in (*outputs, *(row["entities"] for row in rows))
        ]
        assert words[:4] == words[4:]
    else:
        key = TASKS[task].answer_key
        outputs = pipe([each["text"] for each in examples] if task == CLASSES else examples)
        assert [(each[key], pytest.approx(each["score"], abs=1e-4)) for each in outputs] == [
            (row[key], row["score"]) for row in rows
        ]
    text = "We gave it."
    (features,) = transformers.pipeline("feature-extraction", model=str(tmp_path), trust_remote_code=True)(text)
    assert np.shape(features) == (len(pipe.tokenizer(text)["input_ids"]), 32)


@pytest.mark.parametrize(
    "labels, metric, good",
    [
        ({"calming": ["a", "b"], "rousing": ["b", "c"]}, "eval_f1", lambda value: value > 0.95),
        ({"calming": 0.5, "rousing": -0.5}, "eval_mse", lambda value: value < 0.05),
    ],
)
def test_several_labels_and_numbers_are_learned(cli, drugs, tmp_path, labels, metric, good):
    flags = dict(drugs[CLASSES])
    for name in "train_file", "validation_file":
        flags[name] = write_rows(
            tmp_path / f"{name}.jsonl",
            [{**row, "label": labels[row["label"]]} for row in load_lines(Path(flags[name]))],
        )
    assert good(cli("train", **flags, output_dir=tmp_path / "out").rows[0][metric])


@pytest.mark.parametrize("fusion", FUSIONS)
@pytest.mark.parametrize("family", VOCABULARIES)
@pytest.mark.parametrize("gold", ["Stroke and fever", " heart attack is the main cause", "acetylsalicylic acid"])
def test_gold_spans_decode_back_to_the_gold_text(make_task, family, fusion, gold):
    task = make_task(
        QuestionAnswering, fusion, family, max_seq_length=90, doc_stride=45, max_windows=0, max_negative_windows=-1
    )
    example = Example("1", "", ("What is fever?", ARTICLE), [locate_answer(ARTICLE, gold, 0)])
    positions = {
        tuple(each["input_ids"]): (each["start_positions"], each["end_positions"])
        for each in task.features([example])[0]
    }
    assert 0 < sum(start > 0 for start, _ in positions.values()) < len(positions)

    def oracle(batch):
        logits = np.zeros((*batch["input_ids"].shape, 2))
        for row, ids, mask in zip(logits, batch["input_ids"], batch["attention_mask"], strict=True):
            row[positions[tuple(ids[mask.bool()].tolist())], [0, 1]] = 9
        return logits

    (prediction,) = task.predict(as_forward(oracle), [example], batch_size=2)
    assert prediction["answer"] == gold.strip() == ARTICLE[prediction["start"] : prediction["end"]]


@pytest.mark.parametrize("fusion", FUSIONS)
@pytest.mark.parametrize("family", VOCABULARIES)
def test_gold_entities_decode_back_through_sentences_and_windows(make_task, family, fusion):
    text = f"Stroke now. Take {'it and ' * 20}a heart attack fever. Then ASA."
    gold = [
        LabelledSpan(text.index(words), text.index(words) + len(words), "X")
        for words in ("Stroke", "heart attack", "fever", "ASA")
    ]
    task = make_task(TokenClassification, fusion, family, dict(enumerate(["O", "B-X", "I-X"])), max_seq_length=30)
    example = Example("1", "", (text,), label=gold)
    labels = {tuple(each["input_ids"]): each["labels"] for each in task.features([example])[0]}
    assert len(labels) > 3

    def oracle(batch):
        return 9 * np.eye(3)[np.maximum(labels[tuple(batch["input_ids"][0].tolist())], 0)][None]

    assert task.metrics(list(task.predict(as_forward(oracle), [example], batch_size=1)), [example])["f1"] == 1


def test_answerless_windows_are_capped_and_what_is_lost_is_counted(make_task):
    task = make_task(QuestionAnswering, max_seq_length=40, doc_stride=8, max_negative_windows=2)
    labels = [
        [locate_answer(ARTICLE, "children", 0)],
        [],
        [locate_answer(ARTICLE, "gout", 0)],
        [locate_answer(ARTICLE, FILLER, 0)],
    ]
    features, notes = task.features([Example("1", "", ("What of stroke?", ARTICLE), label) for label in labels])
    negatives = [task.tokenizer.decode(each["input_ids"]) for each in features if each["start_positions"] == 0]
    assert len(negatives) == 4 and "stroke and fever" in negatives[0]
    assert [count for what, count in notes.items() if "repaired" in what or "skipped" in what] == [1, 1, 1]


def test_the_graph_finds_the_window_with_a_synonym_and_an_article_is_linked_once(make_task, monkeypatch):
    def best(fusion):
        task = make_task(QuestionAnswering, fusion).but(max_seq_length=40, doc_stride=8)
        window, *_ = task.windows(Example("", "", ("Myocardial infarction?", ARTICLE)))
        return task, " ".join(task.assemble(window).tokens)

    assert "heart attack" not in best("none")[1]
    task, window = best("residual")
    assert "heart attack" in window
    linked, links = [], task.tokenizer.links_in
    monkeypatch.setattr(task.tokenizer, "links_in", lambda texts: linked.extend(texts) or links(texts))
    task.windows(Example("", "", ("Fever?", ARTICLE)))
    assert linked == ["Fever?"]


@pytest.mark.parametrize(
    "question, first, second",
    [
        ("What fever?", "what it does", "fever is common"),
        ("blood pressure", "pressure on blood", "high blood pressure"),
    ],
)
def test_ranking_counts_pairs_of_words_and_not_question_words(question, first, second):
    article = f"{first} {second} it is"
    ranges = [(0, len(first)), (len(first) + 1, len(first) + 1 + len(second)), (len(article) - 5, len(article))]
    assert WindowRanker(article, [], 1.2, 0.75).rank(question, [], ranges)[0] == 1


def test_the_best_span_is_legal_and_no_answer_needs_every_window():
    offsets = np.array([(0, 0), (0, 1), (2, 3), (0, 0), (4, 5), (6, 7)])
    starts, ends = np.array([0, 0, 5, 9, 0, 1.0]), np.array([0, 8.5, 0, 9, 4, 7.0])
    assert [best_span(starts, ends, offsets, limit)[3:] for limit in (1, 2, 3)] == [(0, 1), (2, 5), (2, 7)]
    unsure, sure = Candidate(1, 5, 0.1, 0, 1), Candidate(3, 2, 0.6, 2, 3)
    answers = [
        best_answer("a b", *each)["answer"] for each in (([unsure], True), ([unsure], False), ([unsure, sure], True))
    ]
    assert answers == ["", "a", "b"]


def test_predict_explains_and_an_edited_checkpoint_knows_a_new_drug(cli, trained, tmp_path):
    (tmp_path / "new.csv").write_text("head,relation,tail\nzzqq,is_a,calming\nqqzz,is_a,rousing\n")
    (tmp_path / "texts.txt").write_text("We gave zzqq today.\nWe gave qqzz today.\n")
    assert [row["explanation"] for row in cli("predict", trained(), tmp_path / "texts.txt", "--explain").rows] == [
        [],
        [],
    ]
    cli("edit", trained(), add=tmp_path / "new.csv", output_dir=tmp_path / "edited")
    rows = cli("predict", tmp_path / "edited", tmp_path / "texts.txt", "--explain").rows
    assert [row["label"] for row in rows] == ["calming", "rousing"]
    assert rows[0]["explanation"][0]["mentions"] == [{"sequence": 0, "start": 8, "end": 12, "text": "zzqq"}]
    # Without its link, the prior still knows the new name as a description.
    assert all(row["explanation"][0]["withheld"]["change"] < -0.01 for row in rows)


@pytest.mark.parametrize("task, key", [("token-classification", "lost"), ("question-answering", "answer")])
def test_the_other_tasks_explain_themselves(cli, drugs, trained, task, key):
    rows = cli("predict", trained(task), drugs[task]["validation_file"], "--explain", max_eval_samples=8).rows
    assert any(each["withheld"][key] not in ([], row.get("answer")) for row in rows for each in row["explanation"])


@pytest.mark.parametrize("task", [CLASSES, "token-classification"])
@pytest.mark.parametrize(
    "written, texts",
    [
        ("We gave it, today\r\n\r\nTake this, today\r\nNow\r\n", ["We gave it, today", "", "Take this, today", "Now"]),
        ('"It", she said; "now\n', ['"It", she said; "now']),
        ("id,text\n7,Take this\n", ["Take this"]),
    ],
)
def test_predict_takes_one_text_a_line(cli, trained, tmp_path, task, written, texts):
    (tmp_path / "texts.txt").write_bytes(written.encode())
    assert [row["text"] for row in cli("predict", trained(task), tmp_path / "texts.txt").rows] == texts


def test_a_column_of_mentions_replaces_the_linker(cli, drugs, trained, tmp_path):
    calming, rousing = (line.split()[0] for line in Path(drugs[CLASSES]["knowledge"]).read_text().splitlines()[:2])
    rows = [
        {"text": "We gave it today.", "mentions": [{"start": 8, "end": 10, "entity_id": drug}]}
        for drug in (calming, rousing, "x")
    ]
    assert [row["label"] for row in cli("predict", trained(), write_rows(tmp_path / "a.jsonl", rows[:2])).rows] == [
        "calming",
        "rousing",
    ]
    cli("predict", trained(), write_rows(tmp_path / "a.jsonl", rows), fails="a.jsonl, line 3: The mention")


@pytest.mark.thorough
def test_cross_validation_picks_one_epoch_on_validation_and_scores_every_fold_on_the_test_ids(cli, drugs, tmp_path):
    (tmp_path / "ids.json").write_text(json.dumps(dict.fromkeys(map(str, range(10)), "x")))
    flags = {
        **drugs[CLASSES],
        "validation_file": None,
        "num_train_epochs": 3,
        "fusion_learning_rate": 1e-3,
        "test_ids": tmp_path / "ids.json",
    }
    results = cli("train", **flags, num_folds=2, select_epoch=True, output_dir=tmp_path / "out").rows[0]

    def mean(epoch, split):
        return np.mean(
            [
                load_json(tmp_path / f"out/fold-{k}/epochs/{epoch}/{split}_results.json")[f"{split}_accuracy"]
                for k in (0, 1)
            ]
        )

    best = max([1, 2, 3], key=lambda epoch: mean(epoch, "eval"))
    assert (results["best_epoch"], results["eval_samples"], results["test_samples"]) == (best, 27, 10)
    assert results["test_accuracy"] == pytest.approx(mean(best, "test")) and results["test_majority_accuracy"] == 0.5
    predictions = load_json(tmp_path / f"out/fold-0/epochs/{best}/test_predictions.json")
    assert list(predictions) == list(map(str, range(10))) and set(predictions.values()) <= {"calming", "rousing"}


def test_a_data_set_by_name_no_training_and_going_on_from_a_checkpoint(cli, drugs, trained, tmp_path):
    flags = dict(drugs[CLASSES])
    (tmp_path / "set").mkdir()
    for split in "train", "validation":
        shutil.copy(flags.pop(f"{split}_file"), tmp_path / "set" / f"{split}.jsonl")
    flags |= {"dataset_name": tmp_path / "set", "model_name_or_path": trained(), "knowledge": None}
    expected = load_json(trained() / "eval_results.json")
    assert cli("train", **flags, do_train=False, output_dir=tmp_path / "a").rows == [expected]
    assert cli("train", **flags, max_steps=1, output_dir=tmp_path / "b").rows[0]["eval_accuracy"] > 0.9


# test_papers.py runs the other two, on backbones that fit them.
@pytest.mark.parametrize("recipe", sorted(set(recipe_names()) - {"covid-qa-cpu", "pubmedqa-nli"}))
@pytest.mark.thorough
def test_every_recipe_runs_on_a_slice(cli, drugs, tmp_path, monkeypatch, recipe):
    monkeypatch.setenv("PYSTOW_HOME", str(tmp_path))
    settings = read_recipe(recipe)
    flags = {
        key: drugs[settings["task"]][key]
        for key in ("model_name_or_path", "knowledge", "train_file", "validation_file", "use_cpu")
    }
    if settings.get("num_folds"):
        names = [line.split()[0] for line in Path(flags["knowledge"]).read_text().splitlines()]
        entities = write_rows(
            tmp_path / "entities.jsonl", [{"name": name, "definition": f"A drug, {name}."} for name in names]
        )
        flags |= {
            "validation_file": None,
            "fold": 1,
            "knowledge": [entities, flags["knowledge"]],
            "graph_embedding_epochs": 1,
            "definition_cache": tmp_path,
        }
    results = cli("train", recipe, **flags, num_train_epochs=1, output_dir=tmp_path / "out").rows[0]
    config = load_json(next((tmp_path / "out").glob("fold-1/config.json"), tmp_path / "out/config.json"))
    assert results["eval_samples"] > 0 and config["fusion"] == settings.get("fusion", "residual")


@pytest.mark.parametrize(
    "flags, message",
    [
        ({"train_file": "absent.csv"}, "absent.csv does not exist"),
        ({"text_column": "title"}, "no column 'title'"),
        ({"knowledge": "absent.tsv"}, "absent.tsv does not exist"),
        ({"vectors": "magic"}, "Choose from: auto"),
        ({"fusion": "magic"}, "Choose from: residual"),
        ({"lerning_rate": 1}, "Did you mean --learning_rate?"),
        ({"knowledge": None}, "--knowledge is missing"),
        ({"train_file": None}, "no training data"),
        ({"num_folds": 2}, "Remove the validation data"),
    ],
)
def test_a_mistake_is_reported_before_a_model_loads_or_a_folder_is_made(
    cli, drugs, tmp_path, monkeypatch, flags, message
):
    monkeypatch.delattr(transformers.PreTrainedModel, "from_pretrained")
    cli("train", **{**drugs[CLASSES], **flags}, output_dir=tmp_path / "out", fails=message)
    assert not (tmp_path / "out").exists()


def test_results_are_not_overwritten_without_the_flag(cli, drugs, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    cli("train", **drugs[CLASSES], output_dir=tmp_path, fails="--overwrite_output_dir")
    cli(
        "train",
        **drugs[CLASSES],
        output_dir=tmp_path,
        max_steps=1,
        max_seq_length=6,
        max_windows=2,
        overwrite_output_dir=True,
    )
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert load_json(tmp_path / "run_report.json")["notes"]["train"] == {
        "examples truncated to 2 windows of 6 tokens": 64
    }


def test_lora_is_saved_merged_and_as_an_adapter(cli, drugs, backbone, tmp_path):
    flags = drugs[CLASSES]
    assert cli("train", **flags, lora_rank=2, prior="none", output_dir=tmp_path).rows[0]["eval_accuracy"] > 0.9
    inputs = KnowledgeBertTokenizer.from_pretrained(tmp_path)(
        load_lines(Path(flags["train_file"]))[0]["text"], return_tensors="pt"
    )
    base = KnowledgeBertForSequenceClassification.from_backbone(backbone(), tmp_path / "pack")
    merged = KnowledgeBertForSequenceClassification.from_pretrained(tmp_path)
    assert not torch.equal(*(each.model.backbone.encoder.layer[0].output.dense.weight for each in (base, merged)))
    torch.testing.assert_close(
        PeftModel.from_pretrained(base, tmp_path / "adapter")(**inputs).logits,
        merged(**inputs).logits,
        atol=1e-4,
        rtol=1e-4,
    )


@pytest.mark.slow
def test_bf16_accumulation_checkpointing_compile_and_tensorboard_together(cli, drugs, tmp_path):
    flags = {
        "bf16": True,
        "gradient_accumulation_steps": 2,
        "per_device_train_batch_size": 8,
        "activation_checkpointing": True,
    }
    results = cli(
        "train", **drugs[CLASSES], **flags, torch_compile_backend="eager", report_to="tensorboard", output_dir=tmp_path
    ).rows[0]
    assert results["eval_accuracy"] > 0.9 and list(tmp_path.glob("runs/*/events.out.tfevents.*"))


@pytest.mark.parametrize("loop", ["Trainer", "Accelerate"])
def test_the_stock_trainer_and_a_plain_accelerate_loop_learn(drugs, trained, backbone, tmp_path, loop):
    flags, pack = drugs[CLASSES], trained() / "pack"
    tokenizer = KnowledgeBertTokenizer.from_backbone(backbone(), pack)
    model = KnowledgeBertForSequenceClassification.from_backbone(backbone(), pack)
    rows = load_dataset(
        "json", data_files={"train": flags["train_file"], "dev": flags["validation_file"]}, cache_dir=tmp_path
    )
    rows = rows.map(
        lambda row: {**tokenizer(row["text"]), "labels": int(row["label"] == "calming")},
        remove_columns=["text", "label"],
    )
    collate = transformers.DataCollatorWithPadding(tokenizer)
    if loop == "Trainer":
        arguments = transformers.TrainingArguments(tmp_path, learning_rate=5e-3, num_train_epochs=5, use_cpu=True)
        transformers.Trainer(model, arguments, train_dataset=rows["train"], processing_class=tokenizer).train()
    else:
        accelerator = Accelerator(cpu=True)
        loader = torch.utils.data.DataLoader(rows["train"], batch_size=8, collate_fn=collate)
        model, optimizer, loader = accelerator.prepare(
            model.train(), torch.optim.AdamW(model.parameters(), 3e-3), loader
        )
        for batch in [*loader] * 5:
            accelerator.backward(model(**batch).loss)
            optimizer.step()
            optimizer.zero_grad()
    batch = collate(rows["dev"].to_list())
    assert (model.eval()(**batch).logits.argmax(-1) == batch["labels"]).float().mean() > 0.9


@pytest.mark.parametrize(
    "task, fusion",
    [*((task, "residual") for task in LABELLING_TASKS), *((CLASSES, each) for each in ("dekcor", "k2e", "kbert"))],
)
@pytest.mark.slow
def test_onnx_gives_pytorchs_outputs(cli, backbone, pack, tmp_path, task, fusion):
    tokenizer = KnowledgeBertTokenizer.from_backbone(backbone(), pack(), fusion)
    for each in tokenizer, wake(TASKS[task].model_class.from_backbone(backbone(), pack(), fusion)):
        each.save_pretrained(tmp_path / "torch")
    cli("export", tmp_path / "torch", output_dir=tmp_path / "onnx")
    assert "knowledge_ids" in [
        each.name for each in onnxruntime.InferenceSession(tmp_path / "onnx/model.onnx").get_inputs()
    ]
    fixed = {"spans": [1, 2, 1, 3], "statements": [1, 3] + [0] * 6} if task == "relation-classification" else {}
    for texts in [PAIR, "fever", "it"], ["fever"]:
        batch = tokenizer.pad([{**tokenizer(text), **fixed} for text in texts], return_tensors="pt")
        exported, expected = (
            open_checkpoint(str(tmp_path / name), None, None, None)[1](batch) for name in ("onnx", "torch")
        )
        assert np.allclose(exported, expected, atol=1e-4)


@pytest.mark.thorough
def test_an_int8_export_predicts_as_the_model_does(cli, drugs, trained, tmp_path):
    cli("export", trained(), "--int8", output_dir=tmp_path)
    exported, expected = (
        [row["label"] for row in cli("predict", name, drugs[CLASSES]["validation_file"]).rows]
        for name in (tmp_path, trained())
    )
    assert exported == expected and b"MatMulInteger" in (tmp_path / "model.onnx").read_bytes()


def test_an_export_never_stands_in_for_the_model_beside_it(cli, drugs, trained, tmp_path):
    folder, file = shutil.copytree(trained(), tmp_path / "model"), drugs[CLASSES]["validation_file"]
    cli("export", folder, "--overwrite_output_dir", output_dir=folder, fails="--output_dir of its own")
    (folder / "model.onnx").write_bytes(b"of an earlier model")
    assert cli("predict", folder, file).rows == cli("predict", trained(), file).rows


def test_questions_in_any_order_read_each_article_once(make_task, monkeypatch):
    task, linked = make_task(QuestionAnswering), []
    links = task.tokenizer.links_in
    monkeypatch.setattr(task.tokenizer, "links_in", lambda texts: linked.extend(texts) or links(texts))
    examples = [Example(str(index), "", ("What?", context)) for index, context in enumerate(["fever", "stroke"] * 20)]
    predictions = task.predict(as_forward(lambda batch: np.zeros((*batch["input_ids"].shape, 2))), examples)
    assert [(each["id"], each["answer"]) for each in predictions] == [(each.id, each.texts[1]) for each in examples]
    assert [text for text in linked if text != "What?"] == ["fever", "stroke"]


def test_a_failed_start_neither_loses_results_nor_blocks_the_next(cli, drugs, pack, tmp_path):
    flags = {**drugs["question-answering"], "output_dir": tmp_path / "out", "max_steps": 1}
    cli("train", **flags, max_seq_length=12, doc_stride=8, fails="lower the stride")
    cli("train", **flags)
    pack("roberta").save_pretrained(tmp_path / "other")
    cli(
        "train", **{**flags, "knowledge": tmp_path / "other"}, overwrite_output_dir=True, fails="built for the backbone"
    )
    assert (tmp_path / "out/model.safetensors").exists()
