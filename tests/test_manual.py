"""The manual's examples run, with the real backbone that they name."""

import os
import re
import runpy
import shutil
import subprocess
import sys

import nbformat
import pytest
from conftest import ROOT
from huggingface_hub import snapshot_download
from nbclient import NotebookClient
from pages import blocks
from transformers import TrainingArguments

from knowledge_bert.cli.parsers import make_parser

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), ROOT / "model_cards/README.md"]
BACKBONES = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "cross-encoder/nli-deberta-v3-xsmall",
    "distilbert/distilbert-base-cased-distilled-squad",
]
downloads = pytest.mark.skipif(
    not os.environ.get("KNOWLEDGE_BERT_DOWNLOADS"), reason="KNOWLEDGE_BERT_DOWNLOADS is not set"
)


def shell(*command, cwd, **environment):
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env={**os.environ, **environment}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """The project's files, in a git repository of their own."""
    folder = tmp_path / "source"
    shutil.copytree(ROOT / "knowledge_bert", folder / "knowledge_bert", ignore=shutil.ignore_patterns("__pycache__"))
    for name in "setup.cfg", "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, folder)
    for command in "init", "add .", "-c user.name=test -c user.email=test@example.org commit -m source":
        shell("git", *command.split(), cwd=folder)
    return folder


@downloads
@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_elsewhere_the_quick_start_runs(source, tmp_path, origin):
    if origin == "wheel":
        shell(sys.executable, "-m", "build", "--wheel", cwd=source)
    package = next(source.glob("dist/*.whl")) if origin == "wheel" else f"git+{source.as_uri()}"
    shell(sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path / "site", package, cwd=tmp_path)
    place = {"cwd": tmp_path, "PYTHONPATH": str(tmp_path / "site"), "HF_MODULES_CACHE": str(tmp_path / "modules")}
    assert str(tmp_path / "site") in shell(
        sys.executable, "-c", "import knowledge_bert; print(knowledge_bert.__file__)", **place
    )
    command = tmp_path / "site/bin/knowledge-bert"
    shown = shell(command, "train", "quickstart", *["--max_steps", 1] * (origin == "git"), **place)
    assert shown.count("linked:") == 3
    assert origin == "git" or float(re.search(r'"eval_accuracy": ([\d.]+)', shown)[1]) > 0.9
    packaged = {path.relative_to(tmp_path / "site") for path in (tmp_path / "site").rglob("*")}
    assert {path.relative_to(source) for path in (source / "knowledge_bert").rglob("*")} <= packaged


def link_backbones(folder):
    """As folders with their Hub names, since the Hub here is the test's own."""
    for name in BACKBONES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"]))


@downloads
@pytest.mark.slow
def test_the_examples_run_and_print_what_they_show(hub, tmp_path):
    link_backbones(start := tmp_path / "start")
    environment = {**hub.env, "HF_MODULES_CACHE": str(tmp_path / "modules")}
    shell(sys.executable, "-m", "knowledge_bert.cli", "train", "quickstart", cwd=start, **environment)
    # Others run the tutorial's and the papers' commands. Those of the results take hours.
    pages = [page for page in PAGES if blocks(page) and page.stem not in ("tutorial", "papers", "results")]
    arguments = []
    for page in pages:
        shutil.copytree(start, tmp_path / page.stem, symlinks=True, copy_function=os.link)
        arguments += page, tmp_path / page.stem
    shutil.rmtree(tmp_path / "README/runs")  # it trains the quick start itself
    shell(sys.executable, ROOT / "tests/pages.py", *arguments, cwd=tmp_path, **environment)
    assert len(pages) > 12 and hub.repos["your-name/your-model"]["private"]


@downloads
@pytest.mark.slow
def test_the_notebook_runs_and_prints_what_the_tutorial_shows(hub, tmp_path):
    link_backbones(tmp_path)
    notebook = nbformat.read(ROOT / "docs/tutorial.ipynb", 4)
    NotebookClient(notebook, timeout=900).execute(cwd=tmp_path, env={**os.environ, **hub.env})
    outputs = [each for cell in notebook.cells for each in cell.get("outputs", ())]
    printed = "".join(each.text for each in outputs if each.get("name") == "stdout")
    shown = [text for language, _, text in blocks(ROOT / "docs/tutorial.md") if language == "text"]
    assert shown and [text for text in shown if text not in printed] == []
    assert any("&lt;svg" in each.get("data", {}).get("text/html", "") for each in outputs)
    assert "model.safetensors" in hub.repos["your-name/shop"]["files"]


def test_every_page_is_in_the_menu():
    listed = re.findall(r"[\w-]+\.md", (ROOT / "mkdocs.yml").read_text())
    assert sorted(listed) == sorted(page.name for page in (ROOT / "docs").glob("*.md"))


def test_the_generated_pages_are_current():
    for file, make in runpy.run_path(str(ROOT / "scripts/generate_docs.py"))["GENERATED"].items():
        assert (ROOT / "docs" / file).read_text() == make(), "Run: python scripts/generate_docs.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_flags_exist(page):
    text = page.read_text()
    assert all((page.parent / target).exists() for target in re.findall(r"\]\((?!http)([^)#]+)", text))
    parsers = make_parser(TrainingArguments)._subparsers._group_actions[0].choices.values()
    known = {flag for parser in parsers for flag in parser._option_string_actions}
    known |= {
        "--config_file",
        "--model",
        "--file",
        "--samples",
        "--rounds",
        "--baseline",
        "--setfit_python",
        "--scispacy_python",
        "--only",
        "--repo-type",
        "--JSONf",
        "--flags",
        "--index-url",
    }  # of other programs
    assert set(re.findall(r"(?<![\w-])--[a-zA-Z][\w-]+", text)) <= known


@pytest.mark.slow
def test_the_gpu_script_runs_on_a_cpu():
    tiny = "--device cpu --layers 1 --batch_size 1 --length 8 --steps 1"
    assert '"plain_tokens_per_second"' in shell(sys.executable, "gpu.py", *tiny.split(), cwd=ROOT / "benchmarks")
