"""The options, each declared once. A field gives the keyword argument, the flag, the line of a recipe and the help."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal

from .files.text import check_encoding

DEFAULT_BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"


def flag(
    default: Any,
    help: str,
    *,
    minimum: int | None = None,
    is_path: bool = False,
    is_remembered: bool = False,
    in_python_only: bool = False,
) -> Any:
    """A path in a recipe is relative to it. A checkpoint remembers how its data was read."""
    traits = {"is_path": is_path, "is_remembered": is_remembered, "in_python_only": in_python_only}
    return field(default=default, metadata={"help": help, "minimum": minimum, **traits})


def pick(arguments: object, *groups: type) -> dict[str, Any]:
    """The set values of the flags that are fields of the dataclasses `groups`."""
    names = [each.name for group in groups for each in fields(group)]
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def changed(arguments: Any) -> list[str]:
    return [each.name for each in fields(arguments) if getattr(arguments, each.name) != each.default]


@dataclass(frozen=True)
class ModelOptions:
    """The task and the model."""

    task: str | None = flag(
        None,
        "text-classification, token-classification, entity-linking, question-answering or relation-classification.",
        is_remembered=True,
    )
    model_name_or_path: str | None = flag(
        None,
        "The backbone, or a checkpoint to go on from. all-MiniLM-L6-v2 by default, where a graph can teach.",
        is_path=True,
    )
    knowledge: tuple[Any, ...] = flag(
        (), "A pack (a folder or a Hub id), or graph files to build one from.", is_path=True
    )
    fusion: str | None = flag(
        None, "How knowledge enters the model: residual (default), none, dekcor, bertram, k2e, kbert, text."
    )
    knowledge_on: Literal["first", "second", "both"] | None = flag(None, "Which text gets knowledge.")
    max_entity_length: int | None = flag(None, "Mentions of more tokens get no knowledge.")
    max_facts: int | None = flag(None, "kbert, text: facts for each mention (2).")
    max_knowledge_length: int | None = flag(None, "k2e, kbert, text: tokens in one piece of knowledge (32).")
    text_source: Literal["facts", "definition"] | None = flag(None, "text: what to append (facts).")
    ntpk: bool | None = flag(None, "k2e: false repeats the text in the knowledge row, as the paper's ablation does.")
    add_pad_embedding: bool | None = flag(None, "k2e: add [PAD] where there is no knowledge, as the paper does.")
    knowledge_dropout: float | None = flag(None, "Dropout on the entity vectors.")
    mention_dropout: float | None = flag(None, "residual: the share of mentions whose words are hidden in training.")
    freeze_entity_table: bool | None = flag(None, "false trains the entity vectors too.")
    pooling: Literal["backbone", "mean"] | None = flag(None, "By default, mean unless the backbone has a trained head.")
    fine_tune: Literal["auto"] | bool = flag(
        "auto",
        "Whether the encoder is trained. auto leaves it alone where a prior has few rows for each label, unless "
        "epochs, steps, LoRA, frozen layers or a class balance are set.",
    )
    calibrate: bool = flag(
        True,
        "Before a classifier is fine-tuned, fine-tune it on each half of its rows, to learn which answers can be "
        "accepted. false halves the time, and nothing is accepted.",
    )
    head_learning_rate: float = flag(1e-2, "The learning rate of a head that starts untrained.")
    fusion_learning_rate: float | None = flag(
        None,
        "That of the fusion's projections and of LoRA adapters (2e-3). Without it, relations leave the default "
        "fusion silent.",
    )
    freeze_word_embeddings: bool = flag(True, "false trains the backbone's word embeddings too.")
    freeze_layers: int = flag(0, "Leave the embeddings and this many of the lowest layers as they are.", minimum=0)
    head_labels: tuple[str, ...] = flag(
        (), "Keep the backbone's trained head, with its labels renamed: OLD=NEW, such as entailment=yes."
    )
    class_balance: float | None = flag(
        None,
        "From 0 to 1: how far rare classes are weighed up in the loss (0.5 for relations). At 1, all count alike.",
        minimum=0,
    )
    lora_rank: int = flag(0, "Train LoRA adapters of this rank in place of the backbone.", minimum=0)


@dataclass(frozen=True)
class ReadingOptions:
    """How examples are read, in training and after it."""

    text_column: tuple[str, ...] | None = flag(
        None, "The text, the question or the tokens. A classifier joins several columns.", is_remembered=True
    )
    text_pair_column: str | None = flag(None, "The second text or the context.", is_remembered=True)
    label_column: str | None = flag(None, "The label, the answers or the tags.", is_remembered=True)
    mentions_column: str | None = flag(None, "Mentions in the text, in place of the dictionary's.")
    pair_mentions_column: str | None = flag(None, "Mentions in the second text.")
    mentions_file: tuple[str, ...] = flag(
        (), "An entity linker's predictions, or MetaMap or PubTator files.", is_path=True
    )
    max_seq_length: int | None = flag(
        None,
        "Tokens in an input, knowledge included (384 for question answering, 64 for relations, else 256).",
        is_remembered=True,
        minimum=1,
    )
    doc_stride: int | None = flag(
        None,
        "Tokens that consecutive windows share (128, or a third of a short input; for a classifier, an eighth).",
        is_remembered=True,
    )
    max_windows: int | None = flag(
        None, "Windows to read: a classifier's first 1,000, or a question's best 4. 0 reads all.", is_remembered=True
    )
    max_answer_length: int | None = flag(None, "Tokens in an answer (80).", is_remembered=True)
    nested_mentions: bool | None = flag(
        None,
        "Entity linking: give mentions inside others too. By default, as the labelled data does.",
        is_remembered=True,
    )
    negative_label: str | None = flag(
        None,
        "The label of rows that no class fits. For relations it is left out of micro F1, and is by default one "
        "called none or the like.",
        is_remembered=True,
    )
    target_accuracy: float | None = flag(
        None, "Accepted rows, or a linker's accepted mentions, are right this often (0.9).", is_remembered=True
    )
    max_eval_samples: int | None = flag(
        None, "Score a fixed sample of the examples; `predict` takes the first.", minimum=1
    )
    first_rows: bool = flag(False, "Take the first rows of each file in place of a sample.")


@dataclass(frozen=True)
class DataOptions(ReadingOptions):
    """The examples, and how they are read."""

    train_file: tuple[str, ...] = flag((), "Training data.", is_path=True)
    validation_file: str | None = flag(None, "Data for the eval_ metrics.", is_path=True)
    test_file: str | None = flag(None, "Data for the test_ metrics.", is_path=True)
    train_dataset: tuple[object, ...] | None = flag(
        None, "In place of train_file: a DataFrame, a Dataset or a list of dictionaries.", in_python_only=True
    )
    eval_dataset: tuple[object, ...] | None = flag(None, "The same, in place of validation_file.", in_python_only=True)
    test_dataset: tuple[object, ...] | None = flag(None, "The same, in place of test_file.", in_python_only=True)
    test_ids: str | None = flag(
        None, "A JSON list or object of ids to take out of the training data as the test set.", is_path=True
    )
    dataset_name: str | None = flag(None, "A Hub data set, in place of files.")
    dataset_config_name: str | None = flag(None, "Its configuration.")
    problem_type: Literal["single_label_classification", "multi_label_classification", "regression"] | None = flag(
        None,
        "By default, what the labels look like.",
        is_remembered=True,
    )
    max_train_samples: int | None = flag(None, "Use a sample of the training examples, drawn by the seed.", minimum=0)
    truncation_side: Literal["left", "right"] | None = flag(
        None, "Classification: cut a long text, in place of reading it whole. left keeps its end.", is_remembered=True
    )
    pad_to_max_length: bool = flag(False, "Pad every training input to max_seq_length. Slower, and no better.")
    max_negative_windows: int = flag(
        2, "Windows without the answer to train on for each question; -1 takes all.", is_remembered=True
    )
    allow_no_answer: bool | None = flag(
        None, "Let the model decline. By default, if the data has unanswerable questions.", is_remembered=True
    )
    num_folds: int | None = flag(None, "Cross-validate on the training data.")
    fold: int | None = flag(None, "Run only this fold, counted from 0.")
    group_by: Literal["article", "question"] = flag("article", "What a fold keeps together.")
    select_epoch: bool = flag(False, "With folds: report the epoch with the best mean validation score.")


@dataclass(frozen=True)
class PriorOptions:
    """What the labels stand for in the graph. Once they are known, no training data is needed."""

    label_entities: str | dict | None = flag(
        None,
        "A table with the columns label and entity (an id or a name); a dictionary in Python. A label stands for its "
        "entities and all below them.",
        is_path=True,
    )
    labels_from_graph: bool = flag(False, "Every entity is a possible label, seen in training or not.")
    labels_under: tuple[str, ...] = flag((), "As labels_from_graph, but only these entities and those below them.")
    unlabelled_file: tuple[str, ...] = flag((), "Texts of your domain, to learn from without labels.", is_path=True)
    unlabelled_dataset: tuple[object, ...] | None = flag(
        None, "The same in memory; it may be a list of texts.", in_python_only=True
    )
    prior: Literal["graph", "names", "none"] | None = flag(
        None,
        "What the model starts from: the graph (by default, with the default fusion), the labels' names, or nothing.",
    )
    prompt: str | None = flag(
        None, "What the encoder wants before each text, such as 'query: '. By default its own; '' for none."
    )
    adapt_encoder: bool = flag(False, "Train the encoder on the graph first. It takes minutes on a CPU, and is cached.")
    second_opinion: str | None = flag(
        None,
        "A stronger sentence encoder to learn from on the unlabelled texts. The model does not hold it.",
        is_path=True,
    )
    fit_settings: tuple[str, ...] | dict = flag(
        (), "Fields of FitSettings, as NAME=VALUE; in Python, a FitSettings or a dictionary."
    )

    @property
    def declares_labels(self) -> bool:
        return bool(self.label_entities or self.labels_from_graph or self.labels_under)


@dataclass(frozen=True)
class TextFileOptions:
    encoding: str = flag("utf-8", "The encoding of the text files.")

    def __post_init__(self) -> None:
        check_encoding(self.encoding)


@dataclass(frozen=True)
class GraphOptions(TextFileOptions):
    languages: tuple[str, ...] = flag(
        (), "The languages of the names to read and to link, such as de or FRE. By default the graph's own, or English."
    )
    sources: tuple[str, ...] = flag((), "UMLS: keep only these source vocabularies, such as MSH.")
    semantic_types: tuple[str, ...] = flag((), "Keep only the entities of these types, such as T047.")
    keep_suppressed: bool = flag(False, "Keep the UMLS's suppressed rows, and obsolete terms.")
    synonym_scopes: tuple[str, ...] = flag(("EXACT",), "OBO, OWL: synonyms to link: EXACT, NARROW, BROAD, RELATED.")
    graph_columns: tuple[str, ...] = flag(
        (), "Tables: which column is which, as FIELD=COLUMN, such as name=Begriff parent=Oberbegriff levels=A,B,C."
    )
    list_separator: str | None = flag(None, "Tables: what parts the aliases, types or parents in a cell (| or else ;).")
    hownet_filter: bool = flag(False, "Leave out triples whose subject has one character or special characters.")
    hierarchy: tuple[str, ...] = flag(
        (), "The relations that lead to a parent, if they are not named like is_a; or none."
    )
    graph_source: str | None = flag(None, "The graph's name, for cards.")
    graph_version: str | None = flag(None, "The graph's version, for cards.")
    graph_license: str | None = flag(None, "The graph's licence, for cards.")
    restricted: bool = flag(False, "The graph's licence restricts sharing. The UMLS is always marked so.")


@dataclass(frozen=True)
class VectorOptions(TextFileOptions):
    dim: int | None = flag(
        None, "The width of auto vectors. By default 256, or less for millions of entities.", minimum=1
    )
    graph_embeddings: str = flag("transe", "A file of graph embeddings, or transe, distmult or rotate.", is_path=True)
    graph_embedding_ids: str | None = flag(
        None, "The ids of the rows of a .npy or safetensors file, one a line.", is_path=True
    )
    graph_embedding_epochs: int = flag(100, "Epochs for training graph embeddings.")
    match_scale: bool = flag(False, "Scale aligned and definition vectors to the length of a word embedding.")
    definition_cache: str | None = flag(None, "Where encoded texts are kept. By default Hugging Face's cache.")


@dataclass(frozen=True)
class DictionaryRules:
    no_numbers: bool = flag(False, "Do not link aliases that are only numbers, not even long codes.")
    unique_acronyms: bool = flag(False, "Link an acronym only if it has one meaning in the graph.")
    no_derivations: bool = flag(False, "Do not link derived forms, such as 'hypertensive' for hypertension.")
    require_definition: bool = flag(False, "Link only entities that have a definition.")
    require_vector: bool = flag(False, "Link only entities that have a vector.")


@dataclass(frozen=True)
class PackOptions(DictionaryRules, VectorOptions, GraphOptions):
    """How a graph is read and made into a pack."""

    vectors: str | None = flag(
        None,
        "auto (the default), definition, homogenized, contrastive, homogenized+definition, contrastive+definition, "
        "ebert, ebert-orthogonal or ebert-normalized; or a control: random, shuffled.",
    )
    corpus: tuple[str, ...] = flag(
        (), "Keep only the entities that these files mention: plain text or task data.", is_path=True
    )
    exclude_file: str | None = flag(
        None, "Words that are never linked, and ids that are never linked or predicted.", is_path=True
    )
    relink: bool = flag(False, "Index a pack's names again, by this release's linking rules.")


@dataclass(frozen=True)
class ScheduleOptions:
    """The usual flags of `TrainingArguments`, with defaults for few labelled rows. Its other flags work too."""

    do_train: bool = flag(True, "false scores the model as it is.")
    num_train_epochs: float | None = flag(None, "By default the epochs that make about 300 steps, from 3 to 20.")
    max_steps: int = flag(-1, "Train for this many steps, in place of epochs.")
    learning_rate: float | None = flag(None, "The backbone's. By default 1.5e-4, and less for wide models.")
    per_device_train_batch_size: int = flag(16, "Inputs in a training batch.", minimum=1)
    per_device_eval_batch_size: int = flag(32, "Inputs in a batch to predict.", minimum=1)
    train_sampling_strategy: str = flag("group_by_length", "Or random, or sequential.")
    warmup_steps: float = flag(0.1, "A number of steps or, below 1, a share of them.")
    weight_decay: float = flag(0.01, "AdamW's.")
    seed: int = flag(42, "For new weights, dropout and the order of the batches.")


@dataclass(frozen=True)
class OutputOptions:
    """Where the results go."""

    output_dir: str | None = flag(None, "The folder for the model and its results.")
    overwrite_output_dir: bool = flag(False, "Replace the results in output_dir.")
    allow_restricted: bool = flag(False, "Push a licensed graph's content to a public repository.")
    ablation_dir: str | None = flag(None, "The output of `ablate`, to quote in the model card.")
    show_predictions: int = flag(0, "End by showing this many predictions with their linked entities.", minimum=0)


@dataclass(frozen=True)
class GridOptions:
    """What to compare. With num_folds, each fold is one run."""

    fusions: tuple[str, ...] = flag((), "The fusions to try; by default that of --fusion.")
    vectors: tuple[str, ...] = flag((), "The vectors to try (the pack's own, or auto).")
    seeds: tuple[int, ...] = flag((), "By default that of --seed; or else 0 1 2, or 0 with folds.", minimum=0)
    grid: tuple[str, ...] | dict = flag((), "Another flag to vary, as FLAG=A,B. Repeatable; a dictionary in Python.")
    train_sizes: tuple[int, ...] = flag(
        (), "Numbers of training examples, such as 0 50 250, for a learning curve.", minimum=0
    )
    keep_models: bool = flag(False, "Save each run's model too.")


@dataclass(frozen=True)
class BuildOptions:
    """The pack to make."""

    backbone: str | None = flag(None, "The model that the pack is for.")
    output_dir: str | None = flag(None, "The folder for the pack.")
    overwrite_output_dir: bool = flag(False, "Replace a pack that is there.")
    seed: int = flag(0, "For the vectors.")


@dataclass(frozen=True)
class InferenceOptions(ReadingOptions, TextFileOptions):
    """How to read the data. By default, as in training."""

    top_k: int | None = flag(
        None,
        "How many labels `scores` holds (10), or `candidates` (5); 0 for all.",
        minimum=0,
    )
    batch_size: int | None = flag(None, "Inputs in a batch: 32 on a CPU, and 256 on a GPU.", minimum=1)


TRAINING_GROUPS = ModelOptions, DataOptions, PriorOptions, OutputOptions, ScheduleOptions, PackOptions


def flags_that(trait: str) -> list[str]:
    return [each.name for group in TRAINING_GROUPS for each in fields(group) if each.metadata[trait]]
