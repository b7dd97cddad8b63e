"""The flags as keyword arguments: what editors complete, type checkers check, and `help` shows."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from dataclasses import Field, fields
from typing import Any, Literal, TypedDict, TypeVar, get_args

Function = TypeVar("Function", bound=Callable[..., Any])
Path = str | os.PathLike
Name = str | os.PathLike  # or a Hub id
Paths = Path | Sequence[Path]
Words = str | Sequence[str]


class PackKeywords(TypedDict, total=False):
    dim: int | None
    graph_embeddings: Path | None
    graph_embedding_ids: Path | None
    graph_embedding_epochs: int | None
    match_scale: bool
    definition_cache: Path | None
    encoding: str
    languages: Words
    sources: Words
    semantic_types: Words
    keep_suppressed: bool
    synonym_scopes: Words
    graph_columns: Words
    hierarchy: Words
    list_separator: str | None
    hownet_filter: bool
    corpus: Paths | None
    exclude_file: Path | None
    no_numbers: bool
    unique_acronyms: bool
    no_derivations: bool
    require_definition: bool
    require_vector: bool
    relink: bool
    graph_source: str | None
    graph_version: str | None
    graph_license: str | None
    restricted: bool


class BuildKeywords(PackKeywords, total=False):
    backbone: Path | None
    output_dir: Path | None
    overwrite_output_dir: Path | None
    seed: int
    vectors: str | None


class RunKeywords(PackKeywords, total=False):
    task: str | None
    model_name_or_path: Path | None
    knowledge: Paths | Sized | None  # also a KnowledgePack or a KnowledgeGraph
    fusion: str | None
    knowledge_on: Literal["first", "second", "both"]
    max_entity_length: int | None
    max_facts: int | None
    max_knowledge_length: int | None
    text_source: Literal["facts", "definition"]
    ntpk: bool | None
    add_pad_embedding: bool | None
    knowledge_dropout: float | None
    mention_dropout: float | None
    freeze_entity_table: bool | None
    pooling: Literal["backbone", "mean"]
    head_learning_rate: float
    fusion_learning_rate: float
    freeze_word_embeddings: bool
    freeze_layers: int
    head_labels: Words
    class_balance: float
    lora_rank: int
    train_file: Paths | None
    validation_file: Path | None
    test_file: Path | None
    train_dataset: Iterable[Any] | None
    eval_dataset: Iterable[Any] | None
    test_dataset: Iterable[Any] | None
    test_ids: Path | None
    dataset_name: str | None
    dataset_config_name: str | None
    text_column: str | None
    text_pair_column: str | None
    label_column: str | None
    mentions_column: str | None
    pair_mentions_column: str | None
    mentions_file: Paths | None
    problem_type: Literal["single_label_classification", "multi_label_classification", "regression"]
    negative_label: str | None
    max_train_samples: int | None
    max_eval_samples: int | None
    first_rows: bool
    max_seq_length: int | None
    truncation_side: Literal["left", "right"]
    pad_to_max_length: bool
    doc_stride: int | None
    max_windows: int | None
    max_negative_windows: int
    max_answer_length: int | None
    nested_mentions: bool | None
    allow_no_answer: bool | None
    num_folds: int | None
    fold: int | None
    group_by: Literal["article", "question"]
    select_epoch: bool
    label_entities: Path | Mapping[str, Words] | None
    labels_from_graph: bool
    labels_under: Words
    unlabelled_file: Paths | None
    unlabelled_dataset: Iterable[Any] | None
    prior: Literal["graph", "names", "none"]
    output_dir: Path | None
    overwrite_output_dir: Path | None
    allow_restricted: bool
    ablation_dir: Path | None
    show_predictions: int
    do_train: bool
    num_train_epochs: float | None
    max_steps: int
    learning_rate: float | None
    per_device_train_batch_size: int
    per_device_eval_batch_size: int
    train_sampling_strategy: str
    warmup_steps: float
    weight_decay: float
    seed: int


class TrainKeywords(RunKeywords, total=False):
    vectors: str | None


class AblateKeywords(RunKeywords, total=False):
    fusions: Words
    vectors: Words
    seeds: Sequence[int]
    grid: Mapping[str, Sequence[object]] | Words
    train_sizes: Sequence[int]
    keep_models: bool


class InferenceKeywords(TypedDict, total=False):
    encoding: str
    text_column: str | None
    text_pair_column: str | None
    label_column: str | None
    mentions_column: str | None
    pair_mentions_column: str | None
    mentions_file: Paths | None
    max_seq_length: int | None
    doc_stride: int | None
    max_windows: int | None
    max_answer_length: int | None
    nested_mentions: bool | None
    max_eval_samples: int | None
    first_rows: bool
    top_k: int | None
    batch_size: int


def takes_flags(*groups: type) -> Callable[[Function], Function]:
    """List the dataclasses' flags in a function's signature, and at the end of its docstring's arguments."""

    def describe(function: Any) -> Any:
        signature = inspect.signature(function)
        *named, rest = signature.parameters.values()
        (keywords,) = get_args(rest.annotation)
        flags: dict[str, Field] = {}
        for field in (field for group in groups for field in fields(group)):
            flags.setdefault(field.name, field)
        added = [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=keywords.__annotations__[name]
            )
            for name, field in flags.items()
        ]
        function.__signature__ = signature.replace(parameters=[*named, *added, rest])
        function.__doc__ = "\n".join(
            [
                inspect.getdoc(function) or "",
                *(f"    {name}: {field.metadata['help']}" for name, field in flags.items()),
            ]
        )
        return function

    return describe
