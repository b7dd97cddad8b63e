import html.parser
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from tiny import write_rows

from knowledge_bert.ablation import comparison
from knowledge_bert.ablation.comparison import Difference, Scores, paired_difference, verdict
from knowledge_bert.ablation.curve import round_ticks
from knowledge_bert.files.results import load_json, load_lines

HOSTILE = '<script>alert(1)</script><img src="x"> [a](b) |'


def simulate(random, effect, seed_noise=0.01, article_noise=0.0, articles=100, size=5):
    """Three seeds of a model whose accuracy on each article is moved by its method, its seed and chance."""
    groups = np.repeat(np.arange(articles), size)
    chance = 0.6 + effect + random.normal(0, article_noise, articles)[groups]
    luck = random.random(len(groups))  # most of what a method gets right, it gets right with every seed
    runs = [
        np.where(random.random(len(groups)) < 0.8, luck, random.random(len(groups)))
        < chance + random.normal(0, seed_noise)
        for _ in range(3)
    ]
    return [Scores(groups.tolist(), np.stack([100 * right, np.ones(len(right))], axis=1)) for right in runs]


@pytest.mark.parametrize("noise", [{}, {"seed_noise": 0.06}, {"article_noise": 0.3, "articles": 20, "size": 40}])
def test_without_an_effect_the_interval_holds_zero_about_95_times_in_100(monkeypatch, noise):
    monkeypatch.setattr(comparison, "_RESAMPLES", 200)
    random = np.random.default_rng(0)
    differences = [paired_difference(simulate(random, 0, **noise), simulate(random, 0, **noise)) for _ in range(200)]
    assert 0.9 <= np.mean([each.low < 0 < each.high for each in differences]) < 1


@pytest.mark.parametrize(
    "real, shuffled, expected",
    [(0.15, 0, "helps"), (-0.15, 0, "hurts"), (0, 0, "no evidence"), (0.15, 0.15, "no evidence")],
)
def test_the_verdict_on_simulated_results(monkeypatch, real, shuffled, expected):
    monkeypatch.setattr(comparison, "_RESAMPLES", 200)
    random, verdicts = np.random.default_rng(0), Counter()
    for _ in range(40):
        treated = simulate(random, real)
        verdicts[verdict(*(paired_difference(treated, simulate(random, effect)) for effect in (0, shuffled)))] += 1
    assert verdicts[expected] >= 36


def test_one_run_is_no_evidence_and_a_lower_error_helps():
    random = np.random.default_rng(0)
    single = paired_difference(simulate(random, 0.3)[:1], simulate(random, 0)[:1])
    assert single.mean > 20 and verdict(single, single) == "no evidence"
    assert verdict(Difference(-2, -3, -1), Difference(-2, -3, -1), lower_is_better=True) == "helps"


@pytest.mark.thorough
def test_ablate_finds_the_effect_resumes_and_keeps_text_inert(cli, drugs, tmp_path):
    flags = {**drugs["text-classification"], "output_dir": tmp_path / "out", "graph_source": HOSTILE}
    rows = [{**row, "text": f"{row['text']} {HOSTILE}"} for row in load_lines(Path(flags["validation_file"]))]
    flags["validation_file"] = write_rows(tmp_path / "dev.jsonl", rows)
    table = tmp_path / "out/ablation.md"
    assert cli("ablate", **flags, seeds=[0]).err.count("Run ") == 4
    assert "One run on" in table.read_text() and "The intervals cover" not in table.read_text()
    assert cli("ablate", **flags, seeds=[0, 1]).err.count("Run ") == 4
    (next((tmp_path / "out/runs").glob("none-seed1-*[!k]")) / "run_report.json").rename(tmp_path / "lost.json")
    for path in next((tmp_path / "out/runs").glob("none-seed1-*[!k]")).iterdir():
        path.unlink()
    grown = cli("ablate", **flags)
    assert grown.err.count("Run ") == 5 and "Verdict: helps" in grown.out and "Means of 3 runs" in table.read_text()
    cli("ablate", **flags, weight_decay=0.5, fails="--weight_decay was 0.01 and is now 0.5")
    write_rows(tmp_path / "dev.jsonl", rows[1:])
    cli("ablate", **flags, fails="--validation_file was content")

    (condition,) = load_json(tmp_path / "out/ablation.json")["conditions"]
    assert (
        condition["majority"] == 50
        and condition["over_shuffled"]["low"] > 0
        and condition["mended"]["count"] > condition["broken"]["count"]
    )
    page, tags, text = html.parser.HTMLParser(), Counter(), []
    page.handle_starttag, page.handle_data = lambda tag, _: tags.update([tag]), text.append
    page.feed((tmp_path / "out/ablation.html").read_text())
    assert (
        tags["mark"]
        and (tmp_path / "out/ablation.html").read_text().count('class="mean"') == 3
        and not tags["script"] + tags["img"] + tags["link"]
        and HOSTILE in "".join(text)
    )

    cli("train", **{**flags, "output_dir": tmp_path / "model", "max_steps": 1}, ablation_dir=tmp_path / "out")
    card = (tmp_path / "model/README.md").read_text()
    assert "Verdict: helps" in card
    for markdown in card, (tmp_path / "out/ablation.md").read_text():
        assert "<script" not in markdown and r"\[a\](b) \|" in markdown


@pytest.mark.parametrize(
    "low, high, written",
    [
        (-130, 130, "-200 -100 0 100 200"),
        (0, 7.3, "0 2 4 6 8"),
        (0.011, 0.019, "0.010 0.012 0.014 0.016 0.018 0.020"),
        (0, 0, "0.0 0.5"),
    ],
)
def test_an_axis_has_round_numbers_in_plain_digits(low, high, written):
    assert " ".join(round_ticks(low, high).values()) == written


@pytest.mark.thorough
def test_a_sweep_over_folds_shares_its_none_control(cli, drugs, tmp_path):
    flags = {**drugs["question-answering"], "validation_file": None, "max_steps": 1, "num_folds": 2}
    cli("ablate", **flags, fusions="k2e", grid="max_entity_length=2,9", output_dir=tmp_path)
    runs = Counter(path.name.split("-seed")[0] for path in (tmp_path / "runs").iterdir() if path.is_dir())
    assert runs == dict.fromkeys(["none", "k2e-2", "k2e-9", "k2e-2-shuffled", "k2e-9-shuffled"], 2)
    results = load_json(tmp_path / "ablation.json")
    assert results["examples"] == 64 and results["conditions"][1]["name"] == "k2e, max_entity_length=9"
