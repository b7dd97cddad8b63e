import json
import shutil

import pytest
from huggingface_hub import ModelCard
from tiny import as_flags

from knowledge_bert.files.results import load_json, load_lines

pytestmark = pytest.mark.slow

COMMANDS = """
import contextlib, io
from knowledge_bert.cli import main
results = []
for argv in json.loads(sys.argv[1]):
    with contextlib.redirect_stderr(io.StringIO()) as err:
        results.append([main(argv), err.getvalue().partition("knowledge-bert: error: ")[2]])
print(json.dumps(results))
"""


def test_a_failed_push_is_retried_and_the_model_loads_by_name_then_offline(hub, python, drugs, tmp_path):
    flags = drugs["question-answering"]
    hub.refuses_commits = True
    train = [
        "train",
        *as_flags({**flags, "output_dir": "out", "push_to_hub": True, "hub_model_id": "me/model", "save_steps": 30}),
    ]
    ((status, message),) = python(COMMANDS, json.dumps([train]), env=hub.env)
    assert status == 1 and (tmp_path / "out/model.safetensors").exists()
    hub.refuses_commits = False
    assert python(COMMANDS, json.dumps([message.split("again: knowledge-bert ")[1].split()]), env=hub.env) == [[0, ""]]
    files = hub.repos["me/model"]["files"]
    assert not [
        name for name in files if name.endswith((".bin", ".pt", ".pth")) or "/" in name or "predictions" in name
    ]

    card = ModelCard(files["README.md"].decode())
    measured = load_json(tmp_path / "out/eval_results.json")
    assert {each.metric_type: each.metric_value for each in card.data.eval_results} == {
        key: measured[f"eval_{key}"] for key in ("exact_match", "f1")
    }
    assert card.data.pipeline_tag == "question-answering" and str(tmp_path.parent) not in card.content
    snippet = card.text.split("```python\n")[1].split("```")[0]
    code = f"{snippet}\nprint(json.dumps(pipe(json.loads(open(sys.argv[1]).readline()))['answer']))"
    expected = load_lines(tmp_path / "out/eval_predictions.jsonl")[0]["answer"]
    assert python(code, flags["validation_file"], bare=True, env=hub.env) == expected
    hub.repos.clear()
    assert python(code, flags["validation_file"], bare=True, env={**hub.env, "HF_HUB_OFFLINE": "1"}) == expected


def test_a_later_push_names_the_repository_and_takes_only_the_model(hub, python, cli, drugs, trained, tmp_path):
    folder, file = shutil.copytree(trained(), tmp_path / "my `model`"), drugs["text-classification"]["validation_file"]
    card = (folder / "README.md").read_text()
    (folder / "my_script.py").write_text("secret = 1")
    cli("export", folder, output_dir=tmp_path / "exported")
    commands = [["push", str(folder), "me/later"], ["push", "exported", "me/onnx"], ["predict", "me/onnx", str(file)]]
    commands.append(["link", "me/later", str(file)])
    assert python(COMMANDS, json.dumps(commands), env=hub.env) == [[0, ""]] * 4
    files = hub.repos["me/later"]["files"]
    assert {name for name in files if name.endswith(".py")} == {path.name for path in trained().glob("*.py")}
    pushed = files["README.md"].decode()
    assert 'model="me/later"' in pushed and "\n# me/later\n" in pushed and (folder / "README.md").read_text() == card
    assert ModelCard(pushed).data.model_name == "me/later" and "| Labels | calming, rousing |" in pushed
    assert ModelCard(pushed).data.eval_results == ModelCard(card).data.eval_results

    (folder / "unfinished_run.json").write_text("{}")
    ((status, message),) = python(COMMANDS, json.dumps([["push", str(folder), "me/early"]]), env=hub.env)
    assert status == 1 and "has not finished" in message and "me/early" not in hub.repos


def test_a_licensed_graph_is_not_trained_for_a_hub_that_cannot_be_asked(hub, python, drugs):
    hub.shutdown()
    hub.server_close()
    flags = {**drugs["text-classification"], "restricted": True, "push_to_hub": True, "hub_model_id": "me/model"}
    ((status, message),) = python(COMMANDS, json.dumps([["train", *as_flags(flags), "--output_dir=out"]]), env=hub.env)
    assert status == 1 and "did not say whether me/model is private" in message and message.count("\n") == 1


def test_everything_pushes_and_a_licensed_graph_only_in_private_or_on_request(hub, python, backbone):
    hub.repos["me/public"] = {"private": False, "files": {}}
    code = """
from knowledge_bert import *
from knowledge_bert.cli import main
pack = KnowledgePack.build(KnowledgeGraph.from_records(triples=[("fever", "is_a", "sign")], restricted=True), sys.argv[1])
pack.push_to_hub("me/pack", private=True)
tokenizer, model = (each.from_backbone(sys.argv[1], "me/pack") for each in (KnowledgeBertTokenizer, KnowledgeBertModel))
pushes = [lambda each=each, name=name, private=private: each.push_to_hub(name, private=private)
          for each in (pack, tokenizer, model) for name, private in (("me/new", False), ("me/public", None), ("me/public", True))]
pushes += [lambda each=each: each.save_pretrained("x", push_to_hub=True, repo_id="me/new", private=False) for each in (tokenizer, model)]
from knowledge_bert.runtime.pipeline_answering import AnsweringPipeline as Pipeline
reader = KnowledgeBertForQuestionAnswering.from_backbone(sys.argv[1], pack)
pushes.append(lambda: Pipeline(reader, tokenizer).push_to_hub("me/public"))
for each in tokenizer, KnowledgeBertModel.from_backbone(sys.argv[1], knowledge_dim=8):
    each.save_pretrained("own-vectors")
refused = main(["push", "own-vectors", "me/new", "--public"])
for push in pushes:
    try:
        push()
    except PermissionError:
        refused += 1
model.save_pretrained("saved")
refused += main(["push", "saved", "me/public"])
for each in tokenizer, model:
    each.push_to_hub("me/allowed", allow_restricted=True)
print(json.dumps([refused, KnowledgeBertTokenizer.from_pretrained("me/allowed").link("a fever")[0].name, len(KnowledgePack.from_pretrained("me/pack").graph)]))
"""
    assert python(code, backbone(), env=hub.env) == [14, "fever", 2]
    assert "me/new" not in hub.repos and not hub.repos["me/public"]["files"] and hub.repos["me/pack"]["private"]
    assert {"model.safetensors", "lexicon.safetensors", "modeling.py"} <= hub.repos["me/allowed"]["files"].keys()


def test_a_push_replaces_an_earlier_model_goes_to_its_branch_and_stays_private(
    hub, python, cli, drugs, trained, tmp_path
):
    old = dict.fromkeys(
        ["model.onnx", "pytorch_model.bin", "adapter_config.json", "test_results.json", "LICENSE"], b"old"
    )
    hub.repos["me/public"] = {"private": False, "files": dict(old)}
    cli("export", trained(), output_dir=tmp_path / "exported")
    flags = {**drugs["text-classification"], "max_steps": 1, "push_to_hub": True, "hub_model_id": "me/public"}
    commands = [
        ["push", str(trained()), "me/public", "--private", "--allow_restricted"],
        ["train", *as_flags({**flags, "hub_private_repo": True, "output_dir": "refused"})],
        ["train", *as_flags({**flags, "hub_revision": "trial", "output_dir": "out"})],
        ["push", "exported", "me/onnx"],
    ]
    results = python(COMMANDS, json.dumps(commands), env=hub.env)
    assert ["already exists and is public" in message for _, message in results[:2]] == [True, True]
    assert results[2:] == [[0, ""]] * 2 and not (tmp_path / "refused/model.safetensors").exists()
    branch, exported = hub.repos["me/public"]["branches"]["trial"], hub.repos["me/onnx"]["files"]
    assert hub.repos["me/public"]["files"] == old and branch.keys() & old.keys() == {"LICENSE"}
    assert "model.safetensors" in branch and not {"model.safetensors", "eval_results.json"} & exported.keys()
    assert 'checkpoint="me/onnx"' in exported["README.md"].decode()


def test_the_trainer_and_pipelines_keep_to_the_licence(hub, python, backbone):
    code = """
import transformers, knowledge_bert as kb
graph = kb.KnowledgeGraph.from_records(triples=[("fever", "is_a", "sign")], restricted=True)
rows = [{"text": "fever", "label": "a"}, {"text": "sign", "label": "b"}]
run = kb.train(task="text-classification", model_name_or_path=sys.argv[1], knowledge=graph, train_dataset=rows, max_steps=1)
run.push_to_hub("me/run", private=True)
pipe = transformers.pipeline("text-classification", model="me/run", trust_remote_code=True)

def trainer(name, allowed=False, **flags):
    arguments = transformers.TrainingArguments("out", hub_model_id=name, max_steps=1, **flags)
    rows = [{**run.tokenizer("fever"), "labels": 0}]
    return kb.KnowledgeBertTrainer(run.model, arguments, train_dataset=rows, allow_restricted=allowed)

refused = 0
for push in (
    lambda: pipe.push_to_hub("me/a", private=False),
    lambda: trainer("me/b", hub_private_repo=False).push_to_hub(),
    lambda: trainer("me/c", hub_private_repo=False, push_to_hub=True).train(),
):
    try:
        push()
    except PermissionError:
        refused += 1
trainer("me/private").push_to_hub()
trainer("me/allowed", True, hub_private_repo=False).push_to_hub()
print(refused)
"""
    assert python(code, backbone(), env=hub.env) == 3
    filled = {name for name, repo in hub.repos.items() if "model.safetensors" in repo["files"]}
    assert filled == {"me/run", "me/private", "me/allowed"}


def test_a_new_repository_is_private_unless_it_is_asked_to_be_public(hub, python, cli, drugs, trained, tmp_path):
    cli("demo", trained(), output_dir=tmp_path / "space")
    (tmp_path / "space/mine.txt").write_text("mine")
    code = """
import knowledge_bert as kb
from knowledge_bert.cli import main
flags, folder = json.loads(sys.argv[1]), sys.argv[2]
for ending, public in ("", {}), ("-public", {"private": False}):
    run = kb.train(**flags, output_dir=f"out{ending}", push_to_hub=True, hub_model_id=f"me/train{ending}", hub_private_repo=public.get("private"))
    for name, each in {"run": run, "pack": run.pack, "model": run.model, "tokenizer": run.tokenizer}.items():
        each.push_to_hub(f"me/{name}{ending}", **public)
    run.model.save_pretrained(f"saved{ending}", push_to_hub=True, repo_id=f"me/saved{ending}", **public)
    for name, path in {"folder": folder, "packs": f"{folder}/pack", "space": "space"}.items():
        assert main(["push", path, f"me/{name}{ending}", *["--public"] * bool(public)]) == 0
print(0)
"""
    python(code, json.dumps({**drugs["text-classification"], "max_steps": 1}), trained(), env=hub.env)
    assert len(hub.repos) == 18 and all(
        repo["files"] and repo["private"] != ("public" in name) for name, repo in hub.repos.items()
    )
    assert (
        {"app.py", "model/config.json"}
        <= hub.repos["me/space"]["files"].keys() - {"mine.txt"}
        == hub.repos["me/space"]["files"].keys()
    )


def test_a_space_needs_a_plan_drops_its_stale_files_and_says_when_it_needs_a_token(hub, python, cli, trained, tmp_path):
    cli("demo", trained(), output_dir=tmp_path / "space")
    code = """
import contextlib, io
from knowledge_bert.cli import main
said = []
for command in sys.argv[1:]:
    with contextlib.redirect_stderr(io.StringIO()) as err:
        said.append([main(command.split()), err.getvalue()])
print(json.dumps(said))
"""
    hub.has_paid_plan = False
    ((status, said),) = python(code, "push space me/space", env=hub.env)
    assert status and "paid plan" in said and not hub.repos

    hub.has_paid_plan = True
    earlier = dict.fromkeys(["app.py", "knowledge_bert/gone.py", "model/model.onnx", "notes.txt"], b"earlier")
    hub.repos |= {
        name: {"private": True, "files": files}
        for name, files in (("me/space", earlier), ("me/other", {"app.py": b"mine"}))
    }
    commands = (
        "push space me/space",
        "push space me/other",
        f"push {trained()} me/model",
        "demo me/model --output_dir named",
    )
    pushed, refused, _, named = python(code, *commands, env=hub.env)
    assert not pushed[0] and earlier.keys() & {"knowledge_bert/gone.py", "model/model.onnx", "notes.txt"} == {
        "notes.txt"
    }
    assert b"python_version: '3.12'" in earlier["README.md"] and b"HF_TOKEN" not in earlier["README.md"]
    assert "holds another app" in refused[1] and hub.repos["me/other"]["files"] == {"app.py": b"mine"}
    assert "HF_TOKEN" in named[1] and "HF_TOKEN" in (tmp_path / "named/README.md").read_text()


def test_a_push_costs_no_model_and_no_file_of_the_users(hub, python, cli, drugs, trained, tmp_path):
    hub.repos["me/other"] = {
        "private": False,
        "files": {"config.json": b"{}", "model.safetensors": b"x"},
        "sha": "0" * 40,
    }
    hub.repos["me/notes"] = {"private": False, "files": {"README.md": b"My notes"}}
    (tmp_path / "new.spo").write_text("newdrug\tis_a\tcalming\n")
    train = [
        "train",
        *as_flags({**drugs["text-classification"], "push_to_hub": True, "output_dir": "out"}),
        "--hub_model_id",
    ]
    commands = {
        "": [
            ["push", str(trained() / "pack"), "me/model"],
            ["push", str(trained()), "me/model"],
            ["export", "me/model", "--output_dir=exported"],
            ["edit", "me/model", "--add=new.spo", "--output_dir=edited"],
            ["push", "edited", "me/model"],
        ],
        "such as me/model-onnx": [["push", "exported", "me/model"]],
        "such as me/model-pack": [["push", str(trained() / "pack"), "me/model"]],
        "did not write: config.json, model.safetensors": [["push", "edited", "me/other"]],
        "did not write: README.md": [["push", "edited", "me/notes"]],
        "your-name/your-model": [[*train, "me/my model"]],
        "does not let you write to em/model": [[*train, "em/model"]],
    }
    results = python(COMMANDS, json.dumps([each for listed in commands.values() for each in listed]), env=hub.env)
    for (status, message), expected in zip(
        results, (key for key, listed in commands.items() for _ in listed), strict=True
    ):
        assert status == bool(expected) and expected in message
    files = hub.repos["me/model"]["files"]
    assert "model.safetensors" in files and not [name for name in files if name.endswith(("pack.json", "parquet"))]
    assert ModelCard(files["README.md"].decode()).data.base_model is None and not (tmp_path / "out").exists()


def test_pushing_a_linker_says_how_many_mentions_go_up(hub, python, trained):
    code = COMMANDS.replace('.partition("knowledge-bert: error: ")[2]', "")
    ((status, said),) = python(code, json.dumps([["push", str(trained("entity-linking")), "me/linker"]]), env=hub.env)
    assert status == 0 and "keeps 64 labelled mentions" in said


@pytest.mark.parametrize("offline", ["0", "1"])
def test_an_unknown_name_or_no_network_is_one_message(hub, python, drugs, offline):
    flags = {**drugs["text-classification"], "output_dir": "out"}
    commands = [
        ["train", *as_flags({**flags, "model_name_or_path": "me/absent"})],
        ["train", *as_flags({**flags, "knowledge": "me/absent"})],
        ["train", *as_flags({**flags, "train_file": None, "dataset_name": "me/absent"})],
        ["predict", "me/absent", flags["train_file"]],
        ["link", "me/absent"],
    ]
    for status, message in python(COMMANDS, json.dumps(commands), env={**hub.env, "HF_HUB_OFFLINE": offline}):
        assert status == 1 and "me/absent" in message and message.count("\n") == 1
