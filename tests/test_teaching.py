"""The graph as a teacher: models with no labels, and what labels do to them."""

import html.parser
import json
import logging
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from peft import PeftModel
from safetensors.torch import load_file
from tiny import write_rows

import knowledge_bert as kb
from knowledge_bert.ablation.curve import describe_worth, labels_needed
from knowledge_bert.files.results import load_json, load_lines
from knowledge_bert.knowledge.finding import Finder
from knowledge_bert.priors.grounding import evident_roots
from knowledge_bert.priors.stacking import Weights, best_threshold, left_out_changes, stack
from knowledge_bert.priors.tagger import TypedMention, tagger_weight
from knowledge_bert.runtime.modeling_families import FAMILIES
from knowledge_bert.tasks.ranking import ranking_metrics

CLASSES, TAGS = "text-classification", "token-classification"
MULTIPLE = "multi_label_classification"
MEANINGS = {"calming": "calming", "rousing": "rousing"}


@pytest.fixture(scope="module")
def untaught(drugs):
    """For a task, the flags of a run with no training data."""
    return lambda task=CLASSES, **flags: {**drugs[task], "train_file": None, "label_entities": MEANINGS, **flags}


@pytest.fixture(scope="module")
def taught(untaught, tmp_path_factory):
    return {task: kb.train(**untaught(task), output_dir=tmp_path_factory.mktemp("taught")) for task in (CLASSES, TAGS)}


@pytest.fixture
def small(graph, backbone):
    return {"task": CLASSES, "model_name_or_path": backbone(), "knowledge": graph, "use_cpu": True}


def dev_rows(drugs, task=CLASSES):
    return load_lines(Path(drugs[task]["validation_file"]))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("task", [CLASSES, TAGS])
def test_with_no_labels_the_model_is_the_graphs_answer(untaught, backbone, task, family):
    run = kb.train(**untaught(task, model_name_or_path=backbone(family)))
    assert run.metrics["eval_f1"] > 0.9 and run.report["examples"] == {"eval": 56}


@pytest.mark.parametrize("task", [CLASSES, TAGS])
@pytest.mark.parametrize(
    "flags", [{"vectors": "shuffled"}, {"vectors": "random"}, {"fusion": "none"}, {"prior": "none"}]
)
def test_the_controls_get_no_true_knowledge_through_the_prior(untaught, task, flags):
    assert kb.train(**untaught(task, **flags)).metrics["eval_f1"] < 0.7


def test_the_names_control_knows_the_labels_names_and_nothing_else(untaught):
    run = kb.train(**untaught(fusion="none", prior="names"))
    assert run.metrics["eval_accuracy"] < 0.7
    assert [each["label"] for each in run.predict(["rousing", "calming"])] == ["rousing", "calming"]


@pytest.mark.slow
def test_a_taught_checkpoint_needs_only_transformers(taught, drugs, bare_python):
    texts = [row["text"] for row in dev_rows(drugs)[:4]]
    code = """
from transformers import pipeline
texts = sys.argv[3:]
classify, tag = (pipeline(task, model=folder, trust_remote_code=True) for task, folder in zip(["text-classification", "ner"], sys.argv[1:]))
found = [[each["entity_group"] for each in entities] for entities in tag(texts, aggregation_strategy="first")]
print(json.dumps([[each["score"] for each in classify(texts, batch_size=3)], found]))
"""
    scores, found = bare_python(code, taught[CLASSES].output_dir, taught[TAGS].output_dir, *texts)
    assert scores == pytest.approx([each["score"] for each in taught[CLASSES].predict(texts)], abs=1e-4)
    assert found == [["calming"], ["rousing"]] * 2


@pytest.mark.parametrize("task", [CLASSES, TAGS])
@pytest.mark.slow
def test_an_export_predicts_and_explains_as_the_model_does(cli, taught, drugs, tmp_path, task):
    cli("export", taught[task].output_dir, output_dir=tmp_path)
    texts = ["We gave it today. Take this now.", *(row["text"] for row in dev_rows(drugs)[:3])]
    exported = json.dumps(kb.predict(tmp_path, texts, explain=True))
    nearly = json.loads(exported, parse_float=lambda text: pytest.approx(float(text), abs=1e-3))
    assert taught[task].predict(texts, explain=True) == nearly


def test_an_explanation_names_the_entities_that_spoke_for_the_label(taught, drugs):
    drug = dev_rows(drugs)[0]["text"].split()[2]
    (prediction,) = taught[CLASSES].predict([drug], explain=True)
    assert (prediction["spoke_for"][0]["name"], prediction["spoke_for"][0]["label"]) == (drug, "calming")
    assert prediction["explanation"][0]["withheld"]["change"] < 0
    assert {each["label"] for each in prediction["spoke_for"]} == {"calming"}


def test_the_log_and_the_card_say_what_the_labels_mean_and_that_nothing_was_checked(untaught, taught, tmp_path, caplog):
    caplog.set_level(logging.INFO, "knowledge_bert")
    kb.train(**untaught(validation_file=None, label_entities={"<b>": "calming", "up": "rousing"}), output_dir=tmp_path)
    card = (tmp_path / "README.md").read_text()
    assert (
        "<b> stands for: calming, and 60 below" in caplog.text
        and "| &lt;b&gt; stands for | calming, and 60 below |" in card
    )
    assert "Nobody has checked" in card and "Nobody" not in (taught[CLASSES].output_dir / "README.md").read_text()


@pytest.mark.parametrize("task", [CLASSES, TAGS])
@pytest.mark.thorough
def test_labels_overrule_a_wrong_table_and_may_be_added_later(drugs, taught, task):
    wrong = {"calming": "rousing", "rousing": "calming"}
    assert kb.train(**drugs[task], label_entities=wrong).metrics["eval_f1"] > 0.9
    flags = {**drugs[task], "knowledge": None, "model_name_or_path": taught[task].output_dir, "max_steps": 2}
    later = kb.train(**flags)
    assert later.metrics["eval_f1"] > 0.9 and later.model.config.prior == taught[task].model.config.prior
    with pytest.raises(ValueError, match="already has its labels and its prior"):
        kb.train(**flags, label_entities=wrong)


def test_other_labels_leave_a_checkpoints_prior_out(drugs, taught):
    flags = {"task": CLASSES, "model_name_or_path": taught[CLASSES].output_dir, "max_steps": 1}
    run = kb.train(**flags, train_dataset=[{"text": "a", "label": "x"}, {"text": "b", "label": "y"}])
    assert run.model.prior is None and "name" not in run.predict(["a"])[0]


def test_without_a_table_the_examples_teach_the_prior(drugs):
    rows = {
        name: [{**row, "label": row["label"][::-1]} for row in load_lines(Path(drugs[CLASSES][file]))]
        for name, file in (("train_dataset", "train_file"), ("eval_dataset", "validation_file"))
    }
    run = kb.train(**{**drugs[CLASSES], "train_file": None, "validation_file": None, "num_train_epochs": 0}, **rows)
    assert run.metrics["eval_accuracy"] > 0.9 and ("gnimlac stands for", "no entity") in run.report["prior"]["facts"]


def test_a_useless_scorer_loses_its_weight_and_a_true_one_gains():
    random = np.random.default_rng(0)
    targets = np.eye(4, dtype=np.float32)[random.integers(4, size=400)]
    noise = random.standard_normal((2, 400, 4), np.float32)
    found = stack(
        {"noise": noise[0], "true": targets + noise[1] / 2}, targets, Weights({"noise": 5, "true": 1}), stiffness=0.05
    )
    assert found.scorers["noise"] < 0.3 and found.scorers["true"] == pytest.approx(4, abs=0.7)


@pytest.mark.parametrize("is_multiple", [False, True])
def test_a_rows_left_out_logits_are_near_those_of_weights_fitted_without_it(is_multiple):
    random = np.random.default_rng(0)
    targets = np.eye(6, dtype=np.float32)[random.integers(6, size=50)]
    scores = {f"{at}": random.standard_normal((50, 6), np.float32) + (at < 2) * targets for at in range(8)}
    start, problem = (
        Weights(dict.fromkeys(scores, 0.5)),
        {"stiffness": 0.03, "signed": scores, "is_multiple": is_multiple},
    )

    def logits(weights):
        sums = weights.sum_of(scores)
        return torch.tensor(sums - weights.best * sums.max(1, keepdims=True) + weights.offset)

    fitted, rows = stack(scores, targets, start, **problem), range(10)
    refitted = []
    for row in rows:
        others = {name: np.delete(each, row, 0) for name, each in scores.items()}
        refitted.append(logits(stack(others, np.delete(targets, row, 0), start, **problem))[row])
    changes = torch.tensor(left_out_changes(scores, targets, fitted, **problem, row_weights=np.ones(50)))
    chances = torch.sigmoid if is_multiple else lambda each: each.softmax(1)
    seen, unseen = (
        (chances(each[rows]) - chances(torch.stack(refitted))).abs().mean()
        for each in (logits(fitted), logits(fitted) + changes)
    )
    assert unseen < seen / 3


def test_the_threshold_and_the_ranking_metrics_give_the_values_worked_out_by_hand():
    assert best_threshold(np.array([[0.4, 0.3, 0.2, 0.1]]), np.array([[1, 0, 1, 0]])) == pytest.approx(0.4)
    scores = ranking_metrics([[1, 7], [], [2, 3, 4, 5, 6, 1, None], [None]], is_multiple=True)
    assert scores == pytest.approx({"recall_at_5": (1 / 2 + 5 / 7) / 3, "mrr": 2 / 3, "rp_at_5": 1.5 / 3})


def test_labels_from_the_graph_come_with_names_ranks_and_top_k(small):
    rows = [{"text": "brain attack", "label": "D2"}, {"text": "heart attack", "label": "Myocardial Infarction"}]
    run = kb.train(**small, labels_under="disease", train_dataset=rows[1:], eval_dataset=rows)
    assert list(run.model.config.label2id) == ["D2", "D3", "D5", "D8"] and run.metrics["eval_recall_at_5"] == 1
    (unseen,) = kb.train(**small, labels_under="disease").predict(["fever"], top_k=2)
    assert (unseen["label"], unseen["name"], len(unseen["scores"])) == ("D8", "fever", 2)
    with pytest.raises(ValueError, match=r"row 1: 'strok' is not .* nearest are: D2 \(stroke\)"):
        kb.train(**small, labels_under="disease", train_dataset=[{"text": "a", "label": "strok"}])


def test_several_labels_of_many_are_ranked_and_their_threshold_is_fitted(drugs):
    rows = [{"text": row["text"], "labels": row["text"].split()[2:3]} for row in dev_rows(drugs)]
    flags = {
        **drugs[CLASSES],
        "train_file": None,
        "validation_file": None,
        "num_train_epochs": None,
        "labels_from_graph": True,
    }
    untrained = kb.train(**flags, eval_dataset=rows[28:])
    assert untrained.report["main_metric"] == "rp_at_5" and untrained.metrics["eval_rp_at_5"] > 0.9
    run = kb.train(**flags, train_dataset=rows[:28], eval_dataset=rows[28:])
    (prediction,) = run.predict(rows[-1:], explain=True)
    assert prediction["label"] == prediction["name"] == rows[-1]["labels"] and len(prediction["scores"]) == 10
    assert run.metrics["eval_f1"] > 0.9 and "threshold" in run.model.config.task_settings


@pytest.mark.parametrize(
    "labels, taken",
    [
        (["D1", "Stroke", "heart attack", "other"], ["D1", "Stroke", "heart attack"]),
        (["FEVER", "ASA", "D1"], ["ASA", "D1"]),
        (["fever", "other", "none"], []),
        (["cold", "cold", "fever"], []),
        (["0", "1"], []),
    ],
)
def test_a_label_is_taken_for_an_entity_only_on_good_evidence(graph, labels, taken):
    added = [{"id": "0", "name": "cold"}, {"id": "1", "name": "cold"}]
    finder = Finder(kb.KnowledgeGraph.from_records([*graph.entities.to_pylist(), *added]))
    assert list(evident_roots(labels, finder)) == taken


@pytest.mark.parametrize(
    "name, text",
    [
        ("a.csv", "\ufeffMy labels\r\n\r\nLabel;Entity\r\nill;Stroke\r\nIll; D8\r\ncure;aspirin\r\n"),
        ("a.tsv", "entity\tlabel\nD2|fever\till\nD1\tcure\n"),
        ("a.json", '{"ill": ["D2", "D8"], "cure": "ASA"}'),
    ],
)
def test_the_table_as_people_save_it(small, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    facts = kb.train(**small, label_entities=tmp_path / name).report["prior"]["facts"]
    assert facts[:2] == [("ill stands for", "stroke (D2); fever (D8)"), ("cure stands for", "aspirin (D1)")]


@pytest.mark.parametrize(
    "flags, message",
    [
        (
            {"label_entities": {"a": "D1", "b": "strok"}},
            r"row 2: the graph has no entity 'strok'. The nearest are: D2 \(stroke, under disease\)",
        ),
        ({"label_entities": {"a": "D1", "b": []}}, "row 2 needs both a label and an entity"),
        ({"label_entities": {"a": "D1"}}, "at least two classes"),
        ({"labels_under": "desease"}, "--labels_under: the graph has no entity"),
        ({"labels_from_graph": True, "label_entities": {"a": "D1"}}, "Give one kind"),
        ({"labels_from_graph": True, "problem_type": "regression"}, "only named labels"),
        ({"labels_from_graph": True, "task": "question-answering"}, "only named labels"),
        ({"labels_from_graph": True, "task": TAGS, "prior": "names"}, "has no --prior names"),
        ({"labels_from_graph": True, "task": TAGS, "prior": "graph", "fusion": "k2e"}, "marks their tokens"),
        ({"labels_from_graph": True, "knowledge": None, "fusion": "none"}, "--knowledge is missing"),
        ({}, "say what the labels are"),
    ],
)
def test_a_mistake_about_the_labels_is_named(small, flags, message):
    with pytest.raises(ValueError, match=message):
        kb.train(**{**small, **flags})


def test_an_ambiguous_name_lists_its_entities(small):
    graph = kb.KnowledgeGraph.from_records(
        [{"id": "a", "name": "cold"}, {"id": "b", "name": "Cold"}], [("a", "is_a", "illness")]
    )
    with pytest.raises(ValueError, match=r"2 entities are called 'cold'.* a \(cold, under illness\); b \(Cold\)"):
        kb.train(**{**small, "knowledge": graph}, label_entities={"x": "cold", "y": "illness"})


def test_a_tagger_prefers_its_own_senses_and_joins_neighbours(small):
    entities = [{"id": "colour", "name": "olive"}, {"id": "fruit", "name": "olive"}]
    triples = [
        ("fruit", "is_a", "food"),
        ("oil", "is_a", "food"),
        ("oil well", "is_a", "place"),
        ("food", "part_of", "place"),
    ]
    flags = {**small, "task": TAGS, "knowledge": kb.KnowledgeGraph.from_records(entities, triples)}
    (found,) = kb.train(**flags, label_entities={"FOOD": "food"}).predict(["A place for olive oil, oil well now"])
    assert [each["text"] for each in found["entities"]] == ["olive oil", "oil"]


def test_find_shows_parents_and_the_number_below(cli, pack, taught, tmp_path):
    pack().save_pretrained(tmp_path)
    assert [(each["entity_id"], each["below"]) for each in cli("find", tmp_path, "DISEASE").rows] == [("D5", 3)]
    assert cli("find", tmp_path, "attack", "heart").rows[0]["parents"] == [{"entity_id": "D5", "name": "disease"}]
    assert [each["name"] for each in kb.find(pack(), "fever", "D1")] == ["fever", "aspirin"]
    assert (
        kb.find(pack(), "asprin")[0]["name"] == "aspirin"
        and kb.find(taught[CLASSES].output_dir, "calm")[0]["below"] == 60
    )


@pytest.mark.parametrize("task", [CLASSES, TAGS])
def test_an_added_entity_speaks_for_its_parents_label(cli, taught, tmp_path, task):
    (tmp_path / "new.spo").write_text("zzqq\tis_a\tqqzz\nqqzz\tis_a\trousing\n")
    cli("edit", taught[task].output_dir, add=tmp_path / "new.spo", output_dir=tmp_path / "edited")
    (prediction,) = kb.predict(tmp_path / "edited", ["We gave zzqq today."])
    assert prediction.get("entities", [prediction])[0]["label"] == "rousing"


def test_labelled_mentions_teach_the_types_of_whole_branches(drugs):
    flags = {**drugs[TAGS], "num_train_epochs": 0}
    renamed = {
        name: [
            {**row, "ner_tags": [tag.replace("ing", "") for tag in row["ner_tags"]]}
            for row in load_lines(Path(flags.pop(file)))
        ]
        for name, file in (("train_dataset", "train_file"), ("eval_dataset", "validation_file"))
    }
    run = kb.train(**flags, **renamed)
    assert run.metrics["eval_f1"] == 1


def test_a_tagger_counts_for_more_where_the_dictionary_errs_and_names_recur():
    mentions = [TypedMention(0, 1, False)] * 4
    weights = [
        tagger_weight(np.array([found]), mentions, spans) for found, spans in ((1, "abcd"), (0, "abcd"), (0, "aabb"))
    ]
    assert weights == pytest.approx([1 / 9, 1, 5])


def test_lora_adapters_go_onto_the_model_that_holds_the_prior(drugs, tmp_path):
    run = kb.train(**drugs[CLASSES], lora_rank=2, prior="graph", max_steps=3, output_dir=tmp_path)
    base = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "adapter/base")
    inputs = run.tokenizer(dev_rows(drugs)[0]["text"], return_tensors="pt")
    before, expected = base(**inputs).logits, run.model(**inputs).logits
    torch.testing.assert_close(
        PeftModel.from_pretrained(base, tmp_path / "adapter")(**inputs).logits, expected, atol=1e-4, rtol=1e-4
    )
    assert not torch.allclose(before, expected, atol=1e-3)


@pytest.mark.thorough
def test_a_learning_curve_says_how_many_labels_the_graph_was_worth(cli, drugs, tmp_path):
    table = write_rows(tmp_path / "labels.jsonl", [{"label": key, "entity": value} for key, value in MEANINGS.items()])
    flags = {**drugs[CLASSES], "label_entities": table, "max_steps": 2, "seeds": 0, "output_dir": tmp_path / "out"}
    cli("ablate", **flags, train_sizes=[0, 65], fails="There are 64 training examples")
    assert "At 0 labels, the graph was worth more than 16 labels." in cli("ablate", **flags, train_sizes=[16, 0]).out
    curve = load_json(tmp_path / "out/ablation.json")["learning_curve"]
    assert [each["labels"] for each in curve] == [0, 16]
    assert all(each["knowledge"] > 90 and max(each["names"], each["none"], each["shuffled"]) < 75 for each in curve)
    page, tags = html.parser.HTMLParser(), []
    page.handle_starttag = lambda tag, _: tags.append(tag)
    page.feed((tmp_path / "out/ablation.html").read_text())
    assert tags.count("polyline") == 4


def test_labels_are_counted_between_the_points_of_a_curve():
    assert [labels_needed(score, [0, 90, 990], [10, 50, 70]) for score in (5, 50, 60, 71)] == [0, 90, 306, None]
    assert (
        describe_worth({"labels": 90, "labels_without_graph": 306})
        == "At 90 labels, the graph was worth about 216 labels."
    )


@pytest.mark.thorough
def test_fine_tuning_is_that_of_a_run_without_a_prior_and_is_then_blended(drugs, backbone):
    flags = {**drugs[CLASSES], "num_train_epochs": 2}
    plain, blended = kb.train(**flags, prior="none"), kb.train(**flags, eval_strategy="epoch")
    start = kb.KnowledgeBertModel.from_backbone(backbone(), fusion="none")
    before, tuned, kept = (
        each.backbone.encoder.layer[0].output.dense.weight for each in (start, plain.model.model, blended.model.model)
    )
    torch.testing.assert_close(kept, before.lerp(tuned, 0.45))
    torch.testing.assert_close(blended.model.head.classifier.weight, 0.15 * plain.model.head.classifier.weight)
    assert not torch.allclose(before, tuned, atol=1e-4)


@pytest.mark.parametrize("task", [CLASSES, TAGS])
def test_going_on_from_a_blended_model_begins_where_it_stood(drugs, trained, task):
    flags = {**drugs[task], "knowledge": None, "model_name_or_path": trained(task), "max_steps": 1}
    run = kb.train(**{**flags, "learning_rate": 0, "fusion_learning_rate": 0})
    torch.testing.assert_close(run.model.state_dict(), load_file(trained(task) / "model.safetensors"))


def test_a_backbones_trained_head_stays_beside_a_prior(untaught, backbone):
    folder = backbone("roberta", transformers.AutoModelForSequenceClassification)
    run = kb.train(**untaught(model_name_or_path=folder, label_entities={"LABEL_0": "calming", "LABEL_1": "rousing"}))
    stock = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    assert torch.equal(run.model.head.classifier.out_proj.weight, stock.classifier.out_proj.weight)
