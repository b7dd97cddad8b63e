"""Check a GPU's outputs against the CPU's, and time bf16 training beside the plain model.

The model has BERT-base's shape and random weights, so nothing is downloaded.
"""

import argparse
import copy
from functools import partial
from typing import Any

import torch
from common import race, report
from transformers import BertConfig, BertForSequenceClassification

from knowledge_bert import KnowledgeBertConfig, KnowledgeBertForSequenceClassification
from knowledge_bert.runtime.fusions import FUSIONS

ENTITIES = 30_000


def make_model(fusion: str, layers: int) -> Any:
    config = KnowledgeBertConfig(text_config=BertConfig(num_hidden_layers=layers), fusion=fusion, num_entities=ENTITIES)
    model = KnowledgeBertForSequenceClassification(config)
    for name, weight in model.state_dict().items():
        if "fusion" in name or "entity_table.weight" in name:
            weight.normal_(std=0.02)
    return model


def make_batch(fusion: str, rows: int, length: int, device: str) -> dict:
    generator = torch.Generator().manual_seed(0)
    ids = torch.randint(1000, 30_000, (rows, length), generator=generator)
    knowledge = ids * (torch.rand(ids.shape, generator=generator) < 0.3)
    if fusion == "kbert":
        knowledge = torch.tensor([0, 0, 1, 2, 3, 4, 4, 0]).repeat(rows, length)[:, :length]
    batch = {"input_ids": ids, "knowledge_ids": knowledge, "labels": ids[:, 0] % 2}
    return {key: value.to(device) for key, value in batch.items()}


def train(model: Any, optimizer: Any, batch: dict, device: str, steps: int) -> None:
    for _ in range(steps):
        with torch.autocast(device, torch.bfloat16):
            loss = model(**batch).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    loss.item()  # waits for the device


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu tries the script out.")
    for name, default in ("layers", 12), ("batch_size", 32), ("length", 384), ("steps", 10):
        parser.add_argument(f"--{name}", type=int, default=default)
    flags = parser.parse_args()
    if flags.device == "cuda" and not torch.cuda.is_available():
        raise SystemExit("PyTorch sees no CUDA device.")

    errors = {}
    for fusion in FUSIONS:
        model = make_model(fusion, flags.layers).eval()
        with torch.no_grad():
            expected = model(**make_batch(fusion, 2, flags.length, "cpu")).logits
            found = (
                copy.deepcopy(model).to(flags.device)(**make_batch(fusion, 2, flags.length, flags.device)).logits.cpu()
            )
        torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)
        errors[fusion] = float((found - expected).abs().max())

    batch, cases = make_batch("residual", flags.batch_size, flags.length, flags.device), {}
    plain = BertForSequenceClassification(BertConfig(num_hidden_layers=flags.layers))
    for name, model, inputs in (
        ("residual", make_model("residual", flags.layers), batch),
        ("plain", plain, {key: batch[key] for key in ("input_ids", "labels")}),
    ):
        optimizer = torch.optim.AdamW(model.to(flags.device).train().parameters(), 1e-5, fused=True)
        cases[name] = partial(train, model, optimizer, inputs, flags.device, flags.steps)
    seconds, tokens = race(cases, rounds=5), flags.steps * batch["input_ids"].numel()
    throughput = {f"{name}_tokens_per_second": tokens / value for name, value in seconds.items()}
    report(
        {
            "device": flags.device,
            "largest_difference": errors,
            **throughput,
            "ratio": seconds["residual"] / seconds["plain"],
        }
    )


if __name__ == "__main__":
    main()
