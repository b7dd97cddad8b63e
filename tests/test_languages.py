"""The dictionary in other languages than English."""

import shutil
from pathlib import Path

import pytest

import knowledge_bert as kb
from knowledge_bert.knowledge.editing import GraphEdit
from knowledge_bert.runtime.dictionary import find_links


def graph_of(names, languages=()):
    return kb.KnowledgeGraph.from_records([{"name": name} for name in names.split("|")], languages=languages)


def names_in(lexicon, text):
    return [lexicon.name(row) for _, _, row in find_links(lexicon, [text])[0]]


@pytest.mark.parametrize(
    "languages, names, text, found",
    [
        (
            "fr",
            "journal régional|eaux minérales",
            "les journaux régionaux, l'eau minérale",
            "journal régional|eaux minérales",
        ),
        ("fr", "or|cour|pâte|côte", "l'or du cours, à côté des PATES", "or|pâte"),
        ("fr", "maïs|marché", "mais il marche", ""),
        ("fr", "microjournal", "des microjournaux", "microjournal"),
        ("fr", "Henri IV|tour (bâtiment)|Guerre, Grande", "Henri 4, tour, grande guerre", None),
        ("de", "Gras|Essen|Bar", "Gräser; er isst, der Bär", "Gras"),
        ("de", "Akute Gefahr|Dachgartenhaus", "akuten Gefahren in Dachgartenhäusern", None),
        (
            ["en", "fr"],
            "heart attack|cheval|or|animal",
            "heart attacks or chevaux, animaux",
            "heart attack|cheval|animal",
        ),
        ("tr", "ışık", "IŞIKLAR", None),
        ("vi", "can|bus", "can buses", "can"),
    ],
)
def test_a_language_has_its_own_forms_and_not_those_of_english(backbone, languages, names, text, found):
    pack = kb.build(graph_of(names, languages), backbone=backbone())
    assert "|".join(names_in(pack.lexicon, text)) == (names if found is None else found)


SKOS = """@prefix s: <http://www.w3.org/2004/02/skos/core#> . <http://a.example/1> a s:Concept; s:prefLabel %s ."""


@pytest.mark.parametrize(
    "file, content, asked, languages",
    [
        ("a.csv", "id,name\n1,cheval", [], ("en",)),
        ("a.csv", "id,name\n1,cheval", ["fr-CA", "GER", "Spanish"], ("fr", "de", "es")),
        ("a.csv", "id,label_fr\n1,cheval", [], ("fr",)),
        ("a.csv", "id,label_en,label_fr\n1,horse,cheval", [], ("en",)),
        ("a.csv", "id,label_en,label_fr\n1,horse,cheval", ["FRE"], ("fr",)),
        ("a.ttl", SKOS % '"cheval"@fr', [], ("fr",)),
        ("a.ttl", SKOS % '"cheval"@fr, "horse"@en', [], ("en",)),
        ("a.ttl", SKOS % '"cheval"@fr, "horse"@en', ["FRE"], ("fr",)),
    ],
)
def test_the_language_is_the_one_asked_for_or_stated(tmp_path, file, content, asked, languages):
    (tmp_path / file).write_text(content)
    graph = kb.KnowledgeGraph.from_files(tmp_path / file, languages=asked)
    assert graph.languages == languages
    assert graph.entities["name"].to_pylist() == ["horse" if "horse" in content and not asked else "cheval"]


def test_an_unknown_language_is_refused():
    with pytest.raises(ValueError, match="Give a language's code"):
        graph_of("cheval", "Frennch")


def test_an_unstated_language_is_warned_of_and_a_pack_can_be_given_one(backbone, caplog, tmp_path):
    english = kb.build(graph_of("cheval|métal"), backbone=backbone())
    assert "--languages" in caplog.text and english.link("chevaux") == []
    kb.build(english, backbone=backbone(), languages="fr", output_dir=tmp_path / "pack")
    french = kb.KnowledgePack.from_pretrained(tmp_path / "pack")
    assert french.lexicon.languages == french.graph.languages == ("fr",) and not french.lexicon.is_english
    for pack in (
        french,
        french.subset(["un cheval"]),
        french.as_control(),
        kb.build(french, backbone=backbone(), relink=True),
    ):
        assert [(each.name, each.negated) for each in pack.link("no chevaux")] == [("cheval", None)]


def test_an_edit_inflects_what_it_adds_and_removes(backbone):
    pack = kb.build(graph_of("cheval|métal", "fr"), backbone=backbone())
    edit = GraphEdit(pack.lexicon, pack.info["linker"])
    edit.remove_entity("métal")
    edit.add(graph_of("bocal"))
    assert names_in(edit.finish(), "chevaux, métaux, bocaux") == ["cheval", "bocal"]


def test_a_lexicon_of_version_2_keeps_its_rules_through_an_edit(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "fixtures/format-2/released.zip", tmp_path)
    pack = kb.KnowledgePack.from_pretrained(min((tmp_path / "packs").iterdir()))
    edit = GraphEdit(pack.lexicon, pack.info["linker"])
    edit.add(graph_of("woven fabric|class II helmet|SAW"))
    lexicon = edit.finish()
    assert lexicon.version == 2 and set(lexicon.arrays) == set(pack.lexicon.arrays)
    assert names_in(lexicon, "non-woven fabric, class 2 helmet\nMIND THE SAW") == ["woven fabric", "SAW"]


@pytest.mark.thorough
def test_a_saved_tokenizer_links_forms_without_the_lemmatizer(backbone, tmp_path, python):
    pack = kb.build(graph_of("cheval", "fr"), backbone=backbone())
    kb.KnowledgeBertTokenizer.from_backbone(backbone(), pack).save_pretrained(tmp_path / "saved")
    code = """
sys.modules["simplemma"] = sys.modules["knowledge_bert"] = None
import transformers
print(json.dumps(transformers.AutoTokenizer.from_pretrained("saved", trust_remote_code=True).link("chevaux")[0].name))
"""
    assert python(code) == "cheval"
