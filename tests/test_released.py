"""What a released version stored opens with the same outputs."""

import shutil
import zipfile
from pathlib import Path

import pytest
import torch
import transformers

from knowledge_bert import KnowledgePack, build
from knowledge_bert.files.results import load_json, load_lines

FIXTURES = Path(__file__).parent / "fixtures" / "format-1"
ARCHIVES = {version: FIXTURES.with_name(f"format-{version}") / "released.zip" for version in (1, 2, 3)}
EXPECTED = {version: load_json(zipfile.Path(path) / "expected.json") for version, path in ARCHIVES.items()}


def stored(kind):
    return [(version, name) for version, expected in EXPECTED.items() for name in expected[kind]]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folders = {version: tmp_path_factory.mktemp("released") for version in ARCHIVES}
    for version, folder in folders.items():
        shutil.unpack_archive(ARCHIVES[version], folder)
    return folders


def assert_holds(found, expected):
    """A later version may add keys, and may change none."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value)
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_holds(*pair)
    else:
        assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("version, name", stored("checkpoints"))
def test_a_checkpoint_predicts_explains_and_scores_as_it_did(cli, released, version, name):
    released = released[version]
    expected, checkpoint = EXPECTED[version]["checkpoints"][name], released / "checkpoints" / name
    assert_holds(cli("predict", checkpoint, released / expected["data"], "--explain").rows, expected["predict"])
    assert_holds(cli("evaluate", checkpoint, released / expected["data"]).rows, expected["evaluate"])


@pytest.mark.parametrize("version, name", stored("packs"))
def test_a_pack_opens_whole_and_trains(cli, released, tmp_path, version, name):
    file, released = released[1] / "data/text-classification.jsonl", released[version]
    expected, pack = EXPECTED[version]["packs"][name], KnowledgePack.from_pretrained(released / "packs" / name)
    assert [list(each[:5]) for each in pack.link(expected["text"])] == expected["mentions"]
    assert pack.vectors.tolist() == expected["vectors"]
    assert pack.graph.entities.to_pylist() == expected["entities"]
    assert pack.graph.triples.to_pylist() == expected["triples"]
    flags = {"task": "text-classification", "train_file": file, "max_steps": 1}
    cli(
        "train",
        **flags,
        model_name_or_path=released / "backbone",
        knowledge=released / "packs" / name,
        output_dir=tmp_path,
    )
    assert load_json(tmp_path / "config.json")["pack"]["fingerprint"] == pack.info["fingerprint"]


def test_a_checkpoints_own_pipeline_runs_beside_the_installed_package(released):
    name, released = "question-answering-residual", released[1]
    folder, (expected, _) = released / "checkpoints" / name, EXPECTED[1]["checkpoints"][name]["predict"]
    pipe = transformers.pipeline("question-answering", model=str(folder), trust_remote_code=True)
    row = load_lines(released / "data/question-answering.jsonl")[0]
    assert pipe(question=row["question"], context=row["context"])["score"] == pytest.approx(expected["score"], abs=1e-4)


def test_format_1_links_by_its_own_rules_until_it_is_indexed_again(tmp_path):
    old = KnowledgePack.from_pretrained(FIXTURES / "pack")
    text = "acetylsalicylic\n\nacid; ASA (acetylsalicylic\u200bacid)"
    old.subset(["aspirin"]).save_pretrained(tmp_path / "cut")
    for pack in old, KnowledgePack.from_pretrained(tmp_path / "cut"):
        assert [each.text for each in pack.link(text)] == ["acetylsalicylic\n\nacid", "ASA"]
        assert pack.info["rules_version"] == pack.lexicon.version == 1
    transformers.AutoConfig.from_pretrained(FIXTURES / "checkpoint").text_config.save_pretrained(tmp_path / "backbone")
    new = build(FIXTURES / "pack", backbone=tmp_path / "backbone", relink=True)
    assert [each.text for each in new.link(text)] == ["ASA", "acetylsalicylic\u200bacid"]
    assert new.lexicon.names(1) == ["aspirin", "acetylsalicylic acid", "ASA"] and (new.vectors == old.vectors).all()


def test_format_1_opens_with_the_same_outputs():
    expected = load_json(FIXTURES / "expected.json")
    pack = KnowledgePack.from_pretrained(FIXTURES / "pack")
    assert [list(each[:5]) for each in pack.link(expected["text"])] == expected["mentions"]
    assert pack.graph.entities["aliases"][0].as_py() == ["acetylsalicylic acid", "ASA"] and pack.lexicon.facts(1) == [
        ("is_a", 4),
        ("prevents", 2),
    ]
    tokenizer = transformers.AutoTokenizer.from_pretrained(FIXTURES / "checkpoint", trust_remote_code=False)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        FIXTURES / "checkpoint", trust_remote_code=False
    )
    inputs = tokenizer(expected["text"], return_tensors="pt")
    assert (
        inputs["knowledge_ids"].tolist() == expected["knowledge_ids"]
        and (model.model.entity_table.weight.numpy() == pack.vectors).all()
    )
    torch.testing.assert_close(model(**inputs).logits.tolist(), expected["logits"], atol=1e-5, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["classifier-no-rows", "tagger"])
def test_what_was_opened_with_its_own_code_is_edited_and_saved(released, python, name):
    code = """
import transformers
def opened(folder):
    return transformers.pipeline(sys.argv[2], model=folder, trust_remote_code=True)
first = opened(sys.argv[1])
import knowledge_bert as kb
kb.KnowledgeBertModel
second = opened(sys.argv[1])  # the installed model, with the checkpoint's tokenizer
for each in second.tokenizer, second.model, second.tokenizer, second.model:
    each.save_pretrained("mixed")
same = kb.predict("mixed", ["aspirin"]) == kb.predict(sys.argv[1], ["aspirin"]) and bool(opened("mixed")("aspirin"))
found = []
for number, pipe in enumerate([first, second]):
    kb.edit_knowledge(pipe.model, pipe.tokenizer, add=kb.KnowledgeGraph.from_records([{"id": "D1", "name": "qqq"}]))
    for each in pipe.model, pipe.tokenizer:
        each.save_pretrained(f"edited{number}")
    found += [each.entity_id for each in opened(f"edited{number}").tokenizer.link("qqq")]
print(json.dumps([same, found]))
"""
    task = "token-classification" if name == "tagger" else "text-classification"
    assert python(code, released[2] / "checkpoints" / name, task) == [True, ["D1", "D1"]]
