"""The flags of `build`, `train` and `ablate`, and recipes, which are those flags in YAML."""

import argparse
import difflib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import yaml
from transformers import HfArgumentParser, TrainingArguments

from ..fusion import FUSIONS
from ..knowledge.tables import open_file
from ..knowledge.vectors import VECTORS

RECIPES = Path(__file__).parent.parent / "recipes"
PATH_FLAGS = (
    "knowledge", "train_file", "validation_file", "test_file", "test_ids", "mentions_file", "exclude_file",
    "graph_embeddings", "graph_embedding_ids", "corpus", "model_name_or_path",
)  # fmt: skip
# Where this project's defaults for few labelled rows differ from those of `TrainingArguments`.
_TRAINING_DEFAULTS = {
    "do_train": True,
    "per_device_train_batch_size": 16,
    "per_device_eval_batch_size": 32,
    "warmup_steps": 0.1,
    "weight_decay": 0.01,
    "logging_steps": 50,
    "train_sampling_strategy": "group_by_length",
    "ddp_broadcast_buffers": False,
}


def flag(default: Any, help: str, **metadata: Any) -> Any:
    if isinstance(default, list):
        return field(default_factory=default.copy, metadata={"help": help, **metadata})
    return field(default=default, metadata={"help": help, **metadata})


def pick(arguments: Any, *names: Any) -> dict[str, Any]:
    """The set values of some flags. A dataclass among `names` stands for its fields."""
    keys = [key for name in names for key in ([name] if isinstance(name, str) else [f.name for f in fields(name)])]
    return {key: value for key in keys if (value := getattr(arguments, key, None)) is not None}


@dataclass
class PackArguments:
    vectors: str | None = flag(None, f"One of {', '.join(VECTORS)} (auto by default), or a control: random, shuffled.")
    dim: int | None = flag(None, "The width of auto vectors. By default 256, or less for millions of entities.")
    graph_embeddings: str | None = flag(None, "A file of graph embeddings, or transe (default), distmult or rotate.")
    graph_embedding_ids: str | None = flag(None, "The ids of the rows of a .npy or safetensors file, one a line.")
    graph_embedding_epochs: int | None = flag(None, "Epochs for training graph embeddings (100).")
    match_scale: bool = flag(False, "Scale aligned and definition vectors to the length of a word embedding.")
    definition_cache: str | None = flag(None, "Where encoded definitions are kept. By default Hugging Face's cache.")
    encoding: str = flag("utf-8", "The encoding of the text files.")
    languages: list[str] = flag([], "UMLS: ENG (default), FRE, ... RDF: en (default), de, ...")
    sources: list[str] = flag([], "UMLS: keep only these source vocabularies, such as MSH.")
    semantic_types: list[str] = flag([], "Keep only the entities of these types, such as T047.")
    keep_suppressed: bool = flag(False, "Keep the UMLS's suppressed rows and OBO's obsolete terms.")
    synonym_scopes: list[str] = flag(["EXACT"], "OBO: the synonyms to link: EXACT, NARROW, BROAD, RELATED.")
    hownet_filter: bool = flag(False, "Leave out triples whose subject has one character or special characters.")
    corpus: list[str] = flag([], "Keep only the entities that these files mention: plain text or task data.")
    exclude_file: str | None = flag(None, "Words and entity ids that are never linked, one a line.")
    no_numbers: bool = flag(False, "Do not link aliases that are only numbers.")
    unique_acronyms: bool = flag(False, "Link an acronym only if it has one meaning in the graph.")
    no_derivations: bool = flag(False, "Do not link derived forms, such as 'hypertensive' for hypertension.")
    require_definition: bool = flag(False, "Link only entities that have a definition.")
    require_vector: bool = flag(False, "Link only entities that have a vector.")
    graph_source: str | None = flag(None, "The graph's name, for cards.")
    graph_version: str | None = flag(None, "The graph's version, for cards.")
    graph_license: str | None = flag(None, "The graph's licence, for cards.")
    restricted: bool = flag(False, "The graph's licence restricts sharing. The UMLS is always marked so.")


@dataclass
class DataArguments:
    task: str | None = flag(
        None, "The task.", choices=["question-answering", "text-classification", "token-classification"]
    )
    train_file: list[str] = flag([], "Training data.")
    validation_file: str | None = flag(None, "Data for the eval_ metrics.")
    test_file: str | None = flag(None, "Data for the test_ metrics.")
    test_ids: str | None = flag(None, "A JSON list or object of ids to take out of the training data as the test set.")
    dataset_name: str | None = flag(None, "A Hub data set, in place of files.")
    dataset_config_name: str | None = flag(None, "Its configuration.")
    text_column: str | None = flag(None, "The text, the question or the tokens.")
    text_pair_column: str | None = flag(None, "The second text or the context.")
    label_column: str | None = flag(None, "The label, the answers or the tags.")
    mentions_column: str | None = flag(None, "Mentions in the text, in place of the linker's.")
    pair_mentions_column: str | None = flag(None, "Mentions in the second text.")
    mentions_file: list[str] = flag([], "MetaMap JSON, MMI or PubTator files, in place of the linker.")
    problem_type: str | None = flag(
        None,
        "By default, what the labels look like.",
        choices=["single_label_classification", "multi_label_classification", "regression"],
    )
    max_train_samples: int | None = flag(None, "Use only the first training examples.")
    max_eval_samples: int | None = flag(None, "Use only the first validation and test examples.")
    max_seq_length: int | None = flag(
        None, "Tokens in an input, knowledge included (384 for question answering, else 256)."
    )
    pad_to_max_length: bool = flag(False, "Pad every training input to max_seq_length. Slower, and no better.")
    doc_stride: int | None = flag(None, "Tokens that consecutive windows share (128, or a third of a short input).")
    max_windows: int | None = flag(None, "The best-ranked windows to read for each question (4); 0 reads all.")
    max_negative_windows: int = flag(2, "Windows without the answer to train on for each question; -1 takes all.")
    max_answer_length: int | None = flag(None, "Tokens in an answer (80).")
    allow_no_answer: bool | None = flag(
        None, "Let the model decline. By default, if the data has unanswerable questions."
    )
    num_folds: int | None = flag(None, "Cross-validate on the training data.")
    fold: int | None = flag(None, "Run only this fold, counted from 0.")
    group_by: str = flag("article", "What a fold keeps together.", choices=["article", "question"])
    select_epoch: bool = flag(False, "With folds: report the epoch with the best mean validation score.")


@dataclass
class ModelArguments:
    model_name_or_path: str | None = flag(None, "The backbone, or a knowledge_bert checkpoint to go on from.")
    knowledge: list[str] = flag([], "A pack (a folder or a Hub id), or graph files to build one from.")
    fusion: str | None = flag(None, "How knowledge enters the model (residual).", choices=list(FUSIONS))
    knowledge_on: str | None = flag(None, "Which text gets knowledge.", choices=["first", "second", "both"])
    max_entity_length: int | None = flag(None, "Mentions of more tokens get no knowledge.")
    max_facts: int | None = flag(None, "kbert, text: facts for each mention (2).")
    max_knowledge_length: int | None = flag(None, "k2e, kbert, text: tokens in one piece of knowledge (32).")
    text_source: str | None = flag(None, "text: what to append (facts).", choices=["facts", "definition"])
    ntpk: bool | None = flag(None, "k2e: false repeats the text in the knowledge row, as the paper's ablation does.")
    add_pad_embedding: bool | None = flag(None, "k2e: add [PAD] where there is no knowledge, as the paper does.")
    knowledge_dropout: float | None = flag(None, "Dropout on the entity vectors.")
    mention_dropout: float | None = flag(None, "residual: the share of mentions whose words are hidden in training.")
    freeze_entity_table: bool | None = flag(None, "false trains the entity vectors too.")
    pooling: str | None = flag(
        None, "By default, mean unless the backbone has a trained head.", choices=["backbone", "mean"]
    )
    head_learning_rate: float = flag(1e-2, "The learning rate of a head that starts untrained.")
    fusion_learning_rate: float = flag(2e-3, "The learning rate of the fusion's projections, and of LoRA adapters.")
    freeze_word_embeddings: bool = flag(True, "false, or the no_ form, trains the backbone's word embeddings too.")
    lora_rank: int = flag(0, "Train LoRA adapters of this rank in place of the backbone.")
    overwrite_output_dir: bool = flag(False, "Replace the results in output_dir.")
    allow_restricted: bool = flag(False, "Push a licensed graph's content to a public repository.")
    ablation_dir: str | None = flag(None, "The output of `ablate`, to quote in the model card.")
    show_predictions: int = flag(0, "End by showing this many predictions with their linked entities.")


class _Help(argparse.ArgumentDefaultsHelpFormatter):
    def _get_help_string(self, action: argparse.Action) -> str | None:
        # Such a flag's own words say what happens without it.
        return action.help if action.default in (None, []) else super()._get_help_string(action)


class Parser(HfArgumentParser):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, formatter_class=_Help, allow_abbrev=False, **kwargs)

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message.rstrip('.')}. See {self.prog} --help.")


class Arguments(NamedTuple):
    """`argv` gives these same arguments again, with the recipe written out."""

    model: ModelArguments
    data: DataArguments
    pack: PackArguments
    training: TrainingArguments
    argv: list[str]

    def gives(self, prefix: str) -> bool:
        """Whether the user set a flag whose name begins so."""
        return any(each.replace("-", "_").startswith(f"__{prefix}") for each in self.argv)


def training_parser(prog: str = "knowledge-bert train") -> Parser:
    parser = Parser(
        (ModelArguments, DataArguments, PackArguments, TrainingArguments),
        prog=prog,
        usage=f"{prog} [RECIPE] [--flags]",
        description=f"RECIPE is a YAML file of flags, or one of: {', '.join(recipe_names())}. Flags override it.",
    )
    parser.set_defaults(**_TRAINING_DEFAULTS)
    return parser


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.yaml"))


def as_flags(settings: dict[str, Any]) -> list[str]:
    argv = []
    for name, value in settings.items():
        if value is not None and value != []:
            values = value if isinstance(value, list) else [json.dumps(value) if isinstance(value, dict) else value]
            argv += [f"--{name}", *map(str, values)]
    return argv


def expand_recipe(argv: Sequence[str]) -> list[str]:
    """Replace a leading recipe by its flags."""
    if not argv or argv[0].startswith("-"):
        return list(argv)
    path = Path(argv[0]) if Path(argv[0]).is_file() else RECIPES / f"{argv[0]}.yaml"
    if not path.is_file():
        raise FileNotFoundError(
            f"{argv[0]} is neither a YAML file nor a recipe. The recipes are: {', '.join(recipe_names())}."
        )
    try:
        with open_file(path, "utf-8") as file:
            recipe = yaml.safe_load(file)
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(recipe, dict):
        raise ValueError(f"{path} is no recipe. Write one flag a line, such as `learning_rate: 2e-5`.")

    def beside_recipe(name: Any) -> Any:
        return str(path.parent / name) if isinstance(name, str) and (path.parent / name).exists() else name

    for name in recipe.keys() & PATH_FLAGS:
        recipe[name] = (
            list(map(beside_recipe, recipe[name])) if isinstance(recipe[name], list) else beside_recipe(recipe[name])
        )
    return [*as_flags(recipe), *argv[1:]]


def parse_arguments(argv: Sequence[str]) -> Arguments:
    argv, parser = expand_recipe(argv), training_parser()
    namespace, unknown = parser.parse_known_args(argv)
    if unknown:
        similar = difflib.get_close_matches(unknown[0].lstrip("-"), vars(namespace), n=1)
        raise ValueError(
            f"{unknown[0]} is not a flag." + (f" Did you mean --{similar[0]}?" if similar else " See --help.")
        )
    for name in "model_name_or_path", "task", "output_dir":
        if getattr(namespace, name) is None:
            raise ValueError(f"--{name} is missing. Give it as a flag, or in a recipe.")
    for name in "max_train_samples", "max_eval_samples", "max_seq_length":
        if (value := getattr(namespace, name)) is not None and value < 1:
            raise ValueError(f"--{name} {value} leaves nothing. Give 1 or more.")
    model, data, pack, training = parser.parse_args_into_dataclasses(argv, look_for_args_file=False)
    if training.hub_revision:
        raise ValueError("--hub_revision is not supported: a push goes to the main branch. Use another --hub_model_id.")
    if (training.resume_from_checkpoint or "").lower() == "false":
        training.resume_from_checkpoint = None
    training.do_train &= training.num_train_epochs > 0 or training.max_steps > 0
    return Arguments(model, data, pack, training, argv)
