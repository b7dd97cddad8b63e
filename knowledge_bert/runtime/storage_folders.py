"""Write several files into a folder as one step. Whenever that fails or is killed, the old ones stand, or the new.

The files are written aside. Each name in the folder then becomes a link that leads through `current` to its old file,
so that turning that one link changes them all. Last, the new files take the links' places.
"""

import json
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from filecmp import cmp
from pathlib import Path

from filelock import FileLock, Timeout

from .storage_files import writing
from .storage_ownership import MANIFEST, STATE, files_in, manifest_of, own_files, refuse_to_replace, signature

_SAVE = f"{STATE}/save"
_SECONDS_TO_WAIT = 60
_ENTRY_FILES = "config.json", "knowledge_pack.json"  # what a loader opens first


@contextmanager
def locked(folder: Path, seconds_to_wait: float = 0) -> Iterator[None]:
    """Keep other threads and processes from writing. The folder is made, and unmade if it stays empty."""
    if folder.is_file():
        raise FileExistsError(f"{folder} is a file. Give a folder.")
    path, made = (folder / STATE / "lock").resolve(), not folder.exists()
    lock = FileLock(path, is_singleton=True)
    try:
        lock.acquire(seconds_to_wait)
    except Timeout:
        raise FileExistsError(f"Another run is writing to {folder}. Let it end, or choose another folder.") from None
    try:
        if lock.lock_counter == 1:
            _finish(folder)
        yield
    finally:
        if lock.lock_counter == 1:
            with suppress(OSError):
                path.unlink()
                path.parent.rmdir()
                if made:
                    folder.rmdir()
        lock.release()


@contextmanager
def saving(
    folder: str | os.PathLike, is_obsolete: Callable[[str], object] = lambda name: False, adopted: Sequence[str] = ()
) -> Iterator[Path]:
    """Yields an empty folder, whose files then enter `folder`. Earlier files of ours go if `is_obsolete` says so.

    `adopted` are folders in it that were written for us in another way, and whose files count as ours from now on.
    """
    folder = Path(folder)
    work = folder / _SAVE
    with locked(folder, _SECONDS_TO_WAIT):
        try:
            with writing(folder):
                (staged := work / "new").mkdir(parents=True)
                yield staged
                _prepare(folder, staged, is_obsolete, adopted)
        except BaseException:
            shutil.rmtree(work, ignore_errors=True)
            raise
        _finish(folder)


def _prepare(folder: Path, staged: Path, is_obsolete: Callable[[str], object], adopted: Sequence[str]) -> None:
    """Once the plan is written, the save is decided: any later writer or reader finishes it."""
    for nested in list(staged.rglob(MANIFEST)):  # of the saves that made the files
        nested.unlink()
    names = files_in(staged)
    refuse_to_replace(folder, names)
    gone = sorted(name for name in own_files(folder) - set(names) if is_obsolete(name))
    manifest = {
        name: each for name, each in manifest_of(folder).items() if name not in gone and (folder / name).exists()
    }
    manifest |= {f"{top}/{name}": signature(folder / top / name) for top in adopted for name in files_in(folder / top)}
    (staged / MANIFEST).write_text(
        json.dumps(manifest | {name: signature(staged / name) for name in names}, indent=0, sort_keys=True)
    )
    for name in names:
        if (folder / name).is_dir():
            raise FileExistsError(f"{folder / name} is a folder, where a file belongs. Move it away.")
        # Windows refuses to replace a file that is mapped, as a lexicon is.
        if name not in _ENTRY_FILES and (folder / name).exists() and cmp(folder / name, staged / name, shallow=False):
            (staged / name).unlink()
    for name in files_in(staged):
        with (staged / name).open("r+b") as file:
            os.fsync(file.fileno())
    (plan := staged.with_name("plan.partial")).write_text(json.dumps(gone))
    plan.replace(staged.with_name("plan.json"))


def _link(path: Path, within_work: str, work: Path) -> None:
    """In one step, make `path` a link to a place in `work`."""
    (link := work / "link").unlink(missing_ok=True)
    target = Path(os.path.relpath(work.resolve(), path.parent.resolve()), within_work)
    link.symlink_to(target, target_is_directory=(work / within_work).is_dir())
    link.replace(path)


def _switch(folder: Path, work: Path, names: list[str]) -> None:
    current, old = work / "current", work / "old"
    if current.is_symlink() and current.readlink().name == "new":
        return
    old.mkdir(exist_ok=True)
    _link(current, "old", work)
    for name in names:
        if (folder / name).exists() and not (old / name).exists():
            (old / name).parent.mkdir(parents=True, exist_ok=True)
            os.link((folder / name).resolve(), old / name)
        _link(folder / name, f"current/{name}", work)
    _link(current, "new", work)


def _finish(folder: Path) -> None:
    """End a save that was decided, and clear away one that was not."""
    work = folder / _SAVE
    if (plan := work / "plan.json").exists():
        gone, names = json.loads(plan.read_bytes()), files_in(work / "new")
        names.sort(key=_ENTRY_FILES.__contains__)
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            _switch(folder, work, [*gone, *names])
        except OSError:
            # Without links, as on Windows, the folder has no entry file until it is whole, and so opens as nothing.
            for name in filter(_ENTRY_FILES.__contains__, names):
                (folder / name).unlink(missing_ok=True)
            (work / "current").unlink(missing_ok=True)
        for name in gone:
            (folder / name).unlink(missing_ok=True)
        for name in names:
            (work / "new" / name).replace(folder / name)
        for name in gone:
            with suppress(OSError):
                os.removedirs((folder / name).parent)
        plan.unlink()
    shutil.rmtree(work, ignore_errors=True)


def finish_saving(folder: Path) -> None:
    """For a reader: end a save that was killed on a file system without links."""
    if (folder / _SAVE / "plan.json").exists() and not (folder / _SAVE / "current").is_symlink():
        with locked(folder, _SECONDS_TO_WAIT):
            pass
