"""A prior fits, scores and becomes a module with no Trainer; and the options of a fit."""

import numpy as np
import pytest
import torch
from tiny import TEXT

import knowledge_bert as kb
from knowledge_bert.knowledge.encoder import Encoder
from knowledge_bert.priors.classifier import ClassifierPrior
from knowledge_bert.priors.descriptions import Pairs, wordings_of
from knowledge_bert.priors.grounding import ground
from knowledge_bert.priors.linker import LinkerPrior
from knowledge_bert.priors.tagger import TaggerPrior

CLASSES, KINDS = "text-classification", ["calming", "rousing"]


@pytest.fixture(scope="module")
def parts(drugs, backbone):
    pack = kb.build(drugs[CLASSES]["knowledge"], backbone=backbone())
    return pack, kb.KnowledgeBertTokenizer.from_backbone(backbone(), pack), ground(pack, KINDS, {})


def of_kind(pack, kind):
    return [row["head"] for row in pack.graph.triples.to_pylist() if row["tail"] == kind]


def test_a_stored_classifier_gives_the_scores_of_the_fitted_prior(parts, backbone, tmp_path):
    pack, tokenizer, grounding = parts
    model = kb.KnowledgeBertForSequenceClassification.from_backbone(backbone(), pack, num_labels=2)
    texts = [f"We gave {drug}." for pair in zip(*(of_kind(pack, kind) for kind in KINDS), strict=True) for drug in pair]
    inputs = [tokenizer(text) for text in texts]
    prior = ClassifierPrior(grounding, Encoder(model.base_model, tokenizer)).fit(inputs[:100], [[0], [1]] * 20)
    batch, scores = tokenizer.pad(inputs[100:], return_tensors="pt"), prior.scores(inputs[100:])
    of_head = model.eval()(**batch).logits
    model.set_prior(prior.module())
    model.save_pretrained(tmp_path)
    stored = type(model).from_pretrained(tmp_path)(**batch).logits - of_head
    assert scores.argmax(1).tolist() == [0, 1] * 10 and np.allclose(stored.detach(), scores, atol=0.05)


def test_a_taggers_prior_scores_tokens(parts):
    pack, tokenizer, grounding = parts
    tags = ["O", *(f"{place}-{kind}" for kind in KINDS for place in "BI")]
    ids = tokenizer(f"We gave {of_kind(pack, 'rousing')[0]}", return_tensors="pt")["knowledge_ids"]
    found = [tags[each] for each in TaggerPrior(grounding, tags).fit().scores(ids)[0].argmax(1)]
    assert found[ids[0].nonzero()[0]] == "B-rousing" and {found[at] for at in (ids[0] == 0).nonzero()} == {"O"}


def test_a_linkers_prior_scores_names_and_learns_new_ones(parts, backbone):
    pack, tokenizer, grounding = parts
    grounding = ground(pack, ["drug"], {"drug": grounding.roots.nonzero()[0].tolist()})
    prior = LinkerPrior.of_graph(grounding, Encoder(kb.KnowledgeBertModel.from_backbone(backbone(), pack), tokenizer))
    drug = of_kind(pack, "calming")[0]
    assert prior.scores([drug])[0][drug] > 0.99 and TEXT not in prior.scores([TEXT])[0]
    assert prior.fit([(TEXT, [(TEXT, pack.lexicon.row(drug))])]).scores([TEXT])[0][TEXT] > 0.99


@pytest.fixture(scope="module")
def train(drugs):
    flags = {name: drugs[CLASSES][name] for name in ("task", "model_name_or_path", "knowledge", "train_file")}
    return lambda **more: kb.train(**flags, **{"max_train_samples": 12, **more})


@pytest.mark.parametrize(
    "flags, fine_tunes",
    [
        ({}, False),
        ({"lora_rank": 0, "learning_rate": 1e-3, "fine_tune": "auto"}, False),
        ({"fine_tune": True}, True),
        ({"max_steps": 2}, True),
        ({"max_train_samples": 24}, True),
        ({"max_train_samples": 24, "fine_tune": False}, False),
    ],
)
def test_fine_tune_says_whether_the_encoder_is_trained(train, backbone, flags, fine_tunes):
    start = kb.KnowledgeBertModel.from_backbone(backbone(), fusion="none").backbone.encoder.state_dict()
    model = train(**flags).model
    same = all(torch.equal(each, start[name]) for name, each in model.model.backbone.encoder.state_dict().items())
    assert same != fine_tunes and model.prior is not None


def test_a_run_that_learns_nothing_says_so(train, caplog):
    train(fine_tune=False, prior="none")
    assert "learns nothing" in caplog.text


def test_fit_settings_are_given_in_three_ways_and_stored(train):
    spellings = kb.FitSettings(temperature=0.5), {"temperature": 0.5}, "temperature=0.5", None
    runs = [train(fit_settings=each) for each in spellings]
    assert [run.model.config.prior["settings"]["temperature"] for run in runs] == [0.5, 0.5, 0.5, 0.06]
    first, *others = (run.predict([TEXT]) for run in runs)
    assert [each == first for each in others] == [True, True, False]


@pytest.mark.parametrize(
    "given, message",
    [
        ("heat=1", "no fit setting"),
        *((f"temperature={each}", "a number above 0") for each in ("warm", "0", "nan", "inf", "1,2")),
        ("trust_inside=2", "a number from 0 to 1"),
        *((f"blend_with_graph={each}", "three numbers from 0 to 1") for each in ("0.5", "5,-2,1")),
    ],
)
def test_a_wrong_fit_setting_is_named(train, given, message):
    with pytest.raises(ValueError, match=message):
        train(fit_settings=given)


@pytest.mark.parametrize("prior", ["names", "graph"])
def test_an_edit_tells_a_prior_of_names_that_does_not_say_so(train, prior):
    run, texts = train(prior=prior), ["We gave it.", "calming"]
    expected = [each["score"] for each in run.predict(texts)]
    del run.model.prior.record["settings"]["names_only"]  # as format 2 has it
    kb.edit_knowledge(run.model, run.tokenizer, add=kb.KnowledgeGraph.from_records([{"id": "new", "name": "qqq"}]))
    assert [each["score"] for each in run.predict(texts)] == pytest.approx(expected, abs=5e-3)


def test_an_entity_that_weighs_as_much_as_a_root_still_moves(train, parts):
    run, drug = train(fit_settings={"below_weight": 1}), of_kind(parts[0], "calming")[-1]
    moved = kb.KnowledgeGraph.from_records(triples=[(drug, "is_a", "rousing")])
    kb.edit_knowledge(run.model, run.tokenizer, add=moved, remove=[(drug, "is_a", "calming")])
    assert run.predict([f"We gave {drug} today."])[0]["label"] == "rousing"


@pytest.mark.parametrize(
    "characters, aliases, defined",
    [(10**6, 3, {"tool", "saw"}), (200, 3, {"tool"}), (10, 3, set()), (10, 2, {"tool"})],
)
def test_a_large_graph_is_encoded_without_some_definitions_whose_words_still_count(characters, aliases, defined):
    entities = [
        {"name": "tool", "aliases": ["implement", "utensil", "device"][:aliases], "definition": "An aid to work."},
        {"name": "saw", "aliases": ["hand saw", "saw, hand"], "definition": "It cuts wood. " * 20},
    ]
    graph = kb.KnowledgeGraph.from_records(entities, [("saw", "is_a", "tool")])
    pairs = Pairs(np.array([0, 0]), np.array([1, 2]), np.ones(2), np.array([True, False]))
    wordings = wordings_of(pairs, ["tools"], graph, False, kb.FitSettings(characters_to_encode=characters))
    full, encoded = (set().union(*each) for each in wordings[:2])
    assert {each.partition(": ")[0] for each in encoded if ": " in each} == defined
    assert sum(": " in each for each in full) == 2 and ("saw, hand" in encoded) == ("saw" in defined)
