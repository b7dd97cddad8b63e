"""The command line's grammar. It yields only the flags that were given, as text: the library checks their values."""

import argparse
from collections.abc import Sequence
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, get_type_hints

from .. import __version__
from ..checking import choices_of, is_list, kinds_of, refuse_unknown
from ..options import TRAINING_GROUPS, BuildOptions, GridOptions, InferenceOptions, PackOptions
from ..recipes import recipe_names

_TRAINING_COMMANDS = "train", "ablate"
_CHECKPOINT_HELP = "A folder or a Hub id, from `train` or `export`."


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if self.allow_abbrev:  # a command with few flags, whose usage is short enough to show
            super().error(message)
        raise ValueError(f"{message.rstrip('.')}. See {self.prog} --help.")


def _add_flags(parser: argparse.ArgumentParser, group: type) -> None:
    """A flag for each field of the dataclass `group`, unless an earlier group has one of that name."""
    section, hints = (
        parser.add_argument_group((group.__doc__ or "").partition("\n")[0].rstrip(".")),
        get_type_hints(group),
    )
    for field in fields(group):
        if not field.init or field.metadata.get("in_python_only") or f"--{field.name}" in parser._option_string_actions:
            continue
        kinds, help = kinds_of(hints[field.name]), field.metadata.get("help", "").replace("%", "%%")
        options: dict[str, Any] = {"dest": field.name, "default": argparse.SUPPRESS, "metavar": "X"}
        if bool in kinds:
            options |= {"nargs": "?", "const": True, "metavar": "BOOL"}
        elif any(map(is_list, kinds)):
            options |= {"nargs": "+", "action": "extend" if dict in kinds or field.name == "text_column" else "store"}
        if choices := choices_of(hints[field.name]):
            options["metavar"] = "|".join(choices)
        if field.default and isinstance(field.default, str | float | int) and field.default != -1:
            help += f" (default: {field.default})"
        section.add_argument(f"--{field.name}", help=help, **options)


def make_parser(*more_groups: type) -> argparse.ArgumentParser:
    """`more_groups` are further dataclasses of flags for the commands that train."""
    parser = _Parser(prog="knowledge-bert", description="Give a BERT-like encoder a knowledge graph.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str, text: str, *, reads: bool = False, writes: bool = False, **options: Any
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=text, description=text, **options)
        if reads:
            added.add_argument("--encoding", default="utf-8", help="The encoding of the text files.")
        if writes:
            added.add_argument("checkpoint", help="A folder or a Hub id.")
            added.add_argument("--output_dir", required=True, type=Path, help="The folder for the result.")
            added.add_argument("--overwrite_output_dir", action="store_true", help="Replace what is in output_dir.")
        return added

    build = command(
        "build",
        "Turn graph files into a pack.",
        allow_abbrev=False,
        usage="%(prog)s GRAPH_FILE... --backbone NAME --output_dir FOLDER [--flags]",
    )
    build.add_argument("files", nargs="+", metavar="GRAPH_FILE", help="Graph files, or a pack to cut down or change.")
    _add_flags(build, BuildOptions)
    _add_flags(build, PackOptions)

    training = partial(
        command,
        allow_abbrev=False,
        usage="%(prog)s [RECIPE] [--flags]",
        epilog="The other flags of transformers' TrainingArguments work too.",
    )
    train = training("train", "Make a model, from a recipe or from flags. Try: knowledge-bert train quickstart")
    ablate = training("ablate", "Train beside the controls, and say whether the graph helps.")
    _add_flags(ablate, GridOptions)
    for each in train, ablate:
        recipes = f"A YAML file of flags, or one of: {', '.join(recipe_names())}. Flags override it."
        each.add_argument("recipe", nargs="?", metavar="RECIPE", help=recipes)
        for group in *TRAINING_GROUPS, *more_groups:
            _add_flags(each, group)

    evaluate = command("evaluate", "Print a checkpoint's metrics as JSON.")
    predict = command("predict", "Print a checkpoint's predictions as JSON Lines, or add them to your table.")
    suggest = command("suggest", "Pick the unlabelled rows whose labels would teach a classifier most.")
    evaluate.add_argument("--report", type=Path, help="Write a classifier's report to this HTML file.")
    suggest.add_argument("--count", type=int, default=50, help="How many rows (default: 50).")
    for each in predict, suggest:
        each.add_argument("--output", type=Path, help="The table to write: .csv, .tsv, .xlsx, .parquet or .jsonl.")
    predict.add_argument("--per_mention", action="store_true", help="Taggers, linkers: write a row for each mention.")
    predict.add_argument(
        "--explain", action="store_true", help="Show how each prediction moves when an entity is withheld."
    )
    for each in evaluate, predict, suggest:
        each.add_argument("--overwrite", action="store_true", help="Replace the file that is written, if it exists.")
        each.add_argument("checkpoint", help=_CHECKPOINT_HELP)
        each.add_argument("file", help="Data as for `train`. For `predict`, a .txt file may have one text a line.")
        each.add_argument("--revision", help="A branch, a tag or a commit on the Hub.")
        _add_flags(each, InferenceOptions)

    link = command("link", "Show the entities in each line of a text, and the most frequent links.", reads=True)
    link.add_argument("pack", help="A pack or a checkpoint: a folder or a Hub id.")
    link.add_argument(
        "file", nargs="?", default="-", help="One text a line, JSON Lines or PubTator. By default, standard input."
    )
    link.add_argument("--text_column", help="Read the file as a table, and link this column.")
    link.add_argument("--json", dest="as_json", action="store_true", help="Write JSON Lines on a terminal too.")
    link.add_argument("--top", type=int, default=20, help="How many of the most frequent links to list.")

    find = command("find", "Show the entities that match some words, with their parents and the number below them.")
    find.add_argument("pack", help="A pack or a checkpoint: a folder or a Hub id.")
    find.add_argument("words", nargs="+", metavar="WORD", help="An id, or words of a name.")
    find.add_argument("--json", dest="as_json", action="store_true", help="Write JSON Lines on a terminal too.")
    find.add_argument("--top", type=int, default=10, help="The most entities to show.")

    clean = command("clean", "Clean a SQuAD-style file and repair its offsets. Prints every change.", reads=True)
    clean.add_argument("file", help="Questions with their answers.")
    clean.add_argument("--output", required=True, type=Path, help="The file to write, in the same format.")
    clean.add_argument("--overwrite", action="store_true", help="Replace that file if it exists.")

    edit = command("edit", "Change what a trained checkpoint knows, without training.", reads=True, writes=True)
    edit.add_argument(
        "--add", nargs="+", default=[], metavar="GRAPH_FILE", help="Entities, aliases and triples to add."
    )
    edit.add_argument("--remove", nargs="+", default=[], metavar="TRIPLES_FILE", help="Triples to remove.")
    edit.add_argument(
        "--remove_entities", nargs="+", default=[], metavar="ENTITY", help="Entities to remove, by id or name."
    )
    edit.add_argument("--remove_aliases", nargs="+", default=[], metavar="ALIAS", help="Aliases to remove.")

    export = command("export", "Export a checkpoint to ONNX.", writes=True)
    export.add_argument("--int8", action="store_true", help="Quantize the weights to 8 bits.")

    demo = command("demo", "Try a checkpoint or a pack in the browser.")
    demo.add_argument("checkpoint", help="A checkpoint or a pack: a folder or a Hub id.")
    demo.add_argument("--port", type=int, default=7860, help="The port to listen on (default: 7860).")
    demo.add_argument("--host", default="127.0.0.1", help="The address to listen on (default: 127.0.0.1).")
    demo.add_argument("--output_dir", type=Path, help="Write the files of a Hugging Face Space, and serve nothing.")
    demo.add_argument("--overwrite_output_dir", action="store_true", help="Replace what is in output_dir.")
    demo.add_argument("--allow_restricted", action="store_true", help="Put a licensed graph's content in the Space.")

    for each in evaluate, predict, suggest, demo:
        each.add_argument("--device", help="Such as cpu or cuda:1. By default a GPU, if there is one.")
        each.add_argument("--dtype", help="That of the encoder: float32 (the default), bfloat16 or float16.")

    push = command("push", "Upload a checkpoint, a pack or a Space to the Hub.")
    push.add_argument("folder", type=Path, help="A checkpoint, an export, a pack or a Space.")
    push.add_argument("repo_id", help="The repository, which is made if it does not exist.")
    visibility = push.add_mutually_exclusive_group()
    visibility.add_argument(
        "--public",
        dest="private",
        action="store_false",
        default=None,
        help="Make a new repository public, and not private.",
    )
    visibility.add_argument(
        "--private", action="store_true", default=None, help="Refuse a repository that is already public."
    )
    push.add_argument("--revision", help="A branch, which is made if it does not exist.")
    push.add_argument("--allow_restricted", action="store_true", help="Push a licensed graph's content in public.")
    return parser


def parse(argv: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The command, and its arguments by name."""
    parser = make_parser()
    namespace, unknown = parser.parse_known_args(argv)  # any --help ends here, before torch is imported
    if unknown and namespace.command in _TRAINING_COMMANDS:
        from transformers import TrainingArguments

        namespace, unknown = make_parser(TrainingArguments).parse_known_args(argv)
        groups = TRAINING_GROUPS if namespace.command == "train" else (GridOptions, *TRAINING_GROUPS)
        refuse_unknown(
            [each.lstrip("-").partition("=")[0] for each in unknown if each.startswith("--")],
            *groups,
            TrainingArguments,
        )
    if unknown:
        raise ValueError(f"{unknown[0]} is not understood here. See knowledge-bert {namespace.command} --help.")
    flags = vars(namespace)
    return flags.pop("command"), flags
