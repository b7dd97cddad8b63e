import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st
from tiny import PAIR, TEXT, VOCABULARIES
from transformers import AutoTokenizer, DataCollatorForTokenClassification, DataCollatorWithPadding

from knowledge_bert import KnowledgeBertTokenizer, KnowledgeGraph, KnowledgePack
from knowledge_bert.runtime.fusions import FUSIONS

every_fusion = pytest.mark.parametrize("fusion", FUSIONS)
every_vocabulary = pytest.mark.parametrize("family", VOCABULARIES)
EVERYTHING = {"return_offsets_mapping": True, "return_special_tokens_mask": True, "return_length": True}
PIECES = st.one_of(
    st.sampled_from(
        ["aspirin", "heart attack", " ", "北京", "[SEP]", "</s>", "[UNK]", "/", "(HA)", "ß", "½", "e\u0301", "'s", "-"]
    ),
    st.text(max_size=4),
)
TEXTS = st.lists(PIECES, max_size=12).map("".join)


@pytest.fixture(scope="session")
def make(backbone, pack):
    return cache(
        lambda fusion, family="bert", **options: KnowledgeBertTokenizer.from_backbone(
            backbone(family), pack(family), fusion, **options
        )
    )


def layout(tokenizer, *texts, **options):
    """The tokens, each with the name of its entity after a colon."""
    encoding = tokenizer(*texts, **options)
    names = [f":{tokenizer.lexicon.name(row)}" if row else "" for row in encoding["knowledge_ids"]]
    return " ".join(map("".join, zip(encoding.tokens(), names, strict=True)))


@every_fusion
@every_vocabulary
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"add_special_tokens": False},
        {"padding": True, "padding_side": "left", "pad_to_multiple_of": 8},
        {"padding": "max_length", "truncation": True, "max_length": 13},
        {"truncation": "only_first", "max_length": 34, "stride": 2, "return_overflowing_tokens": True},
        {"truncation": True, "max_length": 16, "stride": 1, "return_overflowing_tokens": True, "padding": True},
    ],
)
def test_without_mentions_the_output_is_the_backbones(make, backbone, fusion, family, options):
    plain = AutoTokenizer.from_pretrained(backbone(family))
    first, second = ["What is the main cause of it? " * 4, "We gave it today."], ["Take this now.", "it is"]
    for texts in [first], [first, second], [first[0]], [first[0], second[0]], [list(zip(first, second, strict=True))]:
        ours, theirs = make(fusion, family)(*texts, **options, **EVERYTHING), plain(*texts, **options, **EVERYTHING)
        assert {key: ours[key] for key in theirs} == dict(theirs)
        for index, encoding in enumerate(theirs.encodings):
            assert ours.word_ids(index) == encoding.word_ids
        assert ours.sequence_ids(0) == theirs.sequence_ids(0)
        assert set(str(ours["knowledge_ids"])) <= set("[0, ]")


@every_fusion
def test_truncation_from_the_left_is_the_backbones(make, backbone, fusion):
    options = {"truncation": True, "max_length": 7, "stride": 2, "return_overflowing_tokens": True}
    text = "What is the main cause of it in children today?"
    plain = AutoTokenizer.from_pretrained(backbone(), truncation_side="left")
    assert make(fusion, truncation_side="left")(text, **options)["input_ids"] == plain(text, **options)["input_ids"]


def test_residual_marks_each_token_of_a_mention_on_the_chosen_side(make):
    first, second = "asp:aspirin ##irin:aspirin", "fever:fever"
    assert layout(make("residual"), "aspirin", "a fever") == f"[CLS] {first} [SEP] a {second} [SEP]"
    assert layout(make("residual", knowledge_on="first"), "aspirin", "fever") == f"[CLS] {first} [SEP] fever [SEP]"
    assert (
        layout(make("residual", knowledge_on="second"), "aspirin", "fever") == f"[CLS] asp ##irin [SEP] {second} [SEP]"
    )


def test_the_homogenization_papers_worked_example(backbone):
    graph = KnowledgeGraph.from_records([{"name": name} for name in ("main", "cause", "hiv 1 infection", "children")])
    pack, question = KnowledgePack.build(graph, backbone()), "What is the main cause of HIV-1 infection in children?"
    dekcor, bertram = (
        KnowledgeBertTokenizer.from_backbone(backbone(), pack, fusion) for fusion in ("dekcor", "bertram")
    )
    assert layout(dekcor, question, "this") == (
        "[CLS] what is the main cause of hiv - 1 infection in children ? [SEP] "
        "[UNK]:main [UNK]:cause [UNK]:hiv 1 infection [UNK]:children [SEP] this [SEP]"
    )
    assert layout(bertram, question, "this") == (
        "[CLS] what is the [UNK]:main / main [UNK]:cause / cause of [UNK]:hiv 1 infection / hiv - 1 infection in "
        "[UNK]:children / children ? [SEP] this [SEP]"
    )


@pytest.mark.parametrize(
    "fact, options, text_row, knowledge_row",
    [
        # Section 3.1 of the K2E-BERT paper: an entity of 4 tokens with knowledge of 5, and with knowledge of 2.
        ("中国的首都", {}, "我 北 京 广 场 [PAD] 是", "[PAD] 中 国 的 首 都 [PAD]"),
        ("城市", {}, "我 北 京 广 场 是", "[PAD] 城 市 [PAD] [PAD] [PAD]"),
        ("城市", {"ntpk": False}, "我 北 京 广 场 是", "我 城 市 [PAD] [PAD] 是"),
        ("城市", {"max_entity_length": 3}, "我 北 京 广 场 是", "[PAD] [PAD] [PAD] [PAD] [PAD] [PAD]"),
    ],
)
def test_k2e_aligns_a_mention_with_its_first_fact(backbone, fact, options, text_row, knowledge_row):
    graph = KnowledgeGraph.from_records(triples=[("北京广场", "义原", fact), ("北京广场", "义原", "天安门")])
    tokenizer = KnowledgeBertTokenizer.from_backbone(
        backbone(), KnowledgePack.build(graph, backbone()), "k2e", **options
    )
    encoding = tokenizer("我北京广场是", add_special_tokens=False)
    assert " ".join(encoding.tokens()) == text_row
    assert " ".join(tokenizer.convert_ids_to_tokens(encoding["knowledge_ids"])) == knowledge_row
    assert all(encoding["attention_mask"])


def test_text_appends_facts_or_definitions_once_for_each_entity(make):
    assert (
        layout(make("text"), "fever , fever", "it") == "[CLS] fever , fever [SEP] fever : is a disease [SEP] it [SEP]"
    )
    assert layout(make("text", text_source="definition"), "fever") == "[CLS] fever [SEP] fever : a high heat . [SEP]"


@every_fusion
@every_vocabulary
@pytest.mark.parametrize("max_length", [40, 57])
def test_windows_cover_every_context_token_within_the_limit(make, backbone, fusion, family, max_length):
    context = f"{PAIR} " * 6
    encoding = make(fusion, family, knowledge_on="both", max_knowledge_length=4)(
        "fever?",
        context,
        truncation="only_second",
        max_length=max_length,
        stride=5,
        return_overflowing_tokens=True,
        **EVERYTHING,
    )
    seen = {
        (token, offsets)
        for index, window in enumerate(encoding["input_ids"])
        for token, offsets, sequence in zip(
            window, encoding["offset_mapping"][index], encoding.sequence_ids(index), strict=True
        )
        if sequence == 1
    }
    whole = AutoTokenizer.from_pretrained(backbone(family))(
        context, add_special_tokens=False, return_offsets_mapping=True
    )
    assert seen == set(zip(whole["input_ids"], whole["offset_mapping"], strict=True))
    assert len(encoding["length"]) > 1 and max(encoding["length"]) <= max_length


@every_fusion
def test_offsets_lead_from_characters_to_tokens_and_back(make, fusion):
    encoding = make(fusion, knowledge_on="both")(TEXT, PAIR)
    token = encoding.char_to_token(PAIR.index("fever"), sequence_index=1)
    assert encoding.tokens()[token] == "fever" and encoding.token_to_sequence(token) == 1
    assert PAIR[slice(*encoding.token_to_chars(token))] == "fever"
    assert encoding.token_to_word(token) == encoding.char_to_word(PAIR.index("fever"), sequence_index=1) == 2
    assert TEXT[slice(*encoding.word_to_chars(1))] == "aspirin"
    assert encoding.tokens()[slice(*encoding.word_to_tokens(1))] == ["asp", "##irin"]


@every_fusion
@pytest.mark.parametrize("side", ["left", "right"])
def test_stock_collators_pad_knowledge_as_a_padded_call_does(make, fusion, side):
    tokenizer, texts = make(fusion, padding_side=side), [TEXT, "fever"]
    expected, features = tokenizer(texts, padding=True), [dict(tokenizer(text)) for text in texts]
    assert DataCollatorWithPadding(tokenizer)(features)["knowledge_ids"].tolist() == expected["knowledge_ids"]
    labelled = [{**each, "labels": [0] * len(each["input_ids"])} for each in features]
    assert (
        DataCollatorForTokenClassification(tokenizer)(labelled)["knowledge_ids"].tolist() == expected["knowledge_ids"]
    )


@every_fusion
def test_words_that_are_already_split_get_the_same_knowledge(make, fusion):
    words = ["a", "heart", "attack", "in", "北", "京"]
    assert (
        make(fusion)(words, is_split_into_words=True)["knowledge_ids"] == make(fusion)(" ".join(words))["knowledge_ids"]
    )


@every_fusion
def test_the_callers_mentions_replace_the_linkers(make, fusion):
    tokenizer = make(fusion, knowledge_on="both")
    assert tokenizer(TEXT, PAIR, mentions=tokenizer.link(TEXT), pair_mentions=tokenizer.link(PAIR)) == tokenizer(
        TEXT, PAIR
    )
    assert tokenizer([TEXT], mentions=[[]])["input_ids"] == make("none")([TEXT])["input_ids"]
    assert not any(tokenizer(TEXT, mentions=[])["knowledge_ids"])


@pytest.mark.parametrize(
    "mentions, message",
    [
        ([(0, 4, "D99")], "does not have"),
        ([(0, 400, "D1")], "within"),
        ([(0, 4, "D1"), (2, 6, "D2")], "overlap"),
        (["x"], "not a mention"),
    ],
)
def test_bad_mentions_are_refused(make, mentions, message):
    assert (
        layout(make("residual"), "it", mentions=[{"start": 0, "end": 2, "entity_id": "D8"}]) == "[CLS] it:fever [SEP]"
    )
    with pytest.raises(ValueError, match=message):
        make("residual")(TEXT, mentions=mentions)


@every_fusion
def test_a_stride_without_room_is_refused(make, fusion):
    with pytest.raises(ValueError, match="Raise the maximum length, or lower the stride"):
        make(fusion)(TEXT, PAIR * 3, truncation="only_second", max_length=20, stride=10, return_overflowing_tokens=True)


def test_workers_map_the_saved_lexicon_rather_than_copy_it(make, tmp_path):
    make("dekcor").save_pretrained(tmp_path)
    tokenizer = KnowledgeBertTokenizer.from_pretrained(tmp_path)
    assert len(pickle.dumps(tokenizer.lexicon)) < 1000 < len(pickle.dumps(make("dekcor").lexicon))
    mapped = Dataset.from_dict({"text": [TEXT, PAIR] * 2}).map(
        lambda rows: tokenizer(rows["text"]), batched=True, num_proc=2
    )
    assert list(mapped["knowledge_ids"]) == tokenizer([TEXT, PAIR] * 2)["knowledge_ids"]

    tokenizer.save_pretrained(tmp_path)  # over the file that it has mapped
    assert pickle.loads(pickle.dumps(tokenizer))(TEXT) == make("dekcor")(TEXT)


@every_fusion
@every_vocabulary
@given(texts=st.lists(TEXTS, min_size=1, max_size=3))
def test_on_any_text_batches_equal_single_calls_and_the_text_survives(make, fusion, family, texts):
    tokenizer = make(fusion, family)
    batch = tokenizer(texts, return_offsets_mapping=True)
    for index, text in enumerate(texts):
        single = tokenizer(text, return_offsets_mapping=True)
        assert {key: rows[index] for key, rows in batch.items()} == dict(single)
        assert len({len(row) for row in single.values()}) == 1
        own = [
            each
            for *each, sequence in zip(
                single["input_ids"], single["offset_mapping"], single.sequence_ids(), strict=True
            )
            if sequence == 0
        ]
        plain = make("none", family)(text, add_special_tokens=False, return_offsets_mapping=True)
        assert own == [list(each) for each in zip(plain["input_ids"], plain["offset_mapping"], strict=True)]


@given(text=TEXTS)
def test_on_any_text_mentions_slice_the_original_in_order(make, text):
    mentions = make("residual").link(f"{text} \ud800 aspirin")
    assert mentions[-1].text == "aspirin" and mentions[-1].start == len(text) + 3
    assert all(each.text == text[each.start : each.end] != "" for each in mentions[:-1])
    assert all(left.end <= right.start for left, right in zip(mentions, mentions[1:], strict=False))


def test_separators_that_a_user_types_are_only_text(make):
    assert (
        layout(make("dekcor"), "[SEP] fever / [UNK]", "it")
        == "[CLS] [SEP] fever / [UNK] [SEP] [UNK]:fever [SEP] it [SEP]"
    )


def test_threads_with_different_arguments_do_not_disturb_each_other(backbone, pack):
    tokenizer = KnowledgeBertTokenizer.from_backbone(backbone(), pack())
    calls = [
        {"truncation": True, "max_length": length, "return_overflowing_tokens": windows, "padding": "max_length"}
        for length in (8, 12, 20)
        for windows in (False, True)
    ]

    def call(options):
        return tokenizer([PAIR * 3] * 4, **options)["input_ids"]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(call, calls * 100)) == list(map(call, calls)) * 100


@pytest.mark.parametrize("stride", [7, 8, 50, -1])
@pytest.mark.parametrize("pair", [None, PAIR])
def test_a_stride_that_does_not_fit_is_a_plain_error(backbone, pack, stride, pair):
    with pytest.raises(ValueError, match="stride"):
        KnowledgeBertTokenizer.from_backbone(backbone(), pack())(
            PAIR, pair, truncation=True, max_length=8, stride=stride
        )


def test_a_backbones_extra_special_tokens_are_kept(backbone, pack, tmp_path):
    folder = shutil.copytree(backbone(), tmp_path / "backbone")
    AutoTokenizer.from_pretrained(folder, extra_special_tokens=["<e1>"]).save_pretrained(folder)
    KnowledgeBertTokenizer.from_backbone(folder, pack()).save_pretrained(tmp_path / "ours")
    stock, ours = AutoTokenizer.from_pretrained(folder), KnowledgeBertTokenizer.from_pretrained(tmp_path / "ours")
    assert "<e1>" in ours.all_special_tokens and sorted(ours.all_special_ids) == sorted(stock.all_special_ids)
