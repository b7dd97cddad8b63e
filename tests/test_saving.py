"""Every writer of a folder: it touches only its own files, and leaves the old ones or the new ones whatever happens."""

import os
import resource
import shutil
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from conftest import ROOT

import knowledge_bert as kb
from knowledge_bert.files.results import UNFINISHED, load_json
from knowledge_bert.runtime.storage_folders import finish_saving, locked, saving
from knowledge_bert.runtime.storage_ownership import MANIFEST, STATE

CLASSES = "text-classification"
MINE = {"notes.txt": b"mine", "adapter/mine.txt": b"mine", "test_predictions.json": b"{}", "runs/a/b.txt": b"mine"}

watchers = []
sys.addaudithook(lambda event, _: watchers and event.startswith(("os.r", "os.link", "os.symlink")) and watchers[-1]())


def contents(folder):
    """What a reader of the model sees."""
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    shown = [name for name in names if not str(name).startswith((STATE, UNFINISHED, "checkpoint-"))]
    return {name.as_posix(): (folder / name).read_bytes() for name in shown}


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


@contextmanager
def before_each_step(look):
    """A kill leaves a folder as it is at that moment."""

    def watch():
        watchers.append(lambda: None)
        try:
            look()
        finally:
            watchers.pop()

    watchers.append(watch)
    try:
        yield
    finally:
        watchers.pop()


@pytest.fixture(scope="module")
def writers(cli, drugs, backbone, graph, tmp_path_factory):
    """Each writes a first or a second version into a folder. The two classifiers have their labels swapped."""
    store = tmp_path_factory.mktemp("versions")
    flags = [
        {
            **drugs[CLASSES],
            "train_file": None,
            "knowledge": knowledge,
            "label_entities": dict(zip(labels, kinds, strict=True)),
        }
        for knowledge, labels, kinds in (
            (drugs[CLASSES]["knowledge"], "ab", ["calming", "rousing"]),
            (graph, "ba", ["D4", "D5"]),
        )
    ]
    runs = [kb.train(**each, output_dir=store / str(version)) for version, each in enumerate(flags)]
    (store / "new.spo").write_text("newdrug\tis_a\tcalming\n")

    def edit(folder, version):
        if not version:
            return runs[0].save_pretrained(folder)
        kb.cli.commands.edit(
            checkpoint=str(folder), output_dir=folder, overwrite_output_dir=True, add=[store / "new.spo"], remove=[],
            remove_entities=[], remove_aliases=[], encoding="utf-8",
        )  # fmt: skip

    return {
        "run": lambda folder, version: runs[version].save_pretrained(folder),
        "model": lambda folder, version: runs[version].model.save_pretrained(folder),
        "tokenizer": lambda folder, version: runs[version].tokenizer.save_pretrained(folder),
        "pack": lambda folder, version: runs[version].pack.save_pretrained(folder),
        "train": lambda folder, version: kb.train(**flags[version], output_dir=folder, overwrite_output_dir=True),
        "edit": edit,
        "export": lambda folder, version: kb.cli.commands.export(str(store / str(version)), folder, True, False),
        "space": lambda folder, version: kb.cli.commands.demo(
            str(store / str(version)), "", 0, folder, True, False, None, None
        ),
    }


WRITERS = [
    "run",
    "model",
    "tokenizer",
    "pack",
    "train",
    "edit",
    pytest.param("export", marks=pytest.mark.slow),
    "space",
]


@pytest.mark.parametrize("writer", WRITERS)
def test_at_every_moment_a_folder_holds_the_old_files_or_the_new_and_the_users(writers, tmp_path, writer):
    folder, seen = tmp_path / "folder", []
    writers[writer](folder, 0)
    put(folder, MINE)
    old, stamps = contents(folder), set()

    def look():
        if (
            stamp := frozenset(
                (path, path.lstat().st_ino)
                for path in folder.rglob("*")
                if STATE not in path.parts or path.name == "current"
            )
        ) not in stamps:
            stamps.add(stamp)
            seen.append(contents(folder))

    with before_each_step(look):
        writers[writer](folder, 1)
    new = contents(folder)
    assert new != old and MINE.items() <= new.items() and not (folder / STATE).exists()
    assert {"old" if each == old else "new" if each == new else "mixed" for each in seen} == {"old", "new"}
    assert not [path for path in folder.rglob("*") if path.is_symlink()]


@pytest.mark.parametrize("writer", WRITERS)
def test_a_full_disk_leaves_the_old_files(writers, tmp_path, writer):
    writers[writer](tmp_path, 0)
    old, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    for limit in 300, max(map(len, old.values())) // 8:
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limits[1]))
        try:
            with pytest.raises(OSError, match="Make room on the disk"):
                writers[writer](tmp_path, 1)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert contents(tmp_path) == old
        if writer == "pack":  # whose second version is the smaller
            break
    writers[writer](tmp_path, 1)
    assert contents(tmp_path) != old


@pytest.mark.parametrize("has_links", [True, False])
def test_a_killed_save_is_finished_or_undone_by_the_next(tmp_path, monkeypatch, has_links):
    def save(folder, files):
        with saving(folder, lambda name: True) as staged:
            put(staged, files)

    def refuse(*_, **__):
        raise PermissionError

    old = {"config.json": b"old", "weights": b"old", "deep/gone": b"old", "same": b"same"}
    new = {"config.json": b"new", "weights": b"new", "other/added": b"new", "same": b"same"}
    save(tmp_path / "folder", old)
    if not has_links:
        monkeypatch.setattr(os, "symlink", refuse)
    killed = []
    with before_each_step(
        lambda: killed.append(shutil.copytree(tmp_path / "folder", tmp_path / str(len(killed)), symlinks=True))
    ):
        save(tmp_path / "folder", new)
    assert len(killed) > 5
    for folder in killed:
        assert contents(folder) in (old, new) or not has_links and "config.json" not in contents(folder)
        finish_saving(folder)
        assert contents(folder) in (old, new)
        save(folder, {"config.json": b"last"})
        assert sorted(os.listdir(folder)) == [MANIFEST, "config.json"]


@pytest.mark.parametrize(
    "writer, names",
    [
        ("run", ["README.md", "config.json", "tokenization.py"]),
        ("train", ["README.md", "config.json", "tokenization.py", "checkpoint-5/mine", "pack/knowledge_pack.json"]),
        ("model", ["config.json", "model.safetensors"]),
        ("tokenizer", ["tokenizer.json"]),
        ("space", ["README.md", "app.py", "model/config.json"]),
    ],
)
def test_the_users_files_are_named_and_left(writers, tmp_path, writer, names):
    put(tmp_path, mine := dict.fromkeys(names, b"{}"))
    with pytest.raises(FileExistsError) as refusal:
        writers[writer](tmp_path, 0)
    assert all(name in str(refusal.value) for name in names)
    assert {name: (tmp_path / name).read_bytes() for name in names} == mine and len(os.listdir(tmp_path)) == len(names)


def test_a_card_that_its_owner_changed_is_not_replaced(writers, tmp_path):
    writers["run"](tmp_path, 0)
    with (tmp_path / "README.md").open("a") as card:
        card.write("My own words.")
    with pytest.raises(FileExistsError, match=r"now: README\.md\. Move"):
        writers["run"](tmp_path, 1)


def test_a_checkpoint_without_a_manifest_is_replaced_whole(writers, tmp_path):
    shutil.unpack_archive(ROOT / "tests/fixtures/format-2/released.zip", tmp_path)
    put(folder := tmp_path / "checkpoints/linker", MINE)
    writers["run"](folder, 0)
    writers["run"](tmp_path / "linker", 0)
    assert contents(folder) == contents(tmp_path / "linker") | MINE


def test_a_manifest_cannot_name_files_outside_its_folder(writers, tmp_path):
    writers["run"](tmp_path / "a", 0)
    outside = shutil.copy(tmp_path / "a/README.md", tmp_path / "README.md")
    (tmp_path / "b").mkdir()
    signature = load_json(tmp_path / "a" / MANIFEST)["README.md"]
    (tmp_path / "b" / MANIFEST).write_text(f'{{"../README.md": "{signature}", "{outside}": "{signature}"}}')
    with saving(tmp_path / "b", lambda name: True):
        pass
    assert Path(outside).exists()


@pytest.mark.thorough
def test_folds_and_ablations_overwrite_only_their_own_files(cli, drugs, tmp_path):
    flags = {**drugs[CLASSES], "max_steps": 1, "prior": "none", "overwrite_output_dir": True}
    cli("train", **{**flags, "validation_file": None}, num_folds=3, output_dir=tmp_path / "folds")
    put(tmp_path / "folds", {"fold-2/mine": b"mine"})
    cli("train", **flags, output_dir=tmp_path / "folds")
    assert [name for name in contents(tmp_path / "folds") if name.startswith("fold")] == ["fold-2/mine"]

    put(tmp_path / "taken", {"runs/a/b.txt": b"mine", "ablation.md": b"mine"})
    cli("ablate", **flags, seeds=0, output_dir=tmp_path / "taken", fails="ablation.md, runs/a/b.txt")
    cli("ablate", **flags, seeds=0, output_dir=tmp_path / "ablation")
    put(tmp_path / "ablation", MINE)
    cli("ablate", **flags, seeds=1, output_dir=tmp_path / "ablation")
    left = contents(tmp_path / "ablation")
    assert MINE.items() <= left.items() and not [name for name in left if "seed0" in name and "lock" not in name]


def test_a_second_run_into_a_folder_is_refused(cli, drugs, tmp_path):
    holds, may_end = threading.Event(), threading.Event()

    def first_run():
        with locked(tmp_path):
            holds.set()
            may_end.wait()

    (thread := threading.Thread(target=first_run)).start()
    holds.wait()
    try:
        cli("train", **drugs[CLASSES], output_dir=tmp_path, fails="Another run is writing")
    finally:
        may_end.set()
        thread.join()
    assert not os.listdir(tmp_path)
