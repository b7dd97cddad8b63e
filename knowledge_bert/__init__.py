"""Give a BERT-like encoder a knowledge graph, without pre-training."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .ablation.reports import Ablation
    from .api.graphs import build, find
    from .api.inference import evaluate, predict
    from .api.showing import demo
    from .api.training import ablate, train
    from .auto import (
        KnowledgeBertConfig,
        KnowledgeBertForEntityLinking,
        KnowledgeBertForQuestionAnswering,
        KnowledgeBertForRelationClassification,
        KnowledgeBertForSequenceClassification,
        KnowledgeBertForTokenClassification,
        KnowledgeBertModel,
        KnowledgeBertTokenizer,
    )
    from .knowledge.graph import KnowledgeGraph
    from .knowledge.pack import KnowledgePack
    from .mentions import Mention
    from .training.editing import edit_knowledge
    from .training.result import TrainingRun
    from .training.trainer import KnowledgeBertTrainer

__version__ = "0.1.0"
__all__ = [
    "Ablation",
    "KnowledgeBertConfig",
    "KnowledgeBertForEntityLinking",
    "KnowledgeBertForQuestionAnswering",
    "KnowledgeBertForRelationClassification",
    "KnowledgeBertForSequenceClassification",
    "KnowledgeBertForTokenClassification",
    "KnowledgeBertModel",
    "KnowledgeBertTokenizer",
    "KnowledgeBertTrainer",
    "KnowledgeGraph",
    "KnowledgePack",
    "Mention",
    "TrainingRun",
    "ablate",
    "build",
    "demo",
    "edit_knowledge",
    "evaluate",
    "find",
    "predict",
    "train",
]

_MODULES = {
    **dict.fromkeys(["build", "find"], "api.graphs"),
    **dict.fromkeys(["evaluate", "predict"], "api.inference"),
    **dict.fromkeys(["ablate", "train"], "api.training"),
    "demo": "api.showing",
    "Ablation": "ablation.reports",
    "KnowledgeBertTrainer": "training.trainer",
    "TrainingRun": "training.result",
    "KnowledgeGraph": "knowledge.graph",
    "KnowledgePack": "knowledge.pack",
    "Mention": "mentions",
    "edit_knowledge": "training.editing",
}


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, which `knowledge-bert --help` should not wait for.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES.get(name, 'auto')}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
