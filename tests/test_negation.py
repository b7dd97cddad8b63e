import re

import pytest

from knowledge_bert.runtime.dictionary_negation import follows_non, negated_spans

# A mention that the text denies stands in <>, and any other in [].
TEXTS = """
No evidence of <gout>, <lupus> or <mumps>.
She denies chills, night sweats, recent loss of weight, nausea, and <cough>.
Denies: <cough>, <rash>
No <rash> but a [cough]. [Gout] too.
No <rash>; [cough] persists
No <rash>, she has [gout]
no <rash>\\n[Cough] since May
no sign of\\n<rash> or\\n<Lyme disease>
NO <RASH> OR <COUGH>
Neither <gout> nor <lupus>
[Gout] without <rash>
Without <insulin>, [glucose] rises.
Men without <gout>, <lupus> or <mumps>
No <rash>, and a mild [cough]
the presence or absence of [gout]
It lowered [pressure] without reducing [pain].
Neither dose relieved the [pain].
None of the mice that received [insulin] died.
Men without <gout> had more [falls].
No <pain> after [surgery]
The [scan] was negative for <fracture> and <bleeding>.
He doesn't have <gout>, and never took <aspirin>.
He is no longer taking <aspirin>.
None of the mice developed <tumours>.
It is not a <cyst> and needs [surgery].
[Aspirin] did not relieve the [pain].
<Gout> was ruled out.
We ruled out <gout>.
Admitted to rule out [gout].
[Gout] cannot be ruled out, and [lupus] was not excluded.
We cannot exclude [gout].
<Rash>, <cough> and <fever> were absent.
A [cyst] and <gout> was not found.
<Rash> was not observed in the [mice].
<Rash>: no. [Cough]: yes.
<HIV> negative, [gout]
<gluten>-free [bread]
No significant change in the [cyst].
No <rash> or changes in [vision]
No increase of [pain]
not only [gout] but [lupus]
[gout] with or without [rash]
Case no. 4 of [gout]
[migraine without aura] and [gout]
No <carcinoma in situ>, <S. aureus> or <gout>
[NO] and [insulin] rose
a no-fault [insurance]
No study has yet told us very much about how best to treat [gout].
No simple answer explains why so very many older people get [gout].
""".strip().splitlines()


@pytest.mark.parametrize("marked", TEXTS)
def test_a_text_denies_just_the_marked_mentions(marked):
    marked = marked.replace("\\n", "\n")
    mentions = list(re.finditer(r"<.*?>|\[.*?\]", marked))
    spans = [(each.start() - 2 * index, each.end() - 2 * index - 2) for index, each in enumerate(mentions)]
    text, denied = re.sub(r"[<>\[\]]", "", marked), [each[0][0] == "<" for each in mentions]
    assert negated_spans(text, spans) == denied
    assert negated_spans(text, spans[::-1]) == denied[::-1]


@pytest.mark.parametrize(
    "before, follows",
    [("non-", True), ("a NON ", True), ("Non‑\n", True), ("cannon-", False), ("non-toxic ", False), ("", False)],
)
def test_non_counts_only_as_a_word_right_before(before, follows):
    assert follows_non(f"{before}stick", len(before)) is follows
