import copy
from functools import partial

import pytest
import torch
import transformers
from tiny import FAMILY_SETTINGS, PAIR, TEXT, wake
from torch.testing import assert_close

import knowledge_bert
from knowledge_bert import (
    KnowledgeBertForQuestionAnswering,
    KnowledgeBertForSequenceClassification,
    KnowledgeBertModel,
    KnowledgeBertTokenizer,
    KnowledgePack,
)
from knowledge_bert.runtime.fusions import FUSIONS
from knowledge_bert.runtime.modeling_families import FAMILIES, mean_of_tokens

HEADS = ["Model", "ForSequenceClassification", "ForTokenClassification", "ForQuestionAnswering"]
POSSIBLE = [
    (family, fusion)
    for family in FAMILIES
    for fusion in FUSIONS
    if fusion != "kbert" or family not in ("deberta-v2", "mpnet")
]
WITH_VECTORS = [name for name, fusion in FUSIONS.items() if fusion.takes_vectors]


@pytest.fixture
def make(backbone, pack):
    def both(fusion="residual", family="bert", model_class=KnowledgeBertForSequenceClassification, **options):
        tokenizer = KnowledgeBertTokenizer.from_backbone(backbone(family), pack(family), fusion)
        inputs = tokenizer([TEXT, "fever"], [PAIR, "it"], padding=True, return_tensors="pt")
        return model_class.from_backbone(backbone(family), pack(family), fusion, **options), inputs

    return both


def test_every_family_has_a_tiny_model():
    assert FAMILY_SETTINGS.keys() == FAMILIES.keys()


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("family, fusion", POSSIBLE)
def test_without_knowledge_a_model_is_its_backbone_with_its_head(backbone, pack, family, fusion, head):
    auto_class = getattr(transformers, f"AutoModel{head.removeprefix('Model')}")
    name = backbone(family, auto_class, initializer_range=0.2)
    model = getattr(knowledge_bert, f"KnowledgeBert{head}").from_backbone(name, pack(family), fusion)
    tokenizer, stock = (
        KnowledgeBertTokenizer.from_backbone(name, pack(family), fusion),
        auto_class.from_pretrained(name),
    )
    for side in "left", "right":
        options = {"padding": True, "padding_side": side, "return_tensors": "pt"}
        plain = transformers.AutoTokenizer.from_pretrained(name)([TEXT, "fever"], [PAIR, "it"], **options)
        real = plain["attention_mask"].bool()
        expected = stock(**plain)[0]
        untrained = [tokenizer([TEXT, "fever"], [PAIR, "it"], **options)] * (fusion == "residual")
        for inputs in *untrained, plain, {**plain, "knowledge_ids": torch.zeros_like(plain["input_ids"])}:
            output = model(**inputs)[0]
            if output.shape[:2] == real.shape:
                assert_close(output[real], expected[real], atol=1e-4, rtol=1e-4)
            elif side == "right":  # a classifier reads the first position, which is then padding
                assert_close(output, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family, fusion", POSSIBLE)
def test_knowledge_changes_the_output_trains_and_survives_saving(make, tmp_path, family, fusion):
    model, inputs = make(fusion, family)
    logits = wake(model)(**inputs).logits
    without = model(inputs["input_ids"], inputs["attention_mask"], inputs.get("token_type_ids")).logits
    assert torch.equal(logits, without) != FUSIONS[fusion].reads_ids
    alone = model(**{key: value[1:, : inputs["attention_mask"][1].sum()] for key, value in inputs.items()}).logits
    assert_close(alone[0], logits[1], atol=1e-5, rtol=1e-4)

    model.save_pretrained(tmp_path)
    assert_close(transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path)(**inputs).logits, logits)
    encoder, report = transformers.AutoModel.from_pretrained(tmp_path, output_loading_info=True)
    assert not report["missing_keys"]
    assert_close(encoder(**inputs)[0], model.model(**inputs)[0])

    model.train()(**inputs, labels=torch.tensor([0, 1])).loss.backward()
    assert [name for name, parameter in model.named_parameters() if parameter.grad is None] == []


@pytest.mark.parametrize("fusion", WITH_VECTORS)
@pytest.mark.parametrize("family", FAMILIES)
def test_knowledge_embeds_equal_the_rows_of_knowledge_ids(make, pack, family, fusion):
    model, inputs = make(fusion, family)
    expected = wake(model)(**inputs).logits
    embeds = torch.from_numpy(pack(family).vectors)[inputs.pop("knowledge_ids")]
    assert_close(model(**inputs, knowledge_embeds=embeds).logits, expected)


def test_a_caller_can_bring_vectors_without_a_pack(backbone):
    model = wake(KnowledgeBertModel.from_backbone(backbone(), knowledge_dim=5))
    ids, embeds = torch.tensor([[2, 9, 3]]), torch.zeros(1, 3, 5)
    assert_close(model(ids, knowledge_embeds=embeds)[0], model(ids)[0])
    assert not torch.allclose(model(ids, knowledge_embeds=embeds + 1)[0], model(ids)[0])


@pytest.mark.parametrize("fusion", ["dekcor", "bertram", "k2e", "kbert", "text"])
def test_the_papers_methods_add_no_parameter(graph, backbone, tmp_path, fusion):
    pack = KnowledgePack.build(graph, backbone(), "definition", definition_cache=str(tmp_path))
    stock = transformers.AutoModelForSequenceClassification.from_pretrained(backbone())
    model = KnowledgeBertForSequenceClassification.from_backbone(backbone(), pack, fusion, pooling="backbone")
    assert model.num_parameters() == stock.num_parameters()


@pytest.mark.parametrize("family", ["bert", "roberta"])
@pytest.mark.parametrize("literal", [False, True])
def test_k2e_sums_two_word_embeddings(make, family, literal):
    model, inputs = make("k2e", family, KnowledgeBertModel, add_pad_embedding=literal)
    table, pad = model.get_input_embeddings().weight.data.normal_(), model.config.text_config.pad_token_id
    ids, knowledge = inputs["input_ids"][:1], inputs["knowledge_ids"][:1]
    ids[0, 3] = pad  # as EaKA puts it, in the middle and attended to
    summed = table[ids] + torch.where(knowledge[..., None] > 0, table[knowledge], table[pad] * literal)
    assert_close(model(ids, knowledge_ids=knowledge)[0], model.backbone(inputs_embeds=summed)[0])


def test_kbert_gives_branches_soft_positions_and_shows_them_only_to_their_mention(make, backbone, pack):
    encoding = KnowledgeBertTokenizer.from_backbone(backbone(), pack(), "kbert")("aspirin now", return_tensors="pt")
    assert encoding.tokens() == "[CLS] asp ##irin is a pain reliever prevents stroke now [SEP]".split()
    positions, visible = make("kbert")[0].model.fusion.structure(
        encoding["knowledge_ids"], encoding["attention_mask"].bool()
    )
    assert positions.tolist() == [[0, 1, 2, 3, 4, 5, 6, 3, 4, 3, 4]]
    rows = ["".join(".x"[seen] for seen in row) for row in visible[0].tolist()]
    assert (
        rows == ["xxx......xx"] + ["xxxxxxxxxxx"] * 2 + [".xxxxxx...."] * 4 + [".xx....xx.."] * 2 + ["xxx......xx"] * 2
    )


def test_kbert_is_refused_where_positions_are_ignored(make):
    with pytest.raises(ValueError, match="needs soft positions"):
        make("kbert", "deberta-v2")


@pytest.mark.parametrize(
    "labels", [torch.tensor([0, 2]), torch.tensor([[0.0, 1, 1], [1, 0, 0]]), torch.tensor([0.5, 2.0])]
)
def test_each_kind_of_label_has_the_stock_loss(backbone, pack, labels):
    count = 1 if labels.ndim == 1 and labels.is_floating_point() else 3
    name = backbone("bert", transformers.AutoModelForSequenceClassification, num_labels=count)
    ids = torch.tensor([[2, 9, 3], [2, 10, 3]])
    stock = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    assert_close(
        KnowledgeBertForSequenceClassification.from_backbone(name, pack())(ids, labels=labels).loss,
        stock(ids, labels=labels).loss,
    )


def test_a_head_of_another_size_keeps_all_but_its_last_layer(backbone, pack):
    name = backbone("distilbert", transformers.AutoModelForSequenceClassification)
    model = KnowledgeBertForSequenceClassification.from_backbone(name, pack("distilbert"), num_labels=5)
    assert_close(
        model.head.pre_classifier.weight,
        transformers.AutoModelForSequenceClassification.from_pretrained(name).pre_classifier.weight,
    )
    assert model.untrained_modules == ("head.classifier.",) and model.head.classifier.out_features == 5


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda ids: {"knowledge_ids": ids + 100}, "outside this model's table"),
        (lambda ids: {"knowledge_ids": ids - 1}, "outside this model's table"),
        (lambda ids: {"knowledge_ids": ids[:, 1:]}, "one entry for each position"),
        (lambda ids: {"knowledge_embeds": torch.zeros(*ids.shape, 8)}, "Remove one of them"),
        (lambda ids: {"knowledge_ids": None, "knowledge_embeds": torch.zeros(*ids.shape, 3)}, "has the shape"),
    ],
)
def test_bad_knowledge_is_refused(make, change, message):
    model, inputs = make()
    with pytest.raises(ValueError, match=message):
        model(**{**inputs, **change(inputs["knowledge_ids"])})


def test_a_tokenizer_of_another_fusion_or_pack_is_refused(make, backbone, pack):
    for other_pack, fusion in (pack(), "dekcor"), (pack().subset([TEXT]), "residual"):
        inputs = KnowledgeBertTokenizer.from_backbone(backbone(), other_pack, fusion)(TEXT, return_tensors="pt")
        with pytest.raises(ValueError, match="another pack or fusion"):
            make()[0](**inputs)


@pytest.mark.parametrize("made", [KnowledgeBertModel, KnowledgeBertTokenizer])
def test_a_pack_for_another_backbone_is_refused(backbone, pack, made):
    with pytest.raises(ValueError, match="build the pack again with --backbone"):
        made.from_backbone(backbone("roberta"), pack("bert"))


def test_the_table_is_half_precision_and_outside_the_optimizer_and_the_broadcast(make, tmp_path):
    make()[0].save_pretrained(tmp_path)
    model = KnowledgeBertForSequenceClassification.from_pretrained(tmp_path)
    assert model.model.entity_table.weight.dtype == torch.float16 and model.dtype == torch.float32
    assert not any("entity_table" in name for name, _ in model.named_parameters())
    assert model._ddp_params_and_buffers_to_ignore == ["model.entity_table.weight"]

    model, inputs = make(freeze_entity_table=False)
    wake(model)(**inputs).logits.sum().backward()
    gradient = model.model.entity_table.weight.grad
    assert gradient.any() and not gradient[0].any()


def test_resized_embeddings_hidden_states_and_dtype_reach_the_backbone(make, tmp_path):
    model, inputs = make()
    model.resize_token_embeddings(300)
    model.save_pretrained(tmp_path)
    loaded = KnowledgeBertForSequenceClassification.from_pretrained(
        tmp_path, output_hidden_states=True, dtype=torch.bfloat16
    )
    assert {parameter.dtype for parameter in loaded.parameters()} == {torch.bfloat16}
    assert len(loaded(**inputs).hidden_states) == 3 and loaded.get_input_embeddings().num_embeddings == 300
    assert isinstance(loaded(**inputs, return_dict=False), tuple)


def test_mention_dropout_hides_whole_mentions_and_only_in_training(make):
    fusion = make(mention_dropout=0.5)[0].model.fusion
    knowledge = torch.eye(8)[torch.tensor([[0, 1, 1, 2, 0]] * 200)] * torch.tensor([0, 1, 1, 1, 0])[:, None]
    words = torch.ones(200, 5, 32)
    assert torch.equal(fusion.eval()(words, knowledge, None), words)
    kept = fusion.train()(words, knowledge, None)[..., 0]
    assert kept[:, [0, 4]].all() and torch.equal(kept[:, 1], kept[:, 2]) and not torch.equal(kept[:, 2], kept[:, 3])
    assert 0.35 < kept[:, 1].mean() < 0.65


@pytest.mark.parametrize("fusion", FUSIONS)
@pytest.mark.slow
def test_forward_compiles_whole_and_runs_in_bf16(make, fusion):
    model, inputs = make(fusion, model_class=KnowledgeBertForQuestionAnswering)
    expected = wake(model)(**inputs).start_logits
    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    assert_close(compiled(**inputs).start_logits, expected)
    with torch.autocast("cpu", torch.bfloat16):
        assert_close(model(**inputs).start_logits.float(), expected, atol=0.05, rtol=0.05)
    model.train()
    assert compiled(**inputs, start_positions=torch.tensor([1, 2]), end_positions=torch.tensor([1, 2])).loss > 0


@pytest.mark.parametrize("fusion", FUSIONS)
def test_forward_never_reads_a_value_on_the_host(make, fusion):
    # Tensors on the meta device have no values, so reading one raises.
    model, inputs = make(fusion, attn_implementation="eager")
    inputs = {key: value.to("meta") for key, value in inputs.items() if key != "attention_mask"}
    output = model.to("meta").train()(**inputs, labels=torch.zeros(2, dtype=torch.long, device="meta"))
    assert output.logits.shape == (2, 2)


def test_activation_checkpointing_gives_the_same_gradients(make):
    model, inputs = make()
    gradients = []
    for each in model, copy.deepcopy(model):
        if gradients:
            each.gradient_checkpointing_enable()
            assert each.model.backbone.is_gradient_checkpointing
        torch.manual_seed(0)
        each.train()(**inputs, labels=torch.tensor([0, 1])).loss.backward()
        gradients.append(each.model.fusion.projection.weight.grad)
    assert_close(*gradients)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_head_that_reads_the_first_token_trains_all_of_the_fusion(make, family):
    model, inputs = make(family=family, pooling="backbone")
    model(**inputs, labels=torch.tensor([0, 1])).loss.backward()
    assert all(parameter.grad.any() for parameter in model.model.fusion.parameters())


def test_large_regression_targets_do_not_overflow_in_half_precision(backbone, pack):
    model = KnowledgeBertForSequenceClassification.from_backbone(backbone(), pack(), num_labels=1, dtype=torch.float16)
    loss = model(torch.tensor([[2, 5, 3]]), labels=torch.tensor([100_000.0])).loss
    assert loss.item() == pytest.approx(1e10, rel=1e-3)


def test_a_model_that_is_spread_over_devices_gives_the_same_logits(trained, tmp_path):
    inputs = KnowledgeBertTokenizer.from_pretrained(trained())(
        ["We gave it today.", "We"], padding=True, return_tensors="pt"
    )
    load = partial(KnowledgeBertForSequenceClassification.from_pretrained, trained())
    size = sum(each.nbytes for each in load().state_dict().values())
    spread = load(device_map="auto", max_memory={"cpu": size * 3 // 4}, offload_folder=tmp_path)
    assert set(spread.hf_device_map.values()) == {"cpu", "disk"}
    torch.testing.assert_close(spread(**inputs).logits, load()(**inputs).logits)
    assert mean_of_tokens(torch.ones(2, 3, 4, device="meta"), torch.ones(2, 3)).is_meta
