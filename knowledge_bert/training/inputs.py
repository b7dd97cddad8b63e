"""Check a run's inputs, and get its pack."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from transformers import PreTrainedConfig

from ..data.label_entities import LabelEntity, read_label_entities
from ..data.mentions import with_mentions
from ..data.splits import Splits
from ..data.texts import label_name
from ..files.text import check_exists
from ..knowledge.building import check_pack_inputs, is_pack, make_pack
from ..knowledge.pack import KnowledgePack
from ..loading import load_config
from ..modeling import KnowledgeBertConfig
from ..options import PackOptions, changed, flags_that, pick
from ..runtime.fusions import LayoutOptions
from ..runtime.storage_pack import PACK_FILE, resolve_pack
from ..tasks import TASKS, Task
from .arguments import RunArguments
from .checks import check_flags
from .splitting import load_splits


class Inputs(NamedTuple):
    """`start` is the configuration of the checkpoint to start from."""

    task: type[Task]
    splits: Splits
    start: PreTrainedConfig
    label_entities: list[LabelEntity]


def check_inputs(arguments: RunArguments) -> Inputs:
    """Read the data and the model's configuration, so that a mistake shows before anything slow begins."""
    flags, name = arguments.model, arguments.backbone
    _ = arguments.fit_settings
    task, layout = TASKS[str(flags.task)], LayoutOptions(**pick(flags, LayoutOptions))
    splits = load_splits(arguments, task.read, arguments.prior.declares_labels or task.names_entities)
    check_pack_inputs(flags.knowledge, arguments.pack)
    for path in arguments.data.mentions_file:
        check_exists(path)
    check_flags(arguments, splits)
    start = load_config(name)
    _rename_labels(start, flags.head_labels, name)
    if isinstance(start, KnowledgeBertConfig):
        if flags.knowledge or flags.fusion not in (None, start.fusion):
            raise ValueError(
                f"{name} already has its knowledge and its fusion ({start.fusion}). Remove --knowledge and --fusion, "
                "or start from a plain backbone."
            )
        if arguments.pack.restricted:
            raise ValueError("--restricted marks graph files, and a checkpoint's knowledge stays as it is. Remove it.")
        if task.names_entities and task.model_class.__name__ not in (start.architectures or ()):
            raise ValueError(f"{name} was made for another task. Start {task.name} from a backbone, with --knowledge.")
    elif task.names_entities and (not flags.knowledge or arguments.prior.prior == "none"):
        raise ValueError(f"{task.name} cannot do without its graph. Give --knowledge, and no --prior none.")
    elif not flags.knowledge and layout.uses_knowledge:
        raise ValueError("--knowledge is missing. Give a pack or graph files, or train without any: --fusion none.")
    elif is_pack(flags.knowledge):
        resolve_pack(flags.knowledge[0], name, start, {})
    table = arguments.prior.label_entities
    _check_prior(arguments, goes_on=isinstance(start, KnowledgeBertConfig))
    return Inputs(task, splits, start, read_label_entities(table, arguments.pack.encoding) if table else [])


def _rename_labels(start: PreTrainedConfig, renamings: Sequence[str], name: str) -> None:
    numbers = {str(label).casefold(): number for number, label in start.id2label.items()}
    for renaming in renamings:
        old, _, new = renaming.partition("=")
        if not new.strip() or old.strip().casefold() not in numbers:
            raise ValueError(
                f"--head_labels {renaming} is not OLD=NEW for a label of {name}. Its labels are: "
                f"{', '.join(map(str, start.id2label.values()))}."
            )
        start.id2label[numbers[old.strip().casefold()]] = label_name(new)
    if renamings and len({label.casefold() for label in start.id2label.values()}) < len(start.id2label):
        raise ValueError("--head_labels gives two of the head's labels one name. Give each its own.")


def _check_prior(arguments: RunArguments, goes_on: bool) -> None:
    flags = arguments.prior
    if goes_on and (given := [name for name in changed(flags) if name != "fit_settings"]):
        raise ValueError(
            f"{arguments.backbone} already has its labels and its prior. Remove --{given[0]}; or, to fit them anew, "
            "start from the plain backbone."
        )
    if flags.label_entities and (flags.labels_from_graph or flags.labels_under):
        raise ValueError(
            "--label_entities names the labels, and so do --labels_from_graph and --labels_under. Give one kind."
        )
    if not arguments.model.knowledge and (flags.declares_labels or flags.prior == "graph"):
        raise ValueError("--knowledge is missing. The labels' entities are looked up in it.")


def shared_pack(arguments: RunArguments, folder: Path | None) -> KnowledgePack | None:
    """The run's pack. One that has to be computed is made by one process, and kept for the others and for a resume."""
    knowledge, training = arguments.model.knowledge, arguments.training
    if not knowledge:
        return None
    with training.main_process_first(local=training.save_on_each_node, desc="building the pack"):
        if folder is None or not (folder / PACK_FILE).exists():
            pack = make_pack(knowledge, arguments.backbone, arguments.pack, training.seed)
            if folder is None or pack.lexicon.path is not None:
                return pack
            pack.save_pretrained(folder)
            return pack
    pack = KnowledgePack.from_pretrained(folder)
    _ = pack.graph  # the folder may be gone by the time that it is asked for
    return pack


def with_task_defaults(arguments: RunArguments, inputs: Inputs) -> RunArguments:
    """A checkpoint goes on reading its data as it did."""
    goes_on = (getattr(inputs.start, "task_settings", None) or {}).get("task") == inputs.task.name
    kept = flags_that("is_remembered") if goes_on else []
    usual = inputs.task.defaults_for(inputs.splits.labelled)
    defaults = {name: each for name, each in usual.items() if name not in (*arguments.given, *kept)}
    return arguments.but(**defaults) if defaults else arguments


def with_mention_files(splits: Splits, arguments: RunArguments, task: Task) -> Splits:
    together, files = [*splits.train, *splits.eval, *splits.test], arguments.data.mentions_file
    covered = iter(with_mentions(together, files, task.tokenizer.lexicon, arguments.pack.encoding))
    train, validation, test = (list(islice(covered, len(each))) for each in (splits.train, splits.eval, splits.test))
    return splits._replace(train=train, eval=validation, test=test)


def with_pack(arguments: RunArguments, pack: Path | None, **flags: object) -> RunArguments:
    """The arguments with a finished pack, or with none, in place of all that built it."""
    building = dict.fromkeys(vars(PackOptions()).keys() - {"encoding"})
    return arguments.but(**{**building, "knowledge": pack and str(pack), **flags})
