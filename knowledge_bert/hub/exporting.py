"""Export a checkpoint to ONNX, in fp32 or int8."""

import warnings
from pathlib import Path

import torch
from transformers.utils import SAFE_WEIGHTS_NAME

from ..files.results import refuse_if_taken
from ..inference.checkpoints import ONNX_FILE, open_task
from ..knowledge.extras import require_extra
from ..loading import load_model
from ..runtime.storage_folders import saving
from .cards import write_derived_card


def export_onnx(checkpoint: str, folder: Path, int8: bool, overwrite: bool = False) -> None:
    task, source = open_task(checkpoint)
    if task.names_entities:
        raise ValueError(f"{checkpoint} searches an index of names, which ONNX cannot. Run it with `predict`.")
    refuse_if_taken(folder, overwrite)
    if (folder / SAFE_WEIGHTS_NAME).exists():
        raise FileExistsError(f"{folder} holds a PyTorch model. Give the export an --output_dir of its own.")
    require_extra("onnxscript", "onnx", "Exporting")
    quantization = require_extra("onnxruntime.quantization", "onnx", "Exporting")
    tokenizer, model = (
        task.tokenizer,
        load_model(task.model_class, source, attn_implementation="eager", dtype=torch.float32),
    )
    inputs = dict(tokenizer.pad(task.sample_inputs(), return_tensors="pt"))
    del inputs["knowledge_signature"]  # `open_task` makes this check
    sizes = {
        name: dict.fromkeys([0, 1] if name in tokenizer.model_input_names else [0], torch.export.Dim.DYNAMIC)
        for name in inputs
    }
    asked = {f"output_{name}": True for name in task.further_outputs}
    with warnings.catch_warnings(), saving(folder, lambda name: name.startswith(ONNX_FILE)) as staged:
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            model,
            (),
            kwargs=inputs | asked,
            dynamic_shapes=sizes | dict.fromkeys(asked),
            output_names=list(model(**inputs, **asked)),
            verbose=False,
        )
        assert program is not None
        exported = staged / ONNX_FILE
        if int8:
            # The exporter's notes on shapes contradict the quantizer's own rewriting.
            proto = program.model_proto
            del proto.graph.value_info[:]
            quantization.quantize_dynamic(
                proto, exported, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True
            )
        else:
            program.save(exported)
        model.config.save_pretrained(staged)
        tokenizer.save_pretrained(staged)
        change = "exported to ONNX, with int8 weights" if int8 else "exported to ONNX"
        write_derived_card(staged, folder.resolve().name, task, checkpoint, change, is_export=True)
