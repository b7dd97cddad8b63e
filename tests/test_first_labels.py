"""What labelled rows do to a classifier's prior: they give no text away, and a start on some labels harms no other."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy import sparse
from sklearn.preprocessing import normalize

import knowledge_bert as kb
from knowledge_bert.files.results import load_lines
from knowledge_bert.priors.descriptions import Descriptions
from knowledge_bert.priors.ensemble import Ensemble
from knowledge_bert.priors.scorers import ExampleScorers, GraphScorers, TextStatistics
from knowledge_bert.priors.selection import Selection
from knowledge_bert.priors.settings import FitSettings
from knowledge_bert.priors.texts import Texts, indicator_matrix, unit_rows
from knowledge_bert.runtime.modeling_prior import ClassPrior

CLASSES, MULTIPLE = "text-classification", "multi_label_classification"
LABELS, WIDTH, WORDS = 15, 48, 60
NOTHING, BRANCHES = sparse.csr_matrix((0, LABELS)), indicator_matrix(np.arange(LABELS).reshape(3, 5), LABELS)


class World:
    """Made-up texts that lie around their labels, and descriptions that are only roughly right."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.means = self.random.standard_normal((LABELS + 1, WIDTH))
        vectors = normalize(self.means[:-1] + 0.9 * self.random.standard_normal((LABELS, WIDTH))).astype(np.float32)
        numbers = np.arange(LABELS)
        self.descriptions = Descriptions(
            numbers, numbers + 1, np.ones(LABELS), vectors, indicator_matrix(numbers[:, None], WORDS)
        )

    def texts(self, labels):
        vectors = self.means[labels] + self.means[-1] + 1.4 * self.random.standard_normal((len(labels), WIDTH))
        words = indicator_matrix(self.random.integers(LABELS, WORDS, (len(labels), 4)), WORDS)
        nothing = sparse.csr_matrix((len(labels), 1), dtype=np.float32)
        return Texts(unit_rows(vectors).astype(np.float32), words, nothing, nothing.toarray())

    def fit(self, labels, unlabelled=(), is_multiple=False):
        labels = self.random.permutation(np.array(labels, int))
        prior = Ensemble(self.descriptions, NOTHING, BRANCHES, [], is_multiple, FitSettings())
        return prior.fit(
            self.texts(np.append(labels, unlabelled).astype(int)), indicator_matrix(labels[:, None], LABELS)
        )


def accuracy(prior, texts, labels):
    return (prior.logits(texts).argmax(1) == labels).mean()


EVEN = np.arange(3000) % LABELS


@pytest.mark.parametrize("is_multiple", [False, True])
@pytest.mark.parametrize("unlabelled", [0, 600])
@pytest.mark.parametrize("labels, each", [(1, 1), (1, 5), (1, 200), (3, 10), (7, 10), (7, 60)])
def test_a_start_on_some_labels_harms_no_other(labels, each, unlabelled, is_multiple):
    world = World()
    texts, rows = world.texts(EVEN), np.repeat(np.arange(labels), each)
    before, after = (world.fit(given, EVEN[:unlabelled], is_multiple) for given in ([], rows))
    assert 0.6 < accuracy(before, texts, EVEN) < accuracy(after, texts, EVEN) + 0.02
    if labels == 7:
        assert after.selection is Selection.PARTIAL
        assert unlabelled or accuracy(after, texts, EVEN) > accuracy(before, texts, EVEN)


@pytest.mark.parametrize("shares", [[0.7, *[0.3 / 14] * 14], [0.6, 0.3, 0.1, *[0] * 12]])
def test_unlabelled_texts_tell_a_true_skew_from_a_start(shares):
    world = World()
    skewed = world.random.choice(LABELS, 3000, p=shares)
    true, start = world.fit(skewed[:150], skewed[150:900]), world.fit(skewed[:150], EVEN[:750])
    assert true.selection is Selection.SAMPLE and start.selection is not Selection.SAMPLE
    of_skewed, of_even = world.texts(skewed), world.texts(EVEN)
    assert accuracy(true, of_skewed, skewed) > accuracy(world.fit([], skewed[150:900]), of_skewed, skewed) + 0.02
    assert accuracy(start, of_even, EVEN) > accuracy(world.fit([], EVEN[:750]), of_even, EVEN) - 0.02


def test_every_row_counts_however_many_there_are():
    world, labels = World(), np.append(np.arange(7000) % 14, [14] * 50)
    prior = Ensemble(world.descriptions, NOTHING, BRANCHES, [], False, FitSettings())
    # The last rows teach that the label 14 is what the graph takes for 0, but with a word of their own.
    texts = world.texts(labels % 14)
    texts = texts._replace(
        words=texts.words + indicator_matrix([[14] * (label == 14) for label in labels.tolist()], WORDS)
    )
    prior.fit(texts, indicator_matrix(labels[:, None], LABELS))
    assert prior.buffers()["text_weights"][14].any() and prior._examples.counts.sum() == 7050
    assert accuracy(prior, texts.rows(slice(7000, None)), 14) > 0.9


def test_left_out_scores_are_those_of_a_fit_without_the_row():
    world, labels, settings = World(), EVEN[:40], FitSettings(min_texts=1)
    texts, targets = world.texts(labels), indicator_matrix(labels[:, None], LABELS)
    graph = GraphScorers(world.descriptions, sparse.csr_matrix((0, LABELS)), TextStatistics.of(texts, 1), [], settings)
    left_out = ExampleScorers(graph, texts, targets).left_out_scores(texts, slice(None))
    for row in 0, 17, 39:
        others = np.delete(np.arange(40), row)
        for name, scores in (
            ExampleScorers(graph, texts.rows(others), targets[others]).scores(texts.rows([row])).items()
        ):
            assert np.allclose(scores[0], left_out[name][row], atol=1e-4) and np.ptp(scores) > 0.1


def test_a_rows_own_label_does_not_reach_its_left_out_logits():
    world = World()
    texts, logits = world.texts(EVEN[:200]), []
    for first in 0, 7:
        prior = Ensemble(
            world.descriptions, NOTHING, BRANCHES, [], False, FitSettings(stiffness=1e6, centroids_weight=0.1)
        )
        prior.fit(texts, indicator_matrix(np.append(first, EVEN[1:60])[:, None], LABELS))
        prior.weights.scorers.update(dict.fromkeys(prior.weights.scorers, 1.0))
        logits.append([prior.left_out_logits(1)[0], prior.logits(texts.rows([0]))[0]])
    left_out, fitted = np.abs(np.subtract(*logits)).max(1)
    assert left_out < 1e-3 and fitted > 0.5


def test_nor_does_it_reach_them_through_the_scorers_weights():
    world, leads = World(), []
    for _ in range(10):
        texts, of_each = world.texts(EVEN[:60]), []
        for first in 0, 7:
            prior = Ensemble(world.descriptions, NOTHING, BRANCHES, [], False, FitSettings())
            prior.fit(texts, indicator_matrix(np.append(first, EVEN[1:60])[:, None], LABELS))
            of_each.append(np.subtract(*prior.left_out_logits(1)[0, [0, 7]]))
        leads.append(of_each)
    rightly_labelled, mislabelled = np.mean(leads, 0)
    assert mislabelled == pytest.approx(rightly_labelled, rel=0.12)


def test_unlabelled_texts_move_a_name_to_its_cluster():
    world = World()
    texts = world.texts(EVEN)
    assert accuracy(world.fit([], EVEN[:900]), texts, EVEN) > accuracy(world.fit([]), texts, EVEN) + 0.05


def test_labelled_rows_do_not_bury_the_labels_that_have_none():
    world = World()
    rows = np.repeat(np.arange(11), [60, 30, 10, 4, 2, 1, 1, 1, 1, 1, 1])
    unseen = np.resize(np.setdiff1d(np.arange(LABELS), rows), 600)
    texts, prior = world.texts(unseen), world.fit(rows)
    assert (
        prior.selection is Selection.SAMPLE
        and accuracy(prior, texts, unseen) > accuracy(world.fit([]), texts, unseen) / 2
    )


@pytest.mark.parametrize("is_multiple", [False, True])
@pytest.mark.parametrize("rows", [[], EVEN[:90], [0, 1] * 20, [*EVEN[:30], *[0] * 90]])
def test_the_module_gives_the_logits_that_were_fitted(rows, is_multiple):
    world = World()
    prior, texts = world.fit(rows, EVEN[:300], is_multiple), world.texts(EVEN[:20])
    buffers = prior.buffers() | {"weight": torch.ones(1)}
    module = ClassPrior.of(buffers, LABELS, asdict(FitSettings()))
    module.load_state_dict(buffers)
    ids = torch.tensor(np.stack([np.resize(row.indices, 4) for row in texts.words])).long()
    logits = module(*module.compared(torch.from_numpy(texts.vectors)), torch.ones_like(ids).bool(), ids, None, None)
    assert np.allclose(logits, prior.logits(texts), atol=2e-2)


@pytest.mark.parametrize("where", ["train_dataset", "unlabelled_dataset"])
@pytest.mark.parametrize("epochs", [0, 1])
def test_no_table_shows_a_word_that_few_texts_have(drugs, tmp_path, where, epochs):
    flags = {**drugs[CLASSES], "num_train_epochs": epochs, "validation_file": None}
    rows = load_lines(Path(flags.pop("train_file")))
    planted = [
        {"text": text, "label": "calming"} for text in ("children hiv", "Children  HIV", "HIV children", "hiv main")
    ]
    common = [{"text": f"infection {word}", "label": "calming"} for word in ("we", "gave", "today")]
    given = {"train_dataset": rows + common, "unlabelled_dataset": []}
    given[where] = given[where] + planted
    run = kb.train(**flags, **{name: each or None for name, each in given.items()}, output_dir=tmp_path)
    stored, ids = load_file(tmp_path / "model.safetensors"), run.tokenizer.convert_tokens_to_ids
    rare, unused, frequent = ids(["children", "hiv", "main"]), ids("北"), ids("infection")
    assert not stored["prior.word_rows"][rare].any() and stored["prior.word_rows"][frequent]
    assert set(stored["prior.word_rarity"][rare].tolist()) == {stored["prior.word_rarity"][unused].item()}
    assert stored["prior.word_rarity"][frequent] < stored["prior.word_rarity"][unused]
    assert not [
        path.name
        for path in tmp_path.iterdir()
        if path.suffix in (".md", ".json")
        and "tokenizer" not in path.name
        and "hiv" in path.read_text().lower().split()
    ]


@pytest.mark.parametrize("where", ["train_dataset", "unlabelled_dataset"])
def test_one_or_two_texts_alone_leave_no_vector(graph, backbone, where):
    flags = {"task": CLASSES, "model_name_or_path": backbone(), "knowledge": graph, "labels_under": "disease"}
    rows = [{"text": "children in pain", "label": "D2"}, {"text": "high heat", "label": "D8"}]
    torch.testing.assert_close(
        kb.train(**flags, **{where: rows}).model.prior.state_dict(), kb.train(**flags).model.prior.state_dict()
    )


def test_a_linker_says_how_many_mentions_it_keeps(trained):
    assert "keeps as names, word for word | 64 |" in (trained("entity-linking") / "README.md").read_text()


@pytest.mark.parametrize("epochs", [None, 8])
def test_rows_of_one_label_leave_the_other_as_it_was(drugs, epochs):
    flags = {
        **drugs[CLASSES],
        "num_train_epochs": epochs,
        "label_entities": {name: name for name in ("calming", "rousing")},
    }
    rows = load_lines(Path(flags.pop("train_file")))
    run = kb.train(**flags, train_dataset=rows[::2])
    assert (
        run.metrics["eval_accuracy"] > 0.9
        and "a start on some labels" in dict(run.report["prior"]["facts"])["The labelled rows are"]
    )


@pytest.mark.thorough
def test_a_sorted_file_is_sampled_unless_its_first_rows_are_asked_for(drugs):
    flags = {**drugs[CLASSES], "prior": "none", "max_steps": 1, "validation_file": None, "show_predictions": 16}
    rows = sorted(load_lines(Path(flags.pop("train_file"))), key=lambda row: row["label"])

    def taken(**more):
        return kb.train(**flags, train_dataset=rows, **{"max_train_samples": 16, **more}).samples.count(
            "expected:  rousing"
        )

    assert 3 < taken() < 13 and taken(first_rows=True) == 0
    run = kb.train(**flags, train_dataset=rows, eval_dataset=rows, max_eval_samples=16)
    assert 3 < run.samples.count("expected:  rousing") < 13
    assert run.evaluate(rows, max_eval_samples=16)["eval_f1"] == run.metrics["eval_f1"]


def test_going_on_from_a_prior_is_refused_where_it_would_do_nothing_or_harm(drugs, trained):
    flags = {**drugs[CLASSES], "knowledge": None, "model_name_or_path": trained()}
    rows = load_lines(Path(flags.pop("train_file")))
    with pytest.raises(
        ValueError, match="would change nothing.* train --task text-classification --model_name_or_path bert"
    ):
        kb.train(**{**flags, "num_train_epochs": 0}, train_dataset=rows)
    with pytest.raises(ValueError, match="have 1 of its 2 labels"):
        kb.train(**flags, train_dataset=rows[::2])
    with pytest.raises(ValueError, match="row 65: 'calmign' is not one of the labels. The nearest are: calming"):
        kb.train(**flags, train_dataset=[*rows, {"text": "it", "label": "calmign"}])
