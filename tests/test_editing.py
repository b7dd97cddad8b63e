"""An edit gives what training on the edited graph would, as far as the prior goes."""

import shutil

import pytest
import torch
from conftest import ROOT

import knowledge_bert as kb

CLASSES, TAGS = "text-classification", "token-classification"
TABLE = {"label_entities": {"diabetes": "antidiabetic", "pain": "reliever"}}
ENTITIES = [
    {"name": "insulin", "aliases": ["humulin", "lantus"]},
    {"name": "zorvex", "definition": "A drug for high heat."},
]
TRIPLES = [
    ("insulin", "is_a", "antidiabetic"), ("morphine", "is_a", "reliever"), ("gliptin", "is_a", "reliever"),
    ("zorvex", "is_a", "gliptin"), ("antidiabetic", "is_a", "drug"), ("reliever", "is_a", "drug"), ("fever", "is_a", "sign"),
]  # fmt: skip
TEXTS = ["zorvex", "We gave gliptin today.", "high heat", "humulin", "lantus and morphine", "newdrug now", "fever"]
MOVED, ADDED = ("gliptin", "is_a", "antidiabetic"), ("newdrug", "is_a", "gliptin")


def graph_of(entities=ENTITIES, triples=TRIPLES):
    return kb.KnowledgeGraph.from_records(entities, triples)


EDITS = {
    "a class moves": (
        {"remove": [TRIPLES[2]], "add": graph_of([], [MOVED])},
        graph_of(triples=[*TRIPLES[:2], MOVED, *TRIPLES[3:]]),
    ),
    "an entity comes": ({"add": graph_of([], [ADDED])}, graph_of(triples=[*TRIPLES, ADDED])),
    "an entity goes": ({"remove_entities": ["zorvex"]}, graph_of(ENTITIES[:1], TRIPLES[:3] + TRIPLES[4:])),
    "an alias goes": (
        {"remove_aliases": ["Humulin"]},
        graph_of([{"name": "insulin", "aliases": ["lantus"]}, ENTITIES[1]]),
    ),
}


@pytest.fixture
def train(backbone):
    return lambda graph=None, **flags: kb.train(
        **{"task": CLASSES, **flags}, model_name_or_path=backbone(), knowledge=graph or graph_of()
    )


@pytest.mark.parametrize(
    "flags",
    [TABLE, {"labels_from_graph": True}, {"labels_under": "drug"}, {**TABLE, "fusion": "none", "prior": "names"},
     {**TABLE, "problem_type": "multi_label_classification"}, {**TABLE, "task": TAGS}],
)  # fmt: skip
@pytest.mark.parametrize("name", EDITS)
def test_an_edit_gives_what_training_would(train, tmp_path, name, flags):
    (changes, graph), run = EDITS[name], train(**flags)
    kb.edit_knowledge(run.model, run.tokenizer, **changes)
    run.save_pretrained(tmp_path)
    for found, expected in zip(kb.predict(tmp_path, TEXTS), train(graph, **flags).predict(TEXTS), strict=True):
        key = "entities" if "entities" in expected else "scores"
        assert found[key] == (expected[key] if key == "entities" else pytest.approx(expected[key], abs=3e-3))


def test_what_texts_taught_stays_and_follows_a_class_that_moves(train):
    texts = [
        f"{words} {drug}" for drug in ("insulin", "morphine", "zorvex") for words in ("we gave", "take this", "now")
    ]
    rows = [{"text": f"{text} children", "label": "diabetes" if "insulin" in text else "pain"} for text in texts[:6]]
    rows[:3] = [{**row, "text": f"{row['text']} infection"} for row in rows[:3]]
    run = train(**TABLE, train_dataset=rows, unlabelled_dataset=texts)
    word = run.tokenizer.convert_tokens_to_ids("infection")

    def votes():
        return run.model.prior.word_weights[run.model.prior.word_rows[word]].sort().values

    before = votes()
    assert before.any() and run.predict(["we gave zorvex"])[0]["label"] == "pain"
    kb.edit_knowledge(run.model, run.tokenizer, **EDITS["a class moves"][0])
    assert [each["label"] for each in run.predict(["we gave zorvex", "we gave morphine"])] == ["diabetes", "pain"]
    torch.testing.assert_close(votes(), before)


def test_an_edit_drops_the_results_that_it_outdates(train, tmp_path):
    run = train(**TABLE, eval_dataset=[{"text": "zorvex", "label": "pain"}], output_dir=tmp_path)
    assert run.metrics["eval_accuracy"] == 1 and (tmp_path / "eval_predictions.jsonl").exists()
    kb.edit_knowledge(run.model, run.tokenizer, **EDITS["a class moves"][0])
    run.save_pretrained(tmp_path)
    assert run.metrics == {} and "accuracy" not in f"{run}{(tmp_path / 'README.md').read_text()}"
    assert not list(tmp_path.glob("eval_*"))


def test_a_name_that_is_taken_from_one_entity_goes_to_another_that_has_it(cli, train, tmp_path):
    entities = [
        {"id": "a", "name": "cold", "aliases": ["chill"]},
        {"id": "b", "name": "frost", "aliases": ["cold", "chill"]},
    ]
    train(graph_of([*entities, {"id": "c", "name": "heat"}], []), labels_from_graph=True, output_dir=tmp_path / "model")
    for changes, linked in ({"remove_aliases": "chill"}, ["a", "b"]), ({"remove_entities": "a"}, ["b", "b"]):
        cli("edit", tmp_path / "model", "--overwrite_output_dir", **changes, output_dir=tmp_path / "edited")
        tokenizer = kb.KnowledgeBertTokenizer.from_pretrained(tmp_path / "edited")
        assert [each.entity_id for each in tokenizer.link("cold and chill")] == linked


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"remove_entities": ["absent"]}, "has no entity 'absent'"),
        ({"remove_entities": ["reliever"]}, "'pain' would stand for no entity"),
        ({"remove_aliases": ["insulin"]}, "Its aliases are: .'humulin', 'lantus'"),
    ],
)
@pytest.mark.parametrize("task", [CLASSES, TAGS])
def test_a_refused_edit_changes_nothing(train, task, changes, message):
    run = train(**TABLE, task=task)
    before = run.predict(TEXTS)
    with pytest.raises(ValueError, match=message):
        kb.edit_knowledge(run.model, run.tokenizer, **EDITS["a class moves"][0], **changes)
    assert run.predict(TEXTS) == before


@pytest.mark.parametrize("name", ["classifier-no-rows", "classifier-fine-tuned", "classifier-several-labels", "tagger"])
def test_a_prior_of_format_2_is_edited_too(cli, tmp_path, name):
    shutil.unpack_archive(ROOT / "tests/fixtures/format-2/released.zip", tmp_path)
    (tmp_path / "old.spo").write_text("D8\tis_a\tD5\n")
    (tmp_path / "new.spo").write_text("D8\tis_a\tD4\n")
    folder = tmp_path / "checkpoints" / name
    (before,) = kb.predict(folder, ["fever"])
    cli(
        "edit",
        folder,
        "--overwrite_output_dir",
        add=tmp_path / "new.spo",
        remove=tmp_path / "old.spo",
        output_dir=folder,
    )
    (after,) = kb.predict(folder, ["fever"])
    if name == "tagger":
        assert [each["entities"][0]["label"] for each in (before, after)] == ["ill", "cure"]
    else:
        assert before["scores"]["ill"] > before["scores"]["cure"] and after["scores"]["cure"] > after["scores"]["ill"]
