"""Flags that say what is trained, and from which head."""

import pytest
import torch
import transformers
from tiny import TEXT, wake, write_rows

import knowledge_bert as kb
from knowledge_bert.runtime.modeling_families import FAMILIES, mean_of_tokens
from knowledge_bert.tasks import TASKS

CLASSES = "text-classification"


@pytest.mark.parametrize("family", FAMILIES)
def test_frozen_layers_stay_and_the_others_learn(drugs, backbone, family):
    flags = {**drugs[CLASSES], "model_name_or_path": backbone(family), "prior": "none", "max_steps": 3}
    if family == "albert":
        with pytest.raises(ValueError, match="share their weights"):
            kb.train(**flags, freeze_layers=1)
        return
    model = kb.train(**flags, freeze_layers=1).model.model
    before = transformers.AutoModel.from_pretrained(backbone(family)).state_dict()
    moved = [name for name, each in model.backbone.state_dict().items() if not torch.equal(each, before[name])]
    assert moved and all(".1." in name or name.startswith("final_norm") for name in moved)
    assert model.fusion.projection.weight.any()
    with pytest.raises(ValueError, match="Give at most 2"):
        kb.train(**flags, freeze_layers=3)


@pytest.mark.thorough
def test_adapters_leave_frozen_layers_out_and_either_flag_asks_for_fine_tuning(drugs, backbone):
    flags = {**drugs[CLASSES], "num_train_epochs": None, "max_train_samples": 4}
    flags["label_entities"] = {"calming": "calming", "rousing": "rousing"}
    before = transformers.AutoModel.from_pretrained(backbone()).encoder.layer

    def moved(**more):
        after = kb.train(**flags, **more).model.model.backbone.encoder.layer
        return [
            not torch.equal(a.output.dense.weight, b.output.dense.weight) for a, b in zip(before, after, strict=True)
        ]

    assert moved() == [False, False] and moved(class_balance=1) == [True, True]
    assert moved(freeze_layers=1, lora_rank=2) == [False, True]
    with pytest.raises(ValueError, match="has no head with labels"):
        kb.train(**flags, head_labels=["LABEL_0=calming", "LABEL_1=rousing"])


def test_a_head_is_kept_under_new_names_and_the_end_of_a_text_is_read(backbone, tmp_path):
    name = backbone("bert", transformers.AutoModelForSequenceClassification, num_labels=3, initializer_range=0.3)
    rows = [
        {"question": "Is it?", "contexts": ["We gave it today. " * 9, "Take this now."], "label": label}
        for label in ("maybe", "no", "yes")
    ]
    flags = {
        "task": CLASSES,
        "model_name_or_path": name,
        "fusion": "none",
        "do_train": False,
        "eval_dataset": rows,
        "text_column": "contexts",
        "text_pair_column": "question",
        "truncation_side": "left",
        "max_seq_length": 16,
    }
    run = kb.train(**flags, head_labels=["label_0=no", "LABEL_1=yes", "LABEL_2=maybe"], output_dir=tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, truncation_side="left")
    inputs = tokenizer(" ".join(rows[0]["contexts"]), "Is it?", truncation=True, max_length=16, return_tensors="pt")
    chances = transformers.AutoModelForSequenceClassification.from_pretrained(name)(**inputs).logits[0].softmax(-1)
    expected = dict(zip(("no", "yes", "maybe"), chances.tolist(), strict=True))
    assert kb.predict(tmp_path, rows)[0]["scores"] == pytest.approx(expected, abs=1e-5)
    assert "predicts a single class" in repr(run) and "single class" in (tmp_path / "README.md").read_text()
    for given, message in (
        (["neutral=maybe"], "Its labels are: LABEL_0"),
        (["LABEL_0=no"], "Rename one of the head's labels to each"),
        (["LABEL_0=no", "LABEL_1=No"], "one name"),
    ):
        with pytest.raises(ValueError, match=message):
            kb.train(**flags, head_labels=given)


@pytest.mark.parametrize("balance, rare", [(0, 0.1), (0.5, 0.25), (1, 0.5)])
def test_class_balance_weighs_rare_classes_up(backbone, balance, rare):
    rows = [{"text": "it", "label": label} for label in ["rare"] + ["usual"] * 9]
    flags = {"task": CLASSES, "model_name_or_path": backbone(hidden_dropout_prob=0.0), "fusion": "none"}
    run = kb.train(**flags, train_dataset=rows, class_balance=balance, max_steps=80)
    assert run.predict(["it"])[0]["scores"]["rare"] == pytest.approx(rare, abs=0.03)


def test_class_balance_needs_classes(cli, drugs, tmp_path):
    cli(
        "train", **drugs["question-answering"], class_balance=1, output_dir=tmp_path, fails="one class for each example"
    )


@pytest.mark.parametrize("owner, flag", [(name, flag) for name, task in TASKS.items() for flag in task.own_flags])
def test_a_flag_of_one_task_is_refused_by_another(drugs, owner, flag):
    with pytest.raises(ValueError, match=f"--{flag} is for (text|{owner})"):
        kb.train(**drugs["token-classification"], **{flag: 1})


@pytest.mark.thorough
def test_folds_and_ablations_say_when_a_model_predicts_one_class(drugs, trained, tmp_path):
    file = write_rows(tmp_path / "a.jsonl", [{"text": "it", "label": label} for label in "aab" * 4])
    flags = {**drugs[CLASSES], "train_file": file, "validation_file": None, "num_folds": 2, "max_steps": 1}
    assert "single class" in repr(kb.train(**flags))
    assert "single class: with the graph; without the graph" in str(kb.ablate(**flags, fold=0, seeds=[0]))
    assert "single class" not in (trained() / "README.md").read_text()


@pytest.mark.slow
def test_sentence_transformers_encodes_with_the_knowledge(backbone, pack, tmp_path, python):
    family = "mpnet"
    tokenizer = kb.KnowledgeBertTokenizer.from_backbone(backbone(family), pack(family))
    model = wake(kb.KnowledgeBertForSequenceClassification.from_backbone(backbone(family), pack(family)))
    for each in tokenizer, model:
        each.save_pretrained(tmp_path / "model")
    texts = [TEXT, "fever"]
    inputs = tokenizer(texts, padding=True, return_tensors="pt")
    with_it, without = (
        mean_of_tokens(model.model(**{**inputs, "knowledge_ids": ids})[0], inputs["attention_mask"])
        for ids in (inputs["knowledge_ids"], None)
    )
    code = """
sys.modules["knowledge_bert"] = None
from sentence_transformers import SentenceTransformer
SentenceTransformer("model", trust_remote_code=True).save("again")
print(json.dumps([SentenceTransformer(name, trust_remote_code=True).encode(sys.argv[1:]).tolist() for name in ("model", "again")]))
"""
    for found in map(torch.tensor, python(code, *texts)):
        assert torch.allclose(found, with_it, atol=1e-4) and not torch.allclose(found, without, atol=1e-2)
