"""Taxonomies as they are published: a random tree in every shape, and the quirks of real tables."""

import csv
import io
import json

import openpyxl
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont

from knowledge_bert import KnowledgeGraph
from knowledge_bert.knowledge.finding import Finder
from knowledge_bert.knowledge.hierarchy import parents_matrix
from knowledge_bert.knowledge.readers.codes import code_parents
from knowledge_bert.knowledge.readers.shapes import SHAPES


def table(header, rows, delimiter=","):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([*header, *rows])
    return text.getvalue()


def name(node):
    return "Kind " + "".join("abcdefgh"[step] for step in node)


def code(node, joint=""):
    return joint.join(str(step + 1) for step in node)


def line(node, of=name):
    return [of(node[:depth]) for depth in range(1, len(node) + 1)]


def padded(cells, width=3):
    return [*cells, *[""] * (width - len(cells))]


def serial(tree, node):
    return 700 + 7 * tree.index(node) if node else ""


def nested(tree, above, make):
    return [make(node, nested(tree, node, make)) for node in tree if node[:-1] == above]


def as_mapping(tree, above=()):
    return {name(node): as_mapping(tree, node) for node in tree if node[:-1] == above}


# For each file: the shape that reads it, and its text. A node is the steps that lead to it, in an outline's order.
WRITERS = {
    "triples.csv": ("triples", lambda tree: table([["head", "relation", "tail"]], [[name(n), "is_a", name(n[:-1])] for n in tree if n[1:]])),
    "parents.csv": ("a column of parents", lambda tree: table([["section", "hscode", "description", "parent", "level"]], [["I", code(n), name(n), code(n[:-1]), len(n)] for n in tree])),
    "tiers.tsv": ("a column of parents", lambda tree: table([["Ids", "", "", "Tiers", "", "", "Extra"], ["Unique ID", "Parent", "Name", "Tier 1", "Tier 2", "Tier 3", ""]], [[serial(tree, n), serial(tree, n[:-1]), " | ".join(line(n)), *padded(line(n)), "x"] for n in tree], "\t")),
    "tiers-alone.csv": ("a column of parents", lambda tree: table([["ID", "Parent ID", "Tier 1", "Tier 2", "Tier 3"]], [[serial(tree, n), serial(tree, n[:-1]), *padded(line(n))] for n in tree])),
    "children.yml": ("a column of children", lambda tree: yaml.dump([{"id": code(n, "-"), "name": name(n), "children": [code(m, "-") for m in tree if m[:-1] == n]} for n in tree])),
    "levels.csv": ("a column for each level", lambda tree: table([[f"Level {k} {kind}" for k in range(3) for kind in ("URI", "preferred term")]], [padded([cell for pair in zip(line(n, lambda m: f"http://e.org/{code(m)}"), line(n), strict=True) for cell in pair], 6) for n in tree])),
    "two-rows.csv": ("a column for each level", lambda tree: table([["Level 1", "", "Level 2", "", "Level 3", ""], ["Code", "Name"] * 3], [padded([cell for pair in zip(line(n, code), line(n), strict=True) for cell in pair], 6) for n in tree])),
    "named-levels.csv": ("a column for each level", lambda tree: table([["Segment", "Segment Title", "Family", "Family Title", "Class", "Class Title"]], [padded([cell for pair in zip(line(n, code), line(n), strict=True) for cell in pair], 6) for n in tree])),
    "level-codes.csv": ("a column for each level", lambda tree: table([["Topic-URI", "Level1/Code", "Level2/Code", "Level3/Code", "Name (de)", "Name (en-GB)"]], [[f"http://e.org/{serial(tree, n)}", *padded([""] * (len(n) - 1) + [f"t:{serial(tree, n)}"]), f"Art {name(n)}", name(n)] for n in tree])),
    "staggered.csv": ("a column for each level", lambda tree: table([["Major", "Minor", "Detailed", "Title"]], [[*padded([""] * (len(n) - 1) + [serial(tree, n)]), name(n)] for n in tree])),
    "bare-levels.csv": ("a column for each level", lambda tree: table([], [[serial(tree, n), *padded(line(n))] for n in tree])),
    "id-paths.txt": ("a column of paths", lambda tree: "# Ours\n" + "".join(f"urn://shop/{code(n, '-'):8} : {' > '.join(line(n))}\n" for n in tree)),
    "codes.csv": ("a hierarchy in codes", lambda tree: table([["Our codes"], [], ["Seq. No.", "2022 Trade   Code", "2022 Trade Title"]], [[at, code(n), name(n)] for at, n in enumerate(tree, 1)])),
    "dotted.csv": ("a hierarchy in codes", lambda tree: table([["Schlüssel", "Bezeichnung"]], [[f"A{code(n, '.')}", name(n)] for n in sorted(tree, key=len)], ";")),
    "zeros.csv": ("a hierarchy in codes", lambda tree: table([["code", "label_fi", "label_en"]], [[f"{code(n):0<8}-{len(n)}", f"Laji {name(n)}", name(n)] for n in tree])),
    "bare-codes.tsv": ("a hierarchy in codes", lambda tree: table([], [[f"X{code(n, '-')}", f"Tier {len(n)}", name(n)] for n in tree], "\t")),
    "numbered.txt": ("a hierarchy in codes", lambda tree: "".join(f"{code(n, '.')}. {name(n)}\n" for n in tree)),
    "depths.csv": ("an outline", lambda tree: table([["Level", "Name"]], [[len(n), name(n)] for n in tree])),
    "outline.txt": ("an outline", lambda tree: "name\n" + "".join("\t" * (len(n) - 1) + f"- {name(n)}\n" for n in tree)),
    "outline.md": ("an outline", lambda tree: "".join(["# ", "* ", "  * "][len(n) - 1] + f"{name(n)}\n" for n in tree)),
    "nested.json": ("a column of parents", lambda tree: json.dumps({"version": 2, "categories": nested(tree, (), lambda n, below: {"id": code(n), "label": name(n), "children": below})})),
    "names.json": ("a column of paths", lambda tree: json.dumps(nested(tree, (), lambda n, below: {"name": name(n), "subcategories": below}))),
    "mapping.yaml": ("a column of paths", lambda tree: yaml.dump(as_mapping(tree))),
    "groups.json": ("a column of parents", lambda tree: json.dumps({"version": "1", "verticals": [{"name": "All", "categories": [{"id": code(n), "name": name(n), "parent_id": code(n[:-1]) or None, "children": [{"id": code(m), "name": name(m)} for m in tree if m[:-1] == n]} for n in tree]}]})),
    "graphs.json": (None, lambda tree: json.dumps({"graphs": [{"nodes": [{"id": code(n), "lbl": name(n)} for n in tree], "edges": [{"sub": code(n), "pred": "is_a", "obj": code(n[:-1])} for n in tree if n[1:]]}]})),
}  # fmt: skip


def steps(graph):
    names = graph.entities["name"].to_pylist()
    return {(names[child], names[parent]) for child, parent in zip(*parents_matrix(graph).nonzero(), strict=True)}


def test_every_shape_of_a_hierarchy_is_written():
    assert {shape for shape, _ in WRITERS.values()} >= {name for name, each in SHAPES.items() if 2 <= each.rank <= 4}


@pytest.mark.parametrize("file", WRITERS)
@settings(max_examples=15)
@given(st.lists(st.lists(st.integers(0, 6), min_size=2, max_size=3), max_size=12))
def test_a_random_tree_is_read_back(tmp_path_factory, file, leaves):
    leaves = [[0, 0, 0], [0, 1], [2, 1], *leaves]
    tree = sorted({tuple(leaf[:depth]) for leaf in leaves for depth in range(1, len(leaf) + 1)})
    (shape, write), path = WRITERS[file], tmp_path_factory.mktemp("tree") / file
    path.write_text(write(tree), newline="")
    graph = KnowledgeGraph.from_files(path)
    assert steps(graph) == {(name(node), name(node[:-1])) for node in tree if node[1:]} and len(graph) == len(tree)
    assert shape is None or f"is read as {shape} (" in str(graph)


@pytest.mark.parametrize(
    "codes, parents",
    [
        ("11 111 31-33 311 321 3211 44-45 441", "111<11 311<31-33 321<31-33 3211<321 441<44-45"),
        ("A00-B99 A00-A09 A01 A01.1 A01.11 B20-B24 B20", "A00-A09<A00-B99 A01<A00-A09 A01.1<A01 A01.11<A01.1 B20-B24<A00-B99 B20<B20-B24"),
        ("A 01 01.1 01.10 02 B 05", "01<A 01.1<01 01.10<01.1 02<A 05<B"),
        ("T1 " + " ".join(f"T1-{each}" for each in range(1, 13)), " ".join(f"T1-{each}<T1" for each in range(1, 13))),
        ("11-0000 11-1000 11-1010 11-1011 13-0000", "11-1000<11-0000 11-1010<11-1000 11-1011<11-1010"),
        ("100000 101000 101009 101010 101011", "101000<100000 101009<101000 101010<101000 101011<101000"),
        (" ".join(map(str, range(1, 130))), ""),
        (" ".join(f"P{each}" for each in range(1, 130) if each % 7), ""),
        (" ".join(map(str, range(1000, 1300))), ""),
        ("1 2 3 17 48 93 205 377 841", ""),
        ("0110 0310 2221 5120", ""),
        (" ".join(map(str, [*range(1, 41), 99])), ""),
        ("1 2 3 12 15 27", ""),
        ("1000 1010 1020 1030 1040", ""),
        ("http://e.org/p1 http://e.org/p11 http://e.org/p111", ""),
    ],
)  # fmt: skip
def test_codes_are_a_hierarchy_unless_they_only_count(codes, parents):
    assert code_parents(codes.split()) == dict(each.split("<") for each in parents.split())


@pytest.fixture
def read(tmp_path):
    def graph(*texts, name="a.csv", **options):
        paths = [tmp_path / f"{number}{name}" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        return KnowledgeGraph.from_files(*paths, **options)

    return graph


def column(graph, name):
    return graph.entities[name].to_pylist()


def test_notes_that_include_describe_an_entity_and_those_that_exclude_do_not(read):
    header = ["code", "title", "hiddenLabels", "definition", "description", "This item includes", "This item excludes"]
    rows = [[f"c{at}", f"trade {each}", "", "", f"Makes {each}.", "", "pots"] for at, each in enumerate("xyz")]
    rows[0][2:6] = "caskman", "Rare.", "Makes casks. Excludes bottles.", "tubs and vats"
    graph = read(table([header], rows))
    assert column(graph, "definition") == ["Makes casks.\ntubs and vats", "Makes y.", "Makes z."]
    assert column(graph, "aliases")[0] == ["caskman"]


@pytest.mark.parametrize(
    "mark, old, current",
    [("Obsolete", "true", "false"), ("RetiredDate", "2020-01-02", ""), ("status", "deprecated", "released")],
)
def test_obsolete_rows_are_left_out_and_counted(read, caplog, mark, old, current):
    text = f"id,name,parent,{mark}\na,fen,,{current}\nb,bog,a,{old}\nc,mire,b,{current}\n"
    assert column(read(text), "name") == ["fen", "mire"] and "left out 1 obsolete row" in caplog.text
    assert len(read(text, keep_suppressed=True)) == 3


def test_a_language_is_chosen_and_the_others_that_are_named_are_aliases(read):
    text = "uri,label_sv,label_fi,label_en\nhttp://e.org/a,katt,kissa,cat\n"
    assert [column(read(text, **each), "name") for each in ({}, {"languages": "fi"})] == [["cat"], ["kissa"]]
    assert column(read(text, languages=["fi", "sv"]), "aliases") == [["katt"]]


def test_a_list_without_a_header_keeps_its_first_row(read):
    graph = read("<http://e.org/p1>\tzip code\n<http://e.org/p2>\tteapots\n", name="a.tsv")
    assert (column(graph, "id"), column(graph, "name")) == (
        ["http://e.org/p1", "http://e.org/p2"],
        ["zip code", "teapots"],
    )


def test_a_parent_may_be_another_files_second_code(read):
    groups, jobs = "uri,code,name\nhttp://e.org/g,11,Wood workers\n", "uri,group,name\nhttp://e.org/j,11,cooper\n"
    graph = read(groups, jobs, graph_columns="parent=group")
    assert steps(graph) == {("cooper", "Wood workers")} and Finder(graph).with_ids(["11"]).tolist() == [0]


def test_namesakes_stay_apart_unless_the_table_is_of_pairs(read):
    rows = "Spares,Boats\nSpares,Cars\n"
    assert column(read(f"name,parent\nBoats,\nCars,\n{rows}"), "id")[2:] == ["Boats > Spares", "Cars > Spares"]
    assert len(read(f"child,parent\n{rows}")) == 3


def test_a_stated_hierarchy_takes_the_place_of_that_in_the_codes(read):
    graph = read("code,name\n1,a\n11,b\n12,c\n2,d\n", "head,relation,tail\n11,broader,2\n1,narrower,12\n")
    assert steps(graph) == {("b", "d"), ("c", "a")} and len(graph.triples) == 2


@pytest.mark.parametrize(
    "name, text, names, links",
    [
        ("a.csv", "Category,Subcategory,Description\nBilling,Refund,Money back\n", ["Billing", "Refund"], 1),
        ("a.csv", "Category,Subcategory,Item\nTools,Saws,Hacksaw\n", ["Tools", "Saws", "Hacksaw"], 2),
        ("a.csv", "id,name,category\na,A320,narrow jet\nb,B747,wide jet\n", ["A320", "B747"], 0),
        ("a.csv", "name\nRecA\nDnaA\nFtsA\n", ["RecA", "DnaA", "FtsA"], 0),
        ("a.csv", "id,name,children\n1,Ann,2\n2,Bob,1\n", ["Ann", "Bob"], 0),
        ("a.csv", "name,status,retired_number\nAnn,inactive,23\n", ["Ann"], 0),
        ("a.csv", "conceptUri,broaderType,broaderUri\nu:a,Group,u:b\nu:a,Group,u:c\n", ["u:a", "u:b", "u:c"], 2),
        ("a.csv", "CODE,DE,EN\n07,Holz,Timber\n", ["Timber"], 0),
        ("a.txt", "name\n7 Up\n  Cherry\n", ["7 Up", "Cherry"], 1),
        ("a.json", '[{"name": "Wok", "categories": ["Kitchen"]}]', ["Wok"], 0),
    ],
)
def test_an_ordinary_column_is_not_taken_for_more(read, name, text, names, links):
    graph = read(text, name=name)
    assert (column(graph, "name"), len(graph.triples)) == (names, links)


def test_each_level_has_its_own_code_and_definition(read):
    header = [f"{level} {kind}".strip() for level in ("Family", "Class") for kind in ("", "Title", "Definition")]
    graph = read(
        table(
            [["Key", *header]],
            [
                [at, 10, "Tools", "Of all trades", 11 + at, each, f"For {each}"]
                for at, each in enumerate(["saws", "rakes"])
            ],
        )
    )
    assert (column(graph, "id"), column(graph, "definition")) == (
        ["10", "11", "12"],
        ["Of all trades", "For saws", "For rakes"],
    )


def test_a_late_semicolon_parts_aliases(read):
    assert column(read("name,synonyms\n" + "".join(f"n{at},\n" for at in range(300)) + "x,a;b\n"), "aliases")[-1] == [
        "a",
        "b",
    ]


@pytest.mark.parametrize(
    "name, text, message, mend",
    [
        (
            "a.csv",
            "id,parent,path\nx,,x\ny,,y\nz,x,y > z\n",
            "both a column of parents and a column of paths.*'z' is below",
            "path=",
        ),
        (
            "a.csv",
            "id,parent,Begriff,Notiz\n801,,Hobby,a b\n802,801,Knitting,c d\n",
            "are numbers, such as '801'",
            "name=Begriff",
        ),
        ("a.tsv", "head\trelation\ttail\nSH1\tTier 1\tGarden\n", "relations have names such as 'Tier 1'", None),
        ("a.csv", "name,parent\nA,\nB,\nOther,A\nOther,B\nOdd,Other\n", "line 6: several rows have the name", None),
        ("a.yml", "a: &x [b, c]\nd: *x\n", "refers twice", None),
        ("a.json", '{"graphs": [{"nodes": [{"lbl": "x"}]}]}', "not whole OBO Graphs", None),
    ],
)
def test_what_is_plainly_misread_or_ambiguous_is_refused(read, name, text, message, mend):
    with pytest.raises(ValueError, match=message):
        read(text, name=name)
    assert mend is None or len(read(text, name=name, graph_columns=mend).triples) == 1


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["name"]), workbook.active.append(["Old"])
    page, workbook.active.sheet_state, workbook.active = workbook.create_sheet(), "hidden", 1

    def raised(text, mark):
        return CellRichText([text, TextBlock(InlineFont(vertAlign="superscript"), mark)])

    page.append(["code", "title"])
    cells = [
        (110, "0000", raised("Joinery", "T")),
        (1.1, "00.00", raised("Boards by the m", "2")),
        (111011, "00\\-0000", raised("Tiling ", "1")),
    ]
    for number, (value, number_format, title) in enumerate(cells, 2):
        page.append([value, title])
        page.cell(number, 1).number_format = number_format
    page.append(["Note: a raised letter marks an agreement between countries."])
    workbook.save(tmp_path / "a.xlsx")
    graph = KnowledgeGraph.from_files(tmp_path / "a.xlsx")
    assert (column(graph, "id"), column(graph, "name")) == (
        ["0110", "01.10", "11-1011"],
        ["Joinery", "Boards by the m2", "Tiling"],
    )


PREFIXES = """@prefix : <http://e.org/> . @prefix s: <http://www.w3.org/2004/02/skos/core#> .
@prefix owl: <http://www.w3.org/2002/07/owl#> . @prefix r: <http://www.w3.org/2000/01/rdf-schema#> .
"""


@pytest.mark.parametrize(
    "text",
    [
        ':a s:prefLabel "pear"; s:broadMatch :b . :b s:prefLabel "fruit" .',
        ':a s:prefLabel "pear" . :b s:prefLabel "fruit"; s:narrowMatch :a .',
        ':a r:label "pear" . :c r:label "Birne"; owl:equivalentClass :a; r:subClassOf :b . :b r:label "fruit" .',
        ':b a s:Concept; s:prefLabel "fruit" . :a a s:Concept, :b; s:prefLabel "pear" .',
    ],
)
def test_rdf_loses_no_parent(read, text):
    assert ("pear", "fruit") in steps(read(PREFIXES + text, name="a.ttl"))


def test_a_notation_and_a_short_id_name_their_entity(read):
    graph = read(
        PREFIXES + ':a s:prefLabel "pear"; s:notation "P.1" . <http://purl.obolibrary.org/obo/XX_01> r:label "fig" .',
        name="a.ttl",
    )
    assert Finder(graph).with_ids(["P.1", "XX:01"]).tolist() == [0, 1]


def test_obos_default_namespace_is_a_type(read):
    text = "default-namespace: fruit\n\n[Term]\nid: X:1\nname: pear\n\n[Term]\nid: X:2\nname: oak\nnamespace: tree\n"
    assert column(read(text, name="a.obo"), "types") == [["fruit"], ["tree"]]


def test_the_umls_gives_a_parent_whatever_the_rela(tmp_path):
    atoms = (
        f"C{at}|ENG|P|L|PF|S|Y|A{at}||||X|PT|1|{each}|0|N||\n"
        for at, each in enumerate(["hand", "thumb", "drug", "brand"])
    )
    (tmp_path / "MRCONSO.RRF").write_text("".join(atoms))
    (tmp_path / "MRREL.RRF").write_text(
        "C0||CUI|CHD|C1||CUI|part_of|R||X|X|||N||\nC2||CUI|RN|C3||CUI|tradename_of|R||X|X|||N||\n"
    )
    graph = KnowledgeGraph.from_files(tmp_path)
    assert steps(graph) == {("thumb", "hand"), ("brand", "drug")} and "part_of" in graph.relations
