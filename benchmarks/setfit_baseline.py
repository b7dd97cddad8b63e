"""SetFit's accuracy, for suite.py. It runs in an environment of its own, as SetFit pins other library versions.

Standard input is JSON with `model`, `seed`, `bf16`, and the `train` and `dev` rows.
"""

import json
import sys
import tempfile

import torch
from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments

if __name__ == "__main__":
    job = json.load(sys.stdin)
    if job["bf16"]:
        torch.set_float32_matmul_precision("medium")
    train, dev = (Dataset.from_list(job[name]) for name in ("train", "dev"))
    with tempfile.TemporaryDirectory() as folder:
        # 20 pairs of each kind for an example, as in SetFit's paper.
        arguments = TrainingArguments(folder, num_iterations=20, seed=job["seed"], save_strategy="no", report_to="none")
        trainer = Trainer(SetFitModel.from_pretrained(job["model"]), arguments, train_dataset=train)
        trainer.train()
    # The trainer's own `evaluate` downloads its metric.
    predicted = trainer.model.predict(list(dev["text"]))
    right = sum(str(found) == wanted for found, wanted in zip(predicted, dev["label"], strict=True))
    print(json.dumps({"eval_accuracy": right / len(dev)}))
