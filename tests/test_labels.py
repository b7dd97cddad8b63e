"""Which labels a model has, and what lies below them."""

import numpy as np
import pytest

import knowledge_bert as kb
from knowledge_bert.knowledge.hierarchy import parents_matrix

CLASSES, TAGS = "text-classification", "token-classification"
RETIRED = {
    "a.obo": "[Term]\nid: S:1\nname: stroke\nalt_id: S:7\n\n[Term]\nid: S:2\nname: fever\n\n"
    "[Term]\nid: S:3\nis_obsolete: true\nreplaced_by: S:4\n\n[Term]\nid: S:4\nis_obsolete: true\nreplaced_by: S:1\n\n"
    "[Term]\nid: S:5\nis_obsolete: true\n",
    "a.ttl": """@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> . @prefix owl: <http://www.w3.org/2002/07/owl#> .
<S:1> rdfs:label "stroke"; <http://www.geneontology.org/formats/oboInOwl#hasAlternativeId> "S:7" . <S:2> rdfs:label "fever" .
<S:3> owl:deprecated true; <http://purl.obolibrary.org/obo/IAO_0100001> <S:1> . <S:5> owl:deprecated true .""",
}


@pytest.fixture
def train(backbone, graph):
    def run(labels=(), **flags):
        rows = [{"text": f"We gave it {number}", "label": label} for number, label in enumerate(labels)]
        usual = {"task": CLASSES, "model_name_or_path": backbone(), "knowledge": graph, "num_train_epochs": 0}
        return kb.train(**{**usual, "train_dataset": rows or None, **flags})

    return run


def labels_of(run):
    return list(run.model.config.label2id)


def codes(*ids):
    return kb.KnowledgeGraph.from_records(
        [{"id": each, "name": f"trade {'abcdef'[at]}"} for at, each in enumerate(ids)]
    )


@pytest.mark.parametrize(
    "flags", [{}, {"prior": "none", "num_train_epochs": 1}, {"max_train_samples": 1, "first_rows": True}]
)
def test_a_label_that_was_not_declared_is_refused(train, flags):
    table = {"pain": "D4", "illness": "D5"}
    with pytest.raises(ValueError, match="row 3: 'pian' is not one of the labels. The nearest are: pain"):
        train(["pain", "Illness", "pian"], label_entities=table, **flags)
    assert labels_of(train(["pain", "other"], label_entities={**table, "other": "-"}, **flags)) == [*table, "other"]


def test_a_type_that_was_not_declared_is_refused(train):
    rows = [{"text": "aspirin", "entities": [{"start": 0, "end": 7, "label": "DRGU"}]}]
    with pytest.raises(ValueError, match="row 1: 'DRGU' is not one of the labels. The nearest are: DRUG"):
        train(task=TAGS, label_entities={"DRUG": "D4"}, train_dataset=rows)


@pytest.mark.parametrize("declared", [{}, {"labels_from_graph": True}])
@pytest.mark.parametrize("name", RETIRED)
def test_a_retired_id_becomes_its_successor(train, tmp_path, name, declared):
    (tmp_path / name).write_text(RETIRED[name])
    run = train(["S:3", "S:7", "S:2"], knowledge=tmp_path / name, **declared, output_dir=tmp_path / "out")
    assert labels_of(run) == ["S:1", "S:2"]
    assert run.report["notes"]["train"] == {"labels with a retired or a second id, taken for the entity": 2}
    old, new = (kb.evaluate(tmp_path / "out", [{"text": "stroke", "label": label}]) for label in ("S:3", "S:1"))
    assert old == new and new["eval_recall_at_5"] == 1
    with pytest.raises(ValueError, match="row 3: 'S:5' is not one of the labels"):
        train(["S:1", "S:2", "S:5"], knowledge=tmp_path / name, **declared)


@pytest.mark.parametrize("ids", [["01.10", "01.40", "10.7"], ["250", "250.0", "250.00"]])
def test_codes_that_look_like_numbers_are_classes(train, ids):
    run = train(ids * 2, knowledge=codes("01", *ids))
    assert sorted(labels_of(run)) == ids and run.model.config.task_settings["labels_are_entities"]
    assert [run.predict([f"trade {letter}"])[0]["label"] for letter in "bcd"] == ids


def test_numbers_stay_numbers_beside_a_graph_with_such_ids(train):
    graph = codes("1", "2", "3")
    assert train([1, 2, 3, 1.5, 2.5], knowledge=graph).model.config.problem_type == "regression"
    assert labels_of(train(["1.0", "2.0", 1, "2"], knowledge=graph)) == ["1", "2"]


@pytest.mark.parametrize("declared", [{}, {"labels_from_graph": True}])
@pytest.mark.parametrize("short, whole", [("110", "0110"), (1.1, "01.10")])
def test_a_code_that_a_spreadsheet_shortened_is_named(train, short, whole, declared):
    with pytest.raises(ValueError, match=f"row 2: '{short}' is none of the labels. It may be {whole}"):
        train(["2221", short, "5120"], knowledge=codes(whole, "2221", "5120"), **declared)


@pytest.mark.parametrize(
    "declared", [{"labels_under": "disease"}, {"label_entities": {each: each for each in ("D2", "D3", "D5", "D8")}}]
)
def test_an_excluded_entity_is_no_label(train, tmp_path, declared):
    (tmp_path / "excluded.txt").write_text("D8\n")
    assert labels_of(train(**declared, exclude_file=tmp_path / "excluded.txt")) == ["D2", "D3", "D5"]


def medicine(upward, *others):
    return [("aspirin", upward, "drug"), ("fever", upward, "disease"), *(("aspirin", each, "fever") for each in others)]


def parents(graph):
    names = graph.entities["name"].to_pylist()
    return {(names[child], names[parent]) for child, parent in zip(*parents_matrix(graph).nonzero(), strict=True)}


@pytest.mark.parametrize(
    "triples, named",
    [
        *(
            (medicine(name, "treats"), ())
            for name in ("belongs_to", "subclass", "is a kind of", "P279", "skos:broader")
        ),
        (medicine("gehört zu"), ()),
        (medicine("gehört zu", "related"), ()),
        (medicine("gehört zu", "treats"), "gehört zu"),
        *(([each[::-1] for each in medicine(name)], ()) for name in ("contains", "narrower", "broader_than")),
    ],
)
def test_the_hierarchy_is_known_by_name_by_being_alone_or_by_being_named(triples, named):
    assert parents(kb.KnowledgeGraph.from_records(triples=triples, hierarchy=named)) == {
        ("aspirin", "drug"),
        ("fever", "disease"),
    }


def test_related_is_no_parent():
    assert not parents(kb.KnowledgeGraph.from_records(triples=medicine("related")))


def test_among_unknown_relations_the_user_says_which_is_the_hierarchy(train, backbone, tmp_path):
    kb.build(kb.KnowledgeGraph.from_records(triples=medicine("zu", "treats")), backbone=backbone(), output_dir=tmp_path)
    flags = {"task": TAGS, "knowledge": tmp_path, "label_entities": {"DISEASE": "disease"}}
    with pytest.raises(ValueError, match="--hierarchy RELATION.* are: zu, treats"):
        train(**flags)
    with pytest.raises(ValueError, match="Choose from: zu, treats"):
        train(**flags, hierarchy="z")
    found = [train(**flags, hierarchy=each).predict(["aspirin for fever"])[0]["entities"] for each in ("zu", "none")]
    assert [[each["text"] for each in entities] for entities in found] == [["fever"], []]


def test_vectors_go_up_by_the_same_relations(backbone):
    triples = [*medicine("belongs_to", "treats"), ("cough", "belongs_to", "disease")]
    pack = kb.build(kb.KnowledgeGraph.from_records(triples=triples), backbone=backbone())
    aspirin, fever, cough = pack.vectors[[pack.lexicon.row(each) for each in ("aspirin", "fever", "cough")]].astype(
        float
    )
    assert fever @ cough > 0.3 and np.abs(aspirin @ cough) < 0.01


@pytest.mark.parametrize("family", ["bert", "roberta"])
@pytest.mark.parametrize("gap", ["\n", "\r\n", " \n\n ", "\t"])
def test_list_items_stay_apart_and_a_wrapped_name_stays_whole(train, backbone, family, gap):
    run = train(task=TAGS, model_name_or_path=backbone(family), label_entities={"ILL": "disease"})
    (found,) = run.predict([gap.join(["stroke", "fever", "fever", "heart\nattack"])])
    assert [each["text"] for each in found["entities"]] == ["stroke", "fever", "fever", "heart\nattack"]


def test_a_field_that_comes_too_late_is_not_lost_in_silence():
    rows = [{"name": f"trade {number}"} for number in range(300)]
    assert len(kb.KnowledgeGraph.from_records([*rows, {"name": "last", "remark": "unused"}])) == 301
    late = {"name": "last", "aliases": "final"}
    assert kb.KnowledgeGraph.from_records([*rows, late]).entities["aliases"][-1].as_py() == ["final"]
    with pytest.raises(ValueError, match="row 20001 is the first to have 'aliases'"):
        kb.KnowledgeGraph.from_records([*({"name": f"trade {number}"} for number in range(20_000)), late])
