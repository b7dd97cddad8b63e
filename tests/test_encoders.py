"""Sentence encoders: reading them as their makers meant, adapting them to a graph, and asking a second one."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
import transformers
from sklearn.preprocessing import normalize

import knowledge_bert as kb
from knowledge_bert.files.results import load_lines
from knowledge_bert.knowledge import adapting
from knowledge_bert.knowledge.encoder import Encoder
from knowledge_bert.knowledge.sentence_encoders import default_prompt, read_sentence_encoder
from knowledge_bert.priors.classifier import ClassifierPrior
from knowledge_bert.runtime.modeling_pooling import POOLING_MODES
from knowledge_bert.training import prior_fitting

CLASSES = "text-classification"
TEXTS = [tiny.TEXT, tiny.PAIR, "fever", "We gave it today. " * 30]
LAYOUTS = {
    **{mode: {"modes": mode} for mode in POOLING_MODES},
    "two modes and two layers": {"modes": ("cls", "max"), "dense": [(64, 24), "normalize", (24, 12)]},
    "a prompt": {"prompt": "take this: "},
    "a prompt that is not pooled": {"prompt": "take this: ", "include_prompt": False, "modes": ("weightedmean", "cls")},
    "a short limit": {"max_seq_length": 12, "prompt": "now: "},
}


def save_encoder(source, folder, modes="mean", dense=(), prompt=None, include_prompt=True, max_seq_length=64):
    library = pytest.importorskip("sentence_transformers")
    from sentence_transformers.sentence_transformer import modules

    torch.manual_seed(0)
    layers = [modules.Normalize() if each == "normalize" else modules.Dense(*each) for each in dense]
    model = library.SentenceTransformer(
        modules=[modules.Transformer(source), modules.Pooling(32, modes, include_prompt), *layers],
        prompts=prompt and {"own": prompt},
        default_prompt_name=prompt and "own",
        device="cpu",
    )
    model.max_seq_length = max_seq_length
    model.save(str(folder), create_model_card=False)
    return library.SentenceTransformer(str(folder), device="cpu")


def encoder_of(folder, **options):
    tokenizer = kb.KnowledgeBertTokenizer.from_backbone(folder, fusion="none")
    pooling = read_sentence_encoder(str(folder), 32, tokenizer)
    return Encoder(transformers.AutoModel.from_pretrained(folder), tokenizer, pooling=pooling, **options)


def write_json(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))


@pytest.mark.parametrize(
    "family, layout", [*(("bert", each) for each in LAYOUTS), *((each, "a prompt") for each in tiny.FAMILY_SETTINGS)]
)
def test_vectors_are_those_of_sentence_transformers(backbone, tmp_path, family, layout):
    theirs = save_encoder(backbone(family), tmp_path, **LAYOUTS[layout]).encode(TEXTS)
    np.testing.assert_allclose(encoder_of(tmp_path).encode_privately(TEXTS), theirs, atol=1e-5)


def test_the_older_files_of_an_encoder_are_read(backbone, tmp_path):
    shutil.copytree(backbone("roberta"), tmp_path, dirs_exist_ok=True)
    kinds = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    listed = [{"path": path, "type": f"sentence_transformers.models.{kind}"} for kind, path in kinds.items()]
    write_json(tmp_path / "modules.json", listed)
    write_json(tmp_path / "1_Pooling/config.json", {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False})
    write_json(tmp_path / "sentence_bert_config.json", {"max_seq_length": 8, "do_lower_case": True})
    encoder = encoder_of(tmp_path)
    inputs = transformers.AutoTokenizer.from_pretrained(tmp_path)(
        tiny.PAIR.lower(), max_length=8, truncation=True, return_tensors="pt"
    )
    first = encoder.backbone(**inputs).last_hidden_state[:, 0].detach()
    np.testing.assert_allclose(encoder.encode_privately([tiny.PAIR]), first, atol=1e-5)
    write_json(tmp_path / "modules.json", [*listed, {"path": "3", "type": "sentence_transformers.models.LSTM"}])
    with pytest.raises(ValueError, match="has a module of the type .*LSTM, which knowledge_bert cannot run"):
        encoder_of(tmp_path)


@pytest.mark.parametrize(
    "name, prompts, prompt",
    [
        ("multilingual-e5-large", None, "query: "),
        ("multilingual-e5-large-instruct", None, ""),
        ("both", {"query": "question: ", "document": "answer: "}, "question: "),
        ("retriever", {"query": "Find passages for: ", "document": ""}, ""),
        ("tasks", {"query": "a: ", "passage": "b: ", "Classification": "c: "}, "c: "),
    ],
)
def test_the_prompt_is_one_that_suits_every_text(tmp_path, name, prompts, prompt):
    write_json(tmp_path / name / "config_sentence_transformers.json", {"prompts": prompts})
    assert default_prompt(str(tmp_path / name)) == prompt


@pytest.fixture(scope="module")
def flags(drugs):
    return drugs[CLASSES] | {"train_file": None, "label_entities": {"calming": "calming", "rousing": "rousing"}}


@pytest.fixture(scope="module")
def texts(drugs):
    return [each["text"] for each in load_lines(Path(drugs[CLASSES]["train_file"]))]


@pytest.fixture
def priors(monkeypatch):
    """Those that `train` fits."""
    fitted, fit = [], ClassifierPrior.fit
    monkeypatch.setattr(ClassifierPrior, "fit", lambda self, *given: fitted.append(self) or fit(self, *given))
    return fitted


@pytest.mark.parametrize("family", tiny.VOCABULARIES)
def test_a_checkpoint_reads_texts_as_its_prior_was_fitted(flags, texts, backbone, priors, tmp_path, family):
    layout = LAYOUTS["two modes and two layers"] | LAYOUTS["a prompt"] | {"max_seq_length": 40}
    save_encoder(backbone(family), tmp_path / "encoder", **layout)
    run = kb.train(**flags | {"model_name_or_path": tmp_path / "encoder"}, output_dir=tmp_path / "model")
    loaded = kb.load(tmp_path / "model")
    inputs = loaded.tokenizer(texts[0], return_tensors="pt")
    assert inputs["input_ids"].tolist() == [run.tokenizer(texts[0])["input_ids"]]
    assert "take this:" in loaded.tokenizer.decode(inputs["input_ids"][0]).replace(" :", ":")
    fitted = priors[-1].scores([run.tokenizer(texts[0])])
    np.testing.assert_allclose(loaded.model(**inputs).logits.detach(), fitted, atol=0.05)
    assert loaded.model.config.task_settings["max_seq_length"] == 40


@pytest.mark.slow
def test_an_export_keeps_the_pooling_and_the_prompt(cli, flags, texts, backbone, tmp_path):
    save_encoder(backbone(), tmp_path / "encoder", **LAYOUTS["two modes and two layers"] | LAYOUTS["a prompt"])
    run = kb.train(**flags | {"model_name_or_path": tmp_path / "encoder"}, output_dir=tmp_path / "model")
    cli("export", tmp_path / "model", output_dir=tmp_path / "export")
    given = [texts[0], " ".join(texts[:3])]
    for exported, expected in zip(kb.predict(tmp_path / "export", given), run.predict(given), strict=True):
        assert exported["scores"] == pytest.approx(expected["scores"], abs=1e-3)


@pytest.mark.parametrize("family", tiny.VOCABULARIES)
def test_a_given_prompt_leaves_a_linkers_offsets_alone(graph, backbone, family):
    run = kb.train(task="entity-linking", model_name_or_path=backbone(family), knowledge=graph, prompt="take this now:")
    (found,) = run.predict([tiny.TEXT])
    assert [each["text"] for each in found["entities"]] == ["aspirin", "heart attack"]
    encoded = run.tokenizer(tiny.TEXT, return_offsets_mapping=True)
    linked = [span for span, row in zip(encoded["offset_mapping"], encoded["knowledge_ids"], strict=True) if row]
    assert tiny.TEXT[linked[0][0] : linked[-1][1]].strip() == "aspirin prevent a heart attack"


def test_an_encoder_that_finds_all_texts_alike_is_centred(backbone):
    def mean_cosine(shift, adapts):
        encoder = encoder_of(backbone())
        with torch.no_grad():
            encoder.backbone.encoder.layer[-1].output.LayerNorm.bias += shift
        if adapts:
            encoder.centred()
        vectors = normalize(encoder.encode_privately([each["name"] for each in tiny.ENTITIES]))
        return (vectors @ vectors.T).mean()

    assert mean_cosine(1, adapts=False) > 0.9 and mean_cosine(1, adapts=True) < 0.6


def test_a_language_model_needs_labels_or_adapting(flags, drugs, backbone):
    masked = {"model_name_or_path": backbone("bert", transformers.AutoModelForMaskedLM)}
    with pytest.raises(ValueError, match="is no sentence encoder.*all-MiniLM-L6-v2.*--adapt_encoder"):
        kb.train(**flags | masked)
    assert kb.train(**drugs[CLASSES] | masked, fine_tune=False).model.prior is not None


def test_a_backbone_that_needs_its_own_code_is_not_called_missing(flags, tmp_path):
    write_json(tmp_path / "config.json", {"model_type": "novel", "auto_map": {"AutoConfig": "novel.Config"}})
    with pytest.raises(ValueError, match="needs code from its own repository.*modernbert"):
        kb.train(**flags | {"model_name_or_path": tmp_path})


@pytest.mark.parametrize(
    "given, message",
    [
        ({"adapt_encoder": True, "prior": "names"}, "--adapt_encoder learns from the graph"),
        ({"adapt_encoder": True, "task": "token-classification"}, "--adapt_encoder is for a classifier's prior"),
        ({"second_opinion": "other"}, "--second_opinion labels the unlabelled texts"),
        ({"prompt": "query: ", "task": "token-classification"}, "--prompt is for a classifier's prior or a linker"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(flags, given, message):
    with pytest.raises(ValueError, match=message):
        kb.train(**flags | {"validation_file": None} | given)


@pytest.fixture(scope="module")
def synonyms():
    """Entities whose name and alias share no word."""
    words = sorted({word for text in tiny.CORPUS[:4] for word in text.lower().split() if word.isalpha()})
    random.Random(0).shuffle(words)
    rows = [{"id": f"E{number}", "name": words[number], "aliases": words[-1 - number]} for number in range(18)]
    return kb.KnowledgeGraph.from_records(rows)


@pytest.fixture
def adapt(synonyms, backbone, tmp_path, monkeypatch):
    monkeypatch.setattr(adapting, "_LEARNING_RATE", 1e-2)  # the weights are random
    flags = {"task": CLASSES, "model_name_or_path": backbone(), "knowledge": synonyms, "labels_from_graph": True}
    return lambda **given: kb.train(**flags | {"adapt_encoder": True, "definition_cache": tmp_path} | given)


@pytest.mark.thorough
def test_adapting_draws_an_entitys_names_together_and_is_cached(adapt, synonyms, monkeypatch):
    def matched(run):
        encoder, entities = Encoder(run.model.base_model, run.tokenizer), synonyms.entities.to_pydict()
        names, aliases = (encoder.encode_privately(each) for each in (entities["name"], sum(entities["aliases"], [])))
        return np.mean((normalize(names) @ normalize(aliases).T).argmax(1) == np.arange(len(names)))

    run = adapt(fit_settings={"adaptation_share": 1})
    assert matched(adapt(adapt_encoder=False)) < 0.3 and matched(run) > 0.8
    assert ("Adapting the encoder", "20 steps on the graph") in run.report["prior"]["facts"]
    monkeypatch.setattr(adapting, "_trained", None)
    again = adapt(fit_settings={"adaptation_share": 1})
    torch.testing.assert_close(again.model.base_model.state_dict(), run.model.base_model.state_dict())


@pytest.mark.thorough
def test_adapting_is_dropped_where_labelled_rows_show_that_it_hurts(adapt, synonyms, monkeypatch):
    def blinded(encoder, batches, share):
        name = "embeddings.word_embeddings.weight"
        return encoder.with_weights({name: 0 * encoder.backbone.state_dict()[name]})

    rows = [{"text": each["name"], "label": each["id"]} for each in synonyms.entities.to_pylist()]
    flags = {"train_dataset": rows, "fit_settings": {"words_weight": 0, "links_weight": 0, "stiffness": 1e6}}
    monkeypatch.setattr(prior_fitting, "adapted", blinded)
    run, plain = adapt(**flags), adapt(**flags, adapt_encoder=False)
    assert "dropped" in dict(run.report["prior"]["facts"])["Adapting the encoder"]
    torch.testing.assert_close(run.model.state_dict(), plain.model.state_dict())


@pytest.mark.thorough
def test_a_graph_of_bare_names_has_nothing_to_adapt_to(adapt):
    with pytest.raises(ValueError, match="learns from aliases and definitions, and found 0 entities"):
        adapt(knowledge=kb.KnowledgeGraph.from_records([{"name": "fever"}, {"name": "stroke"}]))


def test_a_second_opinion_teaches_what_only_the_other_encoder_knows(backbone, tmp_path):
    model, tokenizer = (
        each.from_pretrained(backbone()) for each in (transformers.AutoModel, transformers.AutoTokenizer)
    )
    knows = {"heat": "fever", "blood": "stroke"}
    with torch.no_grad():
        table = model.get_input_embeddings().weight
        for word, label in knows.items():
            table[tokenizer.vocab[word]] = table[tokenizer.vocab[label]] = 50 * table[tokenizer.vocab[label]]
    others = "today now this it we gave take rare main cause high loss flow".split()
    rows = [{"text": f"{word} {other}", "label": label} for word, label in knows.items() for other in others]
    graph = kb.KnowledgeGraph.from_records([{"name": label} for label in knows.values()])

    def margin(**flags):
        run = kb.train(
            task=CLASSES,
            model_name_or_path=backbone(),
            knowledge=graph,
            labels_from_graph=True,
            unlabelled_dataset=[each["text"] for each in rows],
            **flags,
        )
        assert sum(each.numel() for each in run.model.parameters()) < 2 * model.num_parameters()
        found = run.predict([each["text"] for each in rows])
        return np.mean([np.log(each["scores"][row["label"]]) for each, row in zip(found, rows, strict=True)])

    for each in model, tokenizer:
        each.save_pretrained(tmp_path)
    assert margin(second_opinion=tmp_path) > margin() / 2
