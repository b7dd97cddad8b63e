"""The `knowledge-bert` command. Nothing slow is imported until a command has been chosen."""

import argparse
import io
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from safetensors import SafetensorError

from . import __version__

# These have flags that come from dataclasses, and parse them on their own.
_OWN_PARSERS = {
    "build": "Turn graph files into a pack.",
    "train": "Fine-tune, from a recipe or from flags. Try: knowledge-bert train quickstart",
    "ablate": "Train beside the controls, and say whether the graph helps.",
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="knowledge-bert", description="Give a BERT-like encoder a knowledge graph.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, text in _OWN_PARSERS.items():
        commands.add_parser(name, help=text)

    def command(name: str, text: str, *, reads: bool = True, writes: bool = False) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=text, description=text)
        if reads:
            added.add_argument("--encoding", default="utf-8", help="The encoding of the text files.")
        if writes:
            added.add_argument("checkpoint")
            added.add_argument("--output_dir", required=True, type=Path)
            added.add_argument("--overwrite_output_dir", action="store_true")
        return added

    link = command("link", "Show the entities in each line of a text, and the most frequent links.")
    link.add_argument("pack", help="A pack or a checkpoint: a folder or a Hub id.")
    link.add_argument("file", nargs="?", default="-", help="One text a line. By default, standard input.")
    link.add_argument("--text_column", help="Read the file as a table, and link this column.")
    link.add_argument("--json", action="store_true", help="Write JSON Lines on a terminal too.")
    link.add_argument("--top", type=int, default=20, help="How many of the most frequent links to list.")

    evaluate, predict = (
        command("evaluate", "Print a checkpoint's metrics as JSON."),
        command("predict", "Print a checkpoint's predictions as JSON Lines."),
    )
    predict.add_argument(
        "--explain", action="store_true", help="Show how each prediction moves when an entity is withheld."
    )
    for each in evaluate, predict:
        each.add_argument("checkpoint", help="A folder or a Hub id, from `train` or `export`.")
        each.add_argument("file", help="Data as for `train`. For `predict`, a .txt file may have one text a line.")
        for name in "text_column", "text_pair_column", "label_column", "mentions_column", "pair_mentions_column":
            each.add_argument(f"--{name}", help="By default, as in training.")
        for name in "max_seq_length", "doc_stride", "max_windows", "max_answer_length":
            each.add_argument(f"--{name}", type=int, help="By default, as in training.")
        each.add_argument(
            "--mentions_file", nargs="+", help="MetaMap JSON, MMI or PubTator files, in place of the linker."
        )
        each.add_argument("--max_eval_samples", type=_positive, help="Use only the first examples.")
        each.add_argument("--batch_size", "--per_device_eval_batch_size", type=_positive, default=32)

    clean = command("clean", "Clean a SQuAD-style file and repair its offsets. Prints every change.")
    clean.add_argument("file")
    clean.add_argument("--output", required=True, type=Path)
    clean.add_argument("--overwrite", action="store_true")

    edit = command("edit", "Change what a trained checkpoint knows, without training.", writes=True)
    edit.add_argument("--add", nargs="+", metavar="GRAPH_FILE", help="Entities, aliases and triples to add.")
    edit.add_argument("--remove", nargs="+", metavar="TRIPLES_FILE", help="Triples to remove.")

    export = command("export", "Export a checkpoint to ONNX.", reads=False, writes=True)
    export.add_argument("--int8", action="store_true", help="Quantize the weights to 8 bits.")

    push = command("push", "Upload a checkpoint or a pack to the Hub.", reads=False)
    push.add_argument("folder", type=Path)
    push.add_argument("repo_id")
    push.add_argument("--private", action="store_true", help="Without this, a new repository is public.")
    push.add_argument("--allow_restricted", action="store_true", help="Push a licensed graph's content in public.")
    return parser


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("give 1 or more")
    return int(text)


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    flags = argv[1:] if argv and argv[0] in _OWN_PARSERS else _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # JSON Lines are UTF-8, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    logger, handler = logging.getLogger(__package__), logging.StreamHandler(sys.stderr)
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    try:
        module = import_module(".training.link_command" if argv[0] == "link" else ".training.commands", __package__)
        getattr(module, argv[0])(flags)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    except (ValueError, OSError, ModuleNotFoundError, SafetensorError) as error:
        if os.environ.get("KNOWLEDGE_BERT_DEBUG"):
            raise
        # That library's messages name no mend.
        mend = ". Download the model again, or check that the disk has room." * isinstance(error, SafetensorError)
        print(f"knowledge-bert: error: {error}{mend}", file=sys.stderr)
        return 1
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
    return 0


if __name__ == "__main__":
    sys.exit(main())
