"""A run's output folder. The run works aside, and an earlier model stays whole until the new one takes its place."""

import hashlib
import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Self

from .. import runtime
from ..files.results import RUN_REPORT, UNFINISHED, load_json, refuse_if_taken, remove, write_json
from ..runtime.storage_folders import locked, saving
from ..runtime.storage_ownership import MANIFEST, STATE, files_in, refuse_to_replace
from .arguments import RunArguments
from .resuming import check_may_resume, checkpoints, resume_point
from .settings import differences, settings_of

# All that a run may write. Of another model's files it leaves none.
_WRITTEN = re.compile(
    r"(eval|test|train|fold)_(results|predictions)\.jsonl?|run_report\.json|README\.md|(tokenizer_)?config\.json"
    r"|tokenizer\.json|(lexicon|model(-\d+-of-\d+)?)\.safetensors(\.index\.json)?|unfinished_run\.json"
)
_OF_A_MODEL = re.compile(rf"{_WRITTEN.pattern}|model\.onnx.*|\w+\.py|(adapter|epochs)/.*")
_CODE = {path.name for path in Path(runtime.__file__).parent.glob("*.py")}
_FOLD = re.compile(r"fold-\d+")


def is_of_a_model(name: str) -> bool:
    """Of our files, those that no longer hold once the model is another."""
    return name != UNFINISHED and bool(_OF_A_MODEL.fullmatch(name))


def is_finished(folder: Path) -> bool:
    return (folder / RUN_REPORT).exists() and not (folder / UNFINISHED).exists()


def clear(folder: Path) -> None:
    """Remove all that a run wrote, and nothing else."""
    with locked(folder):
        if (folder / UNFINISHED).exists():
            remove(checkpoints(folder))
        with saving(folder, lambda name: True):
            pass
        remove([folder / MANIFEST, folder / STATE / "runs"])
    if not any(folder.iterdir()):
        folder.rmdir()


class RunFolder:
    """`work` holds what a run with these settings has made so far. Only a process that `writes` changes anything."""

    def __init__(self, path: Path, arguments: RunArguments) -> None:
        self.path, self._arguments, self.settings = path, arguments, settings_of(arguments)
        self.writes = arguments.training.should_save
        self.work = (
            path / STATE / "runs" / hashlib.sha256(json.dumps(self.settings, sort_keys=True).encode()).hexdigest()[:16]
        )
        self.results = self.work / "results"

    @contextmanager
    def held(self) -> Iterator[Self]:
        """Refuse a folder that is in use or taken. A run that fails before `begin` leaves it as it was."""
        with locked(self.path) if self.writes else nullcontext():
            self._starts_afresh, self._has_begun = self._check(), False
            self._arguments.training.distributed_state.wait_for_everyone()
            try:
                yield self
            except BaseException:
                if self.writes and self._starts_afresh and not self._has_begun:
                    remove([self.work])
                    if self.work.parent.exists() and not any(self.work.parent.iterdir()):
                        self.work.parent.rmdir()
                raise

    def _check(self) -> bool:
        """Returns whether the checkpoints that are there belong to another run."""
        folder, training = self.path, self._arguments.training
        if training.resume_from_checkpoint and (point := resume_point(folder, training)):
            check_may_resume(Path(point), self.settings)
            if Path(point).resolve().parent == folder.resolve():
                return False
        is_unfinished = (folder / UNFINISHED).exists()
        if is_unfinished and not (changed := differences(load_json(folder / UNFINISHED), self.settings)):
            return False
        if not self._arguments.output.overwrite_output_dir:
            if not is_unfinished:
                refuse_if_taken(folder, overwrite=False)
            # A run that failed before it saved anything has nothing to lose.
            elif checkpoints(folder) or any(folder.glob("*/checkpoint-*")) or any(folder.glob(f"**/{RUN_REPORT}")):
                raise FileExistsError(
                    f"{folder} holds an unfinished run with other settings ({changed}). Repeat its command to resume "
                    "it, choose another --output_dir, or add --overwrite_output_dir."
                )
        if Path(name := self._arguments.backbone).is_dir() and Path(name).resolve().is_relative_to(folder.resolve()):
            raise ValueError(f"{folder} holds {name}, which overwriting would delete. Choose another --output_dir.")
        if folder.exists():
            self._refuse_to_replace(is_unfinished)
        return True

    def _refuse_to_replace(self, is_unfinished: bool) -> None:
        """Now, and not after the training. The checkpoints beside an unfinished run are its own."""
        arguments, folder = self._arguments, self.path
        data = arguments.data
        scored = {
            "eval": data.validation_file or data.eval_dataset or data.num_folds or data.dataset_name,
            "test": data.test_file or data.test_dataset or data.test_ids or data.dataset_name,
        }
        unscored = tuple(split for split, source in scored.items() if not source)
        names = [name for name in (path.name for path in folder.iterdir()) if _WRITTEN.fullmatch(name) or name in _CODE]
        names = [name for name in names if not name.startswith(unscored)]
        names += [] if is_unfinished else [path.name for path in checkpoints(folder)]
        names += ["adapter/README.md", "adapter/adapter_config.json"] if arguments.model.lora_rank else []
        refuse_to_replace(folder, [*names, "pack/knowledge_pack.json"])

    def begin(self) -> None:
        """The inputs are good: from here on, the same command resumes."""
        if self.writes:
            if self._starts_afresh:
                remove([*checkpoints(self.path), *set(self.work.parent.glob("*")) - {self.work}, self.results])
                remove(self.work.glob("fold-*"))
            self.results.mkdir(parents=True, exist_ok=True)
            with saving(self.path) as staged:
                write_json(staged / UNFINISHED, self.settings)
        self._has_begun = True
        self._arguments.training.distributed_state.wait_for_everyone()

    @contextmanager
    def finishing(self, folds: frozenset[str] = frozenset()) -> Iterator[Path]:
        """Yields a folder with the `results`, to add the model to. It replaces an earlier run, but for `folds`."""
        has_pack = (self.work / "pack").exists()

        def is_obsolete(name: str) -> bool:
            return is_of_a_model(name) or name == UNFINISHED or has_pack and name.startswith("pack/")

        keeps_checkpoints = self._arguments.gives("save_")
        with saving(self.path, is_obsolete, adopted=[each.name for each in checkpoints(self.path)]) as staged:
            for source, target in (self.results, staged), (self.work / "pack", staged / "pack"):
                for name in files_in(source):
                    (target / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(source / name, target / name)
            yield staged
        remove([self.work.parent, *([] if keeps_checkpoints else checkpoints(self.path))])
        for path in list(self.path.iterdir()):
            if _FOLD.fullmatch(path.name) and path.is_dir() and path.name not in folds:
                clear(path)
