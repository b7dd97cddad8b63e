"""What the commands do. `cli.py` has parsed their arguments."""

import json
import logging
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tqdm.auto import tqdm

from ..knowledge.editing import edit_knowledge
from ..knowledge.graph import KnowledgeGraph
from ..knowledge.pack import PACK_PART
from ..knowledge.tables import check_exists
from .ablation import ablate as run_ablation
from .arguments import PackArguments, Parser, parse_arguments, pick
from .checkpoints import Checkpoint
from .cleaning import clean_file
from .coverage import link_coverage
from .cross_validation import cross_validate
from .examples import Example, Source
from .exporting import export_onnx
from .mentions import attach_mentions
from .models import load_config
from .output import clear_results, refuse_if_taken
from .packs import check_pack_inputs, make_pack
from .publishing import push_folder
from .reports import results_table
from .run import run
from .scoring import explain, report_notes
from .splits import read_examples

logger = logging.getLogger(__name__)

_READING_FLAGS = (
    "encoding", "text_column", "text_pair_column", "label_column", "mentions_column", "pair_mentions_column",
    "max_seq_length", "doc_stride", "max_windows", "max_answer_length",
)  # fmt: skip


def build(argv: Sequence[str]) -> None:
    parser = Parser(PackArguments, prog="knowledge-bert build", description="Turn graph files into a pack.")
    parser.add_argument("files", nargs="+", metavar="GRAPH_FILE", help="Graph files, or a pack to cut down or rebuild.")
    parser.add_argument("--backbone", required=True, help="The model that the pack is for.")
    parser.add_argument("--output_dir", required=True, type=Path)
    parser.add_argument("--overwrite_output_dir", action="store_true", help="Replace a pack that is there.")
    parser.add_argument("--seed", type=int, default=0)
    arguments, own = parser.parse_args_into_dataclasses(list(argv), look_for_args_file=False)
    check_pack_inputs(own.files, arguments)
    refuse_if_taken(
        own.output_dir,
        own.overwrite_output_dir,
        lambda path: PACK_PART.fullmatch(path.name) or path.suffix == ".partial",
    )
    load_config(own.backbone)
    pack = make_pack(own.files, own.backbone, arguments, own.seed)
    pack.save_pretrained(own.output_dir)
    logger.info("Saved %s in %s.", pack, own.output_dir)


def train(argv: Sequence[str]) -> None:
    arguments = parse_arguments(argv)
    results = cross_validate(arguments) if arguments.data.num_folds else run(arguments)
    if arguments.training.should_save:
        print(json.dumps(results))


def ablate(argv: Sequence[str]) -> None:
    results = run_ablation(argv)
    print(f"{results_table(results)}\n\n{results['summary']}")


def _open(flags: Namespace, needs_labels: bool) -> tuple[Checkpoint, list[Example]]:
    check_exists(flags.file)
    checkpoint = Checkpoint.open(flags.checkpoint, **pick(flags, *_READING_FLAGS))
    task = checkpoint.task
    source = Source(flags.file, task.settings, needs_labels=needs_labels)
    try:
        examples = read_examples(task.name, source)
    except ValueError:
        # The columns of training are only a default: new data often has the usual names, or none.
        given = {
            key: value for key, value in task.settings.items() if not key.endswith("_column") or getattr(flags, key)
        }
        if given == task.settings:
            raise
        examples = read_examples(task.name, source._replace(settings=given))
    examples = examples[: flags.max_eval_samples]
    attach_mentions(examples, flags.mentions_file, task.tokenizer.lexicon, flags.encoding)
    link_coverage(task, examples, "given")
    return checkpoint, examples


def evaluate(flags: Namespace) -> None:
    checkpoint, examples = _open(flags, needs_labels=True)
    task = checkpoint.task
    predictions = task.predict(checkpoint.load_forward(), examples, flags.batch_size)
    metrics = task.metrics(list(tqdm(predictions, total=len(examples), desc="Predicting", delay=1)), examples)
    report_notes(task, "given")
    print(json.dumps({f"eval_{name}": value for name, value in {**metrics, "samples": len(examples)}.items()}))


def predict(flags: Namespace) -> None:
    checkpoint, examples = _open(flags, needs_labels=False)
    task, forward = checkpoint.task, checkpoint.load_forward()
    for example, prediction in zip(examples, task.predict(forward, examples, flags.batch_size), strict=True):
        if flags.explain:
            notes = task.notes.copy()
            prediction["explanation"] = explain(task, forward, example, prediction, flags.batch_size)
            task.notes = notes
        print(json.dumps({"id": example.id, "text": example.text, **prediction}, ensure_ascii=False))
    report_notes(task, "given")


def clean(flags: Namespace) -> None:
    check_exists(flags.file)
    if flags.output.exists() and not flags.overwrite:
        raise FileExistsError(f"{flags.output} exists. Choose another --output, or add --overwrite.")
    changes = clean_file(flags.file, flags.output, flags.encoding)
    sys.stdout.writelines(f"{json.dumps(change, ensure_ascii=False)}\n" for change in changes)
    for (field, rule), count in sorted(Counter((change["field"], change["rule"]) for change in changes).items()):
        logger.info("%s, %s: %s changes", field, rule, f"{count:,}")


def edit(flags: Namespace) -> None:
    if not flags.add and not flags.remove:
        raise ValueError(
            "There is nothing to change. Give graph files with --add, or a table of triples with --remove."
        )
    refuse_if_taken(flags.output_dir, flags.overwrite_output_dir)
    added, removed = (
        KnowledgeGraph.from_files(*files, encoding=flags.encoding) if files else None
        for files in (flags.add, flags.remove)
    )
    checkpoint = Checkpoint.open(flags.checkpoint)
    model, tokenizer = checkpoint.load_model(), checkpoint.task.tokenizer
    edit_knowledge(
        model, tokenizer, added, [] if removed is None else [tuple(row.values()) for row in removed.triples.to_pylist()]
    )
    model.save_pretrained(flags.output_dir)
    tokenizer.save_pretrained(flags.output_dir)
    clear_results(flags.output_dir, weights=False)  # they were measured on another model


def export(flags: Namespace) -> None:
    refuse_if_taken(flags.output_dir, flags.overwrite_output_dir)
    export_onnx(Checkpoint.open(flags.checkpoint), flags.output_dir, flags.int8)
    logger.info("Exported to %s. `knowledge-bert predict` and `evaluate` take that folder.", flags.output_dir)


def push(flags: Namespace) -> None:
    push_folder(flags.folder, flags.repo_id, flags.private or None, None, flags.allow_restricted)
