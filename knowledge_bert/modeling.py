"""The public models, registered with the Auto classes. Stored LoRA adapters name this module."""

import transformers

from .runtime.configuration import KnowledgeBertConfig
from .runtime.modeling import KnowledgeBertModel
from .runtime.modeling_answering import KnowledgeBertForQuestionAnswering
from .runtime.modeling_classification import KnowledgeBertForSequenceClassification
from .runtime.modeling_linking import KnowledgeBertForEntityLinking
from .runtime.modeling_relations import KnowledgeBertForRelationClassification
from .runtime.modeling_tagging import KnowledgeBertForTokenClassification
from .runtime.tokenization import KnowledgeBertTokenizer

MODELS = (
    KnowledgeBertModel,
    KnowledgeBertForEntityLinking,
    KnowledgeBertForQuestionAnswering,
    KnowledgeBertForRelationClassification,
    KnowledgeBertForSequenceClassification,
    KnowledgeBertForTokenClassification,
)

# So that transformers' Auto classes open a checkpoint with the installed code.
transformers.AutoConfig.register(KnowledgeBertConfig.model_type, KnowledgeBertConfig, exist_ok=True)
transformers.AutoTokenizer.register(KnowledgeBertConfig, KnowledgeBertTokenizer, exist_ok=True)
for _model in MODELS:
    getattr(transformers, _model._auto_class).register(KnowledgeBertConfig, _model, exist_ok=True)
