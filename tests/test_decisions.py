"""A classifier's confidence, what it accepts, and the texts that fit no label."""

import random
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import expit
from test_manual import downloads

import knowledge_bert as kb
from knowledge_bert.files.results import load_lines
from knowledge_bert.inference.reporting import calibration_error
from knowledge_bert.inference.suggesting import most_useful
from knowledge_bert.knowledge.encoder import Encoder
from knowledge_bert.priors.calibration import Answer, fit_calibration
from knowledge_bert.runtime.decisions import Decider
from knowledge_bert.tasks.ranking import rank_of

CLASSES, MULTIPLE = "text-classification", "multi_label_classification"


def draw(generator, count, slope=0.6, shift=-0.5, mean=3):
    odds = generator.normal(mean, 3, count)
    return odds, generator.random(count) < expit(slope * odds + shift)


def decider_of(odds, are_right, unlabelled=(), target=0.9):
    held_out = [Answer(np.array([each]), np.array([right])) for each, right in zip(odds, are_right, strict=True)]
    calibration = fit_calibration(held_out, [Answer(np.array([each])) for each in unlabelled], target)
    return Decider({"calibration": calibration, "target_accuracy": target})


def outcome(decider, odds, are_right):
    confidences = np.array([decider.confidence(each) for each in odds])
    accepted = confidences >= decider.cutoff
    return (
        accepted.mean(),
        are_right[accepted].mean() if accepted.any() else 1,
        calibration_error(confidences, are_right),
    )


@pytest.mark.parametrize("target", [0.8, 0.9, 0.953])
@pytest.mark.thorough
def test_the_promise_is_kept_and_more_rows_accept_more(target):
    generator, shares = np.random.default_rng(0), []
    new = draw(generator, 3000)
    for rows in 100, 2000:
        found = np.array([outcome(decider_of(*draw(generator, rows), target=target), *new) for _ in range(6)])
        assert (found[:, 1] >= target - 0.01).sum() >= 5 and found[:, 2].mean() < (0.06 if rows == 100 else 0.03)
        shares.append(found[:, 0].mean())
    assert shares[0] < shares[1] and shares[1] > 0.1


@pytest.mark.parametrize("rows, accepts", [(0, False), (28, False), (40, True)])
def test_too_few_rows_accept_nothing_though_all_are_right(rows, accepts):
    assert (decider_of(np.linspace(4, 9, rows), [True] * rows).cutoff <= 1) == accepts


@pytest.mark.parametrize(
    "kept", [lambda odds, right: odds > 5, lambda odds, right: odds < 3, lambda odds, right: ~right]
)
def test_rows_that_are_no_sample_do_not_break_the_promise(kept):
    generator = np.random.default_rng(1)
    (odds, are_right), new = draw(generator, 1500), draw(generator, 3000)
    chosen = kept(odds, are_right)
    assert outcome(decider_of(odds[chosen], are_right[chosen], odds[~chosen]), *new)[1] >= 0.89


@pytest.fixture(scope="module")
def flags(drugs):
    return {name: drugs[CLASSES][name] for name in ("task", "model_name_or_path", "knowledge", "train_file", "use_cpu")}


@pytest.fixture(scope="module")
def rows(drugs):
    return {name: load_lines(Path(drugs[CLASSES][f"{name}_file"])) for name in ("train", "validation")}


@pytest.fixture(scope="module")
def taught(flags, tmp_path_factory):
    return kb.train(**flags, labels_from_graph=False, fine_tune=False, output_dir=tmp_path_factory.mktemp("run"))


def test_a_run_says_what_it_accepts_and_a_higher_target_accepts_less(taught, rows):
    metrics = taught.evaluate(rows["validation"])
    assert metrics["eval_accepted_share"] > 0.8 and metrics["eval_accepted_accuracy"] == 1
    for text in repr(taught), (taught.output_dir / "README.md").read_text():
        assert "are accepted" in text and "64 labelled rows, each scored by a fit without it" in text
    assert taught.evaluate(rows["validation"], target_accuracy=0.99)["eval_accepted_share"] == 0
    with pytest.raises(ValueError, match="target_accuracy is 90.*such as 0.9"):
        taught.predict(["it"], target_accuracy=90)


@pytest.mark.parametrize("more", [{"fine_tune": False}, {}, {"fusion": "none", "knowledge": None}, {"lora_rank": 2}])
@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.thorough
def test_rows_that_were_only_memorized_earn_no_confidence(flags, rows, more, copies):
    generator = random.Random(0)
    noise = [{**row, "label": generator.choice(["x", "y"])} for row in rows["train"]]
    schedule = {} if "fine_tune" in more else {"num_train_epochs": 12 // copies, "learning_rate": 1e-2}
    run = kb.train(
        **flags | more | {"train_file": None},
        **schedule,
        train_dataset=[{**row, "text": row["text"] + "!" * copy} for copy in range(copies) for row in noise],
    )
    predictions = run.predict(rows["validation"])
    assert run.report["decisions"]["held_out_rows"] == 64 and "No row is accepted" in repr(run)
    assert {each["decision"] for each in predictions} == {"review"}
    assert np.mean([each["confidence"] for each in predictions]) < 0.72


@pytest.mark.parametrize("kind", [None, MULTIPLE])
@pytest.mark.thorough
def test_calibrating_leaves_the_fine_tuned_weights_as_they_are(drugs, kind):
    with_it, without = (kb.train(**drugs[CLASSES] | {"calibrate": each}, problem_type=kind) for each in (True, False))
    torch.testing.assert_close(with_it.model.state_dict(), without.model.state_dict(), rtol=0, atol=0)
    assert with_it.metrics["eval_accepted_share"] > 0.5 and without.metrics["eval_accepted_share"] == 0
    assert with_it.metrics["eval_accepted_precision" if kind else "eval_accepted_accuracy"] == 1
    assert "on the other half" in repr(with_it) and "--calibrate false" in repr(without)


def test_a_start_on_one_label_accepts_nothing(flags, rows):
    run = kb.train(
        **flags | {"train_file": None},
        train_dataset=rows["train"][::2],
        label_entities={each: each for each in ("calming", "rousing")},
    )
    assert "a start on some labels" in repr(run) and run.evaluate(rows["validation"])["eval_accepted_share"] == 0


def test_rows_for_all_of_the_leaves_are_no_start_on_some_labels(backbone):
    leaves = {"aspirin": "drug", "pain reliever": "drug", "fever": "disease", "stroke": "disease"}
    graph = kb.KnowledgeGraph.from_records(triples=[(leaf, "is_a", top) for leaf, top in leaves.items()])
    given = [{"text": f"{leaf} {letter}", "label": leaf} for leaf in leaves for letter in "abcdefghij"]
    flags = {"task": CLASSES, "model_name_or_path": backbone(), "knowledge": graph, "labels_from_graph": True}
    assert kb.train(**flags, train_dataset=given).report["decisions"]["accepted_share"] > 0.5
    several = kb.train(**flags, train_dataset=[*given, {"text": "aspirin, fever", "label": "aspirin|fever"}])
    assert several.predict(["stroke"])[0]["label"] == ["stroke"]


@pytest.mark.thorough
def test_going_on_and_editing_withdraw_the_promise(taught, flags, rows):
    again = kb.train(**flags | {"knowledge": None, "model_name_or_path": taught.output_dir}, max_steps=2)
    edited = kb.load(taught.output_dir)
    kb.edit_knowledge(
        edited.model, edited.tokenizer, add=kb.KnowledgeGraph.from_records(triples=[("zz", "is_a", "calming")])
    )
    assert "may have learnt these rows" in repr(again)
    assert [each.evaluate(rows["validation"])["eval_accepted_share"] for each in (again, edited)] == [0, 0]


@pytest.mark.parametrize("kind", [None, MULTIPLE])
def test_a_text_without_words_fits_no_label_of_a_graph(flags, kind):
    run = kb.train(**flags, problem_type=kind, fine_tune=False)
    for each in run.predict(["", "  ", "?!"]):
        assert (each["decision"], each["confidence"], len(each["scores"])) == ("none", 0, 2)
        assert each["label"] == each["name"] == ([] if kind else None)


def test_a_classifier_without_a_graphs_labels_always_gives_one(flags, rows):
    renamed = [{**row, "label": row["label"][:2]} for row in rows["train"]]
    (prediction,) = kb.train(**flags | {"train_file": None}, train_dataset=renamed, fine_tune=False).predict([""])
    assert prediction["label"] in ("ca", "ro") and prediction["decision"] == "review"


@pytest.mark.parametrize("more", [{}, {"labels_under": ["calming", "rousing"]}, {"problem_type": MULTIPLE}])
def test_the_negative_label_teaches_none(flags, rows, more):
    others = [{"text": f"What is the main cause of infection {number}?", "label": "Off Topic"} for number in range(24)]
    given = rows["train"] + others[4:]
    if "labels_under" in more:  # each drug is a label then
        given = [{**row, "label": row["text"].split()[2]} for row in rows["train"]] + others[4:]
    run = kb.train(
        **flags | {"train_file": None}, **more, train_dataset=given, negative_label="off topic", fine_tune=False
    )
    for each in run.predict(others[:4]):
        assert each["decision"] == "none" and not each["label"] and "Off Topic" not in each["scores"]
    metrics = run.evaluate(given[:4] + others[:4])
    assert metrics["eval_none_share"] == 0.5 and metrics.get("eval_accuracy", metrics["eval_f1"]) == 1
    assert run.predict(given[:1])[0]["name"]


def test_a_row_that_fits_none_is_scored_by_its_best_candidate(taught, rows):
    model = kb.load(taught.output_dir)
    model.task.settings["scope"] = {**model.task.settings["scope"], "described": 9}
    metrics = model.evaluate([*rows["validation"], {"text": "it", "label": None}])
    assert (metrics["eval_accuracy"], metrics["eval_none_share"], metrics["eval_unlabelled"]) == (1, 1, 1)


def test_a_path_sums_the_scores_below_each_ancestor(backbone):
    triples = [("all", "narrower", each) for each in ("drug", "disease")]
    triples += [("drug", "narrower", "aspirin"), ("drug", "narrower", "pain reliever"), ("fever", "is_a", "disease")]
    graph = kb.KnowledgeGraph.from_records(triples=triples)
    leaves = {each: each for each in ("aspirin", "pain reliever", "fever")}
    (found,) = kb.train(task=CLASSES, model_name_or_path=backbone(), knowledge=graph, label_entities=leaves).predict(
        ["aspirin"]
    )
    assert [(each["id"], each["name"]) for each in found["path"]] == [("all", "all"), ("drug", "drug")]
    assert [each["score"] for each in found["path"]] == pytest.approx([1, 1 - found["scores"]["fever"]], abs=1e-5)


def test_a_prediction_lists_ten_labels_unless_more_are_asked_for(flags):
    run = kb.train(**flags | {"train_file": None}, labels_from_graph=True)
    assert [len(run.predict(["it"], **each)[0]["scores"]) for each in ({}, {"top_k": 0})] == [10, 122]


@pytest.mark.parametrize("kind", [None, MULTIPLE])
def test_a_long_text_is_read_whole(flags, rows, kind):
    run = kb.train(**flags, fine_tune=False, max_seq_length=16, problem_type=kind)
    texts = ["Take this now. " * 8 + row["text"] * 3 for row in rows["validation"][:6]]
    whole, cut = run.predict(texts), run.predict(texts, max_windows=1)
    assert [next(iter(each["scores"])) for each in whole] == [row["label"] for row in rows["validation"][:6]]
    assert not any("truncated" in each for each in whole)
    assert all(each["truncated"] and each["scores"] == pytest.approx(cut[0]["scores"], abs=1e-4) for each in cut)


def test_training_again_encodes_only_what_is_new(flags, rows, tmp_path, monkeypatch):
    encoded, pooled = [], Encoder._pooled
    monkeypatch.setattr(Encoder, "_pooled", lambda self, *args: encoded.append(len(args[1])) or pooled(self, *args))
    graph = kb.KnowledgeGraph.from_files(flags["knowledge"])
    triples = [tuple(each.values()) for each in graph.triples.to_pylist()]

    def count(triples, given):
        encoded.clear()
        more = {"train_file": None, "knowledge": kb.KnowledgeGraph.from_records(triples=triples)}
        kb.train(**flags | more, train_dataset=given, fine_tune=False, definition_cache=tmp_path)
        return sum(encoded)

    assert count(triples, rows["train"]) > 180
    assert count(triples, rows["train"] + rows["validation"][:2]) == 2
    assert count([*triples, ("zzz", "is_a", "calming")], rows["train"]) == 1


def test_suggestions_are_doubtful_and_unlike_each_other():
    torn = np.repeat([[0.5, 0.49, 0.01, 0, 0], [0, 0, 0.1, 0.5, 0.4], [0.99, 0.01, 0, 0, 0]], [30, 10, 40], axis=0)
    doubts = np.repeat([0.99, 0.9, 0.02], [30, 10, 40])
    assert [row // 30 for row in most_useful(doubts, torn, 2)] == [0, 1]
    assert sorted(most_useful(doubts, torn, 500)) == list(range(80))


def test_a_report_gives_the_figures_worked_out_by_hand(backbone, tmp_path):
    triples = [("aspirin", "is_a", "drug"), ("pain reliever", "is_a", "drug"), ("fever", "is_a", "<b>disease")]
    leaves = {each: each for each in ("aspirin", "pain reliever", "fever")}
    given = [{"text": f"aspirin {each}", "label": "aspirin"} for each in "abc"]
    graph = kb.KnowledgeGraph.from_records(triples=triples)
    run = kb.train(
        task=CLASSES, model_name_or_path=backbone(), knowledge=graph, label_entities=leaves, train_dataset=given
    )
    pairs = [("aspirin", "aspirin"), ("fever", "fever"), ("aspirin", "pain reliever"), ("aspirin <i>", "fever")]
    report = run.report([{"text": text, "label": label} for text, label in pairs])
    results = report.results
    assert results["accuracy"] == 0.5 and results["interval"] == pytest.approx((0.15, 0.85), abs=1e-3)
    assert [each["accuracy"] for each in results["levels"]] == [0.75, 0.5]
    assert [(each["rows"], each["accuracy"]) for each in results["training"]] == [(1, 1), (3, 1 / 3)]
    assert {(each["label"], each["taken for"]) for each in results["confusions"]} == {
        ("pain reliever", "aspirin"),
        ("fever", "aspirin"),
    }
    assert results["labels"][1] == {
        "label": "aspirin",
        "rows": 1,
        "predicted": 3,
        "right": 1,
        "precision": 1 / 3,
        "recall": 1,
    }
    assert {each["row"] for each in results["suspects"]} == {"row 3", "row 4"} and results["curve"][-1] == {
        "share": 1,
        "accuracy": 0.5,
    }
    assert "Accuracy: 50.0% (95% interval: 15.0% to 85.0%)" in repr(report)
    report.save(page := tmp_path / "report.html")
    assert "<polyline" in page.read_text() and "&lt;i&gt;" in page.read_text() and "<i>" not in page.read_text()
    with pytest.raises(FileExistsError, match="already exists"):
        report.save(page)


def test_the_command_writes_a_report_for_a_classifier_alone(cli, trained, drugs, tmp_path):
    done = cli("evaluate", trained(), drugs[CLASSES]["validation_file"], report=tmp_path / "a.html")
    assert done.rows[0]["eval_samples"] == 56 and "Each label" in done.err and (tmp_path / "a.html").exists()
    tags = "token-classification"
    cli("evaluate", trained(tags), drugs[tags]["validation_file"], report=tmp_path / "b.html", fails="whole texts")


SHOP = {"kitchenware": ["kettle", "frying pan"], "garden tool": ["lawnmower", "rake"], "bicycle part": ["saddle"]}


@downloads
@pytest.mark.parametrize("kind", [None, MULTIPLE])
def test_with_no_labels_junk_and_other_topics_get_none(kind):
    graph = kb.KnowledgeGraph.from_records(triples=[(each, "is_a", top) for top in SHOP for each in SHOP[top]])
    run = kb.train(task=CLASSES, knowledge=graph, label_entities={top: top for top in SHOP}, problem_type=kind)
    outside = run.predict(["asdf qwer", "zxcv hjkl", "My invoice is overdue.", "Who won the election?"])
    inside = run.predict(["The mower leaves stripes.", "a whistling teapot", "My bike needs a new seat."])
    assert {each["decision"] for each in outside} == {"none"} and {each["decision"] for each in inside} == {"review"}
    assert max(each["confidence"] for each in outside) < min(each["confidence"] for each in inside)


@downloads
def test_a_text_that_plainly_fits_needs_no_text_like_it():
    graph = kb.KnowledgeGraph.from_records(triples=[(each, "is_a", top) for top in SHOP for each in SHOP[top]])
    faults = "leaks", "rattles", "is rusty", "will not boil", "came dented", "smells of plastic"
    texts = [
        f"{who} {size} kettle {fault}."
        for who in ("My", "The", "Our", "This")
        for size in ("new", "old", "red", "big", "small", "steel")
        for fault in faults
    ]
    run = kb.train(task=CLASSES, knowledge=graph, label_entities={top: top for top in SHOP}, unlabelled_dataset=texts)
    found = run.predict(
        ["The lawnmower will not start.", "I need a bicycle saddle.", "The soup at the hotel was cold."]
    )
    assert [each["label"] for each in found] == ["garden tool", "bicycle part", None]


@downloads
def test_ancestors_tell_namesakes_apart(tmp_path):
    paths = [f"{top} > {leaf}" for top in ("Boats", "Telescopes", "Pianos") for leaf in ("Repairs", "Covers", "Other")]
    (tmp_path / "paths.txt").write_text("\n".join(paths))
    run = kb.train(task=CLASSES, knowledge=tmp_path / "paths.txt", label_entities={each: each for each in paths})
    found = run.predict(["a cover for my telescope", "repairs to an upright piano", "an anchor for a sailing boat"])
    assert [each["label"] for each in found] == ["Telescopes > Covers", "Pianos > Repairs", "Boats > Other"]


def test_a_batch_is_ranked_as_a_stable_sort_ranks_each_row(coder):
    task, logits = kb.load(coder.folder).task, np.random.default_rng(0).integers(3, size=(200, 4)).astype(np.float32)
    for task.negative, count in (None, 1), (None, 3), (2, 2), (0, 10):
        orders = [[each for each in np.argsort(-row, kind="stable") if each != task.negative] for row in logits]
        assert task._rankings(logits, count).tolist() == [order[:count] for order in orders]
        ranks = [rank_of(1, row, task.negative) for row in logits]
        assert ranks == [order.index(1) + 1 for order in orders]
