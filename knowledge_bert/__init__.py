"""Give a BERT-like encoder a knowledge graph, without pre-training."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .runtime.version import __version__ as __version__

if TYPE_CHECKING:
    from .ablation.reports import Ablation
    from .ablation.running import ablate
    from .inference.reporting import Report
    from .knowledge.api import build, find
    from .knowledge.graph import KnowledgeGraph
    from .knowledge.pack import KnowledgePack
    from .modeling import (
        KnowledgeBertConfig,
        KnowledgeBertForEntityLinking,
        KnowledgeBertForQuestionAnswering,
        KnowledgeBertForRelationClassification,
        KnowledgeBertForSequenceClassification,
        KnowledgeBertForTokenClassification,
        KnowledgeBertModel,
        KnowledgeBertTokenizer,
    )
    from .predictor import Predictor, evaluate, load, predict
    from .priors.settings import FitSettings
    from .runtime.dictionary_mentions import Mention
    from .showing.api import demo
    from .training.api import train
    from .training.editing import edit_knowledge
    from .training.result import TrainingRun
    from .training.trainer import KnowledgeBertTrainer

_NAMES = {
    "ablation.reports": "Ablation",
    "ablation.running": "ablate",
    "inference.reporting": "Report",
    "knowledge.api": "build find",
    "knowledge.graph": "KnowledgeGraph",
    "knowledge.pack": "KnowledgePack",
    "modeling": "KnowledgeBertConfig KnowledgeBertModel KnowledgeBertTokenizer KnowledgeBertForEntityLinking "
    "KnowledgeBertForQuestionAnswering KnowledgeBertForRelationClassification KnowledgeBertForSequenceClassification "
    "KnowledgeBertForTokenClassification",
    "predictor": "Predictor evaluate load predict",
    "priors.settings": "FitSettings",
    "runtime.dictionary_mentions": "Mention",
    "showing.api": "demo",
    "training.api": "train",
    "training.editing": "edit_knowledge",
    "training.result": "TrainingRun",
    "training.trainer": "KnowledgeBertTrainer",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, which `knowledge-bert --help` should not wait for.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
