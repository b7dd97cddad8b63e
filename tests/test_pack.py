import errno
import json
import random

import numpy as np
import pytest
import torch
import transformers
from safetensors.numpy import save_file
from tiny import ENTITIES, PAIR, TEXT, wake

from knowledge_bert import KnowledgeBertModel, KnowledgeBertTokenizer, KnowledgeGraph, KnowledgePack, edit_knowledge
from knowledge_bert.knowledge import alignment
from knowledge_bert.knowledge.backbone import Backbone
from knowledge_bert.knowledge.embeddings import TRAINABLE, read_embeddings
from knowledge_bert.knowledge.vectors import CONTROLS, VECTORS

IDS = [entity["id"] for entity in ENTITIES]
MATRIX = np.random.default_rng(0).normal(size=(len(IDS), 6)).astype(np.float32)


def lines(delimiter, count=None):
    return "".join(
        delimiter.join([name, *map(str, row)]) + "\n" for name, row in list(zip(IDS, MATRIX, strict=True))[:count]
    )


@pytest.fixture
def build(graph, backbone, tmp_path):
    (tmp_path / "embeddings.csv").write_text(lines(","))
    options = {"graph_embeddings": str(tmp_path / "embeddings.csv"), "definition_cache": str(tmp_path / "cache")}
    return lambda vectors, family="bert", **more: KnowledgePack.build(
        graph, backbone(family), vectors, **{**options, **more}
    )


@pytest.mark.parametrize("vectors", [*VECTORS, *CONTROLS, "random:definition"])
def test_every_source_builds_the_same_twice_saves_and_feeds_a_model(build, backbone, tmp_path, vectors):
    pack = build(vectors)
    assert len(pack.vectors) == len(pack) + 1 and np.isfinite(pack.vectors).all()
    assert pack.vectors[1].any() and not pack.vectors[0].any()
    pack.save_pretrained(tmp_path / "pack")
    loaded = KnowledgePack.from_pretrained(tmp_path / "pack")
    assert np.array_equal(loaded.vectors, build(vectors).vectors) and loaded.info == pack.info
    assert loaded.graph.entities["aliases"].to_pylist() == pack.graph.entities["aliases"].to_pylist()
    assert ("alignment" in pack.info) == (vectors in VECTORS and VECTORS[vectors].needs_embeddings)

    inputs = KnowledgeBertTokenizer.from_backbone(backbone(), tmp_path / "pack", "dekcor")(TEXT, return_tensors="pt")
    model = KnowledgeBertModel.from_backbone(backbone(), tmp_path / "pack", "dekcor")
    assert not torch.allclose(model(**inputs)[0], model(inputs["input_ids"])[0])


@pytest.mark.parametrize("shape", ["hierarchy", "both ways", "cycle", "words"])
def test_auto_vectors_put_kin_together_in_any_shape_of_graph(backbone, shape):
    generator = random.Random(0)
    names = ["".join(generator.choices("bcdfgklmnp", k=7)) for _ in range(40)]
    triples = [(name, "r", f"kind{index % 2}") for index, name in enumerate(names)]
    triples += {
        "both ways": [each[::-1] for each in triples],
        "cycle": [("kind0", "r", "x"), ("x", "r", "y"), ("y", "r", "kind0")],
    }.get(shape, [])
    entities = [
        {"name": name, "definition": ["sweet fruit", "hard metal"][i % 2] * (shape == "words")}
        for i, name in enumerate(names)
    ]
    vectors = (
        KnowledgePack.build(KnowledgeGraph.from_records(entities, triples * (shape != "words")), backbone())
        .vectors[1:41]
        .astype(float)
    )
    similarity = vectors @ vectors.T
    assert similarity[::2, ::2].min() > similarity[::2, 1::2].max() + 0.05


def test_controls_keep_the_links_and_the_scale_and_lose_the_knowledge(pack):
    real, shuffled, noise = pack(), pack().as_control("shuffled"), pack().as_control("random")
    assert sorted(map(bytes, shuffled.vectors)) == sorted(map(bytes, real.vectors))
    assert (shuffled.vectors != real.vectors).any(axis=1)[1:].all()
    assert np.allclose(
        np.linalg.norm(noise.vectors[1:], axis=1), np.linalg.norm(real.vectors[1:], axis=1).mean(), atol=0.01
    )
    assert shuffled.link(PAIR) == real.link(PAIR)
    assert shuffled.lexicon.facts(1) != real.lexicon.facts(1) and shuffled.lexicon.definition(
        1
    ) != real.lexicon.definition(1)


@pytest.mark.parametrize("name", ["a.csv", "header.csv", "a.vec", "a.npy", "a.safetensors"])
def test_pretrained_embeddings_are_read_in_every_layout(graph, tmp_path, name):
    path = tmp_path / name
    (tmp_path / "ids.txt").write_text("\n".join(IDS))
    texts = {"a.csv": lines(","), "header.csv": ",0,1,2,3,4,5\n" + lines(","), "a.vec": "8 6\n" + lines(" ")}
    if name in texts:
        path.write_text(texts[name])
    else:
        np.save(path, MATRIX) if name == "a.npy" else save_file({"weight": MATRIX}, path)
    assert np.array_equal(read_embeddings(graph, path, str(tmp_path / "ids.txt"), "utf-8").vectors, MATRIX)


def test_bad_embeddings_are_refused_and_never_unpickled(graph, tmp_path):
    (tmp_path / "short.csv").write_text(lines(",") + "D9,1.0\n")
    (tmp_path / "first.csv").write_text("D9,n/a,1,1,1,1,1\n" + lines(","))
    (tmp_path / "other.csv").write_text("C1,1.0,2.0\n")
    np.save(tmp_path / "objects.npy", np.array([{}], dtype=object))
    for name, message in (
        ("short.csv", "line 9"),
        ("other.csv", "None of the ids"),
        ("first.csv", "line 1"),
        ("objects.npy", "matrix of numbers"),
    ):
        with pytest.raises(ValueError, match=message):
            read_embeddings(graph, tmp_path / name, str(tmp_path / "other.csv"), "utf-8")


@pytest.mark.parametrize("model", TRAINABLE)
@pytest.mark.slow
def test_graph_embeddings_are_trained(build, model, monkeypatch, tmp_path):
    monkeypatch.setenv("PYSTOW_HOME", str(tmp_path))
    short, longer = (
        build("contrastive", graph_embeddings=model, graph_embedding_epochs=epochs).vectors for epochs in (1, 3)
    )
    assert short[1:].any(axis=1).all() and not np.array_equal(short, longer)


def test_only_entities_with_a_vector_are_linked_on_request(build, tmp_path):
    (tmp_path / "some.csv").write_text(lines(",", 7))
    names = [
        [
            each.name
            for each in build("homogenized", graph_embeddings=str(tmp_path / "some.csv"), require_vector=only).link(
                "stroke, fever"
            )
        ]
        for only in (False, True)
    ]
    assert names == [["stroke", "fever"], ["stroke"]]


@pytest.mark.slow
def test_the_papers_alignment_collapses_and_warns_and_the_others_do_not(caplog):
    generator = np.random.default_rng(0)
    sources = generator.normal(size=(6000, 20)).astype(np.float32)
    # As word embeddings are: small, wide, and with a large part in common.
    targets = (
        0.0005 * sources @ generator.normal(size=(20, 768)) + 0.02 + 0.01 * generator.normal(size=(6000, 768))
    ).astype(np.float32)

    def assess(align):
        torch.manual_seed(0)
        return alignment.assess(align(sources[500:], targets[500:])(sources[:500]), targets[:500])

    for align in (
        alignment.contrastive_mlp,
        alignment.least_squares,
        alignment.orthogonal,
        alignment.iterative_normalization,
    ):
        assert assess(align)["hits_at_10"] > 0.5
    assert "collapsed" not in caplog.text
    paper = assess(alignment.paper_mlp)
    assert paper["mean_cosine"] > 0.99 and paper["chance"] == 0.02 and "collapsed" in caplog.text


@pytest.mark.parametrize(
    "family, head, pooled", [("bert", "", True), ("bert", "ForQuestionAnswering", False), ("distilbert", "", False)]
)
def test_a_definition_is_the_pooler_output_only_if_that_was_trained(
    graph, backbone, tmp_path, caplog, family, head, pooled
):
    name = backbone(family, getattr(transformers, f"AutoModel{head}"))
    vector = KnowledgePack.build(graph, name, "definition", definition_cache=str(tmp_path)).vectors[1]
    output = transformers.AutoModel.from_pretrained(name)(
        **transformers.AutoTokenizer.from_pretrained(name)("A drug for pain.", return_tensors="pt")
    )
    assert np.allclose(vector, (output.pooler_output if pooled else output[0].mean(1))[0].detach(), atol=2e-3)
    assert ("no trained pooler" in caplog.text) != pooled


def test_the_mean_with_definitions_is_literal_or_at_one_scale(build, backbone):
    aligned, defined, both = (
        build(name).vectors.astype(float) for name in ("homogenized", "definition", "homogenized+definition")
    )
    assert np.allclose(both[1], (aligned[1] + defined[1]) / 2, atol=1e-3) and np.array_equal(both[3], aligned[3])
    for name in "homogenized", "definition":
        assert np.linalg.norm(build(name, match_scale=True).vectors[1]) == pytest.approx(
            Backbone(backbone()).word_norm, rel=0.01
        )


def test_a_pack_is_cut_down_to_a_corpus_or_to_types(pack):
    small = pack().subset([TEXT])
    assert len(small) < len(pack()) and small.link(TEXT) == pack().link(TEXT) and not small.link("fever, stroke")
    row = small.lexicon.row("D3")
    assert (
        np.array_equal(small.vectors[row], pack().vectors[3])
        and small.lexicon.name(small.lexicon.facts(row)[0][1]) == "disease"
    )
    assert [each.name for each in pack().subset(semantic_types=["Disease"]).link(PAIR)] == ["stroke", "fever"]
    with pytest.raises(ValueError, match="types are: drug, disease"):
        pack().subset(semantic_types=["T047"])


def test_a_full_disk_leaves_the_previous_pack_whole(pack, tmp_path, monkeypatch):
    pack().save_pretrained(tmp_path)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    def full(table, path, **options):
        path.write_bytes(b"PAR1")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("pyarrow.parquet.write_table", full)
    with pytest.raises(OSError, match="No space"):
        pack().subset([TEXT]).save_pretrained(tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("part", ["lexicon", "vectors"])
def test_a_damaged_mixed_or_newer_pack_is_refused(pack, tmp_path, part):
    pack().save_pretrained(tmp_path / "a")
    pack().subset([TEXT]).save_pretrained(tmp_path / "b")
    path, other = (next((tmp_path / name).glob(f"{part}-*")) for name in "ab")
    for content, message in (path.read_bytes()[:-10], "cut short"), (other.read_bytes(), "different packs"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            KnowledgePack.from_pretrained(tmp_path / "a")
    manifest = tmp_path / "b" / "knowledge_pack.json"
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "format_version": 99}))
    with pytest.raises(ValueError, match="Upgrade knowledge_bert"):
        KnowledgePack.from_pretrained(tmp_path / "b")


def test_the_build_command_builds_refuses_to_overwrite_and_cuts_down(cli, drugs, backbone, tmp_path):
    flags, first = drugs["text-classification"], {"backbone": backbone(), "output_dir": tmp_path / "all"}
    cli("build", flags["knowledge"], **first, dim=7, graph_license="CC0")
    cli("build", flags["knowledge"], **first, fails="--overwrite_output_dir")
    cli("build", tmp_path / "all", backbone=backbone(), output_dir=tmp_path / "cut", corpus=flags["train_file"])
    whole, cut = (KnowledgePack.from_pretrained(tmp_path / name).info for name in ("all", "cut"))
    assert (whole["entities"], cut["entities"], cut["dim"], cut["graph"]["license"]) == (122, 66, 7, "CC0")


def test_editing_adds_corrects_and_leaves_the_rest(backbone, pack, tmp_path):
    tokenizer, model = (each.from_backbone(backbone(), pack()) for each in (KnowledgeBertTokenizer, KnowledgeBertModel))
    stale = tokenizer("fever", return_tensors="pt")
    before = wake(model)(**stale)[0]
    added = KnowledgeGraph.from_records(
        [{"id": "N1", "name": "gout"}, {"id": "D8", "name": "pyrexia"}],
        [("N1", "is_a", "disease"), ("D2", "is_a", "D4")],
    )
    edit_knowledge(model, tokenizer, add=added, remove=[("stroke", "is_a", "D5")])
    for each in model, tokenizer:
        each.save_pretrained(tmp_path)
    tokenizer, model = (each.from_pretrained(tmp_path) for each in (KnowledgeBertTokenizer, KnowledgeBertModel))

    assert [each.entity_id for each in tokenizer.link("gout, pyrexia, fever, aspirin")] == ["N1", "D8", "D8", "D1"]
    assert tokenizer.lexicon.facts(2) == [("is_a", 4)]
    table, untouched = model.entity_table.weight.float().numpy(), [0, 1, 3, 4, 5, 6, 7, 8]
    assert np.array_equal(table[untouched], pack().vectors[untouched])
    assert table[9] @ table[8] > table[9] @ table[1] and table[2] @ table[4] > table[2] @ table[5]
    assert torch.equal(model(**tokenizer("fever", return_tensors="pt"))[0], before)
    with pytest.raises(ValueError, match="another pack"):
        model(**stale)
    with pytest.raises(ValueError, match="has no fact"):
        edit_knowledge(model, tokenizer, remove=[("D2", "is_a", "D5")])
