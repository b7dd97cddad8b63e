"""A model card, written from what a run did and measured."""

import ast
import json
import re
from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult, ModelCard, ModelCardData

from ..knowledge.cards import as_text, markdown_table, pack_facts
from ..lexicon import Lexicon
from ..linking import find_links
from ..provenance import public_name
from .arguments import Arguments
from .coverage import describe_coverage
from .output import load_json
from .reports import results_table
from .splits import Splits
from .tasks import Task
from .trainer import global_batch_size

_SPLITS = {"train": "training", "eval": "validation", "test": "test"}
_SNIPPET_NAME = re.compile(r'^pipe = pipeline\("[\w-]+", model=("(?:[^"\\]|\\.)*"), trust_remote_code=True\)$', re.M)


def _is_hub_id(name: str | None) -> bool:
    return bool(name) and not Path(name or "").exists()


def _literal(name: str) -> str:
    # Backticks in a name could end the code block.
    return json.dumps(name, ensure_ascii=False).replace("`", r"\x60")


def card_for_hub(text: str, repo_id: str) -> str:
    """A run's card names its folder. On the Hub, it must name the repository."""
    if not (snippet := _SNIPPET_NAME.search(text)):
        return text  # its owner has rewritten it
    title = as_text(ast.literal_eval(snippet[1]))
    text = text[: snippet.start(1)] + _literal(repo_id) + text[snippet.end(1) :]
    card: Any = ModelCard(text.replace(f"\n# {title}\n", f"\n# {as_text(repo_id)}\n", 1))
    if card.data.eval_results:
        card.data.model_name = repo_id
    return str(card)


def _labels(config: Any) -> list[tuple[str, object]]:
    if config.task_settings["task"] == "question-answering" or config.num_labels == 1:
        return []
    labels = [config.id2label[index] for index in range(config.num_labels)]
    return [("Labels", ", ".join(labels[:50]) + f", and {len(labels) - 50:,} more" * (len(labels) > 50))]


def _training_summary(arguments: Arguments, model: Any) -> str:
    flags, training = arguments.model, arguments.training
    if not training.do_train:
        return "none: the model was only evaluated"
    count, unit = (training.max_steps, "step") if training.max_steps > 0 else (training.num_train_epochs, "epoch")
    own_rates = [
        f"{part} {rate:g}"
        for part, rate, is_there in (
            ("the new head", flags.head_learning_rate, model.untrained_modules),
            ("the fusion", flags.fusion_learning_rate, list(model.base_model.fusion.parameters())),
            (f"LoRA adapters of rank {flags.lora_rank}", flags.fusion_learning_rate, flags.lora_rank),
        )
        if is_there
    ]
    rates = f"{training.learning_rate:g}" + f" ({', '.join(own_rates)})" * bool(own_rates)
    length = f"{count:g} {unit}" + "s" * (count != 1)
    return f"{length}, batch {global_batch_size(training)}, learning rate {rates}, seed {training.seed}"


def _example_term(lexicon: Lexicon) -> str | None:
    """A name that the linker finds. It comes from the graph, since the user's data may be private."""
    names = [lexicon.name(row) for row in range(1, min(len(lexicon), 100) + 1)]
    return next((name for name, links in zip(names, find_links(lexicon, names), strict=True) if links), None)


def _usage(task: Task, has_pairs: bool, model: str) -> str:
    term = None if task.config.fusion == "none" else _example_term(task.tokenizer.lexicon)
    calls = {
        "question-answering": 'question="What is this about?", context=text',
        "text-classification": '{"text": "What is this about?", "text_pair": text}' if has_pairs else "text",
        "token-classification": 'text, aggregation_strategy="first"',
    }
    return (
        "from transformers import pipeline\n\n"
        f'pipe = pipeline("{task.name}", model={_literal(model)}, trust_remote_code=True)\n'
        f"text = {_literal(f'This is about {term}.' if term else 'Put your own text here.')}\n"
        + "print(pipe.tokenizer.link(text))  # the entities that it finds\n" * bool(term)
        + f"print(pipe({calls[task.name]}))"
    )


def model_card(
    arguments: Arguments,
    task: Task,
    splits: Splits,
    report: dict[str, Any],
    results: dict[str, float],
    model: Any,
) -> str:
    flags, data, training, config = arguments.model, arguments.data, arguments.training, task.config
    name = Path(training.output_dir).resolve().name
    files: dict[str, Any] = {"train": data.train_file, "eval": [data.validation_file], "test": [data.test_file]}

    def data_name(split: str) -> str:
        named = [Path(each).name for each in files[split] if each] or [Path(each).name for each in data.train_file]
        return ", ".join(named) or public_name(data.dataset_name or "")

    scores = [
        (split, metric, results[key]) for key in results for split, metric in [key.split("_", 1)] if metric != "samples"
    ]
    from_hub = _is_hub_id(data.dataset_name) and not data.train_file
    base_model = flags.model_name_or_path or ""
    metadata = ModelCardData(
        library_name="transformers",
        pipeline_tag=task.name,
        base_model=base_model if _is_hub_id(base_model) else None,
        datasets=[data.dataset_name or ""] if from_hub else None,
        tags=["knowledge-bert", "custom_code"],
        model_name=name,
        eval_results=[
            EvalResult(
                task.name,
                data.dataset_name or "" if from_hub else "local-file",
                data_name(split),
                metric,
                value,
                dataset_split=_SPLITS[split],
            )
            for split, metric, value in scores
            if not metric.startswith("majority")
        ]
        or None,
    )
    facts: list[tuple[str, object]] = [
        ("Backbone", public_name(base_model)),
        *_labels(config),
        ("Fusion", config.fusion),
        *(pack_facts(config.pack) if config.pack and config.fusion != "none" else []),
        *(
            (f"{_SPLITS[split].capitalize()} data", f"{data_name(split)}: {count:,} examples")
            for split, count in report["examples"].items()
        ),
        *(
            (f"Link coverage, {_SPLITS[split]}", describe_coverage(each))
            for split, each in report["coverage"].items()
            if each
        ),
        ("Training", _training_summary(arguments, model)),
    ]

    measured = "No validation or test data was given, so nothing was measured."
    if scores:
        measured = markdown_table(
            ["Data", "Metric", "Value"], [(_SPLITS[split], metric, f"{value:.4g}") for split, metric, value in scores]
        )
    ablation = "That was not measured. `knowledge-bert ablate` compares a model with its controls."
    if flags.ablation_dir:
        stored = load_json(Path(flags.ablation_dir, "ablation.json"))
        ablation = f"{results_table(stored)}\n\n{as_text(stored['summary'])}"
    notes = [
        f"- In the {_SPLITS[split]} data: {count:,} {as_text(what)}.\n"
        for split, each in report["notes"].items()
        for what, count in each.items()
    ]
    return f"""---
{metadata.to_yaml()}
---

# {as_text(name)}

A model for {task.name.replace("-", " ")}, made with `knowledge_bert`. It carries its own code and any knowledge
that it uses, and needs only torch and transformers.

```python
{_usage(task, splits.labelled[0].text_pair is not None, name)}
```

## How it was made

{markdown_table(["", ""], facts)}

## Results

{measured}

## Did the graph help?

{ablation}

## Limits

- The results are those of one run, on data like the training data.
- Entities are found by their names, not by their context: a word with two meanings always gets the same entity.
- The graph's licence applies to the lexicon and the vectors, and the backbone's to the weights.
{"".join(notes)}"""
