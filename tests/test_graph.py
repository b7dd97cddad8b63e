import csv
import gzip
import io
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rdflib

from knowledge_bert import KnowledgeGraph
from knowledge_bert.knowledge.readers import READERS
from knowledge_bert.knowledge.readers.rdf_syntax import SYNTAXES

MESH = """<?xml version="1.0"?>
<!DOCTYPE DescriptorRecordSet SYSTEM "descriptors.dtd">
<DescriptorRecordSet>{}</DescriptorRecordSet>"""
RECORD = """<DescriptorRecord><DescriptorUI>{}</DescriptorUI><DescriptorName><String>{}</String></DescriptorName>
<TreeNumberList><TreeNumber>{}</TreeNumber></TreeNumberList><ConceptList><Concept PreferredConceptYN="Y">
<ScopeNote>Hot.
</ScopeNote><TermList><Term><String>{}</String></Term></TermList></Concept></ConceptList></DescriptorRecord>"""
OBO = """format-version: 1.2
ontology: tiny

[Term]
id: T:1
name: fever
def: "Hot." [src:1]
synonym: "pyrexia" EXACT []
synonym: "warmth \\"mild\\"" RELATED []
is_a: T:2 ! sign

[Term]
id: T:2
name: sign

[Term]
id: T:3
name: obsolete ague
is_obsolete: true

[Typedef]
id: part_of
"""
SKOS = "http://www.w3.org/2004/02/skos/core#"
RDF = f"""<urn:a> <{SKOS}prefLabel> "Fieber"@de .
<urn:a> <{SKOS}prefLabel> "fever"@en-GB .
<urn:a> <{SKOS}altLabel> "pyrexia" .
<urn:a> <{SKOS}definition> "Hot."@en .
<urn:b> <http://www.w3.org/2000/01/rdf-schema#label> "sign" .
<urn:b> <{SKOS}narrower> <urn:a> .
<urn:a> <urn:p> _:blank .
"""


def atom(cui, text, language="ENG", preferred=True, source="MSH", suppress="N"):
    return f"{cui}|{language}|{'P' if preferred else 'S'}|L1|PF|S1|Y|A1||||{source}|MH|X|{text}|0|{suppress}||\n"


def write_umls(folder):
    atoms = [
        atom("C1", "pyrexia", preferred=False, source="NCI"), atom("C1", "fever"), atom("C1", "Fieber", "GER"),
        atom("C1", "ague", preferred=False, suppress="O"), atom("C2", "sign"), atom("C3", '"quoted', source="NCI"),
    ]  # fmt: skip
    relations = [
        ("C2", "CHD", "C1", "isa"),
        ("C1", "PAR", "C2", "inverse_isa"),
        ("C1", "RO", "C3", "may_treat"),
        ("C1", "SIB", "C3", ""),
    ]
    (folder / "MRCONSO.RRF").write_text("".join(atoms))
    (folder / "MRDEF.RRF").write_text("C1|A1|AT1||MSH|Hot.|N||\n")
    (folder / "MRSTY.RRF").write_text("C1|T184|A2|Sign or Symptom|AT2||\nC2|T033|A2|Finding|AT3||\n")
    (folder / "MRREL.RRF").write_text(
        "".join(f"{a}|A|AUI|{rel}|{b}|A|AUI|{rela}|R1||MSH|MSH|||N||\n" for a, rel, b, rela in relations)
    )
    return folder / "MRCONSO.RRF"


def write_sample(folder, suffix):
    """A file of each format that says: fever is a sign."""
    path, row = folder / f"graph{suffix}", {"head": "fever", "relation": "is_a", "tail": "sign"}
    if suffix == ".rrf":
        return write_umls(folder)
    if suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist([row]), path)
        return path
    if suffix == ".xlsx":
        pd.DataFrame([row]).to_excel(path)
        return path
    if suffix in SYNTAXES:
        syntax = SYNTAXES[suffix] or "xml"
        graph = rdflib.Dataset() if syntax in ("nquads", "trig", "trix") else rdflib.Graph()
        graph.parse(data=RDF, format="nt")
        path.write_text(graph.serialize(format=syntax))
        return path
    texts = {
        ".tsv": "head\trelation\ttail\nfever\tis_a\tsign\n",
        ".csv": "head,relation,tail\nfever,is_a,sign\n",
        **dict.fromkeys([".spo", ".txt"], "fever\tis_a\tsign\n"),
        **dict.fromkeys([".jsonl", ".ndjson"], json.dumps(row)),
        ".json": json.dumps([row]),
        ".xml": MESH.format(
            RECORD.format("D1", "fever", "C01.1", "pyrexia") + RECORD.format("D2", "sign", "C01", "sign")
        ),
        ".obo": OBO,
        **dict.fromkeys([".yaml", ".yml"], "sign:\n  - fever\n"),
        ".md": "# sign\n\n- fever\n",
    }
    path.write_text(texts[suffix])
    return path


def facts(graph):
    names = dict(zip(graph.entities["id"].to_pylist(), graph.entities["name"].to_pylist(), strict=True))
    return [(names[each["head"]], each["relation"], names[each["tail"]]) for each in graph.triples.to_pylist()]


def entity(graph, name):
    return next(each for each in graph.entities.to_pylist() if each["name"] == name)


@pytest.mark.parametrize("form", ["plain", "gzip", "windows"])
@pytest.mark.parametrize("suffix", READERS)
def test_every_format_is_read(tmp_path, suffix, form):
    path = write_sample(tmp_path, suffix)
    if suffix != ".parquet" and form == "gzip":
        path = path.rename(f"{path}.gz")
        path.write_bytes(gzip.compress(path.read_bytes()))
    elif suffix not in (".parquet", ".xlsx") and form == "windows":
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    graph = KnowledgeGraph.from_files(path)
    assert facts(graph)[0][::2] == ("fever", "sign")
    if suffix in (".rrf", ".xml", ".obo", *SYNTAXES):
        assert set(entity(graph, "fever")["aliases"]) - {"fever"} == {"pyrexia"}
        assert entity(graph, "fever")["definition"] == "Hot."


@pytest.mark.parametrize("suffix", READERS)
def test_a_damaged_file_of_every_format_is_named_in_the_error(tmp_path, suffix):
    path = write_sample(tmp_path, suffix)
    path.write_bytes(path.read_bytes()[: -100 if suffix == ".xlsx" else None] + b"\n\xff\xfe<{ broken")
    with pytest.raises(ValueError, match=path.name):
        KnowledgeGraph.from_files(path)


def test_umls_relations_read_from_the_second_concept_to_the_first(tmp_path):
    graph = KnowledgeGraph.from_files(write_umls(tmp_path).parent)
    assert facts(graph) == [("fever", "isa", "sign"), ('"quoted', "may_treat", "fever")]
    assert graph.info["restricted"] and entity(graph, "fever")["types"] == ["T184", "Sign or Symptom"]


@pytest.mark.parametrize(
    "options, aliases",
    [
        ({"languages": ["GER"]}, {"Fieber"}),
        ({"sources": ["MSH"]}, {"fever", "sign"}),
        ({"semantic_types": ["T184"], "keep_suppressed": True}, {"fever", "pyrexia", "ague"}),
        ({"semantic_types": "finding"}, {"sign"}),
    ],
)
def test_umls_filters(tmp_path, options, aliases):
    graph = KnowledgeGraph.from_files(write_umls(tmp_path), **options)
    assert {alias for each in graph.entities["aliases"].to_pylist() for alias in each} == aliases


def test_obo_scopes_obsolete_terms_and_rdf_languages(tmp_path, caplog):
    graph = KnowledgeGraph.from_files(write_sample(tmp_path, ".obo"), synonym_scopes=["exact", "related"])
    assert entity(graph, "fever")["aliases"] == ["pyrexia", 'warmth "mild"']
    assert len(graph) == 2 and "1 obsolete term" in caplog.text
    assert facts(KnowledgeGraph.from_files(write_sample(tmp_path, ".ttl"), languages=["de"])) == [
        ("Fieber", "broader", "sign")
    ]


@pytest.mark.parametrize(
    "written, license",
    [
        ('dc:license "CC BY 4.0" xsd:string', "CC BY 4.0"),
        ("terms:license https://example.org/by/4.0/", "https://example.org/by/4.0/"),
        ('dc:description "See the license file" xsd:string', None),
    ],
)
def test_an_ontologys_own_licence_is_recorded(tmp_path, written, license):
    (tmp_path / "a.obo").write_text(OBO.replace("ontology: tiny", f"ontology: tiny\nproperty_value: {written}"))
    assert KnowledgeGraph.from_files(tmp_path / "a.obo").info["license"] == license


def test_xml_entities_are_never_expanded(tmp_path):
    (tmp_path / "desc.xml").write_text(
        f'<!DOCTYPE x [<!ENTITY a "fever">]><x>{RECORD.format("D1", "&a;", "C01", "b")}</x>'
    )
    with pytest.raises(ValueError, match="never expanded"):
        KnowledgeGraph.from_files(tmp_path / "desc.xml")


CLEAN = [
    ["id", "name", "definition"],
    ["007", "NA", 'A "salt", of sorts'],
    ["8", "null", '"Nothing" at all'],
    ["9", "café", ""],
]


def delimited(delimiter, quoting=csv.QUOTE_MINIMAL, rows=CLEAN):

    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator="\n").writerows(rows)
    return text.getvalue()


LITERAL = "".join("\t".join(row) + "\n" for row in CLEAN)


@pytest.mark.parametrize(
    "name, text",
    [
        ("literal.tsv", LITERAL),
        ("excel.tsv", delimited("\t")),
        ("r.tsv", delimited("\t", csv.QUOTE_ALL)),
        ("comma.csv", delimited(",")),
        ("semicolons.csv", "sep=;\n" + delimited(";")),
        ("tabs.csv", LITERAL),
        ("blank.csv", "\n\n" + delimited(",").replace("\n", "\n,,\n\n")),
        ("title.csv", "My drugs, 2026,\n\n" + delimited(",")),
        ("title.tsv", "Name\n" + LITERAL),
        ("case.csv", delimited(",").replace("id,name,definition", " ID , Name ,DEFINITION")),
        ("spaces.tsv", LITERAL.replace("\t", " \t ")),
        ("trailing.csv", delimited(",").replace("\n", ",,\n")),
        ("stripped.tsv", LITERAL.rstrip()),
        ("twice.tsv", LITERAL + "id\tname\tdefinition\n"),
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_result(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    entities = KnowledgeGraph.from_files(tmp_path / name).entities.select(CLEAN[0]).to_pylist()
    assert [list(each.values()) for each in entities] == CLEAN[1:]


def test_a_quoted_line_break_joins_lines_and_stray_quotes_do_not(tmp_path):
    (tmp_path / "a.tsv").write_text('name\tdefinition\na\t"one\ntwo"\nb\tthree\n')
    (tmp_path / "b.tsv").write_text('name\tdefinition\na\t"one\nb\ttwo"\n')
    definitions = [
        KnowledgeGraph.from_files(tmp_path / name).entities["definition"].to_pylist() for name in ("a.tsv", "b.tsv")
    ]
    assert definitions == [["one\ntwo", "three"], ['"one', 'two"']]


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("a.tsv", "head\trelation\ttail\na\tb\tc\na\tb\n", r"a.tsv, line 3 has no tail"),
        ("a.spo", "a\tb\tc\na\tb\tc\td\n", r"a.spo, line 2 has 4 cells"),
        ("a.csv", 'id,name\n1,"open\n2,b\n', r"a.csv, line 2 has a quote"),
        ("a.csv", "head,weight\na,b\n", "has the columns head, weight"),
        ("a.csv", "id,name,parent\n1,a,\n2,a,\n3,b,a\n", "line 4: 2 entities are called"),
        ("a.csv", "1,a,x\n2,b,y\n3,c,z\n", "Put a header"),
        ("a.csv", "name,Name\na,b\n", "two columns named"),
        ("a.csv", "", "has no rows"),
        ("a.csv", "name\n", "no entities and no triples"),
        ("a.jsonl", '{"name": "a"}\n{name}\n', "a.jsonl, line 2 is not valid JSON"),
        ("a.docx", "", "no known graph format"),
        ("a.owl", "Prefix(:=<urn:a>)\nOntology()", "Save it as RDF/XML or Turtle"),
        ("a.jsonld", '{"@context": "http://127.0.0.1:9/context", "@id": "urn:a"}', "nothing is fetched"),
        ("a.rdf", '<!DOCTYPE x [<!ENTITY a SYSTEM "a.txt">]><x>&a;</x>', "never expanded"),
        ("a.obo", "[Term]\nid: A:1\nxref: b c\ndef: unquoted\n", "a.obo, line 4 is not valid OBO"),
        pytest.param("a.csv", "name\n" + "x" * 10_001, "line 2: the name has 10,001 characters", id="long name"),
        pytest.param("a.csv", "name\n" + "x" * 20_000_001, "line 2 has over 20,000,000", id="long row"),
    ],
)
def test_a_bad_table_is_refused_with_its_place(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        KnowledgeGraph.from_files(tmp_path / name)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(tmp_path, encoding):
    (tmp_path / "a.tsv").write_text(LITERAL, encoding=encoding)
    with pytest.raises(ValueError, match="--encoding"):
        KnowledgeGraph.from_files(tmp_path / "a.tsv")
    assert entity(KnowledgeGraph.from_files(tmp_path / "a.tsv", encoding=encoding), "café")["id"] == "9"


def test_files_merge_by_id_and_triples_may_use_names(tmp_path):
    (tmp_path / "more.csv").write_text("id,name,aliases\nT:1,high temperature,heat\n")
    (tmp_path / "more.spo").write_text("aspirin\ttreats\tfever\nT:1\tis_a\tT:2\n")
    graph = KnowledgeGraph.from_files(write_sample(tmp_path, ".obo"), tmp_path / "more.csv", tmp_path / "more.spo")
    assert entity(graph, "fever")["aliases"] == ["pyrexia", "high temperature", "heat"]
    assert facts(graph) == [("fever", "is_a", "sign"), ("aspirin", "treats", "fever")]


def test_the_hownet_filter():
    graph = KnowledgeGraph.from_records(triples=[(head, "义原", "人") for head in ("他", "...底", "老师")])
    assert facts(graph.without_short_or_special_names()) == [("老师", "义原", "人")]


@pytest.mark.parametrize(
    "path, name, triples",
    [
        ("formats/umls", "(131)I-Macroaggregated Albumin", 0),
        ("formats/obo/DO_infectious_disease_slim.obo", "Chlamydia pneumonia", 498),
        ("formats/mesh_xml/desc-samples.xml", "Calcimycin", None),
        ("uat_astro/UAT.rdf", "DC stars", 2645 + 692),
        ("formats/owl/SOFA.owl", "region", 251 + 71),
        ("formats/obo_escapes/so.obo", "region", 3139),
        ("formats/skos_xl/lcsh_term.rdf", "Science", 0),
        ("mesh/triples.tsv", "D000001", 47094),
    ],
)
def test_published_files(data, path, name, triples):
    graph = KnowledgeGraph.from_files(data / path)
    assert graph.entities["name"][0].as_py() == name
    assert triples in (None, len(graph.triples))


@pytest.mark.parametrize(
    "cell, aliases", [("a|b", ["a", "b"]), ("['a', 'b']", ["a", "b"]), ("[]", []), ("[3H]x", ["[3H]x"])]
)
def test_aliases_in_a_cell(cell, aliases):
    assert entity(KnowledgeGraph.from_records([{"name": "x", "aliases": cell}]), "x")["aliases"] == aliases


def test_umls_definitions_follow_the_languages_and_split_parts_are_joined(tmp_path):
    atoms = (atom("C1", "fever") + atom("C1", "Fieber", "GER").replace("|A1|", "|A2|")).encode()
    for part, content in ("aa", atoms[:70]), ("ab", atoms[70:]):
        (tmp_path / f"MRCONSO.RRF.{part}.gz").write_bytes(gzip.compress(content))
    (tmp_path / "MRDEF.RRF").write_text("C1|A2|AT1||MSH|Heiss.|N||\nC1|A1|AT2||MSH|Hot.|N||\n")
    for languages, expected in ([], ("fever", "Hot.")), (["GER"], ("Fieber", "Heiss.")):
        (found,) = KnowledgeGraph.from_files(tmp_path, languages=languages).entities.to_pylist()
        assert (found["name"], found["definition"]) == expected


def test_flaws_in_unused_obo_fields_refuse_nothing_and_relations_get_their_names(tmp_path):
    flawed = OBO.replace("ontology: tiny", "! by hand\ndate: 31:31:2020").replace("[src:1]", "[BOOK:An atlas, x\\:y]")
    flawed = flawed.replace("is_a: T:2 ! sign", "xref: no such\nrelationship: R:1 T:2 {a=b} ! sign")
    flawed = flawed.replace("name: sign", 'name: N-{s}ign {source="x"}')
    (tmp_path / "a.obo").write_text(flawed + "\n[Typedef]\nid: R:1\nname: part of\n")
    graph = KnowledgeGraph.from_files(tmp_path / "a.obo")
    assert facts(graph) == [("fever", "part of", "N-{s}ign")] and entity(graph, "fever")["definition"] == "Hot."


OWL = """@prefix : <urn:x#> . @prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> . @prefix xl: <http://www.w3.org/2008/05/skos-xl#> .
@prefix o: <http://www.geneontology.org/formats/oboInOwl#> .
: a owl:Ontology; rdfs:label "An ontology"; <http://purl.org/dc/terms/license> "CC0" .
:p1 a owl:ObjectProperty; rdfs:label "lives in" .
:c1 a owl:Class; xl:prefLabel [ xl:literalForm "otter"@en ]; o:hasExactSynonym "lutra"; o:hasBroadSynonym "swimmer";
    rdfs:subClassOf owl:Thing, :c0, [ owl:onProperty :p1; owl:allValuesFrom :WildAnimal ];
    owl:equivalentClass [ owl:intersectionOf (:WildAnimal [ owl:onProperty :p1; owl:someValuesFrom :c2 ]) ] .
:WildAnimal a owl:Class; owl:disjointWith :c2 .
:c0 a owl:Class; rdfs:label "beast"; owl:deprecated true .
"""


def test_owl_gives_classes_with_their_facts_also_across_files(tmp_path):
    (tmp_path / "a.owl").write_text(OWL)
    (tmp_path / "b.xml").write_text(
        '<!DOCTYPE rdf:RDF [<!ENTITY x "urn:x#">]><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" '
        'xmlns:s="http://www.w3.org/2000/01/rdf-schema#"><s:Class rdf:about="&x;c2" s:label="river"/></rdf:RDF>'
    )
    alone, both = (
        KnowledgeGraph.from_files(*(tmp_path / name for name in names)) for names in (["a.owl"], ["a.owl", "b.xml"])
    )
    assert alone.entities["name"].to_pylist() == ["otter", "Wild Animal"] and alone.info["license"] == "CC0"
    assert entity(alone, "otter")["aliases"] == ["lutra"]
    assert facts(both) == [("otter", "lives in", "river"), ("otter", "subClassOf", "Wild Animal")]
