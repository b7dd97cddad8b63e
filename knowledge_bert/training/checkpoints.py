"""Open a saved checkpoint, in PyTorch or ONNX, to evaluate, predict, edit or export."""

import json
import shutil
import tempfile
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors import SafetensorError

from ..auto import KnowledgeBertConfig, KnowledgeBertTokenizer
from ..knowledge.extras import require_extra
from .models import load_config
from .tasks import TASKS, Task
from .tasks.base import Forward
from .trainer import torch_forward

ONNX_FILE = "model.onnx"


class Checkpoint(NamedTuple):
    name: str
    task: Task

    @classmethod
    def open(cls, name: str, **settings: Any) -> "Checkpoint":
        """Reads no weights yet. `settings` override those of training."""
        config = load_config(name)
        tasks = [task for task in TASKS.values() if task.model_class.__name__ in (config.architectures or ())]
        if not isinstance(config, KnowledgeBertConfig) or not tasks:
            raise ValueError(
                f"{name} is not a knowledge_bert model with a task head. To score a plain model as it is, run "
                "`knowledge-bert train` with --do_train false --fusion none."
            )
        config.task_settings = {**(config.task_settings or {}), **settings}
        try:
            tokenizer = KnowledgeBertTokenizer.from_pretrained(name)
        except json.JSONDecodeError as error:
            raise ValueError(f"A tokenizer file in {name} is damaged ({error}). Download it again.") from error
        if tokenizer._signature != config.knowledge_signature:
            raise ValueError(
                f"The tokenizer and the model in {name} come from different packs or fusions. Download it again."
            )
        return cls(name, tasks[0](tokenizer, config))

    def load_model(self, **options: Any) -> Any:
        try:
            return self.task.model_class.from_pretrained(self.name, **options)
        except (SafetensorError, RuntimeError) as error:
            raise ValueError(
                f"The weights in {self.name} are cut short or do not fit its config.json. Download it again."
            ) from error

    def load_forward(self) -> Forward:
        if (path := Path(self.name, ONNX_FILE)).exists():
            return _onnx_forward(path)
        return torch_forward(self.load_model().to(torch.accelerator.current_accelerator(check_available=True) or "cpu"))


def _onnx_forward(path: Path) -> Forward:
    runtime = require_extra("onnxruntime", "onnx", "Running an exported model")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    try:
        session = runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors have no base class of their own
        raise ValueError(f"{path} is damaged ({error}). Export it again.") from error

    def forward(batch: Any) -> np.ndarray:
        outputs = session.run(None, {each.name: batch[each.name].numpy() for each in session.get_inputs()})
        return outputs[0] if len(outputs) == 1 else np.stack(outputs, -1)

    return forward


def export_onnx(checkpoint: Checkpoint, folder: Path, int8: bool) -> None:
    require_extra("onnxscript", "onnx", "Exporting")
    quantization = require_extra("onnxruntime.quantization", "onnx", "Exporting")
    tokenizer, model = (
        checkpoint.task.tokenizer,
        checkpoint.load_model(attn_implementation="eager", dtype=torch.float32),
    )
    inputs = dict(tokenizer(["one two three four", "one"], padding=True, return_tensors="pt"))
    del inputs["knowledge_signature"]  # `Checkpoint.open` makes this check
    sizes = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    with warnings.catch_warnings(), tempfile.TemporaryDirectory() as scratch:
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            model,
            (),
            kwargs=inputs,
            dynamic_shapes=dict.fromkeys(inputs, sizes),
            output_names=list(model(**inputs)),
            verbose=False,
        )
        assert program is not None
        exported = Path(scratch, ONNX_FILE)
        if int8:
            # The exporter's notes on shapes contradict the quantizer's own rewriting.
            proto = program.model_proto
            del proto.graph.value_info[:]
            quantization.quantize_dynamic(
                proto, exported, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True
            )
        else:
            program.save(exported)
        folder.mkdir(parents=True, exist_ok=True)
        for path in Path(scratch).iterdir():
            shutil.move(path, folder / path.name)
    model.config.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
