"""Every way to write one small taxonomy gives the same hierarchy."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import knowledge_bert as kb
from knowledge_bert import KnowledgeGraph
from knowledge_bert.knowledge.hierarchy import parents_matrix
from knowledge_bert.knowledge.readers import fragment

STEPS = {("Kitchen", "Home"), ("Garden", "Home"), ("Pots, Pans", "Kitchen")}
FRAME = pd.DataFrame(
    {"id": [1, 2, 3, 4], "name": ["Home", "Kitchen", "Pots, Pans", "Garden"], "parent": [None, 1, 2, 1]}
)


def steps(graph):
    names = graph.entities["name"].to_pylist()
    assert len(graph) == 4
    return {(names[child], names[parent]) for child, parent in zip(*parents_matrix(graph).nonzero(), strict=True)}


@pytest.mark.parametrize(
    "name, text",
    [
        ("by-id.csv", 'ID,Name,Parent ID\n1,Home,0\n2,Kitchen,1\n3,"Pots, Pans",2\n4,Garden,1\n'),
        ("by-name.tsv", "id\tcategory\tparent\n1\tHome\tNULL\n2\tKitchen\thome\n3\tPots, Pans\tKitchen\n4\tGarden\tHome\n"),
        ("pairs.csv", "parent;child\nHome;Kitchen\nKitchen;Pots, Pans\nHome;Garden\n"),
        ("both.tsv", "child_id\tchild_name\tparent_id\tparent_name\nk\tKitchen\th\tHome\np\tPots, Pans\tk\tKitchen\ng\tGarden\th\tHome\n"),
        ("levels.tsv", "Level 1\tLevel 2\tLevel 3\nHome\tKitchen\tPots, Pans\nHome\tGarden\t\n"),
        ("outline.tsv", "My shop\nL1\tL2\tL3\nHome\n\tKitchen\n\t\tPots, Pans\n\tGarden\n"),
        ("sub.tsv", "Category\tSub-category\tName\nHome\tKitchen\tPots, Pans\nHome\tGarden\t\n"),
        ("paths.csv", "path\nHome > Kitchen > Pots, Pans\nHome > Garden\n"),
        ("slashes.tsv", "path\tname\n/Home/Kitchen\tPots, Pans\n/Home/Garden\tGarden\n"),
        ("in-name.tsv", "id\tcategory\n1\tHome > Kitchen > Pots, Pans\n2\tHome > Garden\n"),
        ("google.txt", "# Version 1\n1 - Home\n2 - Home > Kitchen\n3 - Home > Kitchen > Pots, Pans\n4 - Home > Garden\n"),
        ("gephi.tsv", "Source\tTarget\tType\tId\tLabel\tWeight\nHome\tKitchen\tDirected\t0\t\t1\nHome\tGarden\tDirected\t1\t\t1\nKitchen\tPots, Pans\tDirected\t2\t\t1\n"),
        ("numbered.tsv", "Category\tCategory 2\tCategory 3\nHome\tKitchen\tPots, Pans\nHome\tGarden\t\n"),
        ("id-paths.tsv", "id\tname\tpath\n1\tHome\t1\n2\tKitchen\t1/2\n3\tPots, Pans\t1/2/3\n4\tGarden\t1/4\n"),
        ("two-ids.tsv", "id\tkey\tname\tparent_code\n1\th\tHome\t\n2\tk\tKitchen\th\n3\tp\tPots, Pans\tk\n4\tg\tGarden\th\n"),
        ("parent-path.tsv", "name\tparent\nHome\t\nKitchen\tHome\nPots, Pans\tHome > Kitchen\nGarden\tHome\n"),
        ("pandas.csv", FRAME.to_csv()),
        ("pandas.json", FRAME.to_json()),
    ],
)  # fmt: skip
def test_a_file(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert steps(KnowledgeGraph.from_files(tmp_path / name)) == STEPS


def test_a_workbook_names_the_sheets_that_it_does_not_read(tmp_path, caplog):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
        pd.DataFrame({"Read me": ["soon"]}).to_excel(writer, sheet_name="Notes")
        FRAME.to_excel(writer, sheet_name="Tree")
    assert steps(KnowledgeGraph.from_files(tmp_path / "a.xlsx")) == STEPS and "not ['Notes']" in caplog.text


TRIPLES = pd.DataFrame(
    [(child, "is_a", parent) for child, parent in sorted(STEPS)], columns=["head", "relation", "tail"]
)


@pytest.mark.parametrize(
    "make",
    [
        lambda: KnowledgeGraph.from_records(FRAME),
        lambda: KnowledgeGraph.from_records(FRAME.set_index("id")),
        lambda: KnowledgeGraph.from_records(FRAME.to_dict("records")),
        lambda: KnowledgeGraph.from_records(triples=TRIPLES),
        lambda: KnowledgeGraph.from_records(triples=TRIPLES.to_dict("records")),
        lambda: KnowledgeGraph.from_records(triples=TRIPLES.itertuples()),
        lambda: KnowledgeGraph.from_records(triples=TRIPLES.to_numpy()),
        lambda: KnowledgeGraph.from_networkx(nx.DiGraph(sorted(STEPS))),
        lambda: KnowledgeGraph.from_networkx(nx.DiGraph(sorted(STEPS)).reverse()),
        lambda: KnowledgeGraph.from_networkx(nx.MultiDiGraph([(*each, "is_a", {}) for each in STEPS])),
    ],
)
def test_an_object_in_memory(make):
    assert steps(make()) == STEPS


def test_build_takes_a_frame_or_a_networkx_graph(backbone):
    for given in FRAME, nx.DiGraph(sorted(STEPS)):
        assert steps(kb.build(given, backbone=backbone()).graph) == STEPS


def test_odd_records_are_read_or_refused():
    frame = pd.DataFrame({"name": ["a", "b"], "aliases": [np.array(["x", "y"]), np.nan]})
    assert KnowledgeGraph.from_records(frame.to_dict("records")).entities["aliases"].to_pylist() == [["x", "y"], []]
    with pytest.raises(ValueError, match="row 1 is not a triple"):
        KnowledgeGraph.from_records(triples=[(0, "a", "is_a", "b")])


@pytest.mark.parametrize(
    "text, names",
    [
        ("id,name\n1,Age > 65\n2,BMI > 30\n", ["Age > 65", "BMI > 30"]),
        ("id,name,path\n1,Logo,/img/logo.png\n", ["Logo"]),
        ("id,name,L1,L2\n1,bolt,12,30\n", ["bolt"]),
        ("name,category_id\nSkillet,7\nWok,7\n", ["Skillet", "Wok"]),
        ("id,label,source,target\nD1,aspirin,DrugBank,COX1\n", ["aspirin"]),
    ],
)
def test_a_table_of_entities_is_not_taken_for_more(tmp_path, text, names):
    (tmp_path / "a.csv").write_text(text)
    graph = KnowledgeGraph.from_files(tmp_path / "a.csv")
    assert (graph.entities["name"].to_pylist(), len(graph.triples)) == (names, 0)


@pytest.mark.parametrize(
    "text, options, triples",
    [
        ("Ann,child,Bob\nAnn,child,Cid\nBob,spouse,Dee\n", {}, 3),
        ("title,is_a,word\nverb,is_a,word\n", {}, 2),
        ("child,parent\nSkillet,Pans;Cookware\nWok,Pans\n", {}, 3),
        ("name,category1,category2\nUp,family,comedy\n", {"graph_columns": "levels="}, 0),
    ],
)
def test_the_number_of_facts(tmp_path, text, options, triples):
    (tmp_path / "a.csv").write_text(text)
    assert len(KnowledgeGraph.from_files(tmp_path / "a.csv", **options).triples) == triples


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    pairs = pd.DataFrame(sorted(STEPS), columns=["child", "parent"]).assign(definition="")
    pairs.set_index(["parent", "child"]).to_excel(tmp_path / "a.xlsx")
    assert steps(KnowledgeGraph.from_files(tmp_path / "a.xlsx")) == STEPS


def test_a_stray_parent_is_named(caplog):
    KnowledgeGraph.from_records([{"name": "Home", "parent": None}, {"name": "Kitchen", "parent": "Hoem"}])
    assert "the parent 'Hoem' has no row" in caplog.text


def test_equal_names_under_different_parents_stay_apart(tmp_path):
    (tmp_path / "a.txt").write_text("Cars > Other\nToys > Other\n")
    ids = KnowledgeGraph.from_files(tmp_path / "a.txt").entities["id"].to_pylist()
    assert ids == ["Cars", "Cars > Other", "Toys", "Toys > Other"]


@pytest.mark.parametrize(
    "text, options, aliases, said",
    [
        ("name,synonyms\nx,a; t(9;22)\n", {}, ["a", "t(9;22)"], "--list_separator"),
        ("name,synonyms\nx,a; b|c\n", {}, ["a; b", "c"], ""),
        ('name,synonyms\nx,"a, b"\n', {}, ["a, b"], "read as one item"),
        ('name,synonyms\nx,"a, b"\n', {"list_separator": ","}, ["a", "b"], ""),
        ("name,auch\nx,a\n", {}, [], "not used: auch"),
        ("Begriff,auch\nx,a\n", {"graph_columns": ["name=Begriff", "aliases=auch"]}, ["a"], ""),
        ("cui,name,name_status,type_ids\nC1,a|b,A,T1\nC1,x,P,T1\n", {}, ["a", "b"], ""),
    ],
)
def test_what_is_inferred_is_said_and_can_be_overridden(tmp_path, caplog, text, options, aliases, said):
    (tmp_path / "a.csv").write_text(text)
    (entity,) = KnowledgeGraph.from_files(tmp_path / "a.csv", **options).entities.to_pylist()
    assert (entity["name"], entity["aliases"]) == ("x", aliases)
    assert said in caplog.text if said else not caplog.text


def test_a_first_row_that_is_taken_for_data_is_said(tmp_path, caplog):
    (tmp_path / "a.csv").write_text("von,art,nach\na,is_a,b\nc,is_a,b\n")
    assert len(KnowledgeGraph.from_files(tmp_path / "a.csv").triples) == 3 and "--graph_columns head=" in caplog.text
    named = ["head=von", "relation=art", "tail=nach"]
    assert len(KnowledgeGraph.from_files(tmp_path / "a.csv", graph_columns=named).triples) == 2


def test_too_many_entities_are_refused_before_they_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(fragment, "MAX_ENTITIES", 300)
    (tmp_path / "a.csv").write_text("id,name\n" + "".join(f"{i},n{i}\n" for i in range(300)) + "no name\n")
    with pytest.raises(ValueError, match="over 300 entities"):
        KnowledgeGraph.from_files(tmp_path / "a.csv")
