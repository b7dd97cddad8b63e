"""The package's shape: which way imports point, and what is public."""

import ast
import inspect
import re
import sys
from configparser import ConfigParser
from importlib.util import resolve_name

import pytest
from conftest import ROOT

import knowledge_bert
from knowledge_bert.knowledge.vectors import CONTROLS, VECTORS
from knowledge_bert.runtime.fusions import FUSIONS
from knowledge_bert.tasks import TASKS

# Below them all is the runtime.
LAYERS = """modeling configuration tokenization loading files options checking recipes knowledge data priors tasks
inference predictor hub training ablation showing cli""".split()
SOURCES = sorted((ROOT / "knowledge_bert").rglob("*.py"))
RELEASED_NAMES = """KnowledgeBertConfig KnowledgeBertForEntityLinking KnowledgeBertForRelationClassification
KnowledgeBertForQuestionAnswering KnowledgeBertForSequenceClassification KnowledgeBertForTokenClassification
KnowledgeBertModel KnowledgeBertTokenizer KnowledgeGraph KnowledgePack Mention
Predictor FitSettings load Report
edit_knowledge Ablation KnowledgeBertTrainer TrainingRun ablate build demo evaluate find predict train""".split()


def height(module):
    name = (module.split(".") + [""])[1]
    return LAYERS.index(name) if name in LAYERS else -1


def test_imports_point_one_way_and_only_the_command_line_knows_argv():
    for path in set(SOURCES) - {ROOT / "knowledge_bert/__init__.py"}:
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                origin = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
                assert max(height(f"{origin}.{each.name}") for each in node.names) <= height(module), (module, origin)
                assert not [each.name for each in node.names if re.match("_[a-z]", each.name)], module
        assert "cli" in path.parts or not re.search(r"argv|argparse|\bprint\((?!pipe)", path.read_text()), module


@pytest.mark.parametrize("name", RELEASED_NAMES)
def test_a_public_name_is_there_and_documents_its_arguments(name):
    assert sorted(knowledge_bert.__all__) == sorted(RELEASED_NAMES)
    public = getattr(knowledge_bert, name)
    assert public.__name__ == name and public.__doc__
    if inspect.isfunction(public):
        named = [each.name for each in inspect.signature(public).parameters.values() if each.kind != each.VAR_KEYWORD]
        assert [each for each in named if f"    {each}: " not in public.__doc__] == []


def test_every_import_is_declared():
    config = ConfigParser()
    config.read(ROOT / "setup.cfg")
    declared = re.findall(
        r"(?m)^([\w-]+)>=",
        "\n".join([config["options"]["install_requires"], *config["options.extras_require"].values()]),
    )
    imported = {
        name
        for path in SOURCES
        for name in re.findall(
            r"(?m)^\s*(?:import|from) (\w+)(?:[\w.]* import |\b[\w.]*(?:$|  #| as))", path.read_text()
        )
    }
    names = {"sklearn": "scikit-learn", "yaml": "pyyaml", "faiss": "faiss-cpu"}
    assert "filelock" in imported and {
        names.get(each, each) for each in imported - sys.stdlib_module_names - {"knowledge_bert"}
    } <= set(declared)


def test_help_names_the_choices_and_shows_our_flags_first(cli, capsys):
    with pytest.raises(SystemExit):
        knowledge_bert.cli.main(["train", "--help"])
    shown = re.sub(r"-\n\s+", "-", capsys.readouterr().out)
    assert [name for name in (*TASKS, *FUSIONS, *VECTORS, *CONTROLS) if name not in shown] == []
    assert shown.index("--task") < shown.index("--train_file") < shown.index("--learning_rate")
