"""The entity-linking task. A tiny encoder knows no meanings, so these show the mechanics; MiniLM shows the rest."""

import os
from dataclasses import asdict, replace
from functools import cache

import pytest
import torch
from tiny import write_rows

import knowledge_bert as kb
from knowledge_bert.files.results import load_json
from knowledge_bert.runtime.linker_index import NameIndex
from knowledge_bert.runtime.linker_settings import LinkerSettings

TASK = "entity-linking"
ENTITIES = [
    {"id": "ILL", "name": "illness"},
    {"id": "BC", "name": "breast cancer"},
    {"id": "OC", "name": "ovarian cancer"},
    {"id": "C", "name": "cancer"},
    {"id": "HB", "name": "hepatitis B"},
    {"id": "HC", "name": "hepatitis C"},
    {"id": "P", "name": "pneumonia", "definition": "An infection of the lungs."},
    {"id": "T1", "name": "type 1 diabetes"},
    {"id": "T2", "name": "type 2 diabetes"},
    {"id": "MI", "name": "myocardial infarction", "aliases": "heart attack"},
    {"id": "DIC", "name": "disseminated intravascular coagulation", "definition": "Clotting and bleeding in sepsis."},
    {"id": "DAC", "name": "dacarbazine", "aliases": "DIC", "definition": "A drug that treats melanoma."},
    {"id": "PB", "name": "lead", "definition": "A soft, poisonous metal that was used in paint and pipes."},
    {"id": "EAR", "name": "abnormality of the ear"},
]
TRIPLES = [(each, "is_a", "ILL") for each in ("BC", "OC", "C", "HB", "HC", "P", "T2", "MI", "DIC", "EAR")]
GRAPH = kb.KnowledgeGraph.from_records(ENTITIES, TRIPLES)


def links(run, text, **flags):
    return [(each["text"], each["entity_id"]) for each in run.predict([text], **flags)[0]["entities"]]


def labelled(text, *mentions):
    spans = [{"start": text.index(each), "end": text.index(each) + len(each), "ids": ids} for each, *ids in mentions]
    return {"text": text, "entities": spans}


@pytest.fixture(scope="module")
def train(backbone):
    return lambda **flags: kb.train(**{"task": TASK, "model_name_or_path": backbone(), "knowledge": GRAPH, **flags})


@pytest.fixture(scope="module")
def linker(train, tmp_path_factory):
    return train(output_dir=tmp_path_factory.mktemp("linker"))


@pytest.mark.parametrize(
    "text, expected",
    [
        ("He has diabetes type II.", [("diabetes type II", "T2")]),
        ("Films showed pnuemonia.", [("pnuemonia", "P")]),
        ("breast and ovarian cancer", [("breast", "BC"), ("ovarian cancer", "OC")]),
        ("BREAST AND OVARIAN CANCER", [("BREAST", "BC"), ("OVARIAN CANCER", "OC")]),
        ("type 1 and 2 diabetes", [("type 1", "T1"), ("2 diabetes", "T2")]),
        ("type 1 or type 2 diabetes", [("type 1", "T1"), ("type 2 diabetes", "T2")]),
        ("heptaitis B", [("heptaitis B", "HB")]),
        ("hepatitis B or C", [("hepatitis B", "HB"), ("C", "HC")]),
        ("A heart attack (HA). Then HA.", [("heart attack", "MI"), ("HA", "MI"), ("HA", "MI")]),
        ("infarction\n\nmyocardial", []),
        ("The weather was fine in 1990.", []),
        ("?!", []),
        ("A non-breast cancer.", [("cancer", "C")]),
        ("Films showed pneumonic.", []),
    ],
)
def test_a_linker_needs_no_labels(linker, text, expected):
    assert links(linker, text, nested_mentions=False) == expected


def test_mentions_nest_on_request_or_as_the_data_does(train):
    text, both = "ovarian cancer", [("ovarian cancer", "OC"), ("cancer", "C")]
    flat, nested = (train(eval_dataset=[labelled(text, *both[:count])]) for count in (1, 2))
    assert links(flat, text) == both[:1] and links(nested, text) == links(flat, text, nested_mentions=True) == both


def test_where_mentions_nest_a_listed_word_reaches_to_what_it_shares(linker):
    found = links(linker, "breast and ovarian cancer; hepatitis B or C", nested_mentions=True)
    assert {("breast and ovarian cancer", "BC"), ("ovarian cancer", "OC"), ("hepatitis B or C", "HC")} <= set(found)


def test_given_spans_are_named_in_their_order(linker):
    rows = [
        {
            "text": "pneumonia, xyz, ovary cancers",
            "mentions": [{"start": s, "end": e} for s, e in [(16, 29), (0, 9), (11, 14)]],
        },
        {"text": "pneumonia", "mentions": []},
        {"text": "pneumonia"},
    ]
    named, none, found = (row["entities"] for row in linker.predict(rows, top_k=2))
    assert [each["start"] for each in named] == [16, 0, 11] and named[1]["entity_id"] == "P"
    assert named[1]["score"] > 0.8 > 0.2 > named[2]["score"] and (len(none), len(found)) == (0, 1)
    best, second = named[0]["candidates"]
    assert best == {key: named[0][key] for key in ("entity_id", "name", "score")} and best["score"] >= second["score"]
    with pytest.raises(ValueError, match="row 1: The mention .* does not lie within"):
        linker.predict([{"text": "a", "mentions": [{"start": 0, "end": 2}]}])


def test_a_long_document_is_read_to_its_end(linker):
    (found,) = linker.predict(["we gave it today " * 3000 + "pneumonia"], explain=True)
    assert [(each["start"], each["entity_id"]) for each in found["entities"]] == [(51_000, "P")]
    assert found["explanation"][0]["nearest_name"] == "pneumonia"


@pytest.mark.parametrize("text", ["A heart attack.", "Heart attacks recur."])
def test_a_reason_names_the_alias_that_the_text_has(linker, monkeypatch, text):
    monkeypatch.setattr(linker.model.prior, "settings", replace(linker.model.prior.settings, name_preference=5))
    assert [each["nearest_name"] for each in linker.predict([text], explain=True)[0]["explanation"]] == ["heart attack"]


def test_metrics_count_spans_with_ids_and_rank_given_spans(cli, linker, tmp_path):
    (tmp_path / "dev.txt").write_text(
        "1|t|pneumonia\n1|a|heart attack; a cold; breast cancer\n1\t0\t9\tpneumonia\tDisease\tX|MESH:P\n"
        "1\t10\t22\theart attack\tDisease\tABSENT\n1\t26\t30\tcold\tDisease\t-1\n"
    )
    result = cli("evaluate", linker.output_dir, tmp_path / "dev.txt", nested_mentions=False)
    expected = {"precision": 1 / 3, "recall": 0.5, "f1": 0.4, "accuracy_at_1": 0.5, "accuracy_at_5": 0.5, "samples": 1}
    assert result.rows == [{f"eval_{name}": value for name, value in expected.items()}]
    assert "1 mention without an id" in result.err and "1 mention whose id the graph lacks" in result.err


def test_branches_and_exclusions_narrow_the_entities(train, tmp_path):
    (tmp_path / "never.txt").write_text("P\nheart attack\n")
    run = train(labels_under=["illness"], exclude_file=tmp_path / "never.txt")
    assert links(run, "dacarbazine, pneumonia, a heart attack, hepatitis B") == [("hepatitis B", "HB")]


def test_a_few_labels_become_names_also_for_a_saved_linker(train, linker):
    rows, text = [labelled("A bad chesty thing.", ("chesty thing", "P"))], "His chesty thing is back."
    assert links(linker, text) == []
    for run in (
        train(train_dataset=rows),
        train(train_dataset=rows, model_name_or_path=linker.output_dir, knowledge=None),
    ):
        assert links(run, text) == [("chesty thing", "P")] and not run.model.config.has_tagger


@pytest.mark.parametrize("flags", [{}, {"lora_rank": 4}], ids=str)
@pytest.mark.thorough
def test_many_labels_teach_where_mentions_are_and_leave_the_names_encoder(train, linker, tmp_path, flags):
    rows = [labelled("We gave pneumonia today.", ("pneumonia", "P")), labelled("Take this ovarian cancer now.")] * 400
    run = train(train_dataset=rows, num_train_epochs=3, learning_rate=3e-3, output_dir=tmp_path, **flags)
    text = "We gave pneumonia today. Take this ovarian cancer now."
    assert links(run, text) == [("pneumonia", "P")] and ("ovarian cancer", "OC") in links(linker, text)
    assert kb.predict(tmp_path, [text]) == run.predict([text])
    torch.testing.assert_close(run.model.name_encoder.state_dict(), linker.model.name_encoder.state_dict())


@pytest.mark.parametrize(
    "names, text, expected",
    [
        (["Hodgkin lymphoma", "ferrous metals"], "non-Hodgkin lymphoma and non-ferrous metals", []),
        (["Polyvinyl chloride (PVC)", "steel"], "It is made of polyvinyl chloride.", ["Polyvinyl chloride (PVC)"]),
        (["factor VIII deficiency", "factor IX deficiency"], "factor 8 deficiency", ["factor VIII deficiency"]),
        (["FISH", "ALL"], "TAKE ALL TABLETS WITH FOOD AND AVOID FISH.", []),
        (["FISH", "ALL"], "FISH was positive.", ["FISH"]),
    ],
)
def test_the_dictionarys_rules_hold_for_a_linker(train, names, text, expected):
    run = train(knowledge=kb.KnowledgeGraph.from_records([{"name": name} for name in names]))
    assert [each["name"] for each in run.predict([text])[0]["entities"]] == expected


@pytest.mark.thorough
def test_another_language_has_its_own_forms_and_no_english_ones(train):
    run = train(knowledge=kb.KnowledgeGraph.from_records([{"name": "Reis"}, {"name": "Krankenhaus"}], languages="de"))
    (found,) = run.predict(["Eine Reise in die Krankenhäuser"])[0]["entities"]
    assert (found["name"], found["negated"]) == ("Krankenhaus", None)


def test_a_mention_says_whether_it_is_negated(linker):
    (found,) = linker.predict(["No evidence of pneumonia, hepatitis B or C, but a heart attack."])
    assert [(each["entity_id"], each["negated"]) for each in found["entities"]] == [
        ("P", True),
        ("HB", True),
        ("HC", True),
        ("MI", False),
    ]


def test_texts_give_the_same_together_as_alone(linker):
    texts = ["A heart attack (HA). Then HA.", "", "HA", "breast and ovarian cancer", "Sepsis suggested DIC."]
    for text, together in zip(texts, linker.predict(texts, top_k=1), strict=True):
        for alone, each in zip(linker.predict([text], top_k=1)[0]["entities"], together["entities"], strict=True):
            assert (alone["entity_id"], alone["score"]) == (each["entity_id"], pytest.approx(each["score"], abs=1e-4))


def test_labels_weigh_the_evidence_and_let_mentions_be_accepted(train, linker, tmp_path):
    """Their annotators leave the first half of a list out, which a linker without labels links."""
    rows = [labelled(f"Case {number} had breast and ovarian cancer.", ("ovarian cancer", "OC")) for number in range(90)]
    run, text = train(train_dataset=rows, output_dir=tmp_path), "She had breast and ovarian cancer."
    before, after = (each.predict([text])[0]["entities"] for each in (linker, run))
    assert [(each["entity_id"], each["decision"]) for each in before] == [("BC", "review"), ("OC", "review")]
    assert [(each["entity_id"], each["decision"]) for each in after] == [("OC", "accept")]
    assert after[0]["confidence"] > 0.9 and kb.predict(tmp_path, [text])[0]["entities"] == after
    assert "100% of the mentions are accepted" in str(run) and run.evaluate(rows[:3])["eval_accepted_precision"] == 1
    assert run.predict([text], target_accuracy=0.999)[0]["entities"][0]["decision"] == "review"


def test_mentions_that_are_often_wrong_when_left_out_are_not_accepted(train):
    rows = [labelled(f"Case {n} had pneumonia.", ("pneumonia", "P" if n % 3 else "C")) for n in range(90)]
    (found,) = train(train_dataset=rows).predict(["He had pneumonia."])[0]["entities"]
    assert found["decision"] == "review" and 0.5 < found["confidence"] < 0.8


def test_a_given_span_that_fits_nothing_is_none_and_keeps_its_candidates(linker):
    table = linker.predict_table([{"text": "xyz", "mentions": [{"start": 0, "end": 3}]}], per_mention=True)
    (found,) = linker.predict([{"text": "xyz", "mentions": [{"start": 0, "end": 3}]}], explain=True)[0]["entities"]
    assert (found["decision"], found["entity_id"], len(found["candidates"])) == ("none", None, 5)
    assert table["decision"].tolist() == ["none"] and table["predicted_label"].isna().all()


@pytest.mark.thorough
def test_the_pipeline_runs_without_the_package_and_saves_again(linker, bare_python):
    code = """
import transformers
outputs = []
for source in sys.argv[1], "again":
    pipe = transformers.pipeline("entity-linking", model=source, trust_remote_code=True)
    outputs.append([pipe("Films showed pnuemonia."), pipe("ovarin cancer", mentions=[{"start": 0, "end": 13}])])
    if source != "again":
        pipe.save_pretrained("again")
print(json.dumps(outputs))
"""
    first, second = bare_python(code, linker.output_dir)
    assert first == second and [each["entities"][0]["entity_id"] for each in first] == ["P", "OC"]


def test_predictions_serve_as_another_tasks_mentions(cli, backbone, linker, tmp_path):
    rows = [{"text": "pnuemonia", "label": "a"}, {"text": "ovarian cancer", "label": "b"}]
    rows.append({"text": "xyz", "label": "a", "mentions": [{"start": 0, "end": 3}]})  # it fits nothing
    found = linker.predict(rows, nested_mentions=True)
    del rows[-1]["mentions"]
    flags = {"task": "text-classification", "model_name_or_path": backbone(), "knowledge": linker.pack, "max_steps": 1}
    for given in (
        {"train_dataset": [row | {"mentions": each["entities"]} for row, each in zip(rows, found, strict=True)]},
        {"train_dataset": rows, "mentions_file": write_rows(tmp_path / "links.jsonl", found)},
    ):
        coverage = kb.train(**flags, **given).report["coverage"]["train"]
        assert [each["entity_id"] for each in coverage["most_frequent"]] == ["P", "OC"]


def test_faiss_finds_what_exact_search_finds_among_many_more_names_than_it_gives(linker):
    pytest.importorskip("faiss")
    generator = torch.Generator().manual_seed(0)
    centres = torch.randn(50, 32, generator=generator)
    vectors = torch.nn.functional.normalize(centres.repeat(80, 1) + torch.randn(4000, 32, generator=generator) / 2)
    names = [f"n{number:04}" for number in range(4000)]
    buffers = dict(linker.model.prior.named_buffers()) | {
        "name_bytes": torch.tensor(list("".join(names).encode()), dtype=torch.uint8),
        "name_offsets": torch.arange(4001) * 5,
        "name_entities": torch.arange(4000),
        "name_vectors": vectors.half(),
    }

    def found(**settings):
        index = NameIndex.of(buffers, 2, asdict(LinkerSettings(**settings)))
        return index, [set(each) for each in index.nearest(vectors[:100]).tolist()]

    def recall(approximate):
        return sum(len(a & b) for a, b in zip(exact, approximate, strict=True)) / sum(map(len, exact))

    (index, exact), (approximate_index, approximate) = found(), found(exact_search_limit=1)
    assert index._approximate is None and approximate_index._approximate.ntotal == 4000
    assert recall(approximate) > 0.98
    assert recall(found(exact_search_limit=1, lists_searched=1)[1]) < recall(approximate)


def test_what_a_linker_cannot_do_is_refused_by_name(cli, train, linker, trained, tmp_path):
    for flags, message in (
        ({"knowledge": None, "fusion": "none"}, "cannot do without its graph"),
        ({"train_dataset": [labelled("a cold", ("cold", "J00"))]}, "No labelled mention"),
        ({"train_dataset": [{"text": "a", "entities": [{"start": 0, "end": 1}]}]}, "its `ids`"),
        ({"model_name_or_path": trained(), "knowledge": None}, "made for another task"),
    ):
        with pytest.raises(ValueError, match=message):
            train(**flags)
    cli("export", linker.output_dir, output_dir=tmp_path, fails="ONNX cannot")
    with pytest.raises(ValueError, match="cannot be edited"):
        kb.edit_knowledge(linker.model, linker.tokenizer, GRAPH)
    assert load_json(linker.output_dir / "run_report.json")["prior"]["facts"] == [["Index", "16 names of 14 entities"]]


@cache
def real_linker():
    return kb.train(task=TASK, model_name_or_path="sentence-transformers/all-MiniLM-L6-v2", knowledge=GRAPH)


@pytest.mark.skipif(not os.environ.get("KNOWLEDGE_BERT_DOWNLOADS"), reason="KNOWLEDGE_BERT_DOWNLOADS is not set")
@pytest.mark.parametrize(
    "text, expected",
    [
        ("Sepsis with bleeding suggested DIC.", [("DIC", "DIC")]),
        ("Her melanoma was treated with DIC.", [("DIC", "DAC")]),
        ("The old paint contained lead.", [("lead", "PB")]),
        ("She missed the wedding because of pnuemonia.", [("pnuemonia", "P")]),
        ("Delays lead to worse results.", []),
        ("She has abnormal ears.", [("abnormal ears", "EAR")]),
    ],
)
def test_a_sentence_encoder_reads_context_and_paraphrase(text, expected):
    assert links(real_linker(), text) == expected
