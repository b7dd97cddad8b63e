"""Each command: a call of the library, and its result on the terminal. Each imports only what it needs."""

import json
import logging
import os
import sys
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

import knowledge_bert

from ..files.text import STANDARD_INPUT, printable
from ..files.wording import counted
from ..recipes import with_recipe
from .terminal import highlighted, print_json

logger = logging.getLogger(__name__)


def _require(flags: dict[str, Any], *names: str) -> None:
    for name in names:
        if not flags.get(name):
            raise ValueError(f"--{name} is missing. Give it as a flag, or in a recipe.")


def build(files: list[str], **flags: Any) -> None:
    _require(flags, "backbone", "output_dir")
    logger.info("Saved %s in %s.", knowledge_bert.build(files, **flags), flags["output_dir"])


def train(recipe: str | None, **flags: Any) -> None:
    _require(with_recipe(recipe, flags), "task", "output_dir")

    run = knowledge_bert.train(recipe, **flags)
    if os.environ.get("RANK", "0") == "0":
        if run.samples:
            print(printable(run.samples))
        print_json(run.metrics)
        sys.stdout.flush()
        logger.info("\n%s", run)


def ablate(recipe: str | None, **flags: Any) -> None:
    _require(with_recipe(recipe, flags), "task", "output_dir")
    print(printable(str(knowledge_bert.ablate(recipe, **flags))))


def _loaded(checkpoint: str, flags: dict[str, Any]) -> Any:
    """It takes its own flags out."""
    return knowledge_bert.load(checkpoint, **{name: flags.pop(name) for name in ("revision", "device", "dtype")})


def evaluate(checkpoint: str, file: str, report: Path | None, overwrite: bool, **flags: Any) -> None:
    if report is None:
        model = _loaded(checkpoint, flags)
        print_json(model.evaluate(file, **flags))
        return
    from ..inference.reporting import check_page

    check_page(report, overwrite)
    model = _loaded(checkpoint, flags)
    found = model.report(file, **flags)
    found.save(report, overwrite=overwrite)
    print_json(found.metrics)
    sys.stdout.flush()
    logger.info("\n%s\n\nThe report is in %s.", found, report)


def predict(checkpoint: str, file: str, explain: bool, output: Path | None, **flags: Any) -> None:
    if output is None and any([flags.pop("per_mention"), flags.pop("overwrite")]):
        raise ValueError("--per_mention and --overwrite are about a table. Name its file with --output.")
    if output is not None and explain:
        raise ValueError("A table has no place for explanations. Remove --explain or --output.")
    model = _loaded(checkpoint, flags)
    if output is None:
        for prediction in model.stream(file, explain, flags, sharded=True, is_quiet=sys.stdout.isatty()):
            print_json(prediction)
    else:
        model.predict_file(file, output, sharded=True, **flags)
        logger.info("Wrote %s.", output)


def suggest(checkpoint: str, file: str, **flags: Any) -> None:
    model = _loaded(checkpoint, flags)
    rows = model.suggest(file, **flags)
    if flags["output"] is None:
        for row in json.loads(rows.to_json(orient="records", date_format="iso")):
            print_json(row)
    else:
        logger.info(
            "Wrote %s to %s. Fill in the labels, and add that file to --train_file.",
            counted(len(rows), "rows"),
            flags["output"],
        )


def link(pack: str, file: str, text_column: str | None, encoding: str, as_json: bool, top: int) -> None:
    from ..inference.coverage import describe_coverage
    from ..inference.links import Linking, as_row, texts_to_link
    from ..runtime.storage_pack import open_lexicon

    linking, is_typed = Linking(open_lexicon(pack)), file == STANDARD_INPUT and sys.stdin.isatty()
    unread = texts_to_link(file, text_column, encoding, shows_progress=not is_typed and not sys.stdout.isatty())
    while examples := list(islice(unread, 1 if is_typed else 1000)):
        for example, mentions in linking.link(examples):
            if sys.stdout.isatty() and not as_json:
                print(highlighted(example.text, mentions))
            else:
                print_json(as_row(example, mentions))
    summary = linking.coverage.summary(top)
    logger.info("Link coverage: %s.", describe_coverage(summary))
    if scores := linking.scores():
        logger.info("Against the file's ids: precision %.3f, recall %.3f, F1 %.3f.", *scores.values())
    if summary["most_frequent"]:
        logger.info("The most frequent links. List wrong ones, as words or ids, in a file for `build --exclude_file`:")
    for each in summary["most_frequent"]:
        logger.info("%8d  %s", each["count"], printable(f"{each['text']} -> {each['entity_id']} {each['name']}"))


def find(pack: str, words: list[str], as_json: bool, top: int) -> None:
    for entity in knowledge_bert.find(pack, *words, top=top):
        if sys.stdout.isatty() and not as_json:
            parents = "; ".join(parent["name"] for parent in entity["parents"]) or "nothing"
            print(printable(f"{entity['entity_id']}  {entity['name']}  ({entity['below']:,} below; under {parents})"))
        else:
            print_json(entity)


def clean(file: str, output: Path, overwrite: bool, encoding: str) -> None:
    from ..data.cleaning import clean_file

    changes = clean_file(file, output, encoding, overwrite)
    for change in changes:
        print_json(change)
    for (field, rule), count in sorted(Counter((change["field"], change["rule"]) for change in changes).items()):
        logger.info("%s, %s: %s", field, rule, counted(count, "changes"))


def edit(**flags: Any) -> None:
    from ..training.editing import edit_checkpoint

    edit_checkpoint(**flags)


def export(checkpoint: str, output_dir: Path, overwrite_output_dir: bool, int8: bool) -> None:
    from ..hub.exporting import export_onnx

    export_onnx(checkpoint, output_dir, int8, overwrite_output_dir)
    logger.info("Exported to %s. `knowledge-bert predict` and `evaluate` take that folder.", output_dir)


def demo(
    checkpoint: str,
    host: str,
    port: int,
    output_dir: Path | None,
    overwrite_output_dir: bool,
    allow_restricted: bool,
    device: str | None,
    dtype: str | None,
) -> None:
    from ..knowledge.extras import require_extra

    require_extra("gradio", "demo", "The demo")
    from ..showing.app import serve
    from ..showing.space import write_space

    if output_dir is None:
        serve(checkpoint, host, port, device, dtype)
    elif device or dtype:
        raise ValueError("A Space runs on the hardware that you choose on the Hub. Remove --device and --dtype.")
    else:
        write_space(checkpoint, output_dir, overwrite_output_dir, allow_restricted)
        logger.info("Wrote a Space. To publish it: knowledge-bert push %s YOUR_NAME/YOUR_SPACE", output_dir)


def push(folder: Path, repo_id: str, private: bool | None, allow_restricted: bool, revision: str | None) -> None:
    from ..hub.publishing import push_folder
    from ..knowledge.uploading import Destination

    push_folder(folder, Destination(repo_id, private, None, allow_restricted, revision))
