import pytest

from knowledge_bert.knowledge.numerals import with_other_numerals
from knowledge_bert.knowledge.variants import unbracketed
from knowledge_bert.runtime.dictionary_capitals import lines_in_capitals


@pytest.mark.parametrize(
    "name, further",
    [
        ("light-emitting diode (LED)", ["light-emitting diode", "LED"]),
        ("LED [light-emitting diode]", ["LED", "light-emitting diode"]),
        ("heart rate (HR) monitor", ["heart rate monitor", "HR monitor"]),
        ("blue light-emitting diode (LED) (lamp)", ["blue light-emitting diode", "blue LED"]),
        ("seal (animal)", ["seal"]),
        ("Canton (CT)", ["Canton"]),
        ("lumbar fusion (L4-L5)", ["lumbar fusion"]),
        ("苹果（水果）", ["苹果"]),
        ("valve(s)", ["valve"]),
        ("poly(lactic acid)", []),
        ("poly (lactic acid)", []),
        ("iron (III) oxide", []),
        ("glucagon (1-21)", []),
        ("(unknown)", []),
    ],
)
def test_brackets_give_further_names(name, further):
    assert unbracketed(name) == further


@pytest.mark.parametrize(
    "text, lines",
    [
        ("Intro\n1. KEEP THE CAT INDOORS!\nA CAT scan", ["KEEP THE CAT INDOORS"]),
        ("SHAKE WELL", ["SHAKE WELL"]),
        ("Note: DO NOT FEED THE CAT. Thanks", ["DO NOT FEED THE CAT"]),
        ("GRÜNE ÄPFEL", ["GRÜNE ÄPFEL"]),
        ("CAT", []),
        ("CAT, PET, MRI", []),
        ("a PET CT MRI study of the CHARGE TRIAL", []),
    ],
)
def test_lines_in_capitals_are_told_from_acronyms(text, lines):
    assert [text[start:end] for start, end in lines_in_capitals(text)] == lines


@pytest.mark.parametrize(
    "name, others",
    [
        ("Henry VIII", ["Henry 8"]),
        ("type 2a fibre", ["type IIa fibre"]),
        ("copper(II) sulfate", ["copper(2) sulfate"]),
        ("stage 3, group IV", ["stage 3, group 4", "stage III, group IV"]),
        ("factor X", ["factor 10"]),
        ("trisomy X", []),
        ("chromosome 10", []),
        ("5-HT", []),
        ("butane-1,4-diol", []),
        ("route 66", []),
    ],
)
def test_numerals_are_written_the_other_way(name, others):
    assert with_other_numerals(name) == others
