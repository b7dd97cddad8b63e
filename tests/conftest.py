import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
import threading
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace

os.environ["HF_ASSETS_CACHE"] = tempfile.mkdtemp()  # where encoded descriptions are kept
os.environ.update(OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false", HF_HUB_DISABLE_TELEMETRY="1")

import pytest
import tiny
from hub import Hub
from hypothesis import HealthCheck, settings
from transformers import AutoModel

import knowledge_bert as kb
from knowledge_bert import KnowledgeGraph, KnowledgePack
from knowledge_bert.cli import main

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of a test that needs a model, a plain `pytest` runs only the first case and the last."""
    for _, cases in groupby(items, key=lambda item: item.function):
        for case in list(cases)[1:-1]:
            if "backbone" in case.fixturenames:
                case.add_marker(pytest.mark.thorough)


@pytest.fixture(scope="session")
def graph():
    return KnowledgeGraph.from_records(tiny.ENTITIES, tiny.TRIPLES, source="a tiny graph", license="CC0")


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    @cache
    def make(family="bert", auto_class=AutoModel, **settings):
        return tiny.save_backbone(tmp_path_factory.mktemp(family), family, auto_class, **settings)

    return make


@pytest.fixture(scope="session")
def pack(graph, backbone):
    return cache(lambda family="bert": KnowledgePack.build(graph, backbone(family)))


@pytest.fixture(scope="session")
def odd_pack(backbone, tmp_path_factory):
    entities = [
        {"id": "<i>1", "name": "aspirin", "definition": tiny.MARKUP},
        {"id": "2", "name": f"drug {tiny.MARKUP}"},
    ]
    triples = [("<i>1", "is_a", "2"), ("2", "is_a", "thing"), ("thing", "is_a", "2")]
    folder = tmp_path_factory.mktemp("odd") / "pack"
    KnowledgePack.build(KnowledgeGraph.from_records(entities, triples), backbone()).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def coder(tmp_path_factory, backbone):
    """A classifier with a prior alone, and the flags that made it."""
    codes = [
        ("0110", "kettle", "01"),
        ("0120", "frying pan", "01"),
        ("0210", "lawn mower", "02"),
        ("0220", "rake", "02"),
    ]
    entities = [{"id": code, "name": name, "definition": f"A {name}, {tiny.MARKUP}"} for code, name, _ in codes]
    entities += [{"id": "01", "name": "kitchen"}, {"id": "02", "name": "garden"}, {"id": "9", "name": "samovar"}]
    graph = KnowledgeGraph.from_records(
        entities, [*((code, "is_a", top) for code, _, top in codes), ("9", "is_a", "0110")]
    )
    flags = {"task": "text-classification", "model_name_or_path": backbone(), "knowledge": graph}
    flags |= {
        "label_entities": {code: code for code, _, _ in codes},
        "fit_settings": {"least_fit": 0, "gibberish_weight": 0},
    }
    return SimpleNamespace(
        folder=kb.train(**flags, output_dir=tmp_path_factory.mktemp("coder")).output_dir, flags=flags
    )


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("KNOWLEDGE_BERT_DATA"):
        pytest.skip("KNOWLEDGE_BERT_DATA is not set")
    return Path(os.environ["KNOWLEDGE_BERT_DATA"])


@pytest.fixture(scope="session")
def cli():
    """Runs a command in this process. It must succeed, unless `fails` is part of its error message."""

    def run(*argv, fails=None, **flags):
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            status = main([*map(str, argv), *tiny.as_flags(flags)])
        assert status == (fails is not None), err.getvalue()
        assert fails is None or fails in err.getvalue().partition("knowledge-bert: error:")[2], err.getvalue()
        rows = [json.loads(line) for line in out.getvalue().split("\n") if line.startswith("{")]
        return SimpleNamespace(out=out.getvalue(), err=err.getvalue(), rows=rows)

    return run


@pytest.fixture(scope="session")
def drugs(tmp_path_factory, backbone):
    """For each task, the flags of a short run that only the graph can solve."""
    shared = {
        "model_name_or_path": backbone(),
        "num_train_epochs": 8,
        "learning_rate": 1e-3,
        "fusion_learning_rate": 1e-2,
        "use_cpu": True,
        "calibrate": False,
    }
    return {task: {**shared, **flags} for task, flags in tiny.write_drug_task(tmp_path_factory.mktemp("drugs")).items()}


@pytest.fixture(scope="session")
def trained(tmp_path_factory, cli, drugs):
    @cache
    def train(task="text-classification"):
        folder = tmp_path_factory.mktemp("trained") / "model"
        cli("train", **drugs[task], output_dir=folder)
        return folder

    return train


@pytest.fixture
def python(tmp_path):
    """Runs code in another Python, and returns the JSON on its last line.

    With `bare`, that Python cannot import this package, nor what only this package requires.
    """
    blocked = "knowledge_bert accelerate datasets evaluate peft scipy sklearn pyarrow pandas".split()

    def run(code, *argv, bare=False, env=None, executable=sys.executable):
        prelude = f"import json, sys\nsys.modules.update(dict.fromkeys({blocked * bare}))\n"
        environment = {**os.environ, "HF_MODULES_CACHE": str(tmp_path / "modules"), **(env or {})}
        done = subprocess.run(
            [executable, "-c", prelude + code, *map(str, argv)],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            stdin=subprocess.DEVNULL,
        )
        assert done.returncode == 0, done.stderr[-4000:]
        return json.loads(done.stdout.splitlines()[-1])

    return run


@pytest.fixture(params=["newest", "oldest"])
def bare_python(request, python):
    """A Python without this package, under the newest transformers and under the oldest that checkpoints support."""
    executable = sys.executable if request.param == "newest" else os.environ.get("KNOWLEDGE_BERT_OLDEST_PYTHON")
    if not executable:
        pytest.skip("KNOWLEDGE_BERT_OLDEST_PYTHON is not set")
    return partial(python, bare=True, executable=executable)


@pytest.fixture
def hub(tmp_path):
    with Hub() as server:
        server.env = {
            "HF_ENDPOINT": server.url,
            "HF_HUB_DISABLE_XET": "1",
            "HF_TOKEN": "hf_dummy",
            "HF_HOME": str(tmp_path / "home"),
            "no_proxy": "127.0.0.1",
        }
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
