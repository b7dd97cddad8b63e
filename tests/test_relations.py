"""Relation classification: the spans, what the graph states between them, and micro F1."""

import random

import pandas as pd
import pytest
import torch
import transformers
from tiny import VOCABULARIES, write_rows

import knowledge_bert as kb
from knowledge_bert.files.results import load_json, write_json
from knowledge_bert.runtime.decoding import Example
from knowledge_bert.runtime.fusions import FUSIONS
from knowledge_bert.runtime.modeling_families import FAMILIES
from knowledge_bert.runtime.reading_pairs import PairReader, in_words, span_in, statements_between

TASK = "relation-classification"
ROW = {"text": "Aspirin prevents stroke.", "head": {"start": 0, "end": 7}, "tail": {"start": 17, "end": 23}}


def words_at(tokenizer, inputs):
    first, stop, second, last = inputs["spans"]
    parts = inputs["input_ids"][first:stop], inputs["input_ids"][second:last]
    return [tokenizer.decode(each, skip_special_tokens=True).strip().lower() for each in parts]


@pytest.mark.parametrize("fusion", FUSIONS)
@pytest.mark.parametrize("family", VOCABULARIES)
@pytest.mark.parametrize("filler", [1, 60])
def test_both_spans_are_found_in_the_input_however_far_apart(backbone, pack, family, fusion, filler):
    tokenizer = kb.KnowledgeBertTokenizer.from_backbone(backbone(family), pack(family), fusion, max_knowledge_length=3)
    text = f"{'it ' * filler}stroke {'and fever ' * filler}aspirin{' now' * filler}"
    spans = [(text.index(words), text.index(words) + len(words)) for words in ("aspirin", "stroke")]
    inputs, is_cut = PairReader(tokenizer, 64, 3, 6, 200).inputs(text, spans, tokenizer.links_in([text])[0])
    assert words_at(tokenizer, inputs) == ["aspirin", "stroke"]
    assert len(inputs["input_ids"]) <= 64 and is_cut == (filler > 1)
    assert any(inputs["statements"]) == (fusion != "none")


@pytest.mark.parametrize(
    "spans, words",
    [
        ([(0, 12), (6, 12)], ["heart", "attack"]),
        ([(0, 5), (0, 5)], ["heart", "heart"]),
        ([(6, 12), (0, 5)], ["attack", "heart"]),
    ],
)
def test_spans_may_overlap_or_cut_a_link(backbone, pack, spans, words):
    tokenizer, text = kb.KnowledgeBertTokenizer.from_backbone(backbone(), pack()), "heart attack"
    inputs, _ = PairReader(tokenizer, 64, 3, 6, 200).inputs(text, spans, tokenizer.links_in([text])[0])
    assert [found.split()[0] for found in words_at(tokenizer, inputs)] == words


def test_what_the_graph_states_between_two_entities(backbone):
    triples = [("ant", "is_a", "bug"), ("bug", "is_a", "animal"), ("bee", "is_a", "bug"), ("bee", "stings", "ant")]
    lexicon = kb.build(kb.KnowledgeGraph.from_records(triples=triples), backbone=backbone()).lexicon

    def stated(*names):
        rows = list(map(lexicon.row, names))
        return [in_words(lexicon, each, *rows) for each in statements_between(lexicon, *rows, 6, 200)]

    assert stated("ant", "bee") == ["bee stings ant", "ant and bee are each is_a one entity"]
    assert stated("ant", "bug") == stated("bug", "ant") == ["ant is_a bug"]
    assert stated("animal", "ant") == ["ant is_a ... is_a animal"]
    assert (stated("ant", "ant"), stated("ant", "absent")) == (["both are ant"], [])


@pytest.fixture(scope="module")
def pairs(backbone):
    """Only a triple between the two names tells the labels apart, and no validation name is in training."""
    names = ["".join(random.Random(number).choices("bcdfgklmnprtv", k=6)) for number in range(240)]
    triples = [(names[at], "blocks", names[at + 1]) for at in range(0, 240, 2)]
    rows = [
        {"text": f"{names[at]} and {names[other]}", "head": [0, 6], "tail": [11, 17], "label": label}
        for at in range(0, 240, 2)
        for other, label in ((at + 1, "blocks"), (at ^ 3, "none"))
    ]
    return {
        "task": TASK,
        "model_name_or_path": backbone(),
        "knowledge": kb.KnowledgeGraph.from_records(triples=triples),
        "train_dataset": rows[:160],
        "eval_dataset": rows[160:],
        "negative_label": "NONE",
        "num_train_epochs": 6,
        "head_learning_rate": 0.03,
        "fusion_learning_rate": 0,
    }


@pytest.mark.thorough
def test_a_stated_triple_teaches_explains_and_is_lost_to_the_controls(pairs):
    run = kb.train(**pairs)
    (explained,) = run.predict(pairs["eval_dataset"][:1], explain=True)
    head, tail = explained["head"]["text"], explained["tail"]["text"]
    assert explained["graph_states"] == [f"{head} blocks {tail}"] and run.metrics["eval_f1"] > 0.9
    assert all(each["withheld"]["change"] < -0.2 for each in explained["explanation"])
    (condition,) = kb.ablate(**pairs, seeds=[0]).results["conditions"]
    assert condition["knowledge"]["mean"] > 90 > 75 > max(condition[arm]["mean"] for arm in ("none", "shuffled"))


def test_micro_f1_leaves_the_negative_label_out(pairs):
    task = kb.train(**{**pairs, "num_train_epochs": 0}).task
    examples = [Example("", "", ("a",), label) for label in ("blocks", "blocks", "none", "none", "none")]
    predictions = [{"label": label} for label in ("blocks", "none", "blocks", "blocks", "none")]
    assert task.metrics(predictions, examples) == {"precision": 1 / 3, "recall": 0.5, "f1": 0.4, "accuracy": 0.4}
    right, count = map(sum, zip(*map(task.item_score, predictions, examples), strict=True))
    assert right / count == 40
    with pytest.raises(ValueError, match="Choose from: blocks, none"):
        kb.train(**{**pairs, "negative_label": "other"})


@pytest.mark.thorough
def test_the_defaults_balance_the_classes_and_leave_the_vectors_out(pairs):
    flags = {**pairs, "fusion_learning_rate": None, "negative_label": None, "max_steps": 3}
    run = kb.train(**flags)
    settings = run.model.config.task_settings
    assert (settings["negative_label"], settings["max_seq_length"], run.model.config.mention_dropout) == ("none", 64, 0)
    assert not run.model.model.fusion.projection.weight.any()
    assert kb.train(**{**flags, "fusion_learning_rate": 0.01}).model.model.fusion.projection.weight.any()
    assert not kb.train(**{**flags, "negative_label": ""}).model.config.task_settings["negative_label"]
    assert "truncated" in run.predict([{"text": "it " * 200, "head": [0, 299], "tail": [300, 302]}])[0]
    skewed = {**flags, "train_dataset": pairs["train_dataset"][1::2] + pairs["train_dataset"][:4]}
    default, balanced, plain = (
        kb.train(**skewed, class_balance=each).model.head.classifier.bias for each in (None, 0.5, 0)
    )
    assert torch.equal(default, balanced) and not torch.equal(default, plain)


def test_spans_may_be_objects_words_cells_or_columns(trained, tmp_path):
    (expected,) = kb.predict(trained(TASK), [ROW])
    pd.DataFrame([ROW]).to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "b.csv").write_text(
        "Sentence;head_start;head_end;tail_start;tail_end\nAspirin prevents stroke.;0;8;17;23.0"
    )
    for data in tmp_path / "a.csv", tmp_path / "b.csv", [{**ROW, "head": "Aspirin", "tail": (16, 23)}]:
        assert kb.predict(trained(TASK), data) == [expected]


@pytest.mark.parametrize(
    "change, message",
    [
        ({"head": None}, "is not a span"),
        ({"head": {"start": 7, "end": 8}}, "covers no word"),
        ({"tail": {"start": 17, "end": 99}}, "covers no word"),
        ({"tail": {"start": 16, "end": 22, "text": "stroke"}}, "has the offsets of ' strok'"),
        ({"tail": "spirin"}, "stands 0 times"),
        ({"text": "Aspirin or aspirin, and a stroke", "head": "ASPIRIN"}, "such as [0, 7]"),
        ({"text": "it " * 300, "head": [0, 890]}, "alone take more than"),
        ({"text": "\u200b" * 8 + "prevents stroke."}, "no character that the tokenizer keeps"),
        ({"label": None}, "needs one label"),
    ],
)
def test_a_bad_row_is_named(cli, trained, tmp_path, change, message):
    file = write_rows(tmp_path / "a.jsonl", [{**ROW, "label": "calming"}, {**ROW, "label": "calming", **change}])
    assert "a.jsonl, line 2" in cli("evaluate", trained(TASK), file, fails=message).err


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_reads_the_spans_whatever_the_padding(backbone, pack, family, tmp_path):
    name = backbone(family, transformers.AutoModelForSequenceClassification)
    tokenizer = kb.KnowledgeBertTokenizer.from_backbone(name, pack(family))
    model = kb.KnowledgeBertForRelationClassification.from_backbone(name, pack(family))
    assert model.untrained_modules == ("head.classifier.", "head.statements.")
    rows = [{**tokenizer(text), "spans": [1, 2, 2, 3]} for text in ("it is", "it is a drug for pain")]
    alone = model(**tokenizer.pad(rows[:1], return_tensors="pt")).logits[0]
    torch.testing.assert_close(model(**tokenizer.pad(rows, return_tensors="pt")).logits[0], alone, atol=1e-5, rtol=1e-4)
    swapped = tokenizer.pad([{**rows[0], "spans": [2, 3, 1, 2]}], return_tensors="pt")
    model.save_pretrained(tmp_path)
    assert not torch.allclose(type(model).from_pretrained(tmp_path)(**swapped).logits[0], alone)


@pytest.mark.parametrize(
    "text, given, span",
    [
        ("Ethanol blocks methanol.", "ethanol", (0, 7)),
        ("Ethanol or ethanol", "ethanol ", (11, 18)),
        ("我爱北京的C++", "北京", (2, 4)),
        ("我爱北京的C++", "C++", (5, 8)),
        ("a fever", kb.Mention(2, 7, "fever", "D8", "fever"), (2, 7)),
    ],
)
def test_words_are_found_as_whole_words(text, given, span):
    assert span_in(text, given, "head") == span


def test_words_beside_offset_columns_are_checked(trained):
    row = {"text": ROW["text"], "head": "Aspirin", "head_start": 0, "head_end": 6, "tail": "stroke"}
    with pytest.raises(ValueError, match="has the offsets of 'Aspiri'"):
        kb.predict(trained(TASK), [row])


def test_shifted_offsets_are_counted(cli, trained, tmp_path):
    label = load_json(trained(TASK) / "config.json")["id2label"]["0"]
    rows = [ROW, ROW | {"text": f" {ROW['text']}"}, {"text": "我爱北京", "head": "我", "tail": "北京"}]
    write_rows(tmp_path / "rows.jsonl", [row | {"label": label} for row in rows])
    assert "2 spans starting or ending inside a word" in cli("evaluate", trained(TASK), tmp_path / "rows.jsonl").err


@pytest.mark.thorough
def test_going_on_keeps_the_negative_label_only_with_its_labels_and_counts_relations(pairs, tmp_path):
    kb.train(**pairs, max_steps=1, output_dir=tmp_path)
    config = load_json(tmp_path / "config.json")
    rows, flags = pairs["train_dataset"][:4], {"task": TASK, "model_name_or_path": tmp_path, "max_steps": 1}
    assert kb.train(**flags, train_dataset=rows).model.config.task_settings["negative_label"] == "none"
    write_json(tmp_path / "config.json", {**config, "num_relations": 0})
    other = kb.train(**flags, train_dataset=[{**row, "label": row["label"][0]} for row in rows])
    assert "negative_label" not in other.model.config.task_settings and other.model.config.num_relations == 1

    head, tail = rows[1]["text"].split(" and ")
    kb.edit_knowledge(other.model, other.tokenizer, kb.KnowledgeGraph.from_records(triples=[(head, "cures", tail)]))
    assert other.predict(rows[1:2], explain=True)[0]["graph_states"] == []  # the model has learned nothing of "cures"


@pytest.mark.parametrize(
    "labels, negative", [("cause other unrelated", "unrelated"), ("cause other none", "none"), ("cause other", "")]
)
def test_going_on_keeps_the_negative_label(drugs, tmp_path, labels, negative):
    flags = {**drugs["relation-classification"], "train_file": None, "validation_file": None, "max_steps": 1}
    rows = [{"text": "aspirin and fever", "head": "aspirin", "tail": "fever", "label": each} for each in labels.split()]
    kb.train(**flags, train_dataset=rows, negative_label=negative, output_dir=tmp_path)
    again = kb.train(**flags | {"model_name_or_path": tmp_path, "knowledge": None}, train_dataset=rows)
    assert again.model.config.task_settings["negative_label"] == negative
