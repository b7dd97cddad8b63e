"""A checkpoint needs nothing of this package, refuses to load when damaged, and opens for ever."""

import ast
import json
import shutil
import sys

import pytest
import torch
from conftest import ROOT
from huggingface_hub import ModelCard
from safetensors.torch import load_file, save_file
from tiny import PAIR, TEXT, wake

from knowledge_bert import KnowledgeBertTokenizer
from knowledge_bert.files.results import load_json
from knowledge_bert.runtime.fusions import FUSIONS
from knowledge_bert.runtime.modeling_families import FAMILIES
from knowledge_bert.tasks import TASKS

RUNTIME = ROOT / "knowledge_bert/runtime"
TRANSFORMERS_REQUIRES = {"transformers", "torch", "numpy", "regex", "safetensors", "tokenizers", "huggingface_hub"}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield "." * node.level + (node.module or "").split(".")[0]


def test_the_runtime_imports_only_itself(trained):
    files = [path for task in TASKS for path in trained(task).glob("*.py")]
    shipped = {path.stem for path in files}
    assert shipped == {path.stem for path in RUNTIME.glob("*.py")} - {"__init__"}
    allowed = TRANSFORMERS_REQUIRES | sys.stdlib_module_names | {f".{name}" for name in shipped} | {"faiss", "filelock"}
    assert {name for path in files for name in imports(path)} <= allowed


@pytest.mark.slow
def test_every_family_and_fusion_loads_without_the_package_and_saves_again(backbone, pack, bare_python, tmp_path):
    tasks, expected = [task for name, task in TASKS.items() if name != "relation-classification"], {}  # it needs spans
    cases = [
        *((family, "residual") for family in FAMILIES),
        *(("roberta", fusion) for fusion in FUSIONS if fusion != "residual"),
    ]
    for index, (family, fusion) in enumerate(cases):
        tokenizer = KnowledgeBertTokenizer.from_backbone(backbone(family), pack(family), fusion, knowledge_on="both")
        model = wake(tasks[index % len(tasks)].model_class.from_backbone(backbone(family), pack(family), fusion))
        for each in tokenizer, model:
            each.save_pretrained(tmp_path / f"case{index}")
        inputs = tokenizer([TEXT, "it"], [PAIR, "北京"], padding=True, return_tensors="pt")
        expected[f"case{index} {model._auto_class}"] = [model(**inputs)[0].tolist(), model.model(**inputs)[0].tolist()]
    code = """
import transformers
outputs = {}
for case in sys.argv[3:]:
    folder, auto_class = case.split()
    for source in folder, folder + "again":
        tokenizer, model, encoder = (getattr(transformers, name).from_pretrained(source, trust_remote_code=True) for name in ("AutoTokenizer", auto_class, "AutoModel"))
        inputs = tokenizer([sys.argv[1], "it"], [sys.argv[2], "北京"], padding=True, return_tensors="pt")
        outputs.setdefault(case, []).append([model(**inputs)[0].tolist(), encoder(**inputs)[0].tolist()])
        for each in (tokenizer, model) * (source == folder):
            each.save_pretrained(folder + "again")
print(json.dumps(outputs))
"""
    for case, (first, second) in bare_python(code, TEXT, PAIR, *expected).items():
        assert first == second
        torch.testing.assert_close(first, expected[case], atol=1e-4, rtol=1e-4)
        for name in "lexicon.safetensors", "model.safetensors":
            assert (tmp_path / case.split()[0] / name).read_bytes() == (
                tmp_path / f"{case.split()[0]}again" / name
            ).read_bytes()


@pytest.mark.thorough
def test_the_cards_snippets_run_without_the_package(trained, bare_python, tmp_path):
    code = ""
    for task in TASKS:
        shutil.copytree(trained(task), tmp_path / task / "model")
        card = ModelCard.load(trained(task) / "README.md")
        assert (
            card.data.pipeline_tag == (TASKS[task].hub_task or task)
            and "100.0% of the texts have a link" in card.text
            and "| Fusion | residual |" in card.text
        )
        snippet = card.text.split("```python\n")[1].split("```")[0]
        code += f"os.chdir({str(tmp_path / task)!r})\n{snippet}tasks += [pipe.task] * len(pipe.tokenizer.link(text))\n"
    assert bare_python(f"import os\ntasks = []\n{code}print(json.dumps(tasks))") == list(TASKS)


def edit_json(path, **changes):
    path.write_text(json.dumps({**load_json(path), **changes}))


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def change_table(folder, change):
    weights = load_file(folder / "model.safetensors")
    table = change(weights.pop("model.entity_table.weight"))
    save_file(
        {**weights, "model.entity_table.weight": table} if table is not None else weights, folder / "model.safetensors"
    )


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda folder, pack: cut(folder / "lexicon.safetensors"), "cut short"),
        (lambda folder, pack: cut(folder / "model.safetensors"), "cut short"),
        (lambda folder, pack: cut(folder / "tokenizer.json"), "damaged"),
        (lambda folder, pack: cut(folder / "config.json"), "cannot be opened"),
        (lambda folder, pack: (folder / "lexicon.safetensors").unlink(), "has no lexicon.safetensors"),
        (lambda folder, pack: (folder / "tokenizer.json").unlink(), "has no tokenizer.json"),
        (lambda folder, pack: pack.lexicon.save(folder / "lexicon.safetensors"), "another pack"),
        (lambda folder, pack: change_table(folder, lambda table: table[:-1].clone()), "do not fit"),
        (lambda folder, pack: change_table(folder, lambda table: None), "has no model.entity_table.weight"),
        (
            lambda folder, pack: edit_json(folder / "tokenizer_config.json", fusion="dekcor"),
            "different packs or fusions",
        ),
        (lambda folder, pack: edit_json(folder / "config.json", format_version=99), "Upgrade knowledge_bert"),
    ],
)
def test_a_damaged_checkpoint_gives_one_message(cli, drugs, trained, pack, tmp_path, damage, message):
    damage(shutil.copytree(trained(), tmp_path / "model"), pack())
    flags = drugs["text-classification"]
    assert not cli("predict", tmp_path / "model", flags["validation_file"], fails=message).out
    goes_on = {**flags, "knowledge": None, "model_name_or_path": tmp_path / "model", "output_dir": tmp_path / "out"}
    cli("train", **goes_on, fails="Download it again" if message == "do not fit" else message)


def test_weights_of_another_pack_of_the_same_size_are_refused(cli, drugs, trained, tmp_path):
    flags = drugs["text-classification"]
    cli("train", **flags, vectors="shuffled", max_steps=1, output_dir=tmp_path)
    shutil.copy(trained() / "model.safetensors", tmp_path)
    cli("evaluate", tmp_path, flags["validation_file"], fails="The weights belong to another pack")
    cut(tmp_path / "model.safetensors")
    cli("push", tmp_path, "me/model", fails="is cut short")


def test_a_checkpoint_without_its_head_or_a_damaged_backbone_gives_one_message(cli, drugs, trained, tmp_path):
    flags, folder = drugs["text-classification"], shutil.copytree(trained(), tmp_path / "model")
    weights = load_file(trained() / "model.safetensors")
    save_file({key: each for key, each in weights.items() if "head." not in key}, folder / "model.safetensors")
    cli("predict", folder, flags["validation_file"], fails="do not fit")
    backbone = shutil.copytree(flags["model_name_or_path"], tmp_path / "backbone")
    flags = {**flags, "model_name_or_path": backbone, "output_dir": tmp_path / "out"}
    cut(backbone / "model.safetensors")
    cli("train", **flags, fails="Download the model again")
    for path in backbone.glob("tokenizer*"):
        path.unlink()
    cli("train", **flags, fails="has no tokenizer files")


def test_nothing_is_unpickled_and_a_stored_config_grants_no_trust(cli, drugs, trained, tmp_path, monkeypatch):
    folder, file = shutil.copytree(trained(), tmp_path / "model"), drugs["text-classification"]["validation_file"]
    assert {path.suffix for path in folder.rglob("*.*")} == {
        ".py",
        ".json",
        ".jsonl",
        ".safetensors",
        ".parquet",
        ".md",
    }
    (folder / "extra.py").write_text("raise SystemExit('stored code ran')")
    trusting = {
        "trust_remote_code": True,
        "auto_map": dict.fromkeys(["AutoConfig", "AutoModel", "AutoModelForSequenceClassification"], "extra.Extra"),
    }
    edit_json(
        folder / "config.json", **trusting, text_config={**load_json(folder / "config.json")["text_config"], **trusting}
    )
    monkeypatch.setattr(torch, "load", lambda *args, **kwargs: pytest.fail("unpickled"))
    assert cli("predict", folder, file).rows == cli("predict", trained(), file).rows

    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    cli("predict", folder, file, fails="model.safetensors")
    (folder / "pytorch_model.bin").rename(folder / "adapter_model.bin")
    edit_json(folder / "config.json", transformers_weights="adapter_model.bin")
    cli("predict", folder, file, fails="model.safetensors")
