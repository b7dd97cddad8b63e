"""Open a saved checkpoint, in PyTorch or ONNX, to evaluate, predict, edit or export."""

import json
import math
import os
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import snapshot_download
from transformers import BatchEncoding
from transformers.utils import SAFE_WEIGHTS_NAME

from ..files.hashing import digest
from ..knowledge.extras import require_extra
from ..loading import load_config, load_model, load_tokenizer
from ..runtime.configuration import KnowledgeBertConfig
from ..runtime.decoding import Forward, TorchForward, joined
from ..runtime.modeling_prior import ClassPrior
from ..tasks import TASKS, Task

ONNX_FILE = "model.onnx"
_TOKENS_A_PART = 256


def _local_folder(name: str, revision: str | None) -> str:
    if not Path(name).is_dir():
        return str(
            snapshot_download(name, revision=revision, allow_patterns=["*.json", "*.safetensors", f"{ONNX_FILE}*"])
        )
    if revision:
        raise ValueError(f"{name} is a folder, which has no revision {revision}. Remove it, or give a Hub id.")
    return name


def open_task(name: str, revision: str | None = None) -> tuple[Task, str]:
    """The checkpoint's task and its folder. No weights are read yet."""
    config = load_config(name, revision)
    tasks = [task for task in TASKS.values() if task.model_class.__name__ in (config.architectures or ())]
    if not isinstance(config, KnowledgeBertConfig) or not tasks:
        raise ValueError(
            f"{name} is not a knowledge_bert model with a task head. To score a plain model as it is, run "
            "`knowledge-bert train` with --do_train false --fusion none."
        )
    # Several tasks may share a model class.
    task = next((task for task in tasks if task.name == (config.task_settings or {}).get("task")), tasks[0])
    folder = _local_folder(name, revision)
    return task(load_tokenizer(folder, config), config), folder


def _best_device() -> torch.device:
    if (accelerator := torch.accelerator.current_accelerator(check_available=True)) is None:
        return torch.device("cpu")
    rank = os.environ.get("LOCAL_RANK")
    return accelerator if rank is None else torch.device(accelerator.type, int(rank) % torch.accelerator.device_count())


def open_checkpoint(name: str, device: Any, dtype: Any, revision: str | None) -> tuple[Task, Forward]:
    precision = getattr(torch, dtype, None) if isinstance(dtype, str) else dtype
    if dtype and precision not in (torch.float32, torch.bfloat16, torch.float16):
        raise ValueError(f"The dtype {dtype!r} is not known. Choose from: float32, bfloat16, float16.")
    try:
        place = torch.empty(0, device=device or _best_device()).device
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"The device {device!r} cannot be used ({error}). Give 'cpu', or leave it out.") from error
    task, folder = open_task(name, revision)
    # An export that lies beside PyTorch's weights may be of an earlier model.
    if Path(folder, ONNX_FILE).exists() and not Path(folder, SAFE_WEIGHTS_NAME).exists():
        if dtype or device and place.type != "cpu":
            raise ValueError(f"{name} is an export, which runs on the CPU as it was exported. Give no device or dtype.")
        return task, _OnnxForward(Path(folder, ONNX_FILE))
    model = load_model(task.model_class, folder).to(place)
    for part in model.children():
        if part is not model.prior and precision:
            part.to(precision)
        elif isinstance(part, ClassPrior):
            part.float()  # once, and not for every batch
    return type(task)(task.tokenizer, model.config), TorchForward(model)


def fingerprint_of(task: Task, forward: Forward) -> str:
    """Of all that decides a prediction, but the text."""
    described = json.dumps([task.settings, task.fingerprint, task.config.id2label, task.config.prior], default=str)
    if isinstance(forward, _OnnxForward):
        weights = (np.fromfile(each, np.uint8) for each in sorted(forward.path.parent.glob(f"{ONNX_FILE}*")))
    else:
        weights = (each.cpu().flatten().view(torch.uint8).numpy() for each in forward.model.state_dict().values())
    return digest(chain([np.frombuffer(described.encode(), np.uint8)], weights))


class _OnnxForward:
    model = None

    def __init__(self, path: Path) -> None:
        runtime = require_extra("onnxruntime", "onnx", "Running an exported model")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            self._session = runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors have no base class of their own
            raise ValueError(f"{path} is damaged ({error}). Export it again.") from error
        self.path, self._threads = path, torch.get_num_threads()
        self._pool = ThreadPoolExecutor(self._threads)  # its threads end when this is dropped

    def __call__(self, batch: BatchEncoding, outputs: tuple[str, ...] = ("logits",)) -> torch.Tensor:
        names = [each.name for each in self._session.get_inputs()]
        wanted = [each.name for each in self._session.get_outputs() if each.name.endswith(outputs)]

        def run(*part: np.ndarray) -> torch.Tensor:
            found = self._session.run(wanted, dict(zip(names, part, strict=True)))
            return joined(dict(zip(wanted, map(torch.from_numpy, found), strict=True)), outputs)

        # A thread for each small part is as fast as sharing each operator, and more exact: int8 scales a part's
        # activations by their largest value.
        rows, length = batch["input_ids"].shape
        parts = min(rows, self._threads * math.ceil(rows * length / (self._threads * _TOKENS_A_PART)))
        return torch.cat([*self._pool.map(run, *(np.array_split(batch[name].numpy(), parts) for name in names))])
