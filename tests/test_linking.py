import json

import pytest
from conftest import ROOT
from tiny import write_rows

from knowledge_bert import KnowledgeGraph, KnowledgePack

NAMES = [
    "art", "heart", "heart attack", "Ménière's disease", "beta-blocker", "TNF-alpha", "IL-6", "allergy", "virus", "edema",
    "metastasis", "hypertension", "Necrosis, Renal", "strasse", "Will", "2019", "北京", "北京大学", "thrombocytopenia", "ASPIRIN",
    "hypotension", "induced hypotension", "myocardial infarction", "рак", "Wills", "thesis",
    "anemia", "Anaemia, Hemolytic", "diarrhea", "immunization", "fiber", "pulmonary embolism", "diverticulum", "Bacteria",
    "cerebral cortex", "Parkinson Disease", "Staphylococcus aureus", "News", "Comprehension", "Organism", "heart failure",
    "Hypertension, Renal", "Diabetes Mellitus, Type 2", "Bär", "Bar", "שלום", "سكري", "stem cells", "Guy's and Thomas Hospital", "HIV", "mitral stenosis",
]  # fmt: skip
ACRONYMS = {
    "World Health Organization": "WHO",
    "Wiskott-Aldrich syndrome": "WAS",
    "painkiller": "NSAID",
    "multiple sclerosis": "MS",
    "mass spectrometry": "MS",
}


@pytest.fixture(scope="module")
def linker(backbone):
    entities = (
        [{"name": name} for name in NAMES]
        + [{"name": "convulsion", "aliases": "1|12"}]
        + [{"name": name, "aliases": short, "definition": "x"} for name, short in ACRONYMS.items()]
    )
    graph = KnowledgeGraph.from_records(entities)

    def make(**options):
        pack = KnowledgePack.build(graph, backbone(), **options)
        return lambda text: [(each.text, each.name) for each in pack.link(text)]

    return make


@pytest.mark.parametrize(
    "text, mention, name",
    [
        ("the start of art", "art", "art"),
        ("a HEART  Attack.", "HEART  Attack", "heart attack"),
        ("heart-attacks", "heart-attacks", "heart attack"),
        ("heart, attack", "heart", "heart"),
        ("Meniere disease", "Meniere disease", "Ménière's disease"),
        ("ﬁ Me\u0301nie\u0300re’s disease", "Me\u0301nie\u0300re’s disease", "Ménière's disease"),
        ("ede\u0301ma\u0301 now", "ede\u0301ma\u0301", "edema"),
        ("β β–blockers", "β–blockers", "beta-blocker"),
        ("TNFα rose", "TNFα", "TNF-alpha"),
        ("ＩＬ－６", "ＩＬ－６", "IL-6"),
        ("IL6, not IL66", "IL6", "IL-6"),
        ("allergies", "allergies", "allergy"),
        ("viruses", "viruses", "virus"),
        ("metastases", "metastases", "metastasis"),
        ("oedema", "oedema", "edema"),
        ("hypertensive", "hypertensive", "hypertension"),
        ("renal necrosis", "renal necrosis", "Necrosis, Renal"),
        ("İİ Straße", "Straße", "strasse"),
        ("我在北京大学", "北京大学", "北京大学"),
        ("在北京，大学", "北京", "北京"),
        ("Рак, не ракета", "Рак", "рак"),
        ("who was it? Will the WHO say", "WHO", "World Health Organization"),
        ("these will be a thesis", "thesis", "thesis"),
        ("two NSAIDs", "NSAIDs", "painkiller"),
        ("an aspirin", "aspirin", "ASPIRIN"),
        ("drug-induced hypotension", "hypotension", "hypotension"),
        ("severe anaemia", "anaemia", "anemia"),
        ("diarrhoea", "diarrhoea", "diarrhea"),
        ("immunisations", "immunisations", "immunization"),
        ("fibres", "fibres", "fiber"),
        ("pulmonary emboli", "pulmonary emboli", "pulmonary embolism"),
        ("diverticula", "diverticula", "diverticulum"),
        ("one bacterium", "bacterium", "Bacteria"),
        ("cerebral cortices", "cerebral cortices", "cerebral cortex"),
        ("Parkinson's law; he has Parkinson’s.", "Parkinson’s", "Parkinson Disease"),
        ("Parkinson's disease", "Parkinson's disease", "Parkinson Disease"),
        ("S. aureus grew", "S. aureus", "Staphylococcus aureus"),
        ("a new, comprehensive, organic art", "art", "art"),
        ("1 of 12 had edema", "edema", "edema"),
        ("heart\r\n \r\nFailure", "heart", "heart"),
        ("- heart\n- failure", "heart", "heart"),
        ("heart\nfailure", "heart\nfailure", "heart failure"),
        ("hypertension, renal colic", "hypertension", "hypertension"),
        ("Hypertension, Renal was coded", "Hypertension, Renal", "Hypertension, Renal"),
        ("diabetes mellitus, type 2 since", "diabetes mellitus, type 2", "Diabetes Mellitus, Type 2"),
        ("thrombo-\r\n cytopenia", "thrombo-\r\n cytopenia", "thrombocytopenia"),
        ("beta-\nblockers", "beta-\nblockers", "beta-blocker"),
        ("heart\u200battack", "heart\u200battack", "heart attack"),
        ("שָׁלוֹם", "שָׁלוֹם", "שלום"),
        ("سُكَّـرِي", "سُكَّـرِي", "سكري"),
        ("at Guy's and Thomas Hospital", "Guy's and Thomas Hospital", "Guy's and Thomas Hospital"),
        ("Hypertension, Renal colic", "Hypertension", "hypertension"),
        ("hypertension，renal colic", "hypertension", "hypertension"),
        ("heart\u2029failure", "heart", "heart"),
        ("Hypertension (Ⅰ-Ⅱ)", "Hypertension", "hypertension"),
        pytest.param("edema (" + " " * 100_000 + "x", "edema", "edema", id="spaces"),
        ("BÄR", "BÄR", "Bär"),
        ("Ba\u0308rs", "Ba\u0308rs", "Bär"),
        ("bar", "bar", "Bar"),
    ],
)
def test_a_rule_finds_exactly_one_mention(linker, text, mention, name):
    assert linker()(text) == [(mention, name)]


MI, STENOSIS, SCLEROSIS = "myocardial infarction", "mitral stenosis", "multiple sclerosis"


@pytest.mark.parametrize(
    "text, short, names",
    [
        ("MI first. A myocardial infarction (MI) is bad. Two MIs, no MILK, no mi.", "MI", [MI] * 3),
        ("MI (myocardial infarction); an MI-like pain", "MI", [MI] * 2),
        ("myocardial infarction [MI], then MI", "MI", [MI] * 2),
        ("myocardial infarction （MI）: MI", "MI", [MI] * 2),
        ("stem cells (hSCs), and one hSC", "hSC", ["stem cells"] * 2),
        ("heparin-induced thrombocytopenia (HIT). HIT", "HIT", ["thrombocytopenia"] * 2),
        ("multiple sclerosis (MS), MS; mitral stenosis (MS), MS", "MS", [SCLEROSIS] * 2 + [STENOSIS] * 2),
        ("We took a mean score (MS), and plotted MS.", "MS", []),
        ("multiple scleroses lesions (MS) and MS", "MS", [SCLEROSIS] * 2),
        ("human immunodeficiency virus (HIV). HIV", "HIV", ["HIV"] * 2),
        ("edema (OR, 2). OR", "OR", []),
        ("hypertension (Hyp, 2004), as Hyp wrote", "Hyp", []),
        ("heart attack [HA2004], as in HA2004", "HA", []),
    ],
)
def test_an_abbreviation_means_what_the_text_defines(linker, text, short, names):
    assert [name for found, name in linker()(text) if found.startswith(short)] == names


def test_thousands_of_abbreviations_are_each_followed(linker):
    text = " ".join(f"myocardial infarction (MI-{number}) or MI-{number}." for number in range(10_000, 15_000))
    assert len(linker()(text)) == 15_000


def test_an_alias_of_many_needs_a_reason_and_shows_its_other_entities(backbone):
    entities = [{"id": name, "name": f"{name} worker", "aliases": "supervisor"} for name in ("oil", "mill", "dock")]

    def link(*triples):
        graph = KnowledgeGraph.from_records([*entities, {"id": "x", "name": "other"}], triples)
        return KnowledgePack.build(graph, backbone()).link("a supervisor")

    assert link() == link(("x", "is_a", "mill")) == []
    (mention,) = link(("oil", "is_a", "dock"), ("mill", "is_a", "dock"))
    assert mention[:5] == (2, 12, "supervisor", "dock", "dock worker")
    assert mention.candidates == tuple({"entity_id": name, "name": f"{name} worker"} for name in ("oil", "mill"))
    assert mention in {mention}


def test_an_ambiguous_alias_goes_to_a_name_then_the_most_general_then_the_first(backbone):
    entities = [
        {"id": "a", "name": "first", "aliases": "cold|chill|shiver"},
        {"id": "b", "name": "second", "aliases": "cold|chill|shivers"},
        {"id": "c", "name": "cold", "aliases": "shiver"},
    ]
    pack = KnowledgePack.build(KnowledgeGraph.from_records(entities, [("a", "is_a", "b")]), backbone())
    assert [each.entity_id for each in pack.link("cold chill shiver shivers")] == ["c", "b", "a", "b"]


@pytest.mark.parametrize(
    "option, text",
    [
        ({"no_numbers": True}, "2019"),
        ({"unique_acronyms": True}, "MS"),
        ({"no_derivations": True}, "hypertensive"),
        ({"require_definition": True}, "heart"),
        ({"exclude": ["Heart Attack", "heart"]}, "heart attacks"),
        ({"exclude": ["painkiller"]}, "NSAID"),
    ],
)
def test_an_option_unlinks_what_it_names_and_no_more(linker, option, text):
    assert len(linker()(text)) == 1
    assert linker(**option)(f"{text}; WHO") == [("WHO", "World Health Organization")]


@pytest.fixture(scope="module")
def workshop(backbone):
    names = """woven fabric|fabric|nonslip mat|slip mat|non-dairy cream|dairy cream|light-emitting diode (LED)|seal (gasket)
    |seal (animal)|bolt (screw)|bolt|key (lock)|key (music)|key (map)|Helmet, Class II|grade 8 steel|saw"""
    aliases = {"computer-aided design": "CAD", "surface acoustic wave": "SAW", "universal serial bus": "USB"}
    entities = [{"name": name.strip()} for name in names.split("|")]
    entities += [{"name": name, "aliases": each} for name, each in {**aliases, "jig": "Set (Tooling)"}.items()]
    return KnowledgePack.build(KnowledgeGraph.from_records(entities), backbone())


@pytest.mark.parametrize(
    "text, names",
    [
        ("non-woven fabrics", ["fabric"]),
        ("Non woven fabric, cannon-woven fabric", ["fabric", "woven fabric"]),
        ("non-dairy cream on a non-slip mat", ["non-dairy cream", "nonslip mat"]),
        ("woven fabric (WF) and non-WF", ["woven fabric"] * 2),
        ("LEDs are light emitting diodes, he led", ["light-emitting diode (LED)"] * 2),
        ("seals; a seal (animal)", ["seal (gasket)", "seal (animal)"]),
        ("a bolt, a key and a set", ["bolt"]),
        ("class 2 helmets of grade VIII steel, not class 3 helmets", ["Helmet, Class II", "grade 8 steel"]),
        ("HE LED THE WAY WITH A USB SAW", ["universal serial bus", "saw"]),
        ("MIND THE SAW\nA SAW filter", ["saw", "surface acoustic wave"]),
        ("SAW, LED", ["surface acoustic wave", "light-emitting diode (LED)"]),
    ],
)
def test_non_brackets_numerals_and_lines_in_capitals(workshop, text, names):
    assert [each.name for each in workshop.link(text)] == names


def test_a_name_without_its_brackets_shows_its_other_entities(workshop):
    assert [each["name"] for each in workshop.link("a seal")[0].candidates] == ["seal (animal)"]


def test_a_mention_says_whether_it_is_negated(cli, workshop, tmp_path):
    text = "We found no bolt or saw, but a jig."
    assert [each.negated for each in workshop.link(text)] == [True, True, False]
    workshop.save_pretrained(tmp_path / "pack")
    (tmp_path / "texts.txt").write_text(text)
    (row,) = cli("link", tmp_path / "pack", tmp_path / "texts.txt").rows
    assert [each["negated"] for each in row["mentions"]] == [True, True, False]


def test_a_text_past_the_limit_is_refused(linker):
    with pytest.raises(ValueError, match="limit is 10,000,000"):
        linker()("a" * 10_000_001)


def test_the_link_command_prints_a_line_for_each_line_and_reports(cli, pack, tmp_path):
    pack().save_pretrained(tmp_path / "pack")
    (tmp_path / "texts.txt").write_bytes("\ufeff Fever\r\n\r\nfever, Fever\r\n".encode())
    result = cli("link", tmp_path / "pack", tmp_path / "texts.txt")
    assert result.rows[0] == {
        "text": " Fever",
        "mentions": [{"start": 1, "end": 6, "text": "Fever", "entity_id": "D8", "name": "fever", "negated": False}],
    }
    assert [len(row["mentions"]) for row in result.rows] == [1, 0, 2]
    assert "66.7% of the texts" in result.err and "2  Fever -> D8 fever" in result.err


def test_the_link_command_reads_a_column_of_a_table(cli, pack, tmp_path):
    pack().save_pretrained(tmp_path / "pack")
    (tmp_path / "rows.csv").write_text('Note,label\n"a fever, mild",stroke\n')
    command = "link", tmp_path / "pack", tmp_path / "rows.csv"
    (row,) = cli(*command, text_column="note").rows
    assert row["text"] == "a fever, mild" and [each["name"] for each in row["mentions"]] == ["fever"]
    assert "add --text_column" in cli(*command).err
    cli(*command, text_column="text", fails="has no column 'text'")


def test_the_link_command_keeps_ids_and_scores_itself(cli, pack, tmp_path):
    pack().save_pretrained(tmp_path / "pack")
    gold = [{"start": 0, "end": 5, "ids": ["MESH:D8"]}, {"start": 18, "end": 22, "ids": ["D3"]}]
    rows = [{"id": 7, "text": "Fever, stroke and ache", "entities": gold}, {"text": "aspirin", "entities": []}]
    result = cli("link", tmp_path / "pack", write_rows(tmp_path / "rows.jsonl", rows))
    assert [row.get("id") for row in result.rows] == [7, None]
    assert "precision 0.333, recall 0.500, F1 0.400" in result.err


@pytest.mark.thorough
def test_output_is_utf_8_whatever_the_locale(pack, tmp_path, python):
    pack().save_pretrained(tmp_path / "pack")
    (tmp_path / "texts.txt").write_text("发烧", encoding="utf-8")
    code = "from knowledge_bert.cli import main\nmain(['link', 'pack', 'texts.txt'])"
    assert python(code, env={"PYTHONIOENCODING": "cp1252"})["text"] == "发烧"


@pytest.mark.thorough
def test_the_link_command_highlights_on_a_terminal(pack, tmp_path, python):
    pack().save_pretrained(tmp_path / "pack")
    (tmp_path / "texts.txt").write_text("a fever \x1b[2J\n")
    code = """
import os, pty, subprocess
reader, terminal = pty.openpty()
subprocess.run([sys.executable, "-m", "knowledge_bert.cli", "link", "pack"], stdin=open("texts.txt"), stdout=terminal)
print(json.dumps(os.read(reader, 1000).decode()))
"""
    shown = python(code)
    assert "\x1b[1;33mfever\x1b[0m" in shown and "D8 fever" in shown and "\x1b[2J" not in shown


@pytest.mark.thorough
def test_the_linker_reaches_its_target_on_bc5cdr(data, python):

    scores = python(
        f"import runpy; sys.path.insert(0, {str(ROOT / 'benchmarks')!r}); runpy.run_module('linking', run_name='__main__')"
    )
    assert scores["knowledge_bert"]["recall"] >= 0.80, json.dumps(scores)
    assert scores["knowledge_bert"]["right_id"] >= 0.96
