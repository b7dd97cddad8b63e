"""A model card, rendered from one object that holds what a run did and measured."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import EvalResult, ModelCard, ModelCardData

from ..files.results import RUN_REPORT, write_json, write_text
from ..files.text import printable
from ..knowledge.cards import as_text, markdown_table, pack_facts
from ..runtime.storage_ownership import CREDIT
from ..runtime.storage_pack import public_name
from ..tasks import Task


class Score(NamedTuple):
    split: str
    data: str
    metric: str
    value: float


@dataclass(frozen=True)
class Card:
    """Only `ablation` is Markdown. All else is text, and is made inert.

    Attributes:
        hub_task: The nearest of the tasks that the Hub knows.
        pipeline_call: The arguments of the pipeline in the example.
        example_term: A name that the dictionary finds. It comes from the graph, since the user's data may be private.
        base_model: The backbone, if it is on the Hub.
        dataset: The data set, if it is on the Hub.
    """

    task: str
    hub_task: str
    pipeline_call: str
    example_term: str | None
    base_model: str | None
    dataset: str | None
    facts: list[tuple[str, object]]
    scores: list[Score]
    ablation: str | None
    limits: list[str]
    is_export: bool = False

    def render(self, name: str) -> str:
        measured = "No validation or test data was given, so nothing was measured."
        if self.scores:
            rows = [(score.split, score.metric, f"{score.value:.4g}") for score in self.scores]
            measured = markdown_table(["Data", "Metric", "Value"], rows)
        limits = "".join(f"- {as_text(limit)}\n" for limit in self.limits)
        needs = "It carries its own code and any knowledge\nthat it uses, and needs only torch and transformers."
        if self.is_export:
            needs = "It is an ONNX export, which that package runs."
        return f"""---
{self._metadata(name).to_yaml()}
---
{_title(name)}
A model for {self.task.replace("-", " ")}, {CREDIT}. {needs}

```python
{self._usage(name)}
```

## How it was made

{markdown_table(["", ""], self.facts)}

## Results

{measured}

## Did the graph help?

{self.ablation or "That was not measured. `knowledge-bert ablate` compares a model with its controls."}

## Limits

{limits}"""

    def _metadata(self, name: str) -> ModelCardData:
        results = [
            EvalResult(self.hub_task, self.dataset or "local-file", data, metric, value, dataset_split=split)
            for split, data, metric, value in self.scores
            if not metric.startswith("majority")
        ]
        return ModelCardData(
            library_name="transformers",
            pipeline_tag=self.hub_task,
            base_model=self.base_model,
            datasets=[self.dataset] if self.dataset else None,
            tags=["knowledge-bert", "custom_code"],
            model_name=name,
            eval_results=results or None,
        )

    def _usage(self, name: str) -> str:
        text = f"This is about {self.example_term}." if self.example_term else "Put your own text here."
        if self.is_export:
            return f'from knowledge_bert import predict\n\nprint(predict({_checkpoint(name)}, data="texts.jsonl"))'
        lines = [
            "from transformers import pipeline",
            "",
            f'pipe = pipeline("{self.task}", {_loading(name)}',
            f"text = {_literal(text)}",
        ]
        if self.example_term:
            lines.append("print(pipe.tokenizer.link(text))  # the entities that it finds")
        return "\n".join([*lines, f"print(pipe({self.pipeline_call}))"])


def _literal(text: str) -> str:
    # Backticks could end the code block.
    return json.dumps(printable(text), ensure_ascii=False).replace("`", r"\x60")


def _title(name: str) -> str:
    return f"\n# {as_text(name)}\n"


def _loading(name: str) -> str:
    return f"model={_literal(name)}, trust_remote_code=True)"


def _checkpoint(name: str) -> str:
    return f"checkpoint={_literal(name)}"


def derived_card(task: Task, source: str, change: str, is_export: bool = False) -> Card:
    """For a model that was made from a checkpoint without training, and on which nothing was measured."""
    pack = task.config.pack if task.tokenizer.lexicon is not None else None
    facts = [("Made from", public_name(source)), ("Change", change), *task.card_facts(), ("Fusion", task.config.fusion)]
    return Card(
        task=task.name,
        hub_task=task.hub_task or task.name,
        pipeline_call=task.pipeline_call,
        example_term=None,
        base_model=None if Path(source).exists() else source,
        dataset=None,
        facts=facts + (pack_facts(pack) if pack else []),
        scores=[],
        ablation=None,
        limits=[
            "The results of the model that it was made from may not hold. Run `knowledge-bert evaluate`.",
            *([task.limit] if pack else []),
        ],
        is_export=is_export,
    )


def write_derived_card(folder: Path, name: str, task: Task, source: str, change: str, is_export: bool = False) -> None:
    write_json(folder / RUN_REPORT, {"name": name, "change": change})
    write_text(folder / "README.md", derived_card(task, source, change, is_export).render(name))


def renamed(text: str, name: str, repo_id: str) -> str:
    """A stored card names its folder, and on the Hub must name the repository. What its owner added to it stays."""
    if _loading(name) not in text and _checkpoint(name) not in text:
        return text
    text = text.replace(_checkpoint(name), _checkpoint(repo_id))
    card = ModelCard(text.replace(_loading(name), _loading(repo_id)).replace(_title(name), _title(repo_id), 1))
    card.data["model_name"] = repo_id
    if card.data.get("base_model") == repo_id:  # it was made from what the repository held before
        card.data["base_model"] = None
    return str(card)
